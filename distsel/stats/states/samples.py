"""States that keep some of a column's values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..column import Column
from ..rows import Drawn, Rows
from ..weights import weighted_median
from .base import Context, Placement, Scan, State


@dataclass(frozen=True)
class RowSample(State):
    """A column's values on the sampled rows, in their order; NaN where missing."""

    context = frozenset({Context.SAMPLE})

    values: np.ndarray
    weight: np.ndarray  # empty without weights
    turn: np.ndarray  # at which each row was drawn from its file; a smaller sample is the earlier turns

    @classmethod
    def _of(cls, values: np.ndarray, rows: Rows, drawn: Drawn) -> Self:
        return cls(values, np.zeros(0) if rows.weight is None else rows.weight[drawn.positions], drawn.turns)

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Self:
        return cls._of(column.take(rows.sampled.positions).as_floats(), rows, rows.sampled)

    @classmethod
    def merge_all(cls, states: Sequence[Self]) -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*(state.parts() for state in states))))

    def merge(self, other: Self) -> Self:
        return self.merge_all([self, other])

    def _first(self, count: int) -> Self:
        kept = self.turn < count
        return type(self)(self.values[kept], self.weight[kept[: len(self.weight)]], self.turn[kept])

    def placed(self, placement: Placement) -> Self:
        return self._first(placement.n_sampled)


@dataclass(frozen=True)
class PairedSample(RowSample):
    """Rows of a value and its target: all of them, if the column is read whole."""

    context = frozenset({Context.LABEL, Context.Y, Context.LARGE_SAMPLE})
    wants_whole_column = True

    @classmethod
    def _pairs(cls, column: Column, rows: Rows, scan: Scan, drawn: Drawn) -> Self:
        target = np.where(rows.labelled, rows.y if scan.setting.regression else rows.label, np.nan)
        return cls._of(
            np.column_stack([column.take(drawn.positions).as_floats(), target[drawn.positions]]), rows, drawn
        )

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Self:
        return cls._pairs(column, rows, scan, rows.widely_sampled)

    @classmethod
    def of_column(cls, chunks: Sequence[tuple[Column, Rows]], rows: Rows, scan: Scan) -> Self:
        every_row = Drawn(np.arange(len(rows)), np.zeros(0, np.int64))
        return cls._pairs(Column.concat([column for column, _ in chunks]), rows, scan, every_row)

    def placed(self, placement: Placement) -> Self:
        return self._first(placement.n_widely_sampled)


@dataclass(frozen=True)
class Median(State):
    """The median of a column with gaps, which only the whole column gives."""

    wants_whole_column = True

    value: float | None

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Median:
        return Median(None)

    def merge(self, other: Median) -> Median:
        return Median(None)

    @classmethod
    def of_column(cls, chunks: Sequence[tuple[Column, Rows]], rows: Rows, scan: Scan) -> Median:
        if sum(column.n_valid for column, _ in chunks) in (0, len(rows)):
            return Median(None)
        values = np.concatenate([column.values[column.valid] for column, _ in chunks], dtype=float)
        if rows.weight is None:
            return Median(float(np.median(values, overwrite_input=True)))
        return Median(weighted_median(values, rows.weight[np.concatenate([column.valid for column, _ in chunks])]))
