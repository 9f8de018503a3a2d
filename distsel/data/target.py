"""The target: what kind of task it sets, and each row's label."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import few, require, unknown
from ..options import Options
from ..stats.column import Column
from ..stats.levels import Coding, Levels
from ..stats.metrics import Aim
from ..stats.summary import Summary
from .convert import value_names
from .kinds import Field

MOST_CLASSES = 1000
TARGET_BINS = 10


@dataclass(frozen=True)
class Target:
    name: str
    task: str
    classes: list[Any]  # by label, so the positive one of two is last; empty for regression
    coding: Coding
    counts: np.ndarray  # rows by label
    n_missing: int
    mean: float

    @property
    def regression(self) -> bool:
        return self.task == "regression"

    @property
    def n_labels(self) -> int:
        return len(self.counts)

    @property
    def positive(self) -> Any:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def aim(self) -> Aim:
        return "a number" if self.regression else "two classes" if self.n_labels == 2 else "many classes"

    @property
    def strata(self) -> np.ndarray:
        """The rows in each stratum, which folds and samples keep in proportion."""
        return self.counts.sum(keepdims=True) if self.regression else self.counts

    def stratum(self, label: np.ndarray) -> np.ndarray:
        """Rows without a target come in a last stratum of their own."""
        return (label == self.n_labels).astype(np.uint16) if self.regression else label

    def centred(self, column: Column, label: np.ndarray) -> np.ndarray:
        y = np.subtract(column.values if self.regression else label, self.mean, dtype=np.float64)
        y[~column.valid] = 0
        return y


def _classes(name: str, levels: Levels, names: list[Any], positive: Any) -> list[Any]:
    n_rows = levels.sizes.sum()
    require(
        not levels.shift and len(names) <= MOST_CLASSES,
        f"The target {name!r} has more than {MOST_CLASSES:,} classes; group them, or if it is a number, "
        "store it as one and use task='regression'.",
    )
    require(
        len(names) < n_rows or n_rows == 2,
        f"No value of the target {name!r} repeats, so its values cannot be classes; "
        "choose another target, or use task='regression' for a number.",
    )
    classes = sorted(names)
    if len(classes) > 2:
        require(positive is None, f"positive is for two classes, but {name!r} has {len(classes)}; leave it out.")
        return classes
    if positive is None:
        rows = dict(zip(names, levels.sizes))
        return classes[::-1] if rows[classes[0]] < rows[classes[1]] else classes
    for spelling in (lambda value: value, str, _loosely):
        if (matches := [spelling(each) == spelling(positive) for each in classes]).count(True) == 1:
            return classes if matches[1] else classes[::-1]
    raise unknown(f"class of {name!r} named", positive, map(str, classes))


def _loosely(value: Any) -> str:
    """A class as a command line may spell it: 1 for 1.0, true for True."""
    return str(value).lower().removesuffix(".0")


def describe_target(name: str, field: Field, summary: Summary, options: Options) -> Target:
    levels, moments = summary.levels, summary.moments
    assert levels and moments
    require(summary.n_valid, f"The target {name!r} has no values; choose another column, or check where and missing.")
    names = value_names(levels.bounds[:, 0], field, summary.names)
    require(
        moments.low < moments.high,
        f"The target {name!r} has only one class ({few(names)}), so there is nothing to predict; "
        "choose another column, or loosen where.",
    )
    task = options.task or ("classification" if field.kind != "numeric" or len(names) == 2 else "regression")
    if task == "regression":
        require(not field.is_text, f"The target {name!r} is text; use task='classification', or a numeric column.")
        require(options.positive is None, f"positive is for classes, but {name!r} is a number; leave it out.")
        few_values = len(names) <= TARGET_BINS
        codes = levels.quantile_codes(TARGET_BINS if few_values else int(np.clip(np.cbrt(moments.n), 4, TARGET_BINS)))
        classes, mean = [], moments.origin + moments.mean
    else:
        classes = _classes(name, levels, names, options.positive)
        codes = np.array([classes.index(each) for each in names])
        mean = float(codes @ levels.sizes / moments.n)
    counts = np.bincount(codes, levels.sizes).astype(np.int64)
    return Target(name, task, classes, Coding.of(levels, codes, len(counts)), counts, summary.n_rows - moments.n, mean)
