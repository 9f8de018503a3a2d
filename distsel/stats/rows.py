"""What is known of rows apart from their features: labels, folds, weights and the target."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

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
    weight: np.ndarray | None  # in that order

    @staticmethod
    def of(cell: np.ndarray, count: int, y: np.ndarray, weight: np.ndarray | None) -> Cells:
        """Rows whose cell is `count` or more are left out."""
        order, ends = np.empty(len(cell), np.uint32), np.zeros(-(-len(cell) // STRETCH) * count, np.int64)
        order = order[: _group_in_stretches(cell, count, order, ends)]
        return Cells(count, order, ends, y.take(order) if len(y) else y, None if weight is None else weight.take(order))


class Drawn(NamedTuple):
    """The rows of a run that are in a sample."""

    positions: np.ndarray  # sorted
    turns: np.ndarray  # at which each was drawn from its file

    def within(self, start: int, stop: int) -> Drawn:
        first, last = np.searchsorted(self.positions, (start, stop))
        return Drawn(self.positions[first:last] - start, self.turns[first:last])

    @staticmethod
    def concat(runs: Sequence[Drawn], lengths: Sequence[int]) -> Drawn:
        starts = itertools.accumulate(lengths, initial=0)
        positions = [run.positions + start for run, start in zip(runs, starts)]
        return Drawn(np.concatenate(positions), np.concatenate([run.turns for run in runs]))


NONE_DRAWN = Drawn(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Rows:
    """The context of a run of rows: all but their features. A row without a target has the label `n_labels`."""

    start: int  # the first row's position, which no row of another run has
    label: np.ndarray  # uint16: the class, or the bin of a numeric target
    fold: np.ndarray  # uint16: the fold, the period, or whether the row is validation data
    y: np.ndarray  # the target as a number, less an origin near its mean; empty unless asked for
    n_labels: int = 0
    n_folds: int = 1
    weight: np.ndarray | None = None
    sampled: Drawn = NONE_DRAWN
    widely_sampled: Drawn = NONE_DRAWN
    turn: np.ndarray | None = None  # at which a model's sample draws the row from its stratum of its file

    def __len__(self) -> int:
        return len(self.label)

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.label < self.n_labels

    @cached_property
    def total_weight(self) -> float:
        return len(self) if self.weight is None else float(self.weight.sum())

    @cached_property
    def by_label(self) -> Cells:
        return Cells.of(self.label, self.n_labels, self.y[:0], self.weight)

    @cached_property
    def by_fold(self) -> Cells:
        return Cells.of(np.where(self.labelled, self.fold, np.uint16(self.n_folds)), self.n_folds, self.y, self.weight)

    @cached_property
    def label_bits(self) -> int:
        return int(np.flatnonzero(self.label_sizes).max(initial=0)).bit_length()

    @cached_property
    def label_sizes(self) -> np.ndarray:
        """Rows by label."""
        stretches = range(0, len(self), 4 * STRETCH)
        sizes = (np.bincount(self.label[at : at + 4 * STRETCH], minlength=self.n_labels + 1) for at in stretches)
        return sum(sizes, np.zeros(self.n_labels + 1, np.int64))

    @property
    def in_one_fold(self) -> Rows:
        # Caching itself would make a cycle, and keep each batch's arrays until a garbage collection.
        return self if self.n_folds == 1 else self._without_folds

    @cached_property
    def _without_folds(self) -> Rows:
        return replace(self, fold=np.zeros(len(self), np.uint16), n_folds=1)

    @property
    def without_target(self) -> Rows:
        return Rows.plain(self.start, len(self), self.weight)

    @cached_property
    def _cuts(self) -> dict[tuple[int, ...], list[Rows]]:
        return {}

    def _slice(self, start: int, stop: int) -> Rows:
        return replace(
            self,
            start=self.start + start,
            label=self.label[start:stop],
            fold=self.fold[start:stop],
            y=self.y[start:stop],
            weight=None if self.weight is None else self.weight[start:stop],
            sampled=self.sampled.within(start, stop),
            widely_sampled=self.widely_sampled.within(start, stop),
        )

    def cut(self, lengths: tuple[int, ...]) -> list[Rows]:
        """Consecutive runs of these lengths. They are kept, so that every column shares what they cache."""
        if len(lengths) > 1 and lengths not in self._cuts:
            ends = itertools.pairwise(itertools.accumulate(lengths, initial=0))
            self._cuts[lengths] = list(itertools.starmap(self._slice, ends))
        return self._cuts.get(lengths, [self])

    @staticmethod
    def plain(start: int, length: int, weight: np.ndarray | None = None) -> Rows:
        """Rows without a target or folds."""
        zeros = np.zeros(length, np.uint16)
        return Rows(start, zeros, zeros, np.zeros(0), weight=weight)

    @staticmethod
    def concat(runs: Sequence[Rows]) -> Rows:
        if len(runs) == 1:
            return runs[0]
        lengths = list(map(len, runs))
        weights = [run.weight for run in runs if run.weight is not None]
        return replace(
            runs[0],
            label=joined([run.label for run in runs]),
            fold=joined([run.fold for run in runs]),
            y=joined([run.y for run in runs]),
            weight=joined(weights) if weights else None,
            sampled=Drawn.concat([run.sampled for run in runs], lengths),
            widely_sampled=Drawn.concat([run.widely_sampled for run in runs], lengths),
        )


@dataclass(frozen=True)
class Splits:
    """Train and test sets, as sets of folds: one description for folds, time and a validation dataset."""

    train: np.ndarray  # bool, splits × folds
    test: np.ndarray  # the fold that each split holds out
    own: np.ndarray  # bool: the folds that belong to the data, not to the validation dataset

    @property
    def n_folds(self) -> int:
        return len(self.own)

    @staticmethod
    def none() -> Splits:
        return Splits(np.zeros((0, 1), bool), np.zeros(0, int), np.ones(1, bool))

    @staticmethod
    def folds(count: int) -> Splits:
        """Each of `count` folds in turn. One more holds rows with no fold, which always train."""
        return Splits(~np.eye(count, count + 1, dtype=bool), np.arange(count), np.ones(count + 1, bool))

    @staticmethod
    def forward(periods: int) -> Splits:
        """Each period but the first, from those before it. One more fold holds rows with no time, never used."""
        return Splits(np.tri(periods - 1, periods + 1, dtype=bool), np.arange(1, periods), np.ones(periods + 1, bool))

    @staticmethod
    def validation() -> Splits:
        return Splits(np.array([[True, False]]), np.array([1]), np.array([True, False]))
