"""The two passes that summarise columns: by runs of rows, and by whole columns."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.context import Plan
from ..data.reading import BLOCK_ROWS, LARGEST_BATCH, STREAM_BYTES, Block, Reader, coalesced
from ..stats.column import Column
from ..stats.findings import Findings, better_edges, finish, needs_of
from ..stats.histogram import FINE_BINS
from ..stats.rows import Rows
from ..stats.summary import WHOLE_COLUMN_NEEDS, Need, Summary
from .executor.graph import merged
from .executor.runner import Runner
from .executor.sizing import chunks, even_chunks, runs_of, task_count

Summaries = dict[str, Summary]
Needs = Mapping[str, frozenset[Need]]
Edges = Mapping[str, np.ndarray]  # of the bins, for columns that are read again because their own were crowded
Wanted = Mapping[str, Collection[str]]  # the statistics to compute, by column
Found = dict[str, dict[str, Findings]]  # their outputs, by column and statistic

RETRY = "retry"
FOR_RETRY: tuple[Need] = ("glimpse",)
CELLS_IN_CACHE = 1 << 18  # reading few columns at a time keeps them in the processor's cache
WHOLE_COLUMN_BYTES = 40  # for each row: a value as read and as sorted, its label, its fold and the target


def merge_summaries(a: Summaries, b: Summaries) -> Summaries:
    return a | {name: a[name].merge(summary) if name in a else summary for name, summary in b.items()}


def findings_folder(exact: bool) -> str:
    """Where a cache keeps finished statistics, which any later run can use however its tasks are cut."""
    return "exact" if exact else "binned"


def _joint(needs: Needs) -> frozenset[Need]:
    return frozenset().union(*needs.values())


def _categorical(plan: Plan, name: str) -> bool:
    return plan.catalog.fields[name].kind == "categorical"


def _summary(
    plan: Plan, name: str, column: Column, rows: Rows, needs: Needs, held_out: bool, edges: np.ndarray | None
) -> Summary:
    categorical = _categorical(plan, name)
    if not held_out:
        return Summary.build(column, rows, needs[name], plan.setting, categorical, edges)
    scored = needs[name] & ({"order", "folds", "sums"} if categorical else {"lines", "folds"})
    return Summary.build(column, rows, scored, plan.setting, categorical)._replace(n_rows=0, n_valid=0, n_infinite=0)


def _read_rows(plan: Plan, blocks: Sequence[Block], needs: Needs, edges: Edges) -> Summaries:
    reader, joint, found = plan.reader(), _joint(needs), Summaries()
    for block in blocks:
        names = [name for name in needs if "folds" in needs[name] or not block.held_out]
        at_once = columns_at_once(plan, block.n_rows, [block])
        for batch, rows in plan.walk(reader, block, names, at_once, joint):
            for group in chunks(names, at_once):
                for name, column in batch.columns(group, "names" in joint).items():
                    summary = _summary(plan, name, column, rows, needs, block.held_out, edges.get(name))
                    found[name] = found[name].merge(summary) if name in found else summary
    return found


def columns_at_once(plan: Plan, n_rows: int, blocks: Sequence[Block]) -> int:
    """Few, unless each read has a cost of its own: a request to an object store, or many files to open."""
    costly = any(len(block.pieces) > 8 or block.pieces[0].remote for block in blocks) or len(blocks) > 64
    cells = plan.task_bytes // 16 if costly else CELLS_IN_CACHE * (8 if n_rows > BLOCK_ROWS or len(blocks) > 1 else 1)
    return max(1, min(cells, plan.task_bytes // 16) // n_rows)


def _finish(plan: Plan, summaries: Summaries, wanted: Wanted) -> Found:
    fields = plan.catalog.fields
    return {name: finish(summary, fields[name].kind, wanted[name], plan.setting) for name, summary in summaries.items()}


def _whole_columns(
    reader: Reader, blocks: Sequence[Block], names: Sequence[str], with_names: bool
) -> dict[str, list[Column]]:
    parts: dict[str, list[Column]] = {name: [] for name in names}
    for block in blocks:
        for batch in reader.batches(block, names, len(names)):
            for name, column in batch.columns(names, with_names).items() if batch.n_rows else ():
                parts[name].append(column)
    return parts


def _read_columns(plan: Plan, blocks: Sequence[Block], needs: Needs, wanted: Wanted) -> Found:
    reader, joint, found = plan.reader(), _joint(needs), Found()
    own, held_out = [block for block in blocks if not block.held_out], [block for block in blocks if block.held_out]
    rows = Rows.concat([run for block in own for _, run in plan.walk(reader, block, [], 1, joint)])
    for group in chunks(list(needs), columns_at_once(plan, len(rows), own)):
        parts = _whole_columns(reader, own, group, "names" in joint)
        scored = _read_rows(plan, held_out, {name: needs[name] for name in group}, {}) if held_out else {}
        for name in group:
            summary = Summary.of_whole(parts.pop(name), rows, needs[name], plan.setting, _categorical(plan, name))
            found |= _finish(plan, {name: summary.merge(scored[name]) if name in scored else summary}, wanted)
            del summary  # or it would outlive the next column's sort
    return found


def _finish_or_retry(summaries: Summaries, plan: Plan, wanted: Wanted, retry: bool) -> Found:
    edges = {
        name: better_edges(summary) for name, summary in summaries.items() if retry and not _categorical(plan, name)
    }
    crowded = {name: {RETRY: {"edges": each}} for name, each in edges.items() if each is not None}
    return (
        _finish(plan, {name: summary for name, summary in summaries.items() if name not in crowded}, wanted) | crowded
    )


def summarise_rows(
    runner: Runner, plan: Plan, runs: Sequence[Sequence[Block]], needs: Needs, edges: Edges
) -> tuple[Delayed, list[Delayed]]:
    """The row pass for one group of columns: the node of their merged summaries, and the tasks that read."""
    own = {name: edges[name] for name in needs if name in edges}
    steps = runner.reads(partial(_read_rows, needs=needs, edges=own), plan, runs, list(needs))
    return merged(steps, merge_summaries), steps


def _row_pass(
    runner: Runner,
    plan: Plan,
    blocks: Sequence[Block],
    needs: Needs,
    wanted: Wanted,
    exact: bool,
    edges: Edges,
) -> tuple[list[Delayed], list[Delayed]]:
    n_tasks = task_count(len(needs) * sum(block.n_rows for block in blocks), runner.threads)
    streamed = max(piece.n_rows for block in blocks for piece in block.pieces) > LARGEST_BATCH
    state_bytes = 8 * FINE_BINS * (plan.setting.n_labels + 8) if "order" in _joint(needs) else 1 << 15
    state_bytes += 16 * plan.setting.n_paired * ("paired" in _joint(needs))
    bytes_each = max(4 * state_bytes, STREAM_BYTES * streamed)  # a merge holds the states of several tasks at once
    n_groups = max(math.ceil(n_tasks / len(blocks)), math.ceil(len(needs) * bytes_each / plan.task_bytes))
    outputs, steps, runs = [], [], runs_of(blocks, math.ceil(n_tasks / n_groups))
    for group in even_chunks(list(needs), n_groups):
        of_group = {name: needs[name].union(FOR_RETRY if "order" in needs[name] else ()) for name in group}
        summaries, reads = summarise_rows(runner, plan, runs, of_group, edges)
        given: dict[str, Any] = {"wanted": {name: wanted[name] for name in group}, "retry": not edges}
        outputs.append(
            runner.cached_task(
                _finish_or_retry,
                summaries,
                key=given,
                folder=findings_folder(exact),
                plan=plan.projected(group),
                **given,
            )
        )
        steps += reads
    return outputs, steps


def _column_pass(runner: Runner, plan: Plan, blocks: Sequence[Block], needs: Needs, wanted: Wanted) -> list[Delayed]:
    effort = 64 if "paired" in _joint(needs) else 4  # sorting costs more than reading, and neighbours far more
    n_tasks = task_count(len(needs) * sum(block.n_rows for block in blocks), runner.threads, effort)
    # dealt round by type, so that tasks cost alike
    by_type = sorted(needs, key=lambda name: str(plan.catalog.fields[name].type))
    tasks = []
    for group in (by_type[first::n_tasks] for first in range(min(n_tasks, len(needs)))):
        call = partial(
            _read_columns, needs={name: needs[name] for name in group}, wanted={name: wanted[name] for name in group}
        )
        tasks += runner.reads(call, plan, [blocks], group, cached_in=findings_folder(exact=True))
    return tasks


def summarise(runner: Runner, plan: Plan, blocks: Sequence[Block], wanted: Wanted, exact: bool) -> Found:
    """Decode each wanted column once. If `exact`, those that need an order are read whole."""
    needs = {name: needs_of(wanted[name], plan.catalog.fields[name].kind, plan.setting) for name in wanted}
    blocks = coalesced([block for block in blocks if "folds" in _joint(needs) or not block.held_out])
    whole = {name: of_column for name, of_column in needs.items() if exact and of_column & WHOLE_COLUMN_NEEDS}
    by_rows = {name: of_column for name, of_column in needs.items() if name not in whole}
    columns = _column_pass(runner, plan, blocks, whole, wanted)
    outputs, steps = _row_pass(runner, plan, blocks, by_rows, wanted, exact, {}) if by_rows else ([], [])
    results = runner.run("Reading columns", [*columns, *outputs], [*columns, *steps])
    found = {name: each for result in results for name, each in result.items()}
    if edges := {name: each[RETRY]["edges"] for name, each in found.items() if RETRY in each}:
        outputs, steps = _row_pass(runner, plan, blocks, {name: needs[name] for name in edges}, wanted, exact, edges)
        for result in runner.run("Reading crowded columns again", outputs, steps):
            found |= result
    return found
