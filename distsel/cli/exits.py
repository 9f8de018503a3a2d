"""How a command ends: its exit code, and its last words on stderr."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

import click

import distsel as ds

from ..errors import TransientError
from ..redact import printable, printable_lines
from .flags import wants_json_logs
from .logs import inert_text, log_as_json

FAILED, BAD_INPUT, GATE_FAILED = 1, 2, 3


INTERRUPTED = "Interrupted; the tasks were cancelled. An output is the earlier one or, if it was finished, the new one."
AGAIN_SECONDS = 0.05


class _Interrupt(KeyboardInterrupt):
    """Python drops an exception that is raised in a finaliser, and some libraries swallow any. This one comes again.

    One that reaches the top is never deleted, because the process ends there.
    """

    unwinding = False

    def __del__(self) -> None:
        _Interrupt.unwinding = False
        again = threading.Timer(AGAIN_SECONDS, signal.raise_signal, self.args)
        again.daemon = True
        again.start()


def _interrupt(number: int, _frame: Any) -> None:
    # A closing terminal and its shell each send a signal, and the second would cut the cleaning short.
    if number == signal.SIGINT or not _Interrupt.unwinding:
        _Interrupt.unwinding = True
        raise _Interrupt(number)


def _unless_an_interrupt(dropped: sys.UnraisableHookArgs) -> None:
    if dropped.exc_type is not _Interrupt:
        sys.__unraisablehook__(dropped)


@contextlib.contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    """Each unwinds the run, which removes its temporary files. Under nohup, SIGHUP stays ignored."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = _unless_an_interrupt
        for number in heeded if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        yield


def _print_traceback(_kind: object, error: BaseException, _traceback: object) -> None:
    sys.stderr.write(printable_lines("".join(traceback.format_exception(error))))


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        context.with_resource(_signals_as_ctrl_c())
        context.meta["json_logs"] = wants_json_logs(context.args)
        if context.meta["json_logs"]:
            log_as_json()
        else:
            context.with_resource(inert_text())
        try:
            return super().invoke(context)
        except ds.DistselError as error:
            complain(str(error))
            context.exit(FAILED if isinstance(error, TransientError) or _disk_is_full(error) else BAD_INPUT)
        except KeyboardInterrupt as interrupt:
            failure = interrupt.__context__  # a signal waits while an output is replaced, and that may have failed
            with contextlib.suppress(OSError):  # after a hang-up there is no terminal to tell
                complain(str(failure) if isinstance(failure, ds.DistselError) else INTERRUPTED)
            os._exit(FAILED)  # everything is cleaned up by now, and Python would wait for threads in mid-task
        except Exception as error:
            if isinstance(error, click.exceptions.Exit):
                raise
            if not context.meta["json_logs"]:
                if isinstance(error, click.ClickException):
                    error.message = printable_lines(error.message)  # type: ignore[misc]
                else:
                    sys.excepthook = _print_traceback
                raise
            if isinstance(error, click.ClickException):
                complain(error.format_message())
                context.exit(error.exit_code)
            logging.getLogger("distsel").exception("Stopped by an unexpected error.")
            context.exit(FAILED)


def _disk_is_full(error: Exception) -> bool:
    return getattr(error.__context__, "errno", None) in (errno.ENOSPC, errno.EDQUOT)


def complain(message: str, lead: str = "Error: ") -> None:
    if click.get_current_context().meta.get("json_logs"):
        logging.getLogger("distsel").error(message)
    else:
        click.echo(lead + printable(message), err=True)
