"""Mutual information and information value, from a table of counts."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import xlogy

from ..jit import brief_kernel


def entropy(counts: np.ndarray) -> float:
    shares = counts / counts.sum()
    return float(-xlogy(shares, shares).sum())


def mutual_information(table: np.ndarray, effective: np.ndarray | None = None) -> tuple[float, float]:
    """The plain estimate in nats, and the same less its mean over all shuffles of the target.

    For a table of weights, `effective` counts the independent rows that would tell as much.
    """
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    if np.count_nonzero(rows) < 2:
        return 0.0, 0.0
    n = rows.sum()
    expected = np.maximum(np.outer(rows, columns / n), 1e-300)
    raw = min(max(float(xlogy(table, table / expected).sum() / n), 0.0), entropy(columns))
    sizes = rows if effective is None else _effective_sizes(rows, columns / n, effective)
    order = np.argsort(sizes)
    chance = _chance_information(sizes[order], rows[order] / n, columns * (sizes.sum() / n), sizes.sum())
    return raw, min(max(raw - chance, 0.0), raw)


def _effective_sizes(rows: np.ndarray, shares: np.ndarray, effective: np.ndarray) -> np.ndarray:
    """Whole rows for each bin, drawn from which the classes' weighted shares would vary as much as they do."""
    used = shares > 0
    drawn = effective.sum(axis=0)[used] / effective.sum()
    variance = (shares[used] * (1 - shares[used]) / drawn).sum() / max(used.sum() - 1, 1)
    return np.maximum(np.round(effective.sum(axis=1) / (variance or 1)), rows > 0)


@brief_kernel
def _chance_information(rows: np.ndarray, shares: np.ndarray, columns: np.ndarray, n: float) -> float:
    """A shuffled cell is hypergeometric. Sum over it where it is small, and expand about its mean elsewhere."""
    total = of_row = 0.0
    for i in range(len(rows)):
        a = rows[i]
        if i == 0 or a != rows[i - 1]:
            of_row = 0.0
            for b in columns:
                mean = a * b / n
                variance = mean * (1 - a / n) * (n - b) / (n - 1)
                if variance > 30:
                    of_row += variance / (2 * mean)
                elif variance > 0:
                    reach = 8 * math.sqrt(variance) + 8
                    k = max(0.0, np.ceil(a + b - n - 1e-9), np.floor(mean - reach))
                    weight, weights, weighted = 1.0, 0.0, 0.0
                    while k <= min(a, np.ceil(b - 1e-9), mean + reach):
                        weights += weight
                        weighted += weight * k * math.log(k / mean) if k else 0.0
                        weight *= (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
                        k += 1
                    of_row += weighted / weights
        total += shares[i] * of_row / max(a, 1.0)
    return total


def information_value(table: np.ndarray, row_weight: float) -> float:
    """For two classes. An empty cell counts as half a row, which keeps the logarithm finite."""
    filled = np.where(table > 0, table, 0.5 * row_weight)
    negative, positive = (filled / filled.sum(axis=0)).T
    return float(((positive - negative) * np.log(positive / negative)).sum())
