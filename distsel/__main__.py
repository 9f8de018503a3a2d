import atexit
import gc
import io
import sys

from .cli import main


def run() -> None:
    # The libraries create many objects that last to the end. Searching them for garbage, while they are
    # imported and again at exit, would slow every short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a redirected one a code page that lacks most names
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    main(prog_name="distsel")


if __name__ == "__main__":
    run()
