"""The pass that gathers the co-moments for linear steps."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..data.context import Plan
from ..data.reading import Block, column_bytes
from ..errors import require
from ..stats.findings import Findings
from ..stats.linear.gram import Encoding, Gram, products
from ..stats.summary import Need
from .executor.graph import merged
from .executor.runner import Runner
from .executor.sizing import chunks, shared_out

MOST_ENCODED_COLUMNS = 10_000
LINEAR_STATISTICS = ("moments", "median", "levels")


def encoding_of(found: Findings, n_rows: int, categorical: bool) -> Encoding:
    """From a column's counts and LINEAR_STATISTICS."""
    if categorical:
        named = sum(size for _, _, size in found["_levels"])
        levels = tuple(key for _, key, _ in found["_levels"])
        return Encoding(levels=levels, pooled=named + found["n_missing"] < n_rows, gaps=found["n_missing"] > 0)
    origin, mean, variance = found["_centre"], found["mean"], found["variance"]
    if found["_one_value"]:
        return Encoding(origin)
    zero_or_one = (found["min"], found["max"]) == (0, 1) and abs(variance - mean * (1 - mean)) < 1e-12
    return Encoding(origin, found["_median"] - origin, standardised=not zero_or_one)


def _multiply_all(
    plan: Plan,
    blocks: Sequence[Block],
    names: Sequence[str],
    encodings: Sequence[Encoding],
    needs: list[Need],
    n_folds: int,
) -> np.ndarray:
    size = sum(encoding.width for encoding in encodings) + 2
    sums, reader = np.zeros((n_folds + 1, size, size)), plan.reader()
    for block in blocks:
        for batch, rows in plan.walk(reader, block, names, len(names), needs):
            products(
                [column for some in chunks(names, 8) for column in batch.columns(some).values()], encodings, rows, sums
            )
    return sums


def check_linear(
    runner: Runner, plan: Plan, blocks: Sequence[Block], names: Sequence[str], size: int, by_fold: bool
) -> None:
    require(
        size <= MOST_ENCODED_COLUMNS,
        f"Linear steps take at most {MOST_ENCODED_COLUMNS:,} columns, counting each level of a category, and this has "
        f"{size:,}; put a step such as KeepBest first.",
    )
    matrices = 3 * 8 * size**2 * ((plan.folds.splits.n_folds if by_fold else 1) + 1)
    rows = len(names) * column_bytes(blocks, [plan.catalog.fields[name] for name in names])
    runner.require_room(matrices + rows, f"The co-moments of {size:,} columns", "put a step such as KeepBest first")


def gram(
    runner: Runner,
    plan: Plan,
    blocks: Sequence[Block],
    names: Sequence[str],
    encodings: Sequence[Encoding],
    by_fold: bool,
) -> Gram:
    """One pass over every row. Only `by_fold` does it keep the parts apart and multiply by the target."""
    check_linear(runner, plan, blocks, names, sum(encoding.width for encoding in encodings), by_fold)
    blocks = [block for block in blocks if by_fold or not block.held_out]
    own = plan.folds.splits.own if by_fold else np.ones(1, bool)
    needs: list[Need] = ["folds", "lines"] if by_fold else []
    multiply = partial(_multiply_all, names=names, encodings=encodings, needs=needs, n_folds=len(own))
    steps = runner.reads(multiply, plan, shared_out(blocks, len(names), runner.threads), names)
    return Gram.of(runner.run("Multiplying columns", [merged(steps, operator.add)], steps)[0], encodings, own)
