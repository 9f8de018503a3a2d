"""Finished work, kept in a folder under a digest of the data, the options and the code that made it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..data.access import EVERYONE, OWNER, Readers
from ..data.derived import Derived
from ..data.failures import writing
from ..data.inputs import Inputs
from ..data.places import Place, as_location
from ..data.schema import Field
from ..errors import DistselError
from ..options import Options
from ..stats.metrics.base import Statistic
from . import codec
from .executor.temporary import sweep, temporary_name

Value = TypeVar("Value")
CHECK_BYTES = 32
TIME_BYTES = 8
DRAFT = ".distsel-entry-"
ENTRY = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}")
SCOPE = re.compile(r"[0-9a-f]{32}")
UNUSED_SECONDS = 30 * 24 * 3600
REWRITE_SECONDS = 24 * 3600  # an object has no time of last use, so one that is used is written again this often


def _spelt(key: Any) -> Any:
    """In full, and the same in every process: repr shortens long arrays, and the order of a set varies."""
    if isinstance(key, np.ndarray) and key.dtype != object:
        return [key.dtype.str, key.shape, hashlib.sha256(key.tobytes()).hexdigest()]
    if isinstance(key, Statistic):
        return key.name
    if dataclasses.is_dataclass(key) and not isinstance(key, type):
        return [type(key).__name__, *(_spelt(getattr(key, field.name)) for field in dataclasses.fields(key))]
    if isinstance(key, Mapping):
        return _spelt(list(key.items()))
    if isinstance(key, str | bytes | range | type) or not isinstance(key, Iterable) or getattr(key, "ndim", 1) == 0:
        return repr(key)
    parts = list(map(_spelt, key))
    return sorted(parts, key=str) if isinstance(key, set | frozenset) else parts


def digest(key: Any) -> str:
    return hashlib.sha256(json.dumps(_spelt(key)).encode()).hexdigest()[:32]


def cache_root(options: Options, inputs: Inputs) -> Place | None:
    """The folder that `cache` names, once it is known to be clear of the data."""
    if options.cache is None:
        return None
    root = Place.of(as_location(options.cache, "cache"), options.storage_options)
    inputs.check_apart(root, ["scope/folder/entry"])
    return root


def definitions(fields: Mapping[str, Field]) -> list[Any]:
    described: dict[int, str] = {}  # most columns of a wide table share a few fields
    for field in fields.values():
        if id(field) not in described:
            described[id(field)] = repr(field)
    return [json.dumps(list(fields)), "".join(described[id(field)] for field in fields.values())]


@dataclass(frozen=True)
class Cache:
    """An entry carries a checksum of its name and content. One that fails it is computed again.

    Keys name columns. What each name means is in the scope for stored columns, and in `derived` for the others.
    """

    scope: Place
    readers: Readers
    mode: int  # of local folders
    derived: str = digest([])
    folder: str = ""

    @staticmethod
    def of(root: Place, inputs: Inputs, scope_key: Any) -> Cache:
        """`scope_key` holds all that every entry depends on."""
        with writing(str(root), storage_options=root.system.storage_options):
            root.make_folder()
            if not root.local:
                return Cache(root / digest(scope_key), Readers(), OWNER)
            readers = Readers.of_rows(inputs, root.path)
            # One user's private folder must not stand in another's way.
            user = os.getuid() if readers.mask == OWNER and hasattr(os, "getuid") else None
            scope = root / digest([scope_key, readers, user])
            sweep(scope, DRAFT)
            # Within what the data allows, the root's mode and group say who shares the cache.
            status = os.stat(root.path)
            if readers.mask == EVERYONE:
                readers = replace(readers, group=status.st_gid)
            return Cache(scope, readers, status.st_mode & ~stat.S_IWOTH | OWNER)

    def with_columns(self, derived: Mapping[str, Derived]) -> Cache:
        """The cache for work that follows the deriving of these columns, whose names another run may use otherwise."""
        return replace(self, derived=digest([self.derived, derived]))

    def below(self, folder: str) -> Cache:
        return replace(self, folder=folder)

    @property
    def _place(self) -> Place:
        return self.scope / self.folder

    def _name(self, key: Any) -> str:
        return f"{self.derived}-{digest(key)}"

    def _check(self, name: str, content: bytes) -> bytes:
        place = f"{self.scope.name}/{self.folder}/{name}"  # without the root, so that a cache can be moved
        return hashlib.sha256(place.encode() + hashlib.sha256(content).digest()).digest()

    def _read(self, name: str) -> Iterator[Any]:
        """The entry's value, if it is there and whole."""
        try:
            stored = (self._place / name).read()
        except OSError:
            return
        content = stored[CHECK_BYTES + TIME_BYTES :]
        if stored[:CHECK_BYTES] != self._check(name, content):
            return
        with contextlib.suppress(OSError, DistselError):  # a reader may have no right to mark it as used
            if self.scope.local:
                os.utime((self._place / name).path)
            elif time.time() - int.from_bytes(stored[CHECK_BYTES:][:TIME_BYTES]) > REWRITE_SECONDS:
                self._write(name, content)
        yield codec.decode(content)

    def _write_locally(self, name: str, entry: bytes) -> None:
        for folder in (self.scope, self._place):
            with contextlib.suppress(FileExistsError):
                os.makedirs(folder.path, OWNER)
                self.readers.limit(folder.path, self.mode)
        with temporary_name(self.scope, DRAFT) as draft:
            try:
                Path(draft.path).touch(0o600)
                Path(draft.path).write_bytes(entry)
                self.readers.limit(draft.path, self.mode & 0o644)
                draft.put_at(self._place / name)
            finally:
                draft.remove()

    def get(self, key: Any) -> Any:
        return next(self._read(self._name(key)), None)

    def put(self, key: Any, value: Any) -> None:
        self._write(self._name(key), codec.encode(value))

    def _write(self, name: str, content: bytes) -> None:
        entry = self._check(name, content) + int(time.time()).to_bytes(TIME_BYTES) + content
        with writing(str(self.scope), "free some space, or choose another cache", self.scope.system.storage_options):
            if self.scope.local:
                self._write_locally(name, entry)
            else:  # an object store never shows half an object
                (self._place / name).write(entry)

    def cached(self, key: Any, compute: Callable[[], Value]) -> Value:
        for value in self._read(self._name(key)):
            return value
        value = compute()
        self.put(key, value)
        return value

    def values(self) -> Iterator[Any]:
        """Every sound entry in this folder that was made with these derived columns."""
        for name in self._place.files():
            if name.startswith(self.derived):
                yield from self._read(name)

    def clear(self) -> None:
        """Remove the entries. The folder stays, as another job may be writing to it."""
        with contextlib.suppress(OSError):
            self._place.map(Place.remove, filter(ENTRY.fullmatch, self._place.files()))


def _last_used(root: Place) -> dict[str, float]:
    """By the path of each entry below the root. Files with any other name are not the cache's own."""
    paths = [
        path for path in root.files() if SCOPE.fullmatch(path.split("/")[0]) and ENTRY.fullmatch(path.split("/")[-1])
    ]
    if root.local:
        return {path: os.stat((root / path).path).st_mtime for path in paths}
    listed = root.system.find(root.path, detail=True)
    written = {
        path: listed[(root / path).path].get("LastModified") or root.system.modified((root / path).path)
        for path in paths
    }
    return {path: moment.timestamp() + REWRITE_SECONDS for path, moment in written.items()}


def expire(root: Place) -> None:
    """Remove the entries that no run has used for 30 days. What cannot be removed now is left for a later run."""
    with contextlib.suppress(Exception):
        unused = [path for path, used in _last_used(root).items() if time.time() - used > UNUSED_SECONDS]
        root.map(Place.remove, unused)
        for folder in {os.path.dirname(path) for path in unused} if root.local else ():
            for emptied in (folder, os.path.dirname(folder)):
                with contextlib.suppress(OSError):
                    os.rmdir((root / emptied).path)
