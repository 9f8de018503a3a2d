"""Seeded folds and samples. Each follows from one file's own rows, so another file moves none of them."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from .jit import GOLDEN, kernel, mix, scalar


def key_of(*facts: object) -> np.uint64:
    """64 bits that stand for these facts, the same in every process."""
    return np.frombuffer(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest(), "<u8")[0]


def generator(purpose: str, seed: int) -> np.random.Generator:
    """A stream of its own for each purpose. It never repeats one with which a user generated the data."""
    return np.random.default_rng([int(key_of(purpose)), seed])


@scalar
def _shuffled(index: Any, size: Any, bits: Any, key: Any) -> Any:
    """A one-to-one scramble of `bits` bits, repeated until it lands below `size` (cycle walking)."""
    mask = (np.uint64(1) << bits) - np.uint64(1)
    half = bits >> np.uint64(1)
    while True:
        for turn in range(3):
            index = ((index + (key >> np.uint64(8 * turn))) * GOLDEN) & mask
            index ^= index >> half
        if index < size:
            return index


@kernel
def shuffle_places(stratum: np.ndarray, ranks: np.ndarray, sizes: np.ndarray, key: np.uint64) -> np.ndarray:
    """Each row's place in a shuffle of its stratum, without holding the shuffle.

    `sizes` counts each stratum's rows. `ranks` counts those that precede these, and is moved on past them.
    """
    places = np.empty(len(stratum), np.int64)
    bits = np.empty(len(sizes), np.uint64)
    for each in range(len(sizes)):
        bits[each] = int(np.log2(max(sizes[each], 8))) + 1
    for i in range(len(stratum)):
        own = stratum[i]
        if ranks[own] >= sizes[own]:
            raise ValueError("The data changed while it was being read.")
        places[i] = _shuffled(np.uint64(ranks[own]), np.uint64(sizes[own]), bits[own], mix(key + np.uint64(own)))
        ranks[own] += 1
    return places


def draw_positions(n_rows: int, count: int, key: np.uint64) -> np.ndarray:
    """The first `count` positions of a shuffle of the rows, so that a smaller sample lies within a larger."""
    return shuffle_places(np.zeros(min(count, n_rows), np.uint16), np.zeros(1, np.int64), np.array([n_rows]), key)


def stratified_folds(stratum: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """For rows that are all at hand: each stratum is shuffled, and assigned to the folds in turn."""
    sizes = np.bincount(stratum)
    places = shuffle_places(stratum, np.zeros_like(sizes), sizes, key_of("folds", seed))
    return ((places + (np.cumsum(sizes) - sizes)[stratum]) % n_folds).astype(np.uint16)


def apportion(sizes: np.ndarray, total: Any) -> np.ndarray:
    """Share `total` out along the first axis in proportion to the sizes, in whole rows that add up exactly."""
    cumulative = np.cumsum(sizes, axis=0)
    population = np.maximum(cumulative[-1], 1)
    return np.diff(cumulative * np.minimum(total, population) // population, axis=0, prepend=0)


def stratum_quotas(strata: np.ndarray, size: int, floor: int) -> np.ndarray:
    """Rows to draw from each stratum: in proportion, but at least `floor` of a rare one."""
    if strata.sum() <= size:
        return strata.copy()
    rare = np.minimum(strata, floor)
    lifted = rare > strata * size // strata.sum()
    others = strata * ((size - rare[lifted].sum()) / max(strata[~lifted].sum(), 1))
    return np.where(lifted, rare, np.minimum(others, strata)).astype(np.int64)


def balanced_group_folds(table: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold for each row of groups × labels: largest first, each to where its labels are scarcest."""
    shares = table / np.maximum(table.sum(axis=0), 1)
    shuffled = generator("groups", seed).permutation(len(table))
    filled = np.zeros((count, table.shape[1]))
    folds = np.zeros(len(table), np.int32)
    for group in shuffled[np.argsort(-shares[shuffled].sum(axis=1), kind="stable")]:
        folds[group] = (filled @ shares[group] + 1e-9 * filled.sum(axis=1)).argmin()
        filled[folds[group]] += shares[group]
    return folds
