"""The pass that gathers the co-moments for linear steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..data.blocks import Block, column_bytes
from ..data.context import RowContext
from ..errors import require
from ..stats.linear.gram import Encoding, Gram, products, reencoded
from ..stats.states.base import Context, Need
from .dataset import Dataset, Read, merge_tallied
from .executor.graph import merged
from .executor.sizing import chunks, shared_out
from .file_cache import OTHER_COLUMNS, FileCache, Tally, assumptions_of, column_keys, on_its_own

MOST_ENCODED_COLUMNS = 10_000
OTHER_LEVELS = "other levels of a category are now the commonest"


def _needs(by_fold: bool) -> list[Need]:
    return [Context.FOLD, Context.Y] if by_fold else []


def _multiply_all(
    context: RowContext, blocks: Sequence[Block], names: Sequence[str], encodings: Sequence[Encoding], by_fold: bool
) -> np.ndarray:
    size = sum(encoding.width for encoding in encodings) + 2
    sums = np.zeros(((context.folds.splits.n_folds if by_fold else 1) + 1, size, size))
    for _, batch, rows in context.walk(blocks, names, len(names), _needs(by_fold)):
        columns = [column for some in chunks(names, 8) for column in batch.columns(some).values()]
        products(columns, encodings, rows, sums)
        del columns  # before the next ones are read
    return sums


def _of_file(
    context: RowContext,
    block: Block,
    names: Sequence[str],
    encodings: Sequence[Encoding],
    by_fold: bool,
    files: FileCache,
    tally: Tally,
) -> np.ndarray:
    """The cache keeps a number's gaps as a column of their own, so that any later mean and median can be applied."""
    file = block.spans[0].file
    own, block, placement = on_its_own(context, block)
    keys = column_keys(context, names)
    stored = [each if each.levels is not None else replace(each, fill=0.0, gaps=each.filled) for each in encodings]
    converted: list[np.ndarray | None] = []

    def compute() -> tuple[list[str], list[Encoding], np.ndarray]:
        converted.clear()
        return keys, stored, _multiply_all(own, [block], names, stored, by_fold)

    def lacks(entry: tuple[list[str], list[Encoding], np.ndarray]) -> str | None:
        if entry[0] != keys:
            return OTHER_COLUMNS
        converted.append(reencoded(entry[2], entry[1], encodings))
        return OTHER_LEVELS if converted[0] is None else None

    entry = files.cached(
        file, ["gram", by_fold], assumptions_of(own, file, _needs(by_fold), files.where), compute, tally, lacks
    )
    sums = converted[0] if converted else reencoded(entry[2], entry[1], encodings)
    assert sums is not None
    if placement.fold is None or not by_fold:
        return sums
    by_period = np.zeros((placement.n_folds + 1, *sums.shape[1:]))
    by_period[[placement.fold, -1]] = sums
    return by_period


def _multiply_files(
    context: RowContext,
    blocks: Sequence[Block],
    names: Sequence[str],
    encodings: Sequence[Encoding],
    by_fold: bool,
    files: FileCache,
) -> tuple[np.ndarray, Tally]:
    tally = Tally()
    total = _multiply_all(context, [block for block in blocks if block.held_out], names, encodings, by_fold)
    for block in blocks:
        if not block.held_out:
            total += _of_file(context, block, names, encodings, by_fold, files, tally)
    return total, tally


def _check_size(dataset: Dataset, names: Sequence[str], size: int, by_fold: bool) -> None:
    require(
        size <= MOST_ENCODED_COLUMNS,
        f"Linear steps take at most {MOST_ENCODED_COLUMNS:,} columns, counting each level of a category, and this has "
        f"{size:,}; put a step such as KeepBest first.",
    )
    context = dataset.context
    matrices = 3 * 8 * size**2 * ((context.folds.splits.n_folds if by_fold else 1) + 1)
    rows = len(names) * column_bytes(dataset.blocks, [context.catalog.fields[name] for name in names])
    dataset.runner.require_room(
        matrices + rows, f"The co-moments of {size:,} columns", "put a step such as KeepBest first"
    )


def gram_reads(dataset: Dataset, names: Sequence[str], by_fold: bool) -> list[Read]:
    blocks = [*dataset.blocks, *(dataset.held_out if by_fold else ())]
    return [Read(run, names, None) for run in shared_out(blocks, len(names), dataset.runner.threads)]


def gram(dataset: Dataset, names: Sequence[str], encodings: Sequence[Encoding], by_fold: bool) -> Gram:
    """One pass over every row. Only `by_fold` does it keep the folds apart and multiply by the target."""
    runner, reads = dataset.runner, gram_reads(dataset, names, by_fold)
    given: dict[str, Any] = {"names": names, "encodings": encodings, "by_fold": by_fold}

    def compute() -> np.ndarray:
        _check_size(dataset, names, sum(encoding.width for encoding in encodings), by_fold)
        if dataset.files is None:
            steps = [dataset.task(partial(_multiply_all, **given), read) for read in reads]
            return runner.run("Multiplying columns", [merged(steps, sum)], steps)[0]
        steps = [dataset.task(partial(_multiply_files, files=dataset.files, **given), read, None) for read in reads]
        total = merged(steps, partial(merge_tallied, merge=partial(reduce, np.add)))
        return dataset.counted(runner.run("Multiplying columns", [total], steps)[0])

    own = dataset.context.folds.splits.own if by_fold else np.ones(1, bool)
    return Gram.of(runner.cached(["gram", given], compute), encodings, own)
