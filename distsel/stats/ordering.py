"""The per-feature metrics that users name: what each shows, which targets it suits, and how it ranks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..errors import unknown

Aim = Literal["two classes", "many classes", "a number"]
ANY_AIM: tuple[Aim, ...] = ("two classes", "many classes", "a number")
TIE = 1e-9


@dataclass(frozen=True)
class Metric:
    outputs: tuple[str, ...]  # the first is the score, which a threshold applies to
    aims: tuple[Aim, ...] = ANY_AIM
    merit: Callable[[Any], Any] = np.positive  # of a score: larger is better
    ranked_by: str = ""  # an output that orders as the score does, but cannot underflow
    q_value: str = ""
    undefined: str = "too few rows with both a value and a target"


METRICS = {
    "auc": Metric(
        ("auc", "direction", "auc_error"),
        ("two classes", "many classes"),
        undefined="no fold holds two classes",
    ),
    "mse": Metric(("mse",), ("two classes", "a number"), np.negative),
    "mi": Metric(("mi", "mi_raw")),
    "mi_knn": Metric(("mi_knn",)),
    "test": Metric(
        ("p_value", "test", "statistic", "log10_p", "q_value", "effect_size"),
        merit=np.negative,
        ranked_by="log10_p",
        q_value="q_value",
        undefined="it or the target does not vary on the rows that have both, or those are too few",
    ),
    "dependence": Metric(
        ("dependence_p", "dependence_log10_p", "dependence_q", "dependence_effect"),
        merit=np.negative,
        ranked_by="dependence_log10_p",
        q_value="dependence_q",
        undefined="it does not vary",
    ),
    "r": Metric(("r",), ("two classes", "a number"), np.abs, undefined="it is a category, or does not vary"),
    "iv": Metric(("iv",), ("two classes",)),
    "ks": Metric(("ks", "ks_error"), ("two classes",), undefined="it is a category, or one class has no values"),
}


def metric_named(name: str) -> Metric:
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name]


def best_first(merit: np.ndarray, gaps: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Positions by falling merit, NaN last. Near-equal merits tie, and go to fewer gaps, then to the earlier.

    Differences up to `floor` tie too, for measures in which rounding leaves a little where there is none.
    """
    merit = np.clip(np.nan_to_num(merit.astype(float), nan=-1e300), -1e300, 1e300)
    order = np.argsort(-merit, kind="stable")
    ranked = merit[order]
    apart = -np.diff(ranked) > np.maximum(TIE * np.abs(ranked[1:]), floor)
    return order[np.lexsort((order, gaps[order], np.append(0, np.cumsum(apart))[: len(order)]))]
