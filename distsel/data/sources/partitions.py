"""Hive folders, such as day=2026-10-01, as columns."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from ..schema import Field, field_of
from .files import File

NULLS = ("", "__HIVE_DEFAULT_PARTITION__", "NULL", "null", "<NA>")
NULLS_UNLESS_TEXT = ["None", "NaN", "nan", "NaT", "NA"]


def keys_in(folders: Sequence[str]) -> tuple[tuple[str, str | None], ...]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return tuple((key, None if value in NULLS else value) for key, value in pairs)


def _typed(texts: pa.Array) -> pa.Array:
    """Keys take a type only if it gives their text back, so that no zero of 007 is lost."""
    present = pc.if_else(pc.is_in(texts, pa.array(NULLS_UNLESS_TEXT)), None, texts)
    if present.null_count == len(texts):
        return texts if texts.null_count < len(texts) else pa.nulls(len(texts))
    for candidate in (pa.int64(), pa.date32(), pa.bool_(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            values = present.cast(candidate)
            written = [None if value is None else str(value).lower() for value in values.to_pylist()]
            if written == pc.utf8_lower(present).to_pylist():
                return values
    return present if _are_numerals(present) else texts


def _are_numerals(texts: pa.Array) -> bool:
    """Whether each text spells a number of its own, as 01 to 12 do, and 007 and 7 do not."""
    try:
        return len(texts.cast(pa.float64()).unique()) == len(texts.unique())
    except pa.ArrowInvalid:
        return False


def hive_keys(files: Sequence[File]) -> dict[str, pa.Array]:
    """A column for each key, with a row for each file."""
    names = dict.fromkeys(key for file in files for key, _ in file.keys)
    return {name: _typed(pa.array([dict(file.keys).get(name) for file in files], pa.string())) for name in names}


def key_field(keys: pa.Array) -> Field:
    field = field_of(keys.type)
    return replace(field, numerals=field.is_text and _are_numerals(keys))
