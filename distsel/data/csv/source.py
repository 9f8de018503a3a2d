"""CSV files as a source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from ...errors import require
from ...options import Options
from ..kinds import field_of
from ..listing import File, fingerprint
from ..naming import check_width, columns_to_read, resolved
from ..parquet import source_of
from ..source import Source
from ..staging import Workspace
from . import decisions
from .cells import Rule, Seen, are_codes
from .layout import CsvOptions, Layout, read_layout
from .parsing import Job, Parsed, parse


def _guesses(layout: Layout, wanted: Collection[str], options: Options, csv: CsvOptions) -> dict[str, Rule]:
    columns = dict(zip(layout.names, zip(*(row for row in layout.head if len(row) == len(layout.names)))))
    return {
        name: Rule(
            layout.decimal,
            csv.day_first,
            na_is_level=are_codes(columns.get(name, ())),
            missing=tuple(code for code in options.missing_in(name) if isinstance(code, str)),
        )
        for name in layout.names
        if name in wanted
    } or {layout.names[0]: Rule(text=True)}  # a file without any wanted column still has rows


def _by_column(parsed: Sequence[Parsed]) -> dict[str, list[Seen]]:
    runs = defaultdict(list)
    for run in (run for each in parsed for run in each.runs):
        for name, seen in run.items():
            runs[name].append(seen)
    return runs


def _settle(jobs: Sequence[Job], parsed: list[Parsed], options: Options, workspace: Workspace) -> dict[str, list[Seen]]:
    """Decide each column on all its cells, and parse again the rare file in which an early guess proved wrong."""
    runs, guesses = _by_column(parsed), {name: rule for job in jobs for name, rule in job.rules.items()}
    for name in runs:
        decisions.check_unambiguous(name, runs[name], replace(guesses[name], text=name in options.categorical))
    rules = {name: decisions.settled(of_column, guesses[name]) for name, of_column in runs.items()}
    readings = {name: decisions.shared_readings(of_column) for name, of_column in runs.items()}
    wrong = [
        index
        for index, (job, each) in enumerate(zip(jobs, parsed))
        if any(
            decisions.misread(seen, job.rules[name], rules[name], readings[name])
            for run in each.runs
            for name, seen in run.items()
        )
    ]
    again = [replace(jobs[index], rules={name: rules[name] for name in jobs[index].rules}) for index in wrong]
    for index, each in zip(wrong, workspace.map("Parsing CSV with settled types", parse, again)):
        parsed[index] = each
    return _by_column(parsed)


def _assumed(
    layouts: Sequence[Layout], parsed: Sequence[Parsed], runs: Mapping[str, list[Seen]], csv: CsvOptions
) -> dict[str, Any]:
    readings = {name: decisions.shared_readings(of_column)[:1] for name, of_column in runs.items()}
    return {
        "encoding": csv.encoding,
        "delimiter": "".join(dict.fromkeys(layout.delimiter for layout in layouts)),
        "decimal": "," if [","] in readings.values() else ".",
        "header": layouts[0].skipped_lines > layouts[0].title_lines,
        "skip_rows": layouts[0].title_lines,
        "total_rows_dropped": sum(each.dropped_total for each in parsed),
        "types": {name: decisions.kind_of(of_column) for name, of_column in runs.items()},
        "date_formats": {name: used[0] for name, used in readings.items() if used and used[0].startswith("%")},
    }


def from_csv(
    name: str, files: Sequence[File], keys: Mapping[str, pa.Array], options: Options, workspace: Workspace
) -> Source:
    csv = CsvOptions.of(options.csv)
    layouts: list[Layout] = workspace.map("Reading footers and headers", partial(read_layout, options=csv), files)
    names = list(dict.fromkeys([*(column for layout in layouts for column in layout.names), *keys]))
    check_width(name, len(names))
    options = resolved(options, names)
    wanted = dict.fromkeys(columns_to_read(options, names))
    require(any(layout.head for layout in layouts), f"There are no rows in {name}; check the path.")
    scratch, run_bytes = workspace.scratch("CSV files"), workspace.task_bytes // 4
    jobs = [
        Job(
            file,
            layout,
            _guesses(layout, wanted, options, csv),
            csv.encoding,
            {key: values[at] for key, values in keys.items()},
            scratch,
            run_bytes,
        )
        for at, (file, layout) in enumerate(zip(files, layouts))
    ]
    parsed = workspace.map("Parsing CSV", parse, jobs)
    runs = _settle(jobs, parsed, options, workspace)

    source = source_of(name, [footer for each in parsed for footer in each.footers], f"{fingerprint(files)} {csv}")
    unnamed = {column for layout in layouts for column in layout.unnamed}
    fields = {
        column: replace(
            source.fields.get(column) or field_of(pa.null()), spelling=decisions.spelling_of(runs.get(column, []))
        )
        for column in names
        if column not in unnamed or decisions.kind_of(runs.get(column, [])) != "empty"
    }
    index = tuple({names[0]} & unnamed)  # as pandas and R write their row labels
    return replace(source, fields=fields, index_columns=index, assumed=_assumed(layouts, parsed, runs, csv))
