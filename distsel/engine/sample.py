"""The pass that draws the rows that estimators see: a seeded sample of the whole dataset, never its head."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ..data.blocks import Block, FileRows
from ..data.context import RowContext
from ..data.convert import to_column
from ..data.reading import Catalog
from ..data.schema import Field
from ..models.sample import Sample, SampleSize
from ..stats.rows import Rows
from ..stats.sampling import apportion, stratum_quotas
from ..stats.serialising import Serialisable
from ..stats.states.base import Context
from .dataset import Dataset, Read
from .executor.graph import task
from .executor.sizing import chunks, shared_out
from .file_cache import OTHER_COLUMNS, SHRUNK, FileCache, Tally, assumptions_of, column_keys, on_its_own
from .scan import columns_by_block

NEEDS = (Context.LABEL, Context.FOLD, Context.TURN)
SPARE = 1.4  # times as many rows are cached as are needed today; more would outweigh the states

Quotas = Mapping[str, np.ndarray]  # by file, the rows to draw from each stratum


@dataclass(frozen=True)
class Draw(Serialisable):
    features: pa.Table
    y: np.ndarray
    fold: np.ndarray
    weight: np.ndarray
    stratum: np.ndarray
    turn: np.ndarray

    def within(self, quotas: np.ndarray) -> Draw:
        kept = self.turn < quotas[self.stratum]
        features, *arrays = self.parts()
        return Draw(features.filter(kept), *(array[kept] for array in arrays))


def _with_gaps(array: pa.ChunkedArray, name: str, catalog: Catalog) -> pa.Array:
    field = catalog.fields[name]
    plain = array.cast(field.type).combine_chunks()
    if name not in catalog.codes and not pa.types.is_floating(field.type):
        return plain
    column = to_column(pa.chunked_array([plain]), field, catalog.codes.get(name))
    return plain if column.n_valid == len(plain) - plain.null_count else pc.if_else(pa.array(column.valid), plain, None)


def in_quota(block: Block, rows: Rows, stratum: np.ndarray, quotas: Quotas) -> np.ndarray:
    """The positions of those of the block's rows whose turn comes within their file's quota."""
    by_span = np.array([quotas[span.file.fragment.name] for span in block.spans])
    span_stops = block.start + np.cumsum([span.n_rows for span in block.spans])
    span = np.searchsorted(span_stops - rows.start, np.arange(len(rows)), side="right")
    return np.flatnonzero(rows.turn < by_span[span, stratum])


def draw(context: RowContext, blocks: Sequence[Block], names: Sequence[str], quotas: Quotas) -> list[Draw]:
    target, at_once, draws = context.target, columns_by_block(context, blocks), []
    assert target
    for block, batch, rows in context.walk(blocks, names, at_once, NEEDS):
        stratum = target.stratum(rows.label)
        chosen = in_quota(block, rows, stratum, quotas)
        assert rows.turn is not None
        if not len(chosen):
            continue
        batch = batch if len(chosen) == batch.n_rows else batch.only(chosen)
        groups = map(batch.arrays, chunks(names, at_once))
        table = pa.table(
            {name: _with_gaps(array, name, context.catalog) for group in groups for name, array in group.items()}
        )
        y = batch.column(target.name).values.astype(float) if target.regression else rows.label[chosen]
        weight = np.ones(len(chosen)) if rows.weight is None else rows.weight[chosen]
        draws.append(Draw(table, y, rows.fold[chosen], weight, stratum[chosen], rows.turn[chosen]))
    return draws


def _of_file(
    context: RowContext, block: Block, names: Sequence[str], quotas: np.ndarray, files: FileCache, tally: Tally
) -> list[Draw]:
    file = block.spans[0].file
    own, block, _ = on_its_own(context, block)
    keys = column_keys(context, names)
    roomy = np.ceil(SPARE * quotas + 2).astype(np.int64)
    roomy[-1] = 0  # rows without a target

    def compute() -> tuple[list[str], np.ndarray, list[Draw]]:
        return keys, roomy, draw(own, [block], names, {file.fragment.name: roomy})

    def lacks(entry: tuple[list[str], np.ndarray, list[Draw]]) -> str | None:
        if not set(keys) <= set(entry[0]):
            return OTHER_COLUMNS
        return SHRUNK if (entry[1] < quotas).any() else None

    # A number's bins play no part in its sample.
    assumptions = {
        name: value for name, value in assumptions_of(own, file, NEEDS, files.where).items() if "bins" not in name
    }
    draws = [each.within(quotas) for each in files.cached(file, "sample", assumptions, compute, tally, lacks)[2]]
    draws = [replace(each, features=each.features.select(list(names))) for each in draws]
    return (
        draws if file.period is None else [replace(each, fold=np.full_like(each.fold, file.period)) for each in draws]
    )


def _draw_files(
    context: RowContext, blocks: Sequence[Block], names: Sequence[str], quotas: Quotas, files: FileCache
) -> tuple[list[Draw], Tally]:
    tally = Tally()
    return [
        each
        for block in blocks
        for each in _of_file(context, block, names, quotas[block.spans[0].file.fragment.name], files, tally)
    ], tally


def _draws(result: tuple[list[Draw], Tally]) -> list[Draw]:
    return result[0]


def _tally(result: tuple[list[Draw], Tally]) -> Tally:
    return result[1]


def _series(array: pa.ChunkedArray, field: Field) -> pd.Series:
    if pa.types.is_null(field.type) or (field.kind == "boolean" and array.null_count):
        array = array.cast(pa.float32())
    if pa.types.is_time(field.type):
        array = array.cast(f"int{field.type.bit_width}")
    series = array.to_pandas(date_as_object=False)
    return series.astype("category") if field.kind == "categorical" else series


def _assemble(*parts: list[Draw], context: RowContext, factors: Sequence[np.ndarray | None]) -> Sample:
    """`factors` has, for each part, the weight that gives each stratum its true share; None if they have those."""
    target = context.target
    assert target
    draws = [each for part in parts for each in part]
    table = pa.concat_tables([each.features for each in draws])
    columns = {name: _series(table[name], context.catalog.fields[name]) for name in table.column_names}
    y = target.for_models(np.concatenate([each.y for each in draws]))
    fold = np.concatenate([each.fold for each in draws])
    weight = None
    if context.weights or any(own is not None for own in factors):
        weight = np.concatenate(
            [
                each.weight * (1 if own is None else own[each.stratum])
                for part, own in zip(parts, factors)
                for each in part
            ]
        )
    if weight is not None and context.weights and context.weights.divisor is None:
        weight /= weight.mean()  # so that their scale cannot move a penalty
    return Sample(pd.DataFrame(columns, copy=False), y, fold, context.folds.splits, weight)


def files_of(blocks: Sequence[Block]) -> dict[str, FileRows]:
    return {span.file.fragment.name: span.file for block in blocks for span in block.spans}


def plan_quotas(dataset: Dataset, blocks: Sequence[Block], size: SampleSize) -> tuple[Quotas, np.ndarray | None]:
    """Each file's quotas and, if rare classes are lifted, the factors that undo it."""
    target = dataset.context.target
    assert target
    files = files_of(blocks)
    by_file = np.array([file.strata for file in files.values()])
    strata = by_file.sum(axis=0)[:-1]
    strata[list(target.unscored)] = 0
    counts = stratum_quotas(strata, size.n_rows, size.floor(target.n_labels))
    quotas = dict(zip(files, apportion(by_file, np.append(counts, 0))))
    if not size.lifts or np.array_equal(counts, stratum_quotas(strata, size.n_rows, 0)):
        return quotas, None
    return quotas, (strata / strata.sum()) / (np.maximum(counts, 1) / counts.sum())


def sample_reads(dataset: Dataset, names: Sequence[str]) -> list[Read]:
    sides = filter(None, [dataset.blocks, dataset.held_out])
    return [Read(run, names) for blocks in sides for run in shared_out(blocks, len(names), dataset.runner.threads)]


def drawn(dataset: Dataset, names: Sequence[str], size: SampleSize) -> Delayed:
    """A sample from the data, and as large a one from any validation dataset, held where the tasks run."""
    plans = {
        blocks[0].held_out: plan_quotas(dataset, blocks, size)
        for blocks in (dataset.blocks, dataset.held_out)
        if blocks
    }
    steps, parts, factors, tallies = [], [], [], []
    for read in sample_reads(dataset, names):
        held_out = read.blocks[0].held_out
        quotas, factor = plans[held_out]
        given: dict[str, Any] = {
            "names": names,
            "quotas": {name: quotas[name] for name in files_of(read.blocks)},
        }
        if dataset.files is None or held_out:
            steps.append(dataset.task(partial(draw, **given), read, "samples"))
            parts.append(steps[-1])
        else:
            steps.append(dataset.task(partial(_draw_files, files=dataset.files, **given), read, None))
            parts.append(task(_draws, steps[-1]))
            tallies.append(task(_tally, steps[-1]))
        factors.append(factor)
    sample = task(_assemble, *parts, context=dataset.context.projected(names), factors=factors)
    held, results = dataset.runner.persist_with("Sampling rows", sample, tallies, steps)
    for tally in results:
        dataset.tally.add(tally)
    return held
