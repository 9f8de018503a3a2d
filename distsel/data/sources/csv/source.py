"""CSV files as a source: parsed once, into typed temporary Parquet."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from ....errors import DistselError, TransientError, require
from ....options import Options
from ...naming import check_width, columns_to_read, resolved
from ...schema import field_of
from ...text import decisions
from ...text.cells import COUNTRY, MISSING, Rule, Seen, typed_cells
from ..base import Source
from ..files import File, fingerprint
from ..parquet.footer import Footer
from ..parquet.source import source_of
from ..staging import Scratch, Workspace
from .dialect import Dialect
from .layout import Layout, read_layout
from .options import CsvOptions
from .parsing import MisquotedError, check_quotes, ends_in_total, runs_of
from .parts import Part, parts_of


class Job(NamedTuple):
    layout: Layout
    rules: Mapping[str, Rule]  # for the columns to read
    keys: Mapping[str, pa.Scalar]
    scratch: Scratch
    run_bytes: int
    part: Part | None = None


class Parsed(NamedTuple):
    runs: list[tuple[Footer, dict[str, Seen]]]
    dialect: Dialect
    dropped_total: bool


def _stage(table: pa.Table, job: Job) -> tuple[Footer, dict[str, Seen]]:
    values, seen = zip(*(typed_cells(table[name], rule) for name, rule in job.rules.items()))
    staged = pa.table(list(values), list(job.rules))
    return job.scratch.write(staged, job.layout.file.name, job.keys), dict(zip(job.rules, seen))


def _parse_as(job: Job, dialect: Dialect, wary: bool = False) -> Parsed:
    staged: list[Future[tuple[Footer, dict[str, Seen]]]] = []
    total = False
    # Quoted line breaks make parsing sequential, but the typing of one run can overlap the parsing of the next.
    with ThreadPoolExecutor(2) as typists:
        for table, last in runs_of(job.layout, dialect, job.run_bytes, job.part):
            if wary:
                check_quotes(table, job.layout, dialect)
            total = last and len(table) > 0 and ends_in_total(table, job.layout)
            if len(table) > total:
                staged.append(typists.submit(_stage, table[: len(table) - total], job))
            if len(staged) > 2:
                staged[-3].result()
    return Parsed([future.result() for future in staged], dialect, total)


def _parse(job: Job) -> Parsed:
    """If the file's own dialect is in doubt, take another that gives even rows throughout."""
    with contextlib.suppress(MisquotedError):
        return _parse_as(job, job.layout.dialect, wary=True)
    for dialect in job.layout.alternatives:
        with contextlib.suppress(DistselError):
            return _parse_as(job, dialect, wary=True)
    return _parse_as(job, job.layout.dialect)


def _parse_part(job: Job) -> Parsed | None:
    """None if a part is in doubt. Only the whole file can tell which dialect it has, and which row is at fault."""
    if job.part is None:
        return _parse(job)
    try:
        return _parse_as(job, job.layout.dialect, wary=True)
    except TransientError:
        raise
    except DistselError:
        return None


def _parse_all(label: str, jobs: Sequence[Job], workspace: Workspace) -> list[Parsed]:
    """A result for each file."""
    cut = [(at, job._replace(part=part)) for at, job in enumerate(jobs) for part in parts_of(job.layout, job.run_bytes)]
    by_file = defaultdict(list)
    for (at, _), parsed in zip(cut, workspace.map(label, _parse_part, [job for _, job in cut])):
        by_file[at].append(parsed)
    doubted = [at for at, parts in by_file.items() if None in parts]
    for at, parsed in zip(doubted, workspace.map(f"{label} in one piece", _parse, [jobs[at] for at in doubted])):
        by_file[at] = [parsed]
    return [parts[-1]._replace(runs=[run for each in parts for run in each.runs]) for parts in by_file.values()]


def _guess(layout: Layout, at: int, known: Rule, options: Options, csv: CsvOptions) -> Rule:
    name = layout.names[at]
    cells = {row[at].strip() for row in layout.head if at < len(row)}.difference(MISSING)
    return Rule(
        kind="code" if name in (*options.categorical, options.groups) and known.kind != "text" else known.kind,
        decimal=layout.decimal or known.decimal,
        day_first=known.day_first if csv.day_first is None else csv.day_first,
        na_is_level=bool(cells) and all(re.fullmatch(COUNTRY, cell) for cell in cells),  # as Namibia is
        missing=options.missing_words(name),
    )


def _by_column(parsed: Sequence[Parsed]) -> dict[str, list[Seen]]:
    columns = defaultdict(list)
    for name, seen in (pair for each in parsed for _, run in each.runs for pair in run.items()):
        columns[name].append(seen)
    return columns


def _settled(jobs: Sequence[Job], workspace: Workspace) -> list[Parsed]:
    """Decide each column on all its cells, and parse again the rare file in which an early guess proved wrong."""
    parsed = _parse_all("Parsing CSV", jobs, workspace)
    columns = _by_column(parsed)
    guesses = {name: rule for job in jobs for name, rule in job.rules.items()}
    decisions.refuse_doubts(columns, guesses)
    rules = {name: decisions.settled(runs, guesses[name]) for name, runs in columns.items()}
    readings = {name: decisions.readings_of(runs) for name, runs in columns.items()}
    again = {}
    for at, job in enumerate(jobs):
        runs = (pair for _, run in parsed[at].runs for pair in run.items())
        if any(decisions.misread(seen, job.rules[name], rules[name], readings[name]) for name, seen in runs):
            again[at] = job._replace(rules={name: rules[name] for name in job.rules})
    redone = dict(zip(again, _parse_all("Parsing CSV with settled types", list(again.values()), workspace)))
    return [redone.get(at, each) for at, each in enumerate(parsed)]


def from_csv(
    name: str,
    files: Sequence[File],
    keys: Mapping[str, pa.Array],
    options: Options,
    workspace: Workspace,
    known: Mapping[str, Rule],
) -> Source:
    """`known` says how columns were read before, which a new batch of rows may not show."""
    csv = CsvOptions.of(options.csv)
    read = partial(read_layout, options=csv, missing=options.missing_words())
    layouts: list[Layout] = workspace.map("Reading footers and headers", read, files)
    names = list(dict.fromkeys([*(column for layout in layouts for column in layout.names), *keys]))
    check_width(name, len(names))
    options = resolved(options, names)
    wanted = set(columns_to_read(options, names))
    require(any(layout.head for layout in layouts), f"There are no rows in {name}; check the path.")
    scratch, jobs = workspace.scratch("CSV files"), []
    for number, layout in enumerate(layouts):
        places = {column: at for at, column in enumerate(layout.names) if column in wanted}
        rules = {column: _guess(layout, at, known.get(column, Rule()), options, csv) for column, at in places.items()}
        rules = rules or {layout.names[0]: Rule("text")}  # a file without any wanted column still has rows
        own_keys = {key: values[number] for key, values in keys.items()}
        jobs.append(Job(layout, rules, own_keys, scratch, workspace.task_bytes // 4))
    parsed = _settled(jobs, workspace)
    columns = _by_column(parsed)
    source = source_of(name, [footer for each in parsed for footer, _ in each.runs], fingerprint(files, csv))
    unnamed = {column for layout in layouts for column in layout.unnamed}
    fields = {
        column: replace(
            source.fields.get(column, field_of(pa.null())),
            settled=True,
            spelling=decisions.spelling_of(columns.get(column, [])),
        )
        for column in names
        if column not in unnamed or decisions.kind_of(columns.get(column, [])) != "empty"
    }
    assumed = parsed[0].dialect._asdict() | decisions.recorded(columns)
    assumed.update(encoding=csv.encoding, header=bool(layouts[0].header_lines), skip_rows=layouts[0].header_lines.start)
    assumed["total_rows_dropped"] = sum(each.dropped_total for each in parsed)
    index = tuple({names[0]} & unnamed)  # as pandas and R write their row labels
    return replace(source, fields=fields, index_columns=index, assumed=assumed, unread=frozenset(names) - wanted)
