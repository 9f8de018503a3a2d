"""Opens Arrow's reader on a Parquet file. A process fetches a remote file's footer once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import zict

from ...remote.ranges import in_background
from ..files import File

MAGIC = b"PAR1"
TRAILER_BYTES = 8  # the footer's length, and the magic
TAIL_BYTES = 64 << 10  # which holds most footers
KEPT_BYTES = 64 << 20

Leaves = Mapping[str, Sequence[int]]  # the stored columns behind each name: one, unless it is nested

_footers: zict.LRU[tuple[str, str, float], bytes] = zict.LRU(KEPT_BYTES, {}, weight=lambda _, footer: len(footer))


def is_parquet(file: File) -> bool:
    if file.path.endswith(".parquet"):
        return True
    with file.reading(), file.open() as stream:
        return bool(stream.read(len(MAGIC)) == MAGIC)


async def _footer(file: File, expected: int) -> bytes:
    key = file.path, file.stamp, file.listed_at  # a later call looks again
    if footer := _footers.get(key):
        return bytes(footer)
    footer = await file.fetch(max(file.size - expected, 0), file.size)
    size = int.from_bytes(footer[-TRAILER_BYTES : -len(MAGIC)], "little") + TRAILER_BYTES
    if footer.endswith(MAGIC) and len(footer) < size <= file.size:
        footer = await file.fetch(file.size - size, file.size - len(footer)) + footer
    _footers[key] = footer = footer[-size:]
    return footer


def fetch_footer(file: File, expected: int = TAIL_BYTES) -> Future[bytes]:
    return in_background(_footer(file, expected))


def open_reader(source: pa.NativeFile, **options: Any) -> pq.ParquetReader:
    # ParquetFile would walk every column in Python at each open, and it reads "a.b" as a struct's field.
    reader = pq.ParquetReader()
    # Spark's INT96 times overflow nanoseconds past the year 2262.
    reader.open(source, coerce_int96_timestamp_unit="us", pre_buffer=False, **options)
    return reader


def leaves_of(reader: pq.ParquetReader) -> Leaves:
    names = reader.schema_arrow.names
    if len(names) == reader.metadata.num_columns:  # listing the paths takes several times as long
        return dict(zip(names, zip(range(len(names)))))
    leaves: dict[str, list[int]] = {}
    for index, path in enumerate(reader.column_paths):
        leaves.setdefault(path[0], []).append(index)
    return leaves


def extent_of(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    """The start and the stop of a column chunk in its file, as Arrow takes them."""
    start, dictionary = chunk.data_page_offset, chunk.dictionary_page_offset
    if dictionary and dictionary < start:
        start = dictionary
    return start, start + chunk.total_compressed_size
