"""Mutual information and information value, from a table of counts."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import xlogy

from ..jit import brief_kernel


def entropy(counts: np.ndarray) -> float:
    shares = counts / counts.sum()
    return float(-xlogy(shares, shares).sum())


def mutual_information(table: np.ndarray) -> tuple[float, float]:
    """The plain estimate in nats, and the same less its mean over all shuffles of the target."""
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    n = rows.sum()
    expected = np.maximum(np.outer(rows, columns / n), 1e-300)
    raw = min(max(float(xlogy(table, table / expected).sum() / n), 0.0), entropy(columns))
    if np.count_nonzero(rows) < 2:
        return 0.0, 0.0
    return raw, min(max(raw - _chance_information(np.sort(rows), columns, n), 0.0), raw)


@brief_kernel
def _chance_information(rows: np.ndarray, columns: np.ndarray, n: float) -> float:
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
                    k = max(0.0, a + b - n, np.floor(mean - reach))
                    weight, weights, weighted = 1.0, 0.0, 0.0
                    while k <= min(a, b, mean + reach):
                        weights += weight
                        weighted += weight * k * math.log(k / mean) if k else 0.0
                        weight *= (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
                        k += 1
                    of_row += weighted / weights
        total += of_row
    return total / n


def information_value(table: np.ndarray) -> float:
    """For two classes. An empty cell counts as half a row, which keeps the logarithm finite."""
    filled = np.maximum(table, 0.5)
    negative, positive = (filled / filled.sum(axis=0)).T
    return float(((positive - negative) * np.log(positive / negative)).sum())
