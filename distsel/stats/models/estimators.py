"""Fits scikit-learn estimators on the sample, and reads scores and importances from them."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ...errors import DistselError, require
from . import search
from .permutation import shuffle_losses
from .sample import Form, Inputs
from .scoring import Scorer


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError):
        return False
    return True


def _parts(estimator: Any) -> list[Any]:
    return [estimator, *(value for value in estimator.get_params().values() if hasattr(value, "get_params"))]


def form_for(estimator: Any) -> Form:
    """A pipeline that encodes columns itself gets them as they are stored."""
    if any(
        isinstance(part, ColumnTransformer) or type(part).__name__.endswith(("Encoder", "Vectorizer"))
        for part in _parts(estimator)
    ):
        return "raw"
    first = estimator.steps[0][1] if isinstance(estimator, Pipeline) else estimator
    if not hasattr(first, "__sklearn_tags__"):
        return "filled"
    tags = get_tags(first).input_tags
    # a scaler lets NaN through to a model that may not take it
    takes_gaps = tags.allow_nan and (first is estimator or "Imputer" in type(first).__name__)
    return "unscaled" if tags.positive_only else "gappy" if takes_gaps else "filled"


def check_estimator(estimator: Any, regression: bool) -> None:
    require(
        hasattr(estimator, "fit") and not isinstance(estimator, type),
        f"An estimator must be a scikit-learn model such as RandomForestClassifier(), not {estimator!r}.",
    )
    wrong = hasattr(estimator, "__sklearn_tags__") and (is_classifier if regression else is_regressor)(estimator)
    kind, task = ("classifier", "regression") if regression else ("regressor", "classification")
    require(
        not wrong, f"{type(estimator).__name__} is a {kind}, but the task is {task}; change the estimator, or set task."
    )


def prepared(estimator: Any, seed: int, classes: Sequence[Any]) -> Any:
    """A seeded copy, whose class weights follow the labels that it will be fitted on."""
    copy = clone(estimator)
    for name, value in copy.get_params().items():
        if name.endswith("random_state") and value is None:
            copy.set_params(**{name: seed})
        elif name.endswith("class_weight") and isinstance(value, dict):
            copy.set_params(**{name: {label: value.get(each, 1) for label, each in enumerate(classes)}})
    return copy


class Trial(NamedTuple):
    score: float
    seconds: float
    failure: str | None = None


def failure_of(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


@dataclass(frozen=True)
class Learner:
    """An estimator with the way it is scored. Methods take the inputs first, as tasks do."""

    estimator: Any
    scorer: Scorer
    seed: int
    form: Form

    def without_estimator(self) -> Learner:
        """For tasks that are given a fitted model, which may be large."""
        return replace(self, estimator=None)

    def _fit(self, x: Any, y: np.ndarray) -> Any:
        return clone(self.estimator).fit(x, y)

    def trial(self, inputs: Inputs, features: Sequence[int], split: int) -> Trial:
        train, test = (inputs.take(rows, features)[:2] for rows in inputs.sample.rows(split))
        started = time.perf_counter()
        try:
            model = self._fit(*train)
            seconds = time.perf_counter() - started
            return Trial(self.scorer(model, *test), seconds)
        except MemoryError:
            raise
        except Exception as error:  # the user's estimator can fail in any way
            return Trial(np.nan, np.nan, failure_of(error))

    def trials(self, inputs: Inputs, jobs: Sequence[tuple[Sequence[int], int]]) -> list[Trial]:
        return [self.trial(inputs, features, split) for features, split in jobs]

    def fitted(self, inputs: Inputs, features: Sequence[int], split: int | None) -> Any:
        try:
            return self._fit(*inputs.take(inputs.sample.rows(split)[0], features)[:2])
        except MemoryError:
            raise
        except Exception as error:
            raise DistselError(f"{type(self.estimator).__name__} failed: {failure_of(error)}") from error

    def weights(
        self, inputs: Inputs, features: Sequence[int], split: int | None, norm: int = 2
    ) -> tuple[np.ndarray, float]:
        """Each feature's importance in one fit, and that fit's held-out score.

        A model that reports none is asked what shuffling each feature costs it, on its training rows.
        """
        model, (train, test) = self.fitted(inputs, features, split), inputs.sample.rows(split)
        x, y, groups = inputs.take(test, features)
        score = self.scorer(model, x, y) if len(test) else np.nan
        last = model[-1] if isinstance(model, Pipeline) else model
        coefficients = hasattr(last, "coef_")
        by_column = np.abs(np.atleast_2d(last.coef_ if coefficients else getattr(last, "feature_importances_", [])))
        if by_column.shape[1] != x.shape[1] or not isinstance(x, np.ndarray):
            x, y, _ = inputs.take(train[:: max(1, len(train) // 5000)], features)
            return shuffle_losses(model, x, y, self.scorer, list(map(list, groups)), [self.seed] * len(groups), 3).mean(
                axis=1
            ), score
        power = norm if coefficients else 1
        return np.array([(by_column[:, group] ** power).sum() for group in groups]) ** (1 / power), score

    def eliminate(
        self, inputs: Inputs, features: Sequence[int], sizes: Sequence[int], forced: Collection[int], split: int | None
    ) -> tuple[list[int], list[float]]:
        return search.eliminate(lambda current: self.weights(inputs, current, split), features, sizes, forced)

    def losses(
        self,
        inputs: Inputs,
        model: Any,
        features: Sequence[int],
        split: int | None,
        shuffled: Sequence[Sequence[int]],
        n_repeats: int,
    ) -> np.ndarray:
        """What shuffling each set of features costs on held-out rows; without a split, on all rows."""
        x, y, groups = inputs.take(inputs.sample.rows(split)[split is not None], features)
        of_feature = dict(zip(features, groups))
        columns = [np.concatenate([of_feature[feature] for feature in members]).tolist() for members in shuffled]
        return shuffle_losses(model, x, y, self.scorer, columns, [self.seed] * len(columns), n_repeats)
