"""The protocol of a state. Passes know this, and no particular state."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..column import Column
from ..memory import cached_property
from ..rows import Rows
from ..serialising import Serialisable
from ..setting import Setting

SMALL_CHUNK = 100_000  # rows; the shorter chunks of a whole column are joined


class Context(enum.Enum):
    """What a reading can supply besides the values. Weights always come with the rows."""

    LABEL = "label"  # `rows.label`
    Y = "y"  # `rows.y`
    FOLD = "fold"  # `rows.fold`
    TURN = "turn"  # with FOLD: `rows.turn`
    SAMPLE = "sample"  # `rows.sampled`
    LARGE_SAMPLE = "large sample"  # `rows.widely_sampled`
    NAMES = "names"  # `column.names`
    LEVEL_SUMS = "level sums"  # with Y: the distribution also sums the target by level


@dataclass(frozen=True)
class Scan:
    """How one column is being read."""

    needs: frozenset[Need]
    setting: Setting
    categorical: bool
    edges: np.ndarray | None = None  # of the bins, for a column that is read again because its own were crowded

    @cached_property
    def states(self) -> list[type[State]]:
        return sorted((need for need in self.needs if isinstance(need, type)), key=lambda state: state.tag())


class Placement(NamedTuple):
    """Where a file stands in today's dataset, which its cached states cannot know."""

    fold: int | None  # that all its rows are in, if its states were built with no axis for folds
    n_folds: int
    n_sampled: int
    n_widely_sampled: int


class State(Serialisable):
    """A frozen dataclass that summarises some rows of a column. Deriving from this registers it."""

    context: ClassVar[frozenset[Context]] = frozenset()  # what `build` reads from the rows
    wants_whole_column: ClassVar[bool] = False  # whether `of_column` is exact where merged parts are not

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Self:
        raise NotImplementedError

    def merge(self, other: Self) -> Self:
        """The state of these rows and those that follow them."""
        raise NotImplementedError

    @classmethod
    def merge_all(cls, states: Sequence[Self]) -> Self:
        return functools.reduce(cls.merge, states)

    @classmethod
    def of_column(cls, chunks: Sequence[tuple[Column, Rows]], rows: Rows, scan: Scan) -> Self:
        """From every row at once, which `rows` describes."""
        return cls.merge_all([cls.build(column, own, scan) for column, own in chunks])

    @classmethod
    def by_fold(cls, scan: Scan) -> bool:
        """Whether it keeps folds apart, and so takes the rows of a validation dataset too."""
        return False

    def placed(self, placement: Placement) -> Self:
        return self


Need = type[State] | Context
Summary = dict[str, State]  # everything that a reading leaves of one column, by each state's tag


def with_context(needs: Iterable[Need]) -> frozenset[Need]:
    listed = frozenset(needs)
    return listed.union(*(need.context for need in listed if isinstance(need, type)))


def wants_whole_column(needs: Iterable[Need]) -> bool:
    return any(isinstance(need, type) and need.wants_whole_column for need in needs)


def summarise(column: Column, rows: Rows, scan: Scan, held_out: bool = False) -> Summary:
    return {
        state.tag(): state.build(column, rows, scan) for state in scan.states if not held_out or state.by_fold(scan)
    }


def summarise_column(chunks: Sequence[Column], rows: Rows, scan: Scan) -> Summary:
    """Summarise a whole column exactly. Large chunks are not joined, which would cost a copy."""
    if len(rows) <= len(chunks) * SMALL_CHUNK:
        chunks = [Column.concat(chunks)]
    with_rows = list(zip(chunks, rows.cut(tuple(map(len, chunks)))))
    return {state.tag(): state.of_column(with_rows, rows, scan) for state in scan.states}


def merge_summaries(summaries: Sequence[Summary]) -> Summary:
    if len(summaries) == 1:
        return summaries[0]
    kinds = {tag: type(state) for summary in summaries for tag, state in summary.items()}
    return {tag: kind.merge_all([each[tag] for each in summaries if tag in each]) for tag, kind in kinds.items()}
