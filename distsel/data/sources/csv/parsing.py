"""One streaming parse of a CSV file, into runs of rows of text."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ....errors import DistselError, require
from .dialect import Dialect
from .layout import Layout, not_text, open_bytes
from .parts import Part, open_part, without_marker

BLOCK_BYTES = 1 << 20
RUN_ROWS = 1 << 17
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
UNESCAPED = r'^[^"]*\\([^"]|\\")*"$'  # what is left of "a \"b\" c" if the backslash is no escape


class MisquotedError(DistselError):
    """Another quote or escape may be the file's own."""


def _ragged(layout: Layout, number: int | None, n_fields: int, text: str) -> DistselError:
    return (MisquotedError if '"' in text else DistselError)(
        f"Row {number} of {layout.file.name} has {n_fields} fields, not {len(layout.names)} ({text[:60]!r}); "
        "repair it, or set csv delimiter, quote, escape or skip_rows."
    )


def _aligned_batches(layout: Layout, dialect: Dialect) -> Iterator[pa.RecordBatch]:
    """Arrow cannot take a run of spaces for one delimiter."""
    with io.TextIOWrapper(open_bytes(layout.file), layout.encoding, newline="") as lines:
        rows = enumerate(
            dialect.reader(itertools.islice(lines, layout.header_lines.stop, None)), layout.header_lines.stop + 1
        )
        while batch := dict(itertools.islice(((number, row) for number, row in rows if row), 1000)):
            for number in (number for number, row in batch.items() if len(row) != len(layout.names)):
                raise _ragged(layout, number, len(batch[number]), " ".join(batch[number]))
            yield pa.record_batch(list(map(pa.array, zip(*batch.values()))), layout.names)


def _batches(layout: Layout, dialect: Dialect, part: Part | None) -> Iterator[pa.RecordBatch]:
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t\x1a{dialect.delimiter}"):
            ragged.append(_ragged(layout, row.number, row.actual_columns, row.text))
        return "error" if ragged else "skip"

    skipped = 0 if part and part.start else layout.header_lines.stop
    read = pyarrow.csv.ReadOptions(use_threads=False, skip_rows=skipped, encoding=layout.encoding)
    read.column_names = layout.names
    read.block_size = max(BLOCK_BYTES, 2048 * len(layout.names))
    parse = pyarrow.csv.ParseOptions(
        delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
    )
    parse.quote_char = dialect.quote or False
    parse.escape_char = dialect.escape or False
    texts = dict.fromkeys(layout.names, pa.string())
    convert = pyarrow.csv.ConvertOptions(column_types=texts, null_values=[""], strings_can_be_null=True)
    try:
        yield from (
            _aligned_batches(layout, dialect)
            if dialect.aligned
            else pyarrow.csv.open_csv(
                open_part(layout, part) if part else open_bytes(layout.file), read, parse, convert
            )
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise not_text(layout.file, layout.encoding) from None
        unclosed = MisquotedError(f"Cannot read {layout.file.name} ({error}); check its quotes, or set csv quote.")
        raise (ragged[0] if ragged else unclosed) from None


def check_quotes(table: pa.Table, layout: Layout, dialect: Dialect) -> None:
    """Stop at a cell that has swallowed rows, or that an escape has cut short, if another dialect may be right."""
    may_be_unquoted = len(layout.names) > 1 and any(not other.quote for other in layout.alternatives)
    may_be_escaped = not dialect.escape and any(other.escape for other in layout.alternatives)
    for cells in itertools.chain.from_iterable(column.chunks for column in table.columns):
        content = bytes(cells.buffers()[2] or b"")  # a search of all the bytes is far quicker than one of each cell
        if may_be_unquoted and (b"\n" in content or b"\r" in content):
            broken = cells.filter(pc.match_substring_regex(cells, "[\r\n]"))
            if (pc.max(pc.count_substring(broken, dialect.delimiter)).as_py() or 0) >= len(layout.names) - 1:
                raise MisquotedError
        if may_be_escaped and b"\\" in content and pc.any(pc.match_substring_regex(cells, UNESCAPED)).as_py():
            raise MisquotedError


def _without(table: pa.Table, cells: list[str]) -> pa.Table:
    """Without the rows that hold just these cells."""
    same = pa.scalar(True)
    for cell, column in zip(cells, table.columns):
        same = pc.and_(same, pc.equal(pc.utf8_trim(column, " \t\u00a0\ufeff").fill_null(""), cell.strip()))
        if not pc.any(same).as_py():
            return table
    return table.filter(pc.invert(same))


def _of_data(batches: list[pa.RecordBatch], layout: Layout) -> pa.Table:
    table = _without(pa.Table.from_batches(batches), [""] * len(layout.names))
    if len(layout.names) > 1 and layout.header_lines:  # files that were joined end to end repeat their header
        table = _without(table, ["" if name in layout.unnamed else name for name in layout.names])
    require(
        not layout.ends_in_delimiter or table.columns[-1].null_count == len(table),
        f"The header of {layout.file.name} has one name too few; pass them all in csv names, with header=True.",
    )
    return table


def runs_of(layout: Layout, dialect: Dialect, run_bytes: int, part: Part | None) -> Iterator[tuple[pa.Table, bool]]:
    """Runs of rows, each with whether it is the file's last."""
    waiting: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    with layout.file.reading("check its quotes, and csv delimiter and skip_rows"):
        for batch in _batches(layout, dialect, part) if layout.head else ():
            if n_rows >= RUN_ROWS or n_bytes >= run_bytes:
                yield _of_data(waiting, layout), False
                waiting, n_rows, n_bytes = [], 0, 0
            waiting.append(batch)
            n_rows += batch.num_rows
            n_bytes += batch.get_total_buffer_size()
    if part and part.stop < layout.file.size:
        yield _of_data(without_marker(waiting), layout), False
    elif waiting:
        yield _of_data(waiting, layout), True


def ends_in_total(table: pa.Table, layout: Layout) -> bool:
    """A spreadsheet's last row of sums: "Total", then nothing but numbers."""
    last = [cell for cell in table.slice(len(table) - 1).to_pylist()[0].values() if cell and cell.strip()] or ["-"]
    if last[-1].endswith("\n") and layout.dialect.delimiter in last[-1]:
        raise DistselError(
            f"A quote in {layout.file.name} is never closed, at {last[-1][:40]!r}; close it, or set csv quote."
        )
    is_a_level = pc.any(pc.equal(table.column(0)[:-1], last[0])).as_py()
    only_numbers = not any(cell.strip()[0].isalpha() for cell in last[1:])
    return bool(TOTAL.fullmatch(last[0].strip())) and only_numbers and not is_a_level
