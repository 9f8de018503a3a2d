"""The pass that writes columns out as Parquet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ..data.access import Readers
from ..data.blocks import Block
from ..data.context import RowContext
from ..data.failures import writing
from ..data.places import Place
from ..data.signing import signed_writer
from ..data.sources.files import open_for_writing
from .dataset import Dataset, Read
from .executor.sizing import shared_out


def part_name(index: int) -> str:
    return f"part-{index:06}.parquet"


def _without_views(stored: pa.DataType) -> pa.DataType:
    """Views of text and bytes are a layout in memory, which most of Arrow's kernels lack; Parquet has only values."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_without_views(field.type))

    if pa.types.is_string_view(stored):
        return pa.large_string()
    if pa.types.is_binary_view(stored):
        return pa.large_binary()
    if pa.types.is_dictionary(stored):
        return pa.dictionary(stored.index_type, _without_views(stored.value_type), stored.ordered)
    if pa.types.is_struct(stored):
        return pa.struct(map(inner, stored))
    if pa.types.is_map(stored):
        return pa.map_(inner(stored.key_field), inner(stored.item_field), stored.keys_sorted)
    if pa.types.is_fixed_size_list(stored):
        return pa.list_(inner(stored.value_field), stored.list_size)
    if pa.types.is_large_list(stored):
        return pa.large_list(inner(stored.value_field))
    if pa.types.is_list(stored):
        return pa.list_(inner(stored.value_field))
    return stored


def _write(context: RowContext, blocks: Sequence[Block], names: Sequence[str], file: Place, readers: Readers) -> None:
    reader, fields = context.reader(), context.catalog.fields
    spelt = {name: words for name in names if (words := fields[name].spelling)}
    schema = pa.schema([(name, pa.string() if name in spelt else fields[name].type) for name in names])
    # Trying a dictionary on floats, which seldom repeat, takes most of the time of writing them.
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        writing(file.path, "choose a folder or a URL that every worker can write to", file.system.storage_options),
        open_for_writing(file.system, file.path) as sink,
        signed_writer(sink, schema, file.name, use_dictionary=coded, write_batch_size=1 << 14) as writer,
    ):
        if file.local:
            readers.limit(file.path)
        for _, batch in reader.batches(blocks, names, 2 * len(names)):
            arrays = batch.arrays(names)
            arrays |= {name: pc.if_else(arrays[name], yes, no) for name, (no, yes) in spelt.items()}
            writer.write_table(pa.table(arrays).cast(schema))


def write_columns(
    dataset: Dataset, names: Sequence[str], spelt: Sequence[str], folder: Place, readers: Readers
) -> list[str]:
    """Write the rows in order, each column in the type that it is stored in. Returns the files' names.

    A CSV's yes and no become booleans, except in the `spelt` columns.
    """
    catalog = dataset.context.catalog
    as_stored = {
        name: replace(
            field,
            type=_without_views(field.type if field.stored is None else field.stored),
            spelling=field.spelling if name in spelt else None,
        )
        for name, field in zip(names, map(catalog.fields.__getitem__, names))
    }
    catalog = replace(catalog, fields=catalog.fields | as_stored)
    dataset = replace(dataset, context=replace(dataset.context, catalog=catalog))
    runs = shared_out(dataset.blocks, len(names), dataset.runner.threads, effort=4)
    files = list(map(part_name, range(len(runs))))
    tasks = [
        dataset.task(partial(_write, names=names, file=folder / file, readers=readers), Read(run, names), None)
        for run, file in zip(runs, files)
    ]
    dataset.runner.run("Writing", tasks)
    return files
