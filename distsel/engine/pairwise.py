"""The pass that multiplies columns, tile by tile."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.blocks import Block, column_bytes
from ..data.context import RowContext
from ..errors import require
from ..stats.column import Column
from ..stats.pairs import PairMoments
from ..stats.tile import Tile
from .cache import digest
from .dataset import Dataset, Read, merge_tallied
from .executor.graph import merged, task
from .executor.sizing import chunks, even_chunks, runs_of, task_count, tasks_per_run
from .file_cache import OTHER_COLUMNS, FileCache, Tally, assumptions_of, column_keys

NARROWEST_TILE, WIDEST_TILE = 16, 1024
TILE_CELL_BYTES = 200  # for each pair: its sums, its moments and what merging them takes
MOST_IN_A_MATRIX = 20_000
LARGEST_TILE_READ = 1 << 30
MOST_CACHED = 1000  # columns, up to which a cache keeps the moments of every pair

Sides = tuple[np.ndarray, np.ndarray]  # of a tile, as positions among the names; one array if it is on the diagonal


def columns_on(
    context: RowContext, blocks: Sequence[Block], names: Sequence[str], wanted: range
) -> Iterator[tuple[list[Column], np.ndarray | None]]:
    """Batches of the columns on the wanted rows, with their weights."""
    for _, batch, rows in context.walk(blocks, names, len(names), ()):
        used = slice(max(wanted.start - rows.start, 0), max(wanted.stop - rows.start, 0))
        if used.start < min(used.stop, batch.n_rows):
            # a few at a time, or the reader would hold pages of every column at once
            yield (
                [column.take(used) for some in chunks(names, 8) for column in batch.columns(some).values()],
                None if rows.weight is None else rows.weight[used],
            )
        if rows.start + batch.n_rows >= wanted.stop:
            return


def _multiply(
    context: RowContext, blocks: Sequence[Block], left: list[str], right: list[str], rows: range
) -> PairMoments:
    tile = Tile(len(left), len(right) or None)
    for columns, weight in columns_on(context, blocks, [*left, *right], rows):
        tile.add(columns[: len(left)], columns[len(left) :] or columns, weight)
        del columns  # before the next ones are read
    return tile.moments()


def _merge(parts: Sequence[PairMoments]) -> PairMoments:
    return functools.reduce(PairMoments.merge, parts)


def _multiply_files(
    context: RowContext,
    blocks: Sequence[Block],
    left: list[str],
    right: list[str],
    rows: range,
    files: FileCache,
    tile: int,
) -> tuple[PairMoments, Tally]:
    columns = {OTHER_COLUMNS: digest([column_keys(context, left), column_keys(context, right)])}
    tally = Tally()

    def of_file(block: Block) -> PairMoments:
        file = block.spans[0].file
        assumptions = assumptions_of(context, file, (), files.where) | columns
        return files.cached(
            file, ["pairs", tile], assumptions, partial(_multiply, context, [block], left, right, rows), tally
        )

    return functools.reduce(PairMoments.merge, map(of_file, blocks)), tally


def _first(result: tuple[PairMoments, Tally]) -> PairMoments:
    return result[0]


def _second(result: tuple[PairMoments, Tally]) -> Tally:
    return result[1]


def _correlation(moments: PairMoments) -> np.ndarray:
    return moments.correlation()


class Products:
    """Builds the graphs that multiply `names`, which are numeric or boolean columns.

    If `by_file`, every tile is multiplied on all rows, and each file's moments are cached.
    """

    def __init__(self, dataset: Dataset, names: Sequence[str], by_file: bool = False) -> None:
        self.dataset = dataset
        self.names = names
        self.all_rows = range(dataset.n_rows)
        self._files = dataset.files if by_file else None
        self._tallies: list[Delayed] = []
        self._fields = [dataset.context.catalog.fields[name] for name in names]
        room = dataset.runner.thread_bytes
        side_by_side = min(room * 4 // 5, LARGEST_TILE_READ) // column_bytes(dataset.blocks, self._fields)
        readable = side_by_side if len(names) <= side_by_side else side_by_side // 2  # a tile has two sides
        self.width = int(np.clip(min(math.isqrt(room // TILE_CELL_BYTES), readable), 4, WIDEST_TILE))

    def _tiles(self, rows: range, held: bool = False) -> list[Sides]:
        """As wide as memory allows, or narrower if the rows are in too few blocks to fill the workers.

        If sides are `held` in memory, each is read by tasks of its own. Otherwise each tile is, and more
        sides decode more, which pays only if most workers would be idle.
        """
        n_tasks = tasks_per_run(len(rows) * len(self.names), len(self._blocks_on(rows)), self.dataset.runner.present)
        # n sides make n(n + 1)/2 tiles
        filling = math.ceil(n_tasks if held else (math.sqrt(8 * int(n_tasks) + 1) - 1) / 2)
        filling = 0 if self._files else min(filling, len(self.names) // NARROWEST_TILE)  # a cache knows its tiles
        n_sides = max(math.ceil(len(self.names) / self.width), filling)
        sides = even_chunks(range(len(self.names)), n_sides)
        return list(itertools.combinations_with_replacement(map(np.array, sides), 2))

    def _named(self, side: np.ndarray) -> list[str]:
        return [self.names[at] for at in side]

    def _blocks_on(self, rows: range) -> list[Block]:
        return [
            block
            for block in self.dataset.blocks
            if block.start < rows.stop and block.start + block.n_rows > rows.start
        ]

    def _tile_reads(self, tiles: Sequence[Sides], rows: range) -> list[list[Read]]:
        names = [self._named(left if left is right else np.append(left, right)) for left, right in tiles]
        n_tasks = task_count(len(rows) * sum(map(len, names)), self.dataset.runner.threads)
        runs = runs_of(self._blocks_on(rows), math.ceil(n_tasks / len(tiles)))
        return [[Read(run, own, None) for run in runs] for own in names]

    def _graph(self, tiles: Sequence[Sides], rows: range) -> tuple[list[Delayed], list[Delayed]]:
        """A node for each tile's moments over these rows, and the tasks that read."""
        nodes, steps = [], []
        for number, ((first, second), reads) in enumerate(zip(tiles, self._tile_reads(tiles, rows))):
            given: dict[str, Any] = {
                "left": self._named(first),
                "right": [] if first is second else self._named(second),
                "rows": rows,
            }
            if self._files is None:
                own = [self.dataset.task(partial(_multiply, **given), read) for read in reads]
                nodes.append(merged(own, _merge))
            else:
                call = partial(_multiply_files, files=self._files, tile=number, **given)
                own = [self.dataset.task(call, read, None) for read in reads]
                tallied = merged(own, partial(merge_tallied, merge=_merge))
                nodes.append(task(_first, tallied))
                self._tallies.append(task(_second, tallied))
            steps += own
        return nodes, steps

    def _run(self, label: str, outputs: Sequence[Delayed], steps: Sequence[Delayed] = ()) -> list[Any]:
        results = self.dataset.runner.run(label, [*outputs, *self._tallies], steps)
        for tally in results[len(outputs) :]:
            self.dataset.tally.add(tally)
        self._tallies = []
        return results[: len(outputs)]

    def matrix(self) -> np.ndarray:
        require(
            len(self.names) <= MOST_IN_A_MATRIX,
            f"A correlation table takes at most {MOST_IN_A_MATRIX:,} columns, not {len(self.names):,}; "
            "choose some with columns, or use DropCorrelated, which has no such limit.",
        )
        tiles = self._tiles(self.all_rows)
        matrix = np.empty((len(self.names), len(self.names)))
        if not tiles:
            return matrix
        nodes, steps = self._graph(tiles, self.all_rows)
        for (left, right), r in zip(
            tiles, self._run("Correlating", [task(_correlation, node) for node in nodes], steps)
        ):
            rows = slice(left[0], left[-1] + 1)
            columns = slice(right[0], right[-1] + 1)
            matrix[rows, columns] = r
            matrix[columns, rows] = r.T
        np.fill_diagonal(matrix, np.round(matrix.diagonal()))
        return matrix


def correlation(dataset: Dataset, names: Sequence[str]) -> np.ndarray:
    products = Products(dataset, names, by_file=len(names) <= MOST_CACHED)
    return dataset.runner.cached(["matrix", names], products.matrix)
