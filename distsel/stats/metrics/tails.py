"""Logarithms of tail probabilities that stay finite and distinct where the probabilities underflow."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

UNDERFLOW = 1e-280


def _continued_fraction(first: float, term: Callable[[int], tuple[float, float]]) -> float:
    """first + a1 / (b1 + a2 / (b2 + ...)) by Lentz's method. Far in a tail it takes a few terms."""
    value, upper, lower = first, first, 0.0
    for index in range(1, 10_000):
        a, b = term(index)
        upper, lower = b + a / upper, 1 / (b + a * lower)
        value *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return value


def log_chi2_tail(statistic: float, dof: float) -> float:
    tail = special.chdtrc(dof, statistic)
    if tail > UNDERFLOW:
        return math.log(tail)
    a, x = dof / 2, statistic / 2
    fraction = _continued_fraction(x + 1 - a, lambda i: (i * (a - i), x + 2 * i + 1 - a))
    return a * math.log(x) - x - math.lgamma(a) - math.log(fraction)


def log_beta_head(a: float, b: float, x: float) -> float:
    """The logarithm of the regularised incomplete beta function."""
    head = special.betainc(a, b, x)
    if head > UNDERFLOW or x == 0:
        return math.log(head) if head else -math.inf

    def term(index: int) -> tuple[float, float]:
        m = index // 2
        top = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        return top * x / ((a + index - 1) * (a + index)), 1.0

    front = a * math.log(x) + b * math.log1p(-x) - math.log(a) - special.betaln(a, b)
    return front - math.log(_continued_fraction(1.0, term))


def log_f_tail(statistic: float, dof: float, residual_dof: float) -> float:
    tail = special.fdtrc(dof, residual_dof, statistic)
    if tail > UNDERFLOW:
        return math.log(tail)
    return log_beta_head(residual_dof / 2, dof / 2, residual_dof / (residual_dof + dof * statistic))


def corrected(p_values: np.ndarray, method: str | None, alpha: float = 0.05) -> np.ndarray:
    """P-values corrected for the number of tests. A test that is NaN does not count."""
    tested = np.flatnonzero(~np.isnan(p_values))
    result = p_values.copy()
    if method == "fdr_bh":  # the default is spelt out because importing statsmodels takes a second
        order = tested[np.argsort(-p_values[tested])]
        result[order] = np.minimum.accumulate(p_values[order] * len(order) / np.arange(len(order), 0, -1))
    elif method and len(tested):
        from statsmodels.stats.multitest import multipletests

        with np.errstate(divide="ignore"):
            result[tested] = multipletests(p_values[tested], alpha, method)[1]
    return result
