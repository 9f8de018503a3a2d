"""Steps that judge how much columns repeat one another, from the co-moments of every row."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..engine.dataset import Study
from ..engine.gram import LINEAR_STATISTICS
from ..errors import require
from ..stats.linear import collinearity
from ..stats.linear.collinearity import Whitened
from .base import Drop, Outcome, Step, by_feature
from .redundancy import Precedence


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
