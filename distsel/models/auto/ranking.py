"""One nested ranking of all columns: the head, merged with the columns that only sums over every row can see."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...stats.serialising import Serialisable
from .binned import Binned
from .boosting import Model
from .forward import RELATED, Admission, admit, related_features
from .head import Head, find_head, merged, sums_of
from .problem import Problem
from .score_tests import GradientSums

FEWEST_UNRELATED = 0.2  # the share of the columns that is assumed to be, at least
NEGLIGIBLE = 1 / 40  # of the margin, for one column
FORWARD_STEPS = 2


@dataclass(frozen=True)
class Ranking(Serialisable):
    head: Head
    units: list[int]  # all of them, best first
    gains: np.ndarray  # by unit
    n_needed: int  # the first so many are shown to add something that matters
    n_related: int  # and up to here they are related to the target, and no near-copy of one before
    related: np.ndarray  # by feature, whether it is so by itself
    is_diffuse: bool  # whether many columns are related too faintly to show it singly
    least_p: float  # of any column, on the sample or on every row
    terms: dict[int, np.ndarray]


def extend(problem: Problem, data: Binned, head: Head, earlier: Sequence[Admission], sums: GradientSums) -> Admission:
    """One more forward step, from the sums under `extended_model`."""
    held = [*problem.members(head.gains), *(feature for each in earlier for feature in each.admitted)]
    return admit(problem, extended_model(head, earlier), held, sums, data)


def extended_model(head: Head, admissions: Sequence[Admission]) -> Model:
    model = head.model
    for admission in admissions:
        model = model.with_terms(admission.terms)
    return model


def _admits_more(head: Head, admission: Admission) -> bool:
    return bool((admission.gains[admission.admitted] > NEGLIGIBLE * head.margin).any())


def _assemble(problem: Problem, head: Head, admissions: Sequence[Admission]) -> Ranking:
    last, n_features = admissions[-1], len(problem.unit_of)
    by_feature = last.gains.copy()
    for each in admissions:
        by_feature[each.admitted] = each.gains[each.admitted]
    gains = np.bincount(problem.unit_of, by_feature, n_features)
    tails = [{unit: gains[unit] for unit in problem.units(each.admitted)} for each in admissions]
    forced = problem.units(problem.forced)
    shown = dict.fromkeys(forced, 0.0) | merged(head.gains, *tails)
    gains[list(shown)] = list(shown.values())
    units = list(shown)

    # Rows enough will show any gain. Columns that are negligible, each and all together, are not needed.
    n_needed, spared = len(units), 0.0
    while n_needed > len(forced) and (gain := gains[units[n_needed - 1]]) < NEGLIGIBLE * head.margin:
        spared += gain
        if spared > head.margin / 2:
            break
        n_needed -= 1

    related, is_diffuse = related_features(head.alone.p_values, head.n_rows)
    is_linked = related.copy()
    # Some show only beside the others. The fewer are left, the likelier that is (Benjamini, Krieger and Yekutieli).
    rate = RELATED / max(1 - related.mean(), FEWEST_UNRELATED)
    related[~related] = related_features(last.joint_p_values[~related], head.n_rows, rate)[0]
    runners_up = merged(head.runners_up, {unit: gains[unit] for unit in problem.units(last.runners_up)})
    alone = np.lexsort((-head.alone.gains, head.alone.p_values)).tolist()
    # Among many faint columns, a gain beside the others is mostly chance, and overlapping ones average noise out.
    rest = alone if is_diffuse else [*runners_up, *alone]
    related[problem.unit_of[related]] = True
    twins = head.alone.twins
    is_covered = np.zeros(n_features, bool)
    is_covered[twins[np.isin(twins[:, 0], problem.members(units)), 1]] = True
    for feature in dict.fromkeys(rest):  # there is no doubt about a near-copy that has shown no gain
        if related[feature] and not is_covered[feature]:
            units.append(feature)
            is_covered[twins[twins[:, 0] == feature, 1]] = True
    units = problem.units(units)
    n_related = len(units)
    units = problem.units([*units, *rest])
    least_p = float(min(head.alone.p_values.min(), 2 * admissions[0].p_values.min()))
    terms = extended_model(head, admissions).terms
    return Ranking(head, units, gains, n_needed, n_related, is_linked, is_diffuse, least_p, terms)


def rank_forward(problem: Problem, head: Head, step: Callable[[Sequence[Admission]], Admission]) -> Ranking:
    """`step` makes a forward step after the earlier ones."""
    admissions = [step([])]
    while len(admissions) < FORWARD_STEPS and _admits_more(head, admissions[-1]):
        admissions.append(step(tuple(admissions)))
    return _assemble(problem, head, admissions)


def rank_in_memory(problem: Problem, data: Binned) -> Ranking:
    head = find_head(problem, data)

    def step(earlier: Sequence[Admission]) -> Admission:
        return extend(problem, data, head, earlier, sums_of(problem, extended_model(head, earlier), data))

    return rank_forward(problem, head, step)
