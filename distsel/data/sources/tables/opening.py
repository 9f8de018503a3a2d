"""Finds out whether the data is a table, and takes its snapshot."""

from __future__ import annotations

import importlib
import importlib.util
import os
import posixpath
from functools import partial
from typing import Any

from ....errors import require
from ....options import Options
from ....redact import without_secrets
from ...filter import Where
from ...remote.retries import retried
from ...remote.systems import file_system
from ...table_objects import iceberg_scan, is_delta, location_of
from ..commits import DELTA_LOG, ICEBERG_METADATA
from ..listing import reaching
from .snapshot import Snapshot

LIBRARIES = {"delta": "deltalake", "iceberg": "pyiceberg"}


def _format_at(location: str, storage_options: Any) -> str | None:
    if ICEBERG_METADATA in posixpath.basename(location):
        return "iceberg"
    if location.startswith(("http://", "https://")):
        return None
    system, path = file_system(location, storage_options)
    system.invalidate_cache()
    try:
        if system.isdir(f"{path}/{DELTA_LOG}"):
            return "delta"
        names = system.ls(f"{path}/metadata", detail=False) if system.isdir(f"{path}/metadata") else []
    except PermissionError:  # keys may reach one object alone
        return None
    return "iceberg" if any(ICEBERG_METADATA in posixpath.basename(name) for name in names) else None


def _reader(table_format: str, location: str) -> Any:
    require(
        importlib.util.find_spec(LIBRARIES[table_format]),
        f"{without_secrets(location)} is a table in the {table_format.title()} format; "
        f"install distsel[{table_format}] to read it.",
    )
    return importlib.import_module(f".{table_format}", __package__)


def _snapshot(data: Any, location: str, options: Options) -> Snapshot | None:
    storage, where = options.storage_options or {}, Where.parse(options.where)
    if is_delta(data):
        return _reader("delta", location).snapshot_of(data, storage)
    if (scan := iceberg_scan(data)) is not None:
        return _reader("iceberg", location).snapshot_of(scan, storage, where)
    table_format = _format_at(location, storage)
    if table_format == "delta":
        return _reader("delta", location).at_location(location, storage)
    return _reader("iceberg", location).at_location(location, storage, where) if table_format else None


def open_table(data: Any, options: Options) -> tuple[str, Snapshot] | None:
    """With its location. None for any other data."""
    if isinstance(data, list | tuple) and len(data) == 1:
        [data] = data
    location = os.fspath(data) if isinstance(data, str | os.PathLike) else location_of(data)
    if not location:
        return None
    with reaching(location, options.storage_options or {}):
        snapshot = retried(partial(_snapshot, data, location, options))
    return snapshot and (location, snapshot)
