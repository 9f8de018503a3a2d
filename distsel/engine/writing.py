"""The pass that writes columns out as Parquet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..data.failures import writing
from ..data.listing import open_for_writing
from ..data.plan import Plan
from ..data.reading import Block
from .sizing import shared_out
from .study import Study


def _write(plan: Plan, blocks: Sequence[Block], names: Sequence[str], system: Any, path: str) -> None:
    reader, fields = plan.reader(), plan.catalog.fields
    spelt = {name: words for name in names if (words := fields[name].spelling)}
    schema = pa.schema([(name, pa.string() if name in spelt else fields[name].type) for name in names])
    # Trying a dictionary on floats, which seldom repeat, takes most of the time of writing them.
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        writing(path, storage_options=system.storage_options),
        open_for_writing(system, path) as sink,
        pq.ParquetWriter(sink, schema, use_dictionary=coded, write_batch_size=1 << 14) as writer,
    ):
        for block in blocks:
            for batch in reader.batches(block, names, 2 * len(names)):
                arrays = batch.arrays(names)
                arrays |= {name: pc.if_else(arrays[name], yes, no) for name, (no, yes) in spelt.items()}
                writer.write_table(pa.table(arrays).cast(schema))


def write_columns(study: Study, names: Sequence[str], spelt: Sequence[str], system: Any, folder: str) -> list[str]:
    """Write the rows in order, each column in the type that it is stored in. Returns the files' names.

    A CSV's yes and no become booleans, except in the `spelt` columns.
    """
    catalog = study.plan.catalog
    as_stored = {
        name: replace(
            field,
            type=field.type if field.stored is None else field.stored,
            spelling=field.spelling if name in spelt else None,
        )
        for name, field in zip(names, map(catalog.fields.__getitem__, names))
    }
    plan = replace(study.plan, catalog=replace(catalog, fields=catalog.fields | as_stored))
    runs = shared_out(study.blocks, len(names), study.runner.threads, effort=4)
    tasks, files = [], [f"part-{index:06}.parquet" for index in range(len(runs))]
    for run, file in zip(runs, files):
        call = partial(_write, names=names, system=system, path=f"{folder}/{file}")
        tasks += study.runner.reads(call, plan, [run], names, kept_in=None)
    study.runner.run("Writing", tasks)
    return files
