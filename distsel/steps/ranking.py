"""Steps that keep columns by their own scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import require
from ..stats.metrics.base import Metric
from ..stats.metrics.registry import metric_named
from ..stats.metrics.tails import corrected
from ..stats.ordering import TIE, best_first
from .answers import Answers, Description
from .base import Drop, Outcome, Step, best_k, percent
from .learning import check_learner, fits_for, model_scores
from .requests import Request, Statistics
from .scores import check_metric, scores, why_undefined

MODEL_SCORE = "model_score"
OF_MODELS = Metric(MODEL_SCORE, lambda _: None, [], outputs=(MODEL_SCORE,))  # it comes from fits, not from states
CORRECTIONS = "fdr_bh fdr_by fdr_tsbh fdr_tsbky fdr_gbs bonferroni sidak holm holm-sidak simes-hochberg hommel"


def _quoted(described: Metric, row: dict[str, float]) -> str:
    """A score as a reason quotes it."""
    value = row[described.outputs[0]]
    if not described.ranked_by:
        return f"{value:.4g}"
    return f"p = {value:.2g}" if value > 1e-300 else "p < 1e-300"


@dataclass(frozen=True)
class KeepBest(Step):
    """Keep the best `k` columns by a metric, or the best `percentile` percent, or those at `threshold` or better.

    The threshold applies to |r|, and to the p-value of "test" and "dependence". The metric "model_score" is
    the held-out score of `estimator` on each column alone.

    Parameters
    ----------
    metric : str
        One of those of `score`, or "model_score".
    k, percentile, threshold : number, optional
        Give exactly one.
    estimator, scoring : optional
        For "model_score": a scikit-learn estimator, and a scorer in place of the call's.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.KeepBest("mse", k=1)]).selected
    ['area']
    """

    metric: str
    k: int | None = None
    percentile: float | None = None
    threshold: float | None = None
    estimator: Any = None
    scoring: Any = None

    def __post_init__(self) -> None:
        require(
            (self.metric == MODEL_SCORE) == (self.estimator is not None),
            "KeepBest takes an estimator with the metric 'model_score', and with no other.",
        )
        self.described()
        given = [rule for rule in (self.k, self.percentile, self.threshold) if rule is not None]
        require(len(given) == 1, "KeepBest takes exactly one of k, percentile and threshold.")
        self.require_count("k", optional=True)
        self.require_range("percentile", 0, 100, optional=True)
        self.require_range("threshold", -math.inf, math.inf, optional=True)

    def described(self) -> Metric:
        return OF_MODELS if self.metric == MODEL_SCORE else metric_named(self.metric)

    def check(self, data: Description) -> None:
        if self.metric == MODEL_SCORE:
            check_learner(data, self.estimator, self.scoring)
        else:
            check_metric(data, self.metric)

    def requests(self, data: Description) -> Sequence[Request]:
        return [fits_for(data, self.estimator, self.scoring) if self.metric == MODEL_SCORE else Statistics(self.metric)]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        metric, failures = self.described(), {}
        if self.metric == MODEL_SCORE:
            table = model_scores(answers, self.estimator, self.scoring)
            failures = table.pop("reason").dropna().to_dict()
        else:
            table = scores(answers, [self.metric])
        merit = metric.merit(table[metric.ranked_by or metric.outputs[0]].to_numpy(float))
        gaps = answers.statistics["missing_rate"].to_numpy()
        order = best_first(merit, gaps, floor=0 if self.metric in ("mse", MODEL_SCORE) else 1e-12)
        ranked = [names[at] for at in order if not np.isnan(merit[at])]
        chosen, rule = self._chosen(answers, names, ranked, table[metric.outputs[0]])
        rows = table.to_dict("index")
        places = {
            name: f"ranks {place:,} of {len(ranked):,} by {self.metric} ({_quoted(metric, rows[name])})"
            for place, name in enumerate(ranked, 1)
        }
        dropped = {
            name: Drop(
                f"{places[name]}, {rule}"
                if name in places
                else failures.get(name) or why_undefined(answers, name, self.metric)
            )
            for name in names
            if name not in chosen
        }
        details = table.loc[ranked].assign(rank=np.arange(1, len(ranked) + 1))
        return Outcome(dropped, places, table, details)

    def _chosen(
        self, answers: Answers, names: Sequence[str], ranked: list[str], score: pd.Series
    ) -> tuple[set[str], str]:
        if self.threshold is not None:
            merit = self.described().merit
            passes = merit(score) >= merit(self.threshold) - TIE * abs(self.threshold)
            return set(score.index[passes]), f"short of the threshold {self.threshold:g}"
        if self.k is not None:
            return best_k(answers, ranked, self.k), f"outside the best {self.k:,}"
        share = (self.percentile or 0) / 100
        return best_k(answers, ranked, math.ceil(share * len(names) - TIE)), f"outside the best {percent(share)}"


@dataclass(frozen=True)
class KeepSignificant(Step):
    """Keep the columns whose p-value, corrected for the number of columns, is at most `alpha`.

    With enough rows everything is significant, so a column must also reach `min_effect`, on the scale of
    `dependence_effect` or of `effect_size`.

    Parameters
    ----------
    alpha : float, default 0.05
    metric : {"dependence", "test"}, default "dependence"
    correction : str or None, default "fdr_bh"
        A method of statsmodels' `multipletests`.
    min_effect : float, default 0.0

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.KeepSignificant(0.01)]).selected
    ['rooms', 'area']
    """

    alpha: float = 0.05
    metric: str = "dependence"
    correction: str | None = "fdr_bh"
    min_effect: float = 0.0

    def __post_init__(self) -> None:
        self.require_range("alpha", 0, 1)
        self.require_range("min_effect", 0, 1)
        self.require_choice("metric", ["dependence", "test"])
        self.require_choice("correction", [*CORRECTIONS.split(), None])

    def check(self, data: Description) -> None:
        check_metric(data, self.metric)

    def requests(self, data: Description) -> Sequence[Request]:
        return [Statistics(self.metric)]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        outputs, table = metric_named(self.metric).outputs, scores(answers, [self.metric])
        p_values, effects = table[outputs[0]].to_numpy(float), table[outputs[-1]].to_numpy(float)
        adjusted = corrected(p_values, self.correction, self.alpha)
        letter = "q" if self.correction else "p"
        dropped, kept = {}, {}
        for name, q, effect in zip(names, adjusted, effects):
            evidence = f"{letter} = {q:.2g}" if q > 1e-300 else f"{letter} < 1e-300"
            if np.isnan(q):
                dropped[name] = Drop(why_undefined(answers, name, self.metric))
            elif q > self.alpha:
                dropped[name] = Drop(
                    f"not significant: no clear relation to the target ({evidence}, above {self.alpha:g})"
                )
            elif effect < self.min_effect:
                dropped[name] = Drop(
                    f"related to the target, but negligibly (effect {effect:.2g}, below {self.min_effect:g})"
                )
            else:
                kept[name] = f"related to the target ({evidence})"
        details = pd.DataFrame({"p_value": p_values, "corrected": adjusted, "effect": effects}, table.index)
        return Outcome(dropped, kept, table, details)
