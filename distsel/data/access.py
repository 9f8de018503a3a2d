"""Who may read local files: a copy of rows is no more readable than the data, and a replacement keeps its modes."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
from dataclasses import dataclass
from pathlib import Path

from .inputs import Inputs

OWNER, GROUP, EVERYONE = 0o700, 0o770, 0o777


def _changed_owner(path: str, user: int, group: int) -> bool:
    try:
        if sys.platform != "win32":
            os.chown(path, user, group)
    except OSError:
        return False
    return True


def set_access(path: str, mode: int, group: int | None) -> None:
    """If the file cannot be given to the group, the group that it has gets no more than others do."""
    if group not in (None, os.stat(path).st_gid) and not _changed_owner(path, -1, group):
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with contextlib.suppress(OSError):  # some mounts have no modes
        os.chmod(path, stat.S_IMODE(mode))


def copy_access(model: str, path: str) -> None:
    """Give a file the mode, group and access list of the one that it replaces, and its owner where that is allowed."""
    status = os.stat(model)
    with contextlib.suppress(OSError):
        shutil.copystat(model, path)
        os.utime(path)
    _changed_owner(path, status.st_uid, -1)
    set_access(path, status.st_mode, status.st_gid)


def _has_access_list(path: Path) -> bool:
    """The group's bits are then a limit on the list's entries, and say nothing of the group."""
    with contextlib.suppress(OSError):
        return hasattr(os, "listxattr") and "system.posix_acl_access" in os.listxattr(path)
    return False


@dataclass(frozen=True)
class Readers:
    """The widest of owner, one group and everyone that may read all of the data."""

    mask: int = OWNER
    group: int | None = None

    @staticmethod
    def of_files(inputs: Inputs) -> Readers:
        """By the modes of the data's local files alone, as `cp` goes."""
        return Readers._of({Path(file): stat.S_IROTH for file in inputs.local_files()})

    @staticmethod
    def of_rows(inputs: Inputs, copy: str) -> Readers:
        """For a copy in this folder. The data's folders count too, but for those that also guard the copy.

        Nothing is known of who may read a frame or a remote store, so their rows are the owner's alone.
        """
        files = {Path(file).resolve() for file in inputs.local_files()}
        if not inputs.all_local or not files:
            return Readers()
        folders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
        folders -= {Path(copy), *Path(copy).parents}
        return Readers._of(dict.fromkeys(files, stat.S_IROTH) | dict.fromkeys(folders, stat.S_IXOTH))

    @staticmethod
    def _of(needed: dict[Path, int]) -> Readers:
        """From the bit that others need on each path."""
        groups = set()
        for path, bit in needed.items():
            try:
                status = path.stat()
            except OSError:
                return Readers()
            if status.st_mode & bit and status.st_mode & bit << 3:
                continue
            if not status.st_mode & bit << 3 or _has_access_list(path):
                return Readers()
            groups.add(status.st_gid)
        if not groups:
            return Readers(EVERYONE)
        return Readers(GROUP, groups.pop()) if len(groups) == 1 else Readers()

    def limit(self, path: str, mode: int | None = None) -> None:
        """Give the file or folder this mode, or else its own, less what these readers exclude."""
        own = os.stat(path).st_mode
        wanted = own if mode is None else mode
        set_access(path, wanted & self.mask | own & stat.S_ISGID, self.group)
