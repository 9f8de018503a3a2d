"""Which part of the data each row belongs to, from `cv`, `groups`, `time` or `validation`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..options import Options
from ..stats.histogram import Coding, Histogram
from ..stats.rows import Splits
from ..stats.sampling import group_folds

MOST_FOLDS = 100


@dataclass(frozen=True)
class Folds:
    """With a `column`, its coding gives each row's part. Without one, rows are dealt round the folds."""

    splits: Splits
    method: str
    column: str | None = None
    coding: Coding | None = None


def choose_folds(options: Options, levels: dict[str, Histogram]) -> Folds:
    """`levels` holds the role columns' levels; those of `groups` are counted by label."""
    if options.validation is not None:
        return Folds(Splits.validation(), "validation")
    if isinstance(options.cv, str):
        given = levels["cv"]
        count = len(given.bounds)
        require(
            2 <= count <= MOST_FOLDS,
            f"The fold column {options.cv!r} must hold from 2 to {MOST_FOLDS} distinct values; "
            "to keep many groups whole, name it in groups.",
        )
        return Folds(Splits.folds(count), "column", options.cv, Coding.of(given, np.arange(count), count))
    if options.time is not None:
        periods = levels["time"].quantile_codes(options.cv + 1)
        count = int(periods.max(initial=0)) + 1
        require(count > 1, f"The time column {options.time!r} has fewer than two distinct times; choose another.")
        return Folds(Splits.forward(count), "time", options.time, Coding.of(levels["time"], periods, count))
    if options.groups is not None:
        table = levels["groups"].counts[:, 0, :-1]  # rows with no group make one group
        count = min(options.cv, int(table.any(axis=1).sum()))
        require(count > 1, f"The groups column {options.groups!r} has only one group; choose another, or leave it out.")
        folds = group_folds(table, count, options.random_state)
        return Folds(Splits.folds(count), "groups", options.groups, Coding.of(levels["groups"], folds[1:], folds[0]))
    return Folds(Splits.folds(options.cv), "stratified")
