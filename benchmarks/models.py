"""Both sides of the model-based jobs. Imports are local so that a process holds only its own library."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.peers import CORES
from benchmarks.workloads import FOLDS, SIGNALS, Dataset

MAX_VIF = 10
VIF_CALLS = 20
REPEATS = 5
MRMR_PICKS = 20
MRMR_SELECTION_ROWS = 250_000


@contextlib.contextmanager
def joblib_pool() -> Iterator[None]:
    """End joblib's idle workers afterwards, or the contender's process waits minutes for them."""
    from joblib.externals.loky import get_reusable_executor

    try:
        yield
    finally:
        get_reusable_executor(reuse=True).shutdown()


def line() -> Any:
    from sklearn.linear_model import LinearRegression

    return LinearRegression()


def tree() -> Any:
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor(max_depth=6, random_state=0)


def forest(trees: int, **parameters: Any) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(trees, max_features=0.3, min_samples_leaf=5, random_state=0, **parameters)


def _kept(names: list[str], chosen: Collection[str]) -> pd.DataFrame:
    return pd.DataFrame({"kept": [name in chosen for name in names]}, index=names)


def _read(files: list[Path], names: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    frame = pq.read_table(files, columns=[*names, "price"]).to_pandas()
    price = frame.pop("price")
    return frame, price


def vif(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    result = ds.select(str(data.path), recipe=[ds.DropCollinear(MAX_VIF)], columns=data.features)
    return result.table[["kept"]].join(result.details["DropCollinear"]["vif"])


def statsmodels_vif(data: Dataset) -> pd.DataFrame:
    """The usual loop asks statsmodels for every VIF in every round, which takes many minutes.

    Here a matrix inverse, untimed, finds the loop's rounds; statsmodels makes an evenly spaced few of its calls.
    """
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    frame, _ = _read(data.files, data.features)
    correlation, left, calls = frame.corr(), list(data.features), []
    while True:
        factors = np.diag(np.linalg.inv(correlation.loc[left, left]))
        calls += [(left, name, factor) for name, factor in zip(left, factors)]
        if factors.max() <= MAX_VIF:
            break
        left = np.delete(left, factors.argmax()).tolist()
    seconds = []
    for position in np.linspace(0, len(calls) - 1, VIF_CALLS).astype(int):
        names, name, expected = calls[position]
        design = np.column_stack([frame[names], np.ones(len(frame))])
        start = time.perf_counter()
        factor = variance_inflation_factor(design, names.index(name))
        seconds.append(time.perf_counter() - start)
        np.testing.assert_allclose(factor, expected, rtol=1e-6)
    answer = _kept(data.features, left).assign(vif=pd.Series({name: factor for _, name, factor in calls}))
    answer.attrs = {"seconds": np.mean(seconds) * len(calls), "scaled": f"{VIF_CALLS} of {len(calls):,} calls"}
    return answer


@functools.cache
def _fit_forest(file: Path, names: tuple[str, ...]) -> Any:
    return forest(50, n_jobs=CORES).fit(*_read([file], list(names))).set_params(n_jobs=None)


def fitted_forest(data: Dataset) -> Any:
    """Fitted on the first file; the last one is scored."""
    return _fit_forest(data.files[0], tuple(data.features))


def permutation(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.permutation_importance(
        fitted_forest(data), str(data.files[-1]), target="price", columns=data.features, n_repeats=REPEATS
    )


def sklearn_permutation(data: Dataset) -> pd.DataFrame:
    from sklearn.inspection import permutation_importance

    x, y = _read(data.files[-1:], data.features)
    found = permutation_importance(fitted_forest(data), x, y, n_repeats=REPEATS, n_jobs=CORES, random_state=0)
    return pd.DataFrame({"importance_mean": found.importances_mean}, index=data.features)


def mi_knn(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.score(str(data.path), target="price", metrics=["mi_knn"], columns=data.features, max_rows=data.rows)


def sklearn_mi_knn(data: Dataset) -> pd.DataFrame:
    from sklearn.feature_selection import mutual_info_regression

    scores = mutual_info_regression(*_read(data.files, data.features), random_state=0, n_jobs=CORES)
    return pd.DataFrame({"mi_knn": scores}, index=data.features)


def lasso(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.select(str(data.path), target="price", recipe=[ds.Lasso()], columns=data.numeric).details["Lasso"]


def sklearn_lasso(data: Dataset) -> pd.DataFrame:
    import polars as pl
    from sklearn.linear_model import LassoCV

    def prepared(name: str) -> pl.Expr:
        column = pl.col(name).cast(pl.Float64)
        column = column.fill_null(column.median()) if name in data.gappy else column
        return column if name in data.flags else (column - column.mean()) / column.std(ddof=0)

    scan = pl.scan_parquet(data.files)
    x = scan.select(list(map(prepared, data.numeric))).collect().to_numpy(writable=True)
    y = scan.select("price").collect()["price"].to_numpy()
    # BLAS already uses every core, and n_jobs would hold a copy of the table for each.
    model = LassoCV(cv=FOLDS, copy_X=False).fit(x, y)
    return pd.DataFrame({"coefficient": model.coef_}, index=data.numeric)


def linear_signals(data: Dataset) -> list[str]:
    """The numeric columns that move the price in a straight line; the second acts through its magnitude."""
    return [name for index, name in enumerate(data.features[:SIGNALS]) if index != 1 and name not in data.text]


def mrmr(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.select(str(data.path), target="price", recipe=[ds.MRMR(MRMR_PICKS)], columns=data.numeric).table


def mrmrs_mrmr(data: Dataset) -> pd.DataFrame:
    import mrmrs
    import polars as pl

    # mrmrs refuses small integers.
    frame = pl.scan_parquet(data.files).select(pl.col([*data.numeric, "price"]).cast(pl.Float64)).collect()
    picks = mrmrs.mrmr(frame.drop("price"), frame["price"], MRMR_PICKS, "regression")
    return _kept(data.numeric, [pick.name for pick in picks])


def mrmr_selection(data: Dataset) -> pd.DataFrame:
    """On pandas, since its Polars side calls functions that Polars no longer has."""
    from mrmr import mrmr_regression

    files = data.files[: max(1, len(data.files) * MRMR_SELECTION_ROWS // data.rows)]
    start = time.perf_counter()
    x, y = _read(files, data.numeric)
    x = x.astype(dict.fromkeys(data.flags, "float32"))
    answer = _kept(data.numeric, mrmr_regression(x, y, MRMR_PICKS, n_jobs=CORES, show_progress=False))
    if len(x) < data.rows:
        answer.attrs = {"seconds": (time.perf_counter() - start) * data.rows / len(x), "scaled": f"{len(x):,} rows"}
    return answer


def _search(data: Dataset, step: Any) -> pd.DataFrame:
    import distsel as ds

    return ds.select(str(data.path), target="price", recipe=[step], columns=data.features, cv="fold").table


def _sklearn_search(data: Dataset, selector: Any, n_jobs: int | None = CORES) -> pd.DataFrame:
    from sklearn.model_selection import PredefinedSplit
    from sklearn.preprocessing import scale

    x, y = _read(data.files, [*data.features, "fold"])
    selector.set_params(cv=PredefinedSplit(x.pop("fold")), n_jobs=n_jobs).fit(scale(x), y.to_numpy())
    return pd.DataFrame({"kept": selector.get_support()}, index=data.features)


def sequential(estimator: Callable[[], Any], k: int, data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return _search(data, ds.Sequential(estimator(), k=k))


def sklearn_sequential(estimator: Callable[[], Any], k: int, data: Dataset, n_jobs: int | None = CORES) -> pd.DataFrame:
    from sklearn.feature_selection import SequentialFeatureSelector

    return _sklearn_search(data, SequentialFeatureSelector(estimator(), n_features_to_select=k), n_jobs)


def rfecv(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return _search(data, ds.Recursive(forest(10, max_depth=8), rule="best"))


def sklearn_rfecv(data: Dataset) -> pd.DataFrame:
    from sklearn.feature_selection import RFECV

    return _sklearn_search(data, RFECV(forest(10, max_depth=8)))
