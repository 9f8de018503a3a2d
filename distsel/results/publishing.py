"""Puts a set of files in a folder so that a reader finds the old set or the new one, whole.

The files are written to a draft. A local folder is then swapped with it in one step; any other takes them one by one.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from ..data.access import EVERYONE, Readers, copy_access, set_access
from ..data.inputs import Inputs
from ..data.places import Place
from ..engine.executor.temporary import remove_tree, short_digest, sweep, temporary_folder
from ..errors import DistselError, require
from .locking import claimed, live_claims, locked, signals_deferred

TEMPORARY = ".distsel-"
PUBLIC = Readers(EVERYONE)


class PartlyReplacedError(DistselError):
    """A replacement could be neither finished nor undone."""


@dataclass(frozen=True)
class Output(ABC):
    """A folder, and the kind of files that distsel puts in it."""

    folder: Place
    inputs: Inputs

    # Whether to swap the folder even if it holds other files, which are then linked into the new one.
    swapped_with_strangers: ClassVar[bool] = False

    @abstractmethod
    def is_own_name(self, name: str) -> bool:
        """Whether distsel gives this name to a file of this kind of output."""

    @abstractmethod
    def earlier(self) -> list[str]:
        """The files to replace. Raises if any is an input, or cannot be told to be distsel's."""

    def check(self) -> None:
        """Fail before the work, not after it."""
        if self.folder.local:
            path = Path(self.folder.path)
            nearest = next((each for each in (path, *path.parents) if os.path.lexists(each)), path)
            require(
                nearest.is_dir() and os.access(nearest, os.W_OK),
                f"Cannot write to {self.folder}, as {nearest} is not a writable folder; choose another.",
            )
        else:
            require(
                not self.folder.system.isfile(self.folder.path),
                f"Cannot write to {self.folder}, as it is a file; choose a folder.",
            )
        self.earlier()

    def replace_files(
        self, draft: Place, names: Sequence[str], earlier: Sequence[str], stop_if_asked: Callable[[], None]
    ) -> None:
        """Replace small files in their order, so the last should be able to stand alone. A failure is undone."""
        before = {name: (self.folder / name).read() for name in earlier}
        begun = []
        try:
            for name in names:
                stop_if_asked()
                begun.append(name)
                (draft / name).put_at(self.folder / name)
        except BaseException:
            try:
                for name in reversed(begun):
                    _restore(self.folder / name, before.get(name), draft)
            except Exception:
                raise PartlyReplacedError(
                    f"Writing to {self.folder} failed midway, and its files may be from two runs; run again."
                ) from None
            raise


def _restore(file: Place, content: bytes | None, draft: Place) -> None:
    if content is None:
        file.remove()
    elif file.read() == content:
        return
    elif file.local:
        spare = draft / file.name
        spare.write(content)
        copy_access(file.path, spare.path)
        spare.put_at(file)
    else:
        file.write(content)


def _exchange(a: str, b: str) -> bool:
    """Swap two folders in one step, which Python has no call for. False if the system cannot."""
    if sys.platform == "win32":
        return False
    library = ctypes.CDLL(None)
    here = -100  # AT_FDCWD
    swap = 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS
    if hasattr(library, "renameat2"):
        return bool(library.renameat2(here, os.fsencode(a), here, os.fsencode(b), swap) == 0)
    return hasattr(library, "renamex_np") and library.renamex_np(os.fsencode(a), os.fsencode(b), swap) == 0


def _is_mount(folder: Place) -> bool:
    """A bind mount looks like any folder, but a rename out of it is refused, even that of an absent file."""
    absent = uuid.uuid4().hex
    try:
        os.rename((folder / absent).path, (folder.parent / absent).path)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return True
    return os.path.ismount(folder.path)


def _is_movable(folder: Place) -> bool:
    if not folder.local:
        return False
    if not folder.exists():
        return True
    fixed = _is_mount(folder) or os.path.samefile(folder.path, os.curdir)
    return not fixed and os.access(folder.parent.path, os.W_OK)


def _discard(output: Output, draft: Place) -> None:
    """After a swap the draft is the old folder, and nothing of the user's may go with it."""
    if not draft.local:
        remove_tree(draft)
        return
    for name in draft.entries():
        entry = draft / name
        home = output.folder / name
        if output.is_own_name(name):
            entry.remove()
        elif not home.exists():  # it arrived during the swap
            entry.put_at(home)
        elif os.path.samestat(os.lstat(entry.path), os.lstat(home.path)):
            entry.remove()
    os.rmdir(draft.path)


def _keep_access(folder: Place, draft: Place, names: Sequence[str], earlier: Sequence[str]) -> None:
    """Each file takes after the one that it replaces, or else after one of its type."""
    models = {Path(name).suffix: name for name in earlier} | {name: name for name in earlier}
    for name in names:
        if model := models.get(name) or models.get(Path(name).suffix):
            copy_access((folder / model).path, (draft / name).path)


def _swapped(output: Output, draft: Place, names: Sequence[str]) -> bool:
    folder = output.folder
    earlier = output.earlier()
    strangers = sorted(set(folder.entries()) - set(earlier))
    if strangers and not output.swapped_with_strangers:
        return False
    try:
        for name in strangers:  # a folder cannot be linked, and that includes another job's claim
            os.link((folder / name).path, (draft / name).path, follow_symlinks=False)
    except (OSError, NotImplementedError):
        return False
    _keep_access(folder, draft, names, earlier)
    copy_access(folder.path, draft.path)
    return os.stat(folder.path).st_gid == os.stat(draft.path).st_gid and _exchange(draft.path, folder.path)


def _renamed(draft: Place, folder: Place) -> bool:
    try:
        os.rename(draft.path, folder.path)
    except OSError:
        if not folder.exists():
            raise
        return False  # a job on another machine came first
    return True


def _replace_in_place(output: Output, draft: Place, names: Sequence[str]) -> None:
    with claimed(output.folder):
        earlier = output.earlier()
        if draft.local:
            _keep_access(output.folder, draft, names, earlier)
        with signals_deferred() as stop_if_asked:
            output.replace_files(draft, names, earlier, stop_if_asked)


def publish(output: Output, write: Callable[[Place], Sequence[str]], readers: Readers = PUBLIC) -> None:
    """`write` fills a draft, which only `readers` may enter, and returns its files' names."""
    folder = output.folder
    prefix = f"{TEMPORARY}draft-{short_digest(f'{type(output).__name__} {folder.name}')}-"
    discard = partial(_discard, output)
    for place in [folder, folder.parent] if folder.local else [folder]:
        with contextlib.suppress(OSError):
            sweep(place, prefix, discard)
    live_claims(folder)  # which removes the others
    beside = _is_movable(folder)
    with temporary_folder(folder.parent if beside else folder, prefix, 0o777, discard) as draft:
        if not draft.local:
            _replace_in_place(output, draft, write(draft))
            return
        usual = os.stat(draft.path)
        if folder.exists():  # so that new files inherit what they would in it
            copy_access(folder.path, draft.path)
        readers.limit(draft.path)
        names = write(draft)
        # Containers that mount one folder do not share its parent.
        with locked(folder.parent) if beside else contextlib.nullcontext(), locked(folder):
            if not folder.exists():
                set_access(draft.path, usual.st_mode, usual.st_gid)
                if _renamed(draft, folder):
                    return
            if not (beside and _swapped(output, draft, names)):
                _replace_in_place(output, draft, names)


def publish_bytes(output: Output, files: Mapping[str, bytes]) -> None:
    def write(draft: Place) -> list[str]:
        for name, content in files.items():
            (draft / name).write(content)
        return list(files)

    publish(output, write)
