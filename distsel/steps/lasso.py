"""The step that keeps what an L1 penalty leaves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import require
from ..models.sample import Inputs, SampleSize
from ..models.search import standard_error
from ..stats.linear import lasso
from .answers import Answers, Description
from .base import Drop, Outcome, Step, by_feature
from .requests import CoMoments, Fits, Request

LASSO_PENALTIES = 100
LOGISTIC_PENALTIES = 25


def _rows(inputs: Inputs, rows: np.ndarray, features: Sequence[int], n_classes: int) -> tuple[np.ndarray, ...]:
    """x, a row of outcomes for each model, and each row's share of the weight."""
    x, label, weight = inputs.take(rows, features)
    shares = np.full(len(rows), 1 / len(rows)) if weight is None else weight / weight.sum()
    return x, lasso.outcomes(label, n_classes), shares


def _largest_penalty(inputs: Inputs, features: Sequence[int], n_classes: int) -> float:
    x, y, shares = _rows(inputs, inputs.sample.rows(None)[0], features, n_classes)
    return float(np.abs(((y - (y @ shares)[:, None]) * shares) @ x).max())


def _held_out_losses(
    inputs: Inputs, features: Sequence[int], n_classes: int, alphas: np.ndarray, split: int
) -> np.ndarray:
    train, test = inputs.sample.rows(split)
    x, outcomes, shares = _rows(inputs, train, features, n_classes)
    x_test, truths, test_shares = _rows(inputs, test, features, n_classes)
    losses = np.zeros(len(alphas))
    for y, held_out in zip(outcomes, truths):
        betas, intercepts = lasso.logistic_path(x, y, shares, alphas)
        losses += test_shares @ np.logaddexp(0, (1 - 2 * held_out)[:, None] * (x_test @ betas + intercepts))
    return losses


def _logistic_fit(inputs: Inputs, features: Sequence[int], n_classes: int, alphas: np.ndarray) -> list[np.ndarray]:
    rows = inputs.sample.rows(None)[0]
    x, outcomes, shares = _rows(inputs, rows, features, n_classes)
    groups = inputs.groups(features)
    betas = np.array([lasso.logistic_path(x, y, shares, alphas)[0][:, -1] for y in outcomes])
    return [betas[:, group].ravel() for group in groups]


@dataclass(frozen=True)
class Lasso(Step):
    """Keep the columns with a coefficient at the L1 penalty that does best on held-out rows.

    A numeric target is fitted on every row, as `LassoCV` would; classes by logistic regression on the sample.
    A category's `coefficient` is the largest among its levels.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.Lasso()]).selected
    ['rooms', 'area']
    """

    def check(self, data: Description) -> None:
        data.require_target()

    def requests(self, data: Description) -> Sequence[Request]:
        if data.require_target().regression:
            return [CoMoments(by_fold=True)]
        return [Fits(SampleSize(data.options.max_rows, "fitting"))]

    def _least_squares(self, answers: Answers, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        gram, splits = answers.require_gram(), answers.data.setting.splits
        overall, columns = gram.with_target(), np.arange(len(gram.owner))
        alphas = lasso.penalties(np.abs(overall[-1, :-1]).max(), LASSO_PENALTIES)
        folds = gram.folds(splits.train, splits.test)
        require(folds, "No fold has both training and test rows; use fewer folds in cv, or more rows.")
        losses = np.column_stack([fold.error(columns, lasso.lasso_path(fold.train, alphas)) for fold in folds])
        fitted = lasso.lasso_path(overall, alphas[[losses.mean(axis=1).argmin()]])[:, 0]
        # of two equal columns the second is left with rounding, not with zero
        fitted[np.abs(fitted) < 1e-10 * math.sqrt(overall[-1, -1])] = 0
        return alphas, losses, np.split(fitted, np.flatnonzero(np.diff(gram.owner)) + 1)

    def _logistic(self, answers: Answers, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        models = answers.require_models()
        given = {"features": models.features(names), "n_classes": len(answers.target.modelled)}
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

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        alphas, losses, fitted = (self._least_squares if answers.target.regression else self._logistic)(answers, names)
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
