"""The nodes that every pass is built from."""

from __future__ import annotations

import functools
import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import pyarrow as pa
from dask.delayed import Delayed

from ...build import code_digest
from ...errors import require

FAN_IN = 4


def _run(function: Callable[..., Any], build: str, /, *results: Any, **values: Any) -> Any:
    """Hands pooled memory back afterwards, since Dask pauses a worker that seems full, however idle."""
    require(
        build == code_digest(),
        f"A worker that joined the cluster has another distsel ({code_digest()}, not {build}); "
        "install the same one everywhere.",
    )
    try:
        return function(*results, **values)
    finally:
        if "Dask-Default" in threading.current_thread().name:  # a worker's thread; elsewhere the next task reuses it
            pa.default_memory_pool().release_unused()


def task(function: Callable[..., Any], *nodes: Any, **values: Any) -> Delayed:
    """A task on the results of `nodes`. `values` are sealed in, which saves Dask from searching them for tasks."""
    name = function.__name__.strip("_")  # for Dask's logs and dashboard, and its estimates of how long tasks take
    sealed = dask.delayed(partial(_run, function, code_digest(), **values), name=name, pure=False)
    return sealed(*nodes, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def shared(value: Any) -> Delayed:
    """One node for a value that many tasks need. Unlike scattered data, it outlives a worker's death."""
    return dask.delayed(value, traverse=False, pure=False)


def _merge_all(*states: Any, merge: Callable[[Sequence[Any]], Any]) -> Any:
    return merge(states)


def merged(nodes: Sequence[Delayed], merge: Callable[[Sequence[Any]], Any]) -> Delayed:
    """Merge neighbours in a fixed tree, so that the result does not depend on which task ends first."""
    while len(nodes) > 1:
        nodes = [task(_merge_all, *nodes[at : at + FAN_IN], merge=merge) for at in range(0, len(nodes), FAN_IN)]
    return nodes[0]


@functools.lru_cache(maxsize=1)
def _pools_of(_libraries: frozenset[str]) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def thread_pools() -> Any:
    """Finding the pools takes many milliseconds, so look again only when a library has brought its own."""
    return _pools_of(frozenset(sys.modules.keys() & {"scipy.linalg", "sklearn", "lightgbm", "xgboost"}))


def fitting(*results: Any, method: Callable[..., Any], alone: bool, **values: Any) -> Any:
    """Call a method that fits models. Unless it is the only task, it leaves the other cores to the others."""
    with thread_pools().select(user_api="openmp").limit(limits=None if alone else 1):
        return method(*results, **values)
