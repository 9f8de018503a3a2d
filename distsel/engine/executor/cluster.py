"""Local worker processes, started for one call and gone after it."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import dask

from ...data.failures import writing
from ...data.places import Place
from .process import memory_limit
from .temporary import temporary_folder

# Dask's own trim threshold makes glibc return every large array to the system, which slows NumPy threefold.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(64 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
SCRATCH = "distsel-"


def temporary_root() -> Place:
    with writing("a temporary folder", "set TMPDIR to a writable one"):
        return Place.of(os.fspath(dask.config.get("temporary-directory", None) or tempfile.gettempdir()), None)


@contextlib.contextmanager
def _environment_restored(names: list[str]) -> Iterator[None]:
    """Dask sets its workers' variables in this process too, and leaves them."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


@contextlib.contextmanager
def _script_hidden() -> Iterator[None]:
    """A new process would run the user's script again. Workers do not need it, so it needs no __main__ guard."""
    script = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: script.pop(name) for name in ("__file__", "__spec__") if name in script}
    script["__spec__"] = None
    try:
        yield
    finally:
        script.update(hidden)


def _ignore_the_terminal() -> None:
    """A terminal signals the workers too, and each would print a traceback. The client closes them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


@contextlib.contextmanager
def local_client(workers: int, limit: int | None) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    variables = {**dask.config.get("distributed.nanny.pre-spawn-environ"), **ALLOCATOR}
    with (
        # Dask removes only part of its scratch space, and some of that only when Python exits.
        temporary_folder(temporary_root(), SCRATCH) as scratch,
        dask.config.set({"temporary-directory": scratch.path}),
        _environment_restored([*variables, "PYTHONHASHSEED", "__DASK_PARENT_PID", "DASK_PARENT"]),
        _script_hidden(),
        dask.config.set({"distributed.nanny.pre-spawn-environ": variables}),
        # Tasks are sized to fit. A paused worker has nothing that it could free, and would wait for ever.
        dask.config.set({"distributed.worker.memory.pause": False}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=limit or memory_limit() // workers,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run(_ignore_the_terminal)
        yield client
