"""Least-squares fits and held-out errors from co-moments alone, so that no round reads a row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .gram import Fold, Gram

RIDGE = 1e-11  # too small to move a fit, but it gives exactly dependent columns the solution of least norm


def _solve(covariance: np.ndarray, columns: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.linalg.solve(covariance[np.ix_(columns, columns)] + RIDGE * np.eye(len(columns)), right)


def coefficients(covariance: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return _solve(covariance, columns, covariance[columns, -1])


def _errors_with(fold: Fold, used: np.ndarray, blocks: Sequence[np.ndarray]) -> np.ndarray:
    """The error after adding each block of columns: fit what `used` leaves of y on what it leaves of the block."""
    others = np.append(np.concatenate(blocks), len(fold.train) - 1)
    weights = _solve(fold.train, used, fold.train[np.ix_(used, others)])
    train_links = fold.train[np.ix_(used, others)]
    test_links = fold.test[np.ix_(used, others)] - fold.test[np.ix_(used, used)] @ weights / 2

    def left(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Products of the residuals of columns a and b, on training and on test rows."""
        train = fold.train[others[a], others[b]] - (weights[:, a] * train_links[:, b]).sum(axis=0)
        both = weights[:, a] * test_links[:, b] + weights[:, b] * test_links[:, a]
        return train, fold.test[others[a], others[b]] - both.sum(axis=0)

    each = np.arange(len(others))
    (train_xx, test_xx), (train_xy, test_xy) = left(each, each), left(each, each[-1:])
    slope = train_xy / np.where(train_xx > 100 * RIDGE, train_xx, np.inf)
    starts = np.cumsum([0, *map(len, blocks)])
    errors = (test_xx[-1] - 2 * slope * test_xy + slope**2 * test_xx)[starts[:-1]]
    for index in np.flatnonzero(np.diff(starts) > 1):
        own = each[starts[index] : starts[index + 1]]
        train, test = left(own[:, None], own[None])
        slopes = np.linalg.solve(train + 100 * RIDGE * np.eye(len(own)), train_xy[own])
        errors[index] = test_xx[-1] - 2 * slopes @ test_xy[own] + slopes @ test @ slopes
    return errors


def _errors_without(fold: Fold, used: np.ndarray, blocks: Sequence[np.ndarray]) -> np.ndarray:
    """The error after taking out each block of columns, from one inverse."""
    inverse, full = _solve(fold.train, used, np.eye(len(used))), coefficients(fold.train, used)
    reduced = np.empty((len(used), len(blocks)))
    for index, block in enumerate(blocks):
        own = np.searchsorted(used, block)
        step = full[own] / inverse[own, own] if len(own) == 1 else np.linalg.solve(inverse[own][:, own], full[own])
        reduced[:, index] = full - step @ inverse[own]
    return fold.error(used, reduced)


class LeastSquares:
    """Scores subsets of features by held-out R², or by negated mean squared error."""

    def __init__(self, gram: Gram, folds: Sequence[Fold], r2: bool) -> None:
        self.gram, self.folds, self.r2 = gram, [fold for fold in folds if fold.test_variance > 0 or not r2], r2
        self._overall = gram.with_target()
        self._within_features = self._overall[:-1, :-1] * (gram.owner[:, None] == gram.owner)
        self._blocks = np.split(np.arange(len(gram.owner)), np.flatnonzero(np.diff(gram.owner)) + 1)

    def _score(self, fold: Fold, errors: np.ndarray) -> np.ndarray:
        return 1 - errors / fold.test_variance if self.r2 else -errors

    def fit(self, features: Sequence[int], fold: Fold | None = None) -> tuple[np.ndarray, float]:
        """The standard deviation of each feature's term, and the fold's score; without a fold, fit every row."""
        columns = self.gram.columns(features)
        fitted = coefficients(fold.train if fold else self._overall, columns)
        variances = fitted * (self._within_features[np.ix_(columns, columns)] @ fitted)
        weights = np.sqrt(np.maximum(np.bincount(self.gram.owner[columns], variances)[list(features)], 0))
        return weights, float(self._score(fold, fold.error(columns, fitted))) if fold else np.nan

    def moves(self, current: Sequence[int], changes: Sequence[int | None]) -> np.ndarray:
        """Scores by change and fold, after adding each feature that is absent, or removing each that is present."""
        if changes[0] is None:
            return np.array([[self.fit(current, fold)[1] for fold in self.folds]])
        errors = _errors_without if changes[0] in current else _errors_with
        used, blocks = self.gram.columns(current), [self._blocks[change or 0] for change in changes]
        return np.column_stack([self._score(fold, errors(fold, used, blocks)) for fold in self.folds])
