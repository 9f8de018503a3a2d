"""Remote objects as the files that Arrow reads and writes."""

from __future__ import annotations

import collections
import io
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

PART_BYTES = 16 << 20
PARTS_BEHIND = 2


class _Ranged(io.RawIOBase):
    def __init__(self, size: int, read: Callable[[int, int], memoryview]) -> None:
        self._size = size
        self._read = read
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read_buffer(self, size: int = -1) -> memoryview:
        """Arrow takes this without a copy."""
        start = self._position
        self._position = max(start, self._size if size < 0 else min(start + size, self._size))
        return self._read(start, self._position) if start < self._position else memoryview(b"")

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(size))


def ranged_file(size: int, read: Callable[[int, int], memoryview]) -> pa.NativeFile:
    """`read` gives the bytes from a start to a stop."""
    return pa.PythonFile(_Ranged(size, read), "r")


class _WriteBehind(io.RawIOBase):
    """Uploads one part while the next is encoded."""

    def __init__(self, sink: Any) -> None:
        self._sink = sink
        self._uploader = ThreadPoolExecutor(1)
        self._uploads: collections.deque[Future[int]] = collections.deque()
        self._part = bytearray()
        self._position = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        before = len(self._part)
        self._part += memoryview(content)
        written = len(self._part) - before
        self._position += written
        if len(self._part) >= PART_BYTES:
            self._upload(PARTS_BEHIND)
        return written

    def _upload(self, most_behind: int) -> None:
        self._uploads.append(self._uploader.submit(self._sink.write, self._part))
        self._part = bytearray()
        while len(self._uploads) > most_behind:
            self._uploads.popleft().result()

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._sink, self._uploader:
                self._upload(0)


def upload(system: Any, path: str) -> io.RawIOBase:
    return _WriteBehind(system.open(path, "wb", block_size=PART_BYTES))
