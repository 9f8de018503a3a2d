"""Counts of the target by value: exact for a column with few values, over fine bins for one with many.

A bin is the values whose order keys agree but for their last `shift` bits, and the shift is the smallest
that leaves at most `limit` bins in use. So the bins follow the data's scale and offset, need no pass to
find their edges, and are the same however the rows are split. Integers are binned by their keys as floats,
or a long tail would crowd the small ones into one bin. On hashes, bins are hash buckets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .column import Column
from .jit import GOLDEN, kernel, order_key
from .memory import blank
from .rows import Rows

FINE_BINS = 4096


@kernel
def _assign(
    values: np.ndarray,
    valid: np.ndarray,
    shift: int,
    as_floats: bool,
    table: np.ndarray,
    bins: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Number the bins from 1 in the order met, by open addressing. Returns their count; stops once `bins` is full."""
    mask, used = np.uint64(len(table) - 1), 0
    unused_bits = np.uint64(64 - int(np.log2(len(table))))
    for i in range(len(values)):
        if not valid[i]:
            slots[i] = 0
            continue
        key = order_key(values[i])
        place = (order_key(np.float64(values[i])) if as_floats else key) >> shift
        at = (np.uint64(place) * GOLDEN) >> unused_bits
        slot = table[at]
        while slot != 0 and bins[slot, 2] != place:
            at = (at + np.uint64(1)) & mask
            slot = table[at]
        if slot == 0:
            used += 1
            if used == len(bins):
                return used
            slot = table[at] = np.uint32(used)
            bins[slot, 0], bins[slot, 1], bins[slot, 2] = key, key, place
        elif shift:
            bins[slot, 0], bins[slot, 1] = min(bins[slot, 0], key), max(bins[slot, 1], key)
        slots[i] = slot
    return used


@kernel
def _tally(
    slots: np.ndarray, part: np.ndarray, label: np.ndarray, y: np.ndarray, counts: np.ndarray, sums: np.ndarray
) -> None:
    """y must be 0 in rows without a target, and empty if its sums are not wanted."""
    for i in range(len(slots)):
        counts[slots[i], part[i], label[i]] += 1
    for i in range(len(y)):
        sums[slots[i], part[i], 0] += y[i]
        sums[slots[i], part[i], 1] += y[i] * y[i]


@dataclass(frozen=True)
class Slots:
    """Each row's bin: 0 where missing, else one more than its index in `bounds`."""

    of_row: np.ndarray
    bounds: np.ndarray  # the lowest and highest order key in each bin
    shift: int
    integers: bool  # which are binned as floats would be

    @staticmethod
    def attempt(column: Column, room: int, shift: int, categorical: bool = False) -> tuple[Slots, bool]:
        """The bins met before they outgrew the room, and whether those are all."""
        room, integers = min(room, len(column)), column.values.dtype == np.int64 and not categorical
        table = np.zeros(4 << room.bit_length(), np.uint32)
        bins, slots = np.empty((room + 1, 3), np.int64), blank(len(column), np.uint32)
        used = _assign(column.values, column.valid, shift, integers and shift > 0, table, bins, slots)
        return Slots(slots, bins[1 : used + 1, :2], shift, integers), used <= room

    @staticmethod
    def fitting(column: Column, limit: int, categorical: bool = False) -> Slots:
        """Bins as fine as the finest that fit the limit, or finer: up to twice as many."""
        slots, complete = Slots.attempt(column, 2 * FINE_BINS, 0, categorical)
        while not complete:  # the bins met so far need no larger a shift than all of them
            shift = _smallest_shift(np.sort(slots.bounds[:, 0]), limit, slots.shift, slots.integers)
            slots, complete = Slots.attempt(column, 2 * limit, shift, categorical)
        return slots

    @staticmethod
    def between(column: Column, edges: np.ndarray) -> Slots:
        """A bin for each edge and each stretch between. The bounds only say their order, and which are mixed."""
        values = column.values.astype(float)
        above = np.searchsorted(edges, values)
        places = 2 * above + (edges.take(above, mode="clip") == values)
        order = np.arange(2 * len(edges) + 1)
        mixed = (order % 2 == 0) | (np.abs(edges).max() >= 2**53)
        return Slots(
            ((places + 1) * column.valid).astype(np.uint32), np.column_stack([2 * order, 2 * order + mixed]), 1, False
        )


def _binned_keys(keys: np.ndarray, as_floats: bool) -> np.ndarray:
    return np.sign(keys) * np.abs(keys.astype(float)).view(np.int64) if as_floats else keys


def _smallest_shift(keys: np.ndarray, limit: int, least: int, integers: bool) -> int:
    """Sorted neighbours share a bin once the shift passes the highest bit in which they differ."""
    if np.count_nonzero(keys[1:] != keys[:-1]) < limit:
        return least
    keys = _binned_keys(keys, integers)
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    return max(int(np.partition(differences, -limit)[-limit]).bit_length(), least, 1)


@dataclass(frozen=True)
class Histogram:
    """Row 0 of `counts` and `sums` is for missing values; the rest follow `bounds`, in order of value."""

    bounds: np.ndarray
    shift: int
    integers: bool
    limit: int
    counts: np.ndarray  # bins × parts × labels, the last label being "no target"
    sums: np.ndarray  # bins × parts × (y, y²), or with an empty last axis

    @staticmethod
    def build(slots: Slots, rows: Rows, limit: int, with_sums: bool = False) -> Histogram:
        counts = np.zeros((len(slots.bounds) + 1, rows.n_folds, rows.n_labels + 1), np.int64)
        sums = np.zeros((*counts.shape[:2], 2 * with_sums))
        _tally(slots.of_row, rows.part, rows.label, rows.y if with_sums else rows.y[:0], counts, sums)
        return Histogram(slots.bounds, slots.shift, slots.integers, limit, counts, sums)._tidied()

    @staticmethod
    def exact(runs: Sequence[tuple[Column, Rows]], with_sums: bool) -> Histogram | None:
        """A bin for each value of a column, or None as soon as there prove to be so many that sorting is quicker."""
        total, most = None, min(max(sum(len(rows) for _, rows in runs) // 256, 2), FINE_BINS)
        for column, rows in runs:
            slots, complete = Slots.attempt(column, most, 0)
            levels = Histogram.build(slots, rows.in_one_fold, FINE_BINS, with_sums) if complete else None
            if levels is None or (total := total.merge(levels) if total else levels).shift:
                return None
        return total

    def merge(self, other: Histogram) -> Histogram:
        counts, sums = (
            np.concatenate([mine[:1] + theirs[:1], mine[1:], theirs[1:]])
            for mine, theirs in ((self.counts, other.counts), (self.sums, other.sums))
        )
        bounds = np.concatenate([self.bounds, other.bounds])
        return Histogram(bounds, max(self.shift, other.shift), self.integers, self.limit, counts, sums)._tidied()

    def _tidied(self) -> Histogram:
        """With its bins in order, each once, and no more of them than the limit."""
        order = np.argsort(self.bounds[:, 0], kind="stable")
        low, high = self.bounds.take(order, axis=0).T
        shift = _smallest_shift(low, self.limit, self.shift, self.integers)
        places = _binned_keys(low, self.integers and shift > 0) >> shift
        starts = np.flatnonzero(np.append(True, places[1:] != places[:-1]))[: len(low)]
        counts, sums = (each.take(np.append(0, order + 1), axis=0) for each in (self.counts, self.sums))
        if len(starts) < len(low):
            low, high = low[starts], np.maximum.reduceat(high, starts)
            counts, sums = (np.add.reduceat(each, np.append(0, starts + 1)) for each in (counts, sums))
        return Histogram(np.column_stack([low, high]), shift, self.integers, self.limit, counts, sums)

    @property
    def mixed(self) -> np.ndarray:
        """Which bins hold more than one value."""
        return self.bounds[:, 0] != self.bounds[:, 1]

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each bin."""
        return self.counts[1:].sum(axis=(1, 2))

    def quantile_codes(self, count: int) -> np.ndarray:
        """For each bin, which of up to `count` equal shares of the rows holds its middle row."""
        sizes = self.sizes
        if len(sizes) <= count:
            return np.arange(len(sizes))
        return np.unique((np.cumsum(sizes) - sizes / 2) * count // sizes.sum(), return_inverse=True)[1]


@dataclass(frozen=True)
class Coding:
    """Gives each value the code of its bin: a class, a quantile, a fold or a group."""

    lows: np.ndarray
    codes: np.ndarray  # the code for missing values, then one for each bin

    @staticmethod
    def of(levels: Histogram, codes: np.ndarray, missing: int) -> Coding:
        return Coding(levels.bounds[:, 0], np.append(missing, codes).astype(np.uint16))

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        return self.codes[np.maximum(np.searchsorted(self.lows, keys, side="right"), 1)]

    def __call__(self, column: Column) -> np.ndarray:
        slots = Slots.fitting(column, FINE_BINS)  # some of the rows have finer bins, which nest in those of all rows
        return np.append(self.codes[0], self.of_keys(slots.bounds[:, 0])).take(slots.of_row)
