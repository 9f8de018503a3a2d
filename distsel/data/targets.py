"""The target: what kind of task it sets, and each row's label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from ..errors import few, require, unknown
from ..options import Options
from ..stats.column import Column
from ..stats.histogram import Coding, Histogram
from ..stats.ordering import Aim
from ..stats.summary import Summary
from .convert import value_names
from .schema import Field

MOST_CLASSES = 1000
TARGET_BINS = 10
FEW_WHOLE_VALUES = 20  # up to this many, a number may as well be the codes of classes
FEWEST_TO_SCORE = 10  # rows of a class; with fewer, the AUC of noise has a standard deviation of 0.1 or more
DWARFED = 20  # times smaller than the largest class, so that a small table keeps all of its classes


class Implied(StrEnum):
    """A task that the user did not set, but that an estimator or a scorer needs. It holds if the target can be that."""

    CLASSIFICATION = "classification"


def tiny_classes(counts: np.ndarray) -> tuple[int, ...]:
    """The labels of classes so small that any score of them is chance."""
    small = (counts < FEWEST_TO_SCORE) & (DWARFED * counts <= counts.max())
    return tuple(np.flatnonzero(small).tolist())


def unscored_classes(counts: np.ndarray) -> tuple[int, ...]:
    """The tiny classes, unless they are needed to make two."""
    largest = np.argsort(-counts, kind="stable")[:2]
    return tuple(label for label in tiny_classes(counts) if label not in largest)


@dataclass(frozen=True)
class Target:
    name: str
    task: str
    classes: list[Any]  # by label, so the positive one of two is last; empty for regression
    coding: Coding
    counts: np.ndarray  # rows by label
    n_missing: int
    mean: float
    may_be_classes: bool = False  # a few whole values, which were taken as a number without being told to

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
    def tiny(self) -> tuple[int, ...]:
        return () if self.regression else tiny_classes(self.counts)

    @property
    def unscored(self) -> tuple[int, ...]:
        return () if self.regression else unscored_classes(self.counts)

    @property
    def modelled(self) -> list[int]:
        """The labels of the classes that models see, in the order of their codes. Of two, the positive one is last."""
        unscored = self.unscored
        labels = [label for label in range(len(self.classes)) if label not in unscored]
        if unscored and len(labels) == 2:
            labels.sort(key=lambda label: -self.counts[label])
        return labels

    @property
    def modelled_classes(self) -> tuple[Any, ...]:
        return tuple(self.classes[label] for label in self.modelled)

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if self.may_be_classes:
            warnings.append(
                f"The target {self.name!r} holds only {self.n_labels} whole values, and was taken as a number. "
                "If they are classes, pass task='classification' (--task); task='regression' confirms a number."
            )
        if unscored := self.unscored:
            warnings.append(
                f"Classes of {self.name!r} too small to score were left out of the mean AUC, of the metric 'test' and "
                f"of models: {self._sizes(unscored)}. If they are mistyped, correct them, or list them in missing."
            )
        if scarce := [label for label in self.tiny if label not in unscored]:
            warnings.append(
                f"A class of {self.name!r} is too small to score reliably: {self._sizes(scarce)}. "
                "Noise can outrank real columns; get more rows of it."
            )
        return warnings

    def _sizes(self, labels: Sequence[int]) -> str:
        names = few((self.classes[label] for label in labels), 10)
        return f"{names} ({self.counts[list(labels)].sum():,} of {self.counts.sum():,} rows)"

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


def _classes(name: str, levels: Histogram, names: list[Any], positive: Any) -> list[Any]:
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


def _are_whole(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) and value == int(value) for value in values)


def _task(given: str | None, field: Field, levels: Histogram, values: list[Any]) -> str:
    if given and given is not Implied.CLASSIFICATION:
        return given
    if field.kind != "numeric" or len(values) == 2:
        return "classification"
    # Prices are whole too, but few of them repeat.
    repeated = len(values) <= FEW_WHOLE_VALUES or np.median(levels.sizes) >= FEWEST_TO_SCORE
    return "classification" if given and repeated and _are_whole(values) else "regression"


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
    task = _task(options.task, field, levels, names)
    like_classes = len(names) <= FEW_WHOLE_VALUES and _are_whole(names)
    if task == "regression":
        require(not field.is_text, f"The target {name!r} is text; use task='classification', or a numeric column.")
        require(options.positive is None, f"positive is for classes, but {name!r} is a number; leave it out.")
        few_values = like_classes or len(names) <= TARGET_BINS
        codes = levels.quantile_codes(len(names) if few_values else int(np.clip(np.cbrt(moments.n), 4, TARGET_BINS)))
        classes, mean = [], moments.origin + moments.mean
    else:
        classes = _classes(name, levels, names, options.positive)
        codes = np.array([classes.index(each) for each in names])
        mean = float(codes @ levels.sizes / moments.n)
    counts = np.bincount(codes, levels.sizes).astype(np.int64)
    coding = Coding.of(levels, codes, len(counts))
    may_be_classes = like_classes and task == "regression" and options.task is None
    return Target(name, task, classes, coding, counts, summary.n_rows - moments.n, mean, may_be_classes)
