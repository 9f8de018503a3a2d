"""Seeded folds and samples that depend on a row's position alone, never on how the rows are split."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .column import Column
from .jit import GOLDEN, brief_kernel, kernel, mix


@kernel
def deal_folds(stratum: np.ndarray, ranks: np.ndarray, sizes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Shuffle each stratum's rows and deal them round the folds, without holding the shuffle.

    `sizes` counts each stratum's rows, and `ranks` those that precede these, and is moved on past them. A row's
    place is a one-to-one scramble of its rank, repeated until it lands inside the stratum.
    """
    folds, salt = np.empty(len(stratum), np.uint16), mix(np.uint64(seed) + GOLDEN)
    bits, dealt = np.empty(len(sizes), np.uint64), np.zeros(len(sizes) + 1, np.uint64)
    for each in range(len(sizes)):
        bits[each], dealt[each + 1] = int(np.log2(max(sizes[each], 8))) + 1, dealt[each] + np.uint64(sizes[each])
    for i in range(len(stratum)):
        own = stratum[i]
        place, key = np.uint64(ranks[own]), mix(salt + np.uint64(own))
        mask, half = (np.uint64(1) << bits[own]) - np.uint64(1), bits[own] >> np.uint64(1)
        size = np.uint64(sizes[own])
        if place >= size:
            raise ValueError("The data changed while it was being read.")
        ranks[own] += 1
        while True:
            for turn in range(3):
                place = ((place + (key >> np.uint64(8 * turn))) * GOLDEN) & mask
                place ^= place >> half
            if place < size:
                break
        folds[i] = (place + dealt[own]) % np.uint64(count)
    return folds


def spread_sample(population: int, size: int, seed: int | list[int]) -> np.ndarray:
    """Sorted positions: one at random from each of `size` equal stretches."""
    size = min(size, population)
    edges = np.arange(size + 1) * population // max(size, 1)
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def within(positions: np.ndarray, start: int, length: int) -> np.ndarray:
    """The sorted positions that fall in a run of rows, counted from its start."""
    first, last = np.searchsorted(positions, (start, start + length))
    return positions[first:last] - start


def group_folds(table: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold for each row of groups × labels: largest first, each to where its labels are scarcest."""
    shares = table / np.maximum(table.sum(axis=0), 1)
    shuffled = np.random.default_rng(seed).permutation(len(table))
    filled, folds = np.zeros((count, table.shape[1])), np.zeros(len(table), np.int32)
    for group in shuffled[np.argsort(-shares[shuffled].sum(axis=1), kind="stable")]:
        folds[group] = (filled @ shares[group] + 1e-9 * filled.sum(axis=1)).argmin()
        filled[folds[group]] += shares[group]
    return folds


@dataclass(frozen=True)
class Glimpse:
    """A column's values at the sampled positions, in order; NaN where missing."""

    values: np.ndarray

    @staticmethod
    def build(column: Column, positions: np.ndarray, start: int) -> Glimpse:
        return Glimpse(column.take(within(positions, start, len(column))).as_floats())

    @staticmethod
    def with_target(column: Column, y: np.ndarray, positions: np.ndarray, start: int) -> Glimpse:
        """Rows of a value and its target."""
        rows = within(positions, start, len(column))
        return Glimpse(np.column_stack([column.take(rows).as_floats(), y[rows]]))

    def merge(self, other: Glimpse) -> Glimpse:
        return Glimpse(np.concatenate([self.values, other.values]))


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
