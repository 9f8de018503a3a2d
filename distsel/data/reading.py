"""Reading blocks of rows inside a task: one type for each column, `where` applied, codes turned into gaps."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ..errors import DistselError, few, require
from ..stats.column import Column
from .convert import to_column
from .derived import Derived, Origin
from .filter import Where
from .schema import Field, conform
from .sources.base import Opened, Piece, Source, rows_to_join

Item = TypeVar("Item")
BLOCK_ROWS = 1 << 18
LARGEST_BATCH = 1 << 21
CELL_BYTES = 10  # a value as decoded, and its mask
STREAM_BYTES = 4 << 20  # what a column takes while it is streamed, however small the batches: its pages and dictionary


def column_bytes(blocks: Iterable[Block], fields: Sequence[Field]) -> int:
    """The least memory that such a column takes, on average, while many are read side by side."""
    cell = 1 + sum(np.dtype(field.held_as).itemsize for field in fields) / max(len(fields), 1)
    return min(int(cell * max(piece.n_rows for block in blocks for piece in block.pieces)), STREAM_BYTES)


@dataclass(frozen=True)
class Block:
    """Consecutive pieces that are read together."""

    pieces: tuple[Piece, ...]
    n_rows: int  # after `where`, once the data has been surveyed
    start: int = 0
    before: np.ndarray | None = None  # the rows of each stratum that come before this block
    strata: np.ndarray | None = None  # and that are in it
    held_out: bool = False  # from the validation dataset

    def projected(self, names: Sequence[str]) -> Block:
        return replace(self, pieces=tuple(piece.projected(names) for piece in self.pieces))


def _packed(items: Sequence[Item], sizes: Iterable[int], most: int) -> list[list[Item]]:
    runs: list[list[Item]] = []
    filled = 0
    for item, size in zip(items, sizes):
        if not runs or filled + size > most:
            runs.append([])
            filled = 0
        runs[-1].append(item)
        filled += size
    return runs


def blocks_of(source: Source, held_out: bool = False) -> list[Block]:
    rows = [piece.n_rows for piece in source.pieces]
    runs = _packed(source.pieces, rows, rows_to_join(sum(rows), len(source.fields), BLOCK_ROWS))
    sizes = [sum(piece.n_rows for piece in run) for run in runs]
    starts = itertools.accumulate(sizes, initial=0)
    return [Block(tuple(run), size, start, held_out=held_out) for run, size, start in zip(runs, sizes, starts)]


def coalesced(blocks: Sequence[Block]) -> list[Block]:
    """Neighbours joined, for passes that share out columns, and pay for each column of each block."""
    joined = []
    for _, side in itertools.groupby(blocks, lambda block: block.held_out):
        alike = list(side)
        for run in _packed(alike, (sum(piece.n_rows for piece in block.pieces) for block in alike), BLOCK_ROWS):
            pieces = tuple(piece for block in run for piece in block.pieces)
            joined.append(replace(run[0], pieces=pieces, n_rows=sum(block.n_rows for block in run), strata=None))
    return joined


@dataclass(frozen=True)
class Catalog:
    """What tasks share about the columns."""

    fields: dict[str, Field]
    where: Where = field(default_factory=Where)
    codes: dict[str, np.ndarray] = field(default_factory=dict)  # the values that stand for missing
    derived: dict[str, Derived] = field(default_factory=dict)
    unread: frozenset[str] = frozenset()

    def source_of(self, name: str) -> str:
        return self.derived[name].source if name in self.derived else name

    def stored(self, names: Iterable[str]) -> list[str]:
        """The columns to read for the sake of these."""
        stored = list(dict.fromkeys([*map(self.source_of, names), *self.where.columns]))
        unread = [name for name in stored if name in self.unread]
        require(not unread, f"This needs {few(unread)}, which columns or exclude left unread; take them in.")
        return stored

    def projected(self, names: Sequence[str]) -> Catalog:
        used = [*names, *self.stored(names)]
        return Catalog(
            {name: self.fields[name] for name in used},
            self.where,
            {name: self.codes[name] for name in used if name in self.codes},
            {name: self.derived[name] for name in used if name in self.derived},
        )


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, whose columns are decoded when asked for."""

    catalog: Catalog
    fetch: Callable[[Sequence[str]], list[tuple[pa.Table, int]]]
    kept: np.ndarray | None  # the positions of the stored rows that count; None for all
    n_rows: int
    _last_origin: dict[str, Origin] = field(default_factory=dict, init=False)

    def only(self, positions: np.ndarray) -> Batch:
        kept = positions if self.kept is None else self.kept[positions]
        return replace(self, kept=kept, n_rows=len(positions))

    def matches(self) -> np.ndarray:
        where = self.catalog.where
        return where.mask(self.arrays(where.columns), self.catalog.fields, self.catalog.codes, self.n_rows)

    def matching(self, mask: np.ndarray) -> Batch:
        return self if mask.all() else self.only(np.flatnonzero(mask))

    def arrays(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        catalog = self.catalog
        stored = list(dict.fromkeys(map(catalog.source_of, names)))
        tables = self.fetch(stored)
        arrays = {name: _joined(name, tables, catalog.fields[name]) for name in stored}
        if self.kept is not None:
            arrays = {name: array.take(self.kept) for name, array in arrays.items()}
        return {
            name: arrays[name] if name in arrays else catalog.derived[name].compute(arrays[catalog.source_of(name)])
            for name in names
        }

    def columns(self, names: Sequence[str], with_names: bool = False) -> dict[str, Column]:
        fields, codes, derived = self.catalog.fields, self.catalog.codes, self.catalog.derived
        arrays = self.arrays([name for name in names if name not in derived])
        return {
            name: to_column(arrays[name], fields[name], codes.get(name), with_names)
            if name in arrays
            else derived[name].column(self._origin(derived[name]))
            for name in names
        }

    def _origin(self, derived: Derived) -> Origin:
        """Columns with one source are neighbours, so the last source is kept."""
        if derived.source not in self._last_origin:
            self._last_origin.clear()
            self._last_origin[derived.source] = derived.origin(self.arrays([derived.source])[derived.source])
        return self._last_origin[derived.source]


def _joined(name: str, tables: Sequence[tuple[pa.Table, int]], field: Field) -> pa.ChunkedArray:
    parts = []
    for table, n_rows in tables:
        try:
            parts.append(conform(table.column(name), field))
        except KeyError:
            parts.append(pa.chunked_array([pa.nulls(n_rows, field.type)]))
        except pa.ArrowInvalid as error:
            raise DistselError(
                f"Column {name!r} does not fit one type ({error}); write it as {field.type}, or name it in categorical."
            ) from None
    if len(parts) == 1:
        return parts[0]
    if field.is_text and any(part.type != parts[0].type for part in parts):
        parts = [part.cast(field.type) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


class Reader:
    """One task's way into the data. It keeps files open between reads."""

    def __init__(self, catalog: Catalog, task_bytes: int) -> None:
        self.catalog = catalog
        self.task_bytes = task_bytes
        self._opened = Opened()
        self._matches: dict[Any, np.ndarray] = {}

    def batches(self, block: Block, names: Sequence[str], at_once: int) -> Iterator[Batch]:
        """The block's rows, in batches small enough to hold `at_once` of the named columns."""
        most = int(np.clip(self.task_bytes // (CELL_BYTES * max(at_once, 1)), 1024, LARGEST_BATCH))
        waiting: list[Piece] = []
        for piece in block.pieces:
            if waiting and sum(each.n_rows for each in waiting) + piece.n_rows > most:
                yield self._whole(waiting)
                waiting = []
            if piece.n_rows <= max(most, STREAM_BYTES // CELL_BYTES):
                waiting.append(piece)
                continue
            # A row group cannot be entered in the middle, so all the columns must move through it together.
            stored = self.catalog.stored(names)
            step = int(np.clip(self.task_bytes // (2 * CELL_BYTES * len(stored) + 1), 1024, BLOCK_ROWS // 4))
            for table in piece.stream(stored, step, self._opened):
                batch = Batch(self.catalog, partial(_at_hand, table), None, table.num_rows)
                yield batch.matching(batch.matches()) if self.catalog.where.columns else batch
        if waiting:
            yield self._whole(waiting)

    def _read(self, pieces: Sequence[Piece], names: Sequence[str]) -> list[tuple[pa.Table, int]]:
        return [(piece.read(names, self._opened), piece.n_rows) for piece in pieces] if names else []

    def _whole(self, pieces: Sequence[Piece]) -> Batch:
        batch = Batch(self.catalog, partial(self._read, pieces), None, sum(piece.n_rows for piece in pieces))
        if not self.catalog.where.columns:
            return batch
        key = id(pieces[0]), len(pieces)
        if key not in self._matches:  # a task comes back to the same rows for each of its columns
            self._matches[key] = np.packbits(batch.matches())
        return batch.matching(np.unpackbits(self._matches[key], count=batch.n_rows))


def _at_hand(table: pa.Table, _names: Sequence[str]) -> list[tuple[pa.Table, int]]:
    return [(table, table.num_rows)]
