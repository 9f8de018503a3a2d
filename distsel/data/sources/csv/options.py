"""The `csv` keyword."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ....errors import DistselError, require, unknown
from ....options import is_count

NAMED_CHARACTERS = {"tab": "\t", "\\t": "\t", "space": " ", "none": "", False: ""}


@dataclass(frozen=True)
class CsvOptions:
    """None leaves a setting to be worked out from the file. An empty quote or escape means that there is none."""

    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    header_rows: int | None = None
    names: tuple[str, ...] | None = None
    skip_rows: int | None = None
    day_first: bool | None = None

    @staticmethod
    def of(given: Mapping[str, Any] | None) -> CsvOptions:
        require(isinstance(given, Mapping | None), f"csv takes a dict such as {{'delimiter': ';'}}, not {given!r}.")
        options = CsvOptions(**{name: _checked(name, value) for name, value in (given or {}).items()})
        try:
            codecs.lookup(options.encoding)
        except LookupError:
            raise DistselError(f"There is no encoding {options.encoding!r}; try 'cp1252' or 'utf-16'.") from None
        return options


def _checked(name: str, value: Any) -> Any:
    """A setting in its own type, which the command line gives as text."""
    if name not in CsvOptions.__annotations__:
        raise unknown("csv option", name, [field.name for field in fields(CsvOptions)])
    if value is None:  # as pandas spells it, None is no header and no quote
        return {"header": False, "quote": "", "encoding": "utf-8"}.get(name)
    if name == "names":
        return tuple(map(str, value.split(",") if isinstance(value, str) else value))
    if name in ("delimiter", "quote", "escape"):
        value = NAMED_CHARACTERS.get(value, value)
        fits = isinstance(value, str) and value.isascii() and (name == "delimiter") <= len(value) <= 1
        require(fits, f"The csv {name} must be one character, not {value!r}.")
    if name in ("skip_rows", "header_rows"):
        value = int(value) if isinstance(value, str) and value.isdecimal() else value
        require(is_count(value, name == "header_rows"), f"The csv {name} must be a count of lines, not {value!r}.")
    require(name != "decimal" or value in (".", ","), f"The csv decimal must be '.' or ',', not {value!r}.")
    require(name not in ("header", "day_first") or isinstance(value, bool), f"The csv {name} must be true or false.")
    return value
