"""One version of one file of the data, as it was when it was listed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa

from ...errors import ChangedError, TransientError
from ...redact import secrets_in, without_secrets
from ..failures import reading
from ..remote.ranges import fetch_range
from ..remote.requests import LONG_BYTES, Range, ReadAhead
from ..remote.retries import is_transient
from ..remote.streams import ranged_file, upload

HOST = socket.gethostname()
# What file systems call the mark that changes with a file's content, best first.
VALIDATORS = ("ETag", "etag", "generation", "mtime", "LastModified", "updated", "created")
WEAK_VALIDATOR = "Last-Modified"  # HTTP's, which misses a change within the same second
STREAM_AHEAD_BYTES = 4 * LONG_BYTES


def local_details(path: str) -> dict[str, Any]:
    """As fsspec describes a file, but following links. A copy can keep its time, and never its inode's."""
    status = os.stat(path)
    return {"size": status.st_size, "mtime": f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"}


def stamp_of(details: Mapping[str, Any]) -> str:
    for name in (*VALIDATORS, WEAK_VALIDATOR):
        if (mark := details.get(name)) is not None:  # `ls` and `info` may give a time in different forms
            return f"{name} {mark.timestamp() if isinstance(mark, datetime) else mark}"
    return WEAK_VALIDATOR


@dataclass(frozen=True)
class File:
    path: str = field(repr=False)  # a URL can hold credentials
    size: int
    stamp: str  # changes when the file does; empty if it is never rewritten, as a table's or a temporary one
    keys: tuple[tuple[str, str | None], ...]
    system: Any  # an fsspec file system; None for the local one
    listed_on: str = HOST
    listed_at: float = 0

    @property
    def name(self) -> str:
        return self.path if self.system is None else without_secrets(self.system.unstrip_protocol(self.path))

    @contextlib.contextmanager
    def reading(self, remedy: str = "repair it or take it out of the data") -> Iterator[None]:
        """What is read in this context comes from the listed version, or is an error that names the file."""
        secrets = secrets_in(self.path, self.system.storage_options) if self.system else ()
        with reading(self.name, remedy, secrets):
            try:
                yield
            except Exception as error:
                if not isinstance(error, TransientError) and not is_transient(error):
                    self._check(self._has_changed())  # a change explains any other failure
                raise
            self.check_unchanged()

    def check_unchanged(self) -> None:
        """A remote file is checked by each response."""
        self._check(self.system is None and self._has_changed())

    def _check(self, has_changed: bool) -> None:
        if has_changed:
            raise ChangedError(f"{self.name} changed while it was being read; run again once its writer is done.")

    def _differs(self, details: Mapping[str, Any]) -> bool:
        # Some stores quote an ETag in their headers and not in their listings.
        is_restamped = self.stamp and stamp_of(details).replace('"', "") != self.stamp.replace('"', "")
        return bool(details["size"] != self.size or is_restamped)

    def _has_changed(self) -> bool:
        if not self.stamp:
            return False
        try:
            if self.system is not None:
                self.system.invalidate_cache(self.path)
                return self._differs(self.system.info(self.path))
            details = local_details(self.path)
        except FileNotFoundError:
            return True
        if details["size"] != self.size or self.listed_on == HOST:
            return self._differs(details)
        # Another machine has its own inodes, and may have its own copy.
        return self._differs(details) and os.path.getmtime(self.path) > self.listed_at

    async def fetch(self, start: int, stop: int) -> bytes:
        """These bytes of a remote file, from the listed version."""
        etag = self.stamp.removeprefix("ETag ") if self.stamp.startswith("ETag ") else None
        if stop > self.size:
            raise ValueError("its footer describes more bytes than it has")
        content, details = await fetch_range(self.system, self.path, start, stop, etag)
        self._check(bool(self.stamp) and self._differs(details))
        if details["size"] != self.size or len(content) != stop - start:
            raise ValueError(f"it has {details['size']:,} bytes, and should have {self.size:,}")
        return content

    def open(self) -> pa.NativeFile:
        """To be read from front to back."""
        if self.system is None:
            return pa.OSFile(self.path)
        return ranged_file(self.size, ReadAhead(Range(self, 0, self.size), STREAM_AHEAD_BYTES).read)


def fingerprint(files: Sequence[File], *settings: object) -> str:
    """What tells these versions of the files, read with these settings, from any others. Empty if nothing does."""
    if any(file.stamp.startswith(WEAK_VALIDATOR) for file in files):
        return ""
    versions = [(file.name, file.size, file.stamp, file.keys) for file in files]
    return hashlib.sha256(repr([versions, settings]).encode()).hexdigest()


def open_for_writing(system: Any, path: str) -> Any:
    """Arrow's own local files take its buffers with no copy, and without Python's lock."""
    return pa.OSFile(path, "wb") if system is None or "file" in system.protocol else upload(system, path)
