"""The step that keeps what an L1 penalty leaves."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..engine.dataset import Study
from ..engine.gram import LINEAR_STATISTICS
from ..errors import require
from ..models.sample import Inputs
from ..models.search import standard_error
from ..stats.linear import lasso
from .base import Drop, Outcome, Step, by_feature

LASSO_PENALTIES = 100
LOGISTIC_PENALTIES = 25


def _largest_penalty(inputs: Inputs, features: Sequence[int], n_classes: int) -> float:
    x, label, _ = inputs.take(inputs.sample.rows(None)[0], features)
    y = lasso.outcomes(label, n_classes)
    return float(np.abs((y - y.mean(axis=1, keepdims=True)) @ x).max() / len(label))


def _held_out_losses(
    inputs: Inputs, features: Sequence[int], n_classes: int, alphas: np.ndarray, split: int
) -> np.ndarray:
    (x, label, _), (test, truth, _) = (inputs.take(rows, features) for rows in inputs.sample.rows(split))
    losses = np.zeros(len(alphas))
    for y, held_out in zip(lasso.outcomes(label, n_classes), lasso.outcomes(truth, n_classes)):
        betas, intercepts = lasso.logistic_path(x, y, alphas)
        losses += np.logaddexp(0, (1 - 2 * held_out)[:, None] * (test @ betas + intercepts)).mean(axis=0)
    return losses


def _logistic_fit(inputs: Inputs, features: Sequence[int], n_classes: int, alphas: np.ndarray) -> list[np.ndarray]:
    x, label, groups = inputs.take(inputs.sample.rows(None)[0], features)
    betas = np.array([lasso.logistic_path(x, y, alphas)[0][:, -1] for y in lasso.outcomes(label, n_classes)])
    return [betas[:, group].ravel() for group in groups]


@dataclass(frozen=True)
class Lasso(Step):
    """Keep the columns with a coefficient at the L1 penalty that does best on held-out rows.

    A numeric target is fitted on every row, as `LassoCV` would; classes by logistic regression on the sample.
    A category's `coefficient` is the largest among its levels.
    """

    def check(self, study: Study) -> None:
        study.require_target()

    def needs(self, study: Study, name: str) -> Collection[str]:
        return [*LINEAR_STATISTICS, "by fold"] if study.target.regression else []

    def _least_squares(self, study: Study, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        gram, splits = study.gram(names, by_fold=True), study.plan.folds.splits
        overall, columns = gram.with_target(), np.arange(len(gram.owner))
        alphas = lasso.penalties(np.abs(overall[-1, :-1]).max(), LASSO_PENALTIES)
        folds = gram.folds(splits.train, splits.test)
        require(folds, "No fold has both training and test rows; use fewer folds in cv, or more rows.")
        losses = np.column_stack([fold.error(columns, lasso.lasso_path(fold.train, alphas)) for fold in folds])
        fitted = lasso.lasso_path(overall, alphas[[losses.mean(axis=1).argmin()]])[:, 0]
        # of two equal columns the second is left with rounding, not with zero
        fitted[np.abs(fitted) < 1e-10 * math.sqrt(overall[-1, -1])] = 0
        return alphas, losses, np.split(fitted, np.flatnonzero(np.diff(gram.owner)) + 1)

    def _logistic(self, study: Study, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        models = study.models(names)
        given = {"features": models.features(names), "n_classes": len(study.target.modelled)}
        inputs = models.encoded("filled")
        alphas = lasso.penalties(
            models.each("Surveying penalties", inputs, _largest_penalty, [given])[0], LOGISTIC_PENALTIES
        )
        jobs = [given | {"alphas": alphas, "split": split} for split in models.splits]
        losses = np.column_stack(models.each("Fitting penalties", inputs, _held_out_losses, jobs))
        path = alphas[: losses.mean(axis=1).argmin() + 1]
        return (
            alphas,
            losses,
            models.each("Fitting the best penalty", inputs, _logistic_fit, [given | {"alphas": path}])[0],
        )

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        alphas, losses, fitted = (self._least_squares if study.target.regression else self._logistic)(study, names)
        alpha = alphas[losses.mean(axis=1).argmin()]
        details = by_feature(names, coefficient=[own[np.abs(own).argmax()] + 0.0 for own in fitted], alpha=alpha)
        curve = pd.DataFrame(
            {"loss": losses.mean(axis=1), "loss_se": standard_error(losses)}, pd.Index(alphas, name="alpha")
        )
        weights = details["coefficient"]
        dropped = dict.fromkeys(
            weights.index[weights == 0], Drop(f"its coefficient is zero at the best penalty, {alpha:.4g}")
        )
        kept = {name: f"Lasso coefficient {value:.4g}" for name, value in weights.items()}
        return Outcome(dropped, kept, details[["coefficient"]], details, curve)
