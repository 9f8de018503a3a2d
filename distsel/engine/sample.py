"""Draws the rows that estimators see: a seeded sample of the whole dataset, never its head."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..data.context import Plan
from ..data.convert import to_column
from ..data.reading import Batch, Block, Catalog
from ..data.schema import Field
from ..data.targets import Target
from ..models.sample import Sample
from ..stats.sampling import spread_sample, within

Drawn = tuple[pa.Table, np.ndarray, np.ndarray]  # features, y and parts


def quotas(strata: np.ndarray, size: int, floor: int) -> np.ndarray:
    """Rows to draw from each stratum: in proportion, but at least `floor` of a rare one."""
    if strata.sum() <= size:
        return strata
    rare = np.minimum(strata, floor)
    lifted = rare > strata * size // strata.sum()
    others = strata * ((size - rare[lifted].sum()) / max(strata[~lifted].sum(), 1))
    return np.where(lifted, rare, np.minimum(others, strata)).astype(np.int64)


def _with_gaps(array: pa.ChunkedArray, name: str, catalog: Catalog) -> pa.Array:
    field = catalog.fields[name]
    plain = array.cast(field.type).combine_chunks()
    if name not in catalog.codes and not pa.types.is_floating(field.type):
        return plain
    column = to_column(pa.chunked_array([plain]), field, catalog.codes.get(name))
    return plain if column.n_valid == len(plain) - plain.null_count else pc.if_else(pa.array(column.valid), plain, None)


def draw(
    plan: Plan, blocks: Sequence[Block], names: Sequence[str], strata: np.ndarray, counts: np.ndarray, at_once: int
) -> list[Drawn]:
    """The rows of these blocks that are in a sample of `counts` rows from each stratum of size `strata`."""
    target, reader, drawn = plan.target, plan.reader(), []
    assert target
    ranks = [spread_sample(*pair, [plan.seed, index]) for index, pair in enumerate(zip(strata, counts))]
    for block in blocks:
        before = np.array(block.before)
        for batch, rows in plan.walk(reader, block, names, at_once, ["folds"]):
            stratum = target.stratum(rows.label)
            order, sizes = np.argsort(stratum, kind="stable"), np.bincount(stratum, minlength=len(before))
            starts = np.cumsum(sizes) - sizes
            places = [starts[at] + within(wanted, before[at], sizes[at]) for at, wanted in enumerate(ranks)]
            chosen, before = np.sort(order[np.concatenate(places)]), before + sizes
            if not len(chosen):
                continue
            batch = batch if len(chosen) == batch.n_rows else batch.only(chosen)
            groups = (batch.arrays(names[at : at + at_once]) for at in range(0, len(names), at_once))
            table = pa.table(
                {name: _with_gaps(array, name, plan.catalog) for group in groups for name, array in group.items()}
            )
            drawn.append((table, _y(target, batch, rows.label[chosen]), rows.part[chosen]))
    return drawn


def _y(target: Target, batch: Batch, label: np.ndarray) -> np.ndarray:
    if target.regression:
        return batch.columns([target.name])[target.name].values.astype(float)
    return pd.Index(target.modelled).get_indexer(label)


def _series(array: pa.ChunkedArray, field: Field) -> pd.Series:
    if pa.types.is_null(field.type) or (field.kind == "boolean" and array.null_count):
        array = array.cast(pa.float32())
    if pa.types.is_time(field.type):
        array = array.cast(f"int{field.type.bit_width}")
    series = array.to_pandas(date_as_object=False)
    return series.astype("category") if field.kind == "categorical" else series


def assemble(*parts: list[Drawn], plan: Plan) -> Sample:
    tables, y, part = zip(*(drawn for some in parts for drawn in some))
    table = pa.concat_tables(tables)
    columns = {
        name: _series(array, plan.catalog.fields[name]) for name, array in zip(table.column_names, table.columns)
    }
    return Sample(pd.DataFrame(columns, copy=False), np.concatenate(y), np.concatenate(part), plan.folds.splits)
