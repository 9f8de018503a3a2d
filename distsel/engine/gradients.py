"""The pass that predicts every row, and sums the derivatives of the loss by bin for every column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from dask.delayed import Delayed

from ..data.blocks import Block
from ..data.context import RowContext
from ..data.reading import Batch
from ..models.auto import splits
from ..models.auto.boosting import Model
from ..models.auto.losses import Loss
from ..models.auto.score_tests import GradientSums
from ..stats.rows import Rows
from ..stats.states.base import Context
from .binning import Binning, binned_reads, by_query, decoded_columns
from .dataset import Dataset
from .executor.graph import merged
from .scan import columns_by_block


def _modelled(context: RowContext, rows: Rows) -> np.ndarray:
    assert context.target
    return rows.labelled & ~np.isin(rows.label, context.target.unscored)


class _Decoded:
    """The codes of a batch's features: the model's throughout, and the others in turn, a few at a time."""

    def __init__(
        self, batch: Batch, binning: Binning, kept: Sequence[int], others: Sequence[int], at_once: int
    ) -> None:
        def codes_of(features: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
            columns = decoded_columns(batch, binning, features, at_once)
            return ((feature, binning.codes(feature, column)) for feature, column in columns)

        self._kept = dict(codes_of(kept))
        self._others = codes_of(others)

    def __getitem__(self, feature: int) -> np.ndarray:
        if feature in self._kept:
            return self._kept[feature]
        return next(codes for each, codes in self._others if each == feature)


def _sum_gradients(
    context: RowContext,
    blocks: Sequence[Block],
    binning: Binning,
    features: Sequence[int],
    loss: Loss,
    model: Model,
    left_out: Sequence[int],
    last_period: int,
) -> GradientSums:
    """The tables of other features stay empty, and the task with the first feature counts the rows."""
    target, at_once, kept = context.target, columns_by_block(context, blocks), set(model.features)
    assert target
    sums = GradientSums.empty(binning.widths, model)
    held = len(kept) // 4 + 4 * len(model.start)  # as many columns would take what the model needs
    others = [feature for feature in features if feature not in kept]
    early = [*binning.names_of(model.features), *binning.group_columns]
    needs = Context.LABEL, Context.FOLD
    for _, batch, rows in context.walk(blocks, binning.names_of(others), at_once + held, needs, early):
        chosen = np.flatnonzero(_modelled(context, rows) & ~np.isin(binning.parts, left_out)[rows.fold])
        if not len(chosen):
            continue
        data = binning.rows(context, batch.only(chosen), rows, chosen)
        # Picking among codes is quicker than picking among values.
        data = replace(data, codes=_Decoded(batch, binning, model.features, others, at_once), rows=chosen)
        data = by_query(data, True) if target.task == "ranking" else data
        sums = sums.add(loss, model, data, data.part == last_period, features)
    return sums if binning.names[features[0]] == binning.stored_order[0] else GradientSums(sums.tables)


def gradient_sums(
    dataset: Dataset, binning: Binning, loss: Loss, model: Model, reserved: int | None, last_period: int
) -> tuple[Delayed, list[Delayed]]:
    """The node of the sums over every row that may choose, and the tasks that read."""
    left_out = [splits.UNUSED, *([] if reserved is None else [reserved])]
    call = partial(_sum_gradients, binning=binning, loss=loss, model=model, left_out=left_out, last_period=last_period)
    by_run = binned_reads(dataset, binning.stored_order, dataset.blocks)
    calls = [partial(call, features=binning.features_among(read.names)) for read in by_run[0]]
    modelled = binning.names_of(model.features)
    steps = [
        dataset.task(own, read._replace(names=[*read.names, *modelled]))
        for reads in by_run
        for own, read in zip(calls, reads)
    ]
    return merged(steps, GradientSums.merge_all), steps
