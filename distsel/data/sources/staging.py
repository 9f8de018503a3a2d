"""Temporary Parquet, for sources that are costly to read more than once."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..access import Readers
from ..failures import writing
from ..schema import field_of
from .base import Fragment
from .files import File, open_for_writing
from .parquet.footer import Footer, footer_of
from .parquet.source import PIECE_ROWS


@dataclass(frozen=True)
class Scratch:
    """A folder that every task can reach, and that is removed when the run ends."""

    path: str
    system: Any = None  # an fsspec file system; None for the local one

    def write(self, table: pa.Table, origin: str, keys: Mapping[str, pa.Scalar] | None = None) -> Footer:
        """`origin` is what errors call these rows."""
        for key, value in (keys or {}).items():
            if key not in table.column_names:
                table = table.append_column(key, pa.repeat(value, len(table)))
        repeating = [name for name, cells in zip(table.column_names, table.columns) if _repeats(cells)]
        path = f"{self.path}/{uuid.uuid4().hex}.parquet"
        remedy = "free some space, or point cache or Dask's temporary-directory elsewhere"
        storage = getattr(self.system, "storage_options", None)
        with writing(self.path, remedy, storage), open_for_writing(self.system, path) as sink:
            if self.system is None:
                Readers().limit(path)
            pq.write_table(
                table, sink, PIECE_ROWS, compression="none", use_dictionary=repeating, write_statistics=False
            )
            size = sink.tell()
        footer = footer_of(File(path, size, "", (), self.system))
        return footer._replace(origin=origin, schema=table.schema, fragments=(Fragment(origin, len(table)),))


def _repeats(cells: pa.ChunkedArray) -> bool:
    if not field_of(cells.type).is_text:
        return False
    return pa.types.is_dictionary(cells.type) or len(pc.unique(cells[:2000].cast(pa.string()))) < 1000


class Workspace(Protocol):
    """What the engine lends to a source while it opens."""

    @property
    def task_bytes(self) -> int: ...

    def map(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Apply a function to each item, wherever tasks run."""

    def map_partitions(self, label: str, function: Callable[[Any], Any], frame: Any) -> list[Any]:
        """Compute a Dask frame once, and apply a function to each partition."""

    def scratch(self, purpose: str) -> Scratch: ...

    def has_scratch(self) -> bool:
        """Whether the workers and the client share a temporary folder."""
