"""The forward step: admit a batch of columns by greedy least squares on their step functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...stats.metrics.tails import corrected
from ...stats.serialising import Serialisable
from .binned import Binned
from .boosting import Model
from .problem import Problem
from .score_tests import GradientSums, Terms, damped, derivatives, fit_terms, tested_outputs

FALSE_DISCOVERIES = 0.02  # the share of the admitted columns that may be noise
FEWEST_CANDIDATES, MOST_CANDIDATES = 128, 1024
OVERLAP_CELLS = 10**7
FEWEST_OVERLAP_ROWS, MOST_OVERLAP_ROWS = 2000, 40_000
COLLINEAR = 1e-3
JOINTLY_TESTED = 16
TWINS = 0.95
RELATED = 0.05  # the false discovery rate of the columns that are taken to be related to the target
FEW_ROWS = 100  # effective ones, on which a correlation of 0.2 is missed as often as not
FAINT = 0.3  # the largest p-value of a column that is related only as one of many


@dataclass(frozen=True)
class Admission(Serialisable):
    admitted: list[int]  # best first
    runners_up: list[int]  # likewise
    gains: np.ndarray  # for every feature: the fall in the mean loss, after the model and those before it
    p_values: np.ndarray  # of each by itself, after the model
    joint_p_values: np.ndarray  # of the leading ones, each after all the others too; 1 for the rest
    twins: np.ndarray  # the pairs of features whose step functions are nearly the same, each way round
    terms: dict[int, np.ndarray]  # to add to the model, for its own features and the admitted


class Overlaps(NamedTuple):
    directions: np.ndarray  # each step function on some rows, at unit length
    within: np.ndarray  # the share of each one's variance that lies within queries
    design_effects: np.ndarray  # by how much groups, or stretches of time, inflate each chi-square
    n_rows: int


def _design_effect(data: Binned, scores: np.ndarray, n_rows: int) -> float:
    """Kish's 1 + (m - 1) ρ, where ρ is what the sample's groups show beyond chance, and m is their size in full."""
    scores -= scores.mean()
    assert data.group is not None
    totals = np.bincount(data.group, scores)[np.bincount(data.group) > 0]
    excess = totals @ totals / (scores @ scores + 1e-300) - 1
    return 1 + excess * n_rows / len(data) if excess > 2 * np.sqrt(2 / len(totals)) else 1.0


def overlaps(problem: Problem, model: Model, terms: Terms, features: np.ndarray, data: Binned, n_rows: int) -> Overlaps:
    """`data` is a sample of the `n_rows` behind the terms."""
    most = OVERLAP_CELLS // (len(features) * len(terms.tables[0]))
    data = problem.thinned(data, int(np.clip(most, FEWEST_OVERLAP_ROWS, MOST_OVERLAP_ROWS)))
    gradient, curvature = derivatives(problem.loss, model, data)
    roots = np.sqrt(curvature)
    directions = np.empty((len(features), *roots.shape), np.float32)
    within, design_effects = np.ones((2, len(features)))
    for at, feature in enumerate(features.tolist()):
        steps = terms.tables[feature].take(data[feature], axis=1)
        if problem.is_ranking:  # what a query's rows share cannot order them
            whole = (curvature * steps**2).sum()
            steps -= data.group_totals(curvature * steps) / (data.group_totals(curvature) + 1e-30)
            within[at] = max((curvature * steps**2).sum() / (whole + 1e-30), 0.02)
        elif data.group is not None:
            design_effects[at] = _design_effect(data, (steps * gradient).sum(axis=0).astype(float), n_rows)
        directions[at] = steps * roots
    squares = (roots**2).sum(axis=1, keepdims=True) + 1e-30
    for each in directions:
        each -= roots * ((each * roots).sum(axis=1, keepdims=True) / squares)
    flat = directions.reshape(len(features), -1)
    norms = np.sqrt(np.einsum("ij,ij->i", flat, flat))
    # A column that is constant on these rows overlaps nothing, whatever rounding leaves of it.
    largest = np.array([np.abs(terms.tables[feature]).max() for feature in features.tolist()])
    flat *= np.where(norms > 1e-5 * largest * np.sqrt(squares.sum()), 1 / (norms + 1e-30), 0)[:, None]
    return Overlaps(flat, within, design_effects, len(data))


class _Sweep:
    """Partial scores and variances, as one direction after another is projected out (a pivoted Cholesky)."""

    def __init__(self, correlations: np.ndarray, scores: np.ndarray, n_rows: float) -> None:
        self._correlations, self._n_rows = correlations, n_rows
        self._factor = np.zeros_like(correlations)
        self._scores, self._left = scores.copy(), np.ones(len(scores))
        self._swept: list[float] = []
        self.order: list[int] = []

    @property
    def chi2(self) -> np.ndarray:
        """Overlaps that were sampled add noise, in proportion to what has been swept."""
        noise = 1 + np.dot(self._swept, self._swept) / self._n_rows
        return np.where(self._left > COLLINEAR, self._scores**2 / np.maximum(self._left, COLLINEAR), 0) / noise

    def take(self, at: int) -> None:
        if self._left[at] <= COLLINEAR:
            return
        done, root = len(self.order), np.sqrt(self._left[at])
        column = (self._correlations[at] - self._factor[:done, at] @ self._factor[:done]) / root
        self._factor[done] = column
        self._swept.append(self._scores[at] / root)
        self._scores -= column * self._swept[-1]
        self._left -= column**2
        self.order.append(at)

    def chi2_given_the_others(self, count: int) -> np.ndarray:
        """Of each of the first directions that were taken."""
        inverse = linalg.solve_triangular(self._factor[:count, self.order[:count]], np.eye(count))
        return (inverse @ self._swept[:count]) ** 2 / (inverse**2).sum(axis=1)

    def coefficients(self) -> np.ndarray:
        done = len(self.order)
        return linalg.solve_triangular(self._factor[:done, self.order], self._swept) if done else np.zeros(0)


def admit(problem: Problem, model: Model, held: Sequence[int], sums: GradientSums, data: Binned) -> Admission:
    """Those of the other features that improve a model of `held`. `data` is a sample of the rows that were summed."""
    terms = fit_terms(sums, data, held, problem.loss.log_link)
    order = np.argsort(-(terms.chi2 / terms.inflation - terms.dof) / np.sqrt(terms.dof), kind="stable")
    others = order[~np.isin(order, held)]
    n_hopeful = np.count_nonzero(terms.p_values(terms.chi2 / terms.inflation)[others] < 0.05)
    features = np.concatenate([held, others[: np.clip(n_hopeful, FEWEST_CANDIDATES, MOST_CANDIDATES)]]).astype(int)
    found = overlaps(problem, model, terms, features, data, sums.n_rows)
    within, effects = np.ones(data.n_features), np.full(data.n_features, found.design_effects.max(initial=1))
    within[features], effects[features] = found.within, found.design_effects
    effects *= terms.inflation
    chi2, units = terms.chi2 / within, terms.unit / sums.weight
    chance = terms.dof * effects  # the chi-square that noise gives
    gains = np.maximum(chi2 - chance, 0) * units

    correlations = (found.directions @ found.directions.T).astype(float)
    np.fill_diagonal(correlations, 1)
    sampled = found.n_rows < sums.n_rows
    sweep = _Sweep(correlations, np.sqrt(chi2[features]), found.n_rows if sampled else np.inf)
    for at in range(len(held)):
        sweep.take(at)
    mean, waiting = chance[features], np.arange(len(features)) >= len(held)
    spread = np.sqrt(2 * terms.dof[features]) * effects[features]

    def take_best(among: np.ndarray) -> int:
        """By a lower bound of the gain or, if none is above 0, by how far the chi-square lies above chance."""
        excess = sweep.chi2 - mean
        merit = np.where(excess > spread, (excess - spread) * units[features], excess / spread - 1)
        at = int(np.where(among, merit, -np.inf).argmax())
        gains[features[at]] = max(excess[at], 0) * units[features[at]]
        sweep.take(at)
        waiting[at] = False
        return int(features[at])

    admitted: list[int] = []
    while True:
        level = FALSE_DISCOVERIES * (len(admitted) + 1) / max(len(others), 1)  # as Benjamini and Hochberg step up
        clear = waiting & terms.lasts[features] & (terms.p_values(sweep.chi2 / effects[features], features) < level)
        if not clear.any():
            break
        admitted.append(take_best(clear))
    # Each term is shrunk by its share of noise (James and Stein).
    factors = np.maximum(1 - chance / (chi2 + 1e-30), 0) * terms.lasts / (np.sqrt(chi2) * within + 1e-30)
    swept = features[sweep.order]
    steps = _scaled(model, terms, swept, sweep.coefficients() * factors[swept])
    steps = {feature: damped(table) for feature, table in steps.items()} if problem.loss.log_link else steps
    runners_up = [take_best(waiting) for _ in range(min(waiting.sum(), FEWEST_CANDIDATES))]
    gains[features[waiting]] = (np.maximum(sweep.chi2 - mean, 0) * units[features])[waiting]
    joint, leading = np.ones(data.n_features), features[sweep.order[: len(swept) + JOINTLY_TESTED]]
    if len(leading):
        joint[leading] = terms.p_values(sweep.chi2_given_the_others(len(leading)) / effects[leading], leading)
    twins = features[np.argwhere(np.abs(correlations) > TWINS)]
    return Admission(admitted, runners_up, gains, terms.p_values(chi2 / effects), joint, twins, steps)


def _scaled(model: Model, terms: Terms, features: np.ndarray, factors: np.ndarray) -> dict[int, np.ndarray]:
    """The terms of these features, for all the model's outputs."""
    steps = {}
    for feature, factor in zip(features.tolist(), factors):
        if factor:
            steps[feature] = np.zeros((len(model.start), terms.tables[feature].shape[1]), np.float32)
            steps[feature][tested_outputs(model)] = factor * terms.tables[feature]
    return steps


def related_features(p_values: np.ndarray, n_rows: float, rate: float = RELATED) -> tuple[np.ndarray, bool]:
    """The significant columns, and whether faint ones count too.

    They do if the other p-values still crowd toward 0 (Kolmogorov's test). A handful of rows can rule out none.
    """
    if n_rows < FEW_ROWS:
        return np.ones(len(p_values), bool), True
    related = corrected(p_values, "fdr_bh") < rate
    others = np.sort(p_values[~related])
    excess = np.arange(1, len(others) + 1) / max(len(others), 1) - others
    if excess[others <= FAINT].max(initial=0) > max(2 / np.sqrt(len(others) + 1), 0.05):
        return p_values <= FAINT, True
    return related, False
