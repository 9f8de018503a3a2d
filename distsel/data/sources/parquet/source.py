"""Parquet files as a source."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ...naming import check_width
from ...schema import unify
from ..base import FEWEST_RUNS, Cut, Fragment, Mapper, MayMatch, Piece, Source, rows_to_join
from ..files import File, fingerprint
from .footer import Footer, read_footers
from .piece import ParquetPiece
from .view import Naming

PIECE_ROWS = 1 << 18
FILES_PER_TASK = 32
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def _runs(group_rows: Sequence[int], most: int) -> Iterator[tuple[tuple[int, ...], int]]:
    """Small row groups are read together."""
    run: list[int] = []
    size = 0
    for index, rows in enumerate(group_rows):
        if run and size + rows > most:
            yield tuple(run), size
            run, size = [], 0
        if rows:
            run.append(index)
            size += rows
    if run:
        yield tuple(run), size


def _fragments(footers: Sequence[Footer]) -> list[Fragment]:
    """Those that have rows. One can fill several temporary files."""
    fragments = []
    for name, group in itertools.groupby(
        (each for footer in footers for each in footer.fragments), lambda each: each.name
    ):
        parts = list(group)
        fragments.append(Fragment(name, sum(part.n_rows for part in parts), parts[0].version))
    return [fragment for fragment in fragments if fragment.n_rows]


def _matching(footer: Footer, may_match: MayMatch) -> Footer:
    """Without the row groups whose bounds rule out every row."""
    if not footer.bounds or (wanted := may_match(footer.bounds)).all():
        return footer
    rows = np.where(wanted, footer.group_rows, 0).tolist()
    [whole] = footer.fragments
    version = whole.version and f"{whole.version} {np.packbits(wanted).tobytes().hex()}"
    return footer._replace(group_rows=rows, fragments=(Fragment(whole.name, sum(rows), version),))


def _cut(
    footers: Sequence[Footer], keys: Mapping[str, pa.Array], n_columns: int, may_match: MayMatch | None, n_runs: int
) -> Cut:
    footers = [_matching(footer, may_match) for footer in footers] if may_match else footers
    most = rows_to_join(sum(sum(footer.group_rows) for footer in footers), n_columns, PIECE_ROWS, n_runs)
    pieces: list[Piece] = []
    schema_of = ""
    for at, footer in enumerate(footers):
        schema_of = schema_of if footer.schema is None else footer.file.path
        own = {key: values[at] for key, values in keys.items()}
        pieces += [
            ParquetPiece(footer.file, groups, n_rows, own, footer.dictionaries, schema_of, footer.n_bytes, footer.view)
            for groups, n_rows in _runs(footer.group_rows, most)
        ]
    return pieces, _fragments(footers)


def source_of(name: str, footers: Sequence[Footer], stamp: str, keys: Mapping[str, pa.Array] | None = None) -> Source:
    """`keys` has a row for each footer."""
    keys = keys or {}
    schemas: list[tuple[str, pa.Schema]] = []
    widths: dict[str, int] = {}
    for footer in footers:
        widths |= {column: max(width, widths.get(column, 0)) for column, width in footer.widths.items()}
        if footer.schema is not None and not (schemas and footer.schema.equals(schemas[-1][1])):
            check_width(footer.origin, len(footer.schema))
            schemas.append((footer.origin, footer.schema))
    stored = {column for _, schema in schemas for column in schema.names}
    key_schema = pa.schema([(key, values.type) for key, values in keys.items() if key not in stored])
    listed = (column for _, schema in schemas for column in (schema.pandas_metadata or {}).get("index_columns", ()))
    unnamed = (column for column in stored if UNNAMED_INDEX.fullmatch(column))
    indexes = tuple({*(column for column in listed if isinstance(column, str)), *unnamed})
    fields = unify([*schemas, ("the folder names", key_schema)])
    cut = partial(_cut, footers, keys, len(stored))
    n_bytes = sum(footer.file.size for footer in footers)
    return Source(name, fields, *cut(None, FEWEST_RUNS), stamp, indexes, n_bytes=n_bytes, widths=widths, cut=cut)


def from_parquet(
    name: str,
    files: Sequence[File],
    keys: Mapping[str, pa.Array],
    mapper: Mapper,
    compared: Sequence[str],
    naming: Naming | None = None,
    deleted: Mapping[str, bytes] | None = None,
) -> Source:
    """A table's files come with its naming, and their deleted rows by path."""
    marked = [(file, (deleted or {}).get(file.path, b"")) for file in files]
    batches = [marked[start : start + FILES_PER_TASK] for start in range(0, len(files), FILES_PER_TASK)]
    read = partial(read_footers, compared=compared, naming=naming)
    footers = [footer for batch in mapper("Reading footers", read, batches) for footer in batch]
    source = source_of(name, footers, "", keys)
    return replace(source, fingerprint=fingerprint(files, [each.version for each in source.fragments]))
