"""Parquet files as a source."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..naming import check_width
from ..schema import field_of, unify
from .base import Fragment, Mapper, Opened, Source, rows_to_join
from .files import File, fingerprint

PIECE_ROWS = 1 << 18
FILES_PER_TASK = 32
FILES_KEPT_OPEN = 64
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_parquet(file: File) -> bool:
    if file.path.endswith(".parquet"):
        return True
    with file.reading(), file.open() as stream:
        return bool(stream.read(4) == b"PAR1")


def open_reader(file: File, **options: Any) -> pq.ParquetReader:
    # ParquetFile would walk every column in Python at each open, and it reads "a.b" as a struct's field.
    reader = pq.ParquetReader()
    # Spark's INT96 times overflow nanoseconds past the year 2262.
    reader.open(file.open(), coerce_int96_timestamp_unit="us", **options)
    return reader


def _leaves(reader: pq.ParquetReader) -> Mapping[str, Sequence[int]]:
    """The stored columns behind each name: one, unless it is nested."""
    names = reader.schema_arrow.names
    if len(names) == reader.metadata.num_columns:  # listing the paths takes several times as long
        return dict(zip(names, zip(range(len(names)))))
    leaves: dict[str, list[int]] = {}
    for index, path in enumerate(reader.column_paths):
        leaves.setdefault(path[0], []).append(index)
    return leaves


@dataclass(frozen=True)
class ParquetPiece:
    file: File
    groups: tuple[int, ...]
    n_rows: int
    keys: dict[str, pa.Scalar]
    dictionaries: tuple[int, ...]
    schema_of: str  # the path of a file with the same schema, which many share

    @property
    def remote(self) -> bool:
        return self.file.system is not None

    def _open(self, opened: Opened, streaming: bool) -> tuple[pq.ParquetReader, Mapping[str, Sequence[int]]]:
        key = self.file.path, streaming
        if key not in opened.readers:
            if len(opened.readers) >= FILES_KEPT_OPEN:
                opened.readers.popitem()  # tasks go round their files in order, so the newest is needed last
                opened.leaves.clear()
            buffer_size = (1 << 20 if self.remote else 1 << 16) if streaming else 0
            pre_buffer = self.remote and not streaming
            reader = open_reader(
                self.file, read_dictionary=self.dictionaries, buffer_size=buffer_size, pre_buffer=pre_buffer
            )
            if self.schema_of not in opened.leaves:
                opened.leaves[self.schema_of] = _leaves(reader)
            opened.readers[key] = reader, opened.leaves[self.schema_of]
        return opened.readers[key]

    def _with_keys(self, table: pa.Table, names: Sequence[str], leaves: Collection[str]) -> pa.Table:
        for name in names:
            if name in self.keys and name not in leaves:
                table = table.append_column(name, pa.repeat(self.keys[name], table.num_rows))
        return table

    def read(self, names: Sequence[str], opened: Opened) -> pa.Table:
        with self.file.reading():
            reader, leaves = self._open(opened, streaming=False)
            wanted = [leaf for name in names for leaf in leaves.get(name, ())]
            table = reader.read_row_groups(self.groups, column_indices=wanted, use_threads=False)
            return self._with_keys(table, names, leaves)

    def stream(self, names: Sequence[str], batch_rows: int, opened: Opened) -> Iterator[pa.Table]:
        with self.file.reading():
            reader, leaves = self._open(opened, streaming=True)
            wanted = [leaf for name in names for leaf in leaves.get(name, ())]
            for batch in reader.iter_batches(batch_rows, self.groups, column_indices=wanted, use_threads=False):
                self.file.check_unchanged()
                yield self._with_keys(pa.Table.from_batches([batch]), names, leaves)

    def projected(self, names: Iterable[str]) -> ParquetPiece:
        return self


class Footer(NamedTuple):
    file: File
    origin: str  # the file to name in errors, which differs for a temporary one
    schema: pa.Schema | None  # None where it is the same as the previous file's
    group_rows: list[int]
    dictionaries: tuple[int, ...]
    fragments: tuple[Fragment, ...]  # the files of the data whose rows it holds


def _coded_text(metadata: pq.FileMetaData, candidates: Sequence[int]) -> tuple[int, ...]:
    """The text columns stored as dictionary codes throughout. Decoding any others into codes is slow, or fails."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups if candidates else 0)]

    def coded(chunk: pq.ColumnChunkMetaData) -> bool:
        delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
        return not delta and chunk.total_uncompressed_size <= 4 * chunk.num_values + 4096

    return tuple(leaf for leaf in candidates if all(coded(group.column(leaf)) for group in groups))


def _footers(files: Sequence[File]) -> list[Footer]:
    footers, previous, texts = [], None, []
    for file in files:
        with file.reading():
            reader = open_reader(file)
            schema, metadata = reader.schema_arrow, reader.metadata
        changed = previous is None or not schema.equals(previous)
        if changed:
            leaves, previous = _leaves(reader), schema
            kinds = {stored: field_of(stored).is_text for stored in set(schema.types)}
            texts = [leaves[name][0] for name, stored in zip(schema.names, schema.types) if kinds[stored]]
        rows = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
        fragment = Fragment(file.name, sum(rows), fingerprint([file]))
        coded = _coded_text(metadata, texts)
        footers.append(Footer(file, file.name, schema if changed else None, rows, coded, (fragment,)))
    return footers


def footer_of(file: File) -> Footer:
    return _footers([file])[0]


def _runs(group_rows: Sequence[int], most: int) -> Iterator[tuple[tuple[int, ...], int]]:
    """Small row groups are read together."""
    run: list[int] = []
    size = 0
    for index, rows in enumerate(group_rows):
        if run and size + rows > most:
            yield tuple(run), size
            run, size = [], 0
        if rows:
            run.append(index)
            size += rows
    if run:
        yield tuple(run), size


def _fragments(footers: Sequence[Footer]) -> list[Fragment]:
    """Those that have rows. One can fill several temporary files."""
    fragments = []
    for name, group in itertools.groupby(
        (each for footer in footers for each in footer.fragments), lambda each: each.name
    ):
        parts = list(group)
        fragments.append(Fragment(name, sum(part.n_rows for part in parts), parts[0].version))
    return [fragment for fragment in fragments if fragment.n_rows]


def source_of(name: str, footers: Sequence[Footer], stamp: str, keys: Mapping[str, pa.Array] | None = None) -> Source:
    """`keys` has a row for each footer."""
    keys = keys or {}
    schemas: list[tuple[str, pa.Schema]] = []
    for footer in footers:
        if footer.schema is not None and not (schemas and footer.schema.equals(schemas[-1][1])):
            check_width(footer.origin, len(footer.schema))
            schemas.append((footer.origin, footer.schema))
    stored = {column for _, schema in schemas for column in schema.names}
    key_schema = pa.schema([(key, values.type) for key, values in keys.items() if key not in stored])
    schema_of: list[str] = []
    for footer in footers:
        schema_of.append(schema_of[-1] if footer.schema is None else footer.file.path)
    most = rows_to_join(sum(sum(footer.group_rows) for footer in footers), len(stored), PIECE_ROWS)
    pieces = [
        ParquetPiece(
            footer.file,
            groups,
            n_rows,
            {key: values[index] for key, values in keys.items()},
            footer.dictionaries,
            schema_of[index],
        )
        for index, footer in enumerate(footers)
        for groups, n_rows in _runs(footer.group_rows, most)
    ]
    listed = (column for _, schema in schemas for column in (schema.pandas_metadata or {}).get("index_columns", ()))
    unnamed = (column for column in stored if UNNAMED_INDEX.fullmatch(column))
    indexes = tuple({*(column for column in listed if isinstance(column, str)), *unnamed})
    fields = unify([*schemas, ("the folder names", key_schema)])
    return Source(
        name, fields, pieces, _fragments(footers), stamp, indexes, n_bytes=sum(footer.file.size for footer in footers)
    )


def from_parquet(name: str, files: Sequence[File], keys: Mapping[str, pa.Array], mapper: Mapper) -> Source:
    batches = [files[start : start + FILES_PER_TASK] for start in range(0, len(files), FILES_PER_TASK)]
    footers = [footer for batch in mapper("Reading footers", _footers, batches) for footer in batch]
    return source_of(name, footers, fingerprint(files), keys)
