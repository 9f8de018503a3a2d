"""Each column's sums on the rows where each other column is present."""

from __future__ import annotations

import numpy as np

from .jit import kernel

STRETCH, LANES = 512, 64  # rows and columns that stay in the nearest caches


@kernel
def _masked_sums(values: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(values)):
        value = np.float64(values[i]) if mask[i] else 0.0
        total, squares = total + value, squares + value * value
    return total, squares


@kernel
def _sum_rows(turned: np.ndarray, rows: np.ndarray, count: int, sums: np.ndarray) -> None:
    """Four rows at a time, so that each sum is stored less often. Past `count`, `rows` must lead to zeros."""
    for lane in range(LANES):
        sums[0, lane] = sums[1, lane] = 0
    for at in range(0, count, 4):
        first, second, third, fourth = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        for lane in range(LANES):
            a, b, c, d = turned[first, lane], turned[second, lane], turned[third, lane], turned[fourth, lane]
            sums[0, lane] += (a + b) + (c + d)
            sums[1, lane] += (a * a + b * b) + (c * c + d * d)


@kernel
def _list_gaps(masks: np.ndarray, start: int, stop: int, gaps: np.ndarray, n_gaps: np.ndarray) -> None:
    for mask in range(len(masks)):
        count = np.uint64(0)
        for i in range(np.uint64(stop - start)):
            gaps[mask, count] = i
            count += np.uint64(masks[mask, np.uint64(start) + i] == 0)
        for spare in range(np.uint64(4)):
            gaps[mask, count + spare] = STRETCH
        n_gaps[mask] = count


@kernel
def _add_by_mask(
    x: np.ndarray,
    masks: np.ndarray,
    sums: np.ndarray,
    turned: np.ndarray,
    lost: np.ndarray,
    totals: np.ndarray,
    gaps: np.ndarray,
    n_gaps: np.ndarray,
) -> None:
    for start in range(0, x.shape[1], STRETCH):
        stop = min(start + STRETCH, x.shape[1])
        _list_gaps(masks, start, stop, gaps, n_gaps)
        for first in range(0, len(x), LANES):
            some = x[first : first + LANES]
            for lane in range(len(some)):
                totals[0, lane], totals[1, lane] = _masked_sums(some[lane, start:stop], masks[0, start:stop])
            for i in range(stop - start if len(masks) > 1 else 0):
                for lane in range(len(some)):
                    turned[i, lane] = some[lane, np.uint64(start + i)]
            for mask in range(len(masks)):
                _sum_rows(turned, gaps[mask], n_gaps[mask], lost)
                for lane in range(len(some)):
                    total, squares = totals[0, lane] - lost[0, lane], totals[1, lane] - lost[1, lane]
                    if not squares >= totals[1, lane] / 16:
                        total, squares = _masked_sums(some[lane, start:stop], masks[mask, start:stop])
                    sums[0, mask, first + lane] += total
                    sums[1, mask, first + lane] += squares


def add_where_present(x: np.ndarray, masks: np.ndarray, sums: np.ndarray) -> None:
    """To `sums[0 or 1, mask, column]`, add the column's values or squares on the rows of each mask. Mask 0 is all rows.

    Gaps are usually few, so their sums are taken off the totals, for many columns at a time. Where that would cancel
    digits, as when an outlier lies in a gap, the present rows are added up instead.
    """
    turned, lost = np.zeros((STRETCH + 1, LANES), x.dtype), np.zeros((2, LANES), x.dtype)
    gaps, n_gaps = np.empty((len(masks), STRETCH + 4), np.uint16), np.empty(len(masks), np.int64)
    _add_by_mask(x, masks, sums, turned, lost, np.zeros((2, LANES)), gaps, n_gaps)
