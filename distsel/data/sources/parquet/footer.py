"""What a run needs to know from each Parquet file's footer."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...naming import folded
from ...schema import field_of
from ..base import Fragment
from ..files import File, fingerprint
from .reader import TAIL_BYTES, TRAILER_BYTES, Leaves, fetch_footer, leaves_of, open_reader
from .view import AS_STORED, Naming, View

WIDE_CELL_BYTES = 32
NOTHING: Mapping[str, Any] = {}


class Footer(NamedTuple):
    file: File
    origin: str  # the file to name in errors, which differs for a temporary one
    schema: pa.Schema | None  # None where it is the same as the previous file's
    group_rows: list[int]  # less any that are deleted
    dictionaries: tuple[int, ...]
    fragments: tuple[Fragment, ...]  # the files of the data whose rows it holds
    n_bytes: int = TAIL_BYTES
    view: View = AS_STORED
    widths: Mapping[str, int] = NOTHING  # the bytes of a cell, in columns where they are many
    bounds: Mapping[str, pa.Array] = NOTHING  # of some columns: each row group's least value, then each one's greatest


def _is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether text is dictionary codes throughout. Decoding any other into codes is slow, or fails."""
    delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    return not delta and chunk.total_uncompressed_size <= 4 * chunk.num_values + 4096


def _width(groups: Sequence[pq.RowGroupMetaData], leaves: Sequence[int]) -> int:
    """The mean in the row group where it is greatest."""
    filled = [group for group in groups if group.num_rows]
    sizes = (sum(group.column(leaf).total_uncompressed_size for leaf in leaves) // group.num_rows for group in filled)
    return max(sizes, default=0)


def _bounds(groups: Sequence[pq.RowGroupMetaData], leaf: int, stored: pa.DataType) -> pa.Array | None:
    statistics = [group.column(leaf).statistics for group in groups]
    known = [each if each is not None and each.has_min_max else None for each in statistics]
    values = stored.value_type if pa.types.is_dictionary(stored) else stored
    if field_of(values).kind == "unsupported":
        return None
    try:
        extremes = [*(each and each.min for each in known), *(each and each.max for each in known)]
        return pa.array(extremes, values, from_pandas=True)  # some writers give NaN
    except (ValueError, TypeError, OverflowError, pa.ArrowException):  # such as text that was cut inside a character
        return None


class _Layout(NamedTuple):
    """What files with one schema share."""

    stored: pa.Schema
    view: View
    leaves: Leaves
    types: dict[str, pa.DataType]
    texts: list[str]
    unsized: list[str]  # whose cells have no fixed size

    @staticmethod
    def of(reader: pq.ParquetReader, naming: Naming | None) -> _Layout:
        stored = reader.schema_arrow
        view = naming.view_of(stored) if naming else AS_STORED
        named = zip((view.renamed.get(name, name) for name in stored.names), stored.types)
        types = {name: own for name, own in named if name is not None}
        fields = {own: field_of(own) for own in set(stored.types)}
        texts = [name for name, own in types.items() if fields[own].is_text]
        unsized = [*texts, *(name for name, own in types.items() if fields[own].kind == "unsupported")]
        return _Layout(stored, view, view.named(leaves_of(reader)), types, texts, unsized)


def _readers(files: Sequence[File]) -> Iterator[pq.ParquetReader]:
    """Of a remote file, only the metadata can be read."""
    fetching = [file.system and fetch_footer(file) for file in files]
    try:
        for file, footer in zip(files, fetching):
            with file.reading():
                reader = open_reader(pa.BufferReader(footer.result()) if footer else file.open())
            yield reader
    finally:
        for footer in filter(None, fetching):
            footer.cancel()


def _footer(
    file: File, deleted: bytes, metadata: pq.FileMetaData, layout: _Layout, compared: Collection[str]
) -> Footer:
    groups, leaves = [metadata.row_group(at) for at in range(metadata.num_row_groups)], layout.leaves
    rows = [group.num_rows for group in groups]
    view = replace(layout.view, deleted=deleted) if deleted else layout.view
    if deleted:
        rows = [int(live.sum()) for live in np.split(view.live_rows(sum(rows)), np.cumsum(rows)[:-1])]
    coded = [name for name in layout.texts if all(_is_coded(group.column(leaves[name][0])) for group in groups)]
    widths = {name: _width(groups, leaves[name]) for name in set(layout.unsized).difference(coded)}
    bounded = (name for name in leaves if folded(name) in compared) if compared else ()
    bounds = {name: _bounds(groups, leaves[name][0], layout.types[name]) for name in bounded}
    return Footer(
        file,
        file.name,
        None,
        rows,
        tuple(leaves[name][0] for name in coded),
        (Fragment(file.name, sum(rows), fingerprint([file], view.digest)),),
        metadata.serialized_size + TRAILER_BYTES,
        view,
        {name: width for name, width in widths.items() if width > WIDE_CELL_BYTES},
        {name: own for name, own in bounds.items() if own is not None},
    )


def read_footers(
    files: Sequence[tuple[File, bytes]], compared: Collection[str] = (), naming: Naming | None = None
) -> list[Footer]:
    """Each file comes with its deleted rows. Bounds are read for the `compared` columns, named as typed."""
    footers, layout, wanted = [], None, set(map(folded, compared))
    for (file, deleted), reader in zip(files, _readers([file for file, _ in files])):
        # Two files of a table can give one name to different columns, which only their ids tell apart.
        is_new = layout is None or not reader.schema_arrow.equals(layout.stored, check_metadata=naming is not None)
        if is_new or layout is None:
            layout = _Layout.of(reader, naming)
        footer = _footer(file, deleted, reader.metadata, layout, wanted)
        footers.append(footer._replace(schema=naming.schema if naming else layout.stored) if is_new else footer)
    return footers


def footer_of(file: File) -> Footer:
    return read_footers([(file, b"")])[0]
