"""A path on a file system that distsel writes to, local or remote."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from fsspec.implementations.local import LocalFileSystem

from ..errors import require
from ..redact import without_secrets
from .failures import writing
from .remote.systems import file_system, mapped

Value = TypeVar("Value")


def as_location(given: Any, what: str) -> str:
    """A path or URL as text. A blank one is refused: it is an unset variable, and would mean the working folder."""
    require(isinstance(given, str | os.PathLike), f"{what} must be a path or a URL, not {given!r}.")
    location = str(os.fspath(given))
    require(location.rpartition("://")[2].strip(), f"The path given for {what} is empty; give a path or a URL.")
    return location


@dataclass(frozen=True)
class Place:
    system: Any  # an fsspec file system
    path: str = field(repr=False)  # a URL can hold credentials

    @staticmethod
    def of(location: str, storage_options: Mapping[str, Any] | None) -> Place:
        """A folder to write to, with links resolved. It need not exist, but its bucket must."""
        with writing(location, storage_options=storage_options):
            place = Place(*file_system(location, storage_options))
            if place.local:
                return Place(place.system, place.system._strip_protocol(os.path.realpath(place.path)))
            require(
                not place._lacks_bucket(),
                f"Cannot write to {without_secrets(location)}, as there is no bucket {place._bucket!r}; "
                "check its name, or create it.",
            )
            return Place(place.system, place.path.rstrip("/"))

    def __truediv__(self, name: str) -> Place:
        return Place(self.system, posixpath.join(self.path, name))

    def __str__(self) -> str:
        return self.path if self.local else without_secrets(self.system.unstrip_protocol(self.path))

    @property
    def local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Place:
        return Place(self.system, posixpath.dirname(self.path))

    @property
    def _bucket(self) -> str:
        """Empty on a file system that has real folders, whose paths start at a root."""
        return "" if self.local else self.path.partition("/")[0]

    def _lacks_bucket(self) -> bool:
        if not self._bucket or self.system.exists(self._bucket):
            return False
        try:
            self.system.ls(self._bucket)
        except FileNotFoundError:
            return True
        except PermissionError:  # keys that reach one prefix cannot see the bucket itself
            pass
        return False

    def make_folder(self) -> None:
        if not self._bucket:  # an object store has no folders, and fsspec would create the bucket
            self.system.makedirs(self.path, exist_ok=True)

    def is_link(self) -> bool:
        return self.local and os.path.islink(self.path)

    def exists(self) -> bool:
        """A broken link exists too."""
        self.system.invalidate_cache()
        return self.is_link() or bool(self.system.exists(self.path))

    def entries(self) -> list[str]:
        """The names of the files and folders in this folder, now."""
        self.system.invalidate_cache()
        try:
            if self.local:
                return sorted(os.listdir(self.path))
            return sorted(self._relative(self.system.ls(self.path, detail=False)))
        except FileNotFoundError:
            return []

    def files(self) -> list[str]:
        """The relative paths of the files and links at any depth, now."""
        if not self.local:
            self.system.invalidate_cache()
            return sorted(self._relative(self.system.find(self.path)))
        paths = []
        for folder, inner, files in os.walk(self.path):
            links = [name for name in inner if os.path.islink(os.path.join(folder, name))]
            paths += [Path(folder, name).as_posix() for name in (*files, *links)]
        return sorted(self._relative(paths))

    def _relative(self, paths: Iterable[str]) -> set[str]:
        # Consoles stand an empty object in for a folder.
        return {path[len(self.path) :].strip("/") for path in paths} - {""}

    def read(self) -> bytes:
        return bytes(self.system.cat_file(self.path))

    def write(self, content: bytes) -> None:
        if not self.local:
            self.system.pipe_file(self.path, content)
            return
        with open(self.path, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def put_at(self, target: Place) -> None:
        """Make this file appear there in one step. On a remote store it is copied, and so stays here too."""
        if self.local:
            os.replace(self.path, target.path)
        else:
            self.system.cp_file(self.path, target.path)

    def remove(self) -> None:
        """Remove this file, if it is there. fsspec's `rm` would take the name for a glob, and hide refusals."""
        with contextlib.suppress(FileNotFoundError):
            self.system.rm_file(self.path)

    def map(self, function: Callable[[Place], Value], names: Iterable[str]) -> list[Value]:
        """Apply a function to these files of the folder, several at once where each takes a request."""
        return mapped(self.system, function, [self / name for name in names])
