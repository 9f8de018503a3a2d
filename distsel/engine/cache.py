"""Finished work, kept in a folder under a digest of the data, the options and the code that made it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from ..data.failures import writing
from ..options import Options
from . import codec

Value = TypeVar("Value")
CHECK_BYTES = 32
SHAPING = "target where missing categorical task positive cv groups time random_state max_rows exact_rows"


@functools.cache
def code_digest() -> str:
    """Tells apart two builds that carry one version number."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def digest(key: Any) -> str:
    buffers: list[Any] = []
    return hashlib.sha256(json.dumps(codec.structure(key, buffers)).encode() + b"".join(buffers)).hexdigest()[:32]


def _write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _spelt(option: Any) -> Any:
    """In full, and the same in every process: repr shortens long arrays, and the order of a set varies."""
    if isinstance(option, Mapping):
        return _spelt(list(option.items()))
    if isinstance(option, str | bytes) or not isinstance(option, Iterable) or getattr(option, "ndim", 1) == 0:
        return repr(option)
    parts = list(map(_spelt, option))
    return sorted(parts, key=str) if isinstance(option, set | frozenset) else parts


@dataclass(frozen=True)
class Cache:
    """An entry carries a checksum of its name and content. One that fails it is computed again."""

    system: Any
    folder: str

    @staticmethod
    def of(options: Options, fingerprints: list[str]) -> Cache:
        root = os.fspath(options.cache or "")
        scope = digest([code_digest(), fingerprints, [_spelt(getattr(options, name)) for name in SHAPING.split()]])
        with writing(root, storage_options=options.storage_options):
            system, path = fsspec.core.url_to_fs(root, **options.storage_options or {})
            system.invalidate_cache()
            return Cache(system, f"{path}/{scope}")

    def below(self, name: str) -> Cache:
        return Cache(self.system, f"{self.folder}/{name}")

    def _check(self, name: str, content: bytes) -> bytes:
        place = "/".join([*self.folder.split("/")[-2:], name])  # without the root, so that a cache can be moved
        return hashlib.sha256(place.encode() + hashlib.sha256(content).digest()).digest()

    def _read(self, name: str) -> Iterator[Any]:
        """The entry's value, if it is there and whole."""
        with contextlib.suppress(OSError):
            stored = self.system.cat_file(f"{self.folder}/{name}")
            if stored[:CHECK_BYTES] == self._check(name, content := stored[CHECK_BYTES:]):
                yield codec.decode(content)

    def put(self, key: Any, value: Any) -> None:
        name, content = digest(key), codec.encode(value)
        path, entry = f"{self.folder}/{name}", self._check(name, content) + content
        with writing(self.folder, "free some space, or choose another cache", self.system.storage_options):
            if "file" in self.system.protocol:
                _write_whole(Path(path), entry)
            else:  # an object store never shows half an object
                self.system.pipe_file(path, entry)

    def kept(self, key: Any, compute: Callable[[], Value]) -> Value:
        for value in self._read(digest(key)):
            return value
        value = compute()
        self.put(key, value)
        return value

    def values(self) -> Iterator[Any]:
        """Every sound entry in this folder."""
        for path in sorted(self.system.find(self.folder)):
            yield from self._read(path.rpartition("/")[2])

    def clear(self) -> None:
        """Remove the entries. The folder stays, as another job may be writing to it."""
        with contextlib.suppress(OSError):
            self.system.invalidate_cache()
            if entries := [path for path in self.system.find(self.folder) if "." not in path.rpartition("/")[2]]:
                self.system.rm(entries)
