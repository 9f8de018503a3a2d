"""Per-feature scores as a table, and the step that adds them to the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ..errors import require, unknown
from ..options import as_names
from ..stats.metrics.registry import metric_named, metrics
from ..stats.metrics.tails import corrected
from .answers import Answers, Description
from .base import Outcome, Step
from .requests import Request, Statistics


def check_metric(data: Description, name: str) -> None:
    target = data.require_target()
    suited = metric_named(name).targets
    fitting = ", ".join(other for other, metric in metrics().items() if target.kind in metric.targets)
    require(
        target.kind in suited,
        f"The metric {name!r} needs a target with {' or '.join(suited)}, but {target.name!r} has {target.kind} "
        f"({target.task}); choose from {fitting}, or set task.",
    )


def check_requests(data: Description, requests: Sequence[Request]) -> None:
    for request in (each for each in requests if isinstance(each, Statistics) and each.columns != ()):
        for name in metrics().keys() & request.names:
            check_metric(data, name)
        for name in set(request.columns or ()).difference(data.fields):
            raise unknown("column (in Statistics)", name, data.fields)


def scores(answers: Answers, names: Sequence[str]) -> pd.DataFrame:
    """The outputs of these metrics. q-values count the columns in play."""
    chosen = list(map(metric_named, names))
    table = answers.statistics.reindex(columns=[output for metric in chosen for output in metric.outputs])
    for metric in chosen:
        if metric.q_value:
            table[metric.q_value] = corrected(table[metric.outputs[0]].to_numpy(float), "fdr_bh")
    return table.drop(columns=["auc_error", "ks_error"], errors="ignore") if answers.exact else table


def why_undefined(answers: Answers, name: str, metric: str) -> str:
    empty = answers.statistics.at[name, "missing_rate"] == 1
    return f"{metric} is undefined: {'every value is missing' if empty else metric_named(metric).undefined}"


@dataclass(frozen=True)
class Score(Step):
    """Put per-feature scores in the table, and drop nothing. By default: auc or mse, mi, test and dependence.

    Parameters
    ----------
    metrics : str or list of str, optional
        As in `score`.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.Score("r")]).table["r"].idxmax()
    'area'
    """

    metrics: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.metrics is not None:
            object.__setattr__(self, "metrics", as_names(self.metrics))
            require(self.metrics, f"metrics is empty; choose from {', '.join(metrics())}.")
            for name in self.metrics:
                metric_named(name)

    def chosen(self, data: Description) -> Sequence[str]:
        return self.metrics or [data.require_target().default_metric, "mi", "test", "dependence"]

    def check(self, data: Description) -> None:
        for name in self.chosen(data):
            check_metric(data, name)

    def requests(self, data: Description) -> Sequence[Request]:
        return [Statistics(self.chosen(data))]

    def decide(self, answers: Answers) -> Outcome:
        return Outcome(scores=scores(answers, self.chosen(answers.data)))
