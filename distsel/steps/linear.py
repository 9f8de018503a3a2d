"""Steps that judge how much columns repeat one another, from the co-moments of every row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..stats.linear import collinearity
from ..stats.linear.collinearity import Whitened
from .answers import Answers, Description
from .base import Drop, Outcome, Step, by_feature
from .redundancy import Precedence
from .requests import CoMoments, Request, Statistics


def whitened(answers: Answers) -> Whitened:
    gram = answers.require_gram()
    return Whitened.of(gram.of_all_rows(), gram.owner, len(answers.statistics))


@dataclass(frozen=True)
class DropCollinear(Step):
    """Drop the column with the highest variance inflation factor until none is above `max_vif`.

    Parameters
    ----------
    max_vif : float, default 10.0

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> len(ds.select(frame, recipe=[ds.DropCollinear()]).selected)  # price is a sum of two others
    3
    """

    max_vif: float = 10.0

    def __post_init__(self) -> None:
        self.require_range("max_vif", 1, math.inf)

    def requests(self, data: Description) -> Sequence[Request]:
        return [CoMoments(), Precedence.request(data)]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        data, first = whitened(answers), Precedence(answers)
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
    """Keep `k` columns, each in turn the one with the highest F statistic over its mean |r| with those before it.

    Parameters
    ----------
    k : int

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.MRMR(2)]).selected
    ['rooms', 'area']
    """

    k: int

    def __post_init__(self) -> None:
        self.require_count("k")

    def check(self, data: Description) -> None:
        data.require_target()

    def requests(self, data: Description) -> Sequence[Request]:
        return [CoMoments(), Statistics("test")]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        relevance = answers.statistics["statistic_per_dof"].to_numpy(float)
        forced = np.isin(names, list(answers.keep))
        n_rows = answers.target.weights.sum() / answers.data.setting.row_weight
        chosen = collinearity.mrmr(whitened(answers), relevance, forced, self.k, n_rows)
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
