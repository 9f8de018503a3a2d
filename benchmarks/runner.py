"""Time contenders in a process of their own, so that none inherits a rival's threads, caches or memory."""

from __future__ import annotations

import contextlib
import dataclasses
import multiprocessing
import os
import shutil
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import pandas as pd
import psutil

from benchmarks.workloads import Dataset

ENOUGH_SECONDS = 2  # after which a contender is not run again
SAMPLE_SECONDS = 0.02
SAMPLES_PER_LISTING = 10


@dataclasses.dataclass(frozen=True, eq=False)
class Contender:
    """One way to do a job. Its functions go to another process, so they must be module-level.

    One that is too slow to finish times a part, and puts its estimate of the whole in the answer's `attrs["seconds"]`
    and what it timed in `attrs["scaled"]`.
    """

    name: str
    call: Callable[[Dataset], pd.DataFrame]
    setup: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
    prepare: Callable[[Dataset], object] | None = None  # fills a cache before the clock starts
    warm_ups: int = 2  # one tiny run may not give every worker every kind of task to compile
    only_on: tuple[str, ...] | None = None  # the workloads, for one too slow to run on all of its job's
    shares_process: bool = False  # with others of the same setup, to save starting it for each


@dataclasses.dataclass(frozen=True)
class Measurement:
    seconds: float  # the best run
    peak_bytes: int  # resident in the process tree, during the first run
    start_up: float  # starting Python, and what the first warm-up took beyond the last
    answer: pd.DataFrame


class ContenderError(Exception):
    """The contender raised, or its process died."""


def measure(
    contenders: Sequence[Contender], data: Dataset, warm_up: Dataset, repeat: int
) -> Iterator[Measurement | ContenderError]:
    """Run contenders that have the same setup, one after another in one new process."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_all, args=(contenders, data, warm_up, repeat, sender, time.time()))
    process.start()
    sender.close()
    try:
        for _ in contenders:
            try:
                start_up = _receive(receiver)
                peak = _peak_until_message(psutil.Process(process.pid), receiver)
                answer = _receive(receiver)
                yield Measurement(_receive(receiver), peak, start_up, answer)
            except ContenderError as error:
                yield error
    finally:
        receiver.close()
        process.join(30)
        process.kill()


def _timed(contender: Contender, data: Dataset) -> tuple[float, pd.DataFrame]:
    start = time.perf_counter()
    answer = contender.call(data)
    return answer.attrs.get("seconds", time.perf_counter() - start), answer


def _read_through(data: Dataset) -> None:
    """Fill the page cache, or whoever ran first would wait for the disk."""
    for path in data.files:
        with open(path, "rb") as file, open(os.devnull, "wb") as nowhere:
            shutil.copyfileobj(file, nowhere)


def _run_all(
    contenders: Sequence[Contender], data: Dataset, warm_up: Dataset, repeat: int, sender: Connection, started: float
) -> None:
    python_start = time.time() - started
    with contenders[0].setup():
        for contender in contenders:
            try:
                warming = [_timed(contender, warm_up)[0] for _ in range(contender.warm_ups)] or [0]
                if contender.prepare:
                    contender.prepare(data)
                _read_through(data)
                sender.send(python_start + warming[0] - warming[-1])
                seconds, answer = _timed(contender, data)
                sender.send(answer)
                times = [seconds]
                while len(times) < repeat and sum(times) < ENOUGH_SECONDS:
                    times.append(_timed(contender, data)[0])
                sender.send(min(times))
            except Exception:
                sender.send(ContenderError(traceback.format_exc()))


def _receive(receiver: Connection) -> Any:
    try:
        message = receiver.recv()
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
