"""Waits for a cluster's tasks, and never for ever: a cluster that cannot go on ends the run with advice."""

from __future__ import annotations

import contextlib
import queue
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import ClusterError

POLL_SECONDS = 2
MEMORY_ADVICE = "give each worker more memory or fewer threads, or lower exact_rows and max_rows"


def _trouble(client: Any) -> str | None:
    try:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
    except (OSError, KeyError, RuntimeError):
        return "The scheduler has not answered for {} s; run again, with cache set to resume."
    if not workers:
        return "The cluster has had no workers for {} s; start some, or raise timeout."
    if all(worker.get("status") == "paused" for worker in workers):
        return "Every worker has been paused for lack of memory for {} s; " + MEMORY_ADVICE + "."
    return None


def _raise_failure(future: Any) -> None:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        future.result()
    except (KilledWorker, MemoryError) as error:
        fate = "killed its worker each time, most likely by running" if isinstance(error, KilledWorker) else "ran"
        raise ClusterError(f"A task {fate} out of memory; {MEMORY_ADVICE}.") from None
    except CancelledError:
        raise ClusterError(
            "The scheduler cancelled the work or was lost; run again, with cache set to resume."
        ) from None


def as_they_finish(client: Any, futures: Sequence[Any], patience: float) -> Iterator[Any]:
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    left, healthy_at = len(futures), time.monotonic()
    while left:
        try:
            future = finished.get(timeout=POLL_SECONDS)
        except queue.Empty:
            if (trouble := _trouble(client)) is None:
                healthy_at = time.monotonic()
            elif time.monotonic() - healthy_at > patience:
                raise ClusterError(trouble.format(round(patience))) from None
            continue
        if future.status in ("error", "cancelled"):
            _raise_failure(future)
        left, healthy_at = left - 1, time.monotonic()
        yield future


def cancel(client: Any, futures: Sequence[Any]) -> None:
    with contextlib.suppress(OSError, RuntimeError):  # the scheduler may be what failed
        client.cancel(futures)
