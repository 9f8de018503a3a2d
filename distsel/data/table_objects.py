"""Recognises the table objects of `deltalake` and `pyiceberg`, without importing either."""

from __future__ import annotations

import sys
from typing import Any


def _is_a(data: Any, module: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_delta(data: Any) -> bool:
    return _is_a(data, "deltalake", "DeltaTable")


def iceberg_scan(data: Any) -> Any:
    """None for anything but a table or a scan of one."""
    if _is_a(data, "pyiceberg.table", "Table"):
        return data.scan()
    return data if _is_a(data, "pyiceberg.table", "DataScan") else None


def location_of(data: Any) -> str | None:
    if is_delta(data):
        return str(data.table_uri)
    scan = iceberg_scan(data)
    return scan and str(scan.table_metadata.location)
