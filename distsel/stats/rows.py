"""What is known of rows apart from their features: labels, folds and the target."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .jit import kernel
from .memory import cached_property, joined

STRETCH = 1 << 14


@kernel
def _group_in_stretches(cell: np.ndarray, count: int, order: np.ndarray, ends: np.ndarray) -> int:
    used = 0
    for stretch in range(len(ends) // count):
        rows = range(stretch * STRETCH, min((stretch + 1) * STRETCH, len(cell)))
        places = ends[stretch * count : (stretch + 1) * count]
        for i in rows:
            if cell[i] < count:
                places[cell[i]] += 1
        for at in range(count):
            places[at], used = used, used + places[at]
        for i in rows:
            if cell[i] < count:
                order[places[cell[i]]] = i
                places[cell[i]] += 1
    return used


@dataclass(frozen=True)
class Cells:
    """Rows grouped by cell, within stretches that fit the cache, so that each cell's sums stay in registers."""

    count: int
    order: np.ndarray
    ends: np.ndarray  # in `order`, of each cell of each stretch
    y: np.ndarray  # in that order, or empty

    @staticmethod
    def of(cell: np.ndarray, count: int, y: np.ndarray) -> Cells:
        """Rows whose cell is `count` or more are left out."""
        order, ends = np.empty(len(cell), np.uint32), np.zeros(-(-len(cell) // STRETCH) * count, np.int64)
        order = order[: _group_in_stretches(cell, count, order, ends)]
        return Cells(count, order, ends, y.take(order) if len(y) else y)


@dataclass(frozen=True)
class Rows:
    """A run of rows, apart from their features. A row without a target has the label `n_labels`."""

    start: int  # the first row's position in the dataset
    label: np.ndarray  # uint16: the class, or the quantile bin of a numeric target
    part: np.ndarray  # uint16: the part of the data that folds are made of
    y: np.ndarray  # the target as a number, less its mean; empty unless asked for
    n_labels: int = 0
    n_folds: int = 1

    def __len__(self) -> int:
        return len(self.label)

    @cached_property
    def by_label(self) -> Cells:
        return Cells.of(self.label, self.n_labels, self.y[:0])

    @cached_property
    def by_part(self) -> Cells:
        return Cells.of(np.where(self.label < self.n_labels, self.part, np.uint16(self.n_folds)), self.n_folds, self.y)

    @cached_property
    def label_bits(self) -> int:
        return int(np.flatnonzero(self.label_sizes).max(initial=0)).bit_length()

    @cached_property
    def label_sizes(self) -> np.ndarray:
        stretches = range(0, len(self), 4 * STRETCH)
        sizes = (np.bincount(self.label[at : at + 4 * STRETCH], minlength=self.n_labels + 1) for at in stretches)
        return sum(sizes, np.zeros(self.n_labels + 1, np.int64))

    @property
    def in_one_fold(self) -> Rows:
        # Remembering itself would make a cycle, and keep each batch's arrays until a garbage collection.
        return self if self.n_folds == 1 else self._without_parts

    @cached_property
    def _without_parts(self) -> Rows:
        return replace(self, part=np.zeros(len(self), np.uint16), n_folds=1)

    @cached_property
    def _cuts(self) -> dict[tuple[int, ...], list[Rows]]:
        return {}

    def cut(self, lengths: tuple[int, ...]) -> list[Rows]:
        """Consecutive runs of these lengths. They are kept, so that every column shares what they remember."""
        if len(lengths) > 1 and lengths not in self._cuts:
            spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
            self._cuts[lengths] = [
                replace(self, start=self.start + a, label=self.label[a:b], part=self.part[a:b], y=self.y[a:b])
                for a, b in spans
            ]
        return self._cuts.get(lengths, [self])

    @staticmethod
    def plain(start: int, length: int) -> Rows:
        """Rows without a target or folds."""
        zeros = np.zeros(length, np.uint16)
        return Rows(start, zeros, zeros, np.zeros(0))

    @staticmethod
    def concat(runs: Sequence[Rows]) -> Rows:
        if len(runs) == 1:
            return runs[0]
        label, part, y = (joined([getattr(run, name) for run in runs]) for name in ("label", "part", "y"))
        return replace(runs[0], label=label, part=part, y=y)


@dataclass(frozen=True)
class Splits:
    """Train and test sets, as sets of parts: one description for folds, time and a validation dataset."""

    train: np.ndarray  # bool, splits × parts
    test: np.ndarray  # the part that each split holds out
    own: np.ndarray  # bool: the parts that belong to the data, not to the validation dataset

    @property
    def n_folds(self) -> int:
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
