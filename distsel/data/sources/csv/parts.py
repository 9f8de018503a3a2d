"""Cuts a large CSV file into parts that tasks parse side by side.

A line break may lie inside quotes, so a cut is only a guess. It is proved when the part before it, which starts at a
true row, ends outside quotes; a marker row after each part shows that.
"""

from __future__ import annotations

import codecs
import csv
import io
import itertools
from typing import NamedTuple

import pyarrow as pa

from ....errors import DistselError
from ...remote.requests import LONG_BYTES, Range, Request
from .layout import Layout, is_compressed

PART_BYTES = 32 << 20
MARGIN_BYTES = 1 << 20  # within which a row must start
TRIED_LINES = 200
CHECKED_ROWS = 10
MARKER = "end-of-part-9e3779b97f4a7c15"
ASCII_BASED = ("utf-8", "ascii", "iso8859", "cp125")


class MiscutError(DistselError):
    """The file must be parsed whole."""


class Part(NamedTuple):
    """The rows from the first that starts after `start`, up to the first that starts after `stop`."""

    start: int
    stop: int


def parts_of(layout: Layout, most_bytes: int) -> list[Part | None]:
    """[None] for a file that is parsed whole."""
    count = layout.file.size // min(PART_BYTES, most_bytes)
    is_plain = codecs.lookup(layout.encoding).name.startswith(ASCII_BASED) and not is_compressed(layout.file)
    if count < 2 or not is_plain or layout.dialect.aligned:
        return [None]
    return list(itertools.starmap(Part, itertools.pairwise(layout.file.size * at // count for at in range(count + 1))))


def _first_row(margin: bytes, layout: Layout) -> int:
    """The first line from which a few rows have the right number of fields."""
    margin = margin[: margin.rfind(b"\n") + 1]
    start = 0
    for _ in range(TRIED_LINES):
        if not (start := margin.find(b"\n", start) + 1):
            break
        lines = io.TextIOWrapper(io.BytesIO(margin[start:]), layout.encoding, "replace", newline="")
        try:
            rows = list(itertools.islice(filter(None, layout.dialect.reader(lines)), CHECKED_ROWS))
        except csv.Error:
            continue
        if all(len(row) == len(layout.names) for row in rows[:-1] or rows):  # the margin may end inside the last
            return start
    raise MiscutError


def _read(layout: Layout, start: int, stop: int) -> bytes:
    file = layout.file
    if file.system is None:
        with file.open() as stream:
            return bytes(stream.read_at(stop - start, start))
    requests = [Request([Range(file, at, min(at + LONG_BYTES, stop))]) for at in range(start, stop, LONG_BYTES)]
    return b"".join(each.result() for each in [request.send() for request in requests])


def open_part(layout: Layout, part: Part) -> pa.NativeFile:
    """Its rows and, unless it is the last, the marker row."""
    content = _read(layout, part.start, min(part.stop + MARGIN_BYTES, layout.file.size))
    start = _first_row(content[:MARGIN_BYTES], layout) if part.start else 0
    if part.stop == layout.file.size:
        return pa.BufferReader(memoryview(content)[start:])
    length = part.stop - part.start
    marker = MARKER + layout.dialect.delimiter * (len(layout.names) - 1) + "\n"
    rows = memoryview(content)[start : length + _first_row(content[length:], layout)]
    return pa.BufferReader(b"".join([rows, marker.encode()]))


def without_marker(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    if not batches or batches[-1].column(0)[-1:].to_pylist() != [MARKER]:
        raise MiscutError
    return [*batches[:-1], batches[-1][:-1]]
