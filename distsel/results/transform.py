"""Applies a selection to a frame of any kind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from ..data.derived import Derived
from ..data.schema import field_of
from ..data.sources.frames import arrow_of_pandas
from ..data.text.cells import Rule
from ..data.text.parsers import Cells
from ..errors import few, require


class Computed(NamedTuple):
    """A column that is not taken as it stands: its source is parsed from text, or it is derived, or both."""

    source: str
    parser: Cells | None
    derived: Derived | None

    @property
    def type(self) -> pa.DataType:
        return self.derived.field.type if self.derived else self.parser and self.parser.type

    def __call__(self, source: pa.ChunkedArray) -> pa.ChunkedArray:
        values = self.parser(source) if self.parser else source
        return self.derived.compute(values) if self.derived else values


def _labels(frame: Any) -> list[Any]:
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return list(frame.schema.names)
    if hasattr(frame, "collect_schema"):
        return list(frame.collect_schema())
    require(hasattr(frame, "columns"), f"transform takes a data frame, not a {type(frame).__name__}.")
    return list(frame.columns)


def _may_be_text(frame: Any, label: Any, rule: Rule) -> bool:
    """Categories that stay text stay as they are."""
    if isinstance(frame, pa.Table | pa.RecordBatch):
        field = field_of(frame.schema.field(label).type)
        return field.is_text and not (field.declared and rule.kind == "text")
    dtype = str(frame.collect_schema()[label] if hasattr(frame, "collect_schema") else frame[label].dtype).lower()
    return dtype.startswith(("object", "str", "large_str")) or (dtype.startswith("categor") and rule.kind != "text")


def _pandas(
    frame: pd.DataFrame, labels: Mapping[str, Any], names: Sequence[str], computed: Mapping[str, Computed]
) -> pd.DataFrame:
    sources = {column.source: labels[column.source] for column in computed.values()}
    arrays = arrow_of_pandas(frame[list(sources.values())]).rename_columns(list(sources))
    columns = {}
    for name in names:
        if name not in computed:
            columns[labels[name]] = frame[labels[name]].array
            continue
        array = computed[name](arrays[computed[name].source])
        if array.type == pa.int16():  # a date's part, whose type must not depend on whether these rows have gaps
            array = array.cast(pa.float32())
        series = array.to_pandas()
        if array.type == pa.bool_() and array.null_count:
            series = series.astype("boolean")
        columns[labels.get(name, name)] = series.array
    return pd.DataFrame(columns, frame.index)


def _polars(frame: Any, computed: Mapping[str, Computed]) -> Any:
    import polars as pl

    def expression(column: Computed) -> Any:
        dtype = pl.Series(pa.array([], column.type)).dtype
        return pl.col(column.source).map_batches(
            lambda part: pl.Series(column(pa.chunked_array([part.to_arrow()]))), dtype
        )

    return frame.with_columns([expression(column).alias(name) for name, column in computed.items()])


def transform(frame: Any, names: Sequence[str], derived: Mapping[str, Derived], rules: Mapping[str, Rule]) -> Any:
    """`rules` say how text was read while selecting."""
    labels = {str(label): label for label in _labels(frame)}
    sources = {name: derived[name].source if name in derived else name for name in names}
    stored = list(dict.fromkeys(sources.values()))
    padded = {name.strip(): label for name, label in labels.items() if name.strip() in stored}  # as in a CSV
    labels = padded | labels
    absent = [name for name in stored if name not in labels]
    require(not absent, f"The frame lacks {few(absent)}; pass one with the columns that the selection was made on.")
    parsers = {
        name: Cells(name, rules[name])
        for name in stored
        if name in rules and _may_be_text(frame, labels[name], rules[name])
    }
    computed = {
        name: Computed(source, parsers.get(source), derived.get(name))
        for name, source in sources.items()
        if name in derived or source in parsers
    }
    if hasattr(frame, "iloc"):
        frame = frame[[labels[name] for name in stored]]
        if not computed:
            return frame
        rebuild = partial(_pandas, labels=labels, names=names, computed=computed)
        if hasattr(frame, "map_partitions"):
            return frame.map_partitions(rebuild, meta=rebuild(frame._meta))
        return rebuild(frame)
    if not computed:
        return frame.select(list(names))
    if hasattr(frame, "with_columns"):
        return _polars(frame, computed).select(names)
    table = pa.table(frame)
    return pa.table({name: computed[name](table[sources[name]]) if name in computed else table[name] for name in names})
