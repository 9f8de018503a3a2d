"""From paths, folders, globs and URLs to the files that hold the data. What cannot be listed is an error."""

from __future__ import annotations

import glob
import os
import posixpath
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from fsspec.implementations.local import LocalFileSystem, make_path_posix

from ...errors import DistselError, require
from ...redact import secrets_in, without_secrets
from ..failures import reading
from ..inputs import is_hidden
from ..remote.retries import is_transient, retried
from ..remote.systems import file_system, mapped
from . import commits
from .files import File, local_details, stamp_of
from .partitions import keys_in

NOTES = re.compile(r"(readme|licen[cs]e)(\.(txt|rst|html|pdf))?|.*(\.md|\.log|\.crc|_\$folder\$)", re.IGNORECASE)

Entries = dict[str, dict[str, Any]]  # the details of each path, as fsspec gives them
UNOPENED = {"size": 0}  # for a hidden entry, of which only the name matters


class Listing(NamedTuple):
    system: Any
    root: str  # the folder below which hive keys count
    files: Entries
    named: bool = False  # one file, by its own name


def _is_data(relative: str) -> bool:
    *folders, name = relative.split("/")
    hidden = name.startswith((".", "_")) or any(map(is_hidden, [*folders, name]))
    return not hidden and not NOTES.fullmatch(name)


def _local_entries(path: str, parents: tuple[str, ...] = ()) -> Entries:
    """fsspec's own walk passes over broken links, and folders that may not be listed."""
    if not os.path.isdir(path):
        return {path: local_details(path)}
    real = os.path.realpath(path)
    require(real not in parents, f"The link {path} leads back to a folder that holds it; remove the link.")
    entries: Entries = {}
    for name in os.listdir(path):
        inner = posixpath.join(path, name)
        entries |= {inner: UNOPENED} if is_hidden(name) else _local_entries(inner, (*parents, real))
    return entries


def _entries(system: Any, folder: str) -> Entries:
    """Every file below a folder."""
    if isinstance(system, LocalFileSystem):
        return _local_entries(folder)
    if "s3" in system.protocol or "gs" in system.protocol:  # one listing gives all the keys below a prefix
        return system.find(folder, detail=True)
    entries: Entries = {}
    for details in system.ls(folder, detail=True):
        path = details["name"].rstrip("/")
        if is_hidden(posixpath.basename(path)):
            entries[path] = UNOPENED
        elif details["type"] != "directory":
            entries[path] = details
        elif len(path) > len(folder):
            entries |= _entries(system, path)
    return entries


def _local_matches(root: str, pattern: str) -> Entries:
    segments = pattern[len(root) + 1 :].split("/")
    for depth in range(len(segments)):  # glob takes a folder that may not be listed for an empty one
        for folder in glob.glob("/".join([root, *segments[:depth], ""]), recursive=True):
            if not any(map(is_hidden, folder[len(root) :].split("/"))):
                os.listdir(folder)
    entries: Entries = {}
    for match in map(make_path_posix, glob.glob(pattern, recursive=True, include_hidden=True)):
        hidden = any(map(is_hidden, match[len(root) :].split("/")))
        entries |= {match: UNOPENED} if hidden else _local_entries(match)
    return entries


def _matches(system: Any, root: str, pattern: str) -> Entries:
    """The files that a glob matches or that lie in a folder that it matches, and the markers beside them."""
    markers = dict.fromkeys(system.glob(f"{posixpath.dirname(pattern)}/_*"), UNOPENED)
    if isinstance(system, LocalFileSystem):
        return markers | _local_matches(root, pattern)
    entries: Entries = {}
    for match, details in system.glob(pattern, detail=True).items():
        entries |= _entries(system, match) if details["type"] == "directory" else {match: details}
    return markers | entries


def _details(system: Any, path: str) -> dict[str, Any] | None:
    """Of a file or a folder, in one request; None if there is neither."""
    if isinstance(system, LocalFileSystem):
        is_folder = os.path.isdir(path)
        return local_details(path) | {"type": "directory" if is_folder else "file"} if os.path.exists(path) else None
    try:
        return dict(system.info(path))
    except FileNotFoundError as error:
        if is_transient(error):  # the file system of the web says so of any failure
            raise
    return {"type": "directory"} if system.isdir(path) else None  # not every store describes a bucket


def _listing(system: Any, path: str, shown: str) -> Listing:
    details = _details(system, path)
    if details and details["type"] != "directory":
        require(details["size"] is not None, f"The server does not give the size of {shown}; download it first.")
        return Listing(system, posixpath.dirname(path), {path: details}, named=True)
    if details:
        root = path.rstrip("/")
        entries = _entries(system, path)
    elif glob.has_magic(path):
        root = posixpath.dirname(re.split(r"[*?[]", path)[0])
        entries = _matches(system, root, path)
    else:
        raise DistselError(f"There is no file or folder {shown}; check the path.")
    commits.refuse_tables_among(entries)
    superseded = commits.superseded(system, entries)
    files = {
        path: details
        for path, details in entries.items()
        if details["size"] != 0 and path not in superseded and _is_data(path[len(root) :].lstrip("/"))
    }
    unsized = [path for path, details in files.items() if details["size"] is None]  # as the links of a web page are
    files |= dict(zip(unsized, mapped(system, system.info, unsized)))
    require(files, f"There are no data files in {shown}; check the path.")
    return Listing(system, root, files)


def _refuse_parts_of_tables(listings: Sequence[Listing]) -> None:
    """One file that is named is what the user means. Several may be a shell's expansion of a table's folder."""
    if len(listings) == 1 and listings[0].named:
        return
    for system in {listing.system for listing in listings}:
        folders = {posixpath.dirname(path) for each in listings if each.system == system for path in each.files}
        if isinstance(system, LocalFileSystem):
            folders |= {make_path_posix(os.path.realpath(folder)) for folder in folders}
        commits.refuse_tables_around(system, folders)


def reaching(location: str, storage_options: Mapping[str, Any]) -> AbstractContextManager[None]:
    remedy = "check the address, its permissions and storage_options"
    return reading(without_secrets(location), remedy, secrets_in(location, storage_options))


def list_files(locations: Sequence[str], storage_options: Mapping[str, Any]) -> list[File]:
    """The files, each once, sorted by path."""
    places, listed_at = {}, time.time()
    for location in locations:
        with reaching(location, storage_options):
            places[location] = file_system(location, storage_options)
            places[location][0].invalidate_cache()

    def listed(location: str) -> Listing:
        with reaching(location, storage_options):
            return retried(partial(_listing, *places[location], without_secrets(location)))

    # One location is listed on this thread, where Ctrl-C can end it.
    listings = mapped(places[locations[0]][0], listed, locations) if locations[1:] else [listed(locations[0])]
    with reaching(locations[-1], storage_options):
        retried(partial(_refuse_parts_of_tables, listings))
    levels = zip(*(listing.root.split("/") for listing in listings))
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    files = {}
    for listing in listings:
        system = None if isinstance(listing.system, LocalFileSystem) else listing.system
        for path, details in listing.files.items():
            keys = keys_in(path.split("/")[depth:-1])
            files[path] = File(path, details["size"], stamp_of(details), keys, system, listed_at=listed_at)
    return [files[path] for path in sorted(files)]
