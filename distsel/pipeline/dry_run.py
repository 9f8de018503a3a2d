"""The passes that a recipe would make, if no step dropped a column."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..engine.dataset import Study
from ..engine.forecast import DryRunner, Planned, tally
from ..engine.gram import LINEAR_STATISTICS, gram
from ..engine.scan import WHOLE_COLUMN_BYTES
from ..engine.survey import survey
from ..stats.linear.gram import Encoding
from ..steps.boosted import BoostedTrees
from ..steps.lasso import Lasso
from ..steps.redundancy import DropCorrelated
from .recipes import Recipe


def _passes(study: Study, recipe: Recipe) -> Iterator[tuple[str, Callable[[], Any], int | None]]:
    names, given = study.supported(study.candidates), (study.runner, study.plan, study.blocks)
    wanted = {name: {need for step in recipe.steps for need in step.needs(study, name)} for name in names}
    yield "survey of the target and where", lambda: survey(*given, [], study.options), 0
    whole = study.n_rows <= study.options.exact_rows
    yield f"statistics, {'exact' if whole else 'from bins'}", lambda: study.prepare(wanted), WHOLE_COLUMN_BYTES * whole
    numbers = study.numbers(names)
    for step in recipe.steps:
        if isinstance(step, DropCorrelated) and len(numbers) > 1:
            yield (
                "correlations",
                partial(study.products(numbers).pairs_above, step.threshold, np.ones(len(numbers))),
                None,
            )
    linear = [step for step in recipe.steps if set(LINEAR_STATISTICS) <= set(step.needs(study, names[0]))]
    if linear:
        yield "co-moments", lambda: gram(*given, names, [Encoding()] * len(names), "by fold" in wanted[names[0]]), None
    fitting = (
        isinstance(step, BoostedTrees | Lasso)
        or hasattr(step, "by_comoments")
        or getattr(step, "estimator", None) is not None
        for step in recipe.steps
        if step not in linear
    )
    if any(fitting):
        yield "sample for models", lambda: study.sample(names, study.options.max_rows), 0


def forecast(study: Study, recipe: Recipe) -> pd.DataFrame:
    runner, rows = study.runner, {}
    assert isinstance(runner, DryRunner)
    bytes_per_cell = study.source.n_bytes / (study.n_rows * len(study.source.fields))
    for label, build, bytes_per_row in _passes(study, recipe):
        runner.planned.clear()
        with contextlib.suppress(Planned):
            build()
        if runner.planned:
            rows[label] = tally(runner.planned, study.plan, bytes_per_cell, bytes_per_row)
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("pass")
    table.attrs.update(n_rows=study.n_rows, n_candidates=len(study.candidates), threads=runner.threads)
    return table
