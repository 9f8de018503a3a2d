"""Ranks of a few sampled values, and correlations between them."""

from __future__ import annotations

import numpy as np

from .jit import brief_kernel


@brief_kernel
def _share_ranks(values: np.ndarray, order: np.ndarray, ranks: np.ndarray) -> None:
    start = 0
    for stop in range(1, len(order) + 1):
        if stop == len(order) or values[order[stop]] != values[order[start]]:
            for at in range(start, stop):
                ranks[order[at]] = (start + stop) / 2 if values[order[at]] < np.inf else np.nan
            start = stop


def midranks(values: np.ndarray) -> np.ndarray:
    """Ranks in which ties share their mean, and NaN stays NaN."""
    values, ranks = np.fmin(values, np.inf, dtype=float), np.empty(len(values))  # a NaN would slow the sort
    _share_ranks(values, values.argsort(), ranks)
    return ranks


def rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Spearman's correlation on shared rows: 0 if only one side varies there, NaN if neither does."""
    shared = ~(np.isnan(a) | np.isnan(b))
    if shared.sum() < 3:
        return np.nan
    x, y = (midranks(side[shared]) - shared.sum() / 2 for side in (a, b))
    if not (x.any() and y.any()):
        return 0.0 if x.any() or y.any() else np.nan
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))


def standard_ranks(ranks: np.ndarray) -> np.ndarray:
    """Rows of ranks, centred and of unit length, with 0 in gaps: their products are close to rank correlations."""
    centred = np.nan_to_num(ranks - (~np.isnan(ranks)).sum(axis=1, keepdims=True, dtype=np.float32) / 2)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
