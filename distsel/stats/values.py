"""The value table: a column's values in order, with the target's counts. Every rank statistic reads it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .column import Column, Rows
from .jit import kernel, order_key
from .moments import Moments

MOST_BINS = 32


@kernel
def _pack(
    values: np.ndarray, valid: np.ndarray, label: np.ndarray, gap: int, base: int, bits: int, cells: np.ndarray
) -> None:
    for i in range(len(values)):
        key = order_key(values[i])
        closed = key - gap * ((key > 0) - (key < 0))
        packed = ((closed - base) << bits) | label[i]
        cells[i] = packed if valid[i] else -1  # missing values sort to the end


@kernel
def _walk(cells: np.ndarray, counts: Any, bits: int, totals: np.ndarray) -> tuple[int, float]:
    """Add each label's rows and twice their mid-ranks to `totals`. Returns the distinct values and the top count."""
    shift, mask, one = np.uint64(bits), np.uint64((1 << bits) - 1), np.uint64(1)
    distinct, top, below = 0, 0.0, 0.0
    start, n = np.uint64(0), np.uint64(len(cells))
    while start < n:
        stop, size = start, 0.0
        while stop < n and cells[stop] >> shift == cells[start] >> shift:
            size += 1.0 if counts is None else counts[stop]
            stop += one
        while start < stop:
            count = 1.0 if counts is None else counts[start]
            totals[cells[start] & mask, 0] += count
            totals[cells[start] & mask, 1] += count * (2 * below + size)
            start += one
        below += size
        distinct += 1
        top = max(top, size)
    return distinct, top


@kernel
def _largest_gap(cells: np.ndarray, counts: Any, bits: int, steps: np.ndarray) -> float:
    """The largest distance between two cumulative distributions, each row moving it by its label's step."""
    shift, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    gap = largest = 0.0
    for i in range(len(cells) - 1):
        gap += steps[cells[i] & mask] * (1.0 if counts is None else counts[i])
        largest = max(largest, abs(gap) if cells[i] >> shift != cells[i + 1] >> shift else 0.0)
    return largest


@kernel
def _fill_bins(cells: np.ndarray, counts: Any, bits: int, size: float, table: np.ndarray) -> int:
    """Close a bin once it holds `size` rows. Equal values stay together, and that many of them stand alone."""
    shift, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    start, n, used = 0, len(cells), 0
    while start < n:
        stop, filled = start, 0.0
        if counts is None:
            stop, filled = min(n, start + max(1, int(np.ceil(size)))), size
        else:
            while stop < n and (stop == start or filled < size):
                filled += counts[stop]
                stop += 1
        last, tied = stop - 1, 0.0
        while last > start and cells[last - 1] >> shift == cells[stop - 1] >> shift:
            last -= 1
        stop = last
        while stop < n and cells[stop] >> shift == cells[last] >> shift:
            tied += 1.0 if counts is None else counts[stop]
            stop += 1
        if last > start and tied >= size:
            stop = last
        for i in range(start, stop):
            table[used, cells[np.uint64(i)] & mask] += 1 if counts is None else np.int64(counts[i])
        start, used = stop, used + 1
    return used


@dataclass(frozen=True)
class ValueTable:
    """Sorted cells, each a value's place in the order with a label in its last `bits`.

    Packing the label beside the value lets one plain sort, which runs on vector instructions, order both.
    """

    cells: np.ndarray
    counts: np.ndarray | None  # the rows in each cell; None for one each
    bits: int
    missing: np.ndarray  # rows without a value by label, the last label being "no target"

    @staticmethod
    def from_counts(counts: np.ndarray) -> ValueTable:
        """From a table of values × labels whose row 0 is for missing values."""
        place, label = np.nonzero(counts[1:])
        bits = (counts.shape[1] - 1).bit_length()
        return ValueTable(
            (place << bits | label).view(np.uint64), counts[1:][place, label].astype(float), bits, counts[0]
        )

    @staticmethod
    def by_sorting(column: Column, rows: Rows, moments: Moments) -> ValueTable:
        # Floats leave most exponents unused. Closing the gap around zero frees bits for the label, with no loss.
        gap = max(moments.nearest - 1, 0)
        low, high = (key - gap * ((key > 0) - (key < 0)) for key in (moments.low, moments.high))
        width = (high - low).bit_length() + rows.label_bits
        if width > 64:
            ranks = Column(np.unique(column.values, return_inverse=True)[1].astype(np.int64), column.valid)
            return ValueTable.by_sorting(ranks, rows, Moments.build(ranks))
        cells = np.empty(len(column), np.uint32 if width <= 32 else np.uint64)
        _pack(column.values, column.valid, rows.label, gap, low, rows.label_bits, cells)
        cells.sort()
        gaps = np.flatnonzero(~column.valid) if column.n_valid < len(column) else slice(0)
        missing = np.bincount(rows.label[gaps], minlength=rows.n_labels + 1)
        return ValueTable(cells[: column.n_valid], None, rows.label_bits, missing)

    def with_target(self) -> ValueTable:
        """Without the rows that have no target."""
        unlabelled = len(self.missing) - 1
        if not self._walked[2][unlabelled, 0]:
            return self
        kept = self.cells & ((1 << self.bits) - 1) != unlabelled
        return ValueTable(self.cells[kept], None if self.counts is None else self.counts[kept], self.bits, self.missing)

    @cached_property
    def _walked(self) -> tuple[int, float, np.ndarray]:
        totals = np.zeros((len(self.missing), 2))
        return *_walk(self.cells, self.counts, self.bits, totals), totals

    @property
    def n_distinct(self) -> int:
        return self._walked[0]

    @property
    def top_count(self) -> float:
        return self._walked[1]

    @property
    def present(self) -> np.ndarray:
        """Rows with a value and a target, by label."""
        return self._walked[2][:-1, 0]

    def auc(self) -> np.ndarray:
        """Each class against the rest. A pair with a missing value is a tie."""
        sizes = self.present + self.missing[:-1]
        pairs = sizes * (sizes.sum() - sizes)
        wins_less_losses = self._walked[2][:-1, 1] - self.present * self.present.sum()
        return 0.5 + 0.5 * wins_less_losses / np.where(pairs > 0, pairs, np.nan)

    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between two classes, over the values that are present."""
        if not self.present.all():
            return np.nan
        steps = np.array([-1 / self.present[0], 1 / self.present[1], 0.0])
        return min(_largest_gap(self.cells, self.counts, self.bits, steps), 1.0)

    def bins(self) -> np.ndarray:
        """Counts by tie-aware quantile bin and label, with missing values in row 0. Few values get a bin each."""
        n = self.present.sum()
        count = int(np.clip(round(np.cbrt(n)), 4, MOST_BINS))
        # the commonest value takes one bin however many rows it has, and the others share the rest
        size = 0.0 if self.n_distinct <= MOST_BINS else min(n / count, (n - self.top_count) / (count - 1))
        table = np.zeros((2 * MOST_BINS + 4, len(self.missing)), np.int64)
        used = _fill_bins(self.cells, self.counts, self.bits, size, table)
        return np.vstack([self.missing, table[:used]])[:, :-1]
