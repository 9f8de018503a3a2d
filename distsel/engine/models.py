"""The model pass: a sample that stays on the workers, and the fits that fan out over it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed

from ..data.sampled import assemble, draw, quotas
from ..errors import DistselError, require
from ..stats.findings import NAMED_LEVELS
from ..stats.sample import Form, Inputs, Sample
from .runner import fitting, shared, task
from .sizing import even_chunks, runs_of, task_count
from .summaries import columns_at_once

if TYPE_CHECKING:
    from ..stats.estimators import Learner, Trial
    from .study import Study

SAMPLE_CELL_BYTES = 32  # as drawn, as numbers, and as copied for a fit
FEWEST_OF_A_CLASS = 50


def sample_rows(study: Study) -> int:
    return min(int(study.target.counts.sum()), study.options.max_rows)


def check_sample(study: Study, n_columns: int) -> None:
    rows = sample_rows(study)
    what = f"A sample of {rows:,} rows and {n_columns:,} columns"
    study.runner.require_room(rows * n_columns * SAMPLE_CELL_BYTES, what, "lower max_rows or drop columns first")


def _usable_splits(sample: Sample) -> list[int]:
    """The splits whose target varies on both sides."""
    sides = (sample.rows(split) for split in range(len(sample.splits.test)))
    return [split for split, both in enumerate(sides) if all(len(rows) and np.ptp(sample.y[rows]) for rows in both)]


def _widths(sample: Sample) -> int:
    levels = (len(dtype.categories) if dtype == "category" else 1 for dtype in sample.frame.dtypes)
    return sum(min(count, NAMED_LEVELS) for count in levels)


def _with_classes(sample: Sample, classes: list[Any]) -> Sample:
    return dataclasses.replace(sample, y=np.asarray(classes)[sample.y])


class Models:
    """Fits on a sample of `names`. Features are positions in that list."""

    def __init__(
        self, study: Study, names: Sequence[str], size: int | None = None, for_fitted_model: bool = False
    ) -> None:
        self.study, self.runner, self.names = study, study.runner, list(names)
        target, size = study.target, size or study.options.max_rows
        # Rare classes are lifted for fitting. A model that is fitted already is scored on the true shares.
        floor = min(FEWEST_OF_A_CLASS, size // target.n_labels) if for_fitted_model else size // (5 * target.n_labels)
        node = shared(study.plan)
        steps: list[Delayed] = []
        for blocks in filter(None, (study.blocks, study.held_out)):
            strata = np.array([block.strata for block in blocks]).sum(axis=0)[:-1]
            counts, at_once = (
                quotas(strata, size, max(floor, 1)),
                columns_at_once(study.plan, blocks[0].n_rows, blocks[:1]),
            )
            self.n_rows = self.n_rows if steps else int(counts.sum())
            for run in runs_of(blocks, task_count(len(names) * study.n_rows, self.runner.threads)):
                given = {"names": self.names, "strata": strata, "counts": counts, "at_once": at_once}
                steps.append(self.runner.read(draw, node, study.plan, run, names, kept_in="samples", **given))
        sample = task(assemble, node, *steps, as_written=for_fitted_model)
        if for_fitted_model and not target.regression:
            sample = task(_with_classes, sample, classes=target.classes)
        self.sample = self.runner.hold("Sampling rows", sample, steps)
        self._inputs: dict[Form, Delayed] = {}
        self._splits: list[int] = []

    n_rows: int

    @property
    def splits(self) -> list[int]:
        self._splits = self._splits or self.runner.run("Surveying folds", [task(_usable_splits, self.sample)])[0]
        require(
            self._splits,
            "No fold's target varies in both its training and its test rows; use fewer folds in cv, or more rows.",
        )
        return self._splits

    def features(self, names: Sequence[str]) -> list[int]:
        place = {name: index for index, name in enumerate(self.names)}
        return [place[name] for name in names]

    def inputs(self, form: Form) -> Delayed:
        if form not in self._inputs:
            check_sample(self.study, self.runner.run("Surveying levels", [task(_widths, self.sample)])[0])
            stored = self.study.source.fields
            categories = [name for name in self.names if name in stored and stored[name].declared]
            self._inputs[form] = self.runner.hold(
                "Encoding the sample", task(Inputs.of, self.sample, form=form, categories=categories)
            )
        return self._inputs[form]

    def node(self, form: Form, method: Callable[..., Any], *nodes: Delayed, **values: Any) -> Delayed:
        return task(fitting, self.inputs(form), *nodes, method=method, alone=False, **values)

    def each(self, label: str, form: Form, method: Callable[..., Any], jobs: Sequence[dict[str, Any]]) -> list[Any]:
        """Call `method(inputs, **job)` for each job, as tasks."""
        alone = len(jobs) == 1 and self.runner.client is None
        return self.runner.run(
            label, [task(fitting, self.inputs(form), method=method, alone=alone, **job) for job in jobs]
        )

    def trials(self, label: str, learner: Learner, subsets: Sequence[Sequence[int]]) -> list[list[Trial]]:
        """Fit and score each subset on each split. If every fit fails, stop with the estimator's own message."""
        jobs = [(sorted(subset), split) for subset in subsets for split in self.splits]
        batches = even_chunks(jobs, max(4 * self.runner.threads, math.ceil(len(jobs) / 200)))
        done = [
            trial
            for some in self.each(label, learner.form, learner.trials, [{"jobs": batch} for batch in batches])
            for trial in some
        ]
        if all(trial.failure for trial in done):
            raise DistselError(f"{type(learner.estimator).__name__} failed on every fit: {done[0].failure}")
        return [done[at : at + len(self.splits)] for at in range(0, len(done), len(self.splits))]

    def losses(
        self, learner: Learner, features: Sequence[int], shuffled: Sequence[Sequence[int]], n_repeats: int, fitted: bool
    ) -> np.ndarray:
        """Sets of features × (splits × repeats). A model that is not fitted is fitted on each split's training rows."""
        splits: Sequence[int | None] = self.splits if not fitted else [0] if self.study.held_out else [None]
        batches = even_chunks(shuffled, math.ceil(self.runner.threads * (1 if fitted else 2) / len(splits)))
        outputs = []
        for split in splits:
            model = (
                shared(learner.estimator)
                if fitted
                else self.node(learner.form, learner.fitted, features=features, split=split)
            )
            given = {"features": features, "split": split, "n_repeats": n_repeats}
            outputs += [
                self.node(learner.form, learner.without_estimator().losses, model, shuffled=batch, **given)
                for batch in batches
            ]
        done = self.runner.run("Shuffling columns", outputs)
        return np.hstack([np.vstack(done[at : at + len(batches)]) for at in range(0, len(done), len(batches))])
