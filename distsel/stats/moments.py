"""Means, spreads and co-moments, kept about an origin near the data so that offsets cost no precision."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .column import Column
from .jit import kernel, offset, order_key

LARGEST = np.iinfo(np.int64).max
ROUNDING = 1e-13  # a share of a sum of squares that rounding alone can produce


def share(part: Any, whole: Any) -> Any:
    """`part / whole`, and 0 where the whole is empty."""
    return part / np.where(whole > 0, whole, np.inf)


@kernel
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
def _scan(values: np.ndarray, valid: np.ndarray, origin: float) -> tuple[float, float, int, int, int]:
    total = squares = 0.0
    low, high, nearest = LARGEST, -LARGEST - 1, LARGEST
    for i in range(len(values)):
        present, key, distance = valid[i], order_key(values[i]), offset(values[i], origin)
        distance = distance if present else 0.0
        total += distance
        squares += distance * distance
        low = min(low, key if present else LARGEST)
        high = max(high, key if present else -LARGEST - 1)
        nearest = min(nearest, abs(key) if present & (key != 0) else LARGEST)
    return total, squares, low, high, nearest


@dataclass(frozen=True)
class Moments:
    """One column's count, mean and spread. `low`, `high` and `nearest` (to zero) are order keys."""

    n: int
    origin: float
    mean: float  # measured from the origin
    squares: float
    low: int
    high: int
    nearest: int

    @staticmethod
    def build(column: Column) -> Moments:
        origin = typical(column.values, column.valid)
        total, squares, low, high, nearest = _scan(column.values, column.valid, origin)
        mean = total / max(column.n_valid, 1)
        return Moments(column.n_valid, origin, mean, max(squares - total * mean, 0.0), low, high, nearest)

    def merge(self, other: Moments) -> Moments:
        if not self.n or not other.n:
            return self if self.n else other
        n = self.n + other.n
        step = (other.origin - self.origin) + (other.mean - self.mean)
        squares = self.squares + other.squares + step * step * (self.n * other.n / n)
        extremes = min(self.low, other.low), max(self.high, other.high), min(self.nearest, other.nearest)
        return Moments(n, self.origin, self.mean + step * (other.n / n), squares, *extremes)


@kernel
def _sums_by_cell(values: np.ndarray, valid: np.ndarray, cell: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    """Fill `sums[2 * cell + missing]` with n, x, xx, y, yy and xy, each cell about its own first value."""
    with_y = len(y) > 0
    for i in range(len(values)):
        present = valid[i]
        at = np.uint32(2 * cell[i] + 1 - present)
        value = values[i]
        if sums[at, 0] == 0 and present:
            sums[at, 6] = value
        distance = offset(value, sums[at, 6])
        distance = distance if present else 0.0
        sums[at, 0] += 1
        sums[at, 1] += distance
        sums[at, 2] += distance * distance
        if with_y:
            sums[at, 3] += y[i]
            sums[at, 4] += y[i] * y[i]
            sums[at, 5] += distance * y[i]


@dataclass(frozen=True)
class PairMoments:
    """Centred moments of x and y over the rows that they share. Every field is an array with a cell for each pair."""

    n: np.ndarray
    origin_x: np.ndarray
    origin_y: np.ndarray
    mean_x: np.ndarray  # measured from the origin
    mean_y: np.ndarray
    xx: np.ndarray
    yy: np.ndarray
    xy: np.ndarray

    @staticmethod
    def from_sums(n: Any, origin_x: Any, origin_y: Any, x: Any, y: Any, xx: Any, yy: Any, xy: Any) -> PairMoments:
        mean_x, mean_y = share(x, n), share(y, n)
        spread_x, spread_y = xx - x * mean_x, yy - y * mean_y
        # what is left of a constant's sum of squares is rounding, and must not pass for variance
        spread_x *= spread_x > ROUNDING * xx
        spread_y *= spread_y > ROUNDING * yy
        origins = np.broadcast_to(origin_x, n.shape), np.broadcast_to(origin_y, n.shape)
        return PairMoments(n, *origins, mean_x, mean_y, spread_x, spread_y, xy - x * mean_y)

    @staticmethod
    def by_cell(column: Column, cell: np.ndarray, n_cells: int, y: np.ndarray) -> PairMoments:
        """Moments of shape (n_cells, 2): where the column is present, and where it is missing."""
        sums = np.zeros((2 * n_cells, 8))
        _sums_by_cell(column.values, column.valid, cell, y, sums)
        n, x, xx, y, yy, xy, origin, _ = sums.T.reshape(8, n_cells, 2)
        return PairMoments.from_sums(n, origin, 0.0, x, y, xx, yy, xy)

    def __getitem__(self, index: Any) -> PairMoments:
        return PairMoments(*(getattr(self, field.name)[index] for field in fields(self)))

    def merge(self, other: PairMoments) -> PairMoments:
        n = self.n + other.n
        origin_x = np.where(self.n > 0, self.origin_x, other.origin_x)
        origin_y = np.where(self.n > 0, self.origin_y, other.origin_y)
        step_x = (other.origin_x - origin_x) + (other.mean_x - self.mean_x)
        step_y = (other.origin_y - origin_y) + (other.mean_y - self.mean_y)
        weight = share(other.n, n)
        cross = self.n * weight
        return PairMoments(
            n,
            origin_x,
            origin_y,
            self.mean_x + step_x * weight,
            self.mean_y + step_y * weight,
            self.xx + other.xx + step_x * step_x * cross,
            self.yy + other.yy + step_y * step_y * cross,
            self.xy + other.xy + step_x * step_y * cross,
        )

    def centres_x(self) -> np.ndarray:
        """Each cell's mean of x, measured from the origin of the fullest cell."""
        return np.where(self.n > 0, (self.origin_x - self.origin_x[self.n.argmax()]) + self.mean_x, 0.0)

    def pooled(self, members: np.ndarray) -> PairMoments:
        """Join a row of cells, once for each row of the boolean matrix `members`. y must have one origin."""
        weights = members * self.n
        n, centres = weights.sum(axis=1), self.centres_x()
        # measured from a member, so that equal means stay exactly equal
        anchor = centres[weights.argmax(axis=1)]
        mean_x = anchor + share((weights * (centres - anchor[:, None])).sum(axis=1), n)
        mean_y = share(weights @ self.mean_y, n)
        dx, dy = centres - mean_x[:, None], self.mean_y - mean_y[:, None]
        xx, yy, xy = (
            members @ within + (weights * a * b).sum(axis=1)
            for within, a, b in ((self.xx, dx, dx), (self.yy, dy, dy), (self.xy, dx, dy))
        )
        return PairMoments(
            n, np.full_like(n, self.origin_x[self.n.argmax()]), np.zeros_like(n), mean_x, mean_y, xx, yy, xy
        )

    def correlation(self) -> np.ndarray:
        """Pearson's r; NaN where either side is constant."""
        scale = np.sqrt(self.xx) * np.sqrt(self.yy)
        return np.clip(self.xy / np.where(scale > 0, scale, np.nan), -1, 1)
