"""Connects to a cluster, and checks before any work that it has workers, runs this build, and sees the data."""

from __future__ import annotations

import contextlib
import os
import platform
import re
from collections.abc import Iterator
from typing import Any

import distsel

from ...build import code_digest
from ...errors import DistselError, few, require
from ...options import Options
from ...redact import without_secrets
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


def _check_pythons(client: Any, timeout: float) -> None:
    """Before any function is sent: it travels as bytecode, which crashes a process of another Python."""
    with _answering(timeout):
        versions = client.sync(client.get_versions, callback_timeout=timeout)
    ours = ".".join(platform.python_version_tuple()[:2])
    places = {"the scheduler": versions["scheduler"]}
    places |= {f"the worker {address}": own for address, own in versions["workers"].items()}
    for place, own in places.items():
        theirs = ".".join(own["host"]["python"].split(".")[:2])
        require(theirs == ours, f"This is Python {ours}, but {place} runs {theirs}; use the same one everywhere.")


@contextlib.contextmanager
def _answering(timeout: float) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise DistselError(
            f"A worker has not answered within {timeout:g} s; restart it, or raise timeout (--timeout)."
        ) from None


def _check_installations(client: Any, paths: list[str], timeout: float) -> None:
    # Nested, so that it travels whole to a machine without distsel.
    def look(paths: list[str]) -> tuple[str, list[str]]:
        import importlib
        import os

        try:
            build = importlib.import_module("distsel").__version__
        except ImportError as error:
            return f"none ({error})", []
        try:
            build += f" ({importlib.import_module('distsel.build').code_digest()})"
        except ImportError:
            build += " (an earlier build)"
        return build, [path for path in paths if not os.path.exists(path)]

    ours = f"{distsel.__version__} ({code_digest()})"
    with _answering(timeout):
        seen = client.sync(client.run, look, paths, on_error="ignore", callback_timeout=timeout)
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


@contextlib.contextmanager
def checked(client: Any, data: Any, options: Options) -> Iterator[None]:
    """In this context the cluster has had a worker, and an adaptive one keeps it."""
    require(
        hasattr(client, "wait_for_workers"),
        f"client must be a Dask Client or a scheduler's address, not a {type(client).__name__}.",
    )
    require(client.status == "running", "The Dask client is closed; pass a live one.")
    _check_pythons(client, options.timeout)
    with contextlib.ExitStack() as stack:
        # An adaptive cluster asks for workers only while a task waits, and keeps one that holds a result.
        stack.callback(client.submit(int, pure=False).release)
        try:
            client.wait_for_workers(1, timeout=options.timeout)
        except TimeoutError:
            raise DistselError(
                f"The cluster has no workers after {options.timeout:g} s; start some, or raise timeout (--timeout)."
            ) from None
        _check_pythons(client, options.timeout)
        _check_installations(client, _local_paths(data) + _local_paths(options.validation), options.timeout)
        yield
