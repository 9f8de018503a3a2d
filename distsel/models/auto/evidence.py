"""Scores of predictions on rows that did not choose, with intervals from the jackknife."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...errors import DistselError
from ...stats.sampling import generator
from ..scoring import Scorer, auc_of, r2_of
from .binned import Binned

BLOCKS = 40
FEWEST_BLOCKS = 20  # where rows are many, and scoring them takes time
ROUGH_BLOCKS = 8
MANY_ROWS = 10_000
LEVEL = 0.95


def ndcg_of(relevance: np.ndarray, predictions: np.ndarray, query: np.ndarray, weight: np.ndarray) -> float:
    """The mean over the queries that have a relevant row. Gains are linear, and tied rows share their places."""
    query = np.unique(query, return_inverse=True)[1]
    sizes = np.bincount(query)
    in_order = np.sort(query)
    discounts = 1 / np.log2(2 + np.arange(len(query)) - (np.cumsum(sizes) - sizes)[in_order])
    ideal = np.bincount(in_order, relevance[np.lexsort((-relevance, query))] * discounts)
    order = np.lexsort((-predictions, query))
    tie = np.cumsum(np.append(False, (np.diff(predictions[order]) != 0) | (np.diff(in_order) != 0)))
    found = np.bincount(in_order, relevance[order] * (np.bincount(tie, discounts) / np.bincount(tie))[tie])
    judged = ideal > 0
    weights = (np.bincount(query, weight) / sizes)[judged]
    return float(np.average(found[judged] / ideal[judged], weights=weights)) if judged.any() else np.nan


def _as_estimator(classes: np.ndarray | None) -> Any:
    """For a scorer: an estimator whose inputs are its own predictions."""
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # it takes a second to import

    class Regressor(RegressorMixin, BaseEstimator):
        def predict(self, predictions: np.ndarray) -> np.ndarray:
            return predictions

    class Classifier(ClassifierMixin, BaseEstimator):
        classes_: Any = classes

        def predict_proba(self, chances: np.ndarray) -> np.ndarray:
            return chances

        def predict(self, chances: np.ndarray) -> np.ndarray:
            return chances.argmax(axis=1)

    return Regressor() if classes is None else Classifier()


@dataclass(frozen=True)
class Judge:
    """Scores predictions of these rows. With no scorer, by NDCG."""

    scorer: Scorer | None
    rows: Binned
    lowest: float  # of the target
    seed: int

    @property
    def bounds(self) -> tuple[float, float]:
        """Of the score, where they are known."""
        if self.scorer and not self.scorer.quick:
            return -np.inf, np.inf
        return -np.inf if self.scorer and self.scorer.name == "r2" else 0, 1

    def score(self, predictions: np.ndarray, among: np.ndarray | slice = slice(None)) -> float:
        """NaN if the target does not vary there."""
        y, weight, predictions = self.rows.y[among], self.rows.weight[among], predictions[among]
        if not len(y) or y.min() == y.max():
            return np.nan
        if self.scorer is None:
            assert self.rows.group is not None
            return ndcg_of(y, predictions, self.rows.group[among], weight)
        if not self.scorer.regression:
            return self._of_classes(self.scorer, predictions, y, weight)
        if self.scorer.quick:
            largest = np.abs(y).max()  # squares of a wild value could overflow
            return r2_of(y / largest, predictions / largest, weight)
        if self.lowest >= 0:  # deviances are defined only for predictions above 0
            predictions = np.maximum(predictions, max(self.lowest, 1e-3 * np.abs(y).mean()))
        return self.scorer(_as_estimator(None), predictions, y, _if_uneven(weight))

    @staticmethod
    def _of_classes(scorer: Scorer, chances: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
        classes = np.arange(chances.shape[1])
        if scorer.quick and scorer.name != "r2":
            return auc_of(y, chances, classes, _if_uneven(weight))
        if "loss" in scorer.name or "brier" in scorer.name:  # these must see every class, if only with no weight
            absent = np.setdiff1d(classes, y)
            y, weight = np.append(y, absent), np.append(weight, np.zeros(len(absent)))
            chances = np.vstack([chances, np.eye(len(classes))[absent]])
        return scorer(_as_estimator(classes), chances, y, _if_uneven(weight))

    def _blocks(self, most: int) -> np.ndarray:
        """For each row, one of so many at random. A group's rows share one."""
        rows = self.rows
        units = np.arange(len(rows)) if rows.clusters is None else rows.clusters
        return (generator("blocks", self.seed).permutation(int(units.max()) + 1) % most)[units]

    def _scores(self, predictions: np.ndarray, subsets: Iterable[np.ndarray]) -> np.ndarray:
        try:
            return np.array([self.score(predictions, among) for among in subsets])
        except DistselError:  # the scorer is undefined on some of the rows
            return np.full(2, np.nan)

    def replicates(self, predictions: np.ndarray) -> np.ndarray:
        """The score without each block of rows in turn."""
        block = self._blocks(FEWEST_BLOCKS if len(self.rows) > MANY_ROWS else BLOCKS)
        return self._scores(predictions, (block != each for each in range(block.max() + 1)))

    def rough_errors(self, several: Iterable[np.ndarray]) -> list[float]:
        """Standard errors from the spread of the scores of a few blocks, which is far less work."""
        block = self._blocks(ROUGH_BLOCKS)
        subsets = [np.flatnonzero(block == each) for each in range(block.max() + 1)]
        return [pd.Series(self._scores(predictions, subsets)).sem() for predictions in several]


def _if_uneven(weight: np.ndarray) -> np.ndarray | None:
    return None if weight.min() == weight.max() else weight


def jackknife_error(replicates: np.ndarray) -> float:
    return float(replicates.std() * np.sqrt(len(replicates) - 1))


def interval(
    score: float, replicates: np.ndarray, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> list[float] | None:
    reach = special.stdtrit(len(replicates) - 1, (1 + LEVEL) / 2) * jackknife_error(replicates)
    return np.clip([score - reach, score + reach], *bounds).tolist() if np.isfinite(reach + score) else None
