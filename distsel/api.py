"""The calls that users make."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Unpack

import pandas as pd

from .engine.dataset import Dataset
from .engine.opening import open_dataset, open_unsurveyed
from .errors import require
from .keywords import Keywords, spelt_out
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

Steps = str | os.PathLike[str] | Step | Sequence[Step]


def _suited(options: Options, steps: Sequence[Step] = (), estimator: Any = None) -> Options:
    """With a task that suits the steps and the estimator."""
    require(
        options.task != "ranking" or any(isinstance(step, BoostedTrees) for step in steps),
        "Only select with the recipe 'auto', or with BoostedTrees, ranks within groups; use that, or leave task out.",
    )
    return with_implied_task(options, steps, estimator)


def _open(
    data: Any, options: Options, steps: Sequence[Step] = (), estimator: Any = None
) -> AbstractContextManager[Dataset]:
    return open_dataset(data, _suited(options, steps, estimator))


def _selection_call(data: Any, **keywords: Any) -> tuple[Any, Recipe, Options]:
    given = with_job(keywords | {"data": data})
    require("data" in given, "Name the data: a file, folder, glob or URL, or a job's TOML file that does.")
    if is_job_file(keywords["recipe"]):
        given.pop("out", None)  # only the command line saves by itself
    return given.pop("data"), recipe_of(given.pop("recipe", "auto"), given.pop("k", None)), Options.of(**given)


@spelt_out
def select(
    data: Any, target: str | None = None, *, recipe: Steps = "auto", k: int | None = None, **options: Unpack[Keywords]
) -> Selection:
    """Choose columns, and give every candidate a verdict with a reason.

    Both built-in recipes score every row in one pass, exactly up to `exact_rows`, and treat being missing as
    information. "screen" then reads each column at most once more; "auto" reads it once for a sample, on which it
    fits boosted trees, and up to twice more, to test every column against them on every row.

    Parameters
    ----------
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str, optional
        The column to predict. Steps such as `DropMissing` need none.
    recipe : "auto", "screen", list of Step, or path of a TOML file
    k : int, optional
        How many columns to keep, for a built-in recipe. By default the data decides.

    Returns
    -------
    Selection
        With the `selected` names, and a `table` of every verdict.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["age", "debt", "noise"])
    >>> frame["late"] = 2 * frame["debt"] > frame["age"]
    >>> ds.select(frame, "late", recipe="screen").selected
    ['age', 'debt']
    """
    data, chosen, keywords = _selection_call(data, target=target, recipe=recipe, k=k, **options)
    with _open(data, keywords, chosen.steps) as dataset:
        return run_recipe(dataset, chosen)


@spelt_out
def dry_run(
    data: Any, target: str | None = None, *, recipe: Steps = "auto", k: int | None = None, **options: Unpack[Keywords]
) -> pd.DataFrame:
    """The passes that `select` would make, from the plan that it would follow.

    It reads Parquet's footers and, only where the plan depends on them, the target, the weights and the columns of
    `where`. The figures are estimates. They take it that no column is dropped, and leave out the reading that
    confirms closely correlated pairs.

    Parameters
    ----------
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str, optional
        The column to predict.
    recipe : "auto", "screen", list of Step, or path of a TOML file
    k : int, optional
        How many columns to keep, for a built-in recipe. By default the data decides.

    Returns
    -------
    DataFrame
        A row for each pass, with its `tasks`, `file_opens`, `requests`, `bytes` and `memory_per_task`.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["age", "debt", "noise"])
    >>> frame["late"] = 2 * frame["debt"] > frame["age"]
    >>> list(ds.dry_run(frame, "late", recipe="screen").index)
    ['survey of the target and where', 'statistics, exact', 'correlations']
    """
    data, chosen, keywords = _selection_call(data, target=target, recipe=recipe, k=k, **options)
    with open_unsurveyed(data, _suited(keywords, chosen.steps), dry=True) as dataset:
        return planned_passes(dataset, chosen)


@spelt_out
def profile(data: Any, *, target: str | None = None, **options: Unpack[Keywords]) -> pd.DataFrame:
    """Describe each column, in one pass.

    Null, NaN and infinity are missing. `n_distinct` leaves missing values out, and `top_share` counts them as
    a value; both are exact up to `exact_rows`, and the rest always.

    Parameters
    ----------
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str, optional
        A column to leave out, as the one to predict.

    Returns
    -------
    DataFrame
        A row for each column. `attrs["exact"]` says whether every figure is exact.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"age": [20, 50, None], "people": [2, 1, 1]})
    >>> ds.profile(frame, weights="people")[["missing_rate", "mean"]].to_dict("records")
    [{'missing_rate': 0.25, 'mean': 30.0}]
    """
    with open_dataset(data, Options.of(target=target, **options)) as dataset:
        return tables.profile(dataset)


@spelt_out
def correlation(data: Any, *, target: str | None = None, **options: Unpack[Keywords]) -> pd.DataFrame:
    """Pearson's r between the numeric and boolean columns, each pair on the rows that it shares.

    Exact, in one pass up to 1,024 columns.

    Parameters
    ----------
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str, optional
        A column to leave out, as the one to predict.

    Returns
    -------
    DataFrame
        A square matrix. A constant column has NaN.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> ds.correlation(pd.DataFrame({"a": [1, 2, 3], "b": [1, 3, 2]}))["b"].round(2).to_dict()
    {'a': 0.5, 'b': 1.0}
    """
    with open_dataset(data, Options.of(target=target, **options)) as dataset:
        return tables.correlation(dataset)


@spelt_out
def score(
    data: Any,
    target: str,
    metrics: str | Sequence[str] | None = None,
    *,
    estimator: Any = None,
    **options: Unpack[Keywords],
) -> pd.DataFrame:
    """Score each column alone against the target, in one pass.

    Rows without a target are left out. Rank statistics are exact up to `exact_rows`; past it `attrs["exact"]` is
    false, and AUC and KS come with an error bound.

    Parameters
    ----------
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str
        The column to predict.
    metrics : str or list of str, optional
        Any of auc, mse, mi, mi_knn, test, dependence, r, iv and ks; by default those of the built-in recipes.
    estimator : scikit-learn estimator, optional
        Adds `model_score`, its held-out score on each column alone, on a sample of `max_rows`.

    Returns
    -------
    DataFrame
        A row for each column. A score that is undefined is NaN, and `reason` says why.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["age", "debt", "noise"])
    >>> frame["late"] = 2 * frame["debt"] > frame["age"]
    >>> ds.score(frame, "late", "auc")["auc"].idxmax()
    'debt'
    """
    step = Score(metrics)
    with _open(data, Options.of(target=target, **options), [step], estimator) as dataset:
        return tables.score(dataset, step, estimator)


@spelt_out
def vif(data: Any, *, target: str | None = None, **options: Unpack[Keywords]) -> pd.Series:
    """Each column's variance inflation factor, from every row, in two passes.

    Gaps take the median, or their own level.

    Parameters
    ----------
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str, optional
        A column to leave out, as the one to predict.

    Returns
    -------
    Series
        A category gets one generalised VIF, a constant NaN, and every column in an exact dependency infinity.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> ds.vif(pd.DataFrame({"a": [1, 2, 3, 4], "b": [1, 3, 2, 4]})).round(2).to_dict()
    {'a': 2.78, 'b': 2.78}
    """
    with open_dataset(data, Options.of(target=target, **options)) as dataset:
        return tables.vif(dataset)


@spelt_out
def permutation_importance(
    model: Any,
    data: Any,
    target: str,
    *,
    n_repeats: int = 5,
    **options: Unpack[Keywords],
) -> pd.DataFrame:
    """What the score loses when each column is shuffled, on a sample of `max_rows` that one pass draws.

    Parameters
    ----------
    model : scikit-learn estimator
        A fitted one is never refitted, and gets the columns as they are, gaps included. Any other is fitted within
        each fold, and scored on the held-out rows.
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str
        The column to predict.
    n_repeats : int, default 5
        How often each column is shuffled. Those in one of `feature_groups` are shuffled together.

    Returns
    -------
    DataFrame
        `importance_mean` and `importance_std`, for each column or group.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["age", "debt", "noise"])
    >>> frame["late"] = 2 * frame["debt"] > frame["age"]
    >>> ds.permutation_importance(LogisticRegression(), frame, "late")["importance_mean"].idxmax()
    'debt'
    """
    with _open(data, Options.of(target=target, **options), estimator=model) as dataset:
        return comparing.permutation_importance(dataset, model, n_repeats)


@spelt_out
def compare(
    data: Any,
    target: str,
    subsets: Mapping[str, Sequence[str] | Selection],
    estimator: Any = None,
    **options: Unpack[Keywords],
) -> pd.DataFrame:
    """The held-out score of each subset, and of "all" columns, on a sample of `max_rows` that one pass draws.

    Subsets that were chosen on these rows score too well here; pass `validation` for a fair figure.

    Parameters
    ----------
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    target : str
        The column to predict.
    subsets : dict of str to list of str or Selection
    estimator : scikit-learn estimator, optional
        By default boosted trees, which take gaps as they are.

    Returns
    -------
    DataFrame
        For each subset `n_features`, `score`, its spread over folds as `score_std`, and `fit_seconds`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["age", "debt", "noise"])
    >>> frame["late"] = 2 * frame["debt"] > frame["age"]
    >>> ds.compare(frame, "late", {"two": ["age", "debt"]}, LogisticRegression())["score"].round(2).to_dict()
    {'two': 1.0, 'all': 1.0}
    """
    with _open(data, Options.of(target=target, **options), estimator=estimator) as dataset:
        return comparing.compare(dataset, subsets, estimator)


@spelt_out
def apply(
    selection: Selection,
    data: Any,
    out: str | os.PathLike[str],
    *,
    passthrough: str | Sequence[str] = (),
    overwrite: bool = False,
    target: str | None = None,
    **options: Unpack[Keywords],
) -> tuple[int, list[str]]:
    """Write the selected and derived columns as Parquet, in one pass on the workers. Values are written as they are.

    Parameters
    ----------
    selection : Selection
    data : path, URL, glob, list of paths, or frame
        Parquet or CSV, or a pandas, Polars, Dask or Arrow table.
    out : path or URL
        The folder to write.
    passthrough : str or list of str, optional
        More columns to write, such as keys. Those in `keep` go along too.
    overwrite : bool, default False
        Whether to replace an earlier output of `apply`.
    target : str, optional
        By default the selection's, which goes along where the data has it.

    Returns
    -------
    n_rows : int
    columns : list of str

    Examples
    --------
    >>> import tempfile
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["age", "debt", "noise"])
    >>> frame["late"] = 2 * frame["debt"] > frame["age"]
    >>> selection = ds.select(frame, "late", recipe="screen")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.apply(selection, frame, f"{folder}/narrow")
    (500, ['age', 'debt', 'late'])
    """
    keywords = Options.of(target=target, **options)
    return write_selected(selection, data, os.fspath(out), as_names(passthrough), overwrite, keywords)
