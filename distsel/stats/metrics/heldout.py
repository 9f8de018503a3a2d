"""One-feature models, fitted on each split's training folds and scored on its test fold."""

from __future__ import annotations

import numpy as np

from ..pairs import PairMoments, share
from ..rows import Splits
from ..values import ValueTable


def _mean_of_defined(scores: np.ndarray) -> float:
    defined = scores[~np.isnan(scores)]
    return float(defined.mean()) if len(defined) else np.nan


def _mean_error(errors: np.ndarray, n_test: np.ndarray, n_train: np.ndarray) -> float:
    return _mean_of_defined(np.maximum(errors, 0) / np.where((n_test > 0) & (n_train > 0), n_test, np.nan))


def line_error(by_fold: PairMoments, splits: Splits) -> float:
    """The mean squared error of a least-squares line, from moments of shape (folds, present or missing)."""
    present, absent = by_fold[:, 0], by_fold[:, 1]
    train, test, gaps = present.pooled(splits.train), present[splits.test], absent[splits.test]
    n_train = train.n + splits.train @ absent.n
    overall = share(train.n * train.mean_y + splits.train @ (absent.n * absent.mean_y), n_train)
    slope = share(train.xy, train.xx)
    step = (test.origin_x - train.origin_x) + (test.mean_x - train.mean_x)
    fitted = np.where(train.n > 0, train.mean_y + slope * step * (test.n > 0), overall)
    on_line = test.yy - 2 * slope * test.xy + slope * slope * test.xx + test.n * (test.mean_y - fitted) ** 2
    off_line = gaps.yy + gaps.n * (gaps.mean_y - overall) ** 2
    return _mean_error(on_line + off_line, test.n + gaps.n, n_train)


def level_error(sizes: np.ndarray, sums: np.ndarray, splits: Splits) -> float:
    """The mean squared error of level means, from levels × folds with missing values in row 0."""
    seen, totals = sizes @ splits.train.T, sums[:, :, 0] @ splits.train.T
    overall = share(totals.sum(axis=0), seen.sum(axis=0))
    fitted = np.where(seen > 0, share(totals, seen), overall)
    fitted[0] = overall
    n, y, yy = sizes[:, splits.test], sums[:, splits.test, 0], sums[:, splits.test, 1]
    return _mean_error((yy - 2 * fitted * y + fitted * fitted * n).sum(axis=0), n.sum(axis=0), seen.sum(axis=0))


def level_auc(counts: np.ndarray, splits: Splits, scored: np.ndarray) -> float:
    """The AUC of levels ordered by their training rate, from levels × folds × classes. Never flipped."""
    classes = scored[1:] if counts.shape[2] == 2 else scored
    scores = np.full((len(splits.test), len(classes)), np.nan)
    for split, (members, held_out) in enumerate(zip(splits.train, splits.test)):
        train, test = counts[:, members].sum(axis=1), counts[:, held_out]
        seen, tested = train.sum(axis=1), test.sum(axis=1)
        for index, label in enumerate(classes if seen.any() else ()):
            rates = np.where(seen > 0, share(train[:, label], seen), train[:, label].sum() / seen.sum())
            places = np.append(0, np.unique(rates[1:].round(12), return_inverse=True)[1] + 1)
            sides = [np.bincount(places, side) for side in (tested - test[:, label], test[:, label], 0 * tested)]
            scores[split, index] = ValueTable.from_counts(np.column_stack(sides)).auc()[1]
    return _mean_of_defined(np.maximum([_mean_of_defined(of_class) for of_class in scores.T], 0.5))
