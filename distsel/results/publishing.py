"""Puts a set of files in a local folder so that a reader finds the old set or the new one, whole."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

DRAFT = ".distsel-draft-"


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One writer at a time. The system lets go of the lock when a process dies."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):  # some network file systems have no locks
                stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _exchange(a: Path, b: Path) -> bool:
    """Swap two folders in one step, which Python has no call for. False if the system cannot."""
    library, paths = ctypes.CDLL(None) if sys.platform != "win32" else None, (os.fsencode(a), os.fsencode(b))
    here, swap = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE on Linux or RENAME_SWAP on macOS
    if hasattr(library, "renameat2"):
        return bool(library and library.renameat2(here, paths[0], here, paths[1], swap) == 0)
    return bool(library and hasattr(library, "renamex_np") and library.renamex_np(*paths, swap) == 0)


def _write(files: Mapping[str, bytes], draft: Path) -> None:
    draft.mkdir()
    for name, content in files.items():
        with open(draft / name, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def _can_be_swapped(folder: Path, names: Mapping[str, bytes]) -> bool:
    ours_alone = all(entry.name in names for entry in folder.iterdir())
    return ours_alone and not os.path.ismount(folder) and folder != Path.cwd() and os.access(folder.parent, os.W_OK)


def publish_locally(files: Mapping[str, bytes], folder: Path) -> None:
    """A folder that is a mount point, or holds other files, stays in place. Its files are then all written first,
    and renamed in their order, so the last one should be able to stand alone.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{DRAFT}{folder.name}-"
    with _locked(folder.parent):
        for place in (folder.parent, folder):
            for abandoned in place.glob(glob.escape(prefix) + "?" * 32):
                shutil.rmtree(abandoned, ignore_errors=True)
        existed = folder.exists()
        beside = not existed or _can_be_swapped(folder, files)
        draft = (folder.parent if beside else folder) / f"{prefix}{uuid.uuid4().hex}"
        try:
            _write(files, draft)
            if not existed:
                draft.rename(folder)
                return
            shutil.copymode(folder, draft)
            if not (beside and _exchange(draft, folder)):
                for name in files:
                    (draft / name).replace(folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
