"""The kinds of target. Each is a class that owns what differs, so that a new kind is one more."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar

import numpy as np

from ..errors import few, require, unknown
from ..options import Options
from ..stats.coding import Coding, grid_edges
from ..stats.column import Column
from ..stats.histogram import Histogram
from ..stats.jit import values_of
from ..stats.metrics.base import TargetKind
from ..stats.metrics.suspects import sentinels_among
from ..stats.moments import Moments
from .convert import value_names
from .schema import Field

MOST_CLASSES = 1000
TARGET_BINS = 10
QUANTILES = 2000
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
    task: ClassVar[str]
    kind: ClassVar[TargetKind]
    regression: ClassVar[bool]
    default_metric: ClassVar[str]

    name: str
    coding: Coding  # gives each row its label
    counts: np.ndarray  # rows by label
    weights: np.ndarray  # and their weight
    n_missing: int
    origin: float = 0.0  # from which it is measured as a number, so that an offset costs no precision
    classes: tuple[Any, ...] = ()  # by label
    lowest: float = 0.0  # of a number
    wild: float = math.nan  # a number's one value that holds nearly all its variance
    sentinels: tuple[float, ...] = ()  # values that look like codes for missing

    @property
    def n_labels(self) -> int:
        return len(self.counts)

    @property
    def positive(self) -> Any:
        return None

    @property
    def unscored(self) -> tuple[int, ...]:
        """The labels that are left out of means over classes, and of models."""
        return ()

    @property
    def modelled(self) -> list[int]:
        """The labels of the classes that models see, in the order of their codes. Of two, the positive one is last."""
        return []

    @property
    def modelled_classes(self) -> tuple[Any, ...]:
        return tuple(self.classes[label] for label in self.modelled)

    @property
    def may_be_classes(self) -> bool:
        return False

    @property
    def warnings(self) -> list[str]:
        return []

    @property
    def n_strata(self) -> int:
        """How many kinds of row folds and samples keep in proportion, not counting those without a target."""
        raise NotImplementedError

    def stratum(self, label: np.ndarray) -> np.ndarray:
        """Rows without a target come in a last stratum of their own."""
        raise NotImplementedError

    def _numbers(self, column: Column, label: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def centred(self, column: Column, label: np.ndarray) -> np.ndarray:
        y = np.subtract(self._numbers(column, label), self.origin, dtype=np.float64)
        y[~column.valid] = 0
        return y

    def for_models(self, drawn: np.ndarray) -> np.ndarray:
        """What an estimator is fitted to, from a number's values or the labels of classes."""
        raise NotImplementedError


@dataclass(frozen=True)
class Continuous(Target):
    """Its labels are bins of its values."""

    task = "regression"
    kind = "a number"
    regression = True
    default_metric = "mse"

    assumed: bool = False  # a few whole values, which were taken as a number without being told to

    @property
    def may_be_classes(self) -> bool:
        return self.assumed

    @property
    def warnings(self) -> list[str]:
        if not self.assumed:
            return []
        return [
            f"The target {self.name!r} holds only {self.n_labels} whole values, and was taken as a number. "
            "If they are classes, pass task='classification' (--task); task='regression' confirms a number."
        ]

    @property
    def n_strata(self) -> int:
        return 1

    def stratum(self, label: np.ndarray) -> np.ndarray:
        return (label == self.n_labels).astype(np.uint16)

    def _numbers(self, column: Column, label: np.ndarray) -> np.ndarray:
        return column.values

    def for_models(self, drawn: np.ndarray) -> np.ndarray:
        return drawn


@dataclass(frozen=True)
class Ranking(Continuous):
    """A relevance, of which only the order within each group counts."""

    task = "ranking"


@dataclass(frozen=True)
class Multiclass(Target):
    task = "classification"
    kind: ClassVar[TargetKind] = "many classes"
    regression = False
    default_metric = "auc"

    @property
    def unscored(self) -> tuple[int, ...]:
        return unscored_classes(self.counts)

    @property
    def modelled(self) -> list[int]:
        unscored = self.unscored
        labels = [label for label in range(self.n_labels) if label not in unscored]
        if unscored and len(labels) == 2:
            labels.sort(key=lambda label: -self.counts[label])
        return labels

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if unscored := self.unscored:
            warnings.append(
                f"Classes of {self.name!r} too small to score were left out of the mean AUC, of the metric 'test' and "
                f"of models: {self._sizes(unscored)}. If they are mistyped, correct them, or list them in missing."
            )
        if scarce := [label for label in tiny_classes(self.counts) if label not in unscored]:
            warnings.append(
                f"A class of {self.name!r} is too small to score reliably: {self._sizes(scarce)}. "
                "Noise can outrank real columns; get more rows of it."
            )
        return warnings

    def _sizes(self, labels: Sequence[int]) -> str:
        names = few((self.classes[label] for label in labels), 10)
        return f"{names} ({self.counts[list(labels)].sum():,} of {self.counts.sum():,} rows)"

    @property
    def n_strata(self) -> int:
        return self.n_labels

    def stratum(self, label: np.ndarray) -> np.ndarray:
        return label

    def _numbers(self, column: Column, label: np.ndarray) -> np.ndarray:
        return label

    def for_models(self, drawn: np.ndarray) -> np.ndarray:
        codes = np.full(self.n_labels + 1, -1)
        codes[self.modelled] = np.arange(len(self.modelled))
        return codes[drawn]


@dataclass(frozen=True)
class Binary(Multiclass):
    """The positive class has the label 1."""

    kind = "two classes"

    @property
    def positive(self) -> Any:
        return self.classes[1]


@dataclass(frozen=True)
class TargetScan:
    """What the survey found in the target's column."""

    name: str
    field: Field
    rows: Histogram
    weights: Histogram  # with the same bins
    moments: Moments  # weighted
    names: dict[int, str]
    n_rows: int


def _classes(scan: TargetScan, names: list[Any], positive: Any) -> list[Any]:
    name = scan.name
    n_rows = scan.moments.n
    require(
        not scan.rows.shift and len(names) <= MOST_CLASSES,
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
        rows = dict(zip(names, scan.weights.sizes))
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


def _by_label(scan: TargetScan, edges: np.ndarray, codes: np.ndarray) -> tuple[Coding, np.ndarray, np.ndarray]:
    """The coding, and the rows and the weight of each label."""
    n_labels = int(codes.max()) + 1
    coding = Coding.of(edges, codes, n_labels)
    labels = coding.of_keys(scan.rows.floors)
    counts = np.bincount(labels, scan.rows.sizes, n_labels).astype(np.int64)
    return coding, counts, np.bincount(labels, scan.weights.sizes, n_labels)


def _continuous(scan: TargetScan, values: list[Any], options: Options, row_weight: float) -> Continuous:
    require(
        not scan.field.is_text, f"The target {scan.name!r} is text; use task='classification', or a numeric column."
    )
    require(options.positive is None, f"positive is for classes, but {scan.name!r} is a number; leave it out.")
    moments = scan.moments
    like_classes = len(values) <= FEW_WHOLE_VALUES and _are_whole(values)
    origin = moments.origin + moments.mean
    edges = scan.rows.floors
    past_exact = scan.n_rows > options.exact_rows  # states are then kept by file, and must outlast a change of files
    if past_exact:
        step = 2.0 ** np.ceil(np.log2(4 * np.sqrt(moments.squares / moments.weight) or 1))
        origin = float(np.round(origin / step) * step + 0.0)
    if like_classes or len(values) <= TARGET_BINS:
        codes = np.arange(len(values))
    elif past_exact:
        edges = np.union1d(edges[:1], grid_edges(scan.weights, scan.field.held_as).clip(edges[0]))
        codes = np.arange(len(edges))
    else:
        codes = scan.weights.quantile_codes(int(np.clip(np.cbrt(moments.weight / row_weight), 4, TARGET_BINS)))
    assumed = like_classes and options.task is None
    extremes = values_of(np.array([moments.low, moments.high]), scan.field.held_as).astype(float)
    lowest, furthest = float(extremes[0]), float(extremes[np.abs(extremes - origin).argmax()])
    is_wild = moments.n >= 100 and abs(furthest - origin) > np.sqrt(0.9 * moments.squares * moments.n / moments.weight)
    require(
        options.task != "ranking" or lowest >= 0,
        f"task='ranking' needs a relevance of 0 or more, and {scan.name!r} has {lowest:g}; shift it.",
    )
    kind = Ranking if options.task == "ranking" else Continuous
    labels = _by_label(scan, edges, codes)
    return kind(
        scan.name,
        *labels,
        scan.n_rows - moments.n,
        origin,
        lowest=lowest,
        wild=furthest if is_wild else math.nan,
        assumed=assumed,
    )


def _sentinels(scan: TargetScan) -> tuple[float, ...]:
    """Evenly spaced quantiles stand in for a sample."""
    if scan.field.kind != "numeric":
        return ()
    cumulative = np.cumsum(scan.rows.sizes)
    bins = np.searchsorted(cumulative, np.linspace(1, cumulative[-1], min(int(cumulative[-1]), QUANTILES)))
    keys = np.where(scan.rows.mixed, scan.rows.floors, scan.rows.bounds[:, 0])[bins]
    return sentinels_among(values_of(keys, scan.field.held_as).astype(float), scan.moments, scan.field.held_as)


def describe_target(scan: TargetScan, options: Options, row_weight: float) -> Target:
    return replace(_of_its_kind(scan, options, row_weight), sentinels=_sentinels(scan))


def _of_its_kind(scan: TargetScan, options: Options, row_weight: float) -> Target:
    name = scan.name
    require(scan.moments.n, f"The target {name!r} has no values; choose another column, or check where and missing.")
    values = value_names(scan.rows.bounds[:, 0], scan.field, scan.names)
    require(
        scan.moments.low < scan.moments.high,
        f"The target {name!r} has only one class ({few(values)}), so there is nothing to predict; "
        "choose another column, or loosen where.",
    )
    if _task(options.task, scan.field, scan.rows, values) != "classification":
        return _continuous(scan, values, options, row_weight)
    classes = _classes(scan, values, options.positive)
    codes = np.array([classes.index(each) for each in values])
    kind = Binary if len(classes) == 2 else Multiclass
    return kind(name, *_by_label(scan, scan.rows.floors, codes), scan.n_rows - scan.moments.n, classes=tuple(classes))
