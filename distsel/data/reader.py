"""One task's way into the data: batches that fit its memory, with remote bytes fetched ahead of them."""

from __future__ import annotations

import contextlib
import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .blocks import STREAM_BYTES, Block
from .reading import Batch, Catalog
from .remote.prefetch import VISITS_AHEAD, Prefetcher, Visit
from .remote.requests import Range
from .sources.base import Piece
from .sources.opened import Opened

STREAMED_ROWS = 1 << 16
LARGEST_BATCH = 1 << 21
CELL_BYTES = 10  # a value as decoded, and its mask
TEXT_COPIES = 5  # as stored, as a growing array, and as converted


class _Run(NamedTuple):
    """Pieces that make one batch, or one piece that is too large for that."""

    pieces: Sequence[Piece]
    stored: Sequence[str]
    streamed: bool


class Reader:
    def __init__(self, catalog: Catalog, task_bytes: int, ahead_bytes: int) -> None:
        self.catalog = catalog
        self._task_bytes = task_bytes
        self._opened = Opened(ahead_bytes)
        self._matches: dict[int, np.ndarray] = {}  # by piece, since a task comes back to it for each of its columns

    def batches(
        self, blocks: Sequence[Block], names: Sequence[str], at_once: int, early: Sequence[str] = ()
    ) -> Iterator[tuple[Block, Batch]]:
        """Batches small enough to hold `at_once` of the columns.

        Those in `early` may be read at any time, and the others once, in the order of `names`.
        """
        stored = self.catalog.stored([*names, *early])
        runs = [(block, run) for block in blocks for run in self._runs(block, stored, at_once)]
        with self._planned([[run] for _, run in runs], self.catalog.stored(early)) as prefetcher:
            for block, run in runs:
                prefetcher.advance()
                for batch in self._batches(run):
                    yield block, batch

    def by_columns(self, blocks: Sequence[Block], groups: Sequence[Sequence[str]]) -> Iterator[Iterator[Batch]]:
        """For each group of columns, all the rows. Remote bytes are planned as if `batches` had been through them."""
        by_group = []
        for group in groups:
            stored = self.catalog.stored(group)
            by_group.append([run for block in blocks for run in self._runs(block, stored, len(group))])
        sources = {self.catalog.source_of(name) for group in groups for name in group}
        visit = [
            run._replace(stored=[name for name in run.stored if name in sources]) for runs in by_group for run in runs
        ]
        with self._planned([visit], (), goes_round=True) as prefetcher:
            prefetcher.advance()
            for runs in by_group:
                yield (batch for run in runs for batch in self._batches(run))

    @contextlib.contextmanager
    def _planned(
        self, visits: Sequence[Sequence[_Run]], lasting: Sequence[str], goes_round: bool = False
    ) -> Iterator[Prefetcher]:
        opened = self._opened
        opened.goes_round = goes_round
        opened.prefetcher.plan(self._chunks(visits), set(lasting), opened.ahead_bytes)
        with contextlib.closing(opened.prefetcher):
            yield opened.prefetcher

    def _chunks(self, visits: Sequence[Sequence[_Run]]) -> Iterator[Visit]:
        """A run that is streamed fetches for itself."""
        reads = [
            [
                (piece, run.stored)
                for run in visit
                if run.stored and not run.streamed
                for piece in run.pieces
                if piece.remote
            ]
            for visit in visits
        ]
        waiting = [piece for visit in reads for piece, _ in visit]
        n_announced = n_done = 0
        for visit in reads:
            chunks: dict[str, list[Range]] = {name: [] for _, stored in visit for name in stored}
            for piece, stored in visit:
                n_done += 1
                for later in waiting[n_announced : n_done + VISITS_AHEAD]:
                    later.announce(self._opened)
                n_announced = n_done + VISITS_AHEAD
                for name, own in piece.chunks(stored, self._opened).items():
                    chunks[name] += own
            yield chunks

    def _row_bytes(self, stored: Sequence[str], at_once: int) -> int:
        widths = self.catalog.widths
        widest = heapq.nlargest(at_once, (widths.get(name, 0) for name in stored)) if widths else []
        return CELL_BYTES * max(at_once, 1) + TEXT_COPIES * sum(widest)

    def _runs(self, block: Block, stored: Sequence[str], at_once: int) -> Iterator[_Run]:
        row_bytes = self._row_bytes(stored, at_once)
        most = min(max(self._task_bytes // row_bytes, 1024), LARGEST_BATCH)
        longest_whole = max(most, STREAM_BYTES * max(at_once, 1) // row_bytes)  # streaming would take as much
        waiting: list[Piece] = []
        n_rows = 0
        for piece in block.pieces:
            if waiting and n_rows + piece.n_rows > most:
                yield _Run(waiting, stored, streamed=False)
                waiting, n_rows = [], 0
            if piece.n_rows > longest_whole:
                yield _Run([piece], stored, streamed=True)
            else:
                waiting.append(piece)
                n_rows += piece.n_rows
        if waiting:
            yield _Run(waiting, stored, streamed=False)

    def _batches(self, run: _Run) -> Iterator[Batch]:
        if not run.streamed:
            yield self._whole(run.pieces)
            return
        # A row group cannot be entered in the middle, so all the columns must move through it together.
        fitting = self._task_bytes // (2 * self._row_bytes(run.stored, len(run.stored)))
        for table in run.pieces[0].stream(run.stored, min(max(fitting, 1024), STREAMED_ROWS), self._opened):
            batch = Batch(self.catalog, partial(_at_hand, table), None, table.num_rows, table.num_rows)
            yield batch.matching(batch.matches()) if self.catalog.filters else batch

    def _whole(self, pieces: Sequence[Piece]) -> Batch:
        sizes = [piece.n_rows for piece in pieces]
        batch = Batch(self.catalog, partial(_read, pieces, self._opened), None, sum(sizes), sum(sizes))
        if not self.catalog.filters:
            return batch
        if any(id(piece) not in self._matches for piece in pieces):
            by_piece = np.split(batch.matches(), np.cumsum(sizes)[:-1])
            self._matches.update(zip(map(id, pieces), map(np.packbits, by_piece)))
        masks = [np.unpackbits(self._matches[id(piece)], count=piece.n_rows) for piece in pieces]
        return batch.matching(np.concatenate(masks))


def _read(pieces: Sequence[Piece], opened: Opened, names: Sequence[str]) -> list[tuple[pa.Table, int]]:
    return [(piece.read(names, opened), piece.n_rows) for piece in pieces] if names else []


def _at_hand(table: pa.Table, _names: Sequence[str]) -> list[tuple[pa.Table, int]]:
    return [(table, table.num_rows)]
