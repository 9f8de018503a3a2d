"""Arithmetic on the weights of rows."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

ROUNDING = 1e-6  # a weight may have been stored as float32
FINEST_DIVISOR = 100  # as a fraction of the least weight


def common_divisor(weights: np.ndarray) -> float | None:
    """The largest number of which these distinct weights are all whole multiples, if there is one.

    Weights that have one are counts of rows at some scale, and after division give exactly what repeating gives.
    """
    ratios = weights / weights.min()
    denominator = 1
    while True:
        multiples = ratios * denominator
        off = np.abs(multiples - np.round(multiples)) > np.minimum(ROUNDING * multiples, 1e-3)
        if not off.any():
            return float(weights.min() / denominator)
        finer = Fraction(ratios[off][0]).limit_denominator(FINEST_DIVISOR).denominator
        if denominator % finer == 0 or math.lcm(denominator, finer) > FINEST_DIVISOR:
            return None
        denominator = math.lcm(denominator, finer)


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """With whole weights, the median of the repeated values."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    half = cumulative[-1] / 2
    middle = [np.searchsorted(cumulative, half, side) for side in ("left", "right")]
    return float(values[order[np.minimum(middle, len(order) - 1)]].mean())


def effective_table(table: np.ndarray, squares: np.ndarray, label_weights: np.ndarray) -> np.ndarray:
    """A table of weights by bin and label, as counts of independent rows that would tell as much.

    Independence survives scaling any row or column. So each label's mean weight is divided out, which undoes any
    sampling by class, and each bin is then scaled to Kish's effective size, (Σw)² / Σw².
    """
    table = table / label_weights
    bin_squares = (squares / label_weights**2).sum(axis=1)
    return table * (table.sum(axis=1) / np.where(bin_squares > 0, bin_squares, np.inf))[:, None]


def thinned(weights: np.ndarray, seed: int) -> np.ndarray:
    """Which rows to keep, each with a chance in proportion to its weight, so that they need no weights.

    The heaviest rows, which hold a twentieth of the weight, are all kept; or a few of them would thin out the rest.
    """
    ordered = np.sort(weights)
    capped = np.cumsum(ordered) + ordered * np.arange(len(ordered))[::-1]
    cap = ordered[np.searchsorted(capped, 0.95 * capped[-1])]
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0x7468696E,)))
    return random.random(len(weights)) * cap < weights
