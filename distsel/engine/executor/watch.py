"""Waits for a cluster's tasks, and never for ever: a cluster that cannot go on ends the run with advice."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from ...errors import ClusterError

POLL_SECONDS = 1
CANCEL_SECONDS = 3
MEMORY_ADVICE = "give each worker more memory or fewer threads, or lower exact_rows and max_rows"
RESUME_ADVICE = "run again, with cache set to resume"


def _trouble(client: Any, patience: float) -> str | None:
    # Client.scheduler_info would wait for ever on a silent scheduler, and repeat the last answer of a dead one.
    try:
        identity = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=patience)
    except (OSError, AttributeError, RuntimeError):
        return f"The scheduler has not answered for {patience:g} s; {RESUME_ADVICE}."
    if not (workers := identity["workers"].values()):
        return f"The cluster has had no workers for {patience:g} s; start some, or raise timeout."
    if all(worker.get("status") == "paused" for worker in workers):
        return f"Every worker has been paused for lack of memory for {patience:g} s; {MEMORY_ADVICE}."
    return None


def threads_of(client: Any, patience: float) -> int:
    """None are known of if the scheduler is silent, which the next pass reports."""
    with contextlib.suppress(OSError, AttributeError, RuntimeError):
        return sum(client.sync(client.scheduler.ncores, callback_timeout=patience).values())
    return 0


@contextlib.contextmanager
def _explained(client: Any) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except (KilledWorker, MemoryError) as error:
        fate = "killed its worker each time, most likely by running" if isinstance(error, KilledWorker) else "ran"
        raise ClusterError(f"A task {fate} out of memory; {MEMORY_ADVICE}.") from None
    except Exception as error:
        # Dask has no one class for a lost connection.
        if isinstance(error, CancelledError) or (client.status != "running" and not isinstance(error, ClusterError)):
            raise ClusterError(f"The scheduler cancelled the work or was lost; {RESUME_ADVICE}.") from None
        raise


def _next(finished: queue.SimpleQueue[Any], client: Any, patience: float) -> Any:
    healthy_at = time.monotonic()
    while True:
        with contextlib.suppress(queue.Empty):
            return finished.get(timeout=POLL_SECONDS)
        if (trouble := _trouble(client, patience)) is None:
            healthy_at = time.monotonic()
        elif time.monotonic() - healthy_at > patience:
            raise ClusterError(trouble)


def _fetched(client: Any, futures: Sequence[Any], patience: float) -> list[Any]:
    """This too needs watching: a result dies with its worker, and Dask then waits for another."""

    async def fetch() -> list[Any]:
        return list(await client.gather(futures, asynchronous=True))

    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    fetching = asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop)
    fetching.add_done_callback(finished.put)
    try:
        return list(_next(finished, client, patience).result())
    finally:
        fetching.cancel()


@contextlib.contextmanager
def cancelled_on_failure(client: Any, work: Any) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # the scheduler may be what failed
            client.sync(client.cancel, work, callback_timeout=CANCEL_SECONDS)
        raise


def results_of(
    client: Any, outputs: Sequence[Any], marks: Sequence[Any], advance: Callable[[], None], patience: float
) -> list[Any]:
    """Compute the outputs, and advance as each of the marks ends or, without marks, each output."""
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _explained(client):
        futures = client.compute([*outputs, *marks], optimize_graph=False)
        counted = {future.key for future in futures[len(outputs) :] or futures}
        with cancelled_on_failure(client, futures):
            for future in futures:
                future.add_done_callback(finished.put)
            for _ in futures:
                future = _next(finished, client, patience)
                if future.status in ("error", "cancelled"):
                    future.result()
                if future.key in counted:
                    advance()
            return _fetched(client, futures[: len(outputs)], patience)
