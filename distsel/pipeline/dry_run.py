"""The plan of a run, with what each pass would read if no step dropped a column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ..data.blocks import column_bytes
from ..data.filter import Where
from ..data.folds import Folds
from ..data.reading import CELL_BYTES
from ..data.targets import TARGET_BINS, Binary, Continuous, Implied, Ranking, Target
from ..engine import survey
from ..engine.dataset import Dataset, Read
from ..stats.coding import Coding
from ..stats.rows import Splits
from .passes import SURVEY, Passes, describe, supported
from .planner import Pass, Scan, plan
from .recipes import Recipe


def _assumed(dataset: Dataset, regression: bool) -> Dataset:
    """In place of the survey: every row matches, and the target is a number or has two classes."""
    options = dataset.options
    if options.target is None:
        return dataset
    n_labels = TARGET_BINS if regression else 2
    counts = np.full(n_labels, dataset.n_rows // n_labels)
    given = options.target, Coding(np.zeros(0), np.zeros(0)), counts, counts, 0
    number = Ranking if options.task == "ranking" else Continuous
    target: Target = number(*given) if regression else Binary(*given, classes=(0, 1))
    column = options.fold_column or options.time or options.groups
    folds = Folds(Splits.folds(options.cv if isinstance(options.cv, int) else 5), "stratified", column)
    return survey.with_folds(survey.with_target(dataset, target), folds)


def _passes(dataset: Dataset, recipe: Recipe) -> list[Pass]:
    stages = plan(recipe.steps, describe(dataset, supported(dataset, dataset.candidates)))
    return [each for stage in stages for each in stage.passes]


def _described(dataset: Dataset, recipe: Recipe) -> Dataset:
    """From the footers, unless the passes turn on what only the survey can tell."""
    options = dataset.options
    chooses_rows = options.weights or Where.parse(options.where).within_files(dataset.source.partitions).columns
    if chooses_rows and not dataset.sortable:
        return survey.survey(dataset)
    if options.target is None:
        return dataset
    field = dataset.context.catalog.fields[options.target]
    if field.kind != "numeric" or (options.task and options.task is not Implied.CLASSIFICATION):
        return _assumed(dataset, options.task in ("regression", "ranking"))
    as_classes, as_number = (_assumed(dataset, regression) for regression in (False, True))
    if list(map(type, _passes(as_classes, recipe))) != list(map(type, _passes(as_number, recipe))):
        return survey.survey(dataset)
    return as_number if pa.types.is_floating(field.type) and not options.task else as_classes


def _held_bytes(read: Read, dataset: Dataset) -> int:
    context = dataset.context
    if read.bytes_per_row is None:
        return len(read.names) * column_bytes(read.blocks, [context.catalog.fields[name] for name in read.names])
    batch = max(block.n_rows for block in read.blocks) * len(read.names) * CELL_BYTES
    return max(read.bytes_per_row * sum(block.n_rows for block in read.blocks), min(context.task_bytes, batch))


def _figures(reads: Sequence[Read], dataset: Dataset) -> dict[str, int]:
    source = dataset.source
    cells = sum(len(read.names) * block.n_rows for read in reads for block in read.blocks)
    return {
        "tasks": len(reads),
        "file_opens": sum(len({span.file.fragment for block in read.blocks for span in block.spans}) for read in reads),
        "bytes": int(cells * source.n_bytes / (source.n_rows * len(source.fields))),
        "memory_per_task": max((_held_bytes(read, dataset) for read in reads), default=0),
    }


def planned_passes(unsurveyed: Dataset, recipe: Recipe) -> pd.DataFrame:
    dataset = _described(unsurveyed, recipe)
    names = supported(dataset, dataset.candidates)
    rows = [(SURVEY, reads)] if (reads := survey.survey_reads(unsurveyed)) else []
    passes = Passes(dataset)
    sources = [name for name in names if dataset.context.catalog.fields[name].kind != "numeric"] or names
    for at, each in enumerate(_passes(dataset, recipe)):
        # Derived columns are not known yet; their sources stand in for them.
        rows += passes.reads(each, sources if at and isinstance(each, Scan) else names).items()
    index = pd.Index([label for label, _ in rows], name="pass")
    table = pd.DataFrame(
        [_figures(reads, dataset) for _, reads in rows], index, ["tasks", "file_opens", "bytes", "memory_per_task"]
    )
    table.attrs.update(n_rows=dataset.n_rows, n_candidates=len(dataset.candidates), threads=dataset.runner.threads)
    return table
