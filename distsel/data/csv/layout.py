"""Where a CSV file's table starts and how its fields are separated, from its first lines."""

from __future__ import annotations

import codecs
import collections
import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import fsspec.compression
import pyarrow as pa

from ...errors import DistselError, few, require, unknown
from ...options import is_count
from ..listing import File

ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
OTHER_CODECS = {".xz": "xz", ".zip": "zip"}
SUFFIXES = (".csv", ".tsv", ".psv", ".tab", ".txt")
DELIMITERS = "\t;|,"  # in order of preference, since commas also stand in numbers and prose
HEAD_CHARACTERS = 1 << 16
HEAD_ROWS = 30
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
DECIMAL_MARKS = {mark: re.compile(rf"[-+]?([\d., ]*\d\{mark}(\d\d?|\d{{4,}})|(0|\d{{4,}})\{mark}\d+)") for mark in ".,"}


@dataclass(frozen=True)
class CsvOptions:
    """The `csv` keyword. None leaves a setting to be worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    names: tuple[str, ...] | None = None
    skip_rows: int | None = None
    day_first: bool | None = None

    @staticmethod
    def of(given: Mapping[str, Any] | None) -> CsvOptions:
        require(isinstance(given, Mapping | None), f"csv takes a dict such as {{'delimiter': ';'}}, not {given!r}.")
        values, known = dict(given or {}), [field.name for field in fields(CsvOptions)]
        for name in values.keys() - known:
            raise unknown("csv option", name, known)
        if values.get("header", True) is None:  # as pandas spells it
            values["header"] = False
        if isinstance(names := values.get("names"), str):
            names = names.split(",")
        if isinstance(skipped := values.get("skip_rows"), str) and skipped.isdecimal():
            skipped = int(skipped)
        delimiter = {"tab": "\t", "\\t": "\t"}.get(values.get("delimiter", ""), values.get("delimiter"))
        values.update(names=names and tuple(map(str, names)), skip_rows=skipped, delimiter=delimiter)
        options = CsvOptions(**values)
        require(
            delimiter is None or (len(delimiter) == 1 and delimiter.isascii()),
            f"The csv delimiter must be one character, not {delimiter!r}.",
        )
        require(options.decimal in (None, ".", ","), f"The csv decimal must be '.' or ',', not {options.decimal!r}.")
        require(
            skipped is None or is_count(skipped, 0), f"The csv skip_rows must be a count of lines, not {skipped!r}."
        )
        for name in ("header", "day_first"):
            require(isinstance(getattr(options, name), bool | None), f"The csv {name} must be true or false.")
        try:
            codecs.lookup(options.encoding)
        except LookupError:
            raise DistselError(f"There is no encoding {options.encoding!r}; try 'cp1252' or 'utf-16'.") from None
        return options


def is_csv(path: str) -> bool:
    name = PurePosixPath(path.partition("?")[0].lower())
    return (
        name.with_suffix("") if name.suffix in ARROW_CODECS | OTHER_CODECS else name
    ).suffix in SUFFIXES or name.suffix == ".zip"


def open_bytes(file: File) -> Any:
    suffix = PurePosixPath(file.path.partition("?")[0].lower()).suffix
    if suffix in OTHER_CODECS:
        return pa.PythonFile(fsspec.compression.compr[OTHER_CODECS[suffix]](file.open(), mode="rb"), "r")
    return pa.input_stream(file.open(), ARROW_CODECS.get(suffix), buffer_size=1 << 20)


def not_text(file: File, encoding: str) -> DistselError:
    return DistselError(
        f"{file.name} is not {encoding} text; name its encoding, as in csv={{'encoding': 'cp1252'}} "
        "(--csv encoding=cp1252)."
    )


class Row(NamedTuple):
    cells: list[str]
    first_line: int  # counted from 0
    next_line: int

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str | None  # None if the first lines do not tell
    names: list[str]
    unnamed: list[str]
    title_lines: int
    skipped_lines: int  # with the header
    head: list[list[str]]


def _head_lines(file: File, encoding: str) -> list[str]:
    with file.reading(), io.TextIOWrapper(open_bytes(file), encoding, newline="") as text:
        try:
            lines = text.readlines(HEAD_CHARACTERS)
            while len(lines) < HEAD_ROWS and (line := text.readline()):
                lines.append(line)
        except UnicodeError:
            raise not_text(file, encoding) from None
    if any("\0" in line for line in lines[:2]):
        raise not_text(file, encoding)
    return [line.removeprefix("\ufeff") for line in lines]


def _rows(lines: Sequence[str], delimiter: str, skipped: int) -> list[Row]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter)
    rows, line = [], skipped
    for cells in reader:
        rows.append(Row(cells, line, line := skipped + reader.line_num))
    return [row for row in rows if row.filled]


def _usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields, and the rows that have it. One field is usual only if nearly every row has it."""
    widths = collections.Counter(len(row.cells) for row in rows)
    several = [(width, count) for width, count in widths.most_common() if width > 1]
    return several[0] if several and several[0][1] * 5 > len(rows) else (1, 0)


def _first_of_table(rows: Sequence[Row]) -> int:
    """Titles and notes fill few cells."""
    width = _usual_width(rows)[0]
    # NumPy also starts its header with "# ", but then numbers follow.
    if len(rows) > 2 and rows[0].cells[0].startswith("# ") and not any(map(NUMBER.fullmatch, rows[1].filled)):
        return 1 + _first_of_table(rows[1:])

    def full(row: Row) -> bool:
        used = max(len(other.filled) for other in rows[:HEAD_ROWS])
        return 2 * len(row.filled) > min(used, width) or (
            width == 2 and len(row.cells) == 2 and bool(row.cells[1].strip())
        )

    first = next((at for at, row in enumerate(rows) if len(row.cells) == width and full(row)), 0)
    # A header of the wrong width must not pass for a title, or a row of data would take its place.
    wrong_width = first and full(rows[first - 1]) and any(map(NUMBER.fullmatch, rows[first].filled))
    return first - bool(wrong_width)


def _looks_like_data(rows: Sequence[Row]) -> bool:
    """Every cell is a number, or there are numbers and every word comes again further down its column."""
    cells = [(at, cell.strip()) for at, cell in enumerate(rows[0].cells) if cell.strip()]
    words = [(at, cell) for at, cell in cells if not NUMBER.fullmatch(cell)]
    again = [any(row.cells[at : at + 1] == [rows[0].cells[at]] for row in rows[1:]) for at, _ in words]
    return len(words) < len(cells) and all(again)


def _looks_spaced(rows: Sequence[Row]) -> bool:
    """One column, whose every row is the same count of words, numbers among them."""
    words = [row.cells[0].split() for row in rows if len(row.cells) == 1]
    even = len(words) == len(rows) > 1 and len({len(each) for each in words}) == 1
    return even and len(words[0]) > 1 and all(any(map(NUMBER.fullmatch, each)) for each in words[1:])


def _names(cells: Sequence[str]) -> list[str]:
    """Padding goes. A trailing space on a few names is not padding, and stays, as other readers keep it."""
    padded = any(cell != cell.lstrip() for cell in cells) or 2 * sum(cell != cell.rstrip() for cell in cells) >= len(
        cells
    )
    return [cell.strip().strip('"') if padded or not cell.strip() else cell for cell in cells]


def _decimal(head: Sequence[Sequence[str]], delimiter: str) -> str | None:
    seen = {
        mark: len(
            {at for row in head for at, cell in enumerate(row) if mark in cell and pattern.fullmatch(cell.strip())}
        )
        for mark, pattern in DECIMAL_MARKS.items()
    }
    return max(seen, key=seen.__getitem__) if any(seen.values()) else "." if delimiter == "," else None


def read_layout(file: File, options: CsvOptions) -> Layout:
    lines, skipped = _head_lines(file, options.encoding), options.skip_rows or 0
    require(any(line.strip() for line in lines[skipped:]), f"{file.name} holds no table; check the path and skip_rows.")
    delimiter = options.delimiter
    if declared := re.fullmatch(r"sep=(.)\s*", lines[skipped]):  # Excel's own hint
        delimiter, skipped = delimiter or declared[1], skipped + 1
    with file.reading("check its quotes"):
        tried = {each: _rows(lines, each, skipped) for each in delimiter or DELIMITERS}
    delimiter = max(
        tried, key=lambda each: (_usual_width(tried[each])[1], each == "," and not _usual_width(tried[each])[1])
    )
    rows = tried[delimiter]
    require(rows, f"{file.name} holds no table; check the path and skip_rows.")
    rows = rows[_first_of_table(rows) if options.skip_rows is None and options.header is not False else 0 :]

    require(
        options.delimiter or not _looks_spaced(rows),
        f"Spaces seem to separate the columns of {file.name}; pass csv={{'delimiter': ' '}}, or ',' for one column.",
    )
    header = options.header
    if header is None:
        header = not options.names or _names(rows[0].cells) == list(options.names)
        require(
            not header or options.names or not _looks_like_data(rows),
            f"The first row of {file.name} looks like data, not names; pass csv={{'header': False}}, with 'names' to "
            "name the columns, or csv={'header': True} if those are the names (--csv header=false).",
        )
    given = options.names or (
        _names(rows[0].cells) if header else [f"column_{at + 1}" for at in range(len(rows[0].cells))]
    )
    require(
        len(given) == len(rows[0].cells),
        f"{file.name} has {len(rows[0].cells)} columns but csv names has {len(given)}; give one for each.",
    )
    names = [name or f"column_{at + 1}" for at, name in enumerate(given)]
    repeated = [name for name, count in collections.Counter(names).items() if count > 1]
    require(
        not repeated, f"{file.name} has more than one column named {few(repeated)}; rename them, or pass csv names."
    )
    head = [row.cells for row in rows[header:]]
    return Layout(
        delimiter,
        options.decimal or _decimal(head, delimiter),
        names,
        [name for name, written in zip(names, given) if not written],
        rows[0].first_line,
        rows[0].next_line if header else rows[0].first_line,
        head,
    )
