"""Tables for terminals, spreadsheets and programs. Users' text stays text in each."""

from __future__ import annotations

import csv
import json
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import click
import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..redact import printable
from .encoding import plain
from .labels import shortened

UNLIMITED_WIDTH = 10_000


def text(value: Any, style: str = "") -> Text:
    """Text in which no markup is read."""
    return Text(printable(str(value)), style)


def number(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)


def grid(headers: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[bool]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, right in zip(headers, numeric):
        table.add_column(text(header), justify="right" if right else "left", overflow="fold", no_wrap=right)
    for row in rows:
        table.add_row(*(text(number(cell)) for cell in row))
    return table


def wrapped(console: Console, width: int, paragraph: Text) -> list[Text]:
    lines = list(paragraph.wrap(console, width))
    for line in lines:
        line.rstrip()
    return lines


def aligned(
    console: Console, width: int, headers: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Collection[str]
) -> Iterator[Text]:
    """A table's lines, with no trailing spaces. Long cells are cut, but for the last of each row, which wraps."""
    *columns, lasts = zip(headers, *([printable(number(cell)) for cell in row] for row in rows))
    labels = [shortened(column, max(16, width // 3 - 6), cell_len) for column in columns]
    widths = [max(map(cell_len, column)) for column in labels]
    indent = sum(widths) + 2 * len(widths)
    for at, row in enumerate(zip(*labels, lasts)):
        *leading, last = (Text(cell, "" if at else "bold") for cell in row)
        for cell, header, room in zip(leading, headers, widths):
            cell.align("right" if header in numeric else "left", room)
        first, *rest = wrapped(console, max(12, width - indent), last)
        yield Text("  ").join([*leading, first])
        yield from (Text(" " * indent) + line for line in rest)


def console() -> Console:
    return Console(highlight=False, width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 120)


def _printable_cell(cell: Any) -> Any:
    return printable(cell) if isinstance(cell, str) else cell


def _inert(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def print_json(document: str) -> None:
    """JSON escapes only ASCII's control characters. On a terminal the others are escaped too, to the same value."""
    if sys.stdout.isatty():
        document = "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in document)
    click.echo(document, nl=False)


def _print_csv(table: pd.DataFrame) -> None:
    table = table.map(_inert)
    if sys.stdout.isatty():
        table = table.map(_printable_cell).rename(columns=_printable_cell)
    # Python quotes a carriage return only if it ends the lines, and readers end a row at one that is not quoted.
    has_return = any("\r" in cell for cell in (*table, *table.to_numpy().flat) if isinstance(cell, str))
    quoting = csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL
    table.to_csv(sys.stdout, index=False, lineterminator="\n", quoting=quoting)


def print_table(table: pd.DataFrame, form: str) -> None:
    table = table.reset_index()
    if form == "json":
        print_json(json.dumps(plain(table.to_dict("records")), indent=1, ensure_ascii=False) + "\n")
    elif form == "csv":
        _print_csv(table)
    else:
        table = table.dropna(axis="columns", how="all")
        numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
        # numbers squeezed to fit would be unreadable, so a wide table scrolls instead
        wide = Console(
            highlight=False, width=UNLIMITED_WIDTH, height=25
        )  # a dumb terminal needs both, or takes neither
        wide.print(grid(list(table), table.itertuples(index=False), numeric))
