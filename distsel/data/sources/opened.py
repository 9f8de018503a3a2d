"""What one task keeps between its reads: open files, and the bytes that are on their way."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..remote.prefetch import Prefetcher

Value = TypeVar("Value")

MOST_OPEN = 64
AHEAD_BYTES = 32 << 20


def _most_open() -> int:
    """The process's threads share half of its limit on open files."""
    if sys.platform == "win32":
        return MOST_OPEN
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MOST_OPEN if limit < 0 else min(MOST_OPEN, limit // (2 * threading.active_count()))


@dataclass
class Opened:
    ahead_bytes: int = AHEAD_BYTES
    prefetcher: Prefetcher = field(default_factory=Prefetcher)
    goes_round: bool = False  # whether the task comes back to its files, for other columns
    files: dict[str, Any] = field(default_factory=dict)
    footers: dict[str, Future[bytes]] = field(default_factory=dict)
    leaves: dict[str, Mapping[str, Sequence[int]]] = field(default_factory=dict)  # by a schema's first file

    def file(self, path: str, opening: Callable[[], Value]) -> Value:
        if path not in self.files:
            most = _most_open()
            while self.files and len(self.files) >= most:
                # Close the one that is needed last.
                del self.files[next(reversed(self.files) if self.goes_round else iter(self.files))]
                self.leaves.clear()
            self.files[path] = opening()
        return self.files[path]
