"""The pass that draws the sample of `auto`, at one byte for each number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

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
from ..stats.sampling import generator
from ..stats.serialising import Serialisable
from .binning import Binning, binned_reads, by_query, decoded_columns, dependence_column
from .dataset import Dataset
from .sample import NEEDS, Quotas, files_of, in_quota, plan_quotas
from .scan import columns_at_once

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


def _draw(
    context: RowContext,
    blocks: Sequence[Block],
    binning: Binning,
    quotas: Quotas,
    factors: np.ndarray,
    shares: tuple[float, float],
) -> list[Draw]:
    """Rows by `quotas`, whose weights take on `factors`. For a ranking, `shares` of the queries and of their rows."""
    target, reader, draws = context.target, context.reader(), []
    assert target
    for block in blocks:
        at_once = columns_at_once(context, block.n_rows, [block])
        for batch, rows in context.walk(reader, block, binning.columns, at_once, NEEDS):
            stratum = target.stratum(rows.label)
            if target.task == "ranking":
                keys = binning.group_keys(batch, context)
                assert keys is not None
                within = generator("queries", context.setting.seed + rows.start).random(len(rows)) < shares[1]
                chosen = np.flatnonzero((keys / 2.0**64 <= shares[0]) & within & rows.labelled)
            else:
                chosen = in_quota(block, rows, stratum, quotas)
            if not len(chosen):
                continue
            batch = batch if len(chosen) == batch.n_rows else batch.only(chosen)
            data = binning.rows(context, batch, rows, chosen)
            hashes = np.tile(order_keys(data.y.astype(float)).view(np.uint64), (2, 1))
            random = generator("repeats", context.setting.seed + rows.start)
            shuffle = random.permutation(len(chosen))
            codes: dict[bool, list[np.ndarray]] = {True: [], False: []}
            for feature, column in decoded_columns(batch, binning, range(len(binning.names)), at_once):
                codes[binning.ordered[feature]].append(binning.codes(feature, column))
                keys = (order_keys(column.values) * column.valid).view(np.uint64) * GOLDEN
                hashes *= GOLDEN
                hashes ^= hashes >> np.uint64(32)
                hashes += keys, np.roll(keys.take(shuffle), random.integers(len(keys)))
            numbers, levels = (np.reshape(codes[ordered], (-1, len(chosen))) for ordered in (True, False))
            draws.append(Draw(replace(data, weight=data.weight * factors[stratum[chosen]]), numbers, levels, hashes))
    return draws


def _stretches(data: Binned) -> np.ndarray:
    """Rows that are close in time are seldom independent, so a stretch of time is taken as a group."""
    assert data.group is not None
    _, time, sizes = np.unique(data.group, return_inverse=True, return_counts=True)
    return quantile_codes(sizes, STRETCHES)[time]


def assemble(parts: Sequence[list[Draw]], is_ranking: bool, in_time: bool) -> tuple[Binned, tuple[float, float]]:
    """The sample, the share of its rows that repeat an earlier one, and the share that chance would give."""
    draws = [each for part in parts for each in part]
    if draws[0].data.group is not None:  # each row of validation data that has no groups is one
        alone = (np.arange(len(each.data), dtype=np.uint64) + np.uint64(at << 32) for at, each in enumerate(draws))
        draws = [
            replace(each, data=replace(each.data, group=keys)) if each.data.group is None else each
            for each, keys in zip(draws, alone)
        ]
    numbers = iter(np.hstack([each.numbers for each in draws]))
    levels = iter(np.hstack([each.levels for each in draws]))
    codes = [next(numbers if is_ordered else levels) for is_ordered in draws[0].data.ordered]
    data = replace(Binned.concat([each.data for each in draws]), codes=codes)
    own = np.hstack([each.hashes for each in draws])[:, data.part != splits.RESERVED]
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


def draw_tasks(dataset: Dataset, binning: Binning, lifts: bool) -> list[Delayed]:
    """From the data, and as many from any validation data."""
    size, tasks = sample_size(dataset, len(binning.names)), []
    for blocks in filter(None, [dataset.blocks, dataset.held_out]):
        quotas, factors = plan_quotas(dataset, blocks, SampleSize(size, "evenly" if lifts else ""))
        assert dataset.context.target
        factors = np.ones(dataset.context.target.n_strata) if factors is None else factors
        share = size / sum(file.strata[:-1].sum() for file in files_of(blocks).values())
        within = share_within_queries(share, size, dataset.rows_per_group)
        binning = replace(binning, groups=dependence_column(dataset, blocks[0].held_out))
        for read in binned_reads(dataset, binning.names, blocks):
            own = {name: quotas[name] for name in files_of(read.blocks)}
            call = partial(_draw, binning=binning, quotas=own, factors=factors, shares=(share / within, within))
            tasks.append(dataset.task(call, read, "samples"))
    return tasks
