"""L1-penalised paths: least squares from co-moments, and logistic regression on rows."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

SMALLEST_PENALTY = 1e-3  # as a share of the one that keeps nothing


def penalties(largest: float, count: int) -> np.ndarray:
    return np.geomspace(1, SMALLEST_PENALTY, count) * max(largest, np.finfo(float).tiny * 1e6)


def lasso_path(covariance: np.ndarray, alphas: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """Coefficients by column and penalty, from the covariance of [columns, y], by scikit-learn's own descent."""
    from sklearn import linear_model

    # Given a Gram matrix, the solver uses X only for its shape and y only for its norm: one row stands for all.
    return linear_model.lasso_path(
        np.zeros((1, len(covariance) - 1), order="F"),
        np.sqrt(covariance[-1, -1:]),
        alphas=alphas,
        precompute=np.ascontiguousarray(covariance[:-1, :-1]),
        Xy=np.ascontiguousarray(covariance[-1, :-1]),
        coef_init=start,
        check_input=False,
        max_iter=10_000,
        tol=1e-9,
    )[1]


def outcomes(label: np.ndarray, n_classes: int) -> np.ndarray:
    """A 0/1 row for the positive class, or for each class against the rest."""
    return (label == (np.array([[1]]) if n_classes == 2 else np.arange(n_classes)[:, None])).astype(float)


def logistic_path(
    x: np.ndarray, y: np.ndarray, shares: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients by column and penalty, and intercepts. Each Newton step is a weighted lasso on active columns.

    `shares` are the rows' weights, which add up to 1.
    """
    beta, intercept = np.zeros(x.shape[1]), float(logit(np.clip(shares @ y, 1e-9, 1 - 1e-9)))
    betas, intercepts = np.zeros((x.shape[1], len(alphas))), np.zeros(len(alphas))
    output = np.full(len(y), intercept)
    for index, alpha in enumerate(alphas):
        for _ in range(25):
            chance = expit(output)
            active = np.flatnonzero((beta != 0) | (np.abs((shares * (y - chance)) @ x) > alpha * (1 + 1e-9)))
            if not len(active):
                break
            weight = np.maximum(chance * (1 - chance), 1e-5)
            table = np.column_stack([x[:, active], output + (y - chance) / weight])
            weight *= shares
            means = weight @ table / weight.sum()
            table -= means
            table *= np.sqrt(weight)[:, None]
            beta[active] = lasso_path(table.T @ table, alphas[index : index + 1], beta[active])[:, 0]
            intercept, before = means[-1] - means[:-1] @ beta[active], output
            output = x @ beta + intercept
            if weight @ (output - before) ** 2 < 1e-4 * weight.sum():
                break
        betas[:, index], intercepts[index] = beta, intercept
    return betas, intercepts
