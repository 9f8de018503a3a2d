"""The statistics of a column by itself."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..column import NUMBERS
from ..jit import values_of
from ..states.counts import Counts, LevelNames
from ..states.distribution import Distribution
from ..states.hashes import DistinctSketch, Fingerprint
from ..states.samples import Median, RowSample
from ..states.spread import Spread
from ..weights import weighted_median
from .base import Statistic, by_kind, register
from .view import ColumnView

NAMED_LEVELS = 100


class Missing(NamedTuple):
    n_missing: int
    missing_rate: float
    n_infinite: int
    present_weight: float


def _missing(column: ColumnView) -> Missing:
    counts = column[Counts]
    rate = counts.missing_weight / counts.weight if counts.n_valid else 1.0
    return Missing(counts.n_rows - counts.n_valid, rate, counts.n_infinite, counts.weight - counts.missing_weight)


class Described(NamedTuple):
    is_constant: bool  # on the rows that have a value
    sum_of_squares: float
    centre: float  # the mean of the values as they are held, which dates have too
    mean: float = math.nan
    variance: float = math.nan
    min: float = math.nan
    max: float = math.nan


def _moments(column: ColumnView) -> Described:
    moments = column[Spread].moments
    described = Described(moments.low >= moments.high, moments.squares, moments.origin + moments.mean)
    if not moments.n or column.kind not in NUMBERS:
        return described
    low, high = values_of(np.array([moments.low, moments.high]), column.dtype).astype(float)
    variance = max(moments.squares, 0) / moments.weight
    return described._replace(mean=described.centre, variance=variance, min=low, max=high)


class Distinct(NamedTuple):
    n_distinct: int
    top_share: float


def _counted_exactly(column: ColumnView) -> bool:
    return not column.binned or column[Distribution].sorted is not None


def _distinct(column: ColumnView) -> Distinct:
    counts = column[Counts]
    n_distinct = column.values.n_distinct
    top = column.values.top_count
    if not _counted_exactly(column):
        n_distinct = int(np.clip(column[DistinctSketch].estimate(), n_distinct, counts.n_valid))
        # The top value of a mixed bin is unknown. A bin far fuller than the others is taken to be one value.
        sizes = column.counts[1:].sum(axis=1)
        single = ~column.histogram.mixed | (sizes > max(0.01 * sizes.sum(), 8 * np.median(sizes)))
        top = max(sizes[single].max(initial=0), sizes.sum() / n_distinct)
    return Distinct(n_distinct, max(top, counts.missing_weight) / counts.weight)


class Middle(NamedTuple):
    median: float  # what fills the gaps; 0 where there are none


def _has_exact_median(column: ColumnView) -> bool:
    counts = column[Counts]
    return column.categorical or counts.n_valid in (0, counts.n_rows) or column[Median].value is not None


def _median(column: ColumnView) -> Middle:
    if _has_exact_median(column):
        return Middle(0.0 if column.categorical else column[Median].value or 0.0)
    sample = column[RowSample]
    present = ~np.isnan(sample.values)
    if not present.any():
        return Middle(column[Spread].moments.origin)
    weights = sample.weight if len(sample.weight) else np.ones(len(present))
    return Middle(weighted_median(sample.values[present], weights[present]))


class Levels(NamedTuple):
    level_names: list[Any]  # of the commonest, commonest first
    level_keys: list[Any]  # the same levels, as the column holds them
    has_other_levels: bool


def _levels(column: ColumnView) -> Levels:
    if not column.categorical:
        return Levels([], [], False)
    sizes = column.counts[1:].sum(axis=1)
    commonest = np.argsort(-sizes, kind="stable")[: min(NAMED_LEVELS, int(np.count_nonzero(sizes)))]
    order_keys = column.histogram.bounds[commonest, 0]
    if texts := column[LevelNames].names:
        keys = [key for key in order_keys.tolist() if key in texts]
        names = [texts[key] for key in keys]
    else:
        names = keys = values_of(order_keys, column.dtype).tolist()
    return Levels(names, keys, len(keys) < int(np.count_nonzero(sizes)))


class Digest(NamedTuple):
    fingerprint: str


class SampledRanks(NamedTuple):
    sampled_ranks: np.ndarray


register(Statistic("counts", _missing, []))
register(Statistic("moments", _moments, [Spread]))
register(Statistic("distinct", _distinct, [Distribution, DistinctSketch], _counted_exactly))
register(Statistic("fingerprint", lambda column: Digest(f"{column[Fingerprint].digest:x}"), [Fingerprint]))
register(Statistic("ranks", lambda column: SampledRanks(column.sampled_ranks), [RowSample]))
register(Statistic("levels", _levels, by_kind([Distribution, LevelNames], [])))
register(Statistic("median", _median, by_kind([], [Median, RowSample, Spread]), _has_exact_median))
