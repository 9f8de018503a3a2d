"""A user's estimator or scorer can fail in any way. These turn that into one error that names it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..errors import DistselError


@contextlib.contextmanager
def explained(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, DistselError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise DistselError(f"{what} failed ({type(error).__name__}: {cause}); {remedy}.") from error
