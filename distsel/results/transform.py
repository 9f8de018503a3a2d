"""Applies a selection to a frame of any kind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa
from narwhals.stable.v2.dependencies import is_dask_dataframe, is_pandas_like_dataframe

from ..data.derived import Derived
from ..data.sources.frames import arrow_of_pandas
from ..data.text.cells import Rule
from ..data.text.parsers import Cells
from ..errors import few, require

ARROW = pa.Table | pa.RecordBatch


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


def _has_index(frame: Any) -> bool:
    return is_pandas_like_dataframe(frame) or is_dask_dataframe(frame)


def _wrapped(frame: Any) -> Any:
    native = pa.table(frame) if isinstance(frame, pa.RecordBatch) else frame
    wrapped = nw.from_native(native, pass_through=True)
    is_frame = isinstance(wrapped, nw.DataFrame | nw.LazyFrame)
    require(is_frame, f"transform takes a data frame, not a {type(frame).__name__}.")
    return wrapped


def _labels(frame: Any) -> list[Any]:
    # pandas and Arrow allow a label twice. narwhals refuses that, even among columns that are not wanted.
    if _has_index(frame):
        return list(frame.columns)
    if isinstance(frame, ARROW):
        return list(frame.schema.names)
    return list(_wrapped(frame).collect_schema())


def _projected(frame: Any, labels: list[Any]) -> Any:
    return frame[labels] if _has_index(frame) else frame.select(labels)


def _needs_parsing(dtype: nw.dtypes.DType, rule: Rule) -> bool:
    if isinstance(dtype, nw.Categorical | nw.Enum):
        return rule.kind != "text"  # categories that stay text stay as they are
    return isinstance(dtype, nw.String | nw.Object)


def _parsers(frame: Any, labels: Mapping[str, Any], rules: Mapping[str, Rule]) -> dict[str, Cells]:
    """For the columns that have a rule, and that this frame still holds as text."""
    if not rules:
        return {}
    if is_dask_dataframe(frame):
        frame = frame._meta  # narwhals wraps Dask frames only with a warning or a plugin
    dtypes = _wrapped(_projected(frame, [labels[name] for name in rules])).collect_schema()
    return {name: Cells(name, rule) for name, rule in rules.items() if _needs_parsing(dtypes[labels[name]], rule)}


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
    """narwhals cannot map a function over a lazy frame."""
    import polars as pl

    def expression(column: Computed) -> Any:
        dtype = pl.Series(pa.array([], column.type)).dtype
        return pl.col(column.source).map_batches(
            lambda part: pl.Series(column(pa.chunked_array([part.to_arrow()]))), dtype
        )

    return frame.with_columns([expression(column).alias(name) for name, column in computed.items()])


def transform(frame: Any, names: Sequence[str], derived: Mapping[str, Derived], rules: Mapping[str, Rule]) -> Any:
    """`rules` say how text was read while selecting."""
    frame = nw.to_native(frame, pass_through=True)
    labels = {str(label): label for label in _labels(frame)}
    sources = {name: derived[name].source if name in derived else name for name in names}
    stored = list(dict.fromkeys(sources.values()))
    padded = {name.strip(): label for name, label in labels.items() if name.strip() in stored}  # as in a CSV
    labels = padded | labels
    absent = [name for name in stored if name not in labels]
    require(not absent, f"The frame lacks {few(absent)}; pass one with the columns that the selection was made on.")
    parsers = _parsers(frame, labels, {name: rules[name] for name in stored if name in rules})
    computed = {
        name: Computed(source, parsers.get(source), derived.get(name))
        for name, source in sources.items()
        if name in derived or source in parsers
    }
    frame = _projected(frame, [labels[name] for name in stored])
    if not computed:
        return frame
    if _has_index(frame):
        rebuild = partial(_pandas, labels=labels, names=names, computed=computed)
        if is_dask_dataframe(frame):
            return frame.map_partitions(rebuild, meta=rebuild(frame._meta))
        return rebuild(frame)
    if _wrapped(frame).implementation.is_polars():
        return _polars(frame, computed).select(names)
    table = pa.table(frame)
    return pa.table({name: computed[name](table[sources[name]]) if name in computed else table[name] for name in names})
