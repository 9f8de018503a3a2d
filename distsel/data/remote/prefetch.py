"""Fetches what a task will read, ahead of it and within a budget of memory."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from .requests import Range, Remote, merged, read_once

VISITS_AHEAD = 32

# What a task reads before it moves on to other rows: each column's chunks, in the order of reading.
Visit = Mapping[str, Sequence[Range]]


class Window:
    """Some columns of a visit, which are fetched together and let go together."""

    def __init__(self, ranges: Sequence[Range], most_wasted: int, lasts: bool) -> None:
        self.requests = merged(ranges, most_wasted)
        self.n_bytes = sum(each.stop - each.start for each in self.requests)
        self.unread = {each.place for each in ranges}
        self.lasts = lasts  # to the end of the visit, since its columns may be read again
        self.is_sent = False

    def send(self) -> None:
        self.is_sent = True
        for request in self.requests:
            request.send()

    def drop(self) -> None:
        self.n_bytes = 0
        for request in self.requests:
            request.drop()


def windows_of(visit: Visit, lasting: Collection[str], budget: int) -> list[Window]:
    """Two fit in the budget: one is decoded while the next arrives."""
    most = budget // 2
    sizes = {name: sum(each.size for each in ranges) for name, ranges in visit.items()}
    if sum(sizes.values()) <= most:
        return [Window([each for ranges in visit.values() for each in ranges], most // 2, lasts=True)]
    runs: list[list[Range]] = []
    filled = 0
    for name in (name for name in visit if name not in lasting):
        if not runs or filled + sizes[name] > 0.9 * most:  # the rest is for gaps
            runs.append([])
            filled = 0
        runs[-1] += visit[name]
        filled += sizes[name]
    first = [each for name in visit if name in lasting for each in visit[name]]
    return [Window(first, most // 2, lasts=True), *(Window(run, most // 2, lasts=False) for run in runs)]


class Prefetcher:
    def __init__(self) -> None:
        self.plan([], (), 0)

    def plan(self, visits: Iterable[Visit], lasting: Collection[str], budget: int) -> None:
        self._budget = budget
        self._waiting: Iterator[list[Window]] = (windows_of(visit, lasting, budget) for visit in visits)
        self._planned: collections.deque[list[Window]] = collections.deque([[]])  # from the present visit on
        self._present: dict[tuple[str, int], tuple[Window, int]] = {}

    def advance(self) -> None:
        """Begin the next visit."""
        for window in self._planned.popleft():
            window.drop()
        if not self._planned:
            self._planned.append(next(self._waiting))
        self._present = {
            each.place: (window, at)
            for window in self._planned[0]
            for at, request in enumerate(window.requests)
            for each in request.ranges
        }
        self._send_ahead()

    def _windows(self) -> Iterator[Window]:
        for windows in list(self._planned):
            yield from windows
        while len(self._planned) < VISITS_AHEAD and (windows := next(self._waiting, [])):
            self._planned.append(windows)
            yield from windows

    def _send_ahead(self) -> None:
        held = sum(window.n_bytes for windows in self._planned for window in windows if window.is_sent)
        for window in (window for window in self._windows() if not window.is_sent):
            if held and held + window.n_bytes > self._budget:
                return
            held += window.n_bytes
            window.send()

    def read(self, file: Remote, start: int, stop: int) -> memoryview:
        place = file.path, start
        window, at = self._present.get(place, (None, 0))
        if window is None or not window.n_bytes or stop > window.requests[at].stop:
            return read_once(file, start, stop)
        if not window.is_sent:
            window.send()
        content = window.requests[at].read(start, stop)
        window.unread.discard(place)
        if not window.unread and not window.lasts:
            window.drop()
            self._send_ahead()
        return content

    def close(self) -> None:
        for windows in self._planned:
            for window in windows:
                window.drop()
        self.plan([], (), 0)  # the visits refer to the open files, and those to this
