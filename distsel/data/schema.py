"""Column kinds, and the one type that a column takes when files store it differently."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import types

from ..errors import DistselError
from ..stats.column import Kind
from ..stats.memory import cached_property

UNITS = ("s", "ms", "us", "ns")
TEXT = pa.large_string()  # a plain string array ends at 2 GiB


@dataclass(frozen=True)
class Field:
    kind: Kind
    type: pa.DataType  # what the column is read as, from any file
    declared: bool = False  # stored as a category, not merely as text
    stored: pa.DataType | None = None  # its type in the files, where they agree
    spelling: tuple[str, str] | None = None  # of false and true, in a CSV
    settled: bool = False  # text that is known to be no numbers
    numerals: bool = False  # the names of folders, such as 01 to 12, which are ordered as numbers
    parser: Callable[[pa.ChunkedArray], pa.ChunkedArray] | None = None  # of the text that it is stored as

    @cached_property
    def is_text(self) -> bool:
        return is_text(self.type)

    @cached_property
    def held_as(self) -> str:
        """The NumPy type in which a column of this field holds its values."""
        if types.is_float64(self.type):
            return "float64"
        if types.is_float32(self.type) or (types.is_primitive(self.type) and self.type.bit_width <= 16):
            return "float32"  # exact for small integers too, and each further type would be compiled for separately
        return "uint64" if types.is_uint64(self.type) else "int64"

    @cached_property
    def slot_type(self) -> str:
        """The NumPy type of the values in Arrow's memory, where they have a fixed width."""
        letter = "f" if types.is_floating(self.type) else "u" if types.is_unsigned_integer(self.type) else "i"
        return f"{letter}{self.type.bit_width // 8}"


def is_text(stored: pa.DataType) -> bool:
    return bool(types.is_string(stored) or types.is_large_string(stored) or types.is_string_view(stored))


def is_wide_whole(stored: pa.DataType | None) -> bool:
    """Whether it is a type of whole numbers that may not fit in 64 bits, as warehouses export all their integers."""
    return stored is not None and types.is_decimal(stored) and stored.scale == 0 and stored.precision > 18


def _is_bytes(stored: pa.DataType) -> bool:
    if types.is_dictionary(stored) or isinstance(stored, pa.BaseExtensionType):
        return _is_bytes(stored.value_type if types.is_dictionary(stored) else stored.storage_type)
    return "binary" in str(stored) and not types.is_nested(stored)


def as_levels(field: Field) -> Field:
    """For a column whose values only name things. Some writers store text as bytes, and floats would merge keys."""
    if _is_bytes(field.type) or is_wide_whole(field.stored):
        return Field("categorical", TEXT, stored=field.stored, settled=True)
    return field


def field_of(stored: pa.DataType) -> Field:
    if types.is_dictionary(stored):
        inner = field_of(stored.value_type)
        return inner if inner.kind == "unsupported" else Field("categorical", inner.type, declared=True, settled=True)
    if is_text(stored):
        return Field("categorical", TEXT)
    if types.is_boolean(stored):
        return Field("boolean", stored)
    if types.is_decimal(stored):
        return Field("numeric", pa.int64() if stored.scale == 0 and stored.precision <= 18 else pa.float64())
    if types.is_float16(stored):
        return Field("numeric", pa.float32())
    if types.is_integer(stored) or types.is_floating(stored) or types.is_null(stored) or types.is_duration(stored):
        return Field("numeric", stored)
    return Field("datetime" if types.is_temporal(stored) and not types.is_interval(stored) else "unsupported", stored)


@functools.lru_cache(maxsize=256)
def _stored_field(stored: pa.DataType) -> Field:
    return replace(field_of(stored), stored=stored)


def _widened(a: Field, b: Field) -> Field | None:
    """A field that holds the values of both, if there is one."""
    x, y = pair = a.type, b.type
    if types.is_null(x) or types.is_null(y):
        return a if types.is_null(y) else b
    kind = "categorical" if "categorical" in (a.kind, b.kind) else a.kind if a.kind == b.kind else "numeric"
    if a is b:
        return a
    if x == y or a.kind == b.kind == "unsupported":
        return replace(a if b.declared else b, kind=kind, stored=a.stored if a.stored == b.stored else None)
    whole = [types.is_integer(side) or types.is_boolean(side) for side in pair]
    if all(whole):
        return Field(
            kind, pa.int64() if pa.uint64() not in pair or any(map(types.is_signed_integer, pair)) else pa.uint64()
        )
    if all(is_whole or types.is_floating(side) for is_whole, side in zip(whole, pair)):
        return Field(kind, pa.float64())
    unit = max((getattr(side, "unit", "ms") for side in pair), key=UNITS.index)
    if all(types.is_timestamp(side) or types.is_date(side) for side in pair):
        return Field(kind, pa.timestamp(unit, getattr(x, "tz", None) or getattr(y, "tz", None)))
    if all(map(types.is_time, pair)):
        return Field(kind, pa.time64("ns"))
    return Field(kind, pa.duration(unit)) if all(map(types.is_duration, pair)) else None


def unify(schemas: Iterable[tuple[str, pa.Schema]]) -> dict[str, Field]:
    """One field for every column of any schema, in the order met. Each schema comes with its file's name."""
    fields: dict[str, Field] = {}
    typed_by: dict[str, str] = {}
    for origin, schema in schemas:
        seen = set()
        for name, stored in zip(schema.names, schema.types):
            if name in seen:
                raise DistselError(f"{origin} has two columns named {name!r}; rename one of them.")
            seen.add(name)
            field = _stored_field(stored)
            widened = field if name not in fields else _widened(fields[name], field)
            if widened is None:
                raise DistselError(
                    f"Column {name!r} is {fields[name].type} in {typed_by[name]} but {stored} in {origin}; "
                    "write it with one type."
                )
            fields[name] = widened
            if not types.is_null(stored):
                typed_by.setdefault(name, origin)
    return fields


def _decoded(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Bytes as text. Those that are not UTF-8 are spelt out, so that they stay apart."""
    if isinstance(array.type, pa.BaseExtensionType):
        array = pa.chunked_array([chunk.storage for chunk in array.chunks], array.type.storage_type)
    try:
        return array.cast(TEXT)
    except pa.ArrowInvalid:
        return pa.chunked_array([[cell and cell.decode(errors="backslashreplace") for cell in array.to_pylist()]], TEXT)


def conform(array: pa.ChunkedArray, field: Field) -> pa.ChunkedArray:
    """The array in the field's type. Coded text stays as it is stored, because a dictionary is the quick form."""
    if array.type == field.type:
        return array
    if types.is_dictionary(array.type):
        if types.is_string_view(array.type.value_type):
            array = array.cast(pa.dictionary(pa.int32(), TEXT))
        if field.is_text and is_text(array.type.value_type):
            return array
        array = array.cast(array.type.value_type)
    if field.parser and is_text(array.type):
        return field.parser(array)
    if field.is_text and _is_bytes(array.type):
        return _decoded(array)
    if types.is_decimal(array.type) and not types.is_decimal(field.type):
        # Arrow's direct cast can miss the nearest float, and fails from small decimals to integers.
        array = array.cast(pa.string())
    return array.cast(field.type, safe=not types.is_floating(field.type))
