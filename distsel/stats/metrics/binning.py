"""How `auto` codes each column: a number by quantile bins, and a category by its levels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from ..coding import Coding
from ..column import order_keys
from ..states.distribution import Distribution
from ..states.samples import RowSample
from ..states.spread import Spread
from .base import Statistic, by_kind, register
from .view import ColumnView

BINS = 64  # with one for missing values
LEVEL_CELLS = 1 << 15  # levels × classes; rarer levels share codes
# Even steps in the normal score, so that tails, where effects are largest, get narrow bins.
SHARES = special.ndtr(np.linspace(-2.7, 2.7, BINS - 5))
LOWEST = np.iinfo(np.int64).min


def bin_edges(values: np.ndarray) -> np.ndarray:
    """The values at which bins start. One value, however common, uses up few of them."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= len(SHARES):
        return distinct
    cumulative = np.cumsum(np.minimum(counts, max(len(values) // BINS, 1)))
    return np.unique(distinct[np.searchsorted(cumulative, SHARES * cumulative[-1])])


def _of_numbers(column: ColumnView) -> Coding:
    """The commonest value has a bin to itself, which also sets apart the rare values that the sample lacks."""
    sampled = column[RowSample].values
    sampled = sampled[~np.isnan(sampled)]
    if np.dtype(column.dtype).kind != "f" and np.abs(sampled).max(initial=0) > 2**53:
        # The sample holds floats, which cannot tell such integers apart, so the range is cut evenly.
        moments = column[Spread].moments
        keys = np.array([moments.low + (moments.high - moments.low) * at // BINS for at in range(BINS)])
    else:
        keys = order_keys(sampled.astype(column.dtype))
    distinct, counts = np.unique(keys, return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:1]]
    edges = np.unique(np.concatenate([[LOWEST], bin_edges(keys), commonest, commonest + 1]))
    return Coding.of(edges, 1 + np.arange(len(edges)), 0)


def _of_levels(column: ColumnView) -> Coding:
    """From 2, commonest first. A level that the data lacks, and validation data has, gets 1."""
    histogram, setting = column.histogram, column.setting
    most = max(LEVEL_CELLS // (1 if setting.regression else setting.n_labels - 1), BINS)
    codes = 2 + np.argsort(np.argsort(-column.counts[1:].sum(axis=1), kind="stable")) % most
    if column.binned:
        return Coding.of(histogram.floors, codes, 0)
    edges, at = np.unique(np.concatenate([histogram.floors, histogram.floors + 1, [LOWEST]]), return_index=True)
    return Coding.of(edges, np.concatenate([codes, np.ones(len(codes) + 1, int)])[at], 0)


class Codes(NamedTuple):
    coding: Coding


def _codes(column: ColumnView) -> Codes:
    return Codes(_of_levels(column) if column.categorical else _of_numbers(column))


register(Statistic("coding", _codes, by_kind([Distribution], [RowSample, Spread]), lambda _: True))
