"""Steps that keep the columns that matter most to one fitted estimator."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..stats.ordering import TIE, best_first
from .answers import Answers, Description
from .base import Drop, Outcome, Step, best_k, by_feature
from .learning import check_learner, fits_for, learner_of, shuffling_losses
from .requests import Request

RELATIVE_THRESHOLD = re.compile(r"(?:(\d*\.?\d+)\s*\*\s*)?(mean|median)")


@dataclass(frozen=True)
class FromModel(Step):
    """Keep the columns whose importance in one fit is at least `threshold`: a number, "mean", "median" or "0.5*mean".

    By default that is the mean or, for a model with an L1 penalty, anything but zero.

    Parameters
    ----------
    estimator : scikit-learn estimator
    threshold : float or str, optional

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.FromModel(Ridge(), "median")]).selected
    ['rooms', 'area']
    """

    estimator: Any
    threshold: float | str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, str) and RELATIVE_THRESHOLD.fullmatch(self.threshold)):
            self.require_range("threshold", -math.inf, math.inf, optional=True)

    def check(self, data: Description) -> None:
        check_learner(data, self.estimator)

    def requests(self, data: Description) -> Sequence[Request]:
        return [fits_for(data, self.estimator)]

    def _limit(self, weights: np.ndarray) -> float:
        last = self.estimator[-1] if hasattr(self.estimator, "steps") else self.estimator
        sparse = (
            "Lasso" in type(last).__name__ or getattr(last, "penalty", "") == "l1" or getattr(last, "l1_ratio", 0) == 1
        )
        threshold = (
            (1e-5 * min(weights.max(), 1) or 1e-5 if sparse else "mean") if self.threshold is None else self.threshold
        )
        match = RELATIVE_THRESHOLD.fullmatch(str(threshold))
        return float(match[1] or 1) * getattr(np, match[2])(weights) if match else float(threshold)

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        learner, models = learner_of(answers, self.estimator).for_importance(), answers.require_models()
        job = {"features": models.features(names), "split": None, "norm": 1}
        weights = models.fits("Fitting the estimator", learner, "importances", [job])[0][0]
        limit, details = self._limit(weights), by_feature(names, importance=weights)
        kept = {name: f"importance {weight:.3g}" for name, weight in zip(names, weights)}
        weak = details.index[weights < limit - TIE * abs(limit)]
        return Outcome(
            {name: Drop(f"{kept[name]} is below the threshold {limit:.3g}") for name in weak}, kept, details, details
        )


@dataclass(frozen=True)
class Permutation(Step):
    """Keep the `k` columns whose shuffling costs most on held-out rows; without `k`, all that clearly cost any.

    Parameters
    ----------
    estimator : scikit-learn estimator
        It is fitted within each fold.
    k : int, optional
    n_repeats : int, default 5
        How often each column is shuffled.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.Permutation(Ridge(), k=2)]).selected
    ['rooms', 'area']
    """

    estimator: Any
    k: int | None = None
    n_repeats: int = 5

    def __post_init__(self) -> None:
        self.require_count("k", optional=True)
        self.require_count("n_repeats")

    def check(self, data: Description) -> None:
        check_learner(data, self.estimator)

    def requests(self, data: Description) -> Sequence[Request]:
        return [fits_for(data, self.estimator)]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        table = shuffling_losses(
            answers, learner_of(answers, self.estimator), {name: [name] for name in names}, self.n_repeats
        )
        mean = table["importance_mean"]
        ranked = [names[at] for at in best_first(mean.to_numpy(), np.zeros(len(names)), floor=1e-12)]
        chosen = best_k(answers, ranked, self.k) if self.k else set(table.index[mean > table["importance_std"]])
        kept = {
            name: f"shuffling it costs {mean[name]:.3g}, rank {rank:,} of {len(names):,}"
            for rank, name in enumerate(ranked, 1)
        }
        rule = f"outside the best {self.k:,}" if self.k else "no more than chance"
        return Outcome(
            {name: Drop(f"{kept[name]}: {rule}") for name in names if name not in chosen}, kept, table, table
        )
