"""The calls that users make. `options` are the shared keywords, which `distsel.options.Options` lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .engine.study import open_study
from .options import Options
from .results.selection import Selection
from .results.selection import load as load
from .steps import tables
from .steps.filters import DropConstant as DropConstant
from .steps.filters import DropDates as DropDates
from .steps.filters import DropDuplicates as DropDuplicates
from .steps.filters import DropIdentifiers as DropIdentifiers
from .steps.filters import DropLowVariance as DropLowVariance
from .steps.filters import DropMissing as DropMissing
from .steps.ranking import KeepBest as KeepBest
from .steps.ranking import KeepSignificant as KeepSignificant
from .steps.recipes import recipe_of
from .steps.redundancy import DropCorrelated as DropCorrelated
from .steps.running import run_recipe


def select(
    data: Any, target: str | None = None, *, recipe: Any = "screen", k: int | None = None, **options: Any
) -> Selection:
    """Choose columns, and give every candidate a verdict with a reason.

    `recipe` is "screen", or a list of steps. "screen" decodes each column at most twice, uses every row,
    treats being missing as information, and is exact up to `exact_rows`.
    """
    chosen = recipe_of(recipe, k)
    with open_study(data, Options.of(target=target, **options)) as study:
        return run_recipe(study, chosen)


def profile(data: Any, **options: Any) -> pd.DataFrame:
    """Describe each column, in one pass.

    Null, NaN and infinity are missing. `n_distinct` leaves missing values out, and `top_share` counts them as
    a value; both are exact up to `exact_rows`, and the rest always. `attrs["exact"]` says which.
    """
    with open_study(data, Options.of(**options)) as study:
        return tables.profile(study)


def correlation(data: Any, **options: Any) -> pd.DataFrame:
    """Pearson's r between the numeric and boolean columns, each pair on the rows that it shares.

    Exact, in one pass up to 1,024 columns. A constant column has NaN.
    """
    with open_study(data, Options.of(**options)) as study:
        return tables.correlation(study)


def score(data: Any, target: str, metrics: str | Sequence[str] | None = None, **options: Any) -> pd.DataFrame:
    """Score each column alone against the target, in one pass.

    `metrics` are any of auc, mse, mi, test, dependence, r, iv and ks; by default those of the built-in recipes.
    Rows without a target are left out. A score that is undefined is NaN, and `reason` says why. Rank statistics
    are exact up to `exact_rows`; past it `attrs["exact"]` is false, and AUC and KS come with an error bound.
    """
    scoring = tables.Score(metrics)
    with open_study(data, Options.of(target=target, **options)) as study:
        return tables.score(study, scoring)
