"""Fits scikit-learn estimators on the sample, and reads scores and importances from them."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ..errors import DistselError, require
from . import search, stored
from .failures import explained
from .importance import reported_importance
from .labels import codes_of
from .parts import on_one_thread, parts_of
from .permutation import shuffle_losses
from .sample import Examples, Form, Inputs, Sample
from .scoring import Scorer, respelt
from .weighting import fit_weighted

TRIAL_ROWS = 1000  # on which an estimator shows whether it takes the columns as they are stored


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError):
        return False
    return True


def form_for(estimator: Any) -> Form:
    """A pipeline that encodes columns itself gets them as they are stored."""
    if any(
        isinstance(part, ColumnTransformer) or type(part).__name__.endswith(("Encoder", "Vectorizer"))
        for part in parts_of(estimator)
    ):
        return "raw"
    first = estimator.steps[0][1] if isinstance(estimator, Pipeline) else estimator
    if not hasattr(first, "__sklearn_tags__"):
        return "filled"
    tags = get_tags(first).input_tags
    # a scaler lets NaN through to a model that may not take it
    takes_gaps = tags.allow_nan and (first is estimator or "Imputer" in type(first).__name__)
    return "unscaled" if tags.positive_only else "gappy" if takes_gaps else "filled"


def require_estimator(estimator: Any) -> None:
    require(
        hasattr(estimator, "fit") and not isinstance(estimator, type),
        f"An estimator must be a scikit-learn model such as RandomForestClassifier(), not {estimator!r}.",
    )


def check_estimator(estimator: Any, regression: bool) -> None:
    require_estimator(estimator)
    wrong = hasattr(estimator, "__sklearn_tags__") and (is_classifier if regression else is_regressor)(estimator)
    kind, task = ("classifier", "regression") if regression else ("regressor", "classification")
    require(
        not wrong, f"{type(estimator).__name__} is a {kind}, but the task is {task}; change the estimator, or set task."
    )


def _in_codes(parameter: str, value: Any, classes: Sequence[Any]) -> Any:
    """A parameter's value, with codes in place of any classes that it names."""
    what = f"The estimator's {parameter}"
    if parameter == "class_weight" and isinstance(value, dict):
        weights = dict(zip(codes_of(value, classes, what), value.values()))
        return {code: weights.get(code, 1) for code in range(len(classes))}
    if parameter == "pos_label" and value is not None:
        return codes_of([value], classes, what)[0]
    if parameter == "scoring":
        return respelt(value, classes, range(len(classes)))
    return value


def prepared(estimator: Any, seed: int, classes: Sequence[Any]) -> Any:
    """A seeded copy, whose parameters follow the codes that it will be fitted on."""
    with explained(f"Copying {type(estimator).__name__}", "give it get_params and set_params, as BaseEstimator does"):
        copy = clone(estimator)
    for name, value in copy.get_params().items():
        parameter = name.rpartition("__")[2]
        if parameter == "random_state" and value is None:
            copy.set_params(**{name: seed})
        elif classes and (coded := _in_codes(parameter, value, classes)) is not value:
            copy.set_params(**{name: coded})
    return copy


class Trial(NamedTuple):
    score: float
    seconds: float
    failure: str | None = None


@dataclass(frozen=True)
class Learner:
    """An estimator with the way it is scored. Methods take the inputs first, as tasks do."""

    estimator: Any
    scorer: Scorer
    seed: int
    form: Form
    is_fitted: bool = False
    scale_flags: bool = False

    def without_estimator(self) -> Learner:
        """For tasks that are given a fitted model, which may be large."""
        return replace(self, estimator=None)

    def on_one_thread(self) -> Learner:
        """For tasks that run side by side."""
        return replace(self, estimator=on_one_thread(self.estimator))

    def for_importance(self) -> Learner:
        """With flags standardised, so that a penalty treats them as it does any other column."""
        is_trees = self.form == "gappy" and not isinstance(self.estimator, Pipeline)  # as nothing else takes NaN bare
        return replace(self, scale_flags=not is_trees)

    def _explained(self) -> AbstractContextManager[None]:
        return explained(type(self.estimator).__name__, "check its parameters, and that it suits these columns")

    def _fit(self, x: Any, y: np.ndarray, weight: np.ndarray | None) -> Any:
        with self._explained():
            model = clone(self.estimator)
            if weight is None:
                model.fit(x, y)
            else:
                fit_weighted(model, x, y, weight)
        return model

    def stored_inputs(self, sample: Sample, categories: Collection[str], spellings: stored.Spellings) -> Inputs:
        rows = np.arange(0, len(sample.y), max(1, len(sample.y) // TRIAL_ROWS))

        def predict(x: Any) -> None:
            with self._explained():
                self.estimator.predict(x.take(rows, axis=0))

        def fit(x: Any) -> None:
            self._fit(x.take(rows, axis=0), sample.y[rows], sample.weights_of(rows))

        if self.is_fitted:
            x = stored.for_fitted(self.estimator, sample.frame, categories, spellings, predict)
        else:
            x = stored.for_fitting(sample.frame, categories, spellings, fit)
        return Inputs(x, np.arange(x.shape[1]), sample)

    def trial(self, inputs: Inputs, features: Sequence[int], split: int) -> Trial:
        train, test = (inputs.take(rows, features) for rows in inputs.sample.rows(split))
        started = time.perf_counter()
        try:
            model = self._fit(*train)
            seconds = time.perf_counter() - started
            return Trial(self.scorer(model, *test), seconds)
        except DistselError as error:
            return Trial(np.nan, np.nan, str(error))

    def trials(self, inputs: Inputs, jobs: Sequence[tuple[Sequence[int], int]]) -> list[Trial]:
        return [self.trial(inputs, features, split) for features, split in jobs]

    def fitted(self, inputs: Inputs, features: Sequence[int], split: int | None) -> Any:
        return self._fit(*inputs.take(inputs.sample.rows(split)[0], features))

    def importances(
        self, inputs: Inputs, features: Sequence[int], split: int | None, norm: int = 2
    ) -> tuple[np.ndarray, float]:
        """Each feature's importance in one fit, and that fit's held-out score.

        A model that reports none is asked what shuffling each feature costs it, on its training rows.
        """
        train, test = inputs.sample.rows(split)
        x, y, weight = inputs.take(train, features)
        groups = inputs.groups(features)
        model = self._fit(x, y, weight)
        score = self.scorer(model, *inputs.take(test, features)) if len(test) else np.nan
        with self._explained():
            importances = reported_importance(model, x, weight, inputs.spread(features), groups, norm)
        if importances is None:
            some = inputs.take(train[:: max(1, len(train) // 5000)], features)
            importances = self._shuffle(model, some, list(map(list, groups)), 3).mean(axis=1)
        require(
            np.isfinite(importances).all(),
            f"{type(self.estimator).__name__} gave importances that are not finite; check that its fit converges.",
        )
        return importances, score

    def _shuffle(self, model: Any, rows: Examples, columns: list[list[int]], n_repeats: int) -> np.ndarray:
        seeds = [self.seed] * len(columns)
        with explained(f"Predicting with {type(model).__name__}", "pass the columns as it was fitted on them"):
            return shuffle_losses(model, rows.x, rows.y, self.scorer, columns, seeds, n_repeats, weight=rows.weight)

    def eliminate(
        self, inputs: Inputs, features: Sequence[int], sizes: Sequence[int], forced: Collection[int], split: int | None
    ) -> tuple[list[int], list[float]]:
        return search.eliminate(lambda current: self.importances(inputs, current, split), features, sizes, forced)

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
        rows = inputs.take(inputs.sample.rows(split)[split is not None], features)
        of_feature = dict(zip(features, inputs.groups(features)))
        columns = [np.concatenate([of_feature[feature] for feature in members]).tolist() for members in shuffled]
        return self._shuffle(model, rows, columns, n_repeats)
