"""Summarises whole columns, which can be sorted, so that rank statistics are exact."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..data.blocks import Block, coalesced
from ..data.context import RowContext
from ..data.reading import Batch
from ..stats.column import Column
from ..stats.rows import Rows
from ..stats.states.base import Context, Need, Summary, merge_summaries, summarise_column
from .dataset import Dataset, Read
from .executor.sizing import chunks, even_chunks, task_count
from .scan import Needs, columns_at_once, joint, named_columns, read_rows, scan_of


def _chunks(
    batches: Iterable[Batch], names: Sequence[str], weight: np.ndarray | None, needed: frozenset[Need]
) -> dict[str, list[Column]]:
    by_name: dict[str, list[Column]] = {name: [] for name in names}
    start = 0
    for batch in batches:
        own = None if weight is None else weight[start : start + batch.n_rows]
        for name, column in named_columns(batch, own, names, needed).items() if batch.n_rows else ():
            by_name[name].append(column)
        start += batch.n_rows
    return by_name


def whole_summaries(context: RowContext, blocks: Sequence[Block], needs: Needs) -> Iterator[tuple[str, Summary]]:
    """One at a time, as each holds a sorted column."""
    reader, needed = context.reader(), joint(needs)
    own = [block for block in blocks if not block.held_out]
    held_out = [block for block in blocks if block.held_out]
    rows = Rows.concat([run for _, _, run in context.walk(own, [], 1, needed, reader=reader)])
    groups = chunks(list(needs), columns_at_once(context, len(rows), own))
    for batches, group in zip(reader.by_columns(own, groups), groups):
        columns = _chunks(batches, group, rows.weight, needed)
        scored = read_rows(context, held_out, {name: needs[name] for name in group}, {}) if held_out else {}
        for name in group:
            summaries = [summarise_column(columns.pop(name), rows, scan_of(context, name, needs, {}))]
            yield name, merge_summaries([*summaries, scored[name]] if name in scored else summaries)
            del summaries  # or it would outlive the next column's sort


def whole_column_reads(dataset: Dataset, needs: Needs) -> list[Read]:
    needed = joint(needs)
    blocks = coalesced([*dataset.blocks, *(dataset.held_out if Context.FOLD in needed else ())])
    effort = 64 if Context.LARGE_SAMPLE in needed else 4  # sorting costs more than reading, and neighbours far more
    n_tasks = task_count(len(needs) * sum(block.n_rows for block in blocks), dataset.runner.threads, effort)
    if blocks[0].pieces[0].remote:  # neighbours share their requests
        groups = even_chunks(list(needs), n_tasks)
    else:  # assigned in turn by type, so that tasks cost alike
        by_type = sorted(needs, key=lambda name: str(dataset.context.catalog.fields[name].type))
        groups = [by_type[first::n_tasks] for first in range(min(n_tasks, len(needs)))]
    return [Read(blocks, group, dataset.whole_column_bytes, by_columns=True) for group in groups]
