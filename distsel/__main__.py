import atexit
import gc

from .cli import main


def run() -> None:
    # The libraries create many objects that last to the end. Searching them for garbage, while they are
    # imported and again at exit, would slow every short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main(prog_name="distsel")


if __name__ == "__main__":
    run()
