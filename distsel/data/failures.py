"""Turns a file system's failures into errors that name the place and the remedy, and no credential."""

from __future__ import annotations

import contextlib
import errno
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import DistselError, TransientError
from ..redact import secrets_in, without_secrets
from .remote.retries import is_transient

COLOURS = re.compile(r"\x1b\[[\d;]*m")  # which deltalake puts in its errors


def _cause(error: object, secrets: Sequence[str]) -> str:
    text = without_secrets(" ".join(COLOURS.sub("", str(error)).split()), secrets)
    return text.replace(". ", "; ").rstrip(".") or type(error).__name__


def _explained(failure: str, remedy: str, error: Exception) -> DistselError:
    if getattr(error, "errno", None) == errno.EMFILE:
        return TransientError(f"{failure}; raise the limit on open files (ulimit -n).")
    if is_transient(error):
        return TransientError(f"{failure}; run again and, if it lasts, check the address and the store's health.")
    return DistselError(f"{failure}; {remedy}.")


@contextlib.contextmanager
def reading(name: str, remedy: str, secrets: Sequence[str] = ()) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except (DistselError, MemoryError):
        raise
    except Exception as error:  # file systems raise their own libraries' errors, which share no base
        raise _explained(f"Cannot read {name} ({_cause(error, secrets)})", remedy, error) from None


@contextlib.contextmanager
def writing(
    folder: str, remedy: str = "choose another folder", storage_options: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Turn a failure to write into an error that names the folder."""
    try:
        yield
    except (DistselError, MemoryError):
        raise
    except Exception as error:
        if not isinstance(error, OSError | ImportError) and "://" not in folder and not storage_options:
            raise
        cause = _cause(getattr(error, "strerror", None) or error, secrets_in(folder, storage_options or {}))
        raise _explained(f"Cannot write to {without_secrets(folder)} ({cause})", remedy, error) from None
