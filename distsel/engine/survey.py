"""From the first reading to the context of every row: the target, the weights, the folds and the samples."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..data import folds
from ..data.blocks import Block, FileRows, Span
from ..data.context import Weights
from ..data.folds import Folds
from ..data.sources.opening import NO_MATCH
from ..data.targets import Target, TargetScan, describe_target
from ..errors import require
from ..options import Options, SplitterFolds
from ..stats.histogram import Histogram
from ..stats.jit import values_of
from ..stats.metrics.base import finish, needs_of
from ..stats.metrics.dependence import design_effect_of
from ..stats.metrics.registry import statistic_named
from ..stats.metrics.view import ColumnView
from ..stats.rows import Splits
from ..stats.sampling import apportion
from ..stats.states.base import Summary, with_context
from ..stats.states.counts import Counts, LevelNames
from ..stats.states.samples import RowSample
from ..stats.states.spread import Spread
from ..stats.weights import common_divisor
from .counting import WEIGHTED_TARGET, Roles, SpanCount, count, counting_reads
from .dataset import Dataset, Read
from .groups import any_repeat
from .scan import RowScan, Summaries

SAMPLED_ROWS = 2000
WIDELY_SAMPLED_ROWS = 50_000
SURELY_REPEATS = 0.96  # distinct values per row: five standard errors of the sketch below 1


def _roles(options: Options) -> Roles:
    surveyed = ("weights",) if options.target is None else ("target", "cv", "time", "weights")
    return {role: name for role, name in options.roles.items() if role in surveyed}


def _view(dataset: Dataset, name: str, summary: Summary) -> ColumnView:
    return ColumnView(summary, "numeric", dataset.context.catalog.fields[name].held_as, dataset.context.setting)


def _with_weights(dataset: Dataset, name: str, summary: Summary) -> Dataset:
    view = _view(dataset, name, summary)
    moments = view[Spread].moments
    divisor = None if view.binned else common_divisor(values_of(view.histogram.bounds[:, 0], view.dtype).astype(float))
    mean = moments.origin + moments.mean
    kish_unit = mean + moments.squares / moments.n / mean  # Σw² / Σw
    setting = replace(dataset.context.setting, weighted=True, row_weight=1.0 if divisor else kish_unit)
    catalog = dataset.context.catalog
    if moments.n == dataset.source.n_rows and not dataset.held_out:  # no row is left out, so none need be tested again
        catalog = replace(catalog, weights=None)
    return replace(
        dataset, context=replace(dataset.context, catalog=catalog, weights=Weights(name, divisor), setting=setting)
    )


def _in_units(histogram: Histogram, weights: Weights | None) -> Histogram:
    """The survey weighed rows before it knew their divisor."""
    if weights is None or weights.divisor is None:
        return histogram
    return replace(histogram, counts=np.round(histogram.counts / weights.divisor))


def _target(dataset: Dataset, name: str, summaries: Summaries, n_rows: int) -> Target:
    context = dataset.context
    plain = _view(dataset, name, summaries["target"])
    weighted = _view(dataset, name, summaries.get(WEIGHTED_TARGET, plain.summary))
    weights = _in_units(weighted.histogram, context.weights)
    moments = weighted[Spread].moments
    total = weights.sizes.sum()
    moments = moments._replace(weight=total, squares=moments.squares * total / (moments.weight or 1))
    scan = TargetScan(
        name, context.catalog.fields[name], plain.histogram, weights, moments, plain[LevelNames].names, n_rows
    )
    return describe_target(scan, dataset.options, context.setting.row_weight)


def placed(dataset: Dataset, blocks: Sequence[Block], strata: Sequence[np.ndarray]) -> list[Block]:
    """The blocks that have rows, each span knowing its file and what comes before it there.

    `strata` has the rows by stratum of each span of each block.
    """
    spans = [span for block in blocks for span in block.spans]
    by_file = [
        np.array([rows for _, rows in group])
        for _, group in itertools.groupby(zip(spans, strata), lambda pair: id(pair[0].file))
    ]
    sizes = np.array([rows.sum() for rows in by_file])
    n_sampled = apportion(sizes, SAMPLED_ROWS).tolist()
    n_widely_sampled = apportion(sizes, min(dataset.options.max_rows, WIDELY_SAMPLED_ROWS)).tolist()
    surveyed: list[Span] = []
    for rows, few, many in zip(by_file, n_sampled, n_widely_sampled):
        file = FileRows(spans[len(surveyed)].file.fragment, rows.sum(axis=0), few, many)
        surveyed += [Span(file, int(own.sum()), before) for own, before in zip(rows, np.cumsum(rows, axis=0) - rows)]
    waiting = iter(surveyed)
    result: list[Block] = []
    for block in blocks:
        if filled := tuple(span for span in itertools.islice(waiting, len(block.spans)) if span.n_rows):
            start = result[-1].start + result[-1].n_rows if result else 0
            result.append(replace(block, spans=filled, start=start))
    return result


def _groups_scan(dataset: Dataset, name: str) -> RowScan:
    """Groups are counted by label, unweighted. Past 4,096 groups, several share a bin."""
    context = dataset.context
    fields = context.catalog.fields | {name: replace(context.catalog.fields[name], kind="numeric")}
    context = replace(context, catalog=replace(context.catalog, fields=fields), weights=None)
    needs = needs_of([statistic_named("distinct")], "numeric", context.setting)
    return RowScan(replace(dataset, context=context), {name: with_context([*needs, RowSample])})


def _with_groups(dataset: Dataset, name: str) -> tuple[Dataset, Histogram]:
    runner, scan = dataset.runner, _groups_scan(dataset, name)

    def compute() -> Summary:
        output, steps = scan.graph(*scan.groups)
        return dataset.counted(runner.run("Surveying groups", [output], steps)[0])[name]

    view = _view(dataset, name, runner.cached("groups", compute))
    n_distinct = finish(view, [statistic_named("distinct")])["distinct"].values["n_distinct"]
    repeats = n_distinct < SURELY_REPEATS * view[Counts].n_valid or not view[Counts].n_valid
    require(
        repeats or runner.cached("repeated groups", partial(any_repeat, dataset, name)),
        f"The groups column {name!r} differs on every row, so it keeps nothing together; "
        "name a column whose values repeat, or leave groups out.",
    )
    setting = dataset.context.setting
    design_effect = design_effect_of(view.counts[:, :-1], setting.regression)
    sampled = (
        np.unique(view[RowSample].values, return_inverse=True)[1] if design_effect > 1 and not view.binned else None
    )
    setting = replace(setting, design_effect=design_effect, sampled_groups=sampled)
    context = replace(dataset.context, setting=setting)
    return replace(dataset, context=context, rows_per_group=dataset.n_rows / max(n_distinct, 1)), view.histogram


def _with_held_out(dataset: Dataset, target: Target, own: Summary) -> Dataset:
    counts, summaries = count(dataset, dataset.held_out, {"target": target.name})
    require(
        any(each.n_labelled for each in counts),
        f"The validation data has no value of the target {target.name!r}; check where and missing.",
    )
    classes, held_out = (_view(dataset, target.name, each).histogram.bounds for each in (own, summaries["target"]))
    require(
        target.regression or np.isin(held_out, classes).all(),
        f"The validation data has a class of {target.name!r} that the data lacks; remove those rows.",
    )
    return replace(dataset, held_out=placed(dataset, dataset.held_out, [each.strata(target) for each in counts]))


def _time_ranges(blocks: Sequence[Block], counts: Sequence[SpanCount]) -> dict[str, SpanCount]:
    """By the name of each file that has rows."""
    by_file: dict[str, list[SpanCount]] = {}
    for span, own in zip((span for block in blocks for span in block.spans), counts):
        if own.n_rows:
            by_file.setdefault(span.file.fragment.name, []).append(own)
    return {name: SpanCount.total(own) for name, own in by_file.items()}


def _with_periods(dataset: Dataset, name: str, times: Summary, files: dict[str, SpanCount]) -> tuple[Dataset, Folds]:
    """Past `exact_rows`, periods end where files do, so that a cached file keeps its states when they move."""
    whole_files = dataset.n_rows > dataset.options.exact_rows and all(own.times for own in files.values())
    ranges = [(own.times[0], own.times[1], own.n_rows) for own in files.values()] if whole_files else []
    histogram = _in_units(_view(dataset, name, times).histogram, dataset.context.weights)
    chosen = folds.time_folds(name, histogram, int(dataset.options.cv) + 1, ranges)
    if dataset.files is None or chosen.coding is None:
        return dataset, chosen
    blocks = []
    for block in dataset.blocks:
        [span] = block.spans
        periods = set(chosen.coding.of_keys(np.array(files[span.file.fragment.name].times, np.int64)).tolist())
        file = replace(span.file, period=periods.pop() if len(periods) == 1 else None)
        blocks.append(replace(block, spans=(span._replace(file=file),)))
    return replace(dataset, blocks=blocks), chosen


def with_target(dataset: Dataset, target: Target) -> Dataset:
    setting = replace(
        dataset.context.setting, n_labels=target.n_labels, regression=target.regression, unscored=target.unscored
    )
    if setting.weighted:
        setting = replace(
            setting, label_weights=np.where(target.counts > 0, target.weights / np.maximum(target.counts, 1), 1)
        )
    return replace(dataset, context=replace(dataset.context, target=target, setting=setting))


def with_folds(dataset: Dataset, chosen: Folds) -> Dataset:
    setting = replace(dataset.context.setting, splits=chosen.splits)
    return replace(dataset, context=replace(dataset.context, folds=chosen, setting=setting))


def survey_reads(dataset: Dataset) -> list[Read]:
    """For a dataset that is not surveyed yet."""
    options = dataset.options
    reads = counting_reads(dataset, dataset.blocks, _roles(options))
    if options.target is not None and dataset.held_out:
        reads += counting_reads(dataset, dataset.held_out, {"target": options.target})
    if options.target is not None and options.groups is not None:
        reads += _groups_scan(dataset, options.groups).reads()
    return reads


def survey(dataset: Dataset) -> Dataset:
    """The dataset with its context complete, and with only the rows that count."""
    options, stored = dataset.options, dataset.blocks
    dataset = replace(dataset, surveyed=bool(counting_reads(dataset, stored, _roles(options))))
    counts, summaries = count(dataset, stored, _roles(options))
    n_rows = sum(each.n_rows for each in counts)
    require(
        n_rows, NO_MATCH if options.where else f"Every weight in {options.weights!r} is zero; give some rows weight."
    )
    if options.weights is not None:
        dataset = _with_weights(dataset, options.weights, summaries["weights"])
    target = None if options.target is None else _target(dataset, options.target, summaries, n_rows)
    dataset = replace(dataset, blocks=placed(dataset, stored, [each.strata(target) for each in counts]))
    if target is None:
        return replace(dataset, held_out=[])
    dataset = replace(with_target(dataset, target), warnings=(*dataset.warnings, *target.warnings))
    if options.groups is not None:
        dataset, groups = _with_groups(dataset, options.groups)
    if dataset.held_out:
        dataset = _with_held_out(dataset, target, summaries["target"])
        chosen = Folds(Splits.validation(), "validation")
    elif (name := options.fold_column) is not None:
        forward = isinstance(options.cv, SplitterFolds) and options.cv.forward
        chosen = folds.given_folds(name, _view(dataset, name, summaries["cv"]).histogram, forward)
    elif options.time is not None:
        dataset, chosen = _with_periods(dataset, options.time, summaries["time"], _time_ranges(stored, counts))
    elif options.groups is not None:
        chosen = folds.group_folds(options.groups, groups, options.cv, options.random_state)
    else:
        chosen = Folds(Splits.folds(options.cv), "stratified")
    return with_folds(dataset, chosen)
