"""From paths, folders, globs and URLs to the files that hold the data, with their hive keys."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from ..errors import DistselError, require
from ..redact import secrets_in, without_secrets
from .failures import reading

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
NOTES = re.compile(r"(readme|licen[cs]e)(\.\w+)?|.*(\.md|\.log|\.crc|_\$folder\$)", re.IGNORECASE)
TABLE_FORMATS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class File:
    path: str = field(repr=False)  # a URL can hold credentials
    size: int
    stamp: str  # changes when the file does
    keys: tuple[tuple[str, str | None], ...]
    system: Any  # an fsspec file system; None for the local one

    @property
    def name(self) -> str:
        return self.path if self.system is None else without_secrets(self.system.unstrip_protocol(self.path))

    def reading(self, remedy: str = "repair it or take it out of the data") -> contextlib.AbstractContextManager[None]:
        return reading(self.name, remedy, secrets_in(self.path, self.system.storage_options) if self.system else ())

    def open(self) -> pa.NativeFile:
        if self.system is None:
            return pa.OSFile(self.path)
        # Parquet readers ask for exactly the ranges that they need, so reading ahead would fetch other columns.
        return pa.PythonFile(self.system.open(self.path, "rb", cache_type="none", size=self.size), "r")


def open_for_writing(system: Any, path: str) -> Any:
    """Arrow's own local files take its buffers with no copy, and without Python's lock."""
    return pa.OSFile(path, "wb") if system is None or "file" in system.protocol else system.open(path, "wb")


def _refuse_table_formats(root: str, paths: Sequence[str]) -> None:
    for path in paths:
        segments = path.split("/")
        iceberg = segments[-2:-1] == ["metadata"] and path.endswith(".metadata.json")
        name = "Iceberg" if iceberg else next((TABLE_FORMATS[part] for part in segments if part in TABLE_FORMATS), "")
        require(
            not name,
            f"{root} is a {name} table, whose files include superseded rows; export a snapshot to plain Parquet "
            "(in Spark: spark.table(...).write.parquet(...)) and pass that.",
        )


def _is_data(relative: str) -> bool:
    """Writers mark their own files and folders with a leading dot or underscore."""
    *folders, name = relative.split("/")
    hidden_folder = any(folder.startswith((".", "_")) and "=" not in folder for folder in folders)
    return not hidden_folder and not name.startswith((".", "_", "~$")) and not NOTES.fullmatch(name)


def _expand(location: str, storage_options: Mapping[str, Any]) -> tuple[Any, str | None, dict[str, dict[str, Any]]]:
    """The file system, the folder below which hive keys count, and each file's details."""
    shown = without_secrets(location)
    with reading(shown, "check the address and storage_options", secrets_in(location, storage_options)):
        system, path = fsspec.core.url_to_fs(location, **storage_options)
        system.invalidate_cache()
        if system.isfile(path):
            return system, None, {path: system.info(path)}
        found, root = {}, path.rstrip("/")
        if system.isdir(path):
            found = system.find(path, detail=True)
        elif glob.has_magic(path):
            root = posixpath.dirname(path[: min(path.find(mark) % len(path + " ") for mark in "*?[")])
            for match, details in system.glob(path, detail=True).items():
                found |= system.find(match, detail=True) if details["type"] == "directory" else {match: details}
        else:
            raise DistselError(f"There is no file or folder {shown}; check the path.")
        links = [name for name, details in found.items() if details.get("islink")]
        for link in links:
            del found[link]
            target = os.path.realpath(link)
            found |= {link + inner[len(target) :]: more for inner, more in system.find(target, detail=True).items()}
        beside = [f"{root}/{marker}" for marker in TABLE_FORMATS if system.exists(f"{root}/{marker}")]
        beside += system.find(f"{root}/metadata", maxdepth=1) if system.isdir(f"{root}/metadata") else []
    _refuse_table_formats(shown, [*beside, *(name[len(root) :] for name in found)])
    data = {name: details for name, details in found.items() if details["size"] and _is_data(name[len(root) + 1 :])}
    require(data, f"There are no data files in {shown}; check the path.")
    return system, root, data


def list_files(locations: Sequence[str], storage_options: Mapping[str, Any]) -> list[File]:
    """The files, each once, sorted by path."""
    expanded = [_expand(location, storage_options) for location in locations]
    roots = [root or posixpath.dirname(next(iter(found))) for _, root, found in expanded]
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*(root.split("/") for root in roots)))))
    files = {}
    for system, _, found in expanded:
        for path, details in found.items():
            pairs = (folder.partition("=") for folder in path.split("/")[depth:-1] if "=" in folder)
            keys = tuple(
                (unquote(key), None if value in (HIVE_NULL, "") else unquote(value)) for key, _, value in pairs
            )
            changing = [
                details.get(key) for key in ("mtime", "created", "ino", "ETag", "etag", "LastModified", "updated")
            ]
            local = isinstance(system, LocalFileSystem)
            files[path] = File(path, details["size"], repr(changing), keys, None if local else system)
    return [files[path] for path in sorted(files)]


def fingerprint(files: Sequence[File]) -> str:
    return hashlib.sha256(repr([(file.name, file.size, file.stamp, file.keys) for file in files]).encode()).hexdigest()


def _typed_keys(texts: pa.Array) -> pa.Array:
    """Keys take a type only if it gives their text back, so that 007 and 7 stay apart."""
    for candidate in (pa.int64(), pa.date32(), pa.bool_(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            values = texts.cast(candidate)
            written = [None if value is None else str(value).lower() for value in values.to_pylist()]
            if written == [text and text.lower() for text in texts.to_pylist()]:
                return values
    return texts


def hive_keys(files: Sequence[File]) -> dict[str, pa.Array]:
    """A column for each key, with a row for each file."""
    names = dict.fromkeys(key for file in files for key, _ in file.keys)
    return {name: _typed_keys(pa.array([dict(file.keys).get(name) for file in files], pa.string())) for name in names}
