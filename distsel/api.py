"""The calls that users make. `options` are the shared keywords, which `distsel.options.Options` lists."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pandas as pd

from .engine.dataset import Dataset
from .engine.opening import open_dataset, open_unsurveyed
from .errors import require
from .options import Options, as_names
from .pipeline import comparing, tables
from .pipeline.apply import write_selected
from .pipeline.dry_run import planned_passes
from .pipeline.implied_task import with_implied_task
from .pipeline.jobs import is_job_file, with_job
from .pipeline.recipes import Recipe, recipe_of
from .pipeline.run import run_recipe
from .results.diff import diff
from .results.selection import Selection, load
from .steps.answers import Answers, Description
from .steps.base import Drop, Outcome, Step
from .steps.boosted import BoostedTrees
from .steps.derive import DateParts, MissingIndicators, OneHot
from .steps.filters import DropConstant, DropDates, DropDuplicates, DropIdentifiers, DropLowVariance, DropMissing
from .steps.importance import FromModel, Permutation
from .steps.lasso import Lasso
from .steps.linear import MRMR, DropCollinear
from .steps.ranking import KeepBest, KeepSignificant
from .steps.redundancy import DropCorrelated
from .steps.requests import Statistics
from .steps.scores import Score
from .steps.searches import Recursive, Sequential
from .steps.warnings import Warn


def _open(
    data: Any, options: Options, steps: Sequence[Step] = (), estimator: Any = None
) -> AbstractContextManager[Dataset]:
    """With a task that suits the steps and the estimator."""
    return open_dataset(data, with_implied_task(options, steps, estimator))


def _selection_call(data: Any, keywords: dict[str, Any]) -> tuple[Any, Recipe, Options]:
    given = with_job(keywords | {"data": data})
    require("data" in given, "Name the data: a file, folder, glob or URL, or a job's TOML file that does.")
    if is_job_file(keywords["recipe"]):
        given.pop("out", None)  # only the command line saves by itself
    return given.pop("data"), recipe_of(given.pop("recipe", "auto"), given.pop("k", None)), Options.of(**given)


def select(
    data: Any, target: str | None = None, *, recipe: Any = "auto", k: int | None = None, **options: Any
) -> Selection:
    """Choose columns, and give every candidate a verdict with a reason.

    `recipe` is "auto", "screen", a list of steps, or a TOML file of steps. Both built-in recipes score every row
    in one pass, exactly up to `exact_rows`, and treat being missing as information. "screen" then reads each column
    at most once more; "auto" draws a sample of `max_rows`, on which boosted trees choose.
    """
    data, chosen, keywords = _selection_call(data, options | {"target": target, "recipe": recipe, "k": k})
    with _open(data, keywords, chosen.steps) as dataset:
        return run_recipe(dataset, chosen)


def dry_run(
    data: Any, target: str | None = None, *, recipe: Any = "auto", k: int | None = None, **options: Any
) -> pd.DataFrame:
    """The passes that `select` would make, with their tasks, file opens, bytes and memory, from Parquet's footers.

    The figures are estimates. They take it that every row matches and that no column is dropped, and leave out
    the reading that confirms closely correlated pairs.
    """
    data, chosen, keywords = _selection_call(data, options | {"target": target, "recipe": recipe, "k": k})
    with open_unsurveyed(data, with_implied_task(keywords, chosen.steps), dry=True) as dataset:
        return planned_passes(dataset, chosen)


def profile(data: Any, **options: Any) -> pd.DataFrame:
    """Describe each column, in one pass.

    Null, NaN and infinity are missing. `n_distinct` leaves missing values out, and `top_share` counts them as
    a value; both are exact up to `exact_rows`, and the rest always. `attrs["exact"]` says which.
    """
    with open_dataset(data, Options.of(**options)) as dataset:
        return tables.profile(dataset)


def correlation(data: Any, **options: Any) -> pd.DataFrame:
    """Pearson's r between the numeric and boolean columns, each pair on the rows that it shares.

    Exact, in one pass up to 1,024 columns. A constant column has NaN.
    """
    with open_dataset(data, Options.of(**options)) as dataset:
        return tables.correlation(dataset)


def score(
    data: Any, target: str, metrics: str | Sequence[str] | None = None, *, estimator: Any = None, **options: Any
) -> pd.DataFrame:
    """Score each column alone against the target, in one pass.

    `metrics` are any of auc, mse, mi, mi_knn, test, dependence, r, iv and ks; by default those of the built-in recipes.
    Rows without a target are left out. A score that is undefined is NaN, and `reason` says why. Rank statistics
    are exact up to `exact_rows`; past it `attrs["exact"]` is false, and AUC and KS come with an error bound.

    With an `estimator`, `model_score` is its held-out score on each column alone, on a sample of `max_rows`.
    """
    step = Score(metrics)
    with _open(data, Options.of(target=target, **options), [step], estimator) as dataset:
        return tables.score(dataset, step, estimator)


def vif(data: Any, **options: Any) -> pd.Series:
    """Each column's variance inflation factor, from every row, in two passes.

    Gaps take the median, or their own level. A category gets one generalised VIF, a constant NaN, and every
    column in an exact dependency infinity.
    """
    with open_dataset(data, Options.of(**options)) as dataset:
        return tables.vif(dataset)


def permutation_importance(
    model: Any,
    data: Any,
    target: str,
    *,
    n_repeats: int = 5,
    feature_groups: Mapping[str, Sequence[str]] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """What the score loses when each column, or each of `feature_groups`, is shuffled.

    One pass draws a sample of `max_rows`. A fitted model is never refitted, and gets the columns as they are,
    gaps included; any other is fitted within each fold, and scored on the held-out rows.
    """
    with _open(data, Options.of(target=target, **options), estimator=model) as dataset:
        return comparing.permutation_importance(dataset, model, n_repeats, feature_groups or {})


def compare(
    data: Any, target: str, subsets: Mapping[str, Sequence[str] | Selection], estimator: Any = None, **options: Any
) -> pd.DataFrame:
    """The held-out score, its spread over folds and the fit time of each subset, and of "all" columns.

    One pass draws a sample of `max_rows`. The default estimator is boosted trees, which take gaps as they are.
    Subsets that were chosen on these rows score too well here; pass `validation` for a fair figure.
    """
    with _open(data, Options.of(target=target, **options), estimator=estimator) as dataset:
        return comparing.compare(dataset, subsets, estimator)


def apply(
    selection: Selection,
    data: Any,
    out: str | os.PathLike[str],
    *,
    passthrough: str | Sequence[str] = (),
    overwrite: bool = False,
    **options: Any,
) -> tuple[int, list[str]]:
    """Write the selected and derived columns as Parquet, in one pass on the workers. Returns the rows and the columns.

    The target goes along where the data has it, as do `keep` and `passthrough`. Values are written as they are.
    """
    return write_selected(selection, data, os.fspath(out), as_names(passthrough), overwrite, Options.of(**options))
