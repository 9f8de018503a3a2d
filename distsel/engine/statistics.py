"""The pass that gives each column's statistics, decoding it once."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from dask.delayed import Delayed

from ..data.blocks import Block
from ..data.context import RowContext
from ..stats.metrics.base import Finished, Statistic, finish, needs_of
from ..stats.metrics.view import ColumnView
from ..stats.states.base import Summary, wants_whole_column, with_context
from ..stats.states.samples import RowSample
from .dataset import Dataset, Read
from .executor.graph import task
from .file_cache import EXACT, Tally, numbered_alone
from .scan import Edges, Needs, RowScan, Summaries
from .sort import whole_column_reads, whole_summaries

Wanted = Mapping[str, Collection[Statistic]]  # by column
ColumnStatistics = dict[str, dict[str, Finished]]  # by column and statistic

CROWDED = "one bin holds over 1% of a column, which then needs edges from a sample of all the files"


def _view(context: RowContext, name: str, summary: Summary) -> ColumnView:
    field = context.catalog.fields[name]
    return ColumnView(summary, field.kind, field.held_as, context.setting)


def _read_columns(context: RowContext, blocks: Sequence[Block], needs: Needs, wanted: Wanted) -> ColumnStatistics:
    found = {}
    for name, summary in whole_summaries(context, blocks, needs):
        found[name] = finish(_view(context, name, summary), wanted[name])
        del summary  # or it would outlive the next column's sort
    return found


def _finish(
    scanned: tuple[Summaries, Tally], context: RowContext, wanted: Wanted, may_retry: bool
) -> tuple[ColumnStatistics, dict[str, np.ndarray], Tally]:
    """The statistics, apart from those of crowded columns, for which it gives better edges."""
    views = {name: _view(context, name, summary) for name, summary in scanned[0].items()}
    crowded = {name: edges for name, view in views.items() if may_retry and (edges := view.better_edges()) is not None}
    return (
        {name: finish(view, wanted[name]) for name, view in views.items() if name not in crowded},
        crowded,
        scanned[1],
    )


def _is_built_in(statistic: Statistic) -> bool:
    return getattr(statistic.finish, "__module__", "").startswith("distsel.")


class StatisticsPass:
    """Columns that need their values in order are read whole if the dataset allows, and the others by runs of rows."""

    def __init__(self, dataset: Dataset, wanted: Wanted) -> None:
        self._given = dataset
        # Fingerprints compare only if every reading of a run numbers the rows alike.
        if dataset.sortable:
            dataset = replace(dataset, files=None)
        elif dataset.files:
            dataset = replace(dataset, blocks=list(map(numbered_alone, dataset.blocks)))
        if not all(_is_built_in(statistic) for own in wanted.values() for statistic in own):
            # The cache cannot tell when code from elsewhere has changed.
            dataset = replace(dataset, runner=replace(dataset.runner, cache=None), files=None)
        self._dataset = dataset
        self._sortable = dataset.sortable
        self._folder = "exact" if self._sortable else "binned"  # of finished statistics, however tasks were cut
        self._found = self._cached(wanted)
        lacking = {
            name: sorted((each for each in own if each.name not in self._found[name]), key=lambda each: each.name)
            for name, own in wanted.items()
        }
        self._wanted = {name: own for name, own in lacking.items() if own}
        fields, setting = dataset.context.catalog.fields, dataset.context.setting
        needs = {name: needs_of(own, fields[name].kind, setting) for name, own in self._wanted.items()}
        self._whole = {name: own for name, own in needs.items() if self._sortable and wants_whole_column(own)}
        self._by_rows = {
            name: with_context([*own, RowSample]) if wants_whole_column(own) else own  # for edges, if bins are crowded
            for name, own in needs.items()
            if name not in self._whole
        }

    def _cached(self, wanted: Wanted) -> ColumnStatistics:
        cache = self._dataset.runner.cache
        stored: ColumnStatistics = {}
        for entry in cache.below(self._folder).values() if cache else ():
            for name, found in entry.items():
                stored.setdefault(name, {}).update(found)
        return {
            name: {each.name: stored[name][each.name] for each in own if each.name in stored.get(name, ())}
            for name, own in wanted.items()
        }

    def reads(self) -> list[Read]:
        by_rows = RowScan(self._dataset, self._by_rows).reads() if self._by_rows else []
        return [*whole_column_reads(self._dataset, self._whole), *by_rows]

    def _by_columns(self) -> list[Delayed]:
        tasks = []
        for read in whole_column_reads(self._dataset, self._whole):
            needs = {name: self._whole[name] for name in read.names}
            call = partial(_read_columns, needs=needs, wanted={name: self._wanted[name] for name in read.names})
            tasks.append(self._dataset.task(call, read, self._folder))
        return tasks

    def _scanned(self, needs: Needs, edges: Edges) -> tuple[list[Delayed], list[Delayed]]:
        """For each group of columns the node of its statistics, and the tasks that read."""
        if not needs:
            return [], []
        scan = RowScan(self._dataset, needs, edges)
        outputs, steps = [], []
        for topic, group in scan.groups.items():
            summaries, reads = scan.graph(topic)
            wanted = {name: self._wanted[name] for name in group}
            outputs.append(
                task(
                    _finish,
                    summaries,
                    context=self._dataset.context.projected(group),
                    wanted=wanted,
                    may_retry=not edges,
                )
            )
            steps += reads
        return outputs, steps

    def run(self) -> ColumnStatistics:
        dataset = self._dataset
        if self._sortable and self._wanted:
            self._given.note_rescan(EXACT)
        columns = self._by_columns()
        outputs, steps = self._scanned(self._by_rows, {})
        results = dataset.runner.run("Reading columns", [*columns, *outputs], [*columns, *steps])
        of_columns = {name: own for result in results[: len(columns)] for name, own in result.items()}
        of_rows, edges = self._gathered(results[len(columns) :])
        if edges:
            dataset.note_rescan(CROWDED)
            outputs, steps = self._scanned({name: self._by_rows[name] for name in edges}, edges)
            of_rows |= self._gathered(dataset.runner.run("Reading crowded columns again", outputs, steps))[0]
        if of_rows and dataset.runner.cache:
            dataset.runner.cache.below(self._folder).put({name: self._wanted[name] for name in of_rows}, of_rows)
        for name, own in (of_columns | of_rows).items():
            self._found[name] |= own
        return self._found

    def _gathered(self, results: Sequence[tuple[ColumnStatistics, Edges, Tally]]) -> tuple[ColumnStatistics, Edges]:
        found: ColumnStatistics = {}
        edges: dict[str, np.ndarray] = {}
        for finished, crowded, tally in results:
            found |= finished
            edges |= crowded
            self._dataset.tally.add(tally)
        return found, edges
