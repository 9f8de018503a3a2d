"""Progress on stderr: bars on a terminal, and plain log lines elsewhere."""

from __future__ import annotations

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

log = logging.getLogger("distsel")
SECONDS_BETWEEN_LINES = 10
CHECKS = ("Reading footers", "Surveying")  # silent when quick, so that an error in the input stands alone


def say(message: str, shown: bool) -> None:
    """Log a line. If progress is wanted and no logging is set up to show it, print it."""
    log.info(message)
    if shown and not log.isEnabledFor(logging.INFO):
        print(message, file=sys.stderr, flush=True)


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
            say(f"{label}: {done:,} of {total:,} tasks", shown)

    yield advance
    seconds = time.monotonic() - started
    say(
        f"{label}: done in {seconds:.1f} s", shown and (seconds > SECONDS_BETWEEN_LINES or not label.startswith(CHECKS))
    )


def stage(label: str, total: int, shown: bool) -> contextlib.AbstractContextManager[Callable[[], None]]:
    """A context that gives the function to call as each of `total` tasks ends."""
    on_terminal = shown and sys.stderr.isatty() and not log.isEnabledFor(logging.INFO)
    return _bar(label, total) if on_terminal else _lines(label, total, shown)
