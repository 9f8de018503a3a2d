"""The process that a call runs in. It may be a forked child, or a Dask worker that is running the call as a task."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import runpy
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

import dask.threaded


class _Process:
    """A fork copies pools and clients without their threads, so work that is handed to them never ends."""

    def __init__(self) -> None:
        self.forked = False
        self.inherited_clients: list[Any] = []
        self.by_thread = threading.local()

    def after_fork(self) -> None:
        distributed = sys.modules.get("distributed")
        self.forked = True
        self.inherited_clients = list(distributed.Client._instances) if distributed else []
        self.by_thread = threading.local()


_PROCESS = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_PROCESS.after_fork)


def is_forked() -> bool:
    return _PROCESS.forked


def is_inherited(client: Any) -> bool:
    return any(client is each for each in _PROCESS.inherited_clients)


@functools.cache
def memory_limit() -> int:
    """The machine's memory, or its container's limit, as Dask finds it."""
    if loaded := sys.modules.get("distributed.system"):
        return int(loaded.memory_limit())
    # Importing all of `distributed` would take longer than a small job.
    package = importlib.util.find_spec("distributed")
    assert package and package.origin
    return int(runpy.run_path(os.path.join(os.path.dirname(package.origin), "system.py"))["MEMORY_LIMIT"])


def task_pool(threads: int) -> Executor:
    """Each calling thread has its own, so that a call from inside a task does not wait for that task's place."""
    pools = vars(_PROCESS.by_thread).setdefault("pools", {})
    if threads not in pools:
        pools[threads] = dask.threaded.ContextAwareThreadPoolExecutor(threads)
    return pools[threads]


def enclosing_worker() -> Any:
    """The Dask worker whose task is making this call, if any."""
    distributed = sys.modules.get("distributed")
    with contextlib.suppress(ValueError):
        return distributed and distributed.get_worker()


def active_client() -> Any:
    """Dask's default client, unless waiting for it might never end."""
    distributed = sys.modules.get("distributed")
    if distributed is None or enclosing_worker():
        return None
    with contextlib.suppress(ValueError):
        client = distributed.default_client()
        return None if is_inherited(client) else client


@contextlib.contextmanager
def seceded() -> Iterator[None]:
    """Give up this task's place on its worker, which the tasks that it waits for may need."""
    from distributed import rejoin, secede

    secede()
    try:
        yield
    finally:
        rejoin()
