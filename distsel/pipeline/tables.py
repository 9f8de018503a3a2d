"""The calls that describe and score columns without choosing any."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..engine import pairwise
from ..engine.dataset import Dataset
from ..errors import require
from ..stats.linear.collinearity import variance_inflation
from ..stats.metrics.registry import metric_named
from ..steps.answers import Answers
from ..steps.base import by_feature
from ..steps.filters import duplicates
from ..steps.learning import fits_for, model_scores
from ..steps.linear import whitened
from ..steps.requests import CoMoments, Request, Statistics
from ..steps.scores import Score, scores, why_undefined
from .passes import Passes, describe, supported

PROFILE = ["n_missing", "missing_rate", "mean", "variance", "min", "max", "n_distinct", "top_share"]


def why_unsupported(dataset: Dataset, name: str) -> str:
    return (
        f"its type, {dataset.context.catalog.fields[name].type}, cannot be scored; turn it into numbers or text first"
    )


def answered(passes: Passes, requests: Sequence[Request], names: Sequence[str]) -> Answers:
    """For a call that is no recipe: a pass for each request, and no scan unless one needs it."""
    if any(isinstance(request, Statistics | CoMoments) for request in requests):
        passes.scan(requests, names)
    for request in requests:
        if not isinstance(request, Statistics):
            passes.make(request, names)
    return passes.answers(requests, names)


def with_attributes(passes: Passes, table: pd.DataFrame) -> pd.DataFrame:
    passes.report_rescans()
    table.attrs.update(exact=passes.exact, n_rows=passes.dataset.n_rows, warnings=list(passes.warnings))
    if target := passes.dataset.context.target:
        table.attrs.update(task=target.task, positive=target.positive, n_without_target=target.n_missing)
    return table


def profile(dataset: Dataset) -> pd.DataFrame:
    passes, names = Passes(dataset), supported(dataset, dataset.candidates)
    answers = answered(passes, [Statistics(["moments", "distinct", "fingerprint"])], names)
    table = passes.table(dataset.candidates).reindex(columns=[*PROFILE, "n_infinite"])
    table.insert(0, "kind", list(map(answers.data.kind, table.index)))
    copies = duplicates(answers.data, answers.statistics["fingerprint"]) if names else {}
    table.insert(len(PROFILE) + 1, "duplicate_of", pd.Series(map(copies.get, table.index), table.index, object))
    return with_attributes(passes, table)


def correlation(dataset: Dataset) -> pd.DataFrame:
    names = pd.Index(describe(dataset, dataset.candidates).numbers, name="feature", dtype=str)
    table = pd.DataFrame(pairwise.correlation(dataset, list(names)), names, names.rename(None), copy=False)
    return with_attributes(Passes(dataset), table)


def vif(dataset: Dataset) -> pd.Series:
    fields = dataset.context.catalog.fields
    names = [name for name in supported(dataset, dataset.candidates) if fields[name].kind != "datetime"]
    require(names, "No numeric, boolean or categorical column is left; check columns and exclude.")
    passes = Passes(dataset)
    factors = variance_inflation(whitened(answered(passes, [CoMoments()], names)))
    return with_attributes(passes, by_feature(names, vif=factors))["vif"]


def score(dataset: Dataset, step: Score, estimator: Any) -> pd.DataFrame:
    passes, names = Passes(dataset), supported(dataset, dataset.candidates)
    data = describe(dataset, names)
    step.check(data)
    metrics = step.chosen(data) if estimator is None else step.metrics or ()
    requests: list[Request] = [Statistics(metrics)] if metrics else []
    if estimator is not None:
        requests.append(fits_for(data, estimator))
    answers = answered(passes, requests, names)
    table = scores(answers, metrics)
    reasons: dict[str, list[str]] = {name: [] for name in names}
    for metric in metrics:
        for name in table.index[table[metric_named(metric).outputs[0]].isna()]:
            reasons[name].append(why_undefined(answers, name, metric))
    if estimator is not None:
        fitted = model_scores(answers, estimator, None)
        table["model_score"] = fitted["model_score"]
        for name, failure in fitted["reason"].dropna().items():
            reasons[name].append(failure)
    table = table.reindex(pd.Index(dataset.candidates, name="feature", dtype=str))
    said = [
        "; ".join(reasons[name]) or None if name in reasons else why_unsupported(dataset, name) for name in table.index
    ]
    table["reason"] = pd.Series(said, table.index, object)
    return with_attributes(passes, table)
