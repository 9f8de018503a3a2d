"""From whatever a user passes as data to a source."""

from __future__ import annotations

import glob
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa
from narwhals.stable.v2.dependencies import is_dask_dataframe, is_polars_dataframe, is_polars_lazyframe

from ...errors import DistselError, require
from ...options import Options
from ...redact import without_secrets
from ..filter import Where
from ..naming import columns_to_read, folded, resolved
from ..schema import Field, field_of
from ..text.cells import Rule
from .base import Source
from .csv.layout import CSV_NAME
from .csv.source import from_csv
from .files import File
from .frames import arrow_of_polars, arrow_with_index, from_arrow, from_pandas
from .listing import list_files
from .parquet.footer import Footer
from .parquet.reader import is_parquet
from .parquet.small_files import from_small_files, worth_joining
from .parquet.source import from_parquet, source_of
from .partitions import hive_keys, key_field
from .staging import Scratch, Workspace
from .tables.opening import open_table
from .tables.snapshot import Snapshot

OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".orc", ".avro", ".feather", ".pkl")
NO_MATCH = "No row matches where; loosen its conditions, and check their values' spelling."


Reading = Callable[[Sequence[File], Mapping[str, pa.Array]], Source]


def _pruned(
    files: Sequence[File], keys: Mapping[str, pa.Array], fields: Mapping[str, Field], options: Options, read: Reading
) -> Source:
    """The source of those files that `where` lets through. `fields` are of the keys that are partitions."""
    where = Where.parse(options.where)
    misspelt = {folded(name) for name in where.columns if name not in keys}
    # These are judged row by row, like any column.
    plain = [name for name in fields if not options.missing_in(name) and folded(name) not in misspelt]
    wanted = where.mask({name: pa.chunked_array([keys[name]]) for name in plain}, fields, {}, len(files))
    require(wanted.any(), NO_MATCH)
    source = read(list(itertools.compress(files, wanted)), {name: own.filter(wanted) for name, own in keys.items()})
    names = {
        key: replace(source.fields[key], settled=True, numerals=field.numerals)
        for key, field in fields.items()
        if source.fields[key].is_text
    }
    return replace(source, fields=source.fields | names, partitions=frozenset(plain))


def _from_table(location: str, snapshot: Snapshot, options: Options, workspace: Workspace) -> Source:
    name = without_secrets(location)
    require(snapshot.files, NO_MATCH if options.where else f"There are no rows in {name}; pass data that has some.")
    compared = Where.parse(options.where).columns
    read = partial(
        from_parquet, name, mapper=workspace.map, compared=compared, naming=snapshot.naming, deleted=snapshot.deleted
    )
    partitions = {key: field_of(snapshot.keys[key].type) for key in snapshot.partitions}
    source = _pruned(snapshot.files, snapshot.keys, partitions, options, read)
    return replace(source, snapshot=snapshot.record)


def _from_files(locations: list[str], options: Options, workspace: Workspace, known: Mapping[str, Rule]) -> Source:
    listed = partial(list_files, storage_options=options.storage_options or {})
    # A cluster's workers may have a disk that this process lacks.
    is_elsewhere = os.path.isabs(locations[0]) and not os.path.exists(locations[0]) and not glob.glob(locations[0])
    files = workspace.map("Reading footers: listing", listed, [locations])[0] if is_elsewhere else listed(locations)
    keys = hive_keys(files)
    name = without_secrets(locations[0]) + (f" and {len(locations) - 1:,} more" if len(locations) > 1 else "")
    read = partial(_read, name, options=options, workspace=workspace, known=known)
    return _pruned(files, keys, {key: key_field(values) for key, values in keys.items()}, options, read)


def _read(
    name: str,
    files: Sequence[File],
    keys: Mapping[str, pa.Array],
    options: Options,
    workspace: Workspace,
    known: Mapping[str, Rule],
) -> Source:
    for file in files:
        require(
            not file.path.lower().endswith(OTHER_FORMATS),
            f"{file.name} is neither Parquet nor CSV; save it as one of those.",
        )
    texts = [bool(CSV_NAME.search(file.path)) or (bool(options.csv) and not is_parquet(file)) for file in files]
    if all(texts):
        return from_csv(name, files, keys, options, workspace, known)
    if any(texts):
        both = f"{files[texts.index(True)].name} and {files[texts.index(False)].name}"
        raise DistselError(
            f"{name} holds both CSV and other files ({both}); choose one kind with a glob such as *.csv."
        )
    if worth_joining(files) and not options.cache and workspace.has_scratch():
        return from_small_files(name, files, keys, options, workspace)
    return from_parquet(name, files, keys, workspace.map, Where.parse(options.where).columns)


def _stage_partition(frame: pd.DataFrame, scratch: Scratch) -> Footer:
    return scratch.write(arrow_with_index(frame)[0], "a partition of the Dask frame")


def _from_dask(frame: Any, options: Options, workspace: Workspace) -> Source:
    index = [str(name) for name in frame._meta.index.names if name is not None and name not in frame.columns]
    labels = {str(label): label for label in frame.columns}
    read = columns_to_read(resolved(options, [*labels, *index]), labels)
    stage = partial(_stage_partition, scratch=workspace.scratch("A Dask frame"))
    source = source_of(
        "a Dask frame",
        workspace.map_partitions("Computing the frame", stage, frame[[labels[name] for name in read]]),
        "",
    )
    fields = {name: source.fields.get(name) or field_of(pa.null()) for name in [*labels, *index]}
    return replace(source, fields=fields, index_columns=tuple(index), unread=frozenset(labels).difference(read))


def _from_batches(batches: Iterable[pa.RecordBatch], name: str, workspace: Workspace) -> Source:
    """A stream can be read only once, and may not fit in memory."""
    scratch, footers, waiting = workspace.scratch(name), [], []
    for batch in batches:
        waiting.append(batch)
        if sum(each.get_total_buffer_size() for each in waiting) > workspace.task_bytes // 2:
            footers.append(scratch.write(pa.Table.from_batches(waiting), name))
            waiting = []
    footers += [scratch.write(pa.Table.from_batches(waiting), name)] if waiting else []
    require(footers, f"There are no rows in {name}; check how it was made.")
    return source_of(name, footers, "")


def _from_foreign(data: Any, options: Options, workspace: Workspace) -> Source:
    if is_dask_dataframe(data):
        return _from_dask(data, options, workspace)
    if is_polars_dataframe(data):
        return from_arrow(arrow_of_polars(data))
    if is_polars_lazyframe(data):
        parts = map(arrow_of_polars, data.collect_batches())
        batches = (batch for part in parts for batch in part.to_batches())
        return _from_batches(batches, "a lazy Polars frame", workspace)
    if isinstance(frame := nw.from_native(data, pass_through=True), nw.DataFrame):
        return from_arrow(frame.to_arrow())
    if hasattr(data, "to_batches"):  # an Arrow dataset or scanner, which narwhals does not wrap
        return _from_batches(data.to_batches(), "an Arrow stream", workspace)
    raise DistselError(f"Cannot read data from a {type(data).__name__}; pass a path, a list of paths or a data frame.")


def open_source(data: Any, options: Options, workspace: Workspace, known: Mapping[str, Rule]) -> Source:
    """`known` says how a CSV's columns were read before."""
    data = nw.to_native(data, pass_through=True)
    if isinstance(data, pd.DataFrame):
        return from_pandas(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(pa.Table.from_batches([data]) if isinstance(data, pa.RecordBatch) else data)
    if isinstance(data, pa.RecordBatchReader):
        return _from_batches(data, "an Arrow stream", workspace)
    if table := open_table(data, options):
        return _from_table(*table, options, workspace)
    locations = list(data) if isinstance(data, list | tuple) else [data]
    if locations and all(isinstance(location, str | os.PathLike) for location in locations):
        require(all(map(os.fspath, locations)), "The path to the data is empty; give a file, folder, glob or URL.")
        return _from_files(list(map(os.fspath, locations)), options, workspace, known)
    return _from_foreign(data, options, workspace)
