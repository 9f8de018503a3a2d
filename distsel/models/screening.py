"""Quick signs that a binned column matters, alone or with one other, which trees among much noise can miss."""

from __future__ import annotations

import numpy as np

from ..stats.jit import kernel

PAIR_PRODUCTS = 4e10  # the most multiplications spent on looking for pairs
PAIR_BLOCK = 2048
ROUGH_BINS = 8


@kernel
def _by_bin(bins: np.ndarray, outcome: np.ndarray, sizes: np.ndarray, sums: np.ndarray) -> None:
    for feature in range(len(bins)):
        for i in range(len(outcome)):
            sizes[feature, bins[feature, i]] += 1
            sums[feature, bins[feature, i]] += outcome[i]


def alone(bins: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Roughly a z-score for each feature: for a trend, or for any shape over a few bins and the gaps."""
    strongest, width = np.zeros(len(bins)), 1 + -(-int(bins.max(initial=1)) // ROUGH_BINS) * ROUGH_BINS
    for outcome in outcomes:
        sizes, sums = np.zeros((2, len(bins), width))
        _by_bin(bins, outcome, sizes, sums)
        present = sizes[:, 1:]
        ranks = np.cumsum(present, axis=1) - (present + present.sum(axis=1, keepdims=True)) / 2
        trend = np.abs((ranks * sums[:, 1:]).sum(axis=1)) / np.sqrt(np.maximum((present * ranks**2).sum(axis=1), 1e-9))
        n, total = (
            np.column_stack([each[:, 0], each[:, 1:].reshape(len(bins), ROUGH_BINS, -1).sum(axis=2)])
            for each in (sizes, sums)
        )
        statistic, dof = (total**2 / np.maximum(n, 1)).sum(axis=1), np.maximum((n > 0).sum(axis=1) - 1, 1)
        strongest = np.maximum.reduce([strongest, trend, np.sqrt(statistic) - np.sqrt(dof - 0.5)])
    return strongest


def _signs(bins: np.ndarray) -> np.ndarray:
    """±1 by the side of the mean, centred. Bounded values keep a product's z-score honest in its tail."""
    signs = np.where(bins > bins.mean(axis=1, keepdims=True), np.float32(1), np.float32(-1))
    return signs - signs.mean(axis=1, keepdims=True)


def in_pairs(bins: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Each feature's largest z-score for the product with another, where that is beyond chance for so many pairs."""
    n_features, outcomes = len(bins), outcomes[:3]
    used = slice(None, None, max(1, int(bins.shape[1] * n_features**2 * len(outcomes) / PAIR_PRODUCTS)))
    signs, strongest = _signs(bins[:, used]), np.zeros(n_features)
    for outcome in outcomes[:, used].astype(np.float32):
        for start in range(0, n_features, PAIR_BLOCK):
            block = np.abs((signs[start : start + PAIR_BLOCK] * (outcome - outcome.mean())) @ signs[start:].T)
            np.fill_diagonal(block, 0)
            np.maximum(strongest[start:], block.max(axis=0), out=strongest[start:])
            np.maximum(
                strongest[start : start + len(block)], block.max(axis=1), out=strongest[start : start + len(block)]
            )
    strongest /= np.sqrt(signs.shape[1])
    return np.where(strongest > beyond_chance(n_features**2 / 2), strongest, 0)


def beyond_chance(n_tests: float) -> float:
    """A z-score that the largest of so many on noise seldom reaches."""
    return float(np.sqrt(2 * np.log(n_tests + 1)) + 0.3)


def additive_order(bins: np.ndarray, outcomes: np.ndarray, first: np.ndarray, k: int) -> list[int]:
    """Forward selection for a model that adds up the features' bins, among the features `first` in line.

    Where many features each add a little, this ranks them with far less noise than the gains of trees.
    """
    x = bins[first].astype(np.float32)
    x -= x.mean(axis=1, keepdims=True)
    gram, links = (x @ x.T).astype(float), x @ outcomes.T
    start, chosen = gram.diagonal().copy(), []
    for _ in range(min(k, len(first))):
        left = gram.diagonal()
        gains = np.where(left > 1e-4 * start, (links**2).sum(axis=1) / np.maximum(left, 1e-12), 0)
        if not gains.any():
            break
        best = int(gains.argmax())
        slopes = gram[best] / left[best]
        links, gram = links - np.outer(slopes, links[best]), gram - np.outer(slopes, gram[best])
        chosen.append(int(first[best]))
    return chosen
