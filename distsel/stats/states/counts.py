"""How many rows a column has, and how much they weigh."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..column import Column
from ..jit import kernel
from ..rows import Rows
from .base import Context, Scan, State


@kernel
def _sum_weights(weight: np.ndarray, counted: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(weight)):
        own = weight[i] if counted[i] else 0.0
        total += own
        squares += own * own
    return total, squares


@dataclass(frozen=True)
class Counts(State):
    n_rows: int
    n_valid: int
    n_infinite: int
    weight: float
    missing_weight: float

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Counts:
        missing: float = len(column) - column.n_valid
        if missing and rows.weight is not None:
            missing = _sum_weights(rows.weight, ~column.valid)[0]
        return Counts(len(column), column.n_valid, column.n_infinite, rows.total_weight, missing)

    def merge(self, other: Counts) -> Counts:
        return Counts(
            self.n_rows + other.n_rows,
            self.n_valid + other.n_valid,
            self.n_infinite + other.n_infinite,
            self.weight + other.weight,
            self.missing_weight + other.missing_weight,
        )


@dataclass(frozen=True)
class WeightSums(State):
    """The weights, and their squares, of the rows that have both a value and a target."""

    context = frozenset({Context.LABEL})

    total: float
    squares: float

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> WeightSums:
        return WeightSums(*_sum_weights(rows.weight, np.logical_and(column.valid, rows.labelled)))

    def merge(self, other: WeightSums) -> WeightSums:
        return WeightSums(self.total + other.total, self.squares + other.squares)

    @property
    def rows_per_weight(self) -> float:
        """What turns a sum of weights into Kish's effective number of rows."""
        return self.total / self.squares if self.squares else 1.0


@dataclass(frozen=True)
class LevelNames(State):
    """The text behind the hashes of the commonest levels."""

    context = frozenset({Context.NAMES})

    names: dict[int, str]

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> LevelNames:
        return LevelNames(column.names)

    def merge(self, other: LevelNames) -> LevelNames:
        return LevelNames(self.names | other.names)
