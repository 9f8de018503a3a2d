"""The model pass: a sample that stays on the workers, and the fits that fan out over it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed

from ..data.context import Plan
from ..data.reading import Block
from ..errors import require
from ..models.sample import Form, Inputs, Sample
from ..stats.findings import NAMED_LEVELS
from .executor.graph import fitting, shared, task
from .executor.runner import Runner
from .executor.sizing import even_chunks, shared_out
from .sample import assemble, draw, quotas
from .scan import columns_at_once

if TYPE_CHECKING:
    from ..models.estimators import Learner, Trial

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
        counts = quotas(strata, size, max(floor, 1)).copy()
        counts[list(target.unscored)] = 0
        call = partial(draw, names=list(names), strata=strata, counts=counts, at_once=at_once)
        steps += runner.reads(call, plan, shared_out(blocks, len(names), runner.threads), names, cached_in="samples")
    sample = task(assemble, *steps, plan=plan.projected(names))
    return runner.persist("Sampling rows", sample, steps)


def _fitting(method: Callable[..., Any], *nodes: Delayed, **values: Any) -> Delayed:
    return task(fitting, *nodes, method=method, alone=False, **values)


class Models:
    """Fits on a sample of `names`, which has about `n_rows` rows. Features are positions in that list."""

    def __init__(self, runner: Runner, plan: Plan, sample: Delayed, names: Sequence[str], n_rows: int) -> None:
        self.runner, self.plan, self.sample, self.names, self.n_rows = runner, plan, sample, list(names), n_rows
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
            fields = {name: self.plan.catalog.fields[name] for name in self.names}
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
            models = {0 if self.plan.folds.method == "validation" else None: shared(learner.estimator)}
        else:
            models = {split: _fitting(learner.fitted, inputs, features=features, split=split) for split in self.splits}
        n_tasks = self.runner.threads * (1 if learner.is_fitted else 2)
        batches = even_chunks(shuffled, math.ceil(n_tasks / len(models)))
        shuffle = partial(_fitting, learner.without_estimator().losses, inputs, features=features, n_repeats=n_repeats)
        outputs = [shuffle(model, split=split, shuffled=batch) for split, model in models.items() for batch in batches]
        done = self.runner.run("Shuffling columns", outputs)
        return np.hstack([np.vstack(done[at : at + len(batches)]) for at in range(0, len(done), len(batches))])
