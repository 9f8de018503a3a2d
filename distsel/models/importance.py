"""The importance of each feature, as a fitted model reports it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .sample import standard_deviation


def _at_last_step(model: Any, x: np.ndarray) -> np.ndarray | None:
    """The columns as a pipeline's last step gets them; None if they are no longer the same columns."""
    names = [f"x{column}" for column in range(x.shape[1])]
    for _, step in model.steps[:-1]:
        if not hasattr(step, "transform"):
            continue
        with contextlib.suppress(AttributeError, ValueError):  # not every step can name its outputs
            if list(step.get_feature_names_out(names)) != names:
                return None
        x = step.transform(x)
    dense = isinstance(x, np.ndarray | pd.DataFrame)
    return np.asarray(x, float) if dense and x.shape[1] == len(names) else None


def _term_spread(
    coefficients: np.ndarray, x: np.ndarray, weight: np.ndarray | None, spread: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """By class, the standard deviation of what one feature's columns add to the prediction."""
    if len(group) == 1:
        return np.abs(coefficients[:, group[0]]) * spread[group[0]]
    return standard_deviation(x[:, group] @ coefficients[:, group].T, weight)


def reported_importance(
    model: Any, x: Any, weight: np.ndarray | None, spread: np.ndarray, groups: Sequence[np.ndarray], norm: int
) -> np.ndarray | None:
    """From `coef_` or `feature_importances_`; None if the model has neither for the columns of x.

    A coefficient counts by the `spread` of its column, as on standardised data: that of a rare flag or level is
    large, but moves few rows. Classes are combined by the `norm`.
    """
    if not isinstance(x, np.ndarray):
        return None
    if hasattr(model, "steps"):
        x = _at_last_step(model, x)
        if x is None:
            return None
        model, spread = model.steps[-1][1], standard_deviation(x, weight)
    linear = hasattr(model, "coef_")
    by_column = np.atleast_2d(model.coef_ if linear else getattr(model, "feature_importances_", []))
    if by_column.shape[1] != x.shape[1]:
        return None
    if linear:
        return np.linalg.norm([_term_spread(by_column, x, weight, spread, group) for group in groups], norm, axis=1)
    return np.array([np.abs(by_column[:, group]).sum() for group in groups], float)
