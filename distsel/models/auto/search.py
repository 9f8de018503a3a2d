"""The stages of the search, each a function of the sample, so that the engine can run them as tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...stats.serialising import Serialisable
from ..scoring import Scorer
from . import sizing
from .binned import Binned, standard_error
from .boosting import Model, null_model
from .diagnostics import Diagnosis
from .evidence import Judge, interval, jackknife_error
from .forward import overlaps
from .head import sums_of
from .problem import Problem
from .ranking import Ranking, rank_in_memory
from .score_tests import fit_terms
from .splits import AMPLE, UNUSED, Split, held_out_splits, reserved_part, tuning_splits

SIGNAL_Z = 3.5
SIGNAL_P = 0.005  # for the best of all the columns, each alone
# Each row trains the other folds' models, so folds err together (Bengio and Grandvalet, 2004). That can double the
# variance that rows alone show; half of that is allowed for.
FOLDS_SPREAD = 1.5**0.5
COMPARED_AT_ONCE = 512


@dataclass(frozen=True)
class Sample:
    problem: Problem
    choosing: Binned
    reserved: Binned | None
    reserved_part: int | None
    folds: list[Split]  # of the choosing rows, in each of which the search is repeated; none if rows are ample

    @staticmethod
    def of(problem: Problem, data: Binned) -> Sample:
        part = reserved_part(problem, data)
        choosing = data.take(np.flatnonzero((data.part != part) & (data.part != UNUSED)))
        reserved = None if part is None else data.take(np.flatnonzero(data.part == part))
        ample = problem.effective_rows(choosing) >= 0.75 * AMPLE and reserved is not None
        return Sample(problem, choosing, reserved, part, [] if ample else held_out_splits(problem, choosing))


@dataclass(frozen=True)
class Trial(Serialisable):
    """What the models of some sizes gave on some rows, by size."""

    losses: dict[int, np.ndarray]  # on rows that help to choose the size, by row or group
    alignments: dict[int, np.ndarray]  # likewise: how far each prediction leans the right way
    weight: float  # of those rows
    predictions: dict[int, np.ndarray]  # of rows that judge


@dataclass(frozen=True)
class Findings(Serialisable):
    """Features are positions among the names that were searched, and a unit goes by its first feature."""

    ranking: Ranking
    size: int  # that the rule chose, whatever `k` is
    grew: bool  # whether it is larger than the first guess, since the larger set was shown to be better
    signal: bool
    curve: np.ndarray  # a row for each size: the size, the score and its standard error
    evidence: dict[str, Any]
    chosen_shares: np.ndarray  # by unit
    partners: np.ndarray  # by feature, the kept feature whose effect is most like its own
    likeness: np.ndarray  # and their correlation
    diagnosis: Diagnosis


def _trial(problem: Problem, models: dict[int, Model], tuning: Binned | None, judging: Binned | None) -> Trial:
    loss, trial = problem.loss, Trial({}, {}, 0.0 if tuning is None else float(tuning.weight.sum()), {})
    if tuning is not None:
        y = loss.target(tuning)
        null = null_model(loss, tuning).outputs(tuning)
        slopes = loss.derivatives(y, null, tuning)[0] * tuning.weight
        for size, model in models.items():
            outputs = model.outputs(tuning)
            trial.losses[size] = tuning.independent_sums(loss.by_row(y, outputs, tuning) * tuning.weight)
            centred = outputs - np.average(outputs, axis=1, weights=tuning.weight, keepdims=True)
            trial.alignments[size] = tuning.independent_sums(-(centred * slopes).sum(axis=0))
    if judging is not None:
        trial.predictions.update({size: loss.predictions(model.outputs(judging)) for size, model in models.items()})
    return trial


def rank_fold(sample: Sample, fold: int) -> Ranking:
    return rank_in_memory(sample.problem, sample.folds[fold].train)


def try_in_fold(sample: Sample, ranking: Ranking, fold: int, sizes: Sequence[int]) -> Trial:
    """`ranking` is the fold's own."""
    train, held_out = sample.folds[fold]
    models = sizing.refitted_models(sample.problem, ranking, train, sizes)
    return _trial(sample.problem, models, held_out, held_out if sample.reserved is None else None)


def try_on_reserved(sample: Sample, ranking: Ranking, sizes: Sequence[int]) -> Trial:
    problem, choosing = sample.problem, sample.choosing
    if sample.folds:
        return _trial(problem, sizing.refitted_models(problem, ranking, choosing, sizes), None, sample.reserved)
    split = tuning_splits(problem, choosing)[0]
    return _trial(problem, sizing.extended_models(problem, ranking, split, sizes), split.held_out, sample.reserved)


def _joined(trials: Sequence[Trial], field: str) -> dict[int, np.ndarray]:
    by_size: dict[int, list[np.ndarray]] = {}
    for trial in trials:
        for size, values in getattr(trial, field).items():
            by_size.setdefault(size, []).append(values)
    return {size: np.concatenate(by_size[size]) for size in sorted(by_size)}


def _partners(sample: Sample, kept: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    problem = sample.problem
    data = problem.thinned(sample.choosing, 50_000)
    data = data if problem.is_ranking else replace(data, group=None)
    partners, likeness = np.zeros(data.n_features, int), np.zeros(data.n_features)
    if not len(kept):
        return partners, likeness
    null = null_model(problem.loss, data)
    terms = fit_terms(sums_of(problem, null, data), data, [], problem.loss.log_link)
    leading = np.array(kept[:COMPARED_AT_ONCE])
    for start in range(0, data.n_features, COMPARED_AT_ONCE):
        some = np.arange(start, min(start + COMPARED_AT_ONCE, data.n_features))
        directions = overlaps(problem, null, terms, np.concatenate([leading, some]), data, len(data)).directions
        correlations = np.abs(directions[len(leading) :] @ directions[: len(leading)].T)
        partners[some], likeness[some] = leading[correlations.argmax(axis=1)], correlations.max(axis=1)
    return partners, likeness


def _has_signal(ranking: Ranking, alignments: dict[int, np.ndarray]) -> bool:
    leans = (each.sum() > SIGNAL_Z * standard_error(each) > 0 for each in alignments.values())
    return bool(ranking.least_p * len(ranking.gains) < SIGNAL_P or any(leans))


def conclude(
    sample: Sample,
    diagnosis: Diagnosis,
    *trials: Trial,
    ranking: Ranking,
    fold_units: Sequence[Sequence[int]],
    k: int | None,
    scorer: Scorer | None,
    lowest: float,
) -> Findings:
    """Choose the size, and judge the set that is returned."""
    problem, n_units = sample.problem, len(ranking.units)
    losses, predictions = _joined(trials, "losses"), _joined(trials, "predictions")
    signal = _has_signal(ranking, _joined(trials, "alignments"))
    weight = sum(trial.weight for trial in trials if n_units in trial.losses)
    n_forced = len(problem.units(problem.forced))
    size = sizing.choose_size(ranking, losses, weight, not sample.folds)
    if not signal and not ranking.is_diffuse:
        size = n_forced
    returned = min(max(k, n_forced), n_units) if k else size

    rows = sample.reserved if sample.reserved is not None else Binned.concat([fold.held_out for fold in sample.folds])
    judge = Judge(scorer, rows, lowest, problem.seed)
    scores = {each: judge.score(own) for each, own in predictions.items()}
    of_chosen, of_all = (judge.replicates(predictions[each]) for each in (returned, n_units))
    if sample.reserved is None:
        of_chosen, of_all = FOLDS_SPREAD * of_chosen, FOLDS_SPREAD * of_all
    evidence = {
        "score_none": scores[0],
        "score_all": scores[n_units],
        "score_chosen": scores[returned],
        "score_interval": interval(scores[returned], of_chosen, judge.bounds),
        "difference_se": jackknife_error(of_chosen - of_all),
        "difference_interval": interval(scores[returned] - scores[n_units], of_chosen - of_all),
        "judged_on": "outer folds" if sample.reserved is None else "reserved rows",
        "n_judged_rows": len(rows),
        "n_folds": max(len(sample.folds), 1),
        "loss": problem.loss.name,
    }
    searches = fold_units or [ranking.units]
    shares = np.bincount(np.array([units[:returned] for units in searches], int).ravel(), None, len(problem.unit_of))
    kept = [feature for unit in ranking.units[:returned] for feature in problem.members([unit])]
    curve = np.column_stack([list(scores), list(scores.values()), judge.rough_errors(predictions.values())])[1:]
    grew = size > sizing.first_guess(ranking, not sample.folds)
    return Findings(
        ranking, size, grew, signal, curve, evidence, shares / len(searches), *_partners(sample, kept), diagnosis
    )
