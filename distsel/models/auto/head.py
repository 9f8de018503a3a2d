"""The head of the ranking: the columns that trees on the sample can use, by forward and backward steps."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...stats.serialising import Serialisable
from . import backward
from .binned import Binned
from .boosting import Learner, Model, Pair, null_model
from .forward import Admission, admit, related_features
from .interactions import find_pairs
from .problem import Problem
from .score_tests import GradientSums
from .splits import last_period, tuning_splits

MOST_ADMITTED = 48  # to the trees, in one round
MOST_FAVOURITES = 12
FEWEST_IN_POOL = 16
FEWEST_ROUNDS = 10
MARGIN = 0.001  # of the correlation between the prediction and the target

Gains = dict[int, float]  # by unit or feature, best first: the rise in the mean loss without it


@dataclass(frozen=True)
class Head(Serialisable):
    gains: Gains  # of the units that the trees are shown to need
    runners_up: Gains  # of the others that they were given
    pairs: list[Pair]
    rounds: int  # of boosting, that suit these rows
    model: Model
    null_loss: float
    margin: float  # a difference of the mean loss that does not matter
    alone: Admission  # with no model
    n_rows: float  # effective ones


def sums_of(problem: Problem, model: Model, data: Binned) -> GradientSums:
    is_later = data.part == last_period(problem, data)
    return GradientSums.empty(data.widths, model).add(problem.loss, model, data, is_later, range(data.n_features))


def merged(*rankings: Gains) -> Gains:
    """Each ranking keeps its order, in which a unit counts as much as the best after it."""
    enveloped = [zip(np.maximum.accumulate(list(each.values())[::-1])[::-1], each.items()) for each in rankings]
    gains: Gains = {}
    for _, (unit, gain) in heapq.merge(*enveloped, key=lambda entry: -entry[0]):
        gains.setdefault(unit, float(gain))
    return gains


def _favourites(learner: Learner, model: Model) -> list[int]:
    """The columns that further trees, free to use any, gain most from."""
    further = learner.fit(range(learner.data.n_features), model, rounds=30)
    if further is model:
        return []
    gains = further.forests[-1].gains
    return [feature for feature in np.argsort(-gains, kind="stable").tolist() if gains[feature] > 0]


def _forward(problem: Problem, data: Binned, learner: Learner, alone: Admission) -> tuple[Gains, Gains, list[Pair]]:
    """The columns that pass a test and others worth a try, each with its gain; and the pairs among the first."""
    tested = {feature: alone.gains[feature] for feature in [*problem.forced, *alone.admitted[:MOST_ADMITTED]]}
    pool = problem.members(problem.units(tested))
    model = learner.fit(pool)
    second = admit(problem, model, pool, sums_of(problem, model, data), data)
    tested |= {feature: second.gains[feature] for feature in second.admitted[:MOST_ADMITTED]}
    likeliest = np.argsort(alone.p_values, kind="stable")
    pairs = find_pairs(problem, model, data, likeliest[data.ordered[likeliest]])
    tested |= {feature: 0.0 for pair in pairs for feature in pair if feature not in tested}
    favourites = [feature for feature in _favourites(learner, model) if feature not in tested]
    related = related_features(alone.p_values, problem.effective_rows(data))[0]
    hopeful = [feature for feature in second.runners_up if related[feature] and feature not in tested]
    untested = [*favourites[:MOST_FAVOURITES], *hopeful[: max(FEWEST_IN_POOL - len(tested), 0)]]
    return tested, {feature: second.gains[feature] for feature in untested}, pairs


def _cut(order: Sequence[int], steps: Sequence[backward.Step], forced: Sequence[int]) -> tuple[Gains, Gains, int]:
    """The units that clearly help, the others that may, and the rounds of boosting that suit."""
    helps: dict[int, bool] = {}
    costs: Gains = {}
    for step in steps:
        helps.update(zip(step.units, step.helps))
        costs.update(zip(step.units, step.costs.tolist()))
    size = max((at + 1 for at, unit in enumerate(order) if helps[unit]), default=0)
    n_holding = sum(len(step.units) >= size for step in steps)
    # The first of two columns that matter together gains nothing until the second has come, so its best round counts.
    best = dict.fromkeys(forced, 0.0)
    for step in steps[n_holding - 1 :]:
        for unit, cost in itertools.compress(zip(step.units, step.costs.tolist()), step.helps):
            best[unit] = max(best.get(unit, 0), cost)
    gains = {unit: best[unit] for unit in order[: max(size, len(forced))] if unit in best}
    runners_up = {unit: costs[unit] for unit in order if unit not in gains and costs[unit] > 0}
    return gains, runners_up, max([FEWEST_ROUNDS, *(step.rounds for step in steps[:n_holding])])


def _mean_loss(problem: Problem, model: Model, data: Binned) -> float:
    losses = problem.loss.by_row(problem.loss.target(data), model.outputs(data), data)
    return max(float(np.average(losses, weights=data.weight)), 1e-300)


def _with_other_reading(head: Head, other: Head) -> Head:
    scaled = {unit: gain * head.null_loss / other.null_loss for unit, gain in other.gains.items()}
    either = np.minimum(2 * np.minimum(head.alone.p_values, other.alone.p_values), 1)
    return replace(
        head,
        gains=merged(head.gains, scaled),
        pairs=[*head.pairs, *other.pairs],
        alone=replace(head.alone, p_values=either),
    )


def find_head(problem: Problem, data: Binned) -> Head:
    null = null_model(problem.loss, data)
    alone = replace(admit(problem, null, [], sums_of(problem, null, data), data), terms={})
    null_loss = _mean_loss(problem, null, data)
    head = Head({}, {}, [], FEWEST_ROUNDS, null, null_loss, 0.0, alone, problem.effective_rows(data))
    learners = [problem.learner(*split) for split in tuning_splits(problem, data)]
    if not learners:
        return head
    first = learners[0]
    tested, untested, pairs = _forward(problem, data, first, alone)
    order, steps = backward.eliminate(problem, learners, tested | untested, list(tested), pairs)
    gains, runners_up, rounds = _cut(order, steps, problem.units(problem.forced))
    head = replace(head, gains=gains, runners_up=runners_up, pairs=pairs, rounds=rounds)
    if problem.other_reading:
        as_classes = replace(problem, loss=problem.other_reading, other_reading=None)
        head = _with_other_reading(head, find_head(as_classes, data))
    model = first.fit(problem.members(head.gains), pairs=head.pairs)
    explained = 1 - _mean_loss(problem, model, first.held_out) / _mean_loss(problem, first.null, first.held_out)
    # As R² is r², a change of r by the margin changes R² by twice r times that.
    return replace(head, model=model, margin=float(2 * MARGIN * np.sqrt(np.clip(explained, 0.01, 1)) * null_loss))
