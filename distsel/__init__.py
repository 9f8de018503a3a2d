"""distsel says which columns of a table to keep for a model, and why."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import DistselError

if TYPE_CHECKING:
    from .api import (
        MRMR,
        Answers,
        BoostedTrees,
        DateParts,
        Description,
        Drop,
        DropCollinear,
        DropConstant,
        DropCorrelated,
        DropDates,
        DropDuplicates,
        DropIdentifiers,
        DropLowVariance,
        DropMissing,
        FromModel,
        KeepBest,
        KeepSignificant,
        Lasso,
        MissingIndicators,
        OneHot,
        Outcome,
        Permutation,
        Recursive,
        Score,
        Selection,
        Sequential,
        Statistics,
        Step,
        Warn,
        apply,
        compare,
        correlation,
        diff,
        dry_run,
        load,
        permutation_importance,
        profile,
        score,
        select,
        vif,
    )
    from .selector import Selector

__version__ = "0.1.0"
__all__ = [
    "MRMR",
    "Answers",
    "BoostedTrees",
    "DateParts",
    "Description",
    "DistselError",
    "Drop",
    "DropCollinear",
    "DropConstant",
    "DropCorrelated",
    "DropDates",
    "DropDuplicates",
    "DropIdentifiers",
    "DropLowVariance",
    "DropMissing",
    "FromModel",
    "KeepBest",
    "KeepSignificant",
    "Lasso",
    "MissingIndicators",
    "OneHot",
    "Outcome",
    "Permutation",
    "Recursive",
    "Score",
    "Selection",
    "Selector",
    "Sequential",
    "Statistics",
    "Step",
    "Warn",
    "apply",
    "compare",
    "correlation",
    "diff",
    "dry_run",
    "load",
    "permutation_importance",
    "profile",
    "score",
    "select",
    "vif",
]


def _imported(name: str) -> Any:
    """The libraries behind a name are imported at its first use, which keeps `import distsel` quick."""
    if name not in __all__:
        raise AttributeError(f"module 'distsel' has no attribute {name!r}")
    return getattr(importlib.import_module(".selector" if name == "Selector" else ".api", __name__), name)


if not TYPE_CHECKING:  # a checker would accept any misspelt name
    __getattr__ = _imported


def __dir__() -> list[str]:
    return __all__
