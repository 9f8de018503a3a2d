"""How a fitted model is scored on some rows. Larger is better, and NaN means undefined."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import DistselError, require, unknown
from .failures import explained
from .labels import Relabelled, codes_of, label_array
from .parts import names_weights

QUICK = (None, "r2", "roc_auc", "roc_auc_ovr")
OF_NUMBERS = ("r2", "variance", "error", "deviance")  # one of these is in the name of every scorer of regression
CLASS_METRICS = ("sklearn.metrics._classification", "sklearn.metrics._ranking", "sklearn.metrics.cluster")


def r2_of(y: Any, predictions: Any, weight: np.ndarray | None = None) -> float:
    """The share of variance explained. NaN when y is constant."""
    y = np.asarray(y, np.float64).ravel()
    if not len(y) or y.min() == y.max():
        return np.nan
    errors = y - np.asarray(predictions, np.float64).ravel()
    deviations = y - np.average(y, weights=weight)
    return float(1 - np.average(errors**2, weights=weight) / np.average(deviations**2, weights=weight))


def auc_of(y: Any, outputs: Any, classes: Any, weight: np.ndarray | None = None) -> float:
    """The mean AUC of each class in y against the rest. NaN when y holds one class.

    `outputs` has a column for each of `classes`; for two classes it may be the second column alone.
    A class that the model never saw is left out of the mean, and counts among the rest.
    """
    y, outputs = np.asarray(y).ravel(), np.asarray(outputs, np.float64)
    members = [y == label for label in classes]
    if len(members) == 2:
        second = outputs if outputs.ndim == 1 else outputs[:, -1]
        if (members[0] | members[1]).all():
            return _auc(members[1], second, weight)
        outputs = np.column_stack([-second, second])
    defined = [_auc(inside, outputs[:, at], weight) for at, inside in enumerate(members) if 0 < inside.sum() < len(y)]
    return float(np.mean(defined)) if defined else np.nan


def _weighted_auc(positive: np.ndarray, output: np.ndarray, weight: np.ndarray) -> float:
    if np.isnan(output).any():
        return np.nan
    order = np.argsort(output)
    positive, output, weight = positive[order], output[order], weight[order]
    ties = np.flatnonzero(np.append(True, output[1:] != output[:-1]))
    inside = np.add.reduceat(weight * positive, ties)
    outside = np.add.reduceat(weight * ~positive, ties)
    wins = inside @ (np.cumsum(outside) - outside / 2)
    return float(wins / (inside.sum() * outside.sum()))


def _varies(weight: np.ndarray) -> bool:
    return bool((weight != weight[:1]).any())


def _auc(positive: np.ndarray, output: np.ndarray, weight: np.ndarray | None) -> float:
    # A weight that is the same throughout each side cancels, and sorting values is quicker than sorting rows.
    if weight is not None and 0 < positive.sum() < len(positive):
        sides = weight.compress(positive), weight.compress(~positive)
        if any(map(_varies, sides)):
            return _weighted_auc(positive, output, weight)
    inside, outside = np.sort(output.compress(positive)), np.sort(output.compress(~positive))
    if not len(inside) or not len(outside) or np.isnan(inside[-1]) or np.isnan(outside[-1]):
        return np.nan
    twice_wins = outside.searchsorted(inside, "left").sum() + outside.searchsorted(inside, "right").sum()
    return int(twice_wins) / (2 * len(inside) * len(outside))


def _outputs(model: Any, X: Any) -> np.ndarray:
    for method in ("predict_proba", "decision_function"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    raise DistselError(
        f"AUC needs predict_proba or decision_function, and {type(model).__name__} has neither; "
        "use a classifier that has one, or another scoring, such as 'balanced_accuracy'."
    )


def _metric_module(scoring: Any) -> str:
    """Where the metric inside a scorer from `make_scorer` comes from."""
    return getattr(getattr(scoring, "_score_func", None), "__module__", None) or ""


def _class_keywords(scoring: Any) -> dict[str, Any]:
    """The keywords of `make_scorer` that name classes."""
    given = getattr(scoring, "_kwargs", {})
    return {name: given[name] for name in ("pos_label", "labels") if given.get(name) is not None}


def _reads_predictions(scoring: Any) -> bool:
    """As against probabilities or margins."""
    return "predict" in np.atleast_1d(getattr(scoring, "_response_method", "predict"))


def scores_classes(scoring: Any) -> bool:
    """Whether a scorer, or its name, is plainly one of classes. A function of the user's own may be either."""
    if isinstance(scoring, str):
        return not any(word in scoring for word in OF_NUMBERS)
    if _class_keywords(scoring) or not _reads_predictions(scoring):
        return True
    return _metric_module(scoring).startswith(CLASS_METRICS)


def takes_weights(scoring: Any) -> bool:
    """Of a scorer, its name, or several of them. What is no scorer at all is refused elsewhere."""
    if isinstance(scoring, dict):
        return all(map(takes_weights, scoring.values()))
    if isinstance(scoring, list | tuple | set):
        return all(map(takes_weights, scoring))
    if isinstance(scoring, str) and scoring not in QUICK:
        from sklearn.metrics import get_scorer, get_scorer_names

        return scoring not in get_scorer_names() or takes_weights(get_scorer(scoring))
    return not callable(scoring) or names_weights(getattr(scoring, "_score_func", scoring))


def respelt(scoring: Any, classes: Sequence[Any], spelling: Sequence[Any]) -> Any:
    """A scorer in which `pos_label` and `labels` call each of the classes as `spelling` does."""
    keywords = {}
    for keyword, given in _class_keywords(scoring).items():
        named = [given] if keyword == "pos_label" else given
        spelt = [spelling[code] for code in codes_of(named, classes, f"The scorer's {keyword}") if code is not None]
        if not _reads_predictions(scoring):
            spelt.sort()  # as the columns of probabilities are
        keywords[keyword] = spelt[0] if keyword == "pos_label" else spelt
    if keywords:
        scoring = copy.copy(scoring)
        scoring._kwargs = scoring._kwargs | keywords
    return scoring


@dataclass(frozen=True)
class Scorer:
    """A scikit-learn scorer, or its name. None stands for R² in regression, and otherwise for AUC.

    With `classes`, y holds their codes, and of two the positive one is 1. The model predicts the codes too or, if
    it `knows_classes`, the classes themselves.
    """

    scoring: str | Callable[..., float] | None
    regression: bool
    classes: tuple[Any, ...] = ()
    knows_classes: bool = False

    def __post_init__(self) -> None:
        if not self.quick and not callable(self.scoring):
            from sklearn.metrics import get_scorer_names

            require(isinstance(self.scoring, str), f"scoring is a scorer or a scorer's name, not {self.scoring!r}.")
            if self.scoring not in get_scorer_names():
                raise unknown("scoring", self.scoring, get_scorer_names())
        require(
            not (self.regression and scores_classes(self.scoring)),
            f"{self.scoring!r} scores classes, but the task is regression; change scoring, or set task.",
        )
        object.__setattr__(self, "scoring", respelt(self.scoring, self.classes, self.classes))

    @property
    def name(self) -> str:
        if self.scoring is None:
            return "r2" if self.regression else "roc_auc"
        return self.scoring if isinstance(self.scoring, str) else "score"

    @property
    def quick(self) -> bool:
        """Whether the score is computed here, without scikit-learn's validation."""
        return isinstance(self.scoring, str | None) and self.scoring in QUICK

    @property
    def reads_only_outputs(self) -> bool:
        """Whether the score depends on nothing but y and what the model predicts."""
        return not callable(self.scoring) or type(self.scoring).__name__ == "_Scorer"

    @property
    def is_users_own(self) -> bool:
        """Whether it is a function that may treat the classes in any way."""
        return callable(self.scoring) and not _metric_module(self.scoring).startswith("sklearn.")

    def __call__(self, model: Any, X: Any, y: Any, weight: np.ndarray | None = None) -> float:
        """Never NaN, nor infinite: such a score could not be compared with another."""
        with explained(f"Scoring with {self.scoring or self.name!r}", "check that scoring and the data suit the model"):
            if self.classes:
                score = self._of_classes(model, X, y, weight)
            else:
                score = self._score(model, X, y, weight, self.scoring)
        if not math.isfinite(score):
            gave = "NaN" if math.isnan(score) else score
            raise DistselError(
                f"The scorer {self.scoring or self.name!r} gave {gave}; use a scoring that is defined on every fold."
            )
        return score

    def _of_classes(self, model: Any, X: Any, y: np.ndarray, weight: np.ndarray | None) -> float:
        codes = tuple(range(len(self.classes)))
        predicted = self.classes if self.knows_classes else codes

        def score_as(names: tuple[Any, ...]) -> float:
            shown = model if repr(names) == repr(predicted) else Relabelled(model, predicted, names)  # True == 1
            return self._score(shown, X, label_array(names)[y], weight, respelt(self.scoring, self.classes, names))

        if self.quick and self.name != "r2":
            return score_as(predicted)
        if not self.is_users_own:
            # scikit-learn's metrics take 1 as the positive class, and some measure how far apart two classes are.
            are_numbers = len(codes) > 2 and label_array(self.classes).dtype != object
            return score_as(self.classes if are_numbers else codes)
        try:
            return score_as(self.classes)
        except (ValueError, TypeError, IndexError):
            # A function that names no class, such as one around recall_score, needs the positive one to be 1.
            if 1 not in self.classes:
                with contextlib.suppress(Exception):
                    return score_as(codes)
            raise

    def _score(self, model: Any, X: Any, y: Any, weight: np.ndarray | None, scoring: Any) -> float:
        if not self.quick:
            from sklearn.metrics import get_scorer

            keywords = {} if weight is None else {"sample_weight": weight}
            return float(get_scorer(scoring)(model, X, y, **keywords))
        if self.name == "r2":
            return r2_of(y, model.predict(X), weight)
        # scikit-learn's "roc_auc" prefers margins, which still differ where probabilities have rounded to 1.
        margins = self.scoring == "roc_auc" and hasattr(model, "decision_function") and len(model.classes_) == 2
        outputs = model.decision_function(X) if margins else _outputs(model, X)
        return auc_of(y, outputs, model.classes_, weight)
