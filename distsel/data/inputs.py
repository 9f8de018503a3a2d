"""The files and folders that a call reads, by identity, so that no output lands on them or among them."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

import narwhals.stable.v2 as nw
from fsspec.utils import glob_translate
from narwhals.stable.v2.dependencies import is_dask_dataframe, is_polars_lazyframe

from ..errors import require
from ..redact import without_secrets
from .places import Place
from .remote.systems import file_system
from .table_objects import location_of

LOCAL = ""
IN_ICEBERG = re.compile(r"/metadata/[^/]*\.metadata\.json[^/]*$")  # this file stands for the table around it


def is_hidden(name: str) -> bool:
    """Whether readers of a dataset pass over a folder of this name."""
    return (name.startswith((".", "_", "~$")) and "=" not in name) or name == "lost+found"


def _named_paths(data: Any) -> list[str]:
    if location := location_of(data):
        return [location]
    given = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]


def _frame_paths(data: Any) -> list[str]:
    """As much as a Dask frame, a lazy Polars frame or an Arrow dataset shows of its files."""
    if is_dask_dataframe(data):
        readers = (step for step in data.expr.walk() if "path" in step._parameters)
        return [path for reader in readers for path in _named_paths(reader.operand("path"))]
    if is_polars_lazyframe(data):
        return re.findall(r"SCAN \[(.+?)(?:, |\]$)", data.explain(optimized=False), re.MULTILINE)
    # Ask the type, since a frame answers to its columns' names too.
    return list(data.files) if hasattr(type(data), "files") else []


def _store_of(place: Place) -> str:
    return LOCAL if place.local else type(place.system).__name__


def _identity(store: str, path: str) -> Hashable:
    """The same for every spelling of a file and every link to it."""
    if store == LOCAL:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            return status.st_dev, status.st_ino
    return store, path


def _walk(root: str) -> Iterator[tuple[str, list[str]]]:
    """The local folders that a listing enters, each with its files."""
    seen = set()
    for folder, inner, files in os.walk(root, followlinks=True):
        if (identity := _identity(LOCAL, folder)) in seen:
            inner.clear()
            continue
        seen.add(identity)
        inner[:] = [name for name in inner if not is_hidden(name)]
        yield folder, [os.path.join(folder, name) for name in files if not name.startswith((".", "_"))]


def _matches(path: str) -> list[str]:
    return [path] if os.path.exists(path) else glob.glob(path, recursive=True, include_hidden=True)


def _split_glob(path: str) -> tuple[str, str]:
    """The folder before the first wildcard, and the pattern below it."""
    parts = path.split("/")
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    return "/".join(fixed) or "/", "/".join(parts[len(fixed) :])


def _is_listed(pattern: str, below: Sequence[str]) -> bool:
    """Whether a listing takes the file at these path segments: it, or a folder above it, matches."""
    if any(map(is_hidden, below)):
        return False
    depths = range(1, len(below) + 1)
    return any(re.match(glob_translate(pattern), "/".join(below[:depth])) for depth in depths)


@dataclass(frozen=True)
class Inputs:
    """It holds no credentials, since a result carries it and may be pickled."""

    locations: tuple[tuple[str, str], ...] = ()  # a store, and an absolute path or glob in it
    all_local: bool = False  # whether local files, whose permissions are known, hold every row

    @staticmethod
    def of(datasets: Iterable[Any], storage_options: Mapping[str, Any] | None) -> Inputs:
        given = [nw.to_native(data, pass_through=True) for data in datasets if data is not None]
        paths = [path for data in given for path in _named_paths(data) or _frame_paths(data)]
        locations = []
        for location in filter(str.strip, paths):
            with contextlib.suppress(Exception):  # opening the data will say what is wrong with its address
                place = Place(*file_system(location, storage_options))
                locations.append((_store_of(place), IN_ICEBERG.sub("", without_secrets(place.path)).rstrip("/") or "/"))
        all_local = all(map(_named_paths, given)) and all(store == LOCAL for store, _ in locations)
        return Inputs(tuple(locations), all_local)

    def _paths(self, store: str) -> list[str]:
        return [path for own, path in self.locations if own == store]

    def _local_matches(self) -> list[str]:
        return [match for path in self._paths(LOCAL) for match in _matches(path)]

    def local_files(self) -> list[str]:
        matches = self._local_matches()
        inside = [file for match in matches for _, files in _walk(match) for file in files]
        return [*filter(os.path.isfile, matches), *inside]

    def _listings(self, store: str) -> set[tuple[Hashable, str]]:
        """Each folder that is listed, with the pattern of what is taken from it."""
        folders = self._paths(store)
        globs = [_split_glob(path) for path in folders if glob.has_magic(path)]
        if store == LOCAL:
            folders = [folder for match in self._local_matches() for folder, _ in _walk(match)]
        listings = [*globs, *((folder, "*") for folder in folders)]
        return {(_identity(store, folder), pattern) for folder, pattern in listings}

    def check_apart(self, folder: Place, names: Iterable[str]) -> None:
        """Refuse if one of these files of the folder is an input, or would be taken for one by a later run."""
        store = _store_of(folder)
        paths = [PurePosixPath((folder / name).path) for name in names]
        if store == LOCAL:
            files = self.local_files() if any(map(os.path.exists, paths)) else []
        else:
            files = self._paths(store)
        inputs = {_identity(store, file) for file in files}
        patterns: dict[Hashable, list[str]] = {}
        for identity, pattern in self._listings(store):
            patterns.setdefault(identity, []).append(pattern)
        for path in paths:
            listed = any(
                _is_listed(pattern, path.relative_to(above).parts)
                for above in path.parents
                for pattern in patterns.get(_identity(store, str(above)), ())
            )
            require(
                not listed and _identity(store, str(path)) not in inputs,
                f"{folder} overlaps the data, which is never overwritten or added to; choose a folder elsewhere.",
            )
