"""The first look at the rows: how many match, and what the target and the fold columns hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..data.context import Plan
from ..data.folds import choose_folds
from ..data.reading import Block
from ..data.sources.opening import NO_MATCH
from ..data.targets import MOST_CLASSES, Target, describe_target
from ..errors import require
from ..options import Options
from ..stats.findings import finish
from ..stats.metrics.dependence import group_inflation
from ..stats.rows import Rows
from ..stats.sampling import spread_sample
from ..stats.summary import Need, Setting, Summary
from .executor.graph import merged
from .executor.runner import Runner
from .executor.sizing import shared_out
from .groups import any_repeat
from .scan import Summaries, merge_summaries, summarise_rows

GLIMPSE_ROWS = 2000
PAIRED_ROWS = 50_000
SURELY_REPEATS = 0.96  # distinct values per row: five standard errors of the sketch below 1
ROLE_NEEDS: dict[str, frozenset[Need]] = {
    "target": frozenset({"order", "moments"}),
    "cv": frozenset({"order"}),
    "time": frozenset({"order"}),
}
GROUP_NEEDS: frozenset[Need] = frozenset({"order", "distinct", "glimpse"})


@dataclass(frozen=True)
class BlockCount:
    n_rows: int
    n_labelled: int
    keys: np.ndarray  # the target's values, unless they are too many to be classes
    sizes: np.ndarray

    def strata(self, target: Target) -> np.ndarray:
        by_class = np.bincount(target.coding.of_keys(self.keys), self.sizes, target.n_labels)
        return np.append([self.n_labelled] if target.regression else by_class, self.n_rows - self.n_labelled).astype(
            np.int64
        )


Surveyed = tuple[list[BlockCount], Summaries]


def _survey(plan: Plan, blocks: Sequence[Block], roles: dict[str, str]) -> Surveyed:
    reader, names = plan.reader(), list(dict.fromkeys(roles.values()))
    counts, total = [], Summaries()
    for block in blocks:
        n_rows, found = 0, Summaries()
        for batch in reader.batches(block, names, len(names)):
            n_rows += batch.n_rows
            for role, name in roles.items():
                column = batch.columns([name], with_names=role == "target")[name]
                summary = Summary.build(column, Rows.plain(0, batch.n_rows), ROLE_NEEDS[role], Setting(), False)
                found = merge_summaries(found, {role: summary})
        target = found.get("target", Summary(""))
        keys = sizes = np.zeros(0, np.int64)
        if target.levels and len(target.levels.bounds) <= MOST_CLASSES:
            keys, sizes = target.levels.bounds[:, 0], target.levels.sizes
        counts.append(BlockCount(n_rows, target.n_valid, keys, sizes))
        total = merge_summaries(total, found)
    return counts, total


def _merge_surveys(a: Surveyed, b: Surveyed) -> Surveyed:
    return a[0] + b[0], merge_summaries(a[1], b[1])


def _count(runner: Runner, plan: Plan, blocks: Sequence[Block], roles: dict[str, str]) -> Surveyed:
    if not roles and not plan.catalog.where.columns:
        return [BlockCount(block.n_rows, 0, np.zeros(0), np.zeros(0)) for block in blocks], {}
    runs = shared_out(blocks, 1, runner.threads, effort=4)
    steps = runner.reads(partial(_survey, roles=roles), plan, runs, list(roles.values()))
    key = ["survey", roles, [(block.n_rows, block.held_out) for block in blocks]]
    return runner.cached(key, lambda: runner.run("Surveying rows", [merged(steps, _merge_surveys)], steps)[0])


def _placed(blocks: Sequence[Block], counts: Sequence[BlockCount], target: Target | None) -> list[Block]:
    """The blocks that have rows, each knowing what comes before it."""
    placed, start = [], 0
    before = np.zeros(len(target.strata) + 1, np.int64) if target else None
    for block, count in zip(blocks, counts):
        if count.n_rows:
            strata = count.strata(target) if target else None
            placed.append(replace(block, n_rows=count.n_rows, start=start, before=before, strata=strata))
            start += count.n_rows
            before = None if before is None or strata is None else before + strata
    return placed


def _survey_groups(runner: Runner, plan: Plan, blocks: Sequence[Block], name: str) -> Summary:
    """Groups by label. Past FINE_BINS groups, several share a bin, and so a fold."""
    as_numbers = replace(
        plan.catalog, fields=plan.catalog.fields | {name: replace(plan.catalog.fields[name], kind="numeric")}
    )
    runs = shared_out(blocks, 1, runner.threads, effort=4)
    output, steps = summarise_rows(runner, replace(plan, catalog=as_numbers), runs, {name: GROUP_NEEDS}, {})
    summary: Summary = runner.cached("groups", lambda: runner.run("Surveying groups", [output], steps)[0][name])
    distinct = finish(summary, "numeric", ["distinct"], plan.setting)["distinct"]["n_distinct"]
    repeats = distinct < SURELY_REPEATS * summary.n_valid or not summary.n_valid
    require(
        repeats or runner.cached("repeated groups", partial(any_repeat, runner, plan, blocks, name)),
        f"The groups column {name!r} differs on every row, so it keeps nothing together; "
        "name a column whose values repeat, or leave groups out.",
    )
    return summary


def _with_groups(setting: Setting, groups: Summary) -> Setting:
    levels, glimpse = groups.levels, groups.glimpse
    assert levels and glimpse
    inflation = group_inflation(levels.counts[:, 0, :-1], setting.regression)
    glimpsed = np.unique(glimpse.values, return_inverse=True)[1] if inflation > 1 and not levels.shift else None
    return replace(setting, inflation=inflation, glimpsed_groups=glimpsed)


def _check_held_out(target: Target, held_out: Summary) -> None:
    require(
        held_out.n_valid, f"The validation data has no value of the target {target.name!r}; check where and missing."
    )
    assert held_out.levels
    require(
        target.regression or np.isin(held_out.levels.bounds, target.coding.lows).all(),
        f"The validation data has a class of {target.name!r} that the data lacks; remove those rows.",
    )


def survey(
    runner: Runner, plan: Plan, blocks: Sequence[Block], held_out: Sequence[Block], options: Options
) -> tuple[Plan, list[Block], list[Block]]:
    """Complete the plan, and place the blocks of the data and of the validation dataset."""
    roles = (
        {role: name for role, name in options.roles.items() if role in ROLE_NEEDS} if options.target is not None else {}
    )
    counts, summaries = _count(runner, plan, blocks, roles)
    n_rows = sum(count.n_rows for count in counts)
    require(n_rows, NO_MATCH)
    seed = options.random_state
    n_paired = min(n_rows, options.max_rows, PAIRED_ROWS)
    setting = Setting(glimpsed=spread_sample(n_rows, GLIMPSE_ROWS, seed), n_rows=n_rows, n_paired=n_paired, seed=seed)
    if options.target is None:
        return replace(plan, setting=setting), _placed(blocks, counts, None), []

    target = describe_target(options.target, plan.catalog.fields[options.target], summaries["target"], options)
    placed = _placed(blocks, counts, target)
    if held_out:
        held_counts, held = _count(runner, plan, held_out, {"target": target.name})
        _check_held_out(target, held["target"])
        held_out = _placed(held_out, held_counts, target)
    setting = replace(setting, n_labels=target.n_labels, regression=target.regression, unscored=target.unscored)
    plan = replace(plan, target=target, setting=setting)
    if options.groups is not None:
        summaries["groups"] = _survey_groups(runner, plan, placed, options.groups)
        setting = _with_groups(setting, summaries["groups"])
    folds = choose_folds(options, {role: summary.levels for role, summary in summaries.items() if summary.levels})
    return replace(plan, folds=folds, setting=replace(setting, splits=folds.splits)), placed, list(held_out)
