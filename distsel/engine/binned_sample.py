"""The pass that draws the sample of `auto`, at one byte for each number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from ..data.blocks import Block
from ..data.context import RowContext
from ..models.auto import splits
from ..models.auto.binned import Binned, share_within_queries
from ..models.sample import SampleSize
from ..stats.column import order_keys
from ..stats.histogram import quantile_codes
from ..stats.jit import GOLDEN
from ..stats.sampling import generator, key_of
from ..stats.serialising import Serialisable
from .binning import Binning, binned_reads, by_query, decoded_columns, dependence_column
from .dataset import Dataset
from .executor.graph import task
from .sample import NEEDS, Quotas, files_of, in_quota, plan_quotas
from .scan import columns_by_block

MOST_ROWS = 250_000
FEWEST_ROWS = 10_000
MOST_CELLS = 2 * 10**8
CLASS_CELLS = 50  # what each class of many adds to a row, in outputs and their derivatives
PER_TREE_ROW = 2.5  # the rows that tune and judge come on top of those that trees are fitted on
STRETCHES = 180


@dataclass(frozen=True)
class Draw(Serialisable):
    data: Binned  # with no codes
    numbers: np.ndarray  # the codes of those features, in two tables so that many small draws stay cheap
    levels: np.ndarray
    hashes: np.ndarray  # of each row's values; and of rows made by shuffling each column, to show what chance repeats


class Sampling(NamedTuple):
    """Rows by `quotas`, whose weights take on `factors`. For a ranking, a share of the queries and of their rows."""

    quotas: Quotas
    factors: np.ndarray
    of_queries: float
    within_queries: float


def _hashed(keys: np.ndarray, salt: int) -> np.ndarray:
    """A row's hash is the sum of these over its columns, so tasks can share the columns."""
    hashes = (keys.view(np.uint64) + key_of("repeats", salt)) * GOLDEN
    hashes ^= hashes >> np.uint64(32)
    return hashes * GOLDEN


def _draw(
    context: RowContext, blocks: Sequence[Block], binning: Binning, features: Sequence[int], sampling: Sampling
) -> list[Draw]:
    target, at_once, draws = context.target, columns_by_block(context, blocks), []
    assert target
    for block, batch, rows in context.walk(blocks, binning.names_of(features), at_once, NEEDS, binning.group_columns):
        stratum = target.stratum(rows.label)
        if target.task == "ranking":
            keys = binning.group_keys(batch, context)
            assert keys is not None
            positions = np.arange(rows.start, rows.start + len(rows), dtype=np.uint64)
            within = _hashed(positions, -2 - context.setting.seed) / 2.0**64 <= sampling.within_queries
            chosen = np.flatnonzero((keys / 2.0**64 <= sampling.of_queries) & within & rows.labelled)
        else:
            chosen = in_quota(block, rows, stratum, sampling.quotas)
        if not len(chosen):
            continue
        batch = batch if len(chosen) == batch.n_rows else batch.only(chosen)
        data = binning.rows(context, batch, rows, chosen)
        hashes = np.tile(_hashed(order_keys(data.y.astype(float)), -1), (2, 1))
        random = generator(f"repeats {features[0]}", context.setting.seed + rows.start)
        shuffle = random.permutation(len(chosen))
        codes: dict[bool, list[np.ndarray]] = {True: [], False: []}
        for feature, column in decoded_columns(batch, binning, features, at_once):
            codes[binning.ordered[feature]].append(binning.codes(feature, column))
            own = _hashed(order_keys(column.values) * column.valid, feature)
            hashes += own, np.roll(own.take(shuffle), random.integers(len(own)))
        numbers = np.array(codes[True], np.uint8).reshape(-1, len(chosen))
        levels = np.array(codes[False], np.uint16).reshape(-1, len(chosen))
        weighted = replace(data, weight=data.weight * sampling.factors[stratum[chosen]])
        draws.append(Draw(weighted, numbers, levels, hashes))
    return draws


def _end_to_end(draws: Sequence[Draw]) -> Draw:
    tables = zip(*((each.numbers, each.levels, each.hashes) for each in draws))
    return Draw(Binned.concat([each.data for each in draws]), *map(np.hstack, tables))


def _side_by_side(*groups: list[Draw]) -> list[Draw]:
    """The draws of the same rows, for each group of columns in turn."""
    if not groups[0]:
        return []
    draws = list(map(_end_to_end, groups))
    numbers, levels, hashes = zip(*((each.numbers, each.levels, each.hashes) for each in draws))
    return [Draw(draws[0].data, np.vstack(numbers), np.vstack(levels), np.sum(hashes, axis=0))]


def _stretches(data: Binned) -> np.ndarray:
    """Rows that are close in time are seldom independent, so a stretch of time is taken as a group."""
    assert data.group is not None
    _, time, sizes = np.unique(data.group, return_inverse=True, return_counts=True)
    return quantile_codes(sizes, STRETCHES)[time]


def assemble(
    parts: Sequence[list[Draw]], features: Sequence[int], is_ranking: bool, in_time: bool
) -> tuple[Binned, tuple[float, float]]:
    """The sample, the share of its rows that repeat an earlier one, and the share that chance would give.

    `features` are in the order in which they were read.
    """
    draws = [each for part in parts for each in part]
    if draws[0].data.group is not None:  # each row of validation data that has no groups is one
        alone = (np.arange(len(each.data), dtype=np.uint64) + np.uint64(at << 32) for at, each in enumerate(draws))
        draws = [
            replace(each, data=replace(each.data, group=keys)) if each.data.group is None else each
            for each, keys in zip(draws, alone)
        ]
    whole = _end_to_end(draws)
    numbers, levels = iter(whole.numbers), iter(whole.levels)
    codes = {feature: next(numbers if whole.data.ordered[feature] else levels) for feature in features}
    data = replace(whole.data, codes=[codes[feature] for feature in range(len(features))])
    own = whole.hashes[:, data.part != splits.RESERVED]
    repeated, by_chance = (1 - len(pd.unique(hashes)) / max(len(hashes), 1) for hashes in own)
    if in_time:
        return replace(data, group=_stretches(data), in_stretches=True), (repeated, by_chance)
    return by_query(data, is_ranking), (repeated, by_chance)


def sample_size(dataset: Dataset, n_columns: int) -> int:
    """It grows with `max_rows`, and does not shrink with it."""
    target = dataset.context.target
    assert target
    cells = n_columns + CLASS_CELLS * len(target.modelled) * (len(target.modelled) > 2)
    affordable = int(np.clip(MOST_CELLS // cells, FEWEST_ROWS, MOST_ROWS))
    return max(affordable, int(affordable * PER_TREE_ROW * dataset.options.max_rows / MOST_ROWS))


def draw_tasks(dataset: Dataset, binning: Binning, lifts: bool) -> tuple[list[Delayed], list[Delayed]]:
    """A node for each run of rows, and the tasks that read. Validation data gives as large a sample again."""
    size, nodes, steps = sample_size(dataset, len(binning.names)), [], []
    for blocks in filter(None, [dataset.blocks, dataset.held_out]):
        quotas, factors = plan_quotas(dataset, blocks, SampleSize(size, "evenly" if lifts else ""))
        assert dataset.context.target
        factors = np.ones(dataset.context.target.n_strata) if factors is None else factors
        share = size / sum(file.strata[:-1].sum() for file in files_of(blocks).values())
        within = share_within_queries(share, size, dataset.rows_per_group)
        binning = replace(binning, groups=dependence_column(dataset, blocks[0].held_out))
        by_run = binned_reads(dataset, binning.stored_order, blocks)
        calls = [partial(_draw, binning=binning, features=binning.features_among(read.names)) for read in by_run[0]]
        for reads in by_run:
            of_run = {name: quotas[name] for name in files_of(reads[0].blocks)}
            sampling = Sampling(of_run, factors, share / within, within)
            own = [dataset.task(partial(call, sampling=sampling), read, "samples") for call, read in zip(calls, reads)]
            nodes.append(own[0] if len(own) == 1 else task(_side_by_side, *own))
            steps += own
    return nodes, steps
