"""distsel says which columns of a table to keep for a model, and why."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import DistselError

if TYPE_CHECKING:
    from .api import *  # noqa: F403

__version__ = "0.1.0"
__all__ = [  # noqa: F405
    "DistselError",
    "DropConstant",
    "DropCorrelated",
    "DropDates",
    "DropDuplicates",
    "DropIdentifiers",
    "DropLowVariance",
    "DropMissing",
    "KeepBest",
    "KeepSignificant",
    "Selection",
    "correlation",
    "load",
    "profile",
    "score",
    "select",
]


def __getattr__(name: str) -> Any:
    """The libraries behind a name are imported at its first use, which keeps `import distsel` quick."""
    if name not in __all__:
        raise AttributeError(f"module 'distsel' has no attribute {name!r}")
    return getattr(importlib.import_module(".api", __name__), name)


def __dir__() -> list[str]:
    return __all__
