"""Temporary files and folders whose names say which process owns them, so that those of a killed one can be removed.

The name, not a file inside, is the record: it exists from the first moment, and stays when two folders are swapped.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from ...data.places import Place

HEARTBEAT = "_heartbeat"
HEARTBEAT_SECONDS = 30
PATIENCE_SECONDS = 24 * 3600  # for a process that cannot be seen from here, and may only be suspended
OWNER = re.compile(r"(?P<machine>[0-9a-f]{8})-(?P<pid>\d+)-(?P<started>\d+)-[0-9a-f]{8}-(?P<check>[0-9a-f]{8})")

_in_use: set[str] = set()


def short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _machine() -> str:
    """The same only for processes that see each other's ids. Containers can share a host's name."""
    marks = [socket.gethostname()]
    with contextlib.suppress(OSError):
        marks += [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid")]
    return short_digest(repr(marks))


def _started(process: psutil.Process) -> int:
    """In seconds since boot, which tells a process from a later one with its id, however the clock is set."""
    return max(0, round(process.create_time() - psutil.boot_time()))


def _new_name(prefix: str) -> str:
    name = f"{prefix}{_machine()}-{os.getpid()}-{_started(psutil.Process())}-{uuid.uuid4().hex[:8]}"
    return f"{name}-{short_digest(name)}"


def _owner(name: str, prefix: str) -> re.Match[str] | None:
    """None for a name that distsel did not make, however like one it is."""
    owner = OWNER.fullmatch(name, len(prefix)) if name.startswith(prefix) else None
    return owner if owner and owner["check"] == short_digest(name.rpartition("-")[0]) else None


def _is_running(name: str, owner: re.Match[str]) -> bool | None:
    """None if that cannot be told from here."""
    pid = int(owner["pid"])
    if owner["machine"] != _machine():
        return None
    if not psutil.pid_exists(pid):
        return False
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        if abs(_started(process) - int(owner["started"])) <= 1:
            return pid != os.getpid() or name in _in_use
    return None


def _beat(folder: Place) -> None:
    if folder.local:
        os.utime(folder.path)
    else:
        (folder / HEARTBEAT).write(b"")


def _silent_seconds(place: Place) -> float:
    if place.local:
        return time.time() - os.lstat(place.path).st_mtime
    files = place.files()
    beats = [HEARTBEAT] if HEARTBEAT in files else files
    times = [place.system.modified((place / name).path).timestamp() for name in beats]
    return time.time() - max(times, default=0)


def _is_abandoned(place: Place, owner: re.Match[str], patience: float) -> bool:
    running = _is_running(place.name, owner)
    if running is not None:
        return not running
    try:
        return _silent_seconds(place) > patience
    except FileNotFoundError:
        return True


@contextlib.contextmanager
def temporary_name(parent: Place, prefix: str) -> Iterator[Place]:
    """A place that sweeps leave alone until the context ends."""
    name = _new_name(prefix)
    _in_use.add(name)
    try:
        yield parent / name
    finally:
        _in_use.discard(name)


def remove_tree(place: Place) -> None:
    if not place.local:
        place.map(Place.remove, place.files())
        with contextlib.suppress(OSError):  # an object store has no folder to remove
            place.system.rmdir(place.path)
    elif os.path.isdir(place.path):
        shutil.rmtree(place.path)
    else:
        place.remove()


def _remove(place: Place, prefix: str, remove: Callable[[Place], None]) -> None:
    """What cannot be removed now is left for a later run, and is no reason to fail this one."""
    with contextlib.suppress(Exception), temporary_name(place.parent, prefix) as ended:
        if not place.local:
            remove(place)
        elif not place.is_link():
            # Tasks may still be running, and under a new name they cannot add to it. Nor can two sweeps take it.
            os.rename(place.path, ended.path)
            remove(ended)


def sweep(
    parent: Place, prefix: str, remove: Callable[[Place], None] = remove_tree, patience: float = PATIENCE_SECONDS
) -> list[str]:
    """Remove what ended processes left here. Returns the names that are in use."""
    live = []
    for name in parent.entries():
        if owner := _owner(name, prefix):
            if _is_abandoned(parent / name, owner, patience):
                _remove(parent / name, prefix, remove)
            else:
                live.append(name)
    return live


@contextlib.contextmanager
def _beating(folder: Place) -> Iterator[None]:
    """Show other machines that the folder is in use."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(Exception):  # the next beat may get through
                _beat(folder)

    _beat(folder)
    thread = threading.Thread(target=beat, name="distsel-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextlib.contextmanager
def temporary_folder(
    parent: Place, prefix: str, mode: int = 0o700, remove: Callable[[Place], None] = remove_tree
) -> Iterator[Place]:
    """A new folder, removed when the context ends, or by a later `sweep` if the process is killed."""
    parent.make_folder()
    with temporary_name(parent, prefix) as folder:
        try:
            if folder.local:
                os.mkdir(folder.path, mode)
            else:
                folder.make_folder()
            with _beating(folder):
                yield folder
        finally:
            _remove(folder, prefix, remove)
