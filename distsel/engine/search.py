"""Runs the stages of `auto` as tasks: fits on a sample that stays on the workers, and passes over every row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.folds import Folds
from ..data.targets import unscored_classes
from ..models.auto import losses, ranking, search, sizing, splits
from ..models.auto.binned import Binned
from ..models.auto.diagnostics import Diagnosis, diagnose
from ..models.auto.forward import Admission
from ..models.auto.head import Head, find_head
from ..models.auto.problem import Problem
from ..models.auto.ranking import Ranking
from ..models.auto.request import Report, Search
from ..models.auto.score_tests import GradientSums
from ..models.auto.search import Sample
from ..stats.coding import Coding
from ..stats.rows import Splits
from .binned_sample import Draw, assemble, draw_tasks, sample_size
from .binning import Binning, binned_reads, dependence_column, parts_of_folds
from .dataset import Dataset, Read
from .executor.graph import task
from .gradients import gradient_sums
from .survey import with_folds

SAMPLE = "binned sample"
EVERY_ROW = ("gradients of every row", "gradients again, if a column was admitted")
RESCAN = "auto's model changes with the files, and must see every row"
FEWEST_ROWS = 30
SIZES_PER_TASK = 4


@dataclass(frozen=True)
class _Overview:
    loss: losses.Loss
    n_rows: int
    n_choosing: int
    n_folds: int
    reserved: int | None
    last_period: int
    can_tune: bool
    repeated: tuple[float, float]


@dataclass(frozen=True)
class _Aim:
    """What, beside the sample, defines the problem."""

    problem: Problem  # with its loss yet to be decided
    task: str
    loss: str | None
    lowest: float
    n_classes: int
    may_be_classes: bool

    def posed(self, data: Binned) -> Problem:
        own = data.take(np.flatnonzero(data.part != splits.RESERVED))
        own = own if len(own) and np.ptp(own.y) else data
        if self.task == "ranking":
            return replace(self.problem, loss=losses.Pairwise())
        if self.task == "classification":
            return replace(self.problem, loss=losses.loss_of_classes(np.arange(self.n_classes)))
        other = None
        if self.may_be_classes:
            values, counts = np.unique(own.y, return_counts=True)
            other = losses.Softmax(np.delete(values, unscored_classes(counts)))
        return replace(self.problem, loss=losses.loss_of_number(own, self.loss, self.lowest), other_reading=other)


def _prepare(*draws: list[Draw], aim: _Aim, features: Sequence[int], in_time: bool) -> tuple[Sample, _Overview]:
    data, repeated = assemble(draws, features, aim.task == "ranking", in_time)
    problem = aim.posed(data)
    sample = Sample.of(problem, data)
    choosing = sample.choosing
    overview = _Overview(
        problem.loss,
        len(data),
        len(choosing),
        len(sample.folds),
        sample.reserved_part,
        splits.last_period(problem, choosing),
        len(choosing) >= FEWEST_ROWS and bool(splits.tuning_splits(problem, choosing)),
        repeated,
    )
    return sample, overview


def _overview(held: tuple[Sample, _Overview]) -> _Overview:
    return held[1]


def _fit(held: tuple[Sample, _Overview], *results: Any, stage: Callable[..., Any], **values: Any) -> Any:
    return stage(held[0], *results, **values)


def _head(sample: Sample) -> Head:
    return find_head(sample.problem, sample.choosing)


def _rank(sample: Sample) -> Ranking:
    return ranking.rank_in_memory(sample.problem, sample.choosing)


def _extend(sample: Sample, sums: GradientSums, head: Head, earlier: Sequence[Admission]) -> Admission:
    return ranking.extend(sample.problem, sample.choosing, head, earlier, sums)


def _diagnose(sample: Sample, ranking: Ranking) -> Diagnosis:
    return diagnose(sample.problem, sample.choosing, ranking)


def _with_five_folds(dataset: Dataset) -> Dataset:
    """Where chance makes the folds, their number is the search's own affair."""
    folds = dataset.context.folds
    if folds.method not in ("stratified", "groups") or folds.coding:
        return dataset
    return with_folds(dataset, Folds(Splits.folds(splits.FOLDS), folds.method, folds.column))


def _is_sampled(dataset: Dataset, names: Sequence[str]) -> bool:
    assert dataset.context.target
    return dataset.context.target.counts.sum() > sample_size(dataset, len(names))


def search_reads(dataset: Dataset, names: Sequence[str]) -> dict[str, list[Read]]:
    """By pass, at most."""
    own, held_out = (
        [read for reads in binned_reads(dataset, names, blocks) for read in reads]
        for blocks in (dataset.blocks, dataset.held_out)
    )
    reads = {SAMPLE: own + held_out}
    return reads | dict.fromkeys(EVERY_ROW if _is_sampled(dataset, names) else (), own)


class _Run:
    def __init__(self, dataset: Dataset, request: Search, binning: Binning, aim: _Aim) -> None:
        self.dataset, self.request, self.binning, self.aim = dataset, request, binning, aim
        self.runner, self.passes = dataset.runner, [SAMPLE]
        draws, steps = draw_tasks(dataset, binning, request.lifts)
        features = binning.features_among(binning.stored_order)
        self.held = self.runner.persist(
            "Binning a sample", task(_prepare, *draws, aim=aim, features=features, in_time=binning.in_time), steps
        )
        self.overview: _Overview = self.runner.run("Surveying the sample", [task(_overview, self.held)])[0]

    def _task(self, stage: Callable[..., Any], *nodes: Delayed, **values: Any) -> Delayed:
        """A cache keeps what depends on no other task's result."""
        key = None if nodes else [stage.__name__, self.binning.names, self.request.lifts, self.aim, values]
        return self.runner.cached_task(_fit, self.held, *nodes, key=key, folder="partial", stage=stage, **values)

    def _on_every_row(self, earlier: Sequence[Admission], head: Head) -> Admission:
        overview, model = self.overview, ranking.extended_model(head, earlier)
        sums, steps = gradient_sums(
            self.dataset, self.binning, overview.loss, model, overview.reserved, overview.last_period
        )
        admission = self._task(_extend, sums, head=head, earlier=earlier)
        self.passes.append(EVERY_ROW[len(earlier)])
        return self.runner.run("Testing columns on every row", [admission], steps)[0]

    def _check_room(self) -> None:
        """One task compares the predictions of every size, as they come and as they are joined."""
        overview, n_classes = self.overview, self.aim.n_classes if self.aim.task == "classification" else 1
        n_judged = overview.n_rows if overview.reserved is None else overview.n_rows - overview.n_choosing
        n_bytes = 2 * 8 * n_judged * n_classes * sizing.most_sizes(len(set(self.aim.problem.unit_of)))
        what = f"Comparing sets of columns on {n_judged:,} rows" + f" of {n_classes:,} classes" * (n_classes > 2)
        self.runner.require_room(n_bytes, what, "use the recipe 'screen'")

    def findings(self) -> search.Findings:
        self._check_room()
        overview, request = self.overview, self.request
        sampled = _is_sampled(self.dataset, self.binning.names)
        in_folds = [self._task(search.rank_fold, fold=fold) for fold in range(overview.n_folds)]
        ranked, *by_fold = self.runner.run("Ranking columns", [self._task(_head if sampled else _rank), *in_folds])
        if sampled:
            ranked = ranking.rank_forward(self.aim.problem, ranked, partial(self._on_every_row, head=ranked))

        n_forced = len(self.aim.problem.units(self.aim.problem.forced))
        sizes = sizing.sizes_to_try(ranked, request.k, n_forced, is_ample=not by_fold)
        n_tasks = -(-len(sizes) // SIZES_PER_TASK)
        trials = [self._task(search.try_in_fold, ranking=own, fold=at, sizes=sizes) for at, own in enumerate(by_fold)]
        if overview.reserved is not None:
            trials += [
                self._task(search.try_on_reserved, ranking=ranked, sizes=sizes[at::n_tasks]) for at in range(n_tasks)
            ]
        steps = [self._task(_diagnose, ranking=ranked), *trials]
        given = {"fold_units": [each.units for each in by_fold], "scorer": request.scorer, "lowest": self.aim.lowest}
        concluded = self._task(search.conclude, *steps, ranking=ranked, k=request.k, **given)
        return self.runner.run("Comparing sizes", [concluded], steps)[0]


def run_search(dataset: Dataset, request: Search, names: Sequence[str], codings: dict[str, Coding]) -> Report:
    dataset = _with_five_folds(dataset)
    context, options = dataset.context, dataset.options
    target = context.target
    assert target
    stored_order, names = list(names), sorted(names)  # so that the order of the columns has no say
    place = {name: at for at, name in enumerate(names)}
    unit_of = np.arange(len(names))
    for members in options.feature_groups.values():
        own = [place[name] for name in members if name in place]
        unit_of[own] = min(own, default=0)
    problem = Problem(
        losses.Loss(),
        unit_of,
        [place[name] for name in sorted(options.keep) if name in place],
        options.max_rows,
        options.random_state,
        context.folds.method == "time",
        1.0 if target.task == "ranking" else context.setting.design_effect,
    )
    aim = _Aim(problem, target.task, options.loss, target.lowest, len(target.modelled), target.may_be_classes)
    ordered = np.array([context.catalog.fields[name].kind != "categorical" for name in names])
    parts = parts_of_folds(dataset)
    groups = dependence_column(dataset, held_out=False)
    in_time = groups is not None and groups != options.groups
    binning = Binning(names, [codings[name] for name in names], ordered, groups, in_time, parts, stored_order)

    def compute() -> Report:
        n_rows = min(sample_size(dataset, len(names)), int(target.counts.sum()))
        what = f"A sample of {n_rows:,} rows and {len(names):,} columns"
        dataset.runner.require_room(2 * n_rows * len(names), what, "drop columns first")
        dataset.note_rescan(RESCAN)
        run = _Run(dataset, request, binning, aim)
        overview = run.overview
        findings = run.findings() if overview.can_tune else None
        tree_rows = min(overview.n_choosing, options.max_rows)
        return Report(names, unit_of, findings, overview.repeated, overview.n_rows, tree_rows, run.passes)

    if request.scorer and callable(request.scorer.scoring):  # a function cannot be told from another
        return compute()
    return dataset.runner.cached(["search", request, names, aim], compute)
