"""Runs the command line in forks of one warm process, and kills each at a chosen line of its work.

Each line of stdin is [arguments, files, n]: SIGKILL comes at the nth line that runs in those source files.
The answer is the exit code and, if the run ended by itself, how many such lines it ran.
"""

import contextlib
import io
import itertools
import json
import os
import signal
import sys
import threading

import dask.threaded

from distsel.cli import main
from distsel.results.selection import Selection


def run(arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        main(arguments, standalone_mode=False)


def run_until(arguments, files, fatal):
    lines = itertools.count()

    def trace(frame, _event, _value):
        if not frame.f_code.co_filename.endswith(files):
            return None
        if next(lines) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    dask.threaded.default_pool = None  # a fork has none of its parent's threads
    dask.threaded.pools.clear()
    threading.settrace(trace)
    sys.settrace(trace)
    run(arguments)
    return next(lines)


if __name__ == "__main__":
    Selection.to_html = Selection.to_json  # drawing would take most of the time
    run(sys.argv[1:])
    for request in sys.stdin:
        arguments, files, fatal = json.loads(request)
        answer, report = os.pipe()
        if not (child := os.fork()):
            os.write(report, str(run_until(arguments, tuple(files), fatal)).encode())
            os._exit(0)
        os.close(report)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with open(answer) as counted:
            print(json.dumps([code, int(counted.read() or 0)]), flush=True)
