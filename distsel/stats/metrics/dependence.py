"""A test for any relation between a feature and the target, which holds its level on sparse and grouped data.

Three tests share the level between them (a weighted Bonferroni bound):
a chi-square on cells pooled to expected counts of 5, which sees any shape;
a rank trend test, which has more power for the commonest shape;
and an exact test of the most extreme small cell, which sees the rare flags that pooling hides.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from ..jit import brief_kernel
from .classical import occupied, pearson
from .information import entropy
from .tails import log_beta_head, log_chi2_tail

SMALLEST_EXPECTED = 5


class Signal(NamedTuple):
    weight: float
    log_p: float
    information: float  # roughly, the mutual information in nats that this test sees


@brief_kernel
def _pool_starts(sizes: np.ndarray, smallest: float, starts: np.ndarray) -> np.ndarray:
    """Where to cut a sequence so that every run holds at least `smallest`."""
    count, filled = 0, 0.0
    for i in range(len(sizes)):
        filled += sizes[i]
        if filled >= smallest:
            count += 1
            starts[count], filled = i + 1, 0.0
    return starts[: max(count, 1)]


def _pool_rows(table: np.ndarray, smallest: float, ordered: bool) -> np.ndarray:
    """Join rows by their totals alone, which say nothing of the relation: neighbours, or else the rarest first."""
    sizes = table.sum(axis=1)
    if not len(sizes) or sizes.min() >= smallest:
        return table
    order = slice(None) if ordered else np.argsort(sizes, kind="stable")
    return np.add.reduceat(table[order], _pool_starts(sizes[order], smallest, np.zeros(len(sizes) + 1, np.int64)))


def rank_scores(sizes: np.ndarray) -> np.ndarray:
    """The mid-ranks of ordered bins, standardised."""
    ranks = np.cumsum(sizes) - (sizes + sizes.sum()) / 2
    return ranks / math.sqrt(sizes @ ranks**2 / sizes.sum())


def _chi2_signal(statistic: float, dof: int, n: float) -> Signal:
    return Signal(0.45, log_chi2_tail(statistic, dof), (statistic - dof) / (2 * n))


def _trend(table: np.ndarray, rows_ordered: bool, columns_ordered: bool) -> Signal | None:
    """Spearman's test where both sides have an order, and Kruskal and Wallis's where one has."""
    table = occupied(table if rows_ordered else table.T)
    if min(table.shape) < 2 or not (rows_ordered or columns_ordered):
        return None
    sizes, n = table.sum(axis=0), table.sum()
    rank_sums = rank_scores(table.sum(axis=1)) @ table
    if rows_ordered and columns_ordered:
        return _chi2_signal(float(rank_sums @ rank_scores(sizes)) ** 2 / n * max(1 - 1 / n, 0), 1, n)
    return _chi2_signal(float((rank_sums**2 / sizes).sum()) * max(1 - 1 / n, 0), len(sizes) - 1, n)


def _extreme_cell(table: np.ndarray) -> Signal | None:
    """A binomial tail, which bounds the exact hypergeometric one, times the number of cells looked at."""
    rows, columns, n = table.sum(axis=1), table.sum(axis=0), table.sum()
    if rows.min() * columns.min() >= SMALLEST_EXPECTED * n:
        return None
    row, column = np.nonzero(np.outer(rows, columns) < SMALLEST_EXPECTED * n)
    seen, draws = table[row, column], np.minimum(rows[row], columns[column])
    chance = np.maximum(rows[row], columns[column]) / n
    rate = np.clip(seen / draws, chance, 1)
    surprise = draws * (rel_entr(rate, chance) + rel_entr(1 - rate, 1 - chance))
    worst = surprise.argmax()
    log_p = log_beta_head(seen[worst], draws[worst] - seen[worst] + 1, chance[worst]) if surprise[worst] > 0 else 0.0
    log_p += math.log(len(seen))
    return Signal(0.1, log_p, -log_p / n)


def dependence(
    table: np.ndarray,
    rows_ordered: bool,
    columns_ordered: bool,
    design_effect: float = 1.0,
    trend_design_effect: float = 1.0,
) -> tuple[float, float]:
    """The log p-value, and the effect as a share of the target's entropy (taken as one bit at most).

    `table` counts bins or levels by label, with missing values in row 0. Rows in groups tell less than
    independent ones, so counts are divided by the design effect of the groups.
    """
    table = table[:, table.any(axis=0)] / design_effect
    used = table.any(axis=1)
    if used.sum() < 2 or table.shape[1] < 2:
        return math.nan, math.nan
    n, classes = table.sum(), table.sum(axis=0)
    smallest_class = min(math.sqrt(SMALLEST_EXPECTED * n), (n - classes.max()) * (1 - 1e-9))
    by_class = _pool_rows(table.T, smallest_class, columns_ordered).T
    smallest = SMALLEST_EXPECTED * n / by_class.sum(axis=0).min()
    present = np.append(False, used[1:]) if rows_ordered else used
    pooled = ranked = _pool_rows(by_class[present], smallest, rows_ordered)
    if rows_ordered:
        sizes = table[present].sum(axis=1)
        if 2 * sizes.max(initial=0) <= sizes.sum():  # evenly spread ranks have light tails, and need no pooling
            ranked = table[present]
        if min(by_class[0].sum(), sizes.sum()) >= smallest:
            pooled = np.vstack([by_class[0], pooled])
    pooled = occupied(pooled)
    tests = [
        _chi2_signal(*pearson(pooled), n) if min(pooled.shape) > 1 else None,
        _trend(ranked * (design_effect / trend_design_effect), rows_ordered, columns_ordered),
        _extreme_cell(table[used]),
    ]
    found = [test for test in tests if test]
    if not found:
        return 0.0, 0.0
    total = sum(test.weight for test in found)
    log_p = min(0.0, *(test.log_p + math.log(total / test.weight) for test in found))
    return log_p, max(0.0, *(test.information for test in found)) / min(entropy(classes), math.log(2))


def design_effect_of(table: np.ndarray, ordered: bool) -> float:
    """How many times more a sum of the target varies than with independent rows, from groups × labels."""
    table = occupied(table.astype(float))
    if min(table.shape) < 2:
        return 1.0
    sizes, n = table.sum(axis=0), table.sum()
    excess = table - np.outer(table.sum(axis=1), sizes / n)
    ratios = (excess**2).sum(axis=0) / (sizes * (1 - sizes / n))
    overall = float(np.average(ratios, weights=1 - sizes / n))
    of_ranks = float(((excess @ rank_scores(sizes)) ** 2).sum() / n) if ordered else 0.0
    return max(1.0, max(overall, of_ranks) * len(table) / (len(table) - 1))


def intraclass_correlation(ranks: np.ndarray, groups: np.ndarray) -> float:
    """An upper confidence limit on the correlation between two rows of one group, from a sample of rows."""
    present = ~np.isnan(ranks)
    ranks, groups = ranks[present].astype(float), groups[present]
    sizes = np.bincount(groups)
    pairs = float(sizes @ (sizes - 1))
    if not pairs or not ranks.std():
        return 1.0
    scores = (ranks - ranks.mean()) / ranks.std()
    likeness = ((np.bincount(groups, scores) ** 2).sum() - len(scores)) / pairs
    return float(np.clip(likeness + 2 * math.sqrt(2 / pairs), 0, 1))
