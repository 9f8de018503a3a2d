"""The fsspec file system behind a path or a URL."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import fsspec

Item = TypeVar("Item")
Value = TypeVar("Value")

IN_FLIGHT = 48  # requests, for the whole process
S3_SCHEMES = ("s3://", "s3a://")


def file_system(location: str, storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    """With the path in it."""
    options = dict(storage_options or {})
    if location.startswith(S3_SCHEMES):  # botocore would allow ten connections
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs")
        options["config_kwargs"] = {"max_pool_connections": IN_FLIGHT} | (
            options.get("config_kwargs", configured) or {}
        )
    system, path = fsspec.core.url_to_fs(location, **options)
    return system, path


def mapped(system: Any, function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """For calls to a file system: concurrently, if it is built for that."""
    return concurrently(function, items) if system.async_impl else list(map(function, items))


def concurrently(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """For calls that each wait for a request. The first failure cancels those that have not begun."""
    with ThreadPoolExecutor(IN_FLIGHT) as pool:
        return list(pool.map(function, items))
