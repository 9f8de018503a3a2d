"""What every statistic is computed from: a column's values, and what else is known of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

Kind = Literal["numeric", "boolean", "categorical", "datetime", "unsupported"]
NUMBERS = ("numeric", "boolean")


@dataclass(frozen=True)
class Column:
    """Values of one of four types: float32, float64, int64 or uint64. Text is held as 64-bit hashes.

    Where `valid` is false the value is missing, and its slot may hold anything.
    """

    values: np.ndarray
    valid: np.ndarray
    n_infinite: int = 0
    names: dict[int, str] = field(default_factory=dict)  # the text behind the commonest hashes, when asked for

    def __post_init__(self) -> None:
        # numba compiles read-only and writable arrays separately, and Arrow's are read-only
        self.values.flags.writeable = self.valid.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def n_valid(self) -> int:
        return int(np.count_nonzero(self.valid))

    def take(self, rows: np.ndarray | slice) -> Column:
        return replace(self, values=self.values[rows], valid=self.valid[rows])

    def as_floats(self) -> np.ndarray:
        return np.where(self.valid, self.values, np.float64("nan"))

    @staticmethod
    def concat(parts: Sequence[Column]) -> Column:
        if len(parts) == 1:
            return parts[0]
        return Column(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.valid for part in parts]),
            sum(part.n_infinite for part in parts),
            {key: name for part in parts for key, name in part.names.items()},
        )


@dataclass(frozen=True)
class Rows:
    """A run of rows, apart from their features. A row without a target has the label `n_labels`."""

    start: int  # the first row's position in the dataset
    label: np.ndarray  # uint16: the class, or the quantile bin of a numeric target
    part: np.ndarray  # uint16: the part of the data that folds are made of
    y: np.ndarray  # the target as a number, less its mean; empty unless asked for
    n_labels: int = 0
    n_parts: int = 1

    def __len__(self) -> int:
        return len(self.label)

    @cached_property
    def labelled_part(self) -> np.ndarray:
        """The part, or `n_parts` for a row without a target."""
        return np.where(self.label < self.n_labels, self.part, np.uint16(self.n_parts))

    @cached_property
    def label_bits(self) -> int:
        return int(self.label.max(initial=0)).bit_length()

    @cached_property
    def in_one_part(self) -> Rows:
        return self if self.n_parts == 1 else replace(self, part=np.zeros(len(self), np.uint16), n_parts=1)

    @staticmethod
    def plain(start: int, length: int) -> Rows:
        """Rows without a target or folds."""
        zeros = np.zeros(length, np.uint16)
        return Rows(start, zeros, zeros, np.zeros(0))

    @staticmethod
    def concat(runs: Sequence[Rows]) -> Rows:
        if len(runs) == 1:
            return runs[0]
        label, part, y = (np.concatenate([getattr(run, name) for run in runs]) for name in ("label", "part", "y"))
        return replace(runs[0], label=label, part=part, y=y)


@dataclass(frozen=True)
class Splits:
    """Train and test sets, as sets of parts: one description for folds, time and a validation dataset."""

    train: np.ndarray  # bool, splits × parts
    test: np.ndarray  # the part that each split holds out
    own: np.ndarray  # bool: the parts that belong to the data, not to the validation dataset

    @property
    def n_parts(self) -> int:
        return len(self.own)

    @staticmethod
    def none() -> Splits:
        return Splits(np.zeros((0, 1), bool), np.zeros(0, int), np.ones(1, bool))

    @staticmethod
    def folds(count: int) -> Splits:
        """Each of `count` parts in turn. One more part holds rows with no fold, which always train."""
        return Splits(~np.eye(count, count + 1, dtype=bool), np.arange(count), np.ones(count + 1, bool))

    @staticmethod
    def forward(periods: int) -> Splits:
        """Each period but the first, from those before it. One more part holds rows with no time, never used."""
        return Splits(np.tri(periods - 1, periods + 1, dtype=bool), np.arange(1, periods), np.ones(periods + 1, bool))

    @staticmethod
    def validation() -> Splits:
        return Splits(np.array([[True, False]]), np.array([1]), np.array([True, False]))
