"""The rows that estimators see, as they are stored and as numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..stats.memory import cached_property
from ..stats.metrics.descriptive import NAMED_LEVELS
from ..stats.rows import Splits
from ..stats.weights import weighted_median

# raw: the user's own columns. filled: standardised numbers and 0/1 levels; gappy: the same with NaN left in,
# and unscaled: the same with the numbers as they are.
Form = Literal["raw", "filled", "gappy", "unscaled"]

FEWEST_TO_SCORE = 50


def weights_at(weight: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if weight is None else weight[rows]


def standard_deviation(values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Along the first axis."""
    deviations = values - np.average(values, axis=0, weights=weight)
    return np.sqrt(np.average(deviations**2, axis=0, weights=weight))


@dataclass(frozen=True)
class SampleSize:
    """Rare classes are lifted only where weights undo it: to enough rows for fitting, or just enough for scoring."""

    n_rows: int
    lifts: Literal["evenly", "fitting", "scoring", ""] = ""

    def floor(self, n_classes: int) -> int:
        """The fewest rows to draw from a class that has them."""
        if self.lifts == "evenly":
            return max(self.n_rows // (2 * n_classes), 1)
        if self.lifts == "fitting":
            return max(self.n_rows // (5 * n_classes), 1)
        return min(FEWEST_TO_SCORE, self.n_rows // n_classes) if self.lifts else 1


@dataclass(frozen=True)
class Sample:
    """`frame` holds categories as pandas categoricals, and every gap as NaN or NaT."""

    frame: pd.DataFrame
    y: np.ndarray  # the label of a class, or the number
    fold: np.ndarray
    splits: Splits
    weight: np.ndarray | None = None  # the user's, times what undoes the lifting of rare classes

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        return weights_at(self.weight, rows)

    def rows(self, split: int | None) -> tuple[np.ndarray, np.ndarray]:
        """A split's training and test rows. Without one, all rows but validation data train."""
        if split is None:
            return np.flatnonzero(self.splits.own[self.fold]), np.zeros(0, int)
        return np.flatnonzero(self.splits.train[split][self.fold]), np.flatnonzero(self.fold == self.splits.test[split])


def as_numbers(series: pd.Series) -> np.ndarray:
    if series.dtype.kind in "mM":
        return np.where(series.isna(), np.nan, series.array.asi8)
    return series.to_numpy(np.float64, na_value=np.nan)


def _median(values: np.ndarray, weight: np.ndarray | None) -> float:
    return float(np.median(values)) if weight is None else weighted_median(values, weight)


def _spread_of_present(values: np.ndarray, weight: np.ndarray | None) -> float:
    present = ~np.isnan(values)
    return float(standard_deviation(values[present], weights_at(weight, present))) if present.any() else np.nan


def _encoded_number(values: np.ndarray, weight: np.ndarray | None, form: Form, scale_flags: bool) -> np.ndarray:
    gaps = np.isnan(values)
    present = values[~gaps] if gaps.any() else values
    if not len(present):
        return np.zeros((1, len(values)))
    filled = np.where(gaps, _median(present, weights_at(weight, ~gaps)), values) if gaps.any() else values
    values = values if form == "gappy" else filled
    is_flag = ((present == 0) | (present == 1)).all()
    if form == "unscaled" or (is_flag and not scale_flags):
        return values[None]
    if present.min() == present.max():
        return (values - present[0])[None]
    return ((values - np.average(filled, weights=weight)) / standard_deviation(filled, weight))[None]


def _encoded_levels(codes: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    counts = np.bincount(codes[codes >= 0], weights_at(weight, codes >= 0))
    named = np.sort(np.argsort(-counts, kind="stable")[: min(NAMED_LEVELS, int(np.count_nonzero(counts)))])
    columns = codes == named[:, None]
    rest = [column for column in ((codes >= 0) & ~columns.any(axis=0), codes < 0) if column.any()]
    return np.vstack([columns, *rest])


class Examples(NamedTuple):
    """Some rows, as a fit or a scorer takes them."""

    x: Any
    y: np.ndarray
    weight: np.ndarray | None


@dataclass(frozen=True)
class Inputs:
    """What one kind of estimator is given. `owner` is the feature behind each column."""

    x: Any  # a frame, or an array stored by column
    owner: np.ndarray
    sample: Sample

    @staticmethod
    def encoded(sample: Sample, form: Form, scale_flags: bool) -> Inputs:
        blocks = [
            _encoded_levels(series.cat.codes.to_numpy(), sample.weight)
            if series.dtype == "category"
            else _encoded_number(as_numbers(series), sample.weight, form, scale_flags)
            for _, series in sample.frame.items()
        ]
        owner = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
        return Inputs(np.concatenate(blocks, dtype=np.float64).T, owner, sample)

    @cached_property
    def _spread(self) -> np.ndarray:
        if isinstance(self.x, pd.DataFrame):
            return np.full(len(self.owner), np.nan)
        own = self.sample.rows(None)[0]
        weight = self.sample.weights_of(own)
        return np.array([_spread_of_present(column[own], weight) for column in self.x.T])

    def spread(self, features: Sequence[int]) -> np.ndarray:
        """The standard deviation of each encoded column of these features, outside any validation data."""
        return self._spread[np.isin(self.owner, features)]

    def groups(self, features: Sequence[int]) -> list[np.ndarray]:
        """Where the columns of each of these sorted features lie in what `take` gives."""
        owners = self.owner[np.isin(self.owner, features)]
        return np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1)

    def take(self, rows: np.ndarray, features: Sequence[int]) -> Examples:
        columns = np.flatnonzero(np.isin(self.owner, features))
        x = self.x.iloc[rows, columns] if isinstance(self.x, pd.DataFrame) else self.x.T[columns].take(rows, axis=1).T
        return Examples(x, self.sample.y[rows], self.sample.weights_of(rows))
