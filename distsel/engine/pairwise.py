"""The pass that multiplies columns, tile by tile."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from dask.delayed import Delayed

from ..data.context import Plan
from ..data.reading import Block, column_bytes
from ..errors import require
from ..stats.column import Column
from ..stats.pairs import PairMoments
from ..stats.tile import Tile
from .executor.graph import merged, task
from .executor.runner import Runner
from .executor.sizing import chunks, even_chunks, runs_of, task_count

WIDEST_TILE = 1024
TILE_CELL_BYTES = 200  # for each pair: its sums, its moments and what merging them takes
MOST_IN_A_MATRIX = 20_000
LARGEST_TILE_READ = 1 << 30


def columns_on(plan: Plan, blocks: Sequence[Block], names: Sequence[str], rows: range) -> Iterator[list[Column]]:
    reader = plan.reader()
    for block in blocks:
        start = block.start
        for batch in reader.batches(block, names, len(names)):
            used = slice(max(rows.start - start, 0), max(rows.stop - start, 0))
            start += batch.n_rows
            if used.start < min(used.stop, batch.n_rows):
                # a few at a time, or the reader would hold pages of every column at once
                yield [column.take(used) for some in chunks(names, 8) for column in batch.columns(some).values()]
            if start >= rows.stop:
                return


def _multiply(plan: Plan, blocks: Sequence[Block], left: list[str], right: list[str], rows: range) -> PairMoments:
    tile = Tile(len(left), len(right) or None)
    for columns in columns_on(plan, blocks, [*left, *right], rows):
        tile.add(columns[: len(left)], columns[len(left) :] or columns)
        del columns  # before the next ones are read
    return tile.moments()


def _correlation(moments: PairMoments) -> np.ndarray:
    return moments.correlation()


class Products:
    """Builds the graphs that multiply `names`, which are numeric or boolean columns."""

    def __init__(self, runner: Runner, plan: Plan, blocks: Sequence[Block], names: Sequence[str]) -> None:
        self.runner, self.plan, self.blocks, self.names = runner, plan, blocks, names
        self.all_rows = range(sum(block.n_rows for block in blocks))
        self._fields = fields = [plan.catalog.fields[name] for name in names]
        side_by_side = min(runner.thread_bytes * 4 // 5, LARGEST_TILE_READ) // column_bytes(blocks, fields)
        readable = side_by_side if len(names) <= side_by_side else side_by_side // 2  # a tile has two sides
        self.width = int(np.clip(min(math.isqrt(runner.thread_bytes // TILE_CELL_BYTES), readable), 4, WIDEST_TILE))

    def _tiles(self) -> list[tuple[np.ndarray, np.ndarray]]:
        sides = even_chunks(range(len(self.names)), math.ceil(len(self.names) / self.width))
        return list(itertools.combinations_with_replacement(map(np.array, sides), 2))

    def _blocks_on(self, rows: range) -> list[Block]:
        return [block for block in self.blocks if block.start < rows.stop and block.start + block.n_rows > rows.start]

    def _graph(
        self, tiles: Sequence[tuple[np.ndarray, np.ndarray]], rows: range
    ) -> tuple[list[Delayed], list[Delayed]]:
        """A node for each tile's moments over these rows, and the tasks that read."""
        blocks = self._blocks_on(rows)
        cells = len(rows) * sum(len(left) + len(right) * (left is not right) for left, right in tiles)
        runs = runs_of(blocks, math.ceil(task_count(cells, self.runner.threads) / len(tiles)))
        nodes, steps = [], []
        for first, second in tiles:
            left, right = [self.names[at] for at in first], [self.names[at] for at in second if first is not second]
            multiply = partial(_multiply, left=left, right=right, rows=rows)
            reads = self.runner.reads(multiply, self.plan, runs, [*left, *right])
            nodes.append(merged(reads, PairMoments.merge))
            steps += reads
        return nodes, steps

    def matrix(self) -> np.ndarray:
        require(
            len(self.names) <= MOST_IN_A_MATRIX,
            f"A correlation table takes at most {MOST_IN_A_MATRIX:,} columns, not {len(self.names):,}; "
            "choose some with columns, or use DropCorrelated, which has no such limit.",
        )
        tiles, matrix = self._tiles(), np.empty((len(self.names), len(self.names)))
        if not tiles:
            return matrix
        nodes, steps = self._graph(tiles, self.all_rows)
        for (left, right), r in zip(
            tiles, self.runner.run("Correlating", [task(_correlation, node) for node in nodes], steps)
        ):
            rows, columns = slice(left[0], left[-1] + 1), slice(right[0], right[-1] + 1)
            matrix[rows, columns], matrix[columns, rows] = r, r.T
        np.fill_diagonal(matrix, np.round(matrix.diagonal()))
        return matrix
