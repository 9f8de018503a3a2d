"""Keeps other jobs, and signals, from coming between the steps that replace an output."""

from __future__ import annotations

import contextlib
import errno
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

from ..data.places import Place
from ..engine.executor.temporary import sweep, temporary_folder
from ..errors import DistselError

CLAIM = ".distsel-claim-"
CLAIM_EXPIRES_SECONDS = 600
WAIT_SECONDS = 60
STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def locked(folder: Place) -> Iterator[None]:
    """One writer at a time on this machine. The system lets go of the lock when a process dies."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32" and folder.local:
            import fcntl

            with contextlib.suppress(OSError):  # some network file systems have no locks
                stack.callback(os.close, handle := os.open(folder.path, os.O_RDONLY))
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def live_claims(folder: Place) -> list[str]:
    return sweep(folder, CLAIM, patience=CLAIM_EXPIRES_SECONDS)


@contextlib.contextmanager
def claimed(folder: Place) -> Iterator[None]:
    """One writer at a time on any machine, with no locks: leave a claim, then look for others.

    Of two jobs, the later to look sees the other's claim, and withdraws for a random while.
    """
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        with temporary_folder(folder, CLAIM) as claim:
            others = [name for name in live_claims(folder) if name != claim.name]
            if not others:
                yield
                return
        if time.monotonic() > deadline:
            raise DistselError(
                f"Another job is replacing {folder}; run again when it has ended, or {CLAIM_EXPIRES_SECONDS // 60} "
                "minutes after it was killed."
            )
        time.sleep(random.SystemRandom().uniform(0.05, 1))  # two jobs may have seeded `random` alike


@contextlib.contextmanager
def signals_deferred() -> Iterator[Callable[[], None]]:
    """Ctrl-C and its like take effect when the context ends. It gives a call that raises if one is waiting."""
    waiting: list[int] = []

    def stop_if_asked() -> None:
        if waiting:
            raise InterruptedError(errno.EINTR, "Interrupted")

    def deliver() -> None:
        if waiting:
            signal.raise_signal(waiting[0])

    with contextlib.ExitStack() as stack:
        stack.callback(deliver)
        if threading.current_thread() is threading.main_thread():
            for number in STOPPING:
                if (usual := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, number, usual)
                    signal.signal(number, lambda number, _frame: waiting.append(number))
        yield stop_if_asked
