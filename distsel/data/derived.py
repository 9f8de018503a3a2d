"""Columns that are computed from another, the same way while selecting and in `transform`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import require
from .convert import missing_codes, to_column, typed
from .kinds import Field, conform, field_of

DATE_PARTS = {"year": "year", "month": "month", "day": "day", "weekday": "day_of_week", "hour": "hour"}


@dataclass(frozen=True)
class Derived:
    source: str
    operation: str  # "missing", "in", "not in", or a date part
    levels: tuple[Any, ...] = ()
    missing: tuple[Any, ...] = ()  # the values that stand for missing in the source

    @property
    def field(self) -> Field:
        return field_of(pa.int16() if self.operation in DATE_PARTS else pa.bool_())

    def compute(self, source: pa.ChunkedArray) -> pa.ChunkedArray:
        field = field_of(source.type)
        source = conform(source, field)
        column = to_column(source, field, missing_codes(self.missing, field))
        if self.operation == "missing":
            return pa.chunked_array([pa.array(~column.valid)])
        if self.operation in DATE_PARTS:
            if not column.n_valid:
                return pa.chunked_array([pa.nulls(len(source), pa.int16())])
            require(
                field.kind == "datetime",
                f"Column {self.source!r} is {field.type}, but held dates; convert it to dates.",
            )
            part = pc.call_function(DATE_PARTS[self.operation], [source.cast(field.type)]).cast(pa.int16())
            return pc.if_else(pa.array(column.valid), part, None)
        if not column.n_valid:
            return pa.chunked_array([pa.array(column.valid)])
        levels = [scalar for level in self.levels if (scalar := typed(level, field)) is not None]
        keys = to_column(pa.chunked_array([pa.array(levels, field.type)]), field).values
        listed = pc.is_in(pa.array(column.values), pa.array(keys)).to_numpy(zero_copy_only=False)
        return pa.chunked_array([pa.array((listed == (self.operation == "in")) & column.valid)])
