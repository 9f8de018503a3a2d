"""How the tasks of `auto` turn the rows that they read into bins, parts and groups."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.blocks import Block
from ..data.context import RowContext
from ..data.folds import group_hashes
from ..data.reading import Batch
from ..models.auto import splits
from ..models.auto.binned import Binned
from ..stats.coding import Coding
from ..stats.column import Column, order_keys
from ..stats.memory import cached_property
from ..stats.metrics.binning import BINS
from ..stats.rows import Rows
from ..stats.sampling import key_of
from .dataset import Dataset, Read
from .executor.sizing import chunks, even_chunks, shared_out, tasks_per_run

FEWEST_COLUMNS = 16  # for a task, which also pays for the rows' context and the model's predictions


@dataclass(frozen=True)
class Binning:
    """How a task turns rows into a `Binned`."""

    names: Sequence[str]
    codings: Sequence[Coding]
    ordered: np.ndarray
    groups: str | None  # the column that says which rows are not independent
    in_time: bool  # whether it holds times
    parts: np.ndarray  # by fold
    stored_order: Sequence[str]  # the names, in the order in which they are best read

    @cached_property
    def widths(self) -> np.ndarray:
        return np.array([max(int(coding.codes.max()) + 1, BINS) for coding in self.codings])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def features_among(self, names: Sequence[str]) -> list[int]:
        return [self._places[name] for name in names if name in self._places]

    def names_of(self, features: Sequence[int]) -> list[str]:
        return [self.names[feature] for feature in features]

    @property
    def group_columns(self) -> list[str]:
        return [self.groups] if self.groups else []

    def codes(self, feature: int, column: Column) -> np.ndarray:
        return self.codings[feature](column, np.uint8 if self.ordered[feature] else np.uint16)

    def group_keys(self, batch: Batch, context: RowContext) -> np.ndarray | None:
        if self.groups is None:
            return None
        column = batch.column(self.groups)
        if self.in_time:
            return np.where(column.valid, order_keys(column.values), 0)
        return group_hashes(column, key_of("sampled groups", context.setting.seed))

    def rows(self, context: RowContext, batch: Batch, rows: Rows, chosen: np.ndarray) -> Binned:
        """Without their codes, and with their groups as keys. `batch` holds the chosen rows only."""
        target = context.target
        assert target
        y = batch.column(target.name).values.astype(float) if target.regression else rows.label[chosen]
        weight = np.ones(len(chosen))
        if rows.weight is not None:
            weight = rows.weight[chosen] * (target.counts.sum() / target.weights.sum())
        part = self.parts[rows.fold[chosen]]
        return Binned(
            [], self.widths, self.ordered, target.for_models(y), weight, part, self.group_keys(batch, context)
        )


def parts_of_folds(dataset: Dataset) -> np.ndarray:
    folds = dataset.context.folds
    if folds.method == "validation":
        return np.array([0, splits.RESERVED], np.uint8)
    if folds.method == "time":
        periods = np.arange(folds.count) * min(folds.count, splits.FOLDS) // folds.count
        return np.array([*periods, splits.RESERVED, splits.UNUSED], np.uint8)
    return np.array([*np.arange(folds.count) % splits.FOLDS, splits.ALWAYS_TRAINS], np.uint8)


def by_query(data: Binned, is_ranking: bool) -> Binned:
    """With its groups numbered and, for a ranking, each query's rows together. A period's end cuts a query in two."""
    if data.group is None:
        return data
    keys = data.group + data.part.astype(np.uint64) * is_ranking
    group = np.unique(keys, return_inverse=True)[1]
    data = replace(data, group=group)
    if not is_ranking:
        return data
    data = data.take(np.argsort(group, kind="stable"))
    return replace(data, weight=data.group_totals(data.weight) / np.repeat(data.group_sizes, data.group_sizes))


def decoded_columns(
    batch: Batch, binning: Binning, features: Sequence[int], at_once: int
) -> Iterator[tuple[int, Column]]:
    for some in chunks(features, at_once):
        yield from zip(some, batch.columns(binning.names_of(some)).values())


def dependence_column(dataset: Dataset, held_out: bool) -> str | None:
    """The groups or, failing those, the times that make the folds."""
    options = dataset.options
    if held_out:
        return options.queries
    return options.groups or (options.time if dataset.context.folds.column == options.time else None)


def binned_reads(dataset: Dataset, names: Sequence[str], blocks: Sequence[Block]) -> list[list[Read]]:
    """For each run of rows, a read of each group of columns. There are several if row groups are too few."""
    if not blocks:
        return []
    runs = shared_out(blocks, len(names), dataset.runner.threads)
    n_cells = len(names) * sum(block.n_rows for block in blocks)
    filling = math.ceil(tasks_per_run(n_cells, len(runs), dataset.runner.present))
    n_groups = min(filling, max(len(names) // FEWEST_COLUMNS, 1))
    dependence = list(filter(None, [dependence_column(dataset, blocks[0].held_out)]))
    groups = [[*group, *dependence] for group in even_chunks(names, n_groups)]
    return [[Read(run, group) for group in groups] for run in runs]
