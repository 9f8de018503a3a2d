"""Co-moments of a tile of columns, each pair over the rows that it shares."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .column import Column
from .gaps import add_where_present
from .jit import brief_kernel, offset
from .memory import all_true, blank, joined
from .moments import typical
from .pairs import ORIGIN_X, ORIGIN_Y, XX, XY, YY, N, PairMoments, X, Y, share

BUFFER_CELLS = 1 << 21
FLOAT32_SLACK = 0.003  # in r²: well above the rounding of a few thousand products, even with two digits cancelled


@brief_kernel
def centre(values: np.ndarray, valid: np.ndarray, start: int, origin: float, fill: float, out: np.ndarray) -> None:
    """Write the values from `start` on, less the origin, with `fill` in the gaps."""
    values, valid = values[start:], valid[start:]
    for i in range(len(out)):
        distance = offset(values[i], origin)
        out[i] = distance if valid[i] else fill


class _Side:
    """One side of a tile: its columns' origins, and which of them have had gaps so far."""

    def __init__(self, width: int, dtype: type) -> None:
        self.origins = np.full(width, np.nan)
        # Columns without gaps share one mask of ones, number 0; only the others need sums of their own.
        self.mask_of = np.zeros(width, int)
        self.gappy: list[int] = []
        self._buffer: np.ndarray = np.empty(0, dtype)

    def meet(self, columns: Sequence[Column]) -> None:
        for index, column in enumerate(columns):
            if np.isnan(self.origins[index]) and column.n_valid:
                self.origins[index] = typical(column.values, column.valid)
            if column.n_valid < len(column) and not self.mask_of[index]:
                self.gappy.append(index)
                self.mask_of[index] = len(self.gappy)

    def load(self, columns: Sequence[Column], start: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """A row for each column's centred values, and a row for each mask."""
        if self._buffer.size < len(columns) * length:
            self._buffer = blank(len(columns) * length, self._buffer.dtype)
        block = self._buffer[: len(columns) * length].reshape(-1, length)
        for column, origin, out in zip(columns, self.origins.tolist(), block):
            centre(column.values, column.valid, start, origin, 0.0, out)
        masks = [all_true(length), *(columns[index].valid[start : start + length] for index in self.gappy)]
        return block, joined(masks, np.float32).reshape(-1, length)


def _widened(sums: np.ndarray, axis: int, size: int) -> np.ndarray:
    """A column that shows its first gap was present until now, so its mask's sums start as those of all rows."""
    known = sums.shape[axis]
    return sums if known == size else sums.take(np.append(np.arange(known), [0] * (size - known)), axis)


class Tile:
    """Sums the products of `left` columns with `right` ones (or with themselves), a batch of rows at a time."""

    def __init__(self, left: int, right: int | None, dtype: type = np.float64) -> None:
        self._left = _Side(left, dtype)
        self._right = _Side(right, dtype) if right else self._left
        self._products, self._counts = np.zeros((left, right or left)), np.zeros((1, 1))
        self._sums = [np.zeros((2, 1, width)) for width in self._products.shape]  # by the other side's masks

    def add(self, left: Sequence[Column], right: Sequence[Column], weight: np.ndarray | None = None) -> None:
        symmetric = self._left is self._right
        self._left.meet(left)
        self._right.meet(right)
        masks = len(self._left.gappy) + 1, len(self._right.gappy) + 1
        self._counts = _widened(_widened(self._counts, 0, masks[0]), 1, masks[1])
        self._sums = [_widened(sums, 1, size) for sums, size in zip(self._sums, masks[::-1])]
        step = int(
            np.clip(BUFFER_CELLS // max(self._products.shape), 2200, 15000)
        )  # rows a power of two apart would crowd the cache
        for start in range(0, len(left[0]), step):
            length = min(step, len(left[0]) - start)
            x, x_masks = self._left.load(left, start, length)
            y, y_masks = (x, x_masks) if symmetric else self._right.load(right, start, length)
            if weight is not None:
                self._add_weighted(x, x_masks, y, y_masks, np.sqrt(weight[start : start + length]).astype(x.dtype))
                continue
            self._products += x @ y.T  # NumPy calls syrk when both sides are one array
            self._counts += x_masks @ y_masks.T
            add_where_present(x, y_masks, self._sums[0])
            if not symmetric:
                add_where_present(y, x_masks, self._sums[1])

    def _add_weighted(
        self, x: np.ndarray, x_masks: np.ndarray, y: np.ndarray, y_masks: np.ndarray, root: np.ndarray
    ) -> None:
        """With each row scaled by the root of its weight, every sum is a matrix product. Overwrites x and y."""
        sides = [(x, y_masks)] if x is y else [(x, y_masks), (y, x_masks)]
        for values, _ in sides:
            values *= root
        self._products += x @ y.T
        self._counts += (x_masks * root) @ (y_masks * root).T
        for (values, masks), sums in zip(sides, self._sums):
            sums[0] += (masks * root) @ values.T
            sums[1] += masks.astype(values.dtype, copy=False) @ np.square(values, out=values).T

    def moments(self) -> PairMoments:
        left, right, planes = self._left.mask_of, self._right.mask_of, PairMoments.empty(*self._products.shape).planes
        planes[N], planes[XY] = self._counts[left].take(right, axis=1), self._products
        planes[ORIGIN_X] = np.nan_to_num(self._left.origins)[:, None]
        planes[ORIGIN_Y] = np.nan_to_num(self._right.origins)
        planes[X], planes[XX] = self._sums[0].transpose(0, 2, 1).take(right, axis=2)
        planes[Y], planes[YY] = self._sums[0 if self._left is self._right else 1].take(left, axis=1)
        return PairMoments.from_sums(planes)


def may_exceed(some: PairMoments, squares_x: np.ndarray, squares_y: np.ndarray, threshold: float) -> np.ndarray:
    """False for the pairs that some of the rows prove to have |r| at or below the threshold on all rows.

    1 - r² is the residual of the best line over y's sum of squares, both on the shared rows. More rows only
    add to the residual, and y's sum of squares over all its rows is no smaller than over the shared ones.
    """
    unexplained = 1 - np.nan_to_num(some.correlation()) ** 2
    seen = np.maximum(share(some.xx, squares_x[:, None]), share(some.yy, squares_y))
    return unexplained * seen <= 1 - threshold**2 + 1e-9


def roughly_may_exceed(
    left: Sequence[Column],
    right: Sequence[Column],
    weight: np.ndarray | None,
    squares_x: np.ndarray,
    squares_y: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """As `may_exceed`, from products in float32, which take half the time. What rounding could spoil stays open."""
    tile = Tile(len(left), None if right is left else len(right), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        tile.add(left, right, weight)
        some = tile.moments()
        still_open = may_exceed(some, squares_x, squares_y, max(threshold**2 - FLOAT32_SLACK, 0) ** 0.5)
        for spread, mean in ((some.xx, some.mean_x), (some.yy, some.mean_y)):
            still_open |= ~(spread >= 0.01 * some.n * mean * mean)  # most of its digits cancelled
    unsafe_x, unsafe_y = (~((squares > 1e-20) & (squares < 1e25)) for squares in (squares_x, squares_y))
    return still_open | unsafe_x[:, None] | unsafe_y | ~np.isfinite(some.xx + some.yy)
