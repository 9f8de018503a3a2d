"""The first reading: how many rows of each file match, and what the target and the other roles' columns hold."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.blocks import Block
from ..data.context import RowContext, Weights
from ..data.reading import Batch
from ..data.targets import MOST_CLASSES, Target
from ..stats.column import Column
from ..stats.histogram import Slots
from ..stats.rows import Rows
from ..stats.serialising import Serialisable
from ..stats.setting import Setting
from ..stats.states.base import Need, Scan, summarise
from ..stats.states.counts import LevelNames
from ..stats.states.distribution import Distribution
from ..stats.states.spread import Spread
from .cache import digest
from .dataset import Dataset, Read, merge_tallied
from .executor.graph import merged
from .executor.sizing import shared_out
from .file_cache import FileCache, Tally, column_keys
from .scan import Summaries, merge_by_column

Roles = Mapping[str, str]  # the column of each
NEEDS: frozenset[Need] = frozenset({Distribution, Spread, LevelNames})
WEIGHTED_TARGET = "weighted target"


@dataclass(frozen=True)
class SpanCount(Serialisable):
    """The matching rows of a run of one file."""

    n_rows: int
    n_labelled: int
    keys: np.ndarray  # the target's values, unless they are too many to be classes
    sizes: np.ndarray
    times: list[int]  # the order keys of the first and the last; none if any is missing

    def strata(self, target: Target | None) -> np.ndarray:
        if target is None:
            return np.array([self.n_rows])
        labelled = (
            [self.n_labelled]
            if target.regression
            else np.bincount(target.coding.of_keys(self.keys), self.sizes, target.n_labels)
        )
        return np.append(labelled, self.n_rows - self.n_labelled).astype(np.int64)

    @staticmethod
    def total(counts: Sequence[SpanCount]) -> SpanCount:
        filled = [count for count in counts if count.n_rows] or counts
        times = [time for count in filled for time in count.times]
        return SpanCount(
            sum(count.n_rows for count in filled),
            sum(count.n_labelled for count in filled),
            np.concatenate([count.keys for count in filled]),
            np.concatenate([count.sizes for count in filled]),
            [min(times), max(times)] if times and all(count.times for count in filled) else [],
        )


NO_KEYS = np.zeros(0, np.int64)
Counted = tuple[list[SpanCount], Summaries]  # a count for each span of each block, and a summary for each role


def _span_counts(batch: Batch, columns: Mapping[str, Column], stops: np.ndarray) -> list[SpanCount]:
    """For the runs of the batch's stored rows that end at `stops`."""
    ends = stops if batch.kept is None else np.searchsorted(batch.kept, stops)
    slots, complete = (
        Slots.attempt(columns["target"], MOST_CLASSES, 0) if "target" in columns and batch.n_rows else (None, False)
    )
    counts = []
    for rows in itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()])):
        n_rows = rows.stop - rows.start
        n_labelled = np.count_nonzero(columns["target"].valid[rows]) if slots else 0
        keys = sizes = NO_KEYS
        if slots and complete:
            sizes = np.bincount(slots.of_row[rows], minlength=len(slots.bounds) + 1)[1:]
            keys, sizes = slots.bounds[sizes > 0, 0], sizes[sizes > 0]
        times = columns["time"].take(rows).moments if "time" in columns and n_rows else None
        whole = [times.low, times.high] if times and times.n == n_rows else []
        counts.append(SpanCount(n_rows, int(n_labelled), keys, sizes, whole))
    return counts


def _summaries(columns: Mapping[str, Column], n_rows: int) -> Summaries:
    scan = Scan(NEEDS, Setting(), categorical=False)
    plain = Rows.plain(0, n_rows)
    weighted = Rows.plain(0, n_rows, Weights("")(columns["weights"])) if "weights" in columns else plain
    summaries = {
        role: summarise(column, weighted if role == "time" else plain, scan) for role, column in columns.items()
    }
    if "weights" in columns and "target" in columns:
        summaries[WEIGHTED_TARGET] = summarise(columns["target"], weighted, scan)
    return summaries


def count_rows(context: RowContext, blocks: Sequence[Block], roles: Roles) -> Counted:
    reader, names = context.reader(), list(dict.fromkeys(roles.values()))
    counts, summaries = [], Summaries()
    by_block = itertools.groupby(reader.batches(blocks, [], len(names), early=names), lambda pair: id(pair[0]))
    for block, (_, batches) in zip(blocks, by_block):
        span_stops = np.cumsum([span.n_rows for span in block.spans])
        by_span: list[list[SpanCount]] = [[] for _ in block.spans]
        start = 0
        for _, batch in batches:
            columns = {role: batch.columns([name], with_names=role == "target")[name] for role, name in roles.items()}
            first = int(np.searchsorted(span_stops, start, side="right"))
            last = int(np.searchsorted(span_stops, start + batch.n_stored))
            stops = np.minimum(span_stops[first : last + 1] - start, batch.n_stored)
            for own, count in zip(by_span[first:], _span_counts(batch, columns, stops)):
                own.append(count)
            if batch.n_rows:
                summaries = merge_by_column([summaries, _summaries(columns, batch.n_rows)])
            start += batch.n_stored
        counts += [own[0] if len(own) == 1 else SpanCount.total(own) for own in by_span]
    return counts, summaries


def _merge(parts: Sequence[Counted]) -> Counted:
    return [count for counts, _ in parts for count in counts], merge_by_column([summaries for _, summaries in parts])


def count_files(context: RowContext, blocks: Sequence[Block], roles: Roles, files: FileCache) -> tuple[Counted, Tally]:
    assumptions = {
        "where changed": files.where,
        "a column changed its type": digest(column_keys(context, roles.values())),
    }
    tally = Tally()
    counted = [
        files.cached(
            block.spans[0].file, ["counts", roles], assumptions, partial(count_rows, context, [block], roles), tally
        )
        for block in blocks
    ]
    return _merge(counted), tally


def counting_reads(dataset: Dataset, blocks: Sequence[Block], roles: Roles) -> list[Read]:
    """None if there is no role to look at, and every row counts."""
    if not roles and not dataset.context.catalog.filters:
        return []
    return [Read(run, list(roles.values())) for run in shared_out(blocks, 1, dataset.runner.threads, effort=4)]


def count(dataset: Dataset, blocks: Sequence[Block], roles: Roles) -> Counted:
    runner, reads = dataset.runner, counting_reads(dataset, blocks, roles)
    if not reads:
        return [SpanCount(span.n_rows, 0, NO_KEYS, NO_KEYS, []) for block in blocks for span in block.spans], {}

    def compute() -> Counted:
        if dataset.files is None or blocks[0].held_out:
            steps = [dataset.task(partial(count_rows, roles=roles), read) for read in reads]
            return runner.run("Surveying rows", [merged(steps, _merge)], steps)[0]
        steps = [dataset.task(partial(count_files, roles=roles, files=dataset.files), read, None) for read in reads]
        return dataset.counted(
            runner.run("Surveying rows", [merged(steps, partial(merge_tallied, merge=_merge))], steps)[0]
        )

    return runner.cached(["counts", roles, [(block.n_rows, block.held_out) for block in blocks]], compute)
