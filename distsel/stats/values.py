"""The value table: a column's values in order, with the target's counts. Every rank statistic reads it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .column import Column
from .jit import kernel, order_key
from .memory import blank, cached_property
from .moments import Moments
from .rows import Rows

MOST_BINS = 32
FEW_ROWS = 10_000
MOSTLY = 0.8
STRETCH = 512
LANES = 4  # neighbours add to separate totals, so that none waits for the one before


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
def _count_ties(cells: np.ndarray, distance: int, bits: int) -> int:
    """How many cells hold the same value as the one `distance` further on."""
    ahead, limit, ties = cells[distance:], np.uint64(1 << bits), 0
    for i in range(len(ahead)):
        ties += (cells[i] ^ ahead[i]) < limit
    return ties


@kernel
def _longest_run(cells: np.ndarray, bits: int) -> int:
    longest, shift = 1, np.uint64(bits)
    for start in range(0, len(cells), STRETCH):
        if _count_ties(cells[start : start + STRETCH + longest], longest, bits):
            for i in range(start, min(start + STRETCH, len(cells))):
                while i + longest < len(cells) and cells[i] >> shift == cells[i + longest] >> shift:
                    longest += 1
    return longest


@kernel
def _heaviest_run(cells: np.ndarray, counts: np.ndarray, bits: int) -> float:
    shift = np.uint64(bits)
    heaviest = run = counts[0]
    for i in range(1, len(cells)):
        run = counts[i] + (run if cells[i] >> shift == cells[i - 1] >> shift else 0.0)
        heaviest = max(heaviest, run)
    return heaviest


@kernel
def _rank_sums(cells: np.ndarray, counts: Any, bits: int, sums: np.ndarray) -> None:
    """Add to each label twice the mid-rank of each of its rows, counted from one half.

    Rows are ranked by position first. That is wrong only where labels share a value, which is then put right.
    """
    shift, mask, lanes = np.uint64(bits), np.uint64((1 << bits) - 1), np.uint64(LANES - 1)
    passed, settled = sums[0, 0], np.int64(0)
    for i in range(np.uint64(len(cells))):
        count = 1 if counts is None else counts[i]
        sums[i & lanes, cells[i] & mask] += count * (2 * passed + count)
        passed += count
    for start in range(0, len(cells), 64):
        some, mixed = cells[start : start + 65], np.uint64(0)
        for at in range(len(some) - 1):
            mixed |= np.uint64(np.uint64(some[at] ^ some[at + 1]) - np.uint64(1) < mask) << np.uint64(at)
        while mixed:
            first = last = np.int64(start) + np.int64(trailing_zeros(mixed))
            mixed &= mixed - np.uint64(1)
            if first >= settled:
                while first > 0 and cells[first - 1] >> shift == cells[last] >> shift:
                    first -= 1
                while last < len(cells) and cells[last] >> shift == cells[first] >> shift:
                    last += 1
                size = last - first if counts is None else counts[first:last].sum()
                settled, passed = last, 0 * size
                for i in range(np.uint64(first), np.uint64(last)):
                    count = 1 if counts is None else counts[i]
                    sums[i & lanes, cells[i] & mask] += count * (size - 2 * passed - count)
                    passed += count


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
def _fill_bins(cells: np.ndarray, counts: Any, bits: int, size: float, table: np.ndarray, stops: np.ndarray) -> int:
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
        for i in range(np.uint64(start), np.uint64(stop)):
            table[used, i & np.uint64(LANES - 1), cells[i] & mask] += 1 if counts is None else counts[i]
        stops[used] = stop
        start, used = stop, used + 1
    return used


@kernel
def _pack_positions(
    values: np.ndarray, valid: np.ndarray, base: int, dropped: int, bits: int, cells: np.ndarray
) -> None:
    for i in range(len(values)):
        packed = ((np.uint64(order_key(values[i]) - base) >> np.uint64(dropped)) << np.uint64(bits)) | np.uint64(i)
        cells[i] = packed if valid[i] else ~np.uint64(0)


@kernel
def _unpack_rows(
    cells: np.ndarray, ranks: np.ndarray, label: np.ndarray, weight: np.ndarray, bits: int, counts: np.ndarray
) -> None:
    """From rows' positions in `cells`, and their values' ranks, to cells with labels and to their weights."""
    for i in range(len(cells)):  # a loop for each array, so that many of its cache misses overlap
        counts[i] = weight[cells[i]]
    for i in range(len(cells)):
        cells[i] = (ranks[i] << np.uint64(bits)) | np.uint64(label[cells[i]])


@kernel
def _sum_by_label(cells: np.ndarray, amounts: np.ndarray, bits: int, stops: np.ndarray, sums: np.ndarray) -> None:
    """Into `sums[run, lane, label]`, for the runs of cells that end at `stops`."""
    mask, start = np.uint64((1 << bits) - 1), 0
    for run in range(len(stops)):
        for i in range(np.uint64(start), np.uint64(stops[run])):
            sums[run, i & np.uint64(LANES - 1), cells[i] & mask] += amounts[i]
        start = stops[run]


def _by_label(cells: np.ndarray, amounts: np.ndarray, bits: int, stops: np.ndarray, n_labels: int) -> np.ndarray:
    sums = np.zeros((len(stops), LANES, n_labels))
    _sum_by_label(cells, amounts, bits, stops, sums)
    return sums.sum(axis=1)


def _argsorted(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the values in order, and a number for each that rises with the value.

    A plain sort of as many of the value's bits as fit beside its position is several times quicker than argsort.
    The few rows that then tie are put in order by all their bits.
    """
    moments = column.moments
    bits = max(len(column).bit_length(), 16)  # which later leaves room for the label
    dropped = max((moments.high - moments.low).bit_length() + bits - 64, 0)
    values = column.values
    cells = blank(len(column), np.uint64)
    _pack_positions(values, column.valid, moments.low, dropped, bits, cells)
    cells.sort()
    cells = cells[: moments.n]
    ranks = cells >> np.uint64(bits)
    cells &= np.uint64((1 << bits) - 1)
    ties = np.flatnonzero(ranks[1:] == ranks[:-1]) if dropped else np.zeros(0, int)
    if len(ties) and (values[cells[ties]] != values[cells[ties + 1]]).any():
        tied = np.zeros(len(cells), bool)
        tied[ties] = tied[ties + 1] = True
        cells[tied] = cells[tied][np.argsort(values[cells[tied]], kind="stable")]
        rises = np.ones(len(cells), np.uint64)
        rises[ties + 1] = values[cells[ties]] != values[cells[ties + 1]]
        ranks = np.cumsum(rises, out=rises)
    return cells, ranks


class Bins(NamedTuple):
    """Bins × labels, with missing values in row 0."""

    weights: np.ndarray  # without weights, the rows
    squares: np.ndarray  # of the weights; without them, nothing


@dataclass(frozen=True)
class ValueTable:
    """Sorted cells, each a value's place in the order with a label in its last `bits`.

    Packing the label beside the value lets one plain sort, which runs on vector instructions, order both.
    """

    cells: np.ndarray
    counts: np.ndarray | None  # the rows in each cell, or their weight; None for one each
    bits: int
    valued: np.ndarray  # rows with a value by label, the last label being "no target"
    missing: np.ndarray  # and rows without one
    squares: np.ndarray | None = None  # of the weights in each cell
    missing_squares: np.ndarray | None = None

    @staticmethod
    def from_counts(counts: np.ndarray, squares: np.ndarray | None = None) -> ValueTable:
        """From a table of values × labels whose row 0 is for missing values."""
        place, label = np.nonzero(counts[1:])
        bits = (counts.shape[1] - 1).bit_length()
        table = ValueTable(
            (place << bits | label).view(np.uint64),
            counts[1:][place, label].astype(float),
            bits,
            counts[1:].sum(axis=0),
            counts[0],
        )
        if squares is None or not squares.size:
            return table
        return replace(table, squares=squares[1:][place, label], missing_squares=squares[0])

    @staticmethod
    def _by_argsort(column: Column, rows: Rows, weight: np.ndarray) -> ValueTable:
        """A weight does not fit beside a value, so each row's position is sorted in its place."""
        n_labels = rows.n_labels + 1
        cells, ranks = _argsorted(column)
        counts = blank(len(cells), np.float64)
        _unpack_rows(cells, ranks, rows.label, weight, rows.label_bits, counts)
        [valued] = _by_label(cells, counts, rows.label_bits, np.array([len(cells)]), n_labels)
        gaps = np.flatnonzero(~column.valid)
        missing, squares = (np.bincount(rows.label[gaps], weight[gaps] ** power, n_labels) for power in (1, 2))
        return ValueTable(cells, counts, rows.label_bits, valued, missing, counts * counts, squares)

    @staticmethod
    def by_sorting(pieces: Sequence[Column], rows: Rows) -> ValueTable:
        if rows.weight is not None:
            return ValueTable._by_argsort(Column.concat(pieces), rows, rows.weight)
        moments = functools.reduce(Moments.merge, (piece.moments for piece in pieces))
        # Floats leave most exponents unused. Closing the gap around zero frees bits for the label, with no loss.
        gap = max(moments.nearest - 1, 0)
        low, high = (key - gap * ((key > 0) - (key < 0)) for key in (moments.low, moments.high))
        width = (high - low).bit_length() + rows.label_bits
        if width > 64:
            column = Column.concat(pieces)
            return ValueTable.by_sorting([Column(np.unique(column.values, return_inverse=True)[1], column.valid)], rows)
        cells, start = blank(len(rows), np.uint32 if width <= 32 else np.uint64), 0
        missing = np.zeros(rows.n_labels + 1, np.int64)
        for piece in pieces:
            label, out = rows.label[start : start + len(piece)], cells[start : start + len(piece)]
            _pack(piece.values, piece.valid, label, gap, low, rows.label_bits, out)
            if piece.n_valid < len(piece):
                missing += np.bincount(label.compress(~piece.valid), minlength=len(missing))
            start += len(piece)
        cells.sort()
        return ValueTable(cells[: moments.n], None, rows.label_bits, rows.label_sizes - missing, missing)

    @staticmethod
    def around_commonest(runs: Sequence[tuple[Column, Rows]], rows: Rows) -> ValueTable | None:
        """Count the value that most rows hold, and sort only the others. None if there seems to be no such value."""
        if len(rows) < FEW_ROWS or rows.weight is not None:
            return None
        first = runs[0][0]
        seen = first.take(slice(None, None, len(first) // 64 + 1))
        common = np.sort(seen.values)[len(seen) // 2]
        if np.count_nonzero((seen.values == common) & seen.valid) < MOSTLY * len(seen):
            return None
        others = [np.flatnonzero((column.values != common) | ~column.valid) for column, _ in runs]
        if 2 * sum(map(len, others)) > len(rows):  # the first rows misled, and the copies below would be large
            return None
        label = np.concatenate([run.label[some] for (_, run), some in zip(runs, others)])
        sizes = rows.label_sizes - np.bincount(label, minlength=rows.n_labels + 1)
        held = np.flatnonzero(sizes).astype(np.uint16)  # one row stands for each of these labels
        stand_ins = Column(np.full(len(held), common), np.ones(len(held), bool))
        rest = Column.concat([*(column.take(some) for (column, _), some in zip(runs, others)), stand_ins])
        table = ValueTable.by_sorting([rest], replace(rows, label=np.append(label, held)))
        counts, start = np.ones(len(table.cells)), np.count_nonzero((rest.values < common) & rest.valid)
        counts[start : start + len(held)] = sizes[held]
        return ValueTable(
            table.cells.astype(np.uint64), counts, table.bits, rows.label_sizes - table.missing, table.missing
        )

    def with_target(self) -> ValueTable:
        """Without the rows that have no target."""
        unlabelled = len(self.missing) - 1
        if not self.valued[unlabelled]:
            return self
        kept = self.cells & ((1 << self.bits) - 1) != unlabelled
        return ValueTable(
            self.cells[kept],
            None if self.counts is None else self.counts[kept],
            self.bits,
            np.append(self.valued[:-1], 0),
            self.missing,
            None if self.squares is None else self.squares[kept],
            self.missing_squares,
        )

    @cached_property
    def n_distinct(self) -> int:
        return len(self.cells) - _count_ties(self.cells, 1, self.bits)

    @cached_property
    def top_count(self) -> float:
        """The rows that hold the commonest value."""
        if not len(self.cells):
            return 0
        if self.counts is None:
            return _longest_run(self.cells, self.bits)
        return _heaviest_run(self.cells, self.counts, self.bits)

    @property
    def present(self) -> np.ndarray:
        """Rows with a value and a target, by label."""
        return self.valued[:-1].astype(float)

    def auc(self) -> np.ndarray:
        """Each class against the rest. A pair with a missing value is a tie."""
        sizes = self.present + self.missing[:-1]
        pairs = sizes * (sizes.sum() - sizes)
        sums = np.zeros((LANES, len(self.missing)), np.int64 if self.counts is None else np.float64)
        _rank_sums(self.cells, self.counts, self.bits, sums)
        wins_less_losses = sums.sum(axis=0)[:-1] - self.present * self.present.sum()
        return 0.5 + 0.5 * wins_less_losses / np.where(pairs > 0, pairs, np.nan)

    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between two classes, over the values that are present."""
        if not self.present.all():
            return np.nan
        steps = np.array([-1 / self.present[0], 1 / self.present[1], 0.0])
        return min(_largest_gap(self.cells, self.counts, self.bits, steps), 1.0)

    def bins(self, row_weight: float) -> Bins:
        """Counts by tie-aware quantile bin and label. Few values get a bin each."""
        n = self.present.sum()
        count = int(np.clip(round(np.cbrt(n / row_weight)), 4, MOST_BINS))
        # the commonest value takes one bin however many rows it has, and the others share the rest
        size = 0.0 if self.n_distinct <= MOST_BINS else min(n / count, (n - self.top_count) / (count - 1))
        table = np.zeros((2 * MOST_BINS + 4, LANES, len(self.missing)), np.int64 if self.counts is None else float)
        stops = np.zeros(len(table), np.int64)
        used = _fill_bins(self.cells, self.counts, self.bits, size, table, stops)
        weights = np.vstack([self.missing, table[:used].sum(axis=1)])[:, :-1].astype(float)
        if self.squares is None or self.missing_squares is None:
            return Bins(weights, weights[:, :0])
        squares = _by_label(self.cells, self.squares, self.bits, stops[:used], len(self.missing))
        return Bins(weights, np.vstack([self.missing_squares, squares])[:, :-1])
