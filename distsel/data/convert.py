"""From Arrow arrays to the columns that statistics read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ..errors import DistselError
from ..stats.column import Column
from ..stats.jit import values_of
from ..stats.memory import all_true, blank, joined
from ..stats.states.hashes import hash_texts
from .schema import Field

NAMES_KEPT = 1000


def _bits(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    stop = array.offset + len(array)
    return np.unpackbits(np.frombuffer(buffer, np.uint8), count=stop, bitorder="little")[array.offset :].view(bool)


def _present(array: pa.Array) -> np.ndarray:
    return _bits(array.buffers()[0], array) if array.null_count else all_true(len(array))


def _slots(array: pa.Array, dtype: Any) -> np.ndarray:
    """The array's memory as it is, nulls' slots included, without a copy."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def _hashes(texts: pa.Array) -> np.ndarray:
    texts = texts.cast(pa.large_string())
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    offsets.flags.writeable = data.flags.writeable = False
    return hash_texts(offsets, data)


def _looked_up(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return keys.take(codes, mode="clip", out=blank(len(codes), np.int64))


def _text_column(array: pa.Array, with_names: bool, weight: np.ndarray | None) -> Column:
    if with_names and not types.is_dictionary(array.type):
        array = array.dictionary_encode()
    valid = _present(array)
    if not types.is_dictionary(array.type):
        return Column(_hashes(array), valid)
    if array.dictionary.null_count:
        return _text_column(array.dictionary_decode(), with_names, weight)
    keys, codes = _hashes(array.dictionary), _slots(array.indices, array.indices.type.to_pandas_dtype())
    names = {}
    if with_names:
        sizes = np.bincount(codes[valid], None if weight is None else weight[valid], len(keys))
        commonest = np.lexsort((keys, -sizes))[:NAMES_KEPT]
        names = dict(
            zip(keys[commonest].tolist(), array.dictionary.cast(pa.large_string()).take(commonest).to_pylist())
        )
    return Column(_looked_up(keys, codes), valid, names=names)


def _chunk_column(array: pa.Array, field: Field, with_names: bool, weight: np.ndarray | None) -> Column:
    if array.null_count == len(array):
        return Column(np.zeros(len(array), field.held_as), np.zeros(len(array), bool))
    if field.is_text:
        return _text_column(array, with_names, weight)
    values = _bits(array.buffers()[1], array) if types.is_boolean(field.type) else _slots(array, field.slot_type)
    if values.dtype.kind == "f":
        return Column(values, _present(array)).finite()
    return Column(values if values.dtype == field.held_as else joined([values], field.held_as), _present(array))


def to_column(
    array: pa.ChunkedArray,
    field: Field,
    codes: np.ndarray | None = None,
    with_names: bool = False,
    weight: np.ndarray | None = None,
) -> Column:
    """`codes` are the values that stand for missing. `weight` decides which levels are common enough to name."""
    chunks = array.chunks or [pa.nulls(0)]
    if len(chunks) > 1 and not field.is_text:  # each chunk of text has a dictionary of its own
        chunks = [pa.concat_arrays(chunks)]
    weights = [None] * len(chunks) if weight is None else np.split(weight, np.cumsum(list(map(len, chunks))))
    column = Column.concat([_chunk_column(chunk, field, with_names, own) for chunk, own in zip(chunks, weights)])
    if codes is None:
        return column
    return Column(column.values, column.valid & ~np.isin(column.values, codes), column.n_infinite, column.names)


def typed(value: Any, field: Field) -> pa.Scalar | None:
    """A value that a user typed, in the column's type; None if the column cannot hold it."""
    try:
        if field.is_text:
            return pa.scalar(value.decode() if isinstance(value, bytes) else str(value), field.type)
        if field.spelling and str(value).lower() in (words := [word.lower() for word in field.spelling]):
            return pa.scalar(bool(words.index(str(value).lower())))
        if field.parser and isinstance(value, str):
            return field.parser(pa.chunked_array([[value]]))[0]
        scalar = pa.scalar(value)
        if isinstance(value, str) and types.is_timestamp(field.type) and field.type.tz and not _has_zone(value):
            return pc.assume_timezone(scalar.cast(pa.timestamp(field.type.unit)), field.type.tz)
        if (
            types.is_timestamp(scalar.type)
            and types.is_date(field.type)
            and pc.floor_temporal(scalar, 1, "day") != scalar
        ):
            return None  # Arrow would drop the time of day
        return scalar.cast(field.type, safe=not types.is_floating(field.type))
    except (pa.ArrowException, OverflowError, DistselError):
        return None


def _has_zone(time: str) -> bool:
    return any(mark in time[10:] for mark in "Z+-")


def missing_codes(values: Sequence[Any], field: Field) -> np.ndarray | None:
    """The values that stand for missing, as this column would hold them; None if it can hold none of them."""
    if field.kind == "unsupported" or types.is_null(field.type):
        return None
    # Arrow would turn any number into true, or into a day
    fitting = [value for value in values if field.kind not in ("boolean", "datetime") or not is_number(value)]
    scalars = [scalar for value in fitting if (scalar := typed(value, field)) is not None and scalar.is_valid]
    return to_column(pa.chunked_array([pa.array(scalars, field.type)]), field).values if scalars else None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def value_names(keys: np.ndarray, field: Field, names: Mapping[int, str]) -> list[Any]:
    """What users call the values with these order keys."""
    if field.is_text or not len(keys):
        return [names.get(key) for key in keys.tolist()]
    values = pa.array(values_of(np.ascontiguousarray(keys), field.held_as))
    if field.spelling:
        return [field.spelling[int(value)] for value in values.to_pylist()]
    if types.is_temporal(field.type):
        return list(map(str, values.cast(f"int{field.type.bit_width}").view(field.type).to_pylist()))
    return values.cast(field.type).to_pylist()
