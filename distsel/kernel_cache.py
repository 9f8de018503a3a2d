"""Keeps compiled kernels on disk.

numba's own cache numbers its files without a lock, so two processes can swap each other's code; it misses a change to
an inlined helper; and it needs a writable folder even to load. Here a file's name says all that its code depends on.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

from .build import PACKAGE, code_digest

SUFFIX = ".kernel"


def _folders() -> list[Path]:
    """In order of preference. Each installation has its own."""
    own = f"distsel-{hashlib.sha256(os.fsencode(PACKAGE)).hexdigest()[:12]}"
    chosen = [Path(numba.config.CACHE_DIR, own)] if numba.config.CACHE_DIR else []
    return [*chosen, PACKAGE / "__pycache__", Path(AppDirs("numba", appauthor=False).user_cache_dir, own)]


@functools.cache
def _writable_folder() -> Path | None:
    """Rid of the kernels of other builds."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                for file in folder.glob(f"*{SUFFIX}"):
                    if not file.name.startswith(code_digest()):
                        file.unlink(missing_ok=True)
                return folder
    return None


class KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function.__module__, function.__qualname__

    @property
    def cache_path(self) -> str | None:
        folder = _writable_folder()
        return None if folder is None else str(folder)

    def _name(self, signature: Any, codegen: Any) -> str:
        key = self._function, str(signature), codegen.magic_tuple(), numba.__version__, sys.version_info[:2]
        return f"{code_digest()}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}{SUFFIX}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        name = self._name(sig, target_context.codegen())
        for folder in _folders():
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # absent, or cut short by a crash
                return CompileResult._rebuild(target_context, *pickle.loads((folder / name).read_bytes()))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        folder = _writable_folder()
        if folder is None or cres.library.has_dynamic_globals:
            return
        draft = folder / f"{code_digest()}-{uuid.uuid4().hex}.draft{SUFFIX}"
        with contextlib.suppress(OSError):  # a full disk costs only the next run's time
            draft.write_bytes(serialize.dumps(cres._reduce()))
            draft.replace(folder / self._name(sig, cres.codegen))
