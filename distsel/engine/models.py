"""The model pass: a sample that stays on the workers, and the fits that fan out over it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed

from ..data.plan import Plan
from ..data.reading import Block
from ..data.sampled import assemble, draw, quotas
from ..errors import DistselError, require
from ..stats.findings import NAMED_LEVELS
from ..stats.models.sample import Form, Inputs, Sample
from .graph import fitting, shared, task
from .runner import Runner
from .sizing import even_chunks, shared_out
from .summaries import columns_at_once

if TYPE_CHECKING:
    from ..stats.models.estimators import Learner, Trial

SAMPLE_CELL_BYTES = 32  # as drawn, as numbers, and as copied for a fit
FEWEST_OF_A_CLASS = 50


def check_sample(runner: Runner, n_rows: int, n_columns: int, cell_bytes: int = SAMPLE_CELL_BYTES) -> None:
    what = f"A sample of {n_rows:,} rows and {n_columns:,} columns"
    runner.require_room(n_rows * n_columns * cell_bytes, what, "lower max_rows or drop columns first")


def _usable_splits(sample: Sample) -> list[int]:
    """The splits whose target varies on both sides."""
    sides = (sample.rows(split) for split in range(len(sample.splits.test)))
    return [split for split, both in enumerate(sides) if all(len(rows) and np.ptp(sample.y[rows]) for rows in both)]


def _widths(sample: Sample) -> int:
    levels = (len(dtype.categories) if dtype == "category" else 1 for dtype in sample.frame.dtypes)
    return sum(min(count, NAMED_LEVELS) for count in levels)


def _with_classes(sample: Sample, classes: list[Any]) -> Sample:
    return dataclasses.replace(sample, y=np.asarray(classes)[sample.y])


def drawn(
    runner: Runner,
    plan: Plan,
    datasets: Sequence[Sequence[Block]],
    names: Sequence[str],
    size: int,
    for_fitted_model: bool = False,
) -> Delayed:
    """A sample of `size` rows from the data, and from any validation dataset, held where the tasks run."""
    target, steps = plan.target, []
    assert target
    # Rare classes are lifted for fitting. A model that is fitted already is scored on the true shares.
    floor = min(FEWEST_OF_A_CLASS, size // target.n_labels) if for_fitted_model else size // (5 * target.n_labels)
    for blocks in filter(None, datasets):
        strata = np.array([block.strata for block in blocks]).sum(axis=0)[:-1]
        at_once = columns_at_once(plan, blocks[0].n_rows, blocks[:1])
        counts = quotas(strata, size, max(floor, 1))
        call = partial(draw, names=list(names), strata=strata, counts=counts, at_once=at_once)
        steps += runner.reads(call, plan, shared_out(blocks, len(names), runner.threads), names, kept_in="samples")
    sample = task(assemble, *steps, plan=plan.narrowed(names), as_written=for_fitted_model)
    if for_fitted_model and not target.regression:
        sample = task(_with_classes, sample, classes=target.classes)
    return runner.hold("Sampling rows", sample, steps)


class Models:
    """Fits on a sample of `names`, which has about `n_rows` rows. Features are positions in that list."""

    def __init__(self, runner: Runner, plan: Plan, sample: Delayed, names: Sequence[str], n_rows: int) -> None:
        self.runner, self.plan, self.sample, self.names, self.n_rows = runner, plan, sample, list(names), n_rows
        self._inputs: dict[Form, Delayed] = {}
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

    def inputs(self, form: Form) -> Delayed:
        if form not in self._inputs:
            check_sample(self.runner, self.n_rows, self.runner.run("Surveying levels", [task(_widths, self.sample)])[0])
            categories = [name for name in self.names if self.plan.catalog.fields[name].declared]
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
        splits: Sequence[int | None] = (
            self.splits if not fitted else [0] if self.plan.folds.method == "validation" else [None]
        )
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
