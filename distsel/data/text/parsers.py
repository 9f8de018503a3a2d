"""How a column that is stored as one type is read as another, the same while selecting, in `apply` and `transform`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DistselError, few, require
from ...options import Options
from ..schema import TEXT, Field, field_of
from .cells import GAP, READERS, Rule, typed_cells
from .decisions import refuse_doubts

TYPES = {"number": pa.float64(), "boolean": pa.bool_(), "date": pa.timestamp("us"), "text": TEXT}
TIME = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Cells:
    """Reads text as a CSV file's cells are read, by a rule whose kind is settled."""

    name: str
    rule: Rule

    @property
    def type(self) -> pa.DataType:
        return TYPES[str(self.rule.kind)]

    def __call__(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        values, seen = typed_cells(texts.cast(TEXT), self.rule)
        refuse_doubts({self.name: [seen]}, {self.name: self.rule})
        require(
            seen.kind in (self.rule.kind, "empty", "dashes"),
            f"Column {self.name!r} held {self.rule.kind}s, but now has {few(texts.drop_null()[:3].to_pylist())}; "
            "write it as it was.",
        )
        values = values.cast(self.type, safe=False)
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


@dataclass(frozen=True)
class IsoTimes:
    """Reads ISO 8601 of any precision, from 2026-01 to times with an offset."""

    name: str
    missing: Sequence[str]

    def __call__(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        coded = texts.cast(TEXT).dictionary_encode().combine_chunks()
        written = pd.Series(pc.utf8_trim_whitespace(coded.dictionary).to_pylist(), dtype=object)
        times = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
        strays = [text for text in written[times.isna()] if not GAP.fullmatch(text) and text not in self.missing]
        if strays:
            raise DistselError(
                f"The time column {self.name!r} holds {few(strays)}; write its times as in 2026-01-31, or as numbers."
            )
        return pa.chunked_array([pa.array(times).cast(TIME, safe=False).take(coded.indices)])


def as_time(name: str, field: Field, missing: Sequence[str]) -> Field:
    if field.numerals:
        return replace(field_of(pa.float64()), stored=field.stored)
    return replace(field_of(TIME), stored=field.stored, parser=IsoTimes(name, missing))


def parsed(name: str, rule: Rule) -> Field:
    """The field of text that is read by this rule."""
    parser = Cells(name, rule)
    return replace(field_of(parser.type), parser=parser)


def rules_in(assumed: Mapping[str, Any], options: Options) -> dict[str, Rule]:
    """How a result says that its text was read."""
    rules = {}
    for name, kind in assumed.get("types", {}).items():
        day = assumed["date_formats"].get(name)
        if kind in (*READERS, "text"):
            rules[name] = Rule(
                kind,
                assumed["decimal"],
                day_first=day and day.startswith("%d"),
                na_is_level=name in assumed.get("na_is_level", ()),
                missing=options.missing_words(name),
            )
    return rules
