"""Co-moments of pairs, each kept about an origin near the data so that offsets cost no precision."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .column import Column
from .jit import kernel, offset
from .rows import STRETCH, Cells

ROUNDING = 1e-13  # a share of a sum of squares that rounding alone can produce


def share(part: Any, whole: Any) -> Any:
    """`part / whole`, and 0 where the whole is empty."""
    return part / np.where(whole > 0, whole, np.inf)


@kernel
def _sums_by_cell(
    values: np.ndarray, valid: np.ndarray, order: np.ndarray, ends: np.ndarray, y: np.ndarray, sums: np.ndarray
) -> None:
    """Add n, x, xx, y, yy and xy to each cell, about its first value. y's sums in gaps go to the cell's other half."""
    start = np.uint64(0)
    grouped, flags = np.empty(STRETCH, values.dtype), np.empty(STRETCH, np.bool_)
    for run in range(len(ends)):
        cell, stop = sums[run % len(sums)], np.uint64(ends[run])
        for i in range(stop - start):  # gathering first lets the sums below run on vectors
            grouped[i], flags[i] = values[order[start + i]], valid[order[start + i]]
        for i in range(stop - start if cell[0, 0] == 0 else np.uint64(0)):
            if flags[i]:
                cell[0, 6] = grouped[i]
                break
        origin, n, x, xx, xy, y_in, yy_in, y_out, yy_out = cell[0, 6], 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for i in range(stop - start):
            distance = offset(grouped[i], origin)
            distance = distance if flags[i] else 0.0
            n, x, xx = n + flags[i], x + distance, xx + distance * distance
        for i in range(stop - start if len(y) else np.uint64(0)):
            distance, target = offset(grouped[i], origin), y[start + i]
            distance, inside = (distance, target) if flags[i] else (0.0, 0.0)
            outside = target - inside
            xy, y_in, y_out = xy + distance * inside, y_in + inside, y_out + outside
            yy_in, yy_out = yy_in + inside * inside, yy_out + outside * outside
        for at, total in enumerate((np.float64(n), x, xx, y_in, yy_in, xy)):
            cell[0, at] += total
        cell[1, 0] += np.float64(stop - start) - n
        cell[1, 3] += y_out
        cell[1, 4] += yy_out
        start = stop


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
    def by_cell(column: Column, cells: Cells) -> PairMoments:
        """Moments of shape (cells, 2): where the column is present, and where it is missing."""
        sums = np.zeros((cells.count, 2, 7))
        _sums_by_cell(column.values, column.valid, cells.order, cells.ends, cells.y, sums)
        n, x, xx, y, yy, xy, origin = sums.transpose(2, 0, 1)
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
