"""Columns that are computed from another, the same way while selecting and in `transform`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import require
from ..stats.column import Column
from ..stats.memory import all_true, joined
from .convert import missing_codes, to_column, typed
from .schema import Field, as_levels, conform, field_of

DATE_PARTS = {"year": "year", "month": "month", "day": "day", "weekday": "day_of_week", "hour": "hour"}


class Origin(NamedTuple):
    """A source column, decoded for all that derive from it."""

    array: pa.ChunkedArray
    field: Field
    column: Column


@dataclass(frozen=True)
class Derived:
    source: str
    operation: str  # "missing", "in", "not in", or a date part
    levels: tuple[Any, ...] = ()
    missing: tuple[Any, ...] = ()  # the values that stand for missing in the source

    @property
    def field(self) -> Field:
        return field_of(pa.int16() if self.operation in DATE_PARTS else pa.bool_())

    def origin(self, source: pa.ChunkedArray) -> Origin:
        field = as_levels(field_of(source.type))
        source = conform(source, field)
        return Origin(source, field, to_column(source, field, missing_codes(self.missing, field)))

    def compute(self, source: pa.ChunkedArray) -> pa.ChunkedArray:
        origin = self.origin(source)
        return self._part(origin) if self.operation in DATE_PARTS else pa.chunked_array([pa.array(self._flags(origin))])

    def column(self, origin: Origin) -> Column:
        """The same, as statistics read it."""
        if self.operation in DATE_PARTS:
            return to_column(self._part(origin), self.field)
        return Column(joined([self._flags(origin)], self.field.held_as), all_true(len(origin.column)))

    def _part(self, origin: Origin) -> pa.ChunkedArray:
        array, field, column = origin
        if not column.n_valid:
            return pa.chunked_array([pa.nulls(len(array), pa.int16())])
        require(
            field.kind == "datetime", f"Column {self.source!r} is {field.type}, but held dates; convert it to dates."
        )
        part = pc.call_function(DATE_PARTS[self.operation], [array.cast(field.type)]).cast(pa.int16())
        return part if column.n_valid == len(part) - part.null_count else pc.if_else(pa.array(column.valid), part, None)

    def _flags(self, origin: Origin) -> np.ndarray:
        _, field, column = origin
        if self.operation == "missing":
            return ~column.valid
        if not column.n_valid:
            return column.valid
        levels = [scalar for level in self.levels if (scalar := typed(level, field)) is not None]
        listed = np.isin(
            column.values, to_column(pa.chunked_array([pa.array(levels, field.type)]), field).values, kind="sort"
        )
        return (listed if self.operation == "in" else ~listed) & column.valid
