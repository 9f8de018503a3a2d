"""Frames that are in memory already."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..naming import check_width
from ..remote.requests import Range
from ..schema import TEXT, unify
from .base import Fragment, Source
from .opened import Opened

PIECE_ROWS = 1 << 17


@dataclass(frozen=True)
class MemoryPiece:
    table: pa.Table
    remote = False

    @property
    def n_rows(self) -> int:
        return int(self.table.num_rows)

    def announce(self, opened: Opened) -> None:
        pass

    def chunks(self, names: Sequence[str], opened: Opened) -> dict[str, list[Range]]:
        return {}

    def read(self, names: Sequence[str], opened: Opened) -> pa.Table:
        return self.projected(names).table

    def stream(self, names: Sequence[str], batch_rows: int, opened: Opened) -> Iterator[pa.Table]:
        table = self.read(names, opened)
        return (table[start : start + batch_rows] for start in range(0, self.n_rows, batch_rows))

    def projected(self, names: Iterable[str]) -> MemoryPiece:
        places = map(self.table.schema.get_field_index, names)
        return MemoryPiece(self.table.select([place for place in places if place >= 0]))

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice carries the whole array that it was cut from.
        return _from_stream, (to_stream(self.table),)


def to_stream(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _from_stream(buffer: pa.Buffer) -> MemoryPiece:
    return MemoryPiece(pa.ipc.open_stream(buffer).read_all())


def _arrow_array(series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, np.dtype) and not series.dtype.isnative:
        series = series.astype(series.dtype.newbyteorder("="))
    if series.dtype == np.longdouble:
        series = series.astype(np.float64)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return pa.array(np.ascontiguousarray(series))  # NaN is missing as it stands, so skip the search for it
    if isinstance(series.dtype, pd.PeriodDtype):
        return pa.array(series.dt.to_timestamp())
    try:
        array = pa.array(series)
        if not isinstance(getattr(array.type, "value_type", None), pa.ExtensionType):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    # Values of mixed types, and categories such as intervals, are levels named by their text.
    return pa.array(series.astype(object).map(str, na_action="ignore"), TEXT, from_pandas=True)


def arrow_of_pandas(frame: pd.DataFrame) -> pa.Table:
    """The frame's columns, named as text, without its index."""
    return pa.table([_arrow_array(series) for _, series in frame.items()], names=list(map(str, frame.columns)))


def arrow_of_polars(frame: Any) -> pa.Table:
    """Arrow has no integers of 128 bits, so they go as decimals or, past 38 digits, as text."""
    import polars as pl

    for name, dtype in frame.schema.items():
        if str(dtype) in ("Int128", "UInt128"):
            decimals = frame[name].cast(pl.Decimal(38, 0), strict=False)
            fits = decimals.null_count() == frame[name].null_count()
            frame = frame.with_columns(decimals if fits else frame[name].cast(pl.String))
        elif "Int128" in str(dtype):  # nested, so never scored
            frame = frame.with_columns(pl.lit(None, pl.List(pl.Int64)).alias(name))
    return frame.to_arrow()


def from_arrow(table: pa.Table, index_columns: Sequence[str] = ()) -> Source:
    check_width("The frame", table.num_columns)
    index_columns = [
        *index_columns,
        *(name for name in (table.schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)),
    ]
    fields = unify([("The frame", table.schema)])
    pieces = [MemoryPiece(table.slice(start, PIECE_ROWS)) for start in range(0, table.num_rows, PIECE_ROWS)]
    return Source(
        "a frame in memory",
        fields,
        pieces,
        [Fragment("", table.num_rows)],
        "",
        tuple(index_columns),
        n_bytes=table.nbytes,
    )


def arrow_with_index(frame: pd.DataFrame) -> tuple[pa.Table, list[str]]:
    """The frame's columns, then the named levels of its index; and those names."""
    check_width("The frame", frame.shape[1])
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = arrow_of_pandas(frame)
    for name in levels:
        table = table.append_column(str(name), _arrow_array(frame.index.get_level_values(name).to_series()))
    return table, list(map(str, levels))


def from_pandas(frame: pd.DataFrame) -> Source:
    return from_arrow(*arrow_with_index(frame))
