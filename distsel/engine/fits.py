"""The model pass: a sample that stays on the workers, and the fits that fan out over it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed

from ..errors import require
from ..models.sample import Form, Inputs, Sample, SampleSize
from ..stats.metrics.descriptive import NAMED_LEVELS
from .dataset import Dataset
from .executor.graph import fitting, shared, task
from .executor.runner import Runner
from .executor.sizing import even_chunks
from .sample import drawn

if TYPE_CHECKING:
    from ..models.estimators import Learner, Trial

CELL_BYTES = 32  # as drawn, as numbers, and as copied for a fit


def check_sample(runner: Runner, n_rows: int, n_columns: int) -> None:
    what = f"A sample of {n_rows:,} rows and {n_columns:,} columns"
    runner.require_room(n_rows * n_columns * CELL_BYTES, what, "lower max_rows or drop columns first")


def _usable_splits(sample: Sample) -> list[int]:
    """The splits whose target varies on both sides."""
    sides = (sample.rows(split) for split in range(len(sample.splits.test)))
    return [split for split, both in enumerate(sides) if all(len(rows) and np.ptp(sample.y[rows]) for rows in both)]


def _widths(sample: Sample) -> int:
    levels = (len(dtype.categories) if dtype == "category" else 1 for dtype in sample.frame.dtypes)
    return sum(min(count, NAMED_LEVELS) for count in levels)


def _fitting(method: Callable[..., Any], *nodes: Delayed, **values: Any) -> Delayed:
    return task(fitting, *nodes, method=method, alone=False, **values)


class SampledModels:
    """Fits on a sample of `names`. Features are positions in that list."""

    def __init__(self, dataset: Dataset, sample: Delayed, names: Sequence[str], n_rows: int) -> None:
        self._dataset = dataset
        self.runner = dataset.runner
        self.sample = sample
        self.names = list(names)
        self.n_rows = n_rows
        self._encoded: dict[tuple[Form, bool], Delayed] = {}
        self._stored: tuple[Learner, Delayed] | None = None
        self._splits: list[int] = []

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

    def _check_room(self) -> None:
        check_sample(self.runner, self.n_rows, self.runner.run("Surveying levels", [task(_widths, self.sample)])[0])

    def encoded(self, form: Form, scale_flags: bool = False) -> Delayed:
        if (form, scale_flags) not in self._encoded:
            self._check_room()
            node = task(Inputs.encoded, self.sample, form=form, scale_flags=scale_flags)
            self._encoded[form, scale_flags] = self.runner.persist("Encoding the sample", node)
        return self._encoded[form, scale_flags]

    def inputs(self, learner: Learner) -> Delayed:
        if learner.form != "raw":
            return self.encoded(learner.form, learner.scale_flags)
        if self._stored is None or self._stored[0] is not learner:
            self._check_room()
            fields = {name: self._dataset.context.catalog.fields[name] for name in self.names}
            node = _fitting(
                learner.on_one_thread().stored_inputs,
                self.sample,
                categories=[name for name, field in fields.items() if field.declared],
                spellings={name: field.spelling for name, field in fields.items() if field.spelling},
            )
            self._stored = learner, self.runner.persist("Preparing the sample", node)
        return self._stored[1]

    def _is_alone(self, jobs: Sequence[Any]) -> bool:
        return len(jobs) == 1 and self.runner.client is None and self.runner.threads > 1

    def each(
        self, label: str, inputs: Delayed, method: Callable[..., Any], jobs: Sequence[dict[str, Any]]
    ) -> list[Any]:
        """Call `method(inputs, **job)` for each job, as tasks."""
        alone = self._is_alone(jobs)
        return self.runner.run(label, [task(fitting, inputs, method=method, alone=alone, **job) for job in jobs])

    def fits(self, label: str, learner: Learner, method: str, jobs: Sequence[dict[str, Any]]) -> list[Any]:
        """The same for a method of the learner, whose estimator leaves the other cores to any other tasks."""
        limited = learner if self._is_alone(jobs) else learner.on_one_thread()
        return self.each(label, self.inputs(learner), getattr(limited, method), jobs)

    def trials(self, label: str, learner: Learner, subsets: Sequence[Sequence[int]]) -> list[list[Trial]]:
        """Fit and score each subset on each split."""
        jobs = [(sorted(subset), split) for subset in subsets for split in self.splits]
        batches = even_chunks(jobs, max(4 * self.runner.threads, math.ceil(len(jobs) / 200)))
        by_batch = self.fits(label, learner, "trials", [{"jobs": batch} for batch in batches])
        done = [trial for some in by_batch for trial in some]
        return [done[at : at + len(self.splits)] for at in range(0, len(done), len(self.splits))]

    def losses(
        self, learner: Learner, features: Sequence[int], shuffled: Sequence[Sequence[int]], n_repeats: int
    ) -> np.ndarray:
        """Sets of features × (splits × repeats). A model that is not fitted is fitted on each split's training rows."""
        learner = learner.on_one_thread()
        inputs = self.inputs(learner)
        models: dict[int | None, Delayed]
        if learner.is_fitted:
            models = {0 if self._dataset.context.folds.method == "validation" else None: shared(learner.estimator)}
        else:
            models = {split: _fitting(learner.fitted, inputs, features=features, split=split) for split in self.splits}
        n_tasks = self.runner.threads * (1 if learner.is_fitted else 2)
        batches = even_chunks(shuffled, math.ceil(n_tasks / len(models)))
        shuffle = partial(_fitting, learner.without_estimator().losses, inputs, features=features, n_repeats=n_repeats)
        outputs = [shuffle(model, split=split, shuffled=batch) for split, model in models.items() for batch in batches]
        done = self.runner.run("Shuffling columns", outputs)
        return np.hstack([np.vstack(done[at : at + len(batches)]) for at in range(0, len(done), len(batches))])


def sampled_models(dataset: Dataset, names: Sequence[str], size: SampleSize) -> SampledModels:
    assert dataset.context.target
    n_rows = min(size.n_rows, int(dataset.context.target.counts.sum()))
    check_sample(dataset.runner, n_rows, len(names))
    return SampledModels(dataset, drawn(dataset, names, size), names, n_rows)
