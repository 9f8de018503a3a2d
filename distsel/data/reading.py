"""Rows inside a task: one type for each column, `where` applied, codes turned into gaps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ..errors import DistselError, few, require
from ..stats.column import Column
from .convert import to_column
from .derived import Derived, Origin
from .filter import Where
from .schema import Field, conform


@dataclass(frozen=True)
class Catalog:
    """What tasks share about the columns."""

    fields: dict[str, Field]
    where: Where = field(default_factory=Where)
    codes: dict[str, np.ndarray] = field(default_factory=dict)  # the values that stand for missing
    derived: dict[str, Derived] = field(default_factory=dict)
    unread: frozenset[str] = frozenset()
    weights: str | None = None  # the column in which a zero leaves a row out
    widths: Mapping[str, int] = field(default_factory=dict)  # the bytes of a cell, in columns where they are many

    @property
    def filters(self) -> list[str]:
        """The columns that decide which rows count."""
        return [*self.where.columns, *filter(None, [self.weights])]

    def source_of(self, name: str) -> str:
        return self.derived[name].source if name in self.derived else name

    def stored(self, names: Iterable[str]) -> list[str]:
        """The columns to read for the sake of these."""
        stored = list(dict.fromkeys([*map(self.source_of, names), *self.filters]))
        unread = [name for name in stored if name in self.unread]
        require(not unread, f"This needs {few(unread)}, which columns or exclude left unread; take them in.")
        return stored

    def projected(self, names: Sequence[str]) -> Catalog:
        used = [*names, *self.stored(names)]
        return Catalog(
            {name: self.fields[name] for name in used},
            self.where,
            {name: self.codes[name] for name in used if name in self.codes},
            {name: self.derived[name] for name in used if name in self.derived},
            weights=self.weights,
            widths={name: self.widths[name] for name in used if name in self.widths},
        )


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, whose columns are decoded when asked for."""

    catalog: Catalog
    fetch: Callable[[Sequence[str]], list[tuple[pa.Table, int]]]
    kept: np.ndarray | None  # the positions of the stored rows that count; None for all
    n_rows: int
    n_stored: int
    _last_origin: dict[str, Origin] = field(default_factory=dict, init=False)

    def only(self, positions: np.ndarray) -> Batch:
        kept = positions if self.kept is None else self.kept[positions]
        return replace(self, kept=kept, n_rows=len(positions))

    def matches(self) -> np.ndarray:
        where = self.catalog.where
        matches = where.mask(self.arrays(where.columns), self.catalog.fields, self.catalog.codes, self.n_rows)
        if (name := self.catalog.weights) is None:
            return matches
        weights = self.column(name)
        require(
            weights.valid[matches].all(), f"The weights column {name!r} has missing or infinite values; fill them in."
        )
        require((weights.values[matches] >= 0).all(), f"The weights column {name!r} has negative values; correct them.")
        return matches & (weights.values > 0)

    def matching(self, mask: np.ndarray) -> Batch:
        return self if mask.all() else self.only(np.flatnonzero(mask))

    def arrays(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        catalog = self.catalog
        stored = list(dict.fromkeys(map(catalog.source_of, names)))
        tables = self.fetch(stored)
        arrays = {name: _joined(name, tables, catalog.fields[name]) for name in stored}
        if self.kept is not None:
            arrays = {name: array.take(self.kept) for name, array in arrays.items()}
        return {
            name: arrays[name] if name in arrays else catalog.derived[name].compute(arrays[catalog.source_of(name)])
            for name in names
        }

    def columns(
        self, names: Sequence[str], with_names: bool = False, weight: np.ndarray | None = None
    ) -> dict[str, Column]:
        fields, codes, derived = self.catalog.fields, self.catalog.codes, self.catalog.derived
        arrays = self.arrays([name for name in names if name not in derived])
        return {
            name: to_column(arrays[name], fields[name], codes.get(name), with_names, weight)
            if name in arrays
            else derived[name].column(self._origin(derived[name]))
            for name in names
        }

    def column(self, name: str) -> Column:
        return self.columns([name])[name]

    def _origin(self, derived: Derived) -> Origin:
        """Columns with one source are neighbours, so the last source is kept."""
        if derived.source not in self._last_origin:
            self._last_origin.clear()
            self._last_origin[derived.source] = derived.origin(self.arrays([derived.source])[derived.source])
        return self._last_origin[derived.source]


def _joined(name: str, tables: Sequence[tuple[pa.Table, int]], field: Field) -> pa.ChunkedArray:
    parts = []
    for table, n_rows in tables:
        try:
            parts.append(conform(table.column(name), field))
        except KeyError:
            parts.append(pa.chunked_array([pa.nulls(n_rows, field.type)]))
        except pa.ArrowInvalid as error:
            raise DistselError(
                f"Column {name!r} does not fit one type ({error}); write it as {field.type}, or name it in categorical."
            ) from None
    if len(parts) == 1:
        return parts[0]
    if field.is_text and any(part.type != parts[0].type for part in parts):
        parts = [part.cast(field.type) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
