"""Parquet files that can be told to be distsel's own, by a signature in the footer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .places import Place

KEY = b"distsel"
TAIL_BYTES = 8  # the footer's length, and PAR1


def _signature(role: str, data_bytes: int) -> bytes:
    # Some libraries carry a footer's entries into a file that they derive, which is then of another length.
    return f"{role} {data_bytes}".encode()


@contextlib.contextmanager
def signed_writer(sink: Any, schema: pa.Schema, role: str, **options: Any) -> Iterator[pq.ParquetWriter]:
    """`role` says which of distsel's files this is, so that a copy under another name is the user's."""
    with pq.ParquetWriter(sink, schema, **options) as writer:
        yield writer
        writer.add_key_value_metadata({KEY: _signature(role, sink.tell())})


def is_signed(file: Place, role: str) -> bool:
    with file.system.open(file.path, "rb", cache_type="none") as stream:
        try:
            footer = pq.read_metadata(stream)
        except (pa.ArrowException, OSError):
            return False
        data_bytes = stream.seek(0, 2) - footer.serialized_size - TAIL_BYTES
    return (footer.metadata or {}).get(KEY) == _signature(role, data_bytes)
