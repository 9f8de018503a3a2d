"""The tables that describe and score columns without choosing any."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..engine.dataset import Study
from ..errors import require
from ..options import as_names
from ..stats.metrics.tails import corrected
from ..stats.ordering import METRICS, metric_named
from .base import Outcome, Step, by_feature
from .filters import duplicates
from .learning import model_scores

PROFILE = ["n_missing", "missing_rate", "mean", "variance", "min", "max", "n_distinct", "top_share"]


def why_unsupported(study: Study, name: str) -> str:
    return f"its type, {study.plan.catalog.fields[name].type}, cannot be scored; turn it into numbers or text first"


def described(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    table.attrs.update(exact=study.exact, n_rows=study.n_rows, warnings=list(study.warnings))
    if target := study.plan.target:
        table.attrs.update(task=target.task, positive=target.positive, n_without_target=target.n_missing)
    return table


def profile(study: Study) -> pd.DataFrame:
    table = study.statistics(study.candidates, ["moments", "distinct", "content"]).reindex(
        columns=[*PROFILE, "n_infinite"]
    )
    table.insert(0, "kind", [study.kind(name) for name in table.index])
    copies = duplicates(study, study.supported(study.candidates))
    table.insert(len(PROFILE) + 1, "duplicate_of", pd.Series(map(copies.get, table.index), table.index, object))
    return described(study, table)


def correlation(study: Study) -> pd.DataFrame:
    names = pd.Index(study.numbers(study.candidates), name="feature", dtype=str)
    return pd.DataFrame(study.correlation(list(names)), names, names.rename(None), copy=False)


def check_metric(study: Study, name: str) -> None:
    target, aims = study.target, metric_named(name).aims
    fitting = ", ".join(other for other, metric in METRICS.items() if target.aim in metric.aims)
    require(
        target.aim in aims,
        f"The metric {name!r} needs a target with {' or '.join(aims)}, but {target.name!r} has {target.aim} "
        f"({target.task}); choose from {fitting}, or set task.",
    )


def scores(study: Study, names: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """The metrics' outputs. q-values count the columns named here."""
    found = study.statistics(names, metrics)
    table = found.reindex(columns=[output for name in metrics for output in METRICS[name].outputs])
    for metric in map(METRICS.__getitem__, metrics):
        if metric.q_value:
            table[metric.q_value] = corrected(table[metric.outputs[0]].to_numpy(float), "fdr_bh")
    return table.drop(columns=["auc_error", "ks_error"], errors="ignore") if study.exact else table


def why_undefined(study: Study, name: str, metric: str) -> str:
    if study.kind(name) == "unsupported":
        return why_unsupported(study, name)
    empty = study.finding(name, "counts")["n_missing"] == study.n_rows
    return f"{metric} is undefined: {'every value is missing' if empty else METRICS[metric].undefined}"


@dataclass(frozen=True)
class Score(Step):
    """Put per-feature scores in the table, and drop nothing. By default: auc or mse, mi, test and dependence."""

    metrics: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.metrics is not None:
            object.__setattr__(self, "metrics", as_names(self.metrics))
            require(self.metrics, f"metrics is empty; choose from {', '.join(METRICS)}.")
            for name in self.metrics:
                metric_named(name)

    def chosen(self, study: Study) -> Sequence[str]:
        return self.metrics or ["mse" if study.target.regression else "auc", "mi", "test", "dependence"]

    def check(self, study: Study) -> None:
        for name in self.chosen(study):
            check_metric(study, name)

    def needs(self, study: Study, name: str) -> Collection[str]:
        return self.chosen(study)

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        return Outcome(scores=scores(study, names, self.chosen(study)))


def score(study: Study, step: Score, estimator: Any) -> pd.DataFrame:
    step.check(study)
    metrics = step.chosen(study) if estimator is None else step.metrics or ()
    table = scores(study, study.candidates, metrics) if metrics else by_feature(study.candidates)
    undefined = table[[METRICS[metric].outputs[0] for metric in metrics]].isna().to_numpy()
    reasons = {
        name: [why_undefined(study, name, metric) for metric, nan in zip(metrics, row) if nan]
        for name, row in zip(table.index, undefined)
    }
    if estimator is not None:
        fitted = model_scores(study, study.supported(study.candidates), estimator, None)
        table["model_score"] = fitted["model_score"]
        for name in table.index[table["model_score"].isna()]:
            reasons[name].append(fitted["reason"].get(name) or why_unsupported(study, name))
    table["reason"] = pd.Series(
        ["; ".join(dict.fromkeys(each)) or None for each in reasons.values()], table.index, object
    )
    return described(study, table)
