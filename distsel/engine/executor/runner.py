"""Runs graphs, the same on threads, local processes and a cluster."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import dask
import dask.local
import dask.system
import dask.threaded
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.utils import format_bytes, parse_bytes

from ...errors import ClusterError, DistselError, require
from ...options import Options
from ..cache import Cache, digest
from .cluster import local_client
from .graph import shared, task, thread_pools
from .preflight import checked, connected
from .process import active_client, enclosing_worker, is_forked, is_inherited, memory_limit, seceded, task_pool
from .progress import stage
from .watch import cancelled_on_failure, results_of, threads_of

PROCESS_BYTES = 300 << 20  # what Python and the libraries take before any work
LARGEST_READ = 256 << 20
EXPECTED_THREADS = 12

Value = TypeVar("Value")


def _recalled(function: Callable[..., Any], cache: Cache, key: str, /, *results: Any, **values: Any) -> Any:
    return cache.cached(key, partial(function, *results, **values))


def _done(_result: Any) -> None:
    """Marks the end of a task without keeping its result alive."""


@contextlib.contextmanager
def _large_graphs_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a frame in memory has no other way to travel
        yield


@dataclass
class Runner:
    client: Any  # None for this process's threads
    present: int  # threads: the most that it has had so far
    thread_bytes: int  # the most that one task may hold
    progress: bool
    timeout: float
    cache: Cache | None = None
    may_grow: bool = False

    @property
    def threads(self) -> int:
        """Those that work is cut for. Workers that come late need tasks, and so does a cluster that is to scale up."""
        return max(self.present, EXPECTED_THREADS * self.may_grow)

    @property
    def ahead_bytes(self) -> int:
        return min(self.thread_bytes // 4, LARGEST_READ)

    @property
    def read_bytes(self) -> int:
        return min(self.thread_bytes // 2, LARGEST_READ)

    def run(self, label: str, outputs: Sequence[Delayed], steps: Sequence[Delayed] = ()) -> list[Any]:
        """Compute `outputs`, counting progress in `steps`, or else in the outputs."""
        if not outputs:
            return []
        with stage(label, len(steps or outputs), self.progress) as advance:
            compute = self._on_threads if self.client is None else self._on_cluster
            return compute(outputs, steps, advance)

    def cached_task(
        self, function: Callable[..., Any], *nodes: Delayed, key: Any, folder: str | None, **values: Any
    ) -> Delayed:
        """A task whose result a cache keeps in `folder`. The key must hold all that the result depends on."""
        if self.cache is None or key is None or folder is None:
            return task(function, *nodes, **values)
        recall = functools.wraps(function)(
            partial(_recalled, function, self.cache.below(folder), digest([function.__name__, key]))
        )
        return task(recall, *nodes, **values)

    def cached(self, key: Any, compute: Callable[[], Value]) -> Value:
        """A pass's result, from the cache if it is there."""
        return self.cache.below("passes").cached(key, compute) if self.cache else compute()

    def persist(self, label: str, node: Delayed, steps: Sequence[Delayed] = ()) -> Delayed:
        """Compute a node, and keep its result where the tasks run. If a worker dies, Dask computes it again."""
        return self.persist_with(label, node, [], steps)[0]

    def persist_with(
        self, label: str, node: Delayed, outputs: Sequence[Delayed], steps: Sequence[Delayed]
    ) -> tuple[Delayed, list[Any]]:
        """The same, and the results of some outputs that share its tasks."""
        if self.client is None:
            value, *results = self.run(label, [node, *outputs], steps)
            return shared(value), results
        with _large_graphs_allowed():
            held = self.client.persist([node, *outputs], optimize_graph=False)
        with cancelled_on_failure(self.client, held):
            return held[0], self.run(label, [task(_done, held[0]), *held[1:]])[1:]

    def require_room(self, n_bytes: int, what: str, remedy: str) -> None:
        needed, room = format_bytes(n_bytes), format_bytes(self.thread_bytes)
        require(
            n_bytes <= self.thread_bytes,
            f"{what} would take {needed} of memory, and a task has {room}; {remedy}, or raise memory_limit.",
        )

    def _on_threads(
        self, outputs: Sequence[Delayed], steps: Sequence[Delayed], advance: Callable[[], None]
    ) -> list[Any]:
        counted = {step.key for step in steps or outputs}
        callback = Callback(posttask=lambda key, *_: advance() if key in counted else None)
        # dask.compute would import distributed to look for a client, which takes longer than a small job.
        get = dask.local.get_sync
        # In a forked child, OpenMP hangs on the thread that used it in the parent.
        if min(len(counted), self.threads) > 1 or is_forked():
            get = partial(dask.threaded.get, pool=task_pool(self.threads))
        graph = HighLevelGraph.merge(*(output.dask for output in outputs))
        # Tasks already fill the cores; BLAS threads on top of them would only fight.
        with thread_pools().select(user_api="blas").limit(limits=max(1, self.threads // len(counted))):
            return list(get(graph, [output.key for output in outputs], callbacks=[callback._callback]))

    def _on_cluster(
        self, outputs: Sequence[Delayed], steps: Sequence[Delayed], advance: Callable[[], None]
    ) -> list[Any]:
        with _large_graphs_allowed():
            results = results_of(self.client, outputs, [task(_done, step) for step in steps], advance, self.timeout)
        if self.may_grow:
            self.present = max(self.present, threads_of(self.client, self.timeout))
        return results


def _bytes(limit: int | str | None) -> int | None:
    try:
        return None if limit is None else int(parse_bytes(limit))
    except (ValueError, TypeError, AttributeError):
        raise DistselError(f"Cannot read memory_limit={limit!r}; write it like '4GB'.") from None


def _per_thread(limit: int, threads: int) -> int:
    # Workers pause at 80% of their limit, and memory inside a running task cannot spill.
    return max(int(0.75 * limit - PROCESS_BYTES) // threads, 24 << 20)


def _local_runner(limit: int | None, options: Options) -> Runner:
    threads = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
    sharing = threads
    if worker := enclosing_worker():  # its other threads have tasks of their own
        threads, sharing = 1, worker.state.nthreads
        limit = limit or worker.memory_manager.memory_limit
    room = _per_thread(limit or memory_limit(), sharing)
    return Runner(None, threads, room, options.progress, options.timeout)


@contextlib.contextmanager
def open_runner(data: Any, options: Options) -> Iterator[Runner]:
    limit = _bytes(options.memory_limit)
    require(
        not options.workers or not limit or limit >= PROCESS_BYTES,
        f"memory_limit={options.memory_limit!r} is less than the libraries take; give each worker 400MB or more.",
    )
    require(
        not options.workers or not multiprocessing.current_process().daemon,
        "A worker of a pool or a cluster cannot start processes of its own; leave workers out.",
    )
    require(
        not is_inherited(options.client),
        "A Dask client does not work in a forked child; pass its scheduler's address as client.",
    )
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(local_client(options.workers, limit)) if options.workers else options.client
        client = (
            stack.enter_context(connected(client, options.timeout))
            if isinstance(client, str)
            else client or active_client()
        )
        if client is None:
            yield _local_runner(limit, options)
            return
        if enclosing_worker():
            stack.enter_context(seceded())
        if not options.workers:
            stack.enter_context(checked(client, data, options))
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        if not workers:
            raise ClusterError("The cluster lost its workers before the work began; run again.")
        room = min(
            _per_thread(min(limit or 1 << 40, worker["memory_limit"] or 1 << 40), worker["nthreads"])
            for worker in workers
        )
        threads = sum(worker["nthreads"] for worker in workers)
        yield Runner(client, threads, room, options.progress, options.timeout, may_grow=not options.workers)
