"""Counts of the target by value: exact for a column with few values, over fine bins for one with many.

A bin is the values whose order keys agree but for their last `shift` bits, and the shift is the smallest
that leaves at most `limit` bins in use. So the bins follow the data's scale and offset, need no pass to
find their edges, and are the same however the rows are split. Integers are binned by their keys as floats,
or a long tail would crowd the small ones into one bin. On hashes, bins are hash buckets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .column import Column
from .jit import GOLDEN, brief_kernel, kernel, order_key
from .memory import blank
from .rows import Rows
from .serialising import Serialisable
from .setting import FINE_BINS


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
    slots: np.ndarray,
    fold: np.ndarray,
    label: np.ndarray,
    y: np.ndarray,
    weight: Any,
    counts: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """y must be 0 in rows without a target, and empty if its sums are not wanted."""
    for i in range(len(slots)):
        if weight is None:
            counts[slots[i], fold[i], label[i]] += 1
        else:
            counts[slots[i], fold[i], label[i]] += weight[i]
            squares[slots[i], fold[i], label[i]] += weight[i] * weight[i]
    for i in range(len(y)):
        weighted = y[i] if weight is None else y[i] * weight[i]
        sums[slots[i], fold[i], 0] += weighted
        sums[slots[i], fold[i], 1] += weighted * y[i]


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
    """Of sorted, distinct keys, neighbours share a bin once the shift passes the highest bit in which they differ."""
    if len(keys) <= limit:
        return least
    keys = _binned_keys(keys, integers)
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    return max(int(np.partition(differences, -limit)[-limit]).bit_length(), least, 1)


@brief_kernel
def _find_bins(own: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """The row of the merged tables for each row of one histogram's. Raises `highs` to take in its bins."""
    places = np.zeros(len(own) + 1, np.int64)
    at, last = 0, len(lows) - 1
    for i in range(len(own)):
        low = own[i, 0]
        at += at < last and lows[at + 1] <= low  # bins in order mostly lie next to the one before
        if low < lows[at] or (at < last and lows[at + 1] <= low):
            at, stop = 0, len(lows)
            while stop - at > 1:
                middle = (at + stop) // 2
                at, stop = (middle, stop) if lows[middle] <= low else (at, middle)
        highs[at] = max(highs[at], own[i, 1])
        places[i + 1] = at + 1
    return places


@brief_kernel
def _add_rows(totals: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(places)):
        for cell in range(rows.shape[1]):
            totals[places[i], cell] += rows[i, cell]


@brief_kernel
def _restore_bounds(
    place: int, steps: np.ndarray, mixed: np.ndarray, own: np.ndarray, bits: int, bounds: np.ndarray
) -> None:
    n_own = 0
    for i in range(len(mixed)):
        low = place << bits
        if not mixed[i]:
            low += own[n_own]
            n_own += 1
        bounds[i, 0] = low
        bounds[i, 1] = low + mixed[i]
        if i < len(steps):
            place += steps[i]


def _pooled(tables: Sequence[np.ndarray], places: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Add each row of each table to the row at its place."""
    totals = np.zeros((n_rows, *tables[0].shape[1:]), tables[0].dtype)
    for table, own in zip(tables, places) if totals.size else ():
        _add_rows(totals.reshape(n_rows, -1), own, table.reshape(len(own), -1))
    return totals


def _firsts(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts."""
    return np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]


@dataclass(frozen=True)
class Histogram(Serialisable):
    """Row 0 of each table is for missing values; the rest follow `bounds`, in order of value."""

    bounds: np.ndarray
    shift: int
    integers: bool
    limit: int
    counts: np.ndarray  # rows or their weights: bins × folds × labels, the last label being "no target"
    sums: np.ndarray  # bins × folds × (y, y²), or with an empty last axis
    squares: np.ndarray  # of the weights, as `counts`; without weights, the last axis is empty

    @staticmethod
    def build(slots: Slots, rows: Rows, limit: int, with_sums: bool = False) -> Histogram:
        weighted = rows.weight is not None
        shape = len(slots.bounds) + 1, rows.n_folds
        counts = np.zeros((*shape, rows.n_labels + 1), float if weighted else np.int64)
        sums = np.zeros((*shape, 2 * with_sums))
        squares = np.zeros((*shape, (rows.n_labels + 1) * weighted))
        y = rows.y if with_sums else rows.y[:0]
        _tally(slots.of_row, rows.fold, rows.label, y, rows.weight, counts, sums, squares)
        return Histogram.merge_all([Histogram(slots.bounds, slots.shift, slots.integers, limit, counts, sums, squares)])

    @staticmethod
    def exact(chunks: Sequence[tuple[Column, Rows]], with_sums: bool) -> Histogram | None:
        """A bin for each value of a column, or None as soon as there prove to be so many that sorting is quicker."""
        most = min(max(sum(len(rows) for _, rows in chunks) // 256, 2), FINE_BINS)
        histograms = []
        for column, rows in chunks:
            slots, complete = Slots.attempt(column, most, 0)
            if not complete:
                return None
            histograms.append(Histogram.build(slots, rows.in_one_fold, FINE_BINS, with_sums))
        total = Histogram.merge_all(histograms) if len(histograms) > 1 else histograms[0]
        return None if total.shift else total

    @staticmethod
    def merge_all(histograms: Sequence[Histogram]) -> Histogram:
        """With the bins in order, each once, and no more of them than the limit."""
        first = histograms[0]
        lows = np.sort(np.concatenate([each.bounds[:, 0] for each in histograms]))
        lows = lows[_firsts(lows)]
        shift = _smallest_shift(lows, first.limit, max(each.shift for each in histograms), first.integers)
        lows = lows[_firsts(_binned_keys(lows, first.integers and shift > 0) >> shift)]
        highs = lows.copy()
        places = [_find_bins(each.bounds, lows, highs) for each in histograms]
        return replace(
            first,
            bounds=np.column_stack([lows, highs]),
            shift=shift,
            counts=_pooled([each.counts for each in histograms], places, len(lows) + 1),
            sums=_pooled([each.sums for each in histograms], places, len(lows) + 1),
            squares=_pooled([each.squares for each in histograms], places, len(lows) + 1),
        )

    def parts(self) -> list[Any]:
        """Bounds would be most of the bytes. A mixed bin needs only its place, and neighbours' places differ little."""
        places = self.bounds[:, 0] >> self._dropped_bits
        own = self.bounds[~self.mixed, 0] - (places[~self.mixed] << self._dropped_bits)
        steps = np.diff(places)
        return [
            int(places[:1].sum()),
            steps,
            self.mixed,
            own,
            self.shift,
            self.integers,
            self.limit,
            self.counts,
            self.sums,
            self.squares,
        ]

    @classmethod
    def from_parts(cls, parts: list[Any]) -> Histogram:
        first, steps, mixed, own, *others = parts
        histogram = Histogram(np.empty((len(mixed), 2), np.int64), *others)
        _restore_bounds(first, steps, mixed, own, histogram._dropped_bits, histogram.bounds)
        return histogram

    @property
    def _dropped_bits(self) -> int:
        """None for integers, whose bins are not their keys' first bits."""
        return 0 if self.integers else self.shift

    @property
    def floors(self) -> np.ndarray:
        """The order key at which each bin starts, however its rows were merged or stored."""
        return self.bounds[:, 0] >> self._dropped_bits << self._dropped_bits

    @property
    def mixed(self) -> np.ndarray:
        """Which bins hold more than one value."""
        return self.bounds[:, 0] != self.bounds[:, 1]

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each bin, or their weight."""
        return self.counts[1:].sum(axis=(1, 2))

    def quantile_codes(self, count: int) -> np.ndarray:
        """For each bin, which of up to `count` equal shares of the rows holds its middle row."""
        return quantile_codes(self.sizes, count)


def quantile_codes(sizes: np.ndarray, count: int) -> np.ndarray:
    if len(sizes) <= count:
        return np.arange(len(sizes))
    return np.unique((np.cumsum(sizes) - sizes / 2) * count // sizes.sum(), return_inverse=True)[1]
