"""Steps that judge columns together, from the co-moments of every row."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..engine.linear import LINEAR_STATISTICS
from ..engine.study import Study
from ..errors import require
from ..stats.linear import collinearity, lasso
from ..stats.linear.collinearity import Whitened
from ..stats.models.sample import Inputs
from ..stats.models.search import standard_error
from .base import Drop, Outcome, Step, by_feature
from .redundancy import Precedence

LASSO_PENALTIES = 100
LOGISTIC_PENALTIES = 25


def _whitened(study: Study, names: Sequence[str]) -> Whitened:
    gram = study.gram(names, by_fold=False)
    return Whitened.of(gram.of_all_rows(), gram.owner, len(names))


def vif(study: Study) -> pd.Series:
    names = [name for name in study.supported(study.candidates) if study.kind(name) != "datetime"]
    require(names, "No numeric, boolean or categorical column is left; check columns and exclude.")
    return by_feature(names, vif=collinearity.variance_inflation(_whitened(study, names)))["vif"]


@dataclass(frozen=True)
class DropCollinear(Step):
    """Drop the column with the highest variance inflation factor until none is above `max_vif`."""

    max_vif: float = 10.0

    def __post_init__(self) -> None:
        self.require_range("max_vif", 1, math.inf)

    def needs(self, study: Study, name: str) -> Collection[str]:
        return [*LINEAR_STATISTICS, *Precedence.needs(study)]

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        data, first = _whitened(study, names), Precedence(study, names)
        removals, left = collinearity.eliminate_by_vif(data, self.max_vif, first.order, first.forced, first.relation)
        dropped = {name: Drop("constant, so it has no VIF") for name, width in zip(names, data.widths) if not width}
        gone = {removal.feature for removal in removals}
        for feature, value, twin in removals:
            left[feature] = value
            partner = None if twin is None or twin in gone else names[twin]
            size = "is infinite" if math.isinf(value) else f"{value:.4g} is above {self.max_vif:g}"
            dropped[names[feature]] = Drop(f"VIF {size}: it follows from {partner or 'other columns'}", partner)
        rounds = {removal.feature: number for number, removal in enumerate(removals, 1)}
        details = by_feature(names, vif=left, round=[rounds.get(feature, np.nan) for feature in range(len(names))])
        kept = {name: f"VIF {value:.3g}" for name, value in zip(names, left)}
        return Outcome(dropped, kept, details[["vif"]], details)


@dataclass(frozen=True)
class MRMR(Step):
    """Keep `k` columns, each in turn the one with the highest F statistic over its mean |r| with those before it."""

    k: int

    def __post_init__(self) -> None:
        self.require_count("k")

    def check(self, study: Study) -> None:
        study.require_target()

    def needs(self, study: Study, name: str) -> Collection[str]:
        return [*LINEAR_STATISTICS, "test"]

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        relevance = study.statistics(names, ["test"])["_per_degree"].to_numpy(float)
        forced = np.isin(names, list(study.options.keep))
        chosen = collinearity.mrmr(_whitened(study, names), relevance, forced, self.k, study.n_rows)
        features = [feature for feature, _ in chosen]
        details = by_feature(
            [names[feature] for feature in features],
            rank=np.arange(1, len(chosen) + 1),
            relevance=relevance[features],
            redundancy=[redundancy for _, redundancy in chosen],
        )
        kept = {name: f"pick {rank:,} by mRMR" for name, rank in details["rank"].items()}
        outside = Drop(f"not among the {self.k:,} with the most relevance for their redundancy")
        undefined = Drop("its relevance is undefined: it does not vary")
        dropped = {
            name: undefined if np.isnan(value) else outside for name, value in zip(names, relevance) if name not in kept
        }
        return Outcome(dropped, kept, details=details)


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
        given = {"features": models.features(names), "n_classes": study.target.n_labels}
        alphas = lasso.penalties(
            models.each("Surveying penalties", "filled", _largest_penalty, [given])[0], LOGISTIC_PENALTIES
        )
        jobs = [given | {"alphas": alphas, "split": split} for split in models.splits]
        losses = np.column_stack(models.each("Fitting penalties", "filled", _held_out_losses, jobs))
        path = alphas[: losses.mean(axis=1).argmin() + 1]
        return (
            alphas,
            losses,
            models.each("Fitting the best penalty", "filled", _logistic_fit, [given | {"alphas": path}])[0],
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
