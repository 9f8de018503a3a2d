"""The plan of a run, with what each pass would read if no step dropped a column."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ..data.blocks import column_bytes
from ..data.filter import Where
from ..data.folds import Folds
from ..data.reader import CELL_BYTES
from ..data.remote.prefetch import Visit, windows_of
from ..data.sources.base import Piece
from ..data.sources.opened import Opened
from ..data.targets import TARGET_BINS, Binary, Continuous, Implied, Ranking, Target
from ..engine import survey
from ..engine.dataset import Dataset, Read
from ..engine.executor.graph import task
from ..stats.coding import Coding
from ..stats.rows import Splits
from .passes import SURVEY, Passes, describe, supported
from .planner import Pass, Scan, plan
from .recipes import Recipe

FIGURES = ["tasks", "file_opens", "requests", "bytes", "memory_per_task"]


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


def _chunks_of(piece: Piece, names: Sequence[str]) -> Visit:
    return piece.chunks(names, Opened())


class _Estimates:
    """Every piece is taken to be laid out as one of middling size is."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._typical = sorted(dataset.source.pieces, key=lambda piece: piece.n_rows)[len(dataset.source.pieces) // 2]
        names = list(dataset.source.fields)
        call = task(_chunks_of, piece=self._typical.projected([]), names=names)
        self._chunks: Visit = dataset.runner.run("Reading footers", [call])[0]
        self._of_piece = functools.cache(self._of_piece_uncached)

    def _of_piece_uncached(self, names: tuple[str, ...], n_together: int, by_columns: bool) -> tuple[int, float]:
        """The requests and the bytes of a row, where so many pieces share the memory that is fetched ahead."""
        context, source = self._dataset.context, self._dataset.source
        stored = context.catalog.stored(context.with_roles(names))
        visit = {name: self._chunks[name] for name in stored if name in self._chunks}
        if not self._chunks:  # a frame
            return 0, len(stored) * source.n_bytes / (source.n_rows * len(source.fields))
        if not self._typical.remote:
            return 0, sum(each.size for own in visit.values() for each in own) / self._typical.n_rows
        roles, budget = context.catalog.stored(context.with_roles([])), context.ahead_bytes // n_together
        first = {name: visit.pop(name) for name in roles if name in visit and by_columns}
        windows = [*windows_of(first, (), budget), *windows_of(visit, roles, budget)]
        return sum(len(each.requests) for each in windows), sum(each.n_bytes for each in windows) / self._typical.n_rows

    def figures(self, reads: Sequence[Read]) -> dict[str, int]:
        n_requests, n_bytes = 0, 0.0
        for read in reads:
            pieces = [piece for block in read.blocks for piece in block.pieces]
            n_together = len(pieces if read.by_columns else read.blocks[0].pieces)
            per_piece, per_row = self._of_piece(tuple(read.names), n_together, read.by_columns)
            n_requests += per_piece * len(pieces)
            n_bytes += per_row * sum(piece.n_rows for piece in pieces)
        return {
            "tasks": len(reads),
            "file_opens": sum(
                len({span.file.fragment for each in read.blocks for span in each.spans}) for read in reads
            ),
            "requests": n_requests,
            "bytes": int(n_bytes),
            "memory_per_task": max((_held_bytes(read, self._dataset) for read in reads), default=0),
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
    estimates = _Estimates(dataset)
    table = pd.DataFrame([estimates.figures(reads) for _, reads in rows], index, FIGURES)
    table.attrs.update(n_rows=dataset.n_rows, n_candidates=len(dataset.candidates), threads=dataset.runner.threads)
    return table
