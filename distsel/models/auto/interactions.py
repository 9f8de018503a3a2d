"""Pairs of columns that matter only together: through their product, or through their difference."""

from __future__ import annotations

import numpy as np

from .binned import Binned, standard_error
from .boosting import Model, Pair
from .problem import Problem
from .score_tests import derivatives

PRODUCTS = 1.5e10  # the most multiplications to spend on each kind
MOST_ROWS = 100_000
MOST_CELLS = 10**7
FEWEST_ROWS = 500
MOST_FEATURES = 5000  # about as many as so few rows leave room for
BLOCK = 1024
MOST_CHECKED = 2000
MOST_PAIRS = 16
MOST_OUTPUTS = 3
NEAR = 0.8


def _beyond_chance(n_tests: float) -> float:
    """A z-score that the largest of so many on noise seldom reaches."""
    return float(np.sqrt(2 * np.log(n_tests + 1)) + 0.5)


def _standardised(rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """In place."""
    rows -= (rows @ weight / weight.sum())[:, None]
    rows /= np.sqrt(np.einsum("ij,ij,j->i", rows, rows, weight) / weight.sum())[:, None] + np.float32(1e-6)
    return rows


def _sides(x: np.ndarray) -> np.ndarray:
    """Above the mean or below. These are bounded, which keeps a product's z-score honest in its tail."""
    sides = (x > x.mean(axis=1, keepdims=True)).astype(np.float32)
    sides -= sides.mean(axis=1, keepdims=True)
    sides /= np.abs(sides).max(axis=1, keepdims=True) + np.float32(1e-6)
    return sides


def _z_score(scores: np.ndarray, data: Binned) -> float:
    """Of their sum, allowing for groups."""
    return abs(float(scores.sum())) / (standard_error(data.independent_sums(scores)) + 1e-30)


def _products(sides: np.ndarray, others: np.ndarray, slopes: np.ndarray, data: Binned) -> dict[Pair, float]:
    found, limit = {}, _beyond_chance(len(sides) ** 2)
    for start in range(0, len(sides), BLOCK):
        scores = np.abs((sides[start : start + BLOCK] * slopes) @ others.T)
        beyond = np.argwhere(scores > limit)
        for first, second in beyond[np.argsort(-scores[tuple(beyond.T)], kind="stable")[:MOST_CHECKED]].tolist():
            if start + first == second:
                continue
            if data.clusters is None or _z_score(sides[start + first] * others[second] * slopes, data) > limit:
                found[start + first, second] = float(scores[first, second])
    return found


def _differences(x: np.ndarray, slopes: np.ndarray, data: Binned) -> dict[Pair, float]:
    """Each column with its closest other one, if that is close."""
    some = x[:, :: x.shape[1] // FEWEST_ROWS + 1]
    found = {}
    for start in range(0, len(x), BLOCK):
        correlations = np.triu(some[start : start + BLOCK] @ some[start:].T, 1) / some.shape[1]
        for first, second in enumerate(np.abs(correlations).argmax(axis=1).tolist()):
            if abs(r := correlations[first, second]) > NEAR:
                scores = (x[start + first] - np.sign(r) * x[start + second]) * slopes
                found[start + first, start + second] = _z_score(scores, data)
    return {pair: z for pair, z in found.items() if z > _beyond_chance(len(found)) + 0.5}


def find_pairs(problem: Problem, model: Model, data: Binned, features: np.ndarray) -> list[Pair]:
    """Those that explain what the model leaves, strongest first. Of too many `features`, the first are tried."""
    features = np.sort(features[:MOST_FEATURES])
    if len(features) < 2:
        return []
    n_outputs = min(len(model.start), MOST_OUTPUTS)
    affordable = min(PRODUCTS / (len(features) ** 2 * n_outputs), MOST_CELLS / len(features), MOST_ROWS)
    data = problem.thinned(data, int(max(affordable, FEWEST_ROWS)))
    x = np.empty((len(features), len(data)), np.float32)
    for at, feature in enumerate(features.tolist()):
        x[at] = data[feature]
    _standardised(x, data.weight.astype(np.float32))
    sides, extremes = _sides(x), _sides(np.abs(x))
    found: dict[Pair, float] = {}
    for slopes in derivatives(problem.loss, model, data)[0][:n_outputs]:
        slopes = slopes - slopes.mean()
        slopes /= np.linalg.norm(slopes) + np.float32(1e-30)
        found |= _differences(x, slopes, data)
        for others in (extremes, sides):
            found |= _products(sides, others, slopes, data)
    # Near-copies repeat one finding many times over, so a pair must bring a column that no stronger one has.
    pairs: list[Pair] = []
    for first, second in sorted(found, key=found.__getitem__, reverse=True):
        pair = int(features[first]), int(features[second])
        if len(pairs) < MOST_PAIRS and not set(pair) <= {feature for other in pairs for feature in other}:
            pairs.append(pair)
    return pairs
