"""Requests for ranges: merged where they are neighbours, or running ahead of a reader that goes straight through."""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from .ranges import in_background

SHORT_BYTES = 1 << 20
LONG_BYTES = 8 << 20  # longer requests gain nothing, and leave connections idle
GAP_BYTES = 256 << 10  # which cost less to fetch than another request does


class Remote(Protocol):
    @property
    def path(self) -> str: ...

    async def fetch(self, start: int, stop: int) -> bytes: ...


class Range(NamedTuple):
    file: Remote
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def place(self) -> tuple[str, int]:
        return self.file.path, self.start


class Request:
    """One request, for these ranges of a file and whatever lies between them."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self.ranges = ranges
        self.file, self.start, self.stop = ranges[0].file, ranges[0].start, ranges[-1].stop
        self._content: Future[bytes] | None = None

    def send(self) -> Future[bytes]:
        self._content = self._content or in_background(self.file.fetch(self.start, self.stop))
        return self._content

    def read(self, start: int, stop: int) -> memoryview:
        return memoryview(self.send().result())[start - self.start : stop - self.start]

    def drop(self) -> None:
        if self._content:
            self._content.cancel()
        self._content = None


def read_once(file: Remote, start: int, stop: int) -> memoryview:
    return Request([Range(file, start, stop)]).read(start, stop)


def merged(ranges: Iterable[Range], most_wasted: int) -> list[Request]:
    """`most_wasted` bounds the bytes of all the gaps that are fetched."""
    ordered = sorted(ranges, key=lambda each: each.place)
    gap = min(GAP_BYTES, most_wasted // max(len(ordered), 1))
    runs: list[list[Range]] = []
    for each in ordered:
        run = runs[-1] if runs and runs[-1][0].file.path == each.file.path else None
        if run and each.start - run[-1].stop <= gap and each.stop - run[0].start <= LONG_BYTES:
            run.append(each)
        else:
            runs.append([each])
    return list(map(Request, runs))


class ReadAhead:
    """A range that is read from front to back. The further the reader has come, the further this runs ahead."""

    def __init__(self, whole: Range, most_ahead: int) -> None:
        self.file, self.start, self.stop = whole
        self._most_ahead = most_ahead
        self._origin = self.start
        self._sent: collections.deque[Request] = collections.deque()

    def send(self, reach: int = 0) -> None:
        """The requests up to here, and at least one."""
        at = self._sent[-1].stop if self._sent else self._origin
        while at < min(max(reach, self._origin + 1), self.stop):
            size = max(min(at - self._origin, self._most_ahead // 2, LONG_BYTES), SHORT_BYTES)
            self._sent.append(Request([Range(self.file, at, min(at + size, self.stop))]))
            self._sent[-1].send()
            at += size

    def read(self, start: int, stop: int) -> memoryview:
        if self._sent and not self._sent[0].start <= start <= self._sent[-1].stop:
            self.drop()
        if not self._sent:
            self._origin = start
        self.send(stop + min(start - self._origin, self._most_ahead))
        while self._sent[0].stop <= start:
            self._sent.popleft()
        parts = [each.read(max(start, each.start), stop) for each in self._sent if each.start < stop]
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def drop(self) -> None:
        while self._sent:
            self._sent.pop().drop()


class SideBySide:
    """Ranges of one file that a reader moves through together, as it does the columns of a large row group."""

    def __init__(self, file: Remote, ranges: Sequence[Range], budget: int) -> None:
        long = [each for each in ranges if each.size > 2 * SHORT_BYTES]
        short = merged((each for each in ranges if each.size <= 2 * SHORT_BYTES), budget // 2)
        self._file = file
        self._sources: dict[int, Request | ReadAhead] = {each.start: own for own in short for each in own.ranges}
        self._sources |= {each.start: ReadAhead(each, max(budget // (2 * len(long)), SHORT_BYTES)) for each in long}
        self._starts = sorted(self._sources)
        for source in self._sources.values():
            source.send()

    def read(self, start: int, stop: int) -> memoryview:
        source = self._sources[self._starts[bisect.bisect(self._starts, start) - 1]]
        if source.start <= start and stop <= source.stop:
            return source.read(start, stop)
        return read_once(self._file, start, stop)  # Arrow reads past the chunks of some old writers

    def drop(self) -> None:
        for source in self._sources.values():
            source.drop()
