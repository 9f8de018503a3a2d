"""Finished work, kept in a folder under a digest of the data, the options and the code that made it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from ..data.access import EVERYONE, OWNER, Readers
from ..data.derived import Derived
from ..data.failures import writing
from ..data.inputs import Inputs
from ..data.places import Place, as_location
from ..data.schema import Field
from ..options import Options
from . import codec
from .executor.temporary import sweep, temporary_name

Value = TypeVar("Value")
CHECK_BYTES = 32
DRAFT = ".distsel-entry-"
ENTRY = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}")
SHAPING = "target where missing categorical task positive cv groups time random_state max_rows exact_rows"


@functools.cache
def code_digest() -> str:
    """Tells apart two builds that carry one version number."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def digest(key: Any) -> str:
    buffers: list[Any] = []
    return hashlib.sha256(json.dumps(codec.structure(key, buffers)).encode() + b"".join(buffers)).hexdigest()[:32]


def cache_root(options: Options, inputs: Inputs) -> Place | None:
    """The folder that `cache` names, once it is known to be clear of the data."""
    if options.cache is None:
        return None
    root = Place.of(as_location(options.cache, "cache"), options.storage_options)
    inputs.check_apart(root, ["scope/folder/entry"])
    return root


def _spelt(option: Any) -> Any:
    """In full, and the same in every process: repr shortens long arrays, and the order of a set varies."""
    if isinstance(option, Mapping):
        return _spelt(list(option.items()))
    if isinstance(option, str | bytes) or not isinstance(option, Iterable) or getattr(option, "ndim", 1) == 0:
        return repr(option)
    parts = list(map(_spelt, option))
    return sorted(parts, key=str) if isinstance(option, set | frozenset) else parts


def _definitions(fields: Mapping[str, Field]) -> list[Any]:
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
    def of(
        root: Place, options: Options, inputs: Inputs, fingerprints: list[str], fields: Mapping[str, Field]
    ) -> Cache:
        shaping = [_spelt(getattr(options, name)) for name in SHAPING.split()]
        key = [code_digest(), fingerprints, shaping, _definitions(fields)]
        with writing(str(root), storage_options=root.system.storage_options):
            root.make_folder()
            if not root.local:
                return Cache(root / digest(key), Readers(), OWNER)
            readers = Readers.of_rows(inputs, root.path)
            # One user's private folder must not stand in another's way.
            user = os.getuid() if readers.mask == OWNER and hasattr(os, "getuid") else None
            scope = root / digest([key, readers, user])
            sweep(scope, DRAFT)
            # Within what the data allows, the root's mode and group say who shares the cache.
            status = os.stat(root.path)
            if readers.mask == EVERYONE:
                readers = replace(readers, group=status.st_gid)
            return Cache(scope, readers, status.st_mode & ~stat.S_IWOTH | OWNER)

    def with_column(self, name: str, column: Derived) -> Cache:
        """The cache for work that follows the deriving of this column, whose name another run may use otherwise."""
        return replace(self, derived=digest([self.derived, name, _spelt(vars(column))]))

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
        with contextlib.suppress(OSError):
            stored = (self._place / name).read()
            if stored[:CHECK_BYTES] == self._check(name, content := stored[CHECK_BYTES:]):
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

    def put(self, key: Any, value: Any) -> None:
        name = self._name(key)
        content = codec.encode(value)
        entry = self._check(name, content) + content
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
