"""Connects to a cluster, and checks it before any work: workers exist, run this distsel, and see the data."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import distsel

from ...errors import DistselError, few, require
from ...options import Options
from ...redact import without_secrets
from ..cache import code_digest
from .watch import CANCEL_SECONDS


@contextlib.contextmanager
def connected(address: str, timeout: float) -> Iterator[Any]:
    """TLS follows Dask's own settings."""
    from distributed import Client

    # Made in two steps, so that one that fails to connect can be closed. Left to the garbage collector, it could be
    # closed on the next client's thread, which would then wait for a lock that its own start holds.
    client = Client.__new__(Client)
    try:
        client.__init__(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        with contextlib.suppress(Exception):
            client.close(timeout=CANCEL_SECONDS)
        cause = " ".join(str(error.__cause__ or error).split()).replace(". ", "; ")[:200]
        raise DistselError(
            without_secrets(
                f"Cannot reach the scheduler at {address} within {timeout:g} s ({cause}); "
                "check the address and the TLS settings."
            )
        ) from None
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):  # a silent scheduler never says goodbye
            client.close(timeout=CANCEL_SECONDS)


def _local_paths(data: Any) -> list[str]:
    """The folders and files of this machine that the data names, up to any wildcard."""
    given = [
        os.fspath(each)
        for each in (data if isinstance(data, list | tuple) else [data])
        if isinstance(each, str | os.PathLike)
    ]
    stems = (re.sub(r"[^/]*[*?[].*", "", path.removeprefix("file://")) for path in given[:1] + given[-1:])
    return [
        path
        for stem in stems
        if "://" not in stem and os.path.exists(path := os.path.abspath(os.path.expanduser(stem)))
    ]


def check_cluster(client: Any, data: Any, options: Options) -> None:
    require(
        hasattr(client, "wait_for_workers"),
        f"client must be a Dask Client or a scheduler's address, not a {type(client).__name__}.",
    )
    require(client.status == "running", "The Dask client is closed; pass a live one.")
    try:
        client.wait_for_workers(1, timeout=options.timeout)
    except TimeoutError:
        raise DistselError(
            f"The cluster has no workers after {options.timeout:g} s; start some, or raise timeout (--timeout)."
        ) from None

    # Nested, so that it travels whole to a machine without distsel.
    def look(paths: list[str]) -> tuple[str, list[str]]:
        import importlib
        import os

        try:
            version = importlib.import_module("distsel").__version__
            build = f"{version} ({importlib.import_module('distsel.engine.cache').code_digest()})"
        except ImportError as error:
            build = f"none ({error})"
        return build, [path for path in paths if not os.path.exists(path)]

    ours = f"{distsel.__version__} ({code_digest()})"
    paths = _local_paths(data) + _local_paths(options.validation)
    try:
        seen = client.sync(client.run, look, paths, on_error="ignore", callback_timeout=options.timeout)
    except TimeoutError:
        raise DistselError(
            f"A worker has not answered within {options.timeout:g} s; restart it, or raise timeout (--timeout)."
        ) from None
    places = {f"the worker {address}": found for address, found in seen.items()}
    places["the scheduler"] = client.run_on_scheduler(look, [])
    for place, (build, hidden) in places.items():
        require(
            build == ours, f"This is distsel version {ours}, but {place} has {build}; install the same one everywhere."
        )
        require(
            not hidden,
            f"The data is not visible to {place}, which cannot see {few(hidden, 1)}; use a shared folder or a URL.",
        )
