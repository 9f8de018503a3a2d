"""The command line's logs: JSON for the collectors that batch jobs report to, or text that is inert on a terminal."""

from __future__ import annotations

import contextlib
import datetime
import json
import logging
import warnings
from collections.abc import Iterator
from typing import Any

from ..redact import printable_lines, without_secrets


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": time,
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": without_secrets(super().format(record)),
        }
        return json.dumps(entry | getattr(record, "facts", {}))


@contextlib.contextmanager
def inert_text() -> Iterator[None]:
    """Spell out control characters in every library's warnings and log lines, which may quote names and values."""
    make_record = logging.getLogRecordFactory()
    format_warning = warnings.formatwarning

    def inert_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        message = record.getMessage
        record.getMessage = lambda: printable_lines(message())  # type: ignore[method-assign]
        return record

    def inert_warning(*arguments: Any, **keywords: Any) -> str:
        return printable_lines(format_warning(*arguments, **keywords))

    logging.setLogRecordFactory(inert_record)
    warnings.formatwarning = inert_warning
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)
        warnings.formatwarning = format_warning


def log_as_json() -> None:
    """Send distsel's progress, and every library's warnings, to stderr as one object a line."""
    import dask

    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("distsel").setLevel(logging.INFO)
    dask.config.set({"distributed.logging": {"version": 1, "incremental": True}})  # or Dask adds a handler of its own
    for name in list(logging.root.manager.loggerDict):  # as it has, if it was imported first
        if name.startswith(("distributed", "tornado", "bokeh")):
            logging.getLogger(name).handlers.clear()
            logging.getLogger(name).propagate = True
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name == "distsel")
    preloads = dask.config.get("distributed.worker.preload", [])
    dask.config.set({"distributed.worker.preload": list(dict.fromkeys([*preloads, __name__]))})


def dask_setup(_worker: object) -> None:
    """Dask calls this in each local worker process, which shares the command's stderr."""
    log_as_json()
