"""How work is cut into tasks: enough to fill the workers, each short enough to be worth redoing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ...data.blocks import Block

Item = TypeVar("Item")

FEWEST_CELLS = 1 << 20
MOST_CELLS = 1 << 27
TASKS_PER_THREAD = 2


def task_count(cells: int, threads: int, effort: int = 1) -> int:
    """`effort` is the cost of a cell, as a multiple of reading it."""
    needed = math.ceil(cells / MOST_CELLS)
    if needed > 4 * threads:  # the same tasks on a cluster of any size, so that a cache can resume them
        return needed
    filling = min(effort * cells // FEWEST_CELLS, TASKS_PER_THREAD * threads)
    return max(1, filling, math.ceil(needed / threads) * threads if needed > 1 else 1)


def tasks_per_run(cells: int, n_runs: int, threads: int) -> float:
    """A row group cannot be entered in the middle, so a few of them fill the threads only if their columns are cut."""
    return min(task_count(cells, threads), threads) / n_runs


def chunks(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def even_chunks(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    count = min(count, len(items))
    return [items[len(items) * index // count : len(items) * (index + 1) // count] for index in range(count)]


def runs_of(blocks: Sequence[Block], count: int) -> list[Sequence[Block]]:
    """Up to `count` runs of consecutive blocks, with about as many rows in each."""
    sizes = np.array([block.n_rows for block in blocks])
    run = (np.cumsum(sizes) - sizes / 2) * count // max(sizes.sum(), 1)
    starts = np.flatnonzero(np.diff(run, prepend=-1)).tolist()
    return [blocks[start:stop] for start, stop in zip(starts, [*starts[1:], len(blocks)])]


def shared_out(blocks: Sequence[Block], n_columns: int, threads: int, effort: int = 1) -> list[Sequence[Block]]:
    """The runs of blocks for a pass over so many columns: one for each task."""
    return runs_of(blocks, task_count(n_columns * sum(block.n_rows for block in blocks), threads, effort))
