"""What a statistic is, and the table of them all. To add one, write a function and `register` it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from ..column import Kind
from ..serialising import Serialisable
from ..setting import Setting
from ..states.base import Need, with_context
from ..states.counts import Counts
from ..states.distribution import Distribution
from .view import ColumnView

TargetKind = Literal["two classes", "many classes", "a number"]
ANY_TARGET: tuple[TargetKind, ...] = ("two classes", "many classes", "a number")

Registered = TypeVar("Registered", bound="Statistic")


@dataclass(frozen=True)
class Statistic:
    """`finish` gives a named tuple, whose fields become columns of the table of statistics.

    `needs` lists the states and the context that it reads, or is a function of the column's kind and the setting.
    `is_exact` is for a statistic that is not as exact as the column's distribution.
    """

    name: str
    finish: Callable[[ColumnView], Any]
    needs: Collection[Need] | Callable[[Kind, Setting], Collection[Need]]
    is_exact: Callable[[ColumnView], bool] | None = None

    def needs_of(self, kind: Kind, setting: Setting) -> Collection[Need]:
        return self.needs(kind, setting) if callable(self.needs) else self.needs


@dataclass(frozen=True, kw_only=True)
class Metric(Statistic):
    """A statistic that users can name, to score and rank columns against the target."""

    outputs: tuple[str, ...]  # shown to users; the first is the score, which a threshold applies to
    targets: tuple[TargetKind, ...] = ANY_TARGET
    merit: Callable[[Any], Any] = np.positive  # of a score: larger is better
    ranked_by: str = ""  # an output that orders as the score does, but cannot underflow
    q_value: str = ""  # the output that corrects the score, a p-value, for the number of columns
    undefined: str = "too few rows with both a value and a target"


@dataclass(frozen=True)
class Finished(Serialisable):
    values: dict[str, Any]  # the fields of what `finish` gave
    exact: bool


STATISTICS: dict[str, Statistic] = {}


def register(statistic: Registered) -> Registered:
    STATISTICS[statistic.name] = statistic
    return statistic


def by_kind(categories: Collection[Need], numbers: Collection[Need]) -> Callable[[Kind, Setting], Collection[Need]]:
    return lambda kind, _: categories if kind == "categorical" else numbers


def needs_of(statistics: Iterable[Statistic], kind: Kind, setting: Setting) -> frozenset[Need]:
    return with_context([Counts, *(need for each in statistics for need in each.needs_of(kind, setting))])


def finish(column: ColumnView, statistics: Iterable[Statistic]) -> dict[str, Finished]:
    finished = {}
    for statistic in statistics:
        if statistic.is_exact:
            exact = statistic.is_exact(column)
        else:
            exact = not column.binned or Distribution not in statistic.needs_of(column.kind, column.setting)
        finished[statistic.name] = Finished(statistic.finish(column)._asdict(), exact)
    return finished
