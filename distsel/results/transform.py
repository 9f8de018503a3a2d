"""Applies a selection to a frame of any kind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from ..data.derived import Derived
from ..data.frames import arrow_of_pandas
from ..errors import few, require


def _labels(frame: Any) -> list[Any]:
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return list(frame.schema.names)
    if hasattr(frame, "collect_schema"):
        return list(frame.collect_schema())
    require(hasattr(frame, "columns"), f"transform takes a data frame, not a {type(frame).__name__}.")
    return list(frame.columns)


def _pandas(
    frame: pd.DataFrame, labels: Mapping[str, Any], names: Sequence[str], derived: Mapping[str, Derived]
) -> pd.DataFrame:
    sources = arrow_of_pandas(frame[list({labels[column.source] for column in derived.values()})])
    computed = {name: column.compute(sources[column.source]) for name, column in derived.items()}
    # A date's parts are floats, so that their type does not depend on whether these rows have gaps.
    added = {
        name: (array if array.type == pa.bool_() else array.cast(pa.float32())).to_numpy()
        for name, array in computed.items()
    }
    return pd.DataFrame(
        {labels.get(name, name): added[name] if name in added else frame[labels[name]].array for name in names},
        frame.index,
    )


def _arrow(table: pa.Table, names: Sequence[str], derived: Mapping[str, Derived]) -> pa.Table:
    return pa.table(
        {name: derived[name].compute(table[derived[name].source]) if name in derived else table[name] for name in names}
    )


def _polars(frame: Any, names: Sequence[str], derived: Mapping[str, Derived]) -> Any:
    import polars as pl

    def expression(name: str, column: Derived) -> Any:
        dtype = pl.Boolean if column.field.kind == "boolean" else pl.Int16
        compute = column.compute
        return (
            pl.col(column.source)
            .map_batches(lambda part: pl.Series(compute(pa.chunked_array([part.to_arrow()]))), dtype)
            .alias(name)
        )

    return frame.with_columns([expression(name, column) for name, column in derived.items()]).select(names)


def transform(frame: Any, names: Sequence[str], derived: Mapping[str, Derived]) -> Any:
    labels = {str(label): label for label in _labels(frame)}
    derived = {name: derived[name] for name in names if name in derived}
    stored = list(dict.fromkeys(derived[name].source if name in derived else name for name in names))
    labels = {
        name.strip(): label for name, label in labels.items() if name.strip() in stored
    } | labels  # a CSV's padding
    absent = [name for name in stored if name not in labels]
    require(not absent, f"The frame lacks {few(absent)}; pass one with the columns that the selection was made on.")
    if hasattr(frame, "iloc"):
        frame = frame[[labels[name] for name in stored]]
        if not derived:
            return frame
        rebuild = partial(_pandas, labels=labels, names=names, derived=derived)
        return (
            frame.map_partitions(rebuild, meta=rebuild(frame._meta))
            if hasattr(frame, "map_partitions")
            else rebuild(frame)
        )
    if not derived:
        return frame.select(list(names))
    return _polars(frame, names, derived) if hasattr(frame, "with_columns") else _arrow(pa.table(frame), names, derived)
