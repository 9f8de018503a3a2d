"""How many of the ranked columns to keep: the models of each size, and one rule that compares their losses."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from .binned import Binned, standard_error
from .boosting import Model
from .forward import FEW_ROWS
from .problem import Problem
from .ranking import Ranking
from .splits import Split

EVERY_SIZE = 10
GROWTH = 1.25
FURTHER_ROUNDS = 30
TO_SHRINK, TO_GROW = 2.0, 3.0  # standard errors; growing is tried at several sizes, and lets noise in


def sizes_to_try(ranking: Ranking, k: int | None, n_forced: int, is_ample: bool) -> list[int]:
    """Every small size, then a quarter more each time; and past those that are needed, ever fewer."""
    n_units, sizes = len(ranking.units), {0, ranking.n_needed, ranking.n_related, n_forced, k or 0}
    size = 1
    while size < n_units:
        sizes.add(size)
        growth = GROWTH if size < ranking.n_needed else (2 if is_ample else 1.3) if size < ranking.n_related else 4
        size = size + 1 if size < min(EVERY_SIZE, ranking.n_related) else int(np.ceil(size * growth))
    return sorted({min(size, n_units) for size in [*sizes, n_units]})


def most_sizes(n_units: int) -> int:
    """About how many `sizes_to_try` gives if every column is needed."""
    return min(n_units + 1, EVERY_SIZE + 2 + math.ceil(math.log(max(n_units / EVERY_SIZE, 1), GROWTH)))


def refitted_models(problem: Problem, ranking: Ranking, train: Binned, sizes: Iterable[int]) -> dict[int, Model]:
    """Where rows are scarce: new trees for each size, on all of these rows."""
    learner, head = problem.learner(train), ranking.head
    return {
        size: learner.fit(problem.members(ranking.units[:size]), pairs=head.pairs, rounds=head.rounds) for size in sizes
    }


def extended_models(problem: Problem, ranking: Ranking, split: Split, sizes: Iterable[int]) -> dict[int, Model]:
    """Where rows are ample: trees for the head, terms for the columns that only every row could show.

    From the needed size on, models differ only by some further trees, so chance adds little to their differences.
    """
    learner, head = problem.learner(*split), ranking.head
    models = {}
    for size in sizes:
        units = ranking.units[:size]
        features, in_trees = problem.members(units), [unit for unit in units if unit in head.gains]
        if len(in_trees) == len(head.gains):
            model, with_terms = head.model, features
        else:
            model = learner.fit(problem.members(in_trees), pairs=head.pairs)
            with_terms = problem.members(set(units).difference(in_trees))
        model = model.with_terms(
            {feature: ranking.terms[feature] for feature in with_terms if feature in ranking.terms}
        )
        further = len(in_trees) == len(head.gains) or len(in_trees) < size
        models[size] = learner.fit(features, model, rounds=FURTHER_ROUNDS) if further else model
    return models


def first_guess(ranking: Ranking, is_ample: bool) -> int:
    """What tests have shown to be needed or, where rows are too scarce for that, all that is related to the target."""
    return ranking.n_needed if is_ample else ranking.n_related


def choose_size(ranking: Ranking, losses: Mapping[int, np.ndarray], weight: float, is_ample: bool) -> int:
    """Move from a first guess only as far as paired differences of the loss show it to be right.

    A larger set must be shown to be better. A smaller one must be shown to lose less than the margin against the
    best so far (tests of non-inferiority, in a fixed sequence).
    What is shown to be needed always stays.
    """

    def excess(size: int, other: int, errors: float) -> float:
        """An upper bound of how much more the first set loses."""
        differences = losses[size] - losses[other]
        return float(differences.sum() + errors * standard_error(differences)) / weight

    best = chosen = first_guess(ranking, is_ample)
    sizes = sorted(losses)
    for size in sizes:
        if size > best and excess(size, best, TO_GROW) < -ranking.head.margin / 2:
            best = chosen = size
    smaller = [size for size in sizes if ranking.n_needed <= size < chosen and ranking.head.n_rows >= FEW_ROWS]
    for size in reversed(smaller):
        if excess(size, best, TO_SHRINK) > ranking.head.margin:
            break
        chosen = size
        best = min(best, size, key=lambda each: losses[each].sum())
    return chosen
