"""Signs that held-out scores flatter: a target that drifts along the file, and columns that give it away."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...stats.metrics.classical import anova
from ...stats.ranks import midranks, rank_correlation
from ...stats.serialising import Serialisable
from ..scoring import auc_of
from .binned import Binned
from .problem import Problem
from .ranking import Ranking
from .splits import Split, held_out_splits

MOST_ROWS = 30_000
MOST_LEADING = 30
STRETCHES = 10
PAST_SHARE = 0.7
PERFECT = 0.993  # an association: 2 × AUC - 1, or a rank correlation
PROMISING = 0.9
DOMINANT = 3.5  # times the gain of the next column


@dataclass(frozen=True)
class Diagnosis(Serialisable):
    shuffled: float = np.nan  # the association of a model of the leading columns, on held-out rows
    forward: float = np.nan  # the same, from the first rows to the last
    chance: float = np.nan  # its standard deviation on noise
    stretch_log_p: float = 0.0  # of the target being the same along the file
    stretch_effect: float = 0.0
    top: int = 0  # the strongest unit
    without_top: float = np.nan  # if that dominates
    perfect: Sequence[int] = ()  # up to three units that predict almost perfectly


def _association(problem: Problem, split: Split, units: Sequence[int], ranking: Ranking) -> float:
    if min(np.ptp(side.y) if len(side) else 0 for side in split) == 0:
        return np.nan
    model = problem.learner(*split).fit(problem.members(units), pairs=ranking.head.pairs)
    rows = split.held_out
    predictions = problem.loss.predictions(model.outputs(rows))
    if predictions.ndim > 1:
        return 2 * auc_of(rows.y, predictions, getattr(problem.loss, "classes", [0, 1]), rows.weight) - 1
    return rank_correlation(predictions, rows.y)


def _perfect(problem: Problem, splits: Sequence[Split], leading: list[int], ranking: Ranking) -> Sequence[int]:
    """Columns that leak only together can rank below honest ones, so any three of the first five are tried."""
    for units in dict.fromkeys([*(tuple(leading[:size]) for size in (1, 2, 3)), *itertools.combinations(leading, 3)]):
        associations = (_association(problem, split, units, ranking) for split in splits)
        if all(each >= PERFECT for each in associations):
            return units
    return ()


def _with_drift(found: Diagnosis, problem: Problem, data: Binned, leading: list[int], ranking: Ranking) -> Diagnosis:
    """Rows that are simply sorted by the target do not drift."""
    steps, strata = np.diff(data.y), problem.loss.strata(data)
    if problem.in_time or strata is None or (steps >= 0).all() or (steps <= 0).all():
        return found
    is_classes = problem.loss.name == "log"
    if is_classes and np.count_nonzero(steps) <= strata.max():
        return found
    stretch = np.arange(len(data)) * STRETCHES // len(data)
    sizes, tests = np.bincount(stretch), []
    commonest = np.argsort(-np.bincount(strata), kind="stable")[:8]
    for outcome in strata == commonest[:, None] if is_classes else [midranks(data.y)]:
        means = np.bincount(stretch, outcome) / sizes
        tests.append(anova(sizes, means, ((outcome - means[stretch]) ** 2).sum()))
    test = min(tests, key=lambda each: each.log_p)
    past, future = map(data.take, np.split(np.arange(len(data)), [int(PAST_SHARE * len(data))]))
    return replace(
        found,
        forward=_association(problem, Split(past, future), leading, ranking),
        chance=float(np.sqrt(2 / max(problem.effective_rows(future), 1))),
        stretch_log_p=test.log_p / problem.design_effect,
        stretch_effect=test.effect_size,
    )


def diagnose(problem: Problem, data: Binned, ranking: Ranking) -> Diagnosis:
    data = problem.thinned(data, MOST_ROWS)
    splits = held_out_splits(problem, data)
    if not splits:
        return Diagnosis()
    needed = ranking.units[: max(ranking.n_needed, 5)]
    leading = sorted(needed, key=lambda unit: -ranking.gains[unit])[:MOST_LEADING]  # `keep` comes first in a ranking
    found = Diagnosis(top=leading[0], shuffled=_association(problem, splits[0], leading, ranking))
    gains = ranking.gains[leading]
    if len(leading) > 1 and gains[0] > DOMINANT * gains[1]:
        found = replace(found, without_top=_association(problem, splits[0], leading[1:], ranking))
    if found.shuffled >= PROMISING:
        found = replace(found, perfect=_perfect(problem, splits, leading[:5], ranking))
    return _with_drift(found, problem, data, leading, ranking)
