"""One column's mean, spread and range, kept about an origin near the data so that offsets cost no precision."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .jit import brief_kernel, kernel, offset, order_key

LARGEST = np.iinfo(np.int64).max


@brief_kernel
def typical(values: np.ndarray, valid: np.ndarray) -> float:
    """The median of three values from across the column, so that one outlier cannot be the origin."""
    n = len(values)
    a = b = c = 0.0
    found = 0
    for step in range(3):
        i = step * n // 3
        while i < n and not valid[i]:
            i += 1
        if i < n:
            a, b, c = b, c, np.float64(values[i])
            found += 1
    return max(min(a, b), min(max(a, b), c)) if found == 3 else c


@kernel
def _scan(values: np.ndarray, valid: np.ndarray) -> tuple[int, float, float, float, int, int, int]:
    n, origin, total, squares = 0, typical(values, valid), 0.0, 0.0
    low, high, nearest = LARGEST, -LARGEST - 1, LARGEST
    for i in range(len(values)):
        present, key, distance = valid[i], order_key(values[i]), offset(values[i], origin)
        distance = distance if present else 0.0
        n += present
        total += distance
        squares += distance * distance
        low = min(low, key if present else LARGEST)
        high = max(high, key if present else -LARGEST - 1)
        nearest = min(nearest, abs(key) if present & (key != 0) else LARGEST)
    mean = total / max(n, 1)
    return n, origin, mean, squares - total * mean, low, high, nearest


class Moments(NamedTuple):
    """One column's count, mean and spread. `low`, `high` and `nearest` (to zero) are order keys."""

    n: int
    origin: float
    mean: float  # measured from the origin
    squares: float
    low: int
    high: int
    nearest: int
    weight: float  # n, without weights

    @staticmethod
    def build(values: np.ndarray, valid: np.ndarray) -> Moments:
        n, *others = _scan(values, valid)
        return Moments._make([n, *others, n])

    def merge(self, other: Moments) -> Moments:
        if not self.n or not other.n:
            return self if self.n else other
        weight = self.weight + other.weight
        share = other.weight / weight
        step = (other.origin - self.origin) + (other.mean - self.mean)
        return Moments(
            n=self.n + other.n,
            origin=self.origin,
            mean=self.mean + step * share,
            squares=self.squares + other.squares + step * step * self.weight * share,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            nearest=min(self.nearest, other.nearest),
            weight=weight,
        )


@kernel
def _weighted_sums(values: np.ndarray, valid: np.ndarray, weight: np.ndarray, origin: float) -> tuple[float, ...]:
    total = first = second = 0.0
    for i in range(len(values)):
        distance = offset(values[i], origin)
        distance = distance if valid[i] else 0.0
        total += weight[i] if valid[i] else 0.0
        first += weight[i] * distance
        second += weight[i] * distance * distance
    return total, first, second


def weighted_moments(plain: Moments, values: np.ndarray, valid: np.ndarray, weight: np.ndarray) -> Moments:
    """`plain` is the same column's moments without weights, whose range and origin hold with them too."""
    if not plain.n:
        return plain
    total, first, second = _weighted_sums(values, valid, weight, plain.origin)
    return plain._replace(weight=total, mean=first / total, squares=second - first * first / total)
