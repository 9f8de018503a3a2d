"""What every kind of source comes down to: fields, and pieces that each read a run of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from ..schema import Field

# Applies a function to each item, wherever the engine runs its tasks.
Mapper = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]


def rows_to_join(n_rows: int, n_columns: int, most: int) -> int:
    """How many rows to read as one. A short table that is wide still needs several runs, or one core would read it."""
    return min(max(n_rows // 8, (1 << 22) // max(n_columns, 1)), most)


@dataclass
class Opened:
    """A task's own store of open files, and of where their columns are."""

    readers: dict[Any, Any] = field(default_factory=dict)
    leaves: dict[str, Mapping[str, Sequence[int]]] = field(default_factory=dict)


class Piece(Protocol):
    """A run of stored rows. A column that it lacks is left out of the tables that it returns."""

    @property
    def n_rows(self) -> int: ...

    @property
    def remote(self) -> bool:
        """Whether each read is a request over a network."""

    def read(self, names: Sequence[str], opened: Opened) -> pa.Table: ...

    def stream(self, names: Sequence[str], batch_rows: int, opened: Opened) -> Iterator[pa.Table]: ...

    def projected(self, names: Iterable[str]) -> Piece:
        """What a task must be sent in order to read these columns."""


class Fragment(NamedTuple):
    """One file of the data, within which folds and samples are drawn. A frame is one too."""

    name: str
    n_rows: int
    version: str = ""  # under which a cache keeps its states; empty unless it is read in place and is known again


@dataclass(frozen=True)
class Source:
    name: str
    fields: dict[str, Field]
    pieces: Sequence[Piece]
    fragments: Sequence[Fragment]  # which hold the same rows as the pieces, in the same order
    fingerprint: str
    index_columns: tuple[str, ...] = ()
    assumed: dict[str, Any] = field(default_factory=dict)
    n_bytes: int = 0
    partitions: frozenset[str] = frozenset()  # the columns by which `where` has chosen the files
    unread: frozenset[str] = frozenset()  # left out of a temporary copy, because the options rule them out

    @property
    def n_rows(self) -> int:
        return sum(fragment.n_rows for fragment in self.fragments)

    @property
    def lasting(self) -> bool:
        """Whether the fingerprint comes from files, so that a later run can find the same one."""
        return bool(self.fingerprint)
