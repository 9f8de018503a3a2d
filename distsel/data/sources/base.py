"""What every kind of source comes down to: fields, and pieces that each read a run of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from ..remote.requests import Range
from ..schema import Field
from .opened import Opened

# Applies a function to each item, wherever the engine runs its tasks.
Mapper = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]
# Which row groups can hold a row that counts, from the bounds of some columns as a footer gives them.
MayMatch = Callable[[Mapping[str, pa.Array]], np.ndarray]

FEWEST_RUNS = 8
RUN_CELLS = 1 << 22


def rows_to_join(n_rows: int, n_columns: int, most: int, n_runs: int) -> int:
    """How many rows to read as one. A short table that is wide still needs several runs, or one core would read it."""
    fewest_cells = max(RUN_CELLS * FEWEST_RUNS // n_runs, RUN_CELLS // 4)
    return min(max(n_rows // n_runs, fewest_cells // max(n_columns, 1)), most)


class Piece(Protocol):
    """A run of stored rows. A column that it lacks is left out of the tables that it returns."""

    @property
    def n_rows(self) -> int: ...

    @property
    def remote(self) -> bool:
        """Whether each read is a request over a network."""

    def announce(self, opened: Opened) -> None:
        """Start any request that `chunks` would wait for."""

    def chunks(self, names: Sequence[str], opened: Opened) -> dict[str, list[Range]]:
        """Where in its file each of these columns is stored."""

    def read(self, names: Sequence[str], opened: Opened) -> pa.Table: ...

    def stream(self, names: Sequence[str], batch_rows: int, opened: Opened) -> Iterator[pa.Table]: ...

    def projected(self, names: Iterable[str]) -> Piece:
        """What a task must be sent in order to read these columns."""


class Fragment(NamedTuple):
    """One file of the data, within which folds and samples are drawn. A frame is one too."""

    name: str
    n_rows: int
    version: str = ""  # under which a cache keeps its states; empty unless it is read in place and is known again


Cut = tuple[Sequence[Piece], Sequence[Fragment]]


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
    widths: Mapping[str, int] = field(default_factory=dict)  # the bytes of a cell, in columns where they are many
    snapshot: Mapping[str, Any] | None = None  # of a table format
    cut: Callable[[MayMatch | None, int], Cut] | None = None  # the row groups that may match, for so many runs

    @property
    def n_rows(self) -> int:
        return sum(fragment.n_rows for fragment in self.fragments)

    @property
    def lasting(self) -> bool:
        """Whether the fingerprint comes from files, so that a later run can find the same one."""
        return bool(self.fingerprint)
