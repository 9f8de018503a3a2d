"""The one error that users can cause."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class DistselError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""


class TransientError(DistselError):
    """A failure that the same call may not meet again."""


class ChangedError(TransientError):
    """A file was replaced while it was being read."""


class ClusterError(TransientError):
    """The workers, not the input, stopped the run."""


class UnknownNameError(DistselError):
    name: object = None


def unknown(what: str, name: object, known: Iterable[str]) -> DistselError:
    """The error for a name that is not among `known`, with the closest few as the remedy."""
    names = list(known)
    by_folded = {other.casefold(): other for other in names}
    close = [by_folded[match] for match in difflib.get_close_matches(str(name).casefold(), by_folded)]
    remedy = f"did you mean {' or '.join(map(repr, close))}?" if close else f"choose from {few(names, 10)}."
    error = UnknownNameError(f"There is no {what} {name!r}; {remedy}")
    error.name = name
    return error


def few(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(repr, listed[:most])) + more


def require(condition: object, message: str) -> None:
    if not condition:
        raise DistselError(message)
