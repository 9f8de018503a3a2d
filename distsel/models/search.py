"""Greedy searches over subsets of features, whatever scores them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..stats.ordering import TIE, best_first

# Each feature's weight in a model of these features, and that model's held-out score.
Fit = Callable[[Sequence[int]], tuple[np.ndarray, float]]
# Scores by change and fold, where a change adds or removes one feature, and None leaves the subset as it is.
Moves = Callable[[Sequence[int], Sequence[int | None]], np.ndarray]


def shrinking_sizes(start: int, stop: int, step: float) -> list[int]:
    """As scikit-learn's RFE: a step below 1 is a share of the starting size."""
    return [*range(start, stop, -max(1, int(step * start if step < 1 else step))), min(start, stop)]


def eliminate(
    fit: Fit, features: Sequence[int], sizes: Sequence[int], forced: Collection[int]
) -> tuple[list[int], list[float]]:
    """Fit at each size and drop the lightest features. Returns all features best first, and the score at each size."""
    ranking, scores = list(features), []
    for size in sizes:
        current = sorted(ranking[:size])
        weights, score = fit(current)
        order = best_first(np.where(np.isin(current, list(forced)), np.inf, weights), np.zeros(size))
        ranking[:size] = [current[at] for at in order]
        scores.append(score)
    return ranking, scores


def greedy(
    moves: Moves, n_features: int, forced: Collection[int], forward: bool
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Each subset on the way up from the forced features or down to them, with its scores by fold.

    A subset with a NaN score is passed over, and the search ends where no other is left.
    """
    current = set(forced if forward else range(n_features))
    if current:
        yield sorted(current), moves(sorted(current), [None])[0]
    while forward or len(current) > 1:
        changes = sorted(
            set(range(n_features)) - current if forward else current.difference(forced), reverse=not forward
        )
        if not changes:
            return
        scores = moves(sorted(current), changes)
        if np.isnan(scores).any(axis=1).all():
            return
        best = best_first(scores.mean(axis=1), np.zeros(len(changes)), floor=0.0)[0]
        current ^= {changes[best]}
        yield sorted(current), scores[best]


def standard_error(scores: np.ndarray) -> np.ndarray:
    """Of the mean over the last axis; 0 for a single fold."""
    folds = scores.shape[-1]
    return scores.std(axis=-1, ddof=int(folds > 1)) / np.sqrt(folds)


@dataclass(frozen=True)
class Curve:
    sizes: np.ndarray
    scores: np.ndarray  # sizes × folds

    def choose(self, within_error: bool) -> int:
        """The smallest size that scores best, or within one standard error of the best."""
        means = np.nan_to_num(self.scores.mean(axis=1), nan=-np.inf)
        best = means.argmax()
        slack = TIE * abs(means[best]) + (standard_error(self.scores)[best] if within_error else 0)
        return int(self.sizes[means >= means[best] - slack].min(initial=self.sizes[best]))
