"""A dataset that is open: what the survey found, and the means to read it. Passes take one, and change nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from dask.delayed import Delayed

from ..data.blocks import Block
from ..data.context import RowContext
from ..data.derived import Derived
from ..data.inputs import Inputs
from ..data.sources.base import Source
from ..options import Options
from ..stats.memory import cached_property
from .executor.runner import Runner
from .file_cache import FileCache, Tally

WHOLE_COLUMN_BYTES = 40  # for each row: a value as read and as sorted, its label, its fold and the target
WEIGHTED_BYTES = 48  # more: its weight, as read, in order and squared, and the order itself

Value = TypeVar("Value")


class Read(NamedTuple):
    """What one task of a pass decodes. A pass lists these first, so that a dry run can count them."""

    blocks: Sequence[Block]
    names: Sequence[str]
    bytes_per_row: int | None = 0  # that it holds; None if it holds a row group of each column instead
    by_columns: bool = False  # whether it reads all the rows of one column before the next


def _projected(context: RowContext, names: Sequence[str]) -> tuple[RowContext, list[str]]:
    """The context that reads these columns, and the stored columns that it decodes."""
    return context.projected(names), context.catalog.stored(context.with_roles(names))


@dataclass(frozen=True)
class Dataset:
    source: Source
    options: Options
    candidates: list[str]
    inputs: Inputs
    runner: Runner
    context: RowContext
    blocks: list[Block]
    held_out: list[Block] = field(default_factory=list)  # of the validation dataset
    files: FileCache | None = None  # if there is one, each file is one block
    tally: Tally = field(default_factory=Tally)
    warnings: tuple[str, ...] = ()
    surveyed: bool = False  # whether that took a pass
    rows_per_group: float = 1.0

    @property
    def n_rows(self) -> int:
        return sum(block.n_rows for block in self.blocks)

    @property
    def whole_column_bytes(self) -> int:
        return WHOLE_COLUMN_BYTES + WEIGHTED_BYTES * (self.options.weights is not None)

    @property
    def sortable(self) -> bool:
        """Whether rank statistics come from whole columns, and so are exact."""
        fits = self.n_rows * self.whole_column_bytes <= self.runner.thread_bytes
        return fits and self.n_rows <= self.options.exact_rows

    def with_columns(self, derived: Mapping[str, Derived]) -> Dataset:
        catalog = self.context.catalog
        fields = catalog.fields | {name: column.field for name, column in derived.items()}
        catalog = replace(catalog, fields=fields, derived=catalog.derived | dict(derived))
        runner = self.runner
        if runner.cache and derived:
            runner = replace(runner, cache=runner.cache.with_columns(derived))
        return replace(self, context=replace(self.context, catalog=catalog), runner=runner)

    @cached_property
    def _projected(self) -> Callable[[tuple[str, ...]], tuple[RowContext, list[str]]]:
        """Tasks on the same columns share one object, so that a graph holds it once."""
        return cache(partial(_projected, self.context))

    def task(self, call: partial[Any], read: Read, cached_in: str | None = "partial") -> Delayed:
        """A task that reads as `call(context, blocks)`.

        Each carries its own part of the context: Dask would send tasks that share a node to the worker that holds it.
        A cache keeps the result in its folder `cached_in`, under the rows and the call's keywords.
        """
        context, stored = self._projected(tuple(read.names))
        return self.runner.cached_task(
            call.func,
            key=[[(block.start, block.n_rows, block.held_out) for block in read.blocks], call.keywords],
            folder=cached_in,
            context=context,
            blocks=[block.projected(stored) for block in read.blocks],
            **call.keywords,
        )

    def note_rescan(self, reason: str) -> None:
        """Record that a pass reads every file, although they are cached one by one."""
        for block in self.blocks if self.files else ():
            self.tally.note(block.spans[0].file, reason)

    def counted(self, result: tuple[Value, Tally]) -> Value:
        """The result of tasks that used the cache by file, once their tally has been added to the run's."""
        self.tally.add(result[1])
        return result[0]


def merge_tallied(
    results: Sequence[tuple[Value, Tally]], merge: Callable[[Sequence[Value]], Value]
) -> tuple[Value, Tally]:
    tally = Tally()
    for _, own in results:
        tally.add(own)
    return merge([value for value, _ in results]), tally
