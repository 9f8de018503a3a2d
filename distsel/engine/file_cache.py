"""States kept by file, so that a run over a window that gained or lost files reads only the new ones."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..data.blocks import Block, FileRows
from ..data.context import RowContext
from ..data.folds import Folds
from ..errors import few
from ..stats.sampling import key_of
from ..stats.states.base import Context, Need, Placement
from .cache import Cache, digest

Value = TypeVar("Value")
Assumptions = dict[str, str]  # a digest of each thing beyond its own file that a state rests on, by what to call it

NEW = "new"
OTHER_COLUMNS = "other columns or statistics are needed"
EXACT = "exact ranks cannot be merged; lower exact_rows to cache each file"
SHRUNK = "the window shrank, so that its samples need more rows of each file"
SPARE = 2  # times as many rows are kept as a sample needs today, for a window that shrinks


@dataclass
class Tally:
    """Which files were taken from the cache, and why the others were read."""

    is_new: dict[str, bool] = field(default_factory=dict)  # as the run's first look at each file found it
    read: dict[str, set[str]] = field(default_factory=lambda: collections.defaultdict(set))

    def note(self, file: FileRows, reason: str | None) -> None:
        self.is_new.setdefault(file.fragment.name, reason == NEW)
        if reason is not None:
            self.read[OTHER_COLUMNS if reason == NEW else reason].add(file.fragment.name)

    def add(self, later: Tally) -> Tally:
        self.is_new = later.is_new | self.is_new
        for reason, names in later.read.items():
            self.read[reason] |= names
        return self

    def rescans(self) -> list[str]:
        """A sentence for each cause that made a known file be read again."""
        known = {reason: sorted(name for name in names if not self.is_new[name]) for reason, names in self.read.items()}
        return [
            f"{len(names):,} cached files were read again, because {reason}: {few(names, 1)}."
            for reason, names in known.items()
            if names
        ]


def numbered_alone(block: Block) -> Block:
    """A file's block, whose rows have positions that no other file's rows have, whichever files are beside it."""
    return replace(block, start=int(key_of(block.spans[0].file.fragment.name) >> 2))


def on_its_own(context: RowContext, block: Block) -> tuple[RowContext, Block, Placement]:
    """How to read one file so that nothing depends on the others, and where what it gives then goes."""
    [span] = block.spans
    file = span.file
    placement = Placement(file.period, context.folds.splits.n_folds, file.n_sampled, file.n_widely_sampled)
    roomy = replace(file, n_sampled=SPARE * (file.n_sampled + 1), n_widely_sampled=SPARE * (file.n_widely_sampled + 1))
    block = replace(numbered_alone(block), spans=(span._replace(file=roomy),))
    return context if file.period is None else replace(context, folds=Folds.none()), block, placement


def assumptions_of(context: RowContext, file: FileRows, needs: Collection[Need], where: str) -> Assumptions:
    """`context` is the file's own."""
    target = context.target
    assumed: dict[str, Any] = {
        "where chooses other rows of them": where if file.n_rows < file.fragment.n_rows else "",
        "the scale of the weights changed": context.weights,
    }
    if target and {Context.LABEL, Context.Y, Context.FOLD}.intersection(needs):
        moved = "the bins of the target moved" if target.regression else "the classes, or the positive one, changed"
        assumed["the task changed"] = target.task
        assumed[moved] = target.coding
        if Context.Y in needs:
            assumed["the target's mean moved"] = target.origin
        if Context.FOLD in needs and context.folds.column is not None:
            assumed["the column that gives the folds changed its type"] = column_key(context, context.folds.column)
        if Context.FOLD in needs:
            assumed["the periods moved" if context.folds.method in ("time", "none") else "the folds changed"] = (
                context.folds
            )
    return {name: digest(value) for name, value in assumed.items()}


def first_change(old: Assumptions, new: Assumptions) -> str | None:
    return next((name for name in new if old.get(name) != new[name]), None)


def column_key(context: RowContext, name: str) -> str:
    """What a column is, whichever run names it."""
    catalog = context.catalog
    return repr((name, catalog.fields[catalog.source_of(name)], catalog.derived.get(name)))


def column_keys(context: RowContext, names: Iterable[str]) -> list[str]:
    return [column_key(context, name) for name in names]


@dataclass(frozen=True)
class FileCache:
    cache: Cache
    where: str  # a digest of the conditions that choose among a file's rows

    def get(self, file: FileRows, topic: Any) -> Any:
        return self.cache.get([file.fragment.version, topic])

    def put(self, file: FileRows, topic: Any, value: Any) -> None:
        self.cache.put([file.fragment.version, topic], value)

    def cached(
        self,
        file: FileRows,
        topic: Any,
        assumptions: Mapping[str, str],
        compute: Callable[[], Value],
        tally: Tally,
        lacks: Callable[[Value], str | None] = lambda _: None,
    ) -> Value:
        """The file's value for this topic, unless the assumptions differ or `lacks` says why it will not do."""
        entry = self.get(file, topic)
        reason = NEW if entry is None else first_change(entry[0], dict(assumptions)) or lacks(entry[1])
        tally.note(file, reason)
        if reason is None:
            return entry[1]
        value = compute()
        self.put(file, topic, [dict(assumptions), value])
        return value
