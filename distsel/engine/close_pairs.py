"""The pairs of columns whose correlation is above a threshold, without the whole matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.context import Plan
from ..data.reading import Block
from ..stats.column import Column
from ..stats.ordering import TIE
from ..stats.pairs import PairMoments
from ..stats.tile import may_exceed, roughly_may_exceed
from .executor.graph import task
from .pairwise import Products, columns_on

NARROW_TILE = 128
LARGEST_HELD_HEAD = 1 << 30
CHEAP_PRODUCTS = 1 << 28


@dataclass(frozen=True)
class Pairs:
    """Pairs of columns by position, the first before the second, with their moments."""

    first: np.ndarray
    second: np.ndarray
    moments: PairMoments

    def __getitem__(self, index: np.ndarray) -> Pairs:
        return Pairs(self.first[index], self.second[index], self.moments[index])

    def among(self, places: np.ndarray, threshold: float) -> Pairs:
        """Those above the threshold, with each column at its new place; -1 leaves a column out."""
        moved = Pairs(places[self.first], places[self.second], self.moments)
        return moved[(moved.first >= 0) & (moved.second >= 0) & _above(self.moments, threshold)]

    def families(self, n_columns: int) -> np.ndarray:
        """A number for each column, shared by those that a chain of pairs links."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links = coo_array((np.ones(len(self.first), bool), (self.first, self.second)), shape=(n_columns, n_columns))
        return connected_components(links, directed=False)[1]

    @staticmethod
    def concat(parts: Sequence[Pairs]) -> Pairs:
        moments = PairMoments(np.concatenate([part.moments.planes for part in parts], axis=1))
        return Pairs(
            np.concatenate([part.first for part in parts]), np.concatenate([part.second for part in parts]), moments
        )


def _copies_on(plan: Plan, blocks: Sequence[Block], names: Sequence[str], rows: range) -> list[Column]:
    """Copies, so that the rest of each row group is let go."""
    whole = map(Column.concat, zip(*columns_on(plan, blocks, names, rows)))
    return [Column(column.values.copy(), column.valid.copy()) for column in whole]


def _unproved(
    *sides: list[Column], left: np.ndarray, right: np.ndarray, threshold: float, squares: tuple[np.ndarray, np.ndarray]
) -> Pairs:
    still_open = roughly_may_exceed(sides[0], sides[-1], *squares, threshold)
    row, column = np.nonzero(still_open & (left[:, None] < right))
    return Pairs(left[row], right[column], PairMoments.empty(len(row)))


def _above(moments: PairMoments, threshold: float) -> np.ndarray:
    return np.abs(np.nan_to_num(moments.correlation())) > threshold * (1 + TIE)


def _open_pairs(
    moments: PairMoments,
    left: np.ndarray,
    right: np.ndarray,
    threshold: float,
    squares: tuple[np.ndarray, np.ndarray] | None,
) -> Pairs:
    """The pairs above the threshold or, given each column's squares over all rows, those that still may be."""
    still_open = _above(moments, threshold) if squares is None else may_exceed(moments, *squares, threshold)
    row, column = np.nonzero(still_open & (left[:, None] < right))
    return Pairs(left[row], right[column], moments[row, column])


def _pick(moments: PairMoments, row: np.ndarray, column: np.ndarray) -> PairMoments:
    return moments[row, column]


class CloseProducts(Products):
    """Finds the pairs above a threshold, and multiplies on all rows only those that some rows leave in doubt."""

    def _head(self, threshold: float) -> range:
        """Enough rows to prove unrelated columns below the threshold, or all of them if that saves little."""
        n_rows, n_columns = len(self.all_rows), len(self.names)
        needed = math.ceil(n_rows * (1.25 * (1 - threshold**2) + 0.02))
        if n_columns <= self.width:  # stop at a block's end, so that no block is decoded twice
            needed = next((block.start for block in self.blocks if block.start >= needed), n_rows)
        return range(needed) if needed < 0.6 * n_rows and n_rows * n_columns**2 > CHEAP_PRODUCTS else self.all_rows

    def pairs_above(self, threshold: float, squares: np.ndarray) -> Pairs:
        """Exactly the pairs with |r| above the threshold. `squares` holds each column's centred sum of squares."""
        tiles, head = self._tiles(), self._head(threshold)
        held_bytes = len(head) * sum(1 + np.dtype(field.held_as).itemsize for field in self._fields)
        if len(tiles) > 1 and head != self.all_rows and held_bytes <= min(LARGEST_HELD_HEAD, self.runner.thread_bytes):
            pairs = self._sifted(tiles, head, threshold, squares)
            pairs = self._completed(pairs, self.all_rows) if len(pairs.first) else pairs
            return pairs[_above(pairs.moments, threshold)]
        nodes, steps = self._graph(tiles, head)
        outputs = [
            task(
                _open_pairs,
                node,
                left=left,
                right=right,
                threshold=threshold,
                squares=None if head == self.all_rows else (squares[left], squares[right]),
            )
            for node, (left, right) in zip(nodes, tiles)
        ]
        pairs = Pairs.concat(self.runner.run("Correlating", outputs, steps))
        if head != self.all_rows and len(pairs.first):
            pairs = self._completed(pairs, range(head.stop, self.all_rows.stop))
        return pairs[_above(pairs.moments, threshold)]

    def _sifted(
        self, tiles: Sequence[tuple[np.ndarray, np.ndarray]], head: range, threshold: float, squares: np.ndarray
    ) -> Pairs:
        """The pairs that the head leaves open, with no moments yet. Each side is read once, and shared by its tiles."""
        sides, outputs = {}, []
        for side in (left for left, right in tiles if left is right):
            names = [self.names[at] for at in side]
            copy = partial(_copies_on, names=names, rows=head)
            [sides[side[0]]] = self.runner.reads(copy, self.plan, [self._blocks_on(head)], names, cached_in=None)
        for left, right in tiles:
            nodes = [sides[first] for first in dict.fromkeys([left[0], right[0]])]
            outputs.append(
                task(
                    _unproved,
                    *nodes,
                    left=left,
                    right=right,
                    threshold=threshold,
                    squares=(squares[left], squares[right]),
                )
            )
        return Pairs.concat(self.runner.run("Correlating", outputs))

    def _completed(self, pairs: Pairs, rows: range) -> Pairs:
        """Add the other rows to these pairs. Linked columns share a tile, so that few tiles are needed."""
        size = len(self.names)
        family = pairs.families(size)
        involved = np.union1d(pairs.first, pairs.second)
        involved = involved[np.argsort(family[involved], kind="stable")]
        # each task opens the files, which costs more the wider they are
        sides = _packed(involved, family[involved], max(NARROW_TILE, size // 40), self.width)
        side_of, place = np.zeros(size, int), np.zeros(size, int)
        for index, side in enumerate(sides):
            side_of[side], place[side] = index, np.arange(len(side))
        tile_of = side_of[pairs.first] * len(sides) + side_of[pairs.second]
        pairs, (used, sizes) = pairs[np.argsort(tile_of, kind="stable")], np.unique(tile_of, return_counts=True)
        nodes, steps = self._graph([(sides[tile // len(sides)], sides[tile % len(sides)]) for tile in used], rows)
        by_tile = [pairs[members] for members in np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])]
        outputs = [
            task(_pick, node, row=place[each.first], column=place[each.second]) for node, each in zip(nodes, by_tile)
        ]
        rest = self.runner.run("Confirming close pairs", outputs, steps)
        return Pairs.concat(
            [Pairs(each.first, each.second, each.moments.merge(more)) for each, more in zip(by_tile, rest)]
        )


def _packed(columns: np.ndarray, family: np.ndarray, narrow: int, widest: int) -> list[np.ndarray]:
    """Cut the columns into narrow sides between families, and inside one only if it is too wide."""
    starts = [0]
    for start in np.flatnonzero(np.diff(family)) + 1:
        if start - starts[-1] >= narrow:
            starts.append(int(start))
    return [
        part for side in np.split(columns, starts[1:]) for part in np.array_split(side, math.ceil(len(side) / widest))
    ]
