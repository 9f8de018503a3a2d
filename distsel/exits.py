"""How a command ends: its exit code, and its last words on stderr."""

from __future__ import annotations

import errno
import logging
import os
import signal
import threading
from typing import Any

import click

import distsel as ds

from .errors import ClusterError
from .flags import wants_json_logs
from .logs import log_as_json
from .redact import printable

FAILED, BAD_INPUT, GATE_FAILED = 1, 2, 3


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
            context.call_on_close(lambda: signal.signal(signal.SIGTERM, usual))
        context.meta["json_logs"] = wants_json_logs(context.args)
        if context.meta["json_logs"]:
            log_as_json()
        try:
            return super().invoke(context)
        except ds.DistselError as error:
            complain(str(error))
            context.exit(FAILED if isinstance(error, ClusterError) or _disk_is_full(error) else BAD_INPUT)
        except KeyboardInterrupt:
            complain("Interrupted; the tasks were cancelled, and any earlier result is as it was.")
            os._exit(FAILED)  # everything is cleaned up by now, and Python would wait for threads in mid-task
        except Exception as error:
            if not context.meta["json_logs"] or isinstance(error, click.exceptions.Exit):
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
