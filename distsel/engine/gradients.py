"""The pass that predicts every row, and sums the derivatives of the loss by bin for every column."""

from __future__ import annotations

from collections.abc import Sequence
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
from .scan import columns_at_once


def _modelled(context: RowContext, rows: Rows) -> np.ndarray:
    assert context.target
    return rows.labelled & ~np.isin(rows.label, context.target.unscored)


class _Decoded:
    """The codes of a batch's features, each decoded when it is first asked for, and kept if the model uses it."""

    def __init__(self, batch: Batch, binning: Binning, kept: Sequence[int], at_once: int) -> None:
        self._batch, self._binning, self._at_once = batch, binning, at_once
        self._kept = self._decode(kept)
        self._recent: dict[int, np.ndarray] = {}

    def _decode(self, features: Sequence[int]) -> dict[int, np.ndarray]:
        columns = decoded_columns(self._batch, self._binning, features, self._at_once)
        return {feature: self._binning.codes(feature, column) for feature, column in columns}

    def __getitem__(self, feature: int) -> np.ndarray:
        if feature in self._kept:
            return self._kept[feature]
        if feature not in self._recent:
            following = range(feature, min(feature + self._at_once, len(self._binning.names)))
            self._recent = self._decode([each for each in following if each not in self._kept])
        return self._recent[feature]


def _sum_gradients(
    context: RowContext,
    blocks: Sequence[Block],
    binning: Binning,
    loss: Loss,
    model: Model,
    left_out: Sequence[int],
    last_period: int,
) -> GradientSums:
    target, reader = context.target, context.reader()
    assert target
    sums = GradientSums.empty(binning.widths, model)
    held = len(model.features) // 4 + 4 * len(model.start)  # as many columns would take what the model needs
    for block in blocks:
        at_once = columns_at_once(context, block.n_rows, [block])
        for batch, rows in context.walk(reader, block, binning.columns, at_once + held, (Context.LABEL, Context.FOLD)):
            chosen = np.flatnonzero(_modelled(context, rows) & ~np.isin(binning.parts, left_out)[rows.fold])
            if not len(chosen):
                continue
            data = binning.rows(context, batch.only(chosen), rows, chosen)
            # Picking among codes is quicker than picking among values.
            data = replace(data, codes=_Decoded(batch, binning, model.features, at_once), rows=chosen)
            data = by_query(data, True) if target.task == "ranking" else data
            sums = sums.add(loss, model, data, data.part == last_period)
    return sums


def gradient_sums(
    dataset: Dataset, binning: Binning, loss: Loss, model: Model, reserved: int | None, last_period: int
) -> tuple[Delayed, list[Delayed]]:
    """The node of the sums over every row that may choose, and the tasks that read."""
    left_out = [splits.UNUSED, *([] if reserved is None else [reserved])]
    call = partial(_sum_gradients, binning=binning, loss=loss, model=model, left_out=left_out, last_period=last_period)
    steps = [dataset.task(call, read) for read in binned_reads(dataset, binning.names, dataset.blocks)]
    return merged(steps, GradientSums.merge_all), steps
