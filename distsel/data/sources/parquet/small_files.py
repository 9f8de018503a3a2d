"""Many small Parquet files are joined once, since each later pass would pay more to open them than to read them."""

from __future__ import annotations

import glob
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

import numpy as np
import pyarrow as pa

from ....options import Options
from ...filter import Where
from ...naming import folded
from ...remote.requests import Range, Request
from ..base import Fragment, Source
from ..files import File, fingerprint
from ..staging import Scratch, Workspace
from .footer import Footer
from .reader import open_reader
from .source import source_of

MANY_FILES = 200
SMALL_BYTES = 2 << 20
PACKED_FILES = 16
RUN_BYTES = 32 << 20  # short enough to share out evenly
MOST_BYTES = 16 << 30

Keyed = tuple[File, Mapping[str, pa.Scalar]]


def worth_joining(files: Sequence[File]) -> bool:
    return len(files) >= MANY_FILES and sum(file.size for file in files) <= min(SMALL_BYTES * len(files), MOST_BYTES)


def _wanted(names: Iterable[str], options: Options) -> list[str]:
    """As `columns_to_read`, but before the names can be checked, so it errs on the side of reading."""
    named = [*options.roles.values(), *options.keep, *(options.columns or ()), *Where.parse(options.where).columns]
    patterns = [each for each in named if glob.has_magic(each)]
    needed = set(map(folded, named))
    return [
        name
        for name in names
        if folded(name) in needed
        or any(fnmatchcase(name, each) for each in patterns)
        or (options.columns is None and name not in options.exclude)
    ]


def _contents(files: Sequence[File]) -> Iterator[Callable[[], pa.NativeFile]]:
    """Remote files are all requested at once, and whole."""
    requests = {file.path: Request([Range(file, 0, file.size)]) for file in files if file.system is not None}
    for request in requests.values():
        request.send()
    try:
        for file in files:
            yield partial(_at_hand, requests.pop(file.path)) if file.path in requests else file.open
    finally:
        for request in requests.values():
            request.drop()


def _at_hand(request: Request) -> pa.NativeFile:
    return pa.BufferReader(request.send().result())


def _join(run: Sequence[Keyed], options: Options, scratch: Scratch, most_bytes: int) -> list[Footer]:
    footers: list[Footer] = []
    waiting: list[tuple[Keyed, int]] = []
    tables: list[pa.Table] = []
    schema, leaves, size = pa.schema([]), [], 0

    def flush() -> None:
        table = pa.concat_tables(tables)
        files = np.repeat(np.arange(len(waiting)), [n_rows for _, n_rows in waiting])
        fragments = tuple(Fragment(file.name, n_rows) for (file, _), n_rows in waiting)
        whole = schema
        for key in (key for key in waiting[0][0][1] if key not in schema.names):
            values = pa.array([keys[key] for (_, keys), _ in waiting], waiting[0][0][1][key].type).take(files)
            table, whole = table.append_column(key, values), whole.append(pa.field(key, values.type))
        footers.append(scratch.write(table, waiting[0][0][0].name)._replace(schema=whole, fragments=fragments))
        waiting.clear()
        tables.clear()

    for keyed, content in zip(run, _contents([file for file, _ in run])):
        with keyed[0].reading():
            reader = open_reader(content())
            own = reader.schema_arrow
            if waiting and (size > most_bytes or not own.equals(schema)):
                flush()
            if not waiting:
                schema, wanted, size = own, set(_wanted(own.names, options) or own.names[:1]), 0
                leaves = [leaf for leaf, path in enumerate(reader.column_paths) if path[0] in wanted]
            tables.append(reader.read_all(leaves, use_threads=False))
            waiting.append((keyed, len(tables[-1])))
            size += tables[-1].get_total_buffer_size()
            if len(waiting) % PACKED_FILES == 0:  # so that the next files reuse these many small buffers
                tables[-PACKED_FILES:] = [pa.concat_tables(tables[-PACKED_FILES:]).combine_chunks()]
    flush()
    return footers


def from_small_files(
    name: str, files: Sequence[File], keys: Mapping[str, pa.Array], options: Options, workspace: Workspace
) -> Source:
    keyed = [(file, {key: values[at] for key, values in keys.items()}) for at, file in enumerate(files)]
    run_of = np.cumsum([file.size for file in files]) // min(RUN_BYTES, workspace.task_bytes)
    runs = [[each for _, each in run] for _, run in itertools.groupby(zip(run_of, keyed), lambda pair: pair[0])]
    join = partial(
        _join,
        options=replace(options, client=None, validation=None, scoring=None),
        scratch=workspace.scratch("small files"),
        most_bytes=workspace.task_bytes,
    )
    footers = [footer for footers in workspace.map("Joining small files", join, runs) for footer in footers]
    source = source_of(name, footers, fingerprint(files))
    read = _wanted(source.fields, options)
    return replace(source, unread=frozenset(source.fields).difference(read, keys))
