"""Puts a set of files in a local folder so that a reader finds the old set or the new one, whole."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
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


@contextlib.contextmanager
def _drafted(files: Mapping[str, bytes], place: Path, prefix: str) -> Iterator[Path]:
    draft = place / f"{prefix}{uuid.uuid4().hex}"
    try:
        draft.mkdir()
        for name, content in files.items():
            with open(draft / name, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        _discard(draft, files)


def _discard(draft: Path, names: Iterable[str]) -> None:
    """By name: after a swap this is the old folder, and nothing of the user's may go with it."""
    with contextlib.suppress(OSError):
        for name in names:
            (draft / name).unlink(missing_ok=True)
        draft.rmdir()


def _strangers(folder: Path, names: Container[str]) -> list[Path]:
    return [entry for entry in folder.iterdir() if entry.name not in names]


def _swapped(files: Mapping[str, bytes], folder: Path) -> bool:
    fixed = os.path.ismount(folder) or folder == Path.cwd() or not os.access(folder.parent, os.W_OK)
    if fixed or _strangers(folder, files):
        return False
    with _drafted(files, folder.parent, _prefix(folder)) as draft:
        shutil.copymode(folder, draft)
        if not _exchange(draft, folder):
            return False
        for entry in _strangers(draft, files):  # put there while the draft was being written
            entry.rename(folder / entry.name)
    return True


def _prefix(folder: Path) -> str:
    return f"{DRAFT}{folder.name}-"


def _discard_abandoned(place: Path, folder: Path, names: Collection[str]) -> None:
    for draft in place.glob(glob.escape(_prefix(folder)) + "?" * 32):
        _discard(draft, names)


def publish_locally(files: Mapping[str, bytes], folder: Path) -> None:
    """A folder that is a mount point, or holds other files, stays in place. Its files are then all written first,
    and renamed in their order, so the last one should be able to stand alone.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.parent):
        _discard_abandoned(folder.parent, folder, files)
        if not folder.exists():
            with _drafted(files, folder.parent, _prefix(folder)) as draft:
                draft.rename(folder)
            return
        # Containers that mount one folder do not share its parent.
        with _locked(folder) if folder != folder.parent else contextlib.nullcontext():
            _discard_abandoned(folder, folder, files)
            if not _swapped(files, folder):
                with _drafted(files, folder, _prefix(folder)) as draft:
                    for name in files:
                        (draft / name).replace(folder / name)
