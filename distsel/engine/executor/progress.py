"""Progress on stderr: bars on a terminal, and plain log lines elsewhere."""

from __future__ import annotations

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event

log = logging.getLogger("distsel")
SECONDS_BETWEEN_LINES = 10
CHECKS = ("Reading footers", "Surveying")  # silent when quick, so that an error in the input stands alone


def say(message: str, shown: bool, **facts: Any) -> None:
    """Log a line. If progress is wanted and no logging is set up to show it, print it."""
    log.info(message, extra={"facts": facts})
    if shown and not log.isEnabledFor(logging.INFO):
        print(message, file=sys.stderr, flush=True)


class _CompilationNotice(event.Listener):
    said = False

    def on_start(self, start: Any) -> None:
        if not _CompilationNotice.said:
            _CompilationNotice.said = True
            kept = start.data["dispatcher"].stats.cache_path is not None
            then = (
                "They are kept, so this happens once."
                if kept
                else "To keep them, set NUMBA_CACHE_DIR to a writable folder."
            )
            say(f"Compiling the inner loops, which takes some seconds. {then}", True)

    def on_end(self, _event: Any) -> None:
        pass


@contextlib.contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(label, total=total)
        yield lambda: bars.advance(task)


@contextlib.contextmanager
def _lines(label: str, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    started = said = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, said
        done += 1
        if time.monotonic() - said > SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            say(f"{label}: {done:,} of {total:,} tasks", shown, stage=label, done=done, tasks=total)

    log.info("%s: started", label, extra={"facts": {"stage": label, "tasks": total}})
    yield advance
    seconds = time.monotonic() - started
    say(
        f"{label}: done in {seconds:.1f} s",
        shown and (seconds > SECONDS_BETWEEN_LINES or not label.startswith(CHECKS)),
        stage=label,
        tasks=total,
        seconds=round(seconds, 3),
    )


@contextlib.contextmanager
def stage(label: str, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """A context that gives the function to call as each of `total` tasks ends."""
    on_terminal = shown and sys.stderr.isatty() and not log.isEnabledFor(logging.INFO)
    with contextlib.ExitStack() as stack:
        if shown and not label.startswith(CHECKS):
            stack.enter_context(event.install_listener("numba:compile", _CompilationNotice()))
        yield stack.enter_context(_bar(label, total) if on_terminal else _lines(label, total, shown))
