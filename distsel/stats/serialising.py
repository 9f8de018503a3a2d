"""The classes whose values a cache may hold. It builds no others, so an entry never runs code."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Self

CLASSES: dict[str, type[Serialisable]] = {}


class Serialisable:
    """A dataclass that is stored as its parts: numbers, text, arrays, and lists or dicts of those."""

    def __init_subclass__(cls) -> None:
        CLASSES[cls.tag()] = cls

    @classmethod
    @functools.cache
    def tag(cls) -> str:
        return f"{cls.__module__}.{cls.__qualname__}"

    def parts(self) -> list[Any]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)]  # type: ignore[arg-type]

    @classmethod
    def from_parts(cls, parts: list[Any]) -> Self:
        return cls(*parts)
