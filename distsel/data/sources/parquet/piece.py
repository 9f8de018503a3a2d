"""Some row groups of a Parquet file."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ....errors import few, require
from ...remote.requests import Range, SideBySide
from ...remote.streams import ranged_file
from ..files import File
from ..opened import Opened
from .reader import Leaves, extent_of, fetch_footer, leaves_of, open_reader
from .view import View

STREAM_BUFFER_BYTES = 64 << 10


class _Open(NamedTuple):
    reader: pq.ParquetReader
    leaves: Leaves
    live: list[np.ndarray] | None  # by row group, if any row is deleted


@dataclass(frozen=True)
class ParquetPiece:
    file: File
    groups: tuple[int, ...]
    n_rows: int
    keys: dict[str, pa.Scalar]
    dictionaries: tuple[int, ...]
    schema_of: str  # the path of a file with the same schema, which many share
    footer_bytes: int
    view: View

    @property
    def remote(self) -> bool:
        return self.file.system is not None

    def announce(self, opened: Opened) -> None:
        path = self.file.path
        if self.remote and path not in opened.footers and path not in opened.files:
            opened.footers[path] = fetch_footer(self.file, self.footer_bytes)

    def _reader(
        self, read: Callable[[int, int], memoryview], metadata: pq.FileMetaData | None, **options: int
    ) -> pq.ParquetReader:
        source = ranged_file(self.file.size, read) if self.remote else self.file.open()
        return open_reader(source, metadata=metadata, read_dictionary=self.dictionaries, **options)

    def _open(self, opened: Opened) -> _Open:
        metadata = None
        if self.remote:
            self.announce(opened)
            metadata = open_reader(pa.BufferReader(opened.footers.pop(self.file.path).result())).metadata
        reader = self._reader(partial(opened.prefetcher.read, self.file), metadata)
        if self.schema_of not in opened.leaves:
            opened.leaves[self.schema_of] = self.view.named(leaves_of(reader))
        live = None
        if self.view.deleted:
            stops = np.cumsum([reader.metadata.row_group(at).num_rows for at in range(reader.num_row_groups)])
            live = np.split(self.view.live_rows(stops[-1]), stops[:-1])
        return _Open(reader, opened.leaves[self.schema_of], live)

    @contextlib.contextmanager
    def _opened(self, opened: Opened) -> Iterator[_Open]:
        with self.file.reading():
            yield opened.file(self.file.path, partial(self._open, opened))

    def chunks(self, names: Sequence[str], opened: Opened) -> dict[str, list[Range]]:
        with self._opened(opened) as (reader, leaves, _):
            groups = list(map(reader.metadata.row_group, self.groups))
            return {
                name: [Range(self.file, *extent_of(group.column(leaf))) for group in groups for leaf in leaves[name]]
                for name in names
                if name in leaves
            }

    def _wanted(self, names: Sequence[str], leaves: Leaves) -> list[int]:
        reshaped = sorted(self.view.reshaped.intersection(names))
        require(
            not reshaped,
            f"The fields inside {few(reshaped)} were renamed or dropped after {self.file.name} was written, which "
            "distsel does not follow; leave the column out.",
        )
        return [leaf for name in names for leaf in leaves.get(name, ())]

    def _live(self, file: _Open) -> np.ndarray | None:
        return None if file.live is None else np.concatenate([file.live[group] for group in self.groups])

    def _as_seen(self, table: pa.Table, names: Sequence[str], leaves: Leaves, live: np.ndarray | None) -> pa.Table:
        if self.view.renamed and table.num_columns:
            table = table.rename_columns([self.view.renamed.get(name, name) for name in table.column_names])
        if live is not None:
            table = table.filter(live) if table.num_columns else pa.table({"": pa.nulls(live.sum())}).select([])
        for name in names:
            if name in self.keys and name not in leaves:
                table = table.append_column(name, pa.repeat(self.keys[name], table.num_rows))
        return table

    def read(self, names: Sequence[str], opened: Opened) -> pa.Table:
        with self._opened(opened) as file:
            wanted = self._wanted(names, file.leaves)
            table = file.reader.read_row_groups(self.groups, column_indices=wanted, use_threads=False)
            return self._as_seen(table, names, file.leaves, self._live(file))

    def stream(self, names: Sequence[str], batch_rows: int, opened: Opened) -> Iterator[pa.Table]:
        with self._opened(opened) as file, contextlib.ExitStack() as stack:
            chunks = [each for own in self.chunks(names, opened).values() for each in own] if self.remote else []
            ahead = SideBySide(self.file, chunks, opened.ahead_bytes)
            stack.callback(ahead.drop)
            reader = self._reader(ahead.read, file.reader.metadata, buffer_size=STREAM_BUFFER_BYTES)
            wanted, live, start = self._wanted(names, file.leaves), self._live(file), 0
            for batch in reader.iter_batches(batch_rows, self.groups, column_indices=wanted, use_threads=False):
                self.file.check_unchanged()
                own = None if live is None else live[start : start + len(batch)]
                start += len(batch)
                if own is None or own.any():
                    yield self._as_seen(pa.Table.from_batches([batch]), names, file.leaves, own)

    def projected(self, names: Iterable[str]) -> ParquetPiece:
        return self
