"""The textbook tests of one feature against the target."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..pairs import ROUNDING
from .tails import log_chi2_tail, log_f_tail


class Test(NamedTuple):
    name: str
    statistic: float = math.nan
    log_p: float = math.nan
    effect_size: float = math.nan
    dof: int = 1  # what the statistic grows with by chance alone


def _f_test(name: str, explained: float, residual: float, dof: float, residual_dof: float) -> Test:
    if dof < 1 or residual_dof < 1 or not 0 < explained + residual < math.inf:
        return Test(name)
    if residual <= ROUNDING * explained:
        return Test(name, math.inf, -math.inf, 1.0)
    statistic = (explained / dof) / (residual / residual_dof)
    return Test(
        name, statistic, log_f_tail(statistic, dof, residual_dof), math.sqrt(explained / (explained + residual))
    )


def f_regression(r: float, n_rows: float) -> Test:
    return _f_test("f_regression", r * r, 1 - r * r, 1, n_rows - 2)


def anova(sizes: np.ndarray, means: np.ndarray, within: float) -> Test:
    """One-way analysis of variance, from each group's size and mean and the squares within groups."""
    n, groups = sizes.sum(), int(np.count_nonzero(sizes))
    between = float(sizes @ (means - sizes @ means / (n or 1)) ** 2)
    return _f_test("anova", between, max(within, 0.0), groups - 1, n - groups)


def occupied(table: np.ndarray) -> np.ndarray:
    return table[table.any(axis=1)][:, table.any(axis=0)]


def pearson(table: np.ndarray) -> tuple[float, int]:
    """Pearson's statistic and its degrees of freedom, for a table with no empty row or column."""
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    expected = np.outer(rows, columns / rows.sum())
    return float(((table - expected) ** 2 / expected).sum()), (len(rows) - 1) * (len(columns) - 1)


def chi_square(table: np.ndarray) -> Test:
    table = occupied(table)
    if min(table.shape) < 2:
        return Test("chi2")
    statistic, dof = pearson(table)
    cramers_v = math.sqrt(statistic / table.sum() / (min(table.shape) - 1))
    return Test("chi2", statistic, log_chi2_tail(statistic, dof), min(cramers_v, 1.0), dof)
