"""One streaming parse of a CSV file, into typed temporary files."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import DistselError, require
from ..listing import File
from ..parquet import Footer
from ..staging import Scratch
from .cells import Rule, Seen, typed_cells
from .layout import Layout, not_text, open_bytes

BLOCK_BYTES = 1 << 20
RUN_ROWS = 1 << 17
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Job:
    file: File
    layout: Layout
    rules: Mapping[str, Rule]  # for the columns to read
    encoding: str
    keys: Mapping[str, pa.Scalar]
    scratch: Scratch
    run_bytes: int


@dataclass(frozen=True)
class Parsed:
    footers: list[Footer]
    runs: list[dict[str, Seen]]
    dropped_total: bool


def _batches(job: Job) -> Iterator[pa.RecordBatch]:
    layout, ragged = job.layout, []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f" \t\x1a{layout.delimiter}"):
            return "skip"
        ragged.append(row)
        return "error"

    read = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=max(BLOCK_BYTES, 2048 * len(layout.names)),
        skip_rows=layout.skipped_lines,
        column_names=layout.names,
        encoding=job.encoding,
    )
    parse = pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged)
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(layout.names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    with job.file.reading("check its quotes, and csv delimiter and skip_rows"):
        try:
            yield from pyarrow.csv.open_csv(open_bytes(job.file), read, parse, convert) if layout.head else ()
        except (pa.ArrowInvalid, UnicodeError) as error:
            for row in ragged:
                raise DistselError(
                    f"Row {row.number} of {job.file.name} has {row.actual_columns} fields, not {row.expected_columns} "
                    f"({row.text[:60]!r}); repair it, or set csv delimiter or skip_rows."
                ) from None
            raise (
                not_text(job.file, job.encoding) if isinstance(error, UnicodeError) or "UTF8" in str(error) else error
            ) from None


def _runs(job: Job) -> Iterator[tuple[pa.Table, bool]]:
    """Runs of rows, each with whether it is the last."""
    waiting: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    for batch in _batches(job):
        if n_rows >= RUN_ROWS or n_bytes >= job.run_bytes:
            yield pa.Table.from_batches(waiting), False
            waiting, n_rows, n_bytes = [], 0, 0
        waiting.append(batch)
        n_rows, n_bytes = n_rows + batch.num_rows, n_bytes + batch.get_total_buffer_size()
    if waiting:
        yield pa.Table.from_batches(waiting), True


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = None
    for cells in table.columns:
        blank = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty))


def _without_headers(table: pa.Table, layout: Layout) -> pa.Table:
    """Files that were joined end to end repeat their header."""
    if len(layout.names) < 2 or layout.skipped_lines == layout.title_lines:
        return table
    header = pa.scalar(True)
    for name, cells in zip(layout.names, table.columns):
        written = "" if name in layout.unnamed else name.strip()
        header = pc.and_(header, pc.equal(pc.utf8_trim(cells, " \ufeff").fill_null(""), written))
        if not pc.any(header).as_py():
            return table
    return table.filter(pc.invert(header))


def _ends_in_total(table: pa.Table, job: Job) -> bool:
    """A spreadsheet's last row of sums: "Total", then nothing but numbers."""
    last = [cell for cell in table.slice(len(table) - 1).to_pylist()[0].values() if cell and cell.strip()]
    require(
        not (last[-1].endswith("\n") and job.layout.delimiter in last[-1]),
        f"A quote in {job.file.name} is never closed, in the cell that starts {last[-1][:40]!r}; close or remove it.",
    )
    first_cells = table.column(0)[:-1]
    is_a_level = pc.any(pc.equal(first_cells, last[0])).as_py()
    return (
        bool(TOTAL.fullmatch(last[0].strip()))
        and not is_a_level
        and not any(cell.strip()[0].isalpha() for cell in last[1:])
    )


def _stage(table: pa.Table, job: Job) -> tuple[Footer, dict[str, Seen]]:
    typed = {name: typed_cells(table[name], rule) for name, rule in job.rules.items()}
    staged = pa.table({name: values for name, (values, _) in typed.items()})
    return job.scratch.write(staged, job.file.name, job.keys), {name: seen for name, (_, seen) in typed.items()}


def parse(job: Job) -> Parsed:
    done, total = [], False
    pending: collections.deque[Future[tuple[Footer, dict[str, Seen]]]] = collections.deque()
    # Quoted line breaks make parsing sequential, but the typing of one run can overlap the parsing of the next.
    with ThreadPoolExecutor(2) as typists:
        for table, last in _runs(job):
            table = _without_headers(_without_empty_rows(table), job.layout)
            total = last and len(table) > 0 and _ends_in_total(table, job)
            if len(table) > total:
                pending.append(typists.submit(_stage, table.slice(0, len(table) - total), job))
            while len(pending) > 2:
                done.append(pending.popleft().result())
        done += [future.result() for future in pending]
    return Parsed([footer for footer, _ in done], [seen for _, seen in done], total)
