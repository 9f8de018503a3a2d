"""The inner loops of oblivious trees, in which all the nodes of a level share one split.

A row's leaf is then a few comparisons that run on vector instructions, which makes it cheap to predict every row.
"""

from __future__ import annotations

import numpy as np

from ...stats.jit import kernel, mix
from ...stats.metrics.binning import BINS

STRETCH = 4096
LARGEST_STEP = 5.0


@kernel
def draw_rows(
    gradient: np.ndarray, curvature: np.ndarray, count: int, key: np.uint64, rows: np.ndarray, drawn: np.ndarray
) -> int:
    """About `count` rows, each with a chance that grows with its gradient (minimal variance sampling).

    `drawn` gets their derivatives, divided by those chances.
    """
    slope = bend = 0.0
    for i in range(len(gradient)):
        slope += abs(gradient[i])
        bend += curvature[i]
    per_slope, per_bend = np.float32(0.6 * count / (slope + 1e-30)), np.float32(0.4 * count / (bend + 1e-30))
    used = 0
    for i in range(len(gradient)):
        chance = min(abs(gradient[i]) * per_slope + curvature[i] * per_bend, np.float32(1))
        rows[used], drawn[used, 0], drawn[used, 1] = i, gradient[i] / chance, curvature[i] / chance
        used += int(np.float32(mix(key + np.uint64(i)) >> np.uint64(40)) < chance * np.float32(1 << 24))
    return used


@kernel
def _tally(bins: np.ndarray, rows: np.ndarray, cells: np.ndarray, drawn: np.ndarray, sums: np.ndarray) -> None:
    for i in range(np.uint64(len(rows))):
        cell = cells[i] + np.uint64(2) * bins[rows[i]]
        sums[cell] += drawn[i, 0]
        sums[cell + np.uint64(1)] += drawn[i, 1]


@kernel
def _split_scores(
    sums: np.ndarray, n_leaves: int, width: int, ridge: np.float32, below: np.ndarray, scores: np.ndarray
) -> None:
    """For each threshold, Σ G² / (H + λ) over both sides of every leaf. The last one splits nothing."""
    for at in range(width):
        scores[at] = 0
    for leaf in range(n_leaves):
        own = sums[2 * BINS * leaf :]
        slope = bend = np.float32(0)
        for at in range(np.uint64(width)):
            slope += own[np.uint64(2) * at]
            bend += own[np.uint64(2) * at + np.uint64(1)]
            below[0, at], below[1, at] = slope, bend
        for at in range(np.uint64(width)):
            left, right = below[0, at], slope - below[0, at]
            scores[at] += left * left / (abs(below[1, at]) + ridge) + right * right / (abs(bend - below[1, at]) + ridge)


@kernel
def choose_splits(
    x: np.ndarray,
    widths: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    drawn: np.ndarray,
    ridge: np.float32,
    sums: np.ndarray,
    splits: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Fill in each level's (column, threshold), unless it has one already, and add to each column's gain.

    Only the smaller side of a split is tallied; the other is what it leaves of the parent.
    """
    n_rows = len(rows)
    leaves, cells = np.zeros(n_rows, np.uint32), np.zeros(n_rows, np.uint32)
    some_rows, some_drawn = np.empty(n_rows, np.uint32), np.empty((n_rows, 2), np.float32)
    below, scores = np.empty((2, BINS), np.float32), np.empty(BINS, np.float32)
    n_some = 0
    for level in range(len(splits)):
        half = BINS << level
        best, best_column, best_threshold = np.float32(0), columns[0], BINS
        for at in range(len(columns)):
            column, own = columns[at], sums[at]
            for cell in range(half if level else 0, 2 * half):
                own[np.uint64(cell)] = 0
            if level:
                _tally(x[column], some_rows[:n_some], cells, some_drawn, own)
                smaller = own[half:]
                for cell in range(half):
                    own[cell] -= smaller[cell]
            else:
                _tally(x[column], rows, cells, drawn, own)
            width = widths[column]
            _split_scores(own, 1 << level, width, ridge, below, scores)
            for threshold in range(width - 1):
                if scores[threshold] - scores[width - 1] > best:
                    best, best_column, best_threshold = scores[threshold] - scores[width - 1], column, threshold
        if splits[level, 0] < 0:
            splits[level, 0], splits[level, 1] = best_column, best_threshold
            gains[best_column] += best
        bins, threshold = x[splits[level, 0]], splits[level, 1]
        n_above = 0
        for i in range(n_rows):
            n_above += bins[rows[i]] > threshold
        n_some, above_is_smaller = 0, 2 * n_above < n_rows
        for i in range(n_rows):
            goes = np.uint32((bins[rows[i]] > threshold) == above_is_smaller)
            leaves[i] += goes * np.uint32(2 * half)
            some_rows[n_some], cells[n_some] = rows[i], leaves[i]
            some_drawn[n_some, 0], some_drawn[n_some, 1] = drawn[i, 0], drawn[i, 1]
            n_some += int(goes)


@kernel
def _find_leaves(x: np.ndarray, start: int, splits: np.ndarray, leaves: np.ndarray) -> None:
    for i in range(len(leaves)):
        leaves[i] = 0
    for level in range(len(splits)):
        bins, threshold, bit = x[splits[level, 0]][start:], np.uint8(splits[level, 1]), np.uint8(1 << level)
        for i in range(len(leaves)):
            leaves[i] |= bit if bins[i] > threshold else np.uint8(0)


@kernel
def fit_leaves(
    x: np.ndarray,
    splits: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    n_train: int,
    ridge: np.float32,
    rate: float,
    values: np.ndarray,
    outputs: np.ndarray,
) -> float:
    """One damped Newton step for each leaf, from the first rows. Returns what it adds to the loss of the others."""
    leaves = np.empty(x.shape[1], np.uint8)
    _find_leaves(x, 0, splits, leaves)
    change = 0.0
    for output in range(len(values)):
        slopes, bends, steps, own = gradient[output], curvature[output], values[output], outputs[output]
        sums = np.zeros((2, 2, len(steps), 2))  # neighbours add to separate totals, so that neither waits
        for i in range(np.uint64(len(leaves))):
            side, lane = np.uint64(i >= n_train), i & np.uint64(1)
            sums[side, lane, leaves[i], 0] += slopes[i]
            sums[side, lane, leaves[i], 1] += bends[i]
        for leaf in range(len(steps)):
            step = -(sums[0, 0, leaf, 0] + sums[0, 1, leaf, 0]) / (sums[0, 0, leaf, 1] + sums[0, 1, leaf, 1] + ridge)
            step = rate * min(max(step, -LARGEST_STEP), LARGEST_STEP)
            steps[leaf] = step
            for held_out in (sums[1, 0, leaf], sums[1, 1, leaf]):
                change += step * (held_out[0] + step * held_out[1] / 2)
        for i in range(len(leaves)):
            own[i] += steps[leaves[i]]
    return change


@kernel
def add_trees(x: np.ndarray, splits: np.ndarray, values: np.ndarray, outputs: np.ndarray) -> None:
    buffer = np.empty(STRETCH, np.uint8)
    for start in range(0, x.shape[1], STRETCH):
        leaves = buffer[: min(STRETCH, x.shape[1] - start)]
        for tree in range(len(splits)):
            _find_leaves(x, start, splits[tree], leaves)
            for output in range(len(outputs)):
                steps, own = values[tree, output], outputs[output][start:]
                for i in range(len(leaves)):
                    own[i] += steps[leaves[i]]
