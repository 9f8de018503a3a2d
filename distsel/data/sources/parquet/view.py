"""How a table sees one of its files: some columns under other names, and some rows deleted."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from .reader import Leaves

FIELD_ID = b"PARQUET:field_id"


def packed_positions(positions: np.ndarray) -> bytes:
    """Small enough to travel with each task."""
    if not len(positions):
        return b""
    marked = np.zeros(positions.max() + 1, bool)
    marked[positions] = True
    return zlib.compress(np.packbits(marked).tobytes())


@dataclass(frozen=True)
class View:
    deleted: bytes = b""  # from `packed_positions`
    renamed: Mapping[str, str | None] = field(default_factory=dict)  # by stored name; None if the table dropped it
    reshaped: frozenset[str] = frozenset()  # nested columns whose inner fields now have other names

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.deleted + repr(self.renamed).encode()).hexdigest()

    def live_rows(self, n_stored: int) -> np.ndarray:
        return np.unpackbits(np.frombuffer(zlib.decompress(self.deleted), np.uint8), count=n_stored) == 0

    def named(self, leaves: Leaves) -> Leaves:
        if not self.renamed:
            return leaves
        return {name: own for stored, own in leaves.items() if (name := self.renamed.get(stored, stored)) is not None}


AS_STORED = View()


def _inner_names(nested: pa.DataType) -> set[str]:
    fields = [nested.field(at) for at in range(nested.num_fields)]
    own = {each.name for each in fields} if pa.types.is_struct(nested) else set()
    if pa.types.is_map(nested):  # writers differ on what they call its entries
        return _inner_names(nested.key_type) | _inner_names(nested.item_type)
    return own.union(*(_inner_names(each.type) for each in fields))


@dataclass(frozen=True)
class Naming:
    """Which of a table's columns a stored one is: by its id where both have ids, and else by its stored name."""

    schema: pa.Schema
    by_id: Mapping[int, str]
    by_name: Mapping[str, str]

    def _name_of(self, stored: pa.Field) -> str | None:
        number = (stored.metadata or {}).get(FIELD_ID)
        return self.by_id.get(int(number)) if number and self.by_id else self.by_name.get(stored.name)

    def view_of(self, stored: pa.Schema) -> View:
        names = {each.name: self._name_of(each) for each in stored}
        view = View(renamed={old: new for old, new in names.items() if old != new})
        nested = ((names[each.name], each.type) for each in stored if each.type.num_fields and names[each.name])
        reshaped = (name for name, own in nested if _inner_names(own) - _inner_names(self.schema.field(name).type))
        return replace(view, reshaped=frozenset(map(str, reshaped)))
