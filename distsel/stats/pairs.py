"""Co-moments of pairs, each kept about an origin near the data so that offsets cost no precision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .column import Column
from .jit import brief_kernel, kernel, offset, scalar
from .rows import STRETCH, Cells
from .serialising import Serialisable

ROUNDING = 1e-13  # a share of a sum of squares that rounding alone can produce
N, ORIGIN_X, ORIGIN_Y, X, Y, XX, YY, XY = range(8)  # the planes of PairMoments


def share(part: Any, whole: Any) -> Any:
    """`part / whole`, and 0 where the whole is empty."""
    return part / np.where(whole > 0, whole, np.inf)


@kernel
def _sums_by_cell(
    values: np.ndarray,
    valid: np.ndarray,
    has_gaps: bool,
    order: np.ndarray,
    ends: np.ndarray,
    y: np.ndarray,
    weight: Any,
    sums: np.ndarray,
) -> None:
    """Add n, x, xx, y, yy and xy to each cell, about its first value. y's sums in gaps go to the cell's other half."""
    start = np.uint64(0)
    grouped, flags = np.empty(STRETCH, values.dtype), np.ones(STRETCH, np.bool_)
    for run in range(len(ends)):
        cell, stop = sums[:, run % sums.shape[1]], np.uint64(ends[run])
        for i in range(stop - start):  # gathering first lets the sums below run on vectors
            grouped[i] = values[order[start + i]]
        for i in range(stop - start if has_gaps else np.uint64(0)):
            flags[i] = valid[order[start + i]]
        for i in range(stop - start if cell[N, 0] == 0 else np.uint64(0)):
            if flags[i]:
                cell[ORIGIN_X, 0] = grouped[i]
                break
        origin, n, x, xx, xy, y_in, yy_in, y_out, yy_out = cell[ORIGIN_X, 0], 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        absent, present = 0.0, 0
        for i in range(stop - start):
            distance = offset(grouped[i], origin)
            distance = distance if flags[i] else 0.0
            own = 1.0 if weight is None else weight[start + i]
            if weight is None:  # counting in integers is quicker
                present += flags[i]
            else:
                n += own if flags[i] else 0.0
                absent += 0.0 if flags[i] else own
            x += own * distance
            xx += own * distance * distance
        if weight is None:
            n = np.float64(present)
            absent = np.float64(stop - start) - n
        for i in range(stop - start if len(y) else np.uint64(0)):
            distance, target = offset(grouped[i], origin), y[start + i]
            distance, inside = (distance, target) if flags[i] else (0.0, 0.0)
            outside = target - inside
            own = 1.0 if weight is None else weight[start + i]
            xy += own * distance * inside
            y_in += own * inside
            y_out += own * outside
            yy_in += own * inside * inside
            yy_out += own * outside * outside
        for plane, total in enumerate((n, 0.0, 0.0, x, y_in, xx, yy_in, xy)):
            cell[plane, 0] += total
        cell[N, 1] += absent
        cell[Y, 1] += y_out
        cell[YY, 1] += yy_out
        start = stop


@brief_kernel
def _centre(planes: np.ndarray) -> None:
    """Turn sums into means, and sums of products into centred ones."""
    for at in range(planes.shape[1]):
        n = planes[N, at] or 1.0
        x, y = planes[X, at], planes[Y, at]
        planes[X, at], planes[Y, at] = x / n, y / n
        planes[XY, at] -= x * planes[Y, at]
        for plane, spread in ((XX, planes[XX, at] - x * planes[X, at]), (YY, planes[YY, at] - y * planes[Y, at])):
            # what is left of a constant's sum of squares is rounding, and must not pass for variance
            planes[plane, at] = spread * (spread > ROUNDING * planes[plane, at])


@scalar
def _add_cell(mine: Any, at: Any, theirs: Any, other: Any) -> None:
    if mine[N, at] == 0:
        mine[ORIGIN_X, at], mine[ORIGIN_Y, at] = theirs[ORIGIN_X, other], theirs[ORIGIN_Y, other]
    step_x = (theirs[ORIGIN_X, other] - mine[ORIGIN_X, at]) + (theirs[X, other] - mine[X, at])
    step_y = (theirs[ORIGIN_Y, other] - mine[ORIGIN_Y, at]) + (theirs[Y, other] - mine[Y, at])
    weight = theirs[N, other] / (mine[N, at] + theirs[N, other])
    cross = mine[N, at] * weight
    mine[N, at] += theirs[N, other]
    mine[X, at] += step_x * weight
    mine[Y, at] += step_y * weight
    mine[XX, at] += theirs[XX, other] + step_x * cross * step_x
    mine[YY, at] += theirs[YY, other] + step_y * cross * step_y
    mine[XY, at] += theirs[XY, other] + step_x * cross * step_y


@brief_kernel
def _add_cells(mine: np.ndarray, places: np.ndarray, theirs: np.ndarray, others: np.ndarray) -> None:
    for i in range(len(places)):
        if theirs[N, others[i]]:
            _add_cell(mine, places[i], theirs, others[i])


def _plane(index: int) -> Any:
    return property(lambda moments: moments.planes[index])


@dataclass(frozen=True)
class PairMoments(Serialisable):
    """Centred moments of x and y over the rows that they share. Each plane is an array with a cell for each pair.

    With weights, `n` is their sum.
    """

    planes: np.ndarray

    n, origin_x, origin_y = map(_plane, (N, ORIGIN_X, ORIGIN_Y))
    mean_x, mean_y = map(_plane, (X, Y))  # measured from the origins
    xx, yy, xy = map(_plane, (XX, YY, XY))

    @staticmethod
    def from_sums(planes: np.ndarray) -> PairMoments:
        """From plain sums about the origins, which are overwritten."""
        _centre(planes.reshape(len(planes), -1, copy=False))
        return PairMoments(planes)

    @staticmethod
    def empty(*shape: int) -> PairMoments:
        return PairMoments(np.zeros((XY + 1, *shape)))

    @staticmethod
    def by_cell(column: Column, cells: Cells) -> PairMoments:
        """Moments of shape (cells, 2): where the column is present, and where it is missing."""
        sums = PairMoments.empty(cells.count, 2).planes
        has_gaps = column.n_valid < len(column)
        _sums_by_cell(column.values, column.valid, has_gaps, cells.order, cells.ends, cells.y, cells.weight, sums)
        return PairMoments.from_sums(sums)

    def __getitem__(self, index: Any) -> PairMoments:
        return PairMoments(self.planes[(slice(None), *index) if isinstance(index, tuple) else (slice(None), index)])

    def _plus(self, places: np.ndarray, other: PairMoments, others: np.ndarray) -> PairMoments:
        """With each of the `others` cells of `other` added at one of the `places`, both counted flat."""
        mine, theirs = self.planes.copy(), np.require(other.planes, requirements=["C", "W"])
        _add_cells(mine.reshape(XY + 1, -1), places, theirs.reshape(XY + 1, -1), others)
        return PairMoments(mine)

    def merge(self, other: PairMoments) -> PairMoments:
        each = np.arange(self.n.size)
        return self._plus(each, other, each)

    def pooled(self, members: np.ndarray) -> PairMoments:
        """Join a row of cells, once for each row of the boolean matrix `members`."""
        places, cells = divmod(np.flatnonzero(members), members.shape[1])
        return PairMoments.empty(len(members))._plus(places, self, cells)

    def centres_x(self) -> np.ndarray:
        """Each cell's mean of x, measured from the origin of the fullest cell."""
        return np.where(self.n > 0, (self.origin_x - self.origin_x[self.n.argmax()]) + self.mean_x, 0.0)

    def correlation(self) -> np.ndarray:
        """Pearson's r; NaN where either side is constant."""
        scale = np.sqrt(self.xx) * np.sqrt(self.yy)
        return np.clip(self.xy / np.where(scale > 0, scale, np.nan), -1, 1)
