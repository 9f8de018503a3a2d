"""Summarises columns by runs of rows, into states that merge."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.blocks import BLOCK_ROWS, STREAM_BYTES, Block, coalesced
from ..data.context import RowContext
from ..data.reader import LARGEST_BATCH
from ..data.reading import Batch
from ..stats.column import Column
from ..stats.setting import FINE_BINS
from ..stats.states.base import Context, Need, Scan, Summary, merge_summaries, summarise, wants_whole_column
from .cache import digest
from .dataset import Dataset, Read, merge_tallied
from .executor.graph import merged, task
from .executor.sizing import chunks, even_chunks, runs_of, task_count
from .file_cache import (
    NEW,
    OTHER_COLUMNS,
    SHRUNK,
    Assumptions,
    FileCache,
    Tally,
    assumptions_of,
    column_key,
    first_change,
    on_its_own,
)

Summaries = dict[str, Summary]
Needs = Mapping[str, frozenset[Need]]
Edges = Mapping[str, np.ndarray]  # of the bins, for columns that are read again because their own were crowded

CELLS_IN_CACHE = 1 << 18  # reading few columns at a time keeps them in the processor's cache
BUCKETS = {512: 4, 4096: 32}  # by the most columns; so that a file's entries are few, and each fits in a task
MOST_BUCKETS = 512


def joint(needs: Needs) -> frozenset[Need]:
    return frozenset().union(*needs.values())


def merge_by_column(parts: Sequence[Summaries]) -> Summaries:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: merge_summaries([part[name] for part in parts if name in part]) for name in names}


def scan_of(context: RowContext, name: str, needs: Needs, edges: Edges) -> Scan:
    return Scan(needs[name], context.setting, context.catalog.fields[name].kind == "categorical", edges.get(name))


def columns_at_once(context: RowContext, n_rows: int, blocks: Sequence[Block]) -> int:
    """Few, unless each read has a cost of its own: many files to open."""
    most = context.task_bytes // 16
    costly = any(len(block.pieces) > 8 for block in blocks) or len(blocks) > 64
    in_cache = CELLS_IN_CACHE * (8 if n_rows > BLOCK_ROWS or len(blocks) > 1 else 1)
    return max(1, (most if costly else min(in_cache, most)) // n_rows)


def columns_by_block(context: RowContext, blocks: Sequence[Block]) -> int:
    """How many to read at once, for a task that takes one block after another."""
    return min((columns_at_once(context, block.n_rows, [block]) for block in blocks), default=1)


def named_columns(
    batch: Batch, weight: np.ndarray | None, names: Sequence[str], needed: frozenset[Need]
) -> dict[str, Column]:
    return batch.columns(names, True, weight) if Context.NAMES in needed else batch.columns(names)


def read_rows(context: RowContext, blocks: Sequence[Block], needs: Needs, edges: Edges) -> Summaries:
    needed = joint(needs)
    scans = {name: scan_of(context, name, needs, edges) for name in needs}
    found = Summaries()
    at_once = columns_by_block(context, blocks)
    for held_out, side in itertools.groupby(blocks, lambda block: block.held_out):
        names = [name for name in needs if Context.FOLD in needs[name] or not held_out]
        for _, batch, rows in context.walk(list(side), names, at_once, needed):
            for group in chunks(names, at_once):
                for name, column in named_columns(batch, rows.weight, group, needed).items():
                    summary = summarise(column, rows, scans[name], held_out)
                    found[name] = merge_summaries([found[name], summary]) if name in found else summary
    return found


def _state_bytes(context: RowContext, needs: frozenset[Need]) -> int:
    """About how much a column's states take."""
    per_label = 2 if context.weights else 1
    size = 8 * FINE_BINS * (per_label * context.setting.n_labels + 8) if wants_whole_column(needs) else 1 << 15
    return size + (1 << 20) * (Context.LARGE_SAMPLE in needs)


def _of_file(
    context: RowContext, block: Block, needs: Needs, keys: Mapping[str, str], files: FileCache, topic: str, tally: Tally
) -> Summaries:
    """One file's states: those that the cache has, and the others read and added to it."""
    file = block.spans[0].file
    own, block, placement = on_its_own(context, block)
    roomy = block.spans[0].file
    entry = files.get(file, topic)
    known: dict[str, Assumptions] = entry[0] if entry else {}  # by digest, as most columns share theirs
    stored: dict[str, list[Any]] = entry[1] if entry else {}
    assumed = {needed: assumptions_of(own, file, needed, files.where) for needed in set(needs.values())}
    digests = {needed: digest(assumptions) for needed, assumptions in assumed.items()}
    lacking = {}
    for name, needed in needs.items():
        if keys[name] not in stored:
            reason: str | None = NEW if entry is None else OTHER_COLUMNS
        else:
            old, n_sampled, n_widely_sampled, _ = stored[keys[name]]
            short = Context.SAMPLE in needed and n_sampled < file.n_sampled
            short |= Context.LARGE_SAMPLE in needed and n_widely_sampled < file.n_widely_sampled
            reason = first_change(known[old], assumed[needed]) or (SHRUNK if short else None)
        tally.note(file, reason)
        if reason:
            lacking[name] = needed
    if lacking:
        known |= {digests[needed]: assumed[needed] for needed in assumed}
        for name, summary in read_rows(own, [block], lacking, {}).items():
            stored[keys[name]] = [digests[needs[name]], roomy.n_sampled, roomy.n_widely_sampled, list(summary.values())]
        files.put(file, topic, [known, stored])
    return {name: {state.tag(): state.placed(placement) for state in stored[keys[name]][-1]} for name in needs}


def read_files(
    context: RowContext, blocks: Sequence[Block], needs: Needs, files: FileCache, topic: str
) -> tuple[Summaries, Tally]:
    digests = {needed: digest(needed) for needed in set(needs.values())}
    keys = {name: digests[needed] + column_key(context, name) for name, needed in needs.items()}
    # States merge far quicker many at a time.
    at_once = max(2, context.task_bytes // (len(needs) * _state_bytes(context, joint(needs))))
    tally = Tally()
    waiting: list[Summaries] = []
    for block in blocks:
        if block.held_out:
            waiting.append(read_rows(context, [block], needs, {}))
        else:
            waiting.append(_of_file(context, block, needs, keys, files, topic, tally))
        if len(waiting) >= at_once:
            waiting = [merge_by_column(waiting)]
    return merge_by_column(waiting), tally


def _untallied(summaries: Summaries) -> tuple[Summaries, Tally]:
    return summaries, Tally()


class RowScan:
    """The columns in groups, and for each group the runs of rows that its tasks read."""

    def __init__(self, dataset: Dataset, needs: Needs, edges: Edges | None = None) -> None:
        self._dataset = dataset
        self._needs = needs
        self._edges = edges or {}
        self._files = None if edges else dataset.files
        blocks = [*dataset.blocks, *(dataset.held_out if Context.FOLD in joint(needs) else ())]
        blocks = blocks if self._files else coalesced(blocks)
        n_tasks = task_count(len(needs) * sum(block.n_rows for block in blocks), dataset.runner.threads)
        self.groups = self._buckets() if self._files else self._even_groups(blocks, n_tasks)
        self._runs = runs_of(blocks, math.ceil(n_tasks / max(len(self.groups), 1)))

    def _even_groups(self, blocks: Sequence[Block], n_tasks: int) -> dict[str, Sequence[str]]:
        context = self._dataset.context
        streamed = max(piece.n_rows for block in blocks for piece in block.pieces) > LARGEST_BATCH
        # a merge holds the states of several tasks at once
        bytes_each = max(4 * _state_bytes(context, joint(self._needs)), STREAM_BYTES * streamed)
        count = max(math.ceil(n_tasks / len(blocks)), math.ceil(len(self._needs) * bytes_each / context.task_bytes))
        return {group[0]: group for group in even_chunks(list(self._needs), count)}

    def _buckets(self) -> dict[str, Sequence[str]]:
        """By the hash of their names, so that another column moves none to another entry of the cache."""
        width = len(self._dataset.context.catalog.fields)
        count = next((count for most, count in BUCKETS.items() if width <= most), MOST_BUCKETS)
        buckets: dict[str, list[str]] = {}
        for name in self._needs:
            buckets.setdefault(f"states {zlib.crc32(ascii(name).encode()) % count} of {count}", []).append(name)
        return dict(buckets)

    def reads(self) -> list[Read]:
        return [Read(run, group) for group in self.groups.values() for run in self._runs]

    def graph(self, topic: str) -> tuple[Delayed, list[Delayed]]:
        """For one group: the node of its merged summaries with their tally, and the tasks that read."""
        group = self.groups[topic]
        needs = {name: self._needs[name] for name in group}
        if self._files:
            call = partial(read_files, needs=needs, files=self._files, topic=topic)
            steps = [self._dataset.task(call, Read(run, group), cached_in=None) for run in self._runs]
            return merged(steps, partial(merge_tallied, merge=merge_by_column)), steps
        edges = {name: self._edges[name] for name in group if name in self._edges}
        steps = [
            self._dataset.task(partial(read_rows, needs=needs, edges=edges), Read(run, group)) for run in self._runs
        ]
        return task(_untallied, merged(steps, merge_by_column)), steps
