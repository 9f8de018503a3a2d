"""Where a CSV file's table starts and what its columns are called, from its first lines."""

from __future__ import annotations

import collections
import io
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import fsspec.compression
import pyarrow as pa

from ....errors import DistselError, few, require
from ...text.cells import GAP
from ..files import File
from .dialect import Dialect, alternatives, sniff
from .options import CsvOptions

ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
OTHER_CODECS = {".xz": "xz", ".zip": "zip"}
CSV_NAME = re.compile(r"\.((csv|tsv|psv|tab|txt)(\.(gz|bz2|zst|lz4|xz))?|zip)(\?|$)", re.IGNORECASE)
HEAD_CHARACTERS = 1 << 16
HEAD_ROWS = 30
NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
DECIMAL_MARKS = {mark: re.compile(rf"[-+]?([\d., ]*\d\{mark}(\d\d?|\d{{4,}})|(0|\d{{4,}})\{mark}\d+)") for mark in ".,"}


class Row(NamedTuple):
    cells: list[str]
    lines: range

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def n_numbers(self) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    file: File
    encoding: str
    dialect: Dialect
    alternatives: list[Dialect]
    decimal: str | None  # None if the first lines do not tell
    names: list[str]
    unnamed: list[str]
    header_lines: range
    head: list[list[str]]
    ends_in_delimiter: bool  # each row does, and the header does not


def _suffix(file: File) -> str:
    return PurePosixPath(file.path.partition("?")[0].lower()).suffix


def is_compressed(file: File) -> bool:
    return _suffix(file) in ARROW_CODECS | OTHER_CODECS


def open_bytes(file: File) -> Any:
    suffix = _suffix(file)
    if suffix in OTHER_CODECS:
        return pa.PythonFile(fsspec.compression.compr[OTHER_CODECS[suffix]](file.open(), mode="rb"), "r")
    return pa.input_stream(file.open(), ARROW_CODECS.get(suffix), buffer_size=1 << 20)


def not_text(file: File, encoding: str) -> DistselError:
    return DistselError(
        f"{file.name} is not {encoding} text; name its encoding (--csv encoding=...), which is utf-16 for "
        "Excel's Unicode text and PowerShell, and cp1252 for most other Windows programs."
    )


def _head_lines(file: File, encoding: str) -> list[str]:
    with file.reading(), io.TextIOWrapper(open_bytes(file), encoding, newline="") as text:
        try:
            lines = text.readlines(HEAD_CHARACTERS)
            lines += itertools.islice(text, max(HEAD_ROWS - len(lines), 0))
        except UnicodeError:
            raise not_text(file, encoding) from None
    if "\0" in "".join(lines[:2]):
        raise not_text(file, encoding)
    return [line.removeprefix("\ufeff") for line in lines]


def _rows(lines: Sequence[str], dialect: Dialect, skipped: int) -> list[Row]:
    reader = dialect.reader(lines[skipped:])
    rows = [Row([], range(skipped))]
    for cells in reader:
        rows.append(Row(cells, range(rows[-1].lines.stop, skipped + reader.line_num)))
    return [row for row in rows if row.filled]


def _usual(rows: Sequence[Row]) -> list[Row]:
    """The rows with the commonest number of fields past one. None, if so few have it that the file is one column."""
    widths = collections.Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    usual = [row for width, _ in widths.most_common(1) for row in rows if len(row.cells) == width]
    return usual if 5 * len(usual) > len(rows) else []


def _dialect(lines: Sequence[str], options: CsvOptions, skipped: int) -> Dialect:
    """Spaces, which also part words, separate columns only if they give more even rows, with numbers in each."""
    sniffed = sniff(lines[skipped:], options)
    aligned = sniffed._replace(delimiter=" ", aligned=True, quote='"' if options.quote is None else options.quote)
    usual = _usual(_rows(lines, sniffed, skipped))
    spaced = _rows(lines, aligned, skipped) if options.delimiter in (None, " ") else []
    if len(even := _usual(spaced)) > len(usual):
        has_names = len(spaced[0].cells) > 1 or lines[skipped].startswith('"')
        if options.delimiter or (has_names and all(row.n_numbers for row in even[1:])):
            return aligned
    return sniffed if usual or options.delimiter else sniffed._replace(delimiter=",")


def _words_over_numbers(row: Row, below: Sequence[Row], missing: Collection[str] = ()) -> int:
    """The cells that name their column: words, with nothing but numbers and gaps below."""

    def is_word(cell: str) -> bool:
        return not (NUMBER.fullmatch(cell) or GAP.fullmatch(cell.strip()) or cell.strip() in missing)

    columns = (
        [cell for other in below for cell in other.cells[at : at + 1]]
        for at, own in enumerate(row.cells)
        if is_word(own)
    )
    return sum(not any(map(is_word, column)) and any(map(NUMBER.fullmatch, column)) for column in columns)


def _header_at(rows: Sequence[Row]) -> int:
    """Titles and notes fill few cells."""
    # NumPy also starts its header with "# ", but then numbers follow.
    if len(rows) > 2 and rows[0].cells[0].startswith("# ") and not rows[1].n_numbers:
        return 1 + _header_at(rows[1:])
    width = len(usual[0].cells) if (usual := _usual(rows)) else 1
    most = min(max(len(row.filled) for row in rows[:HEAD_ROWS]), width)
    full = [2 * len(row.filled) > most or (width == 2 and bool("".join(row.cells[1:]).strip())) for row in rows]
    first = next(
        (at for at, row in enumerate(rows) if full[at] and row.cells[width - 1 :] and not any(row.cells[width:])), 0
    )
    if not first or _words_over_numbers(rows[first], rows[first + 1 : HEAD_ROWS]):
        return first
    # A header of another width must not pass for a title, or a row of data would take its place.
    above = rows[first - 1]
    one_short = len(above.cells) == width - 1 and above.lines.stop == rows[first].lines.start
    return first - ((one_short or full[first - 1]) if rows[first].n_numbers else (one_short and full[first - 1]))


def _looks_like_data(rows: Sequence[Row]) -> bool:
    """Every cell is a number, or there are numbers and every word comes again further down its column."""
    words = [(at, cell) for at, cell in enumerate(rows[0].cells) if cell.strip() and not NUMBER.fullmatch(cell)]
    return rows[0].n_numbers > 0 and all(
        any(row.cells[at : at + 1] == [cell] for row in rows[1:]) for at, cell in words
    )


def _check_one_header(file: File, rows: Sequence[Row], missing: Collection[str]) -> None:
    """Questions or units below the names would turn each column into text."""
    suspects = rows[: min(len(rows) // 2, 3)]
    extra = [_words_over_numbers(row, rows[len(suspects) :], missing) > row.n_numbers for row in suspects]
    if len(rows) > 2 and extra[0]:
        raise DistselError(
            f"Below its names, {file.name} seems to have a second header ({few(rows[0].filled, 3)}); skip it with csv="
            f"{{'header_rows': {[*extra, False].index(False) + 1}}} (--csv header_rows=...), or give 1 if it is data."
        )


def _names(cells: Sequence[str]) -> list[str]:
    """Padding goes. A trailing space on a few names is not padding, and stays, as other readers keep it."""
    padded = any(cell != cell.lstrip() for cell in cells) or 2 * sum(cell != cell.rstrip() for cell in cells) >= len(
        cells
    )
    return [cell.strip().strip('"') if padded or not cell.strip() else cell for cell in cells]


def _fitted(names: Sequence[str], head: Sequence[Sequence[str]], quoted: bool) -> list[str]:
    """A name for each field, where a delimiter ends only the header or only the rows, or R has left out its labels'."""
    widths = {len(cells) for cells in head[:HEAD_ROWS]}
    if widths == {len(names) - 1} and not names[-1]:
        return list(names[:-1])
    if widths != {len(names) + 1}:
        return list(names)
    if not any(cells[-1].strip() for cells in head):
        return [*names, ""]
    are_labels = len({cells[0] for cells in head}) == len(head) and (quoted or len(names) > 1)  # not 1,5 and 2,5
    return ["", *names] if are_labels else list(names)


def _decimal(head: Sequence[Sequence[str]], delimiter: str) -> str | None:
    """The mark that more columns show beyond doubt."""
    cells = {(at, cell.strip()) for row in head for at, cell in enumerate(row)}
    shown = {mark: len({at for at, cell in cells if sure.fullmatch(cell)}) for mark, sure in DECIMAL_MARKS.items()}
    if any(shown.values()):
        return max(shown, key=shown.__getitem__)
    return "." if delimiter == "," else None


def read_layout(file: File, options: CsvOptions, missing: Collection[str]) -> Layout:
    lines = _head_lines(file, options.encoding)
    skipped = options.skip_rows or 0
    if declared := re.fullmatch(r"sep=(.)\s*", "".join(lines[skipped : skipped + 1])):  # Excel's own hint
        options = replace(options, delimiter=options.delimiter or declared[1])
        skipped += 1
    dialect = _dialect([*lines, ""], options, min(skipped, len(lines)))
    rows = _rows(lines, dialect, skipped)
    require(rows, f"{file.name} holds no table; check the path and skip_rows.")
    if options.skip_rows is None and options.header is not False:
        rows = rows[_header_at(rows) :]
    header = options.header
    if header is None:
        header = not options.names or _names(rows[0].cells) == list(options.names)
        require(
            not header or options.names or not _looks_like_data(rows),
            f"The first row of {file.name} looks like data, not names; pass csv={{'header': False}}, with 'names' to "
            "name the columns, or csv={'header': True} if those are the names (--csv header=false).",
        )
    if header and options.header_rows is None:
        _check_one_header(file, rows[1:], missing)
    headers = rows[: header * (options.header_rows or 1)]
    head = [row.cells for row in rows[len(headers) :]]
    start = rows[0].lines.start
    written = _names(rows[0].cells) if header else [f"column_{at + 1}" for at in range(len(rows[0].cells))]
    fitted = _fitted(written, head, lines[start].startswith('"'))
    given = options.names or fitted
    require(
        len(given) == len(fitted),
        f"{file.name} has {len(fitted)} columns but csv names has {len(given)}; give one for each.",
    )
    names = [name or f"column_{at + 1}" for at, name in enumerate(given)]
    repeated = [name for name, count in collections.Counter(names).items() if count > 1]
    require(
        not repeated, f"{file.name} has more than one column named {few(repeated)}; rename them, or pass csv names."
    )
    return Layout(
        file=file,
        encoding=options.encoding,
        dialect=dialect,
        alternatives=alternatives(dialect, "".join(lines), options),
        decimal=options.decimal or _decimal(head, dialect.delimiter),
        names=names,
        unnamed=[name for name, own in zip(names, given) if not own],
        header_lines=range(start, headers[-1].lines.stop if headers else start),
        head=head,
        ends_in_delimiter=given == [*written, ""],
    )
