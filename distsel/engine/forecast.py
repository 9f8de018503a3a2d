"""What a run would read, from the footers alone. It builds the real graphs, and runs none of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from ..data.context import Plan
from ..data.folds import Folds
from ..data.reading import CELL_BYTES, Block, column_bytes
from ..data.targets import TARGET_BINS, Target
from ..options import Options
from ..stats.histogram import Coding
from ..stats.rows import Splits
from ..stats.summary import Setting
from .executor.runner import Runner


class Read(NamedTuple):
    blocks: Sequence[Block]
    names: Sequence[str]


class Planned(Exception):
    """Ends the building of a pass at the point where it would run."""


@dataclass(frozen=True)
class DryRunner(Runner):
    planned: list[Read] = field(default_factory=list)

    def reads(
        self, call: Any, plan: Plan, runs: Sequence[Sequence[Block]], names: Sequence[str], cached_in: str | None = None
    ) -> list[Delayed]:
        self.planned.extend(Read(blocks, names) for blocks in runs)
        return super().reads(call, plan, runs, names, cached_in)

    def run(self, label: str, outputs: Sequence[Delayed], steps: Sequence[Delayed] = ()) -> list[Any]:
        raise Planned

    def persist(self, label: str, node: Delayed, steps: Sequence[Delayed] = ()) -> Delayed:
        raise Planned


def assumed(plan: Plan, blocks: Sequence[Block], options: Options) -> tuple[Plan, list[Block]]:
    """In place of the survey: every row matches, and a float target is a number while any other has two classes."""
    placed, n_rows = list(blocks), sum(block.n_rows for block in blocks)
    if options.target is None:
        return plan, placed
    regression = (
        options.task == "regression" if options.task else pa.types.is_floating(plan.catalog.fields[options.target].type)
    )
    n_labels, splits = TARGET_BINS if regression else 2, Splits.folds(options.cv if isinstance(options.cv, int) else 5)
    counts, coding = np.full(n_labels, n_rows // n_labels), Coding(np.zeros(0), np.zeros(0))
    target = Target(
        options.target,
        "regression" if regression else "classification",
        [] if regression else [0, 1],
        coding,
        counts,
        0,
        0.0,
    )
    strata = len(target.strata) + 1
    placed = [
        replace(block, before=np.zeros(strata, int), strata=np.full(strata, block.n_rows // (strata - 1)))
        for block in placed
    ]
    return replace(
        plan, target=target, folds=Folds(splits, "stratified"), setting=Setting(n_labels, regression, splits)
    ), placed


def tally(reads: Sequence[Read], plan: Plan, bytes_per_cell: float, bytes_per_row: int | None) -> dict[str, int]:
    """A task holds `bytes_per_row` for each of its rows or, if that is None, a row group of each of its columns."""

    def held(read: Read) -> int:
        if bytes_per_row is None:
            return len(read.names) * column_bytes(read.blocks, [plan.catalog.fields[name] for name in read.names])
        largest = max(block.n_rows for block in read.blocks)
        return max(
            bytes_per_row * sum(block.n_rows for block in read.blocks),
            min(plan.task_bytes, largest * len(read.names) * CELL_BYTES),
        )

    files = (
        len({id(getattr(piece, "file", None)) for block in read.blocks for piece in block.pieces}) for read in reads
    )
    cells = sum(len(read.names) * block.n_rows for read in reads for block in read.blocks)
    return {
        "tasks": len(reads),
        "file_opens": sum(files),
        "bytes": int(cells * bytes_per_cell),
        "memory_per_task": max(map(held, reads)),
    }
