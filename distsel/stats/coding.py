"""From a column's values to codes: classes, bins of the target, folds and periods."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .column import Column, order_keys
from .histogram import Histogram
from .jit import kernel, order_key, values_of
from .memory import blank
from .serialising import Serialisable

STRETCH = 512
GRID_CELLS = 8  # between the first and the last decile
ATOM = 0.1  # the share of the rows from which one value has a bin to itself


@kernel
def _look_up(values: np.ndarray, valid: np.ndarray, edges: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    """A bisection of many values in step, so that there is no branch to mispredict and no load waits for another."""
    keys, firsts = np.empty(STRETCH, np.int64), np.empty(STRETCH, np.uint64)
    for start in range(0, len(values), STRETCH):
        some, present, coded = values[start : start + STRETCH], valid[start:], out[start:]
        for i in range(len(some)):
            keys[i], firsts[i] = order_key(some[i]), 0
        size = len(edges)
        while size > 1:
            half = np.uint64(size >> 1)
            for i in range(len(some)):
                firsts[i] += half * np.uint64(edges[firsts[i] + half] <= keys[i])
            size -= size >> 1
        for i in range(len(some)):
            coded[i] = codes[(firsts[i] + np.uint64(1)) * np.uint64(present[i])]


@dataclass(frozen=True)
class Coding(Serialisable):
    edges: np.ndarray  # the order key at which each code starts
    codes: np.ndarray  # the code for missing values, then one for each edge

    @staticmethod
    def of(edges: np.ndarray, codes: np.ndarray, missing: int) -> Coding:
        """In its shortest form, so that two codings that agree on every value are equal."""
        changes = np.append(True, codes[1:] != codes[:-1])[: len(codes)]
        starts = np.append(np.iinfo(np.int64).min, edges[changes][1:])
        return Coding(
            starts, np.concatenate([[missing], codes[changes] if len(codes) else [missing]]).astype(np.uint16)
        )

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        return self.codes[np.searchsorted(self.edges, keys, side="right")]

    def __call__(self, column: Column, dtype: type = np.uint16) -> np.ndarray:
        out = blank(len(column), np.uint16)
        _look_up(column.values, column.valid, self.edges, self.codes, out)
        return out.astype(dtype, copy=False)


def _grid(low: float, high: float) -> np.ndarray:
    step = 2.0 ** np.round(np.log2((high - low) / GRID_CELLS))
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step


def grid_edges(histogram: Histogram, dtype: str) -> np.ndarray:
    """The order keys of about ten bins, on a grid so coarse that a few more or fewer rows seldom move them.

    The grid is logarithmic for a positive target with a long tail.
    """
    sizes = histogram.sizes
    is_atom = ~histogram.mixed & (sizes >= ATOM * sizes.sum())
    atoms = histogram.bounds[is_atom, 0]
    cumulative = np.cumsum(sizes * ~is_atom)
    deciles = np.searchsorted(cumulative, np.array([0.1, 0.9]) * cumulative[-1])
    low, high = values_of(histogram.floors[deciles], dtype).astype(float)
    edges = np.array([high])
    if low < high:
        edges = 2 ** _grid(np.log2(low), np.log2(high)) if 0 < GRID_CELLS * low < high else _grid(low, high)
    edges = edges if np.dtype(dtype).kind == "f" else np.ceil(edges)
    return np.unique(np.concatenate([order_keys(edges.astype(dtype)), atoms, atoms + 1]))
