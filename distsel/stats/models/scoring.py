"""How a fitted model is scored on some rows. Larger is better, and NaN means undefined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import DistselError, require, unknown

QUICK = (None, "r2", "roc_auc", "roc_auc_ovr")


def r2_of(y: Any, predictions: Any) -> float:
    """The share of variance explained. NaN when y is constant."""
    y = np.asarray(y, np.float64).ravel()
    if not len(y) or y.min() == y.max():
        return np.nan
    errors = y - np.asarray(predictions, np.float64).ravel()
    return float(1 - np.square(errors).sum() / np.square(y - y.mean()).sum())


def auc_of(y: Any, outputs: Any, classes: Any) -> float:
    """The mean AUC of each class in y against the rest. NaN when y holds one class.

    `outputs` has a column for each of `classes`; for two classes it may be the second column alone.
    A class that the model never saw is left out of the mean, and counts among the rest.
    """
    y, outputs = np.asarray(y).ravel(), np.asarray(outputs, np.float64)
    members = [y == label for label in classes]
    if len(members) == 2:
        second = outputs if outputs.ndim == 1 else outputs[:, -1]
        if (members[0] | members[1]).all():
            return _auc(members[1], second)
        outputs = np.column_stack([-second, second])
    defined = [_auc(inside, outputs[:, at]) for at, inside in enumerate(members) if 0 < inside.sum() < len(y)]
    return float(np.mean(defined)) if defined else np.nan


def _auc(positive: np.ndarray, output: np.ndarray) -> float:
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


@dataclass(frozen=True)
class Scorer:
    """A scikit-learn scorer, or its name. None stands for R² in regression, and otherwise for AUC."""

    scoring: str | Callable[..., float] | None
    regression: bool

    def __post_init__(self) -> None:
        if self.quick or callable(self.scoring):
            return
        from sklearn.metrics import get_scorer_names

        require(isinstance(self.scoring, str), f"scoring is a scorer or a scorer's name, not {self.scoring!r}.")
        if self.scoring not in get_scorer_names():
            raise unknown("scoring", self.scoring, get_scorer_names())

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

    def __call__(self, model: Any, X: Any, y: Any) -> float:
        if not self.quick:
            from sklearn.metrics import get_scorer

            return float(get_scorer(self.scoring)(model, X, y))
        if self.name == "r2":
            return r2_of(y, model.predict(X))
        # scikit-learn's "roc_auc" prefers margins, which still differ where probabilities have rounded to 1.
        margins = self.scoring == "roc_auc" and hasattr(model, "decision_function") and len(model.classes_) == 2
        outputs = model.decision_function(X) if margins else _outputs(model, X)
        return auc_of(y, outputs, model.classes_)
