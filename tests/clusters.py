"""Real `dask scheduler` and `dask worker` processes on loopback."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import distsel as ds

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
ALLOWED_FAILURES = "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


@contextlib.contextmanager
def process(*arguments, environment, **given):
    """Python in a process group of its own, which ends with the context."""
    variables = os.environ | {"PYTHONPATH": str(Path(ds.__file__).parents[1])} | environment
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=variables, start_new_session=True, text=True, **given) as started:
        try:
            yield started
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(started.pid, signal.SIGKILL)


def command(*arguments, **environment):
    arguments = ["-m", "distsel", "select", *arguments, "--log-format", "json"]
    return process(*arguments, environment=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, protocol="tcp", **environment):
        super().__init__()
        self.folder, self.protocol = folder, protocol
        self.environment = {"TMPDIR": str(folder), ALLOWED_FAILURES: "1"} | environment

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
            on_failure.pop_all()
        self.address = json.loads(file.read_text())["address"]
        return self

    def _start(self, *arguments):
        arguments = ["-m", "dask", *arguments, *LOOPBACK, "--protocol", self.protocol]
        log = self.enter_context((self.folder / "log").open("a"))
        return self.enter_context(process(*arguments, environment=self.environment, cwd=self.folder, stderr=log))

    def add_worker(self, *flags):
        return self._start("worker", self.address, "--nthreads", 1, "--memory-limit", "1GB", *flags)


@contextlib.contextmanager
def when_logged(message, action):
    class Listener(logging.Handler):
        def emit(self, record):
            if record.getMessage() == message:
                action()

    log, listener = logging.getLogger("distsel"), Listener()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(listener)
    try:
        yield
    finally:
        log.removeHandler(listener)
        log.setLevel(level)
