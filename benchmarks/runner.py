"""Time one contender in a process of its own, so that none inherits another's threads, caches or memory."""

from __future__ import annotations

import contextlib
import dataclasses
import multiprocessing
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

import pandas as pd
import psutil

from benchmarks.workloads import Dataset

ENOUGH_SECONDS = 15
SAMPLE_SECONDS = 0.02
SAMPLES_PER_LISTING = 10


@dataclasses.dataclass(frozen=True)
class Contender:
    """One way to do a job. Its functions go to another process, so they must be module-level.

    One that is too slow to finish times a part, and puts its estimate of the whole in the answer's `attrs["seconds"]`
    and what it timed in `attrs["scaled"]`.
    """

    name: str
    call: Callable[[Dataset], pd.DataFrame]
    setup: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
    has_target: bool = True
    prepare: Callable[[Dataset], object] | None = None  # fills a cache before the clock starts
    warm_ups: int = 2  # one tiny run may not give every worker every kind of task to compile


@dataclasses.dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    answer: pd.DataFrame


class ContenderError(Exception):
    """The contender raised, or its process died."""


def _wants_another(times: list[float], repeat: int) -> bool:
    return len(times) < repeat and sum(times) < ENOUGH_SECONDS


def measure(contender: Contender, data: Dataset, warm_up: Dataset, repeat: int) -> Measurement:
    """Return the best time of `repeat` runs, and the peak resident memory of the process tree during the first."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(contender, data, warm_up, repeat, sender))
    process.start()
    sender.close()
    try:
        _receive(receiver)
        peak = _peak_until_message(psutil.Process(process.pid), receiver)
        runs = [_receive(receiver)]
        while _wants_another([seconds for seconds, _ in runs], repeat):
            runs.append(_receive(receiver))
        return Measurement(min(seconds for seconds, _ in runs), peak, runs[0][1])
    finally:
        receiver.close()
        process.join(30)
        process.kill()


def _run(contender: Contender, data: Dataset, warm_up: Dataset, repeat: int, sender: Connection) -> None:
    try:
        with contender.setup():
            for _ in range(contender.warm_ups):
                contender.call(warm_up)
            if contender.prepare:
                contender.prepare(data)
            sender.send((0.0, pd.DataFrame()))
            times: list[float] = []
            while _wants_another(times, repeat):
                start = time.perf_counter()
                answer = contender.call(data)
                times.append(answer.attrs.get("seconds", time.perf_counter() - start))
                sender.send((times[-1], answer))
    except Exception:
        sender.send(ContenderError(traceback.format_exc()))


def _receive(receiver: Connection) -> tuple[float, pd.DataFrame]:
    try:
        message: tuple[float, pd.DataFrame] | ContenderError = receiver.recv()
    except EOFError:
        raise ContenderError("The process died, perhaps for lack of memory.") from None
    if isinstance(message, ContenderError):
        raise message
    return message


def _peak_until_message(root: psutil.Process, receiver: Connection) -> int:
    peak = 0
    while True:
        # Listing children scans every process on the machine, which takes time from the contender.
        tree = [root, *root.children(recursive=True)]
        for _ in range(SAMPLES_PER_LISTING):
            peak = max(peak, sum(map(_resident, tree)))
            if receiver.poll(SAMPLE_SECONDS):
                return peak


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0
