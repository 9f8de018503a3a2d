"""One version of one file of the data, as it was when it was listed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ...errors import ChangedError
from ...redact import secrets_in, without_secrets
from ..failures import reading

HOST = socket.gethostname()
# What file systems call the mark that changes with a file's content, best first.
VALIDATORS = ("ETag", "etag", "generation", "mtime", "LastModified", "updated", "created")
WEAK_VALIDATOR = "Last-Modified"  # HTTP's, which misses a change within the same second


def local_details(path: str) -> dict[str, Any]:
    """As fsspec describes a file, but following links. A copy can keep its time, and never its inode's."""
    status = os.stat(path)
    return {"size": status.st_size, "mtime": f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"}


def stamp_of(details: Mapping[str, Any]) -> str:
    for name in (*VALIDATORS, WEAK_VALIDATOR):
        if details.get(name) is not None:
            return f"{name} {details[name]}"
    return WEAK_VALIDATOR


@dataclass(frozen=True)
class File:
    path: str = field(repr=False)  # a URL can hold credentials
    size: int
    stamp: str  # changes when the file does; empty for a temporary file of this run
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
            except Exception:
                self.check_unchanged()  # a change explains any other failure
                raise
            self.check_unchanged()

    def check_unchanged(self) -> None:
        if self.stamp and self._has_changed():
            raise ChangedError(f"{self.name} changed while it was being read; run again once its writer is done.")

    def _has_changed(self) -> bool:
        try:
            if self.system is None:
                details = local_details(self.path)
            else:
                self.system.invalidate_cache(self.path)
                details = self.system.info(self.path)
        except FileNotFoundError:
            return True
        if details["size"] != self.size:
            return True
        if stamp_of(details) == self.stamp:
            return False
        if self.system is not None or self.listed_on == HOST:
            return True
        # Another machine has its own inodes, and may have its own copy.
        return os.path.getmtime(self.path) > self.listed_at

    def open(self) -> pa.NativeFile:
        if self.system is None:
            return pa.OSFile(self.path)
        # Parquet readers ask for exactly the ranges that they need, so reading ahead would fetch other columns.
        return pa.PythonFile(self.system.open(self.path, "rb", cache_type="none", size=self.size), "r")


def fingerprint(files: Sequence[File], *settings: object) -> str:
    """What tells these versions of the files, read with these settings, from any others. Empty if nothing does."""
    if any(file.stamp.startswith(WEAK_VALIDATOR) for file in files):
        return ""
    versions = [(file.name, file.size, file.stamp, file.keys) for file in files]
    return hashlib.sha256(repr([versions, settings]).encode()).hexdigest()


def open_for_writing(system: Any, path: str) -> Any:
    """Arrow's own local files take its buffers with no copy, and without Python's lock."""
    return pa.OSFile(path, "wb") if system is None or "file" in system.protocol else system.open(path, "wb")
