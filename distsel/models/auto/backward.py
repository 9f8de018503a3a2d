"""The backward step: remove the columns without which the held-out loss rises least.

A column is not shuffled outright, which would credit it with what its near-copies also know. It is redrawn from
what the others say of it, and half the rise in loss is then what a refit without it would lose (conditional
permutation importance).
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ...stats.metrics.binning import BINS
from ...stats.sampling import generator
from . import trees
from .binned import standard_error
from .boosting import Learner, Model, Pair
from .losses import Pairwise
from .problem import Problem

CLEAR = 2.0  # standard errors; one will do for a column that has passed a test of its own
SHIFTED = 1.3  # a column's variance given the others has grown this much, so its cost is out of date
SMALL_SAMPLE = 4000  # held-out rows, below which each is redrawn several times


class Step(NamedTuple):
    """One round of the elimination."""

    units: list[int]
    costs: np.ndarray  # the rise in the mean loss without each
    helps: np.ndarray  # whether that is clear
    rounds: int


def _normal_scores(bins: np.ndarray) -> np.ndarray:
    """By bin."""
    sizes = np.bincount(bins, minlength=BINS)
    return special.ndtri(((np.cumsum(sizes) - sizes / 2) / len(bins)).clip(1e-6, 1 - 1e-6)).astype(np.float32)


class _Redrawer:
    """The held-out rows of one split, under a Gaussian copula of the pool's columns."""

    GRID = 512

    def __init__(self, learner: Learner, pool: Sequence[int]) -> None:
        self.learner = learner
        self.place = {feature: place for place, feature in enumerate(pool)}
        self.held_out = learner.held_out
        bins = [learner.bins(feature) for feature in pool]
        by_bin = [_normal_scores(own) for own in bins]
        self.bins = np.array([own[learner.n_train :] for own in bins])
        self.scores = np.array([table.take(own) for table, own in zip(by_bin, self.bins)])
        some = np.array([table.take(own[:: len(own) // 20_000 + 1]) for table, own in zip(by_bin, bins)])
        self.covariance = np.atleast_2d(np.cov(some))
        self.covariance += np.diag(1e-4 * self.covariance.diagonal() + 1e-9)
        grid = np.linspace(-5, 5, self.GRID)
        self.nearest = []  # the bin for each point of the grid
        for table, own in zip(by_bin, bins):
            used = np.flatnonzero(np.bincount(own))
            self.nearest.append(used[np.searchsorted((table[used][1:] + table[used][:-1]) / 2, grid)].astype(np.uint8))
        random = generator("redrawing", learner.seed)
        n_draws = int(np.clip(SMALL_SAMPLE // len(self.held_out), 1, 4))
        self.donors = np.concatenate([self._donors(random) for _ in range(n_draws)])

    def _donors(self, random: np.random.Generator) -> np.ndarray:
        rows, weight = self.held_out, self.held_out.weight
        if isinstance(self.learner.loss, Pairwise):  # what a query's rows share, they must still share
            return rows.moved(random.permutation(len(rows.group_starts)))
        return random.choice(len(weight), len(weight), p=weight / weight.sum())

    def costs(self, model: Model, units: Sequence[Sequence[int]]) -> np.ndarray:
        """Units × independent rows: the rise in the loss."""
        n_rows, learner = len(self.held_out), self.learner
        if not model.forests:
            return np.zeros((len(units), len(self.held_out.independent_sums(self.held_out.weight))))
        [forest] = model.forests
        places = [self.place[feature] for feature in forest.features.tolist()]
        n_draws = len(self.donors) // n_rows
        x, precision = np.tile(self.bins[places], n_draws), np.linalg.inv(self.covariance[np.ix_(places, places)])
        outputs = model.outputs(self.held_out, lambda feature: self.bins[self.place[feature]])
        gradient, curvature = learner.loss.derivatives(learner.y[:, learner.n_train :], outputs, self.held_out)
        whitened = precision.astype(np.float32) @ self.scores[places]
        costs = []
        for unit in units:
            own = np.searchsorted(forest.features, unit)
            using = np.isin(forest.splits[:, :, 0], own).any(axis=1)
            splits, values = forest.splits[using], forest.values[using]
            changes = np.zeros((len(outputs), x.shape[1]), np.float32)
            trees.add_trees(x, splits, -values, changes)
            residuals = np.linalg.inv(precision[np.ix_(own, own)]).astype(np.float32) @ whitened[own]
            before = x[own]
            for at, residual in zip(own, residuals):
                redrawn = np.tile(self.scores[places[at]] - residual, n_draws) + residual.take(self.donors)
                points = ((redrawn + 5) * ((self.GRID - 1) / 10) + 0.5).astype(np.int32)
                x[at] = self.nearest[places[at]].take(points, mode="clip")
            trees.add_trees(x, splits, values, changes)
            x[own] = before
            by_draw = changes.reshape(len(outputs), n_draws, n_rows)
            rises = (by_draw * (gradient[:, None] + curvature[:, None] * by_draw / 4)).sum(axis=0).mean(axis=0)
            costs.append(self.held_out.independent_sums(rises * self.held_out.weight))
        return np.array(costs)


def _batch(step: Step, members: Sequence[Sequence[int]], covariance: np.ndarray, forced: Sequence[int]) -> list[int]:
    """The cheapest fifth, or up to half if none of those clearly helps. Two that cover each other never go together."""
    order = np.lexsort((-np.arange(len(step.units)), step.costs))
    free = [at for at in order if step.units[at] not in forced]
    n_unclear = int(np.argmax(np.append(step.helps[free], True)))
    count = max(min(n_unclear, len(free) // 2), round(len(free) / 5), 1)
    precision = np.linalg.inv(covariance)
    at_first = precision.diagonal().copy()
    removed: list[int] = []
    for at in free[:count]:
        own = members[at]
        if not removed or (at_first[own] < SHIFTED * precision.diagonal()[own]).all():
            removed.append(step.units[at])
            precision = precision - precision[:, own] @ np.linalg.solve(precision[np.ix_(own, own)], precision[own])
    return removed


def _shared(costs: np.ndarray, alone: np.ndarray, units: list[int], pairs: Collection[frozenset[int]]) -> np.ndarray:
    """Either column of a pair costs all that the two add together, but that takes two places, so each gets half."""
    costs = costs.copy()
    for places in sorted(sorted(map(units.index, pair)) for pair in pairs if len(pair) == 2 and pair <= set(units)):
        costs[places] -= max((costs - alone)[places].min(), 0) / 2
    return costs


def eliminate(
    problem: Problem,
    learners: Sequence[Learner],
    pool: Mapping[int, float],
    tested: Sequence[int],
    pairs: Sequence[Pair],
) -> tuple[list[int], list[Step]]:
    """The pool's units, best first, and the rounds from the largest to the smallest.

    `pool` has the gain that the forward step found for each feature. That saw more rows and has less noise, so it
    stands as the cost unless the held-out rows contradict it.
    """
    units, forced = problem.units(pool), problem.units(problem.forced)
    if not units:
        return [], []
    redrawers = [_Redrawer(learner, problem.members(units)) for learner in learners]
    weight = sum(each.held_out.weight.sum() for each in redrawers)
    expected = np.bincount(problem.unit_of[list(pool)], list(pool.values()), len(problem.unit_of))
    unit_pairs = {frozenset(problem.units(pair)) for pair in pairs}
    removed: list[int] = []
    steps: list[Step] = []
    while units:
        features, members = problem.members(units), [problem.members([unit]) for unit in units]
        models = [learner.fit(features, pairs=pairs) for learner in learners]
        costs = np.hstack([each.costs(model, members) for each, model in zip(redrawers, models)]) / weight
        rounds = round(np.mean([sum(len(forest.splits) for forest in model.forests) for model in models]))
        means, errors = costs.sum(axis=1), np.array(list(map(standard_error, costs)))
        helps = means > errors * np.where(np.isin(units, problem.units(tested)), 1, CLEAR)
        likely = expected[units].clip(means - CLEAR * errors, means + CLEAR * errors)
        steps.append(Step(units, _shared(likely, expected[units], units, unit_pairs), helps, rounds))
        places = [redrawers[0].place[feature] for feature in features]
        positions = [np.searchsorted(features, own).tolist() for own in members]
        batch = _batch(steps[-1], positions, redrawers[0].covariance[np.ix_(places, places)], forced)
        if not batch:
            break
        removed += batch
        units = [unit for unit in units if unit not in batch]
    return [*units, *reversed(removed)], steps
