"""The pairs of columns whose correlation is above a threshold, without the whole matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from ..data.blocks import Block
from ..data.context import RowContext
from ..stats.close_pairs import Pairs, above
from ..stats.column import NUMBERS, Column
from ..stats.pairs import PairMoments
from ..stats.tile import may_exceed, roughly_may_exceed
from .dataset import Dataset, Read
from .executor.graph import merged, task
from .executor.sizing import runs_of
from .pairwise import MOST_CACHED, Products, Sides, columns_on

NARROW_TILE = 128
LARGEST_HELD_HEAD = 1 << 30
CHEAP_PRODUCTS = 1 << 28
TOO_WIDE = f"correlations are cached for at most {MOST_CACHED:,} columns"

Side = tuple[list[Column], np.ndarray | None]  # with the rows' weights


def _copies_on(context: RowContext, blocks: Sequence[Block], names: Sequence[str], rows: range) -> Side:
    """Copies, so that the rest of each row group is let go."""
    columns, weight = _end_to_end(list(columns_on(context, blocks, names, rows)))
    return [Column(column.values.copy(), column.valid.copy()) for column in columns], weight


def _end_to_end(sides: Sequence[Side]) -> Side:
    batches, weights = zip(*sides)
    return list(map(Column.concat, zip(*batches))), None if weights[0] is None else np.concatenate(weights)


def _unproved(
    *sides: Side, left: np.ndarray, right: np.ndarray, threshold: float, squares: tuple[np.ndarray, np.ndarray]
) -> Pairs:
    still_open = roughly_may_exceed(sides[0][0], *sides[-1], *squares, threshold)
    row, column = np.nonzero(still_open & (left[:, None] < right))
    return Pairs(left[row], right[column], PairMoments.empty(len(row)))


def _open_pairs(
    moments: PairMoments,
    left: np.ndarray,
    right: np.ndarray,
    threshold: float,
    squares: tuple[np.ndarray, np.ndarray] | None,
) -> Pairs:
    """The pairs above the threshold or, given each column's squares over all rows, those that still may be."""
    still_open = above(moments, threshold) if squares is None else may_exceed(moments, *squares, threshold)
    row, column = np.nonzero(still_open & (left[:, None] < right))
    return Pairs(left[row], right[column], moments[row, column])


def _pick(moments: PairMoments, row: np.ndarray, column: np.ndarray) -> PairMoments:
    return moments[row, column]


class CloseProducts(Products):
    """Finds the pairs above a threshold, and multiplies on all rows only those that some rows leave in doubt."""

    def _head(self, threshold: float) -> range:
        """Enough rows to prove unrelated columns below the threshold, or all of them if that saves little."""
        n_rows, n_columns = len(self.all_rows), len(self.names)
        least = n_rows * 1.25 * (1 - threshold**2)
        needed = math.ceil(least + 0.02 * n_rows)  # the spare rows prove weakly related columns apart too
        if n_columns <= self.width:  # stop at the nearest block's end, so that no block is decoded twice
            ends = [block.start + block.n_rows for block in self.dataset.blocks]
            needed = min((end for end in ends if end >= least), key=lambda end: abs(end - needed), default=n_rows)
        return range(needed) if needed < 0.6 * n_rows and n_rows * n_columns**2 > CHEAP_PRODUCTS else self.all_rows

    def _plan(self, threshold: float) -> tuple[list[Sides], range, bool]:
        """The tiles, the head, and whether that is held in memory, so that each side is read once for all its tiles."""
        head = self._head(threshold)
        tiles = self._tiles(head, held=True)
        held_bytes = len(head) * sum(1 + np.dtype(field.held_as).itemsize for field in self._fields)
        room = min(LARGEST_HELD_HEAD, self.dataset.runner.thread_bytes)
        if len(tiles) > 1 and head != self.all_rows and held_bytes <= room:
            return tiles, head, True
        return self._tiles(head), head, False

    def _side_reads(self, tiles: Sequence[Sides], head: range) -> dict[int, list[Read]]:
        """By the first column of each side."""
        sides = [left for left, right in tiles if left is right]
        runs = runs_of(self._blocks_on(head), math.ceil(self.dataset.runner.present / len(sides)))
        return {side[0]: [Read(run, self._named(side), None) for run in runs] for side in sides}

    def reads(self, threshold: float) -> list[Read]:
        """Those of the first round. Pairs that it leaves in doubt are then read on the other rows."""
        tiles, head, sifts = self._plan(threshold)
        by_task = self._side_reads(tiles, head).values() if sifts else self._tile_reads(tiles, head)
        return [read for reads in by_task for read in reads]

    def pairs_above(self, threshold: float, squares: np.ndarray) -> Pairs:
        """Exactly the pairs with |r| above the threshold. `squares` holds each column's centred sum of squares."""
        tiles, head, sifts = self._plan(threshold)
        if sifts:
            pairs = self._sifted(tiles, head, threshold, squares)
            pairs = self._completed(pairs, self.all_rows) if len(pairs.first) else pairs
            return pairs[above(pairs.moments, threshold)]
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
        pairs = Pairs.concat(self._run("Correlating", outputs, steps))
        if head != self.all_rows and len(pairs.first):
            pairs = self._completed(pairs, range(head.stop, self.all_rows.stop))
        return pairs[above(pairs.moments, threshold)]

    def _sifted(self, tiles: Sequence[Sides], head: range, threshold: float, squares: np.ndarray) -> Pairs:
        """The pairs that the head leaves open, with no moments yet."""
        sides, outputs = {}, []
        for first, reads in self._side_reads(tiles, head).items():
            copies = [self.dataset.task(partial(_copies_on, names=each.names, rows=head), each, None) for each in reads]
            sides[first] = merged(copies, _end_to_end)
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
        return Pairs.concat(self._run("Correlating", outputs))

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
        rest = self._run("Confirming close pairs", outputs, steps)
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


def _every_pair(dataset: Dataset) -> CloseProducts | None:
    """With a cache, all the numeric columns are multiplied, so that any threshold and any recipe can reuse them."""
    catalog = dataset.context.catalog
    names = [name for name in [*dataset.candidates, *catalog.derived] if catalog.fields[name].kind in NUMBERS]
    cached = dataset.options.cache is not None and dataset.source.lasting
    return CloseProducts(dataset, names, by_file=True) if cached and len(names) <= MOST_CACHED else None


def close_pair_reads(dataset: Dataset, names: Sequence[str], threshold: float) -> list[Read]:
    products = _every_pair(dataset)
    return products.reads(0) if products else CloseProducts(dataset, names).reads(threshold)


def close_pairs(dataset: Dataset, names: Sequence[str], squares: np.ndarray, threshold: float) -> Pairs:
    """The pairs of these columns, by position, with |r| above the threshold."""
    cached = dataset.runner.cached
    if products := _every_pair(dataset):
        pairs = cached(["pairs", products.names], partial(products.pairs_above, 0, np.zeros(0)))
        return pairs.among(pd.Index(names).get_indexer(products.names), threshold)

    def compute() -> Pairs:
        dataset.note_rescan(TOO_WIDE)
        return CloseProducts(dataset, names).pairs_above(threshold, squares)

    return cached(["pairs", names, threshold], compute)
