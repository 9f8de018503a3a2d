"""The peers of the model-based jobs, and the calls that no job file can spell.

Imports are local so that a process holds only its own library.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.peers import CORES
from benchmarks.scripts import map_arrays, read_target
from benchmarks.workloads import FOLDS, Dataset

MAX_VIF = 10
VIF_CALLS = 20
REPEATS = 5
MRMR_PICKS = 20
NEIGHBOURS = 3
SAMPLE_ROWS = 100_000  # the default of distsel's max_rows
# Estimators, as a job file names them
LINE = {"name": "LinearRegression"}
TREE = {"name": "DecisionTreeRegressor", "max_depth": 6, "random_state": 0}
FOREST = TREE | {"name": "RandomForestRegressor", "n_estimators": 10, "max_depth": 8, "max_features": 0.3}


@contextlib.contextmanager
def joblib_pool() -> Iterator[None]:
    """End joblib's idle workers afterwards, or the contender's process waits minutes for them."""
    from joblib.externals.loky import get_reusable_executor

    try:
        yield
    finally:
        get_reusable_executor(reuse=True).shutdown()


def estimator(spelt: dict[str, Any], **changes: Any) -> Any:
    from sklearn import ensemble, linear_model, tree

    parameters = spelt | changes
    return (vars(ensemble) | vars(linear_model) | vars(tree))[parameters.pop("name")](**parameters)


def kept_table(names: list[str], chosen: Collection[str]) -> pd.DataFrame:
    return pd.DataFrame({"kept": [name in chosen for name in names]}, index=names)


def _read(files: list[Path], names: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    frame = pq.read_table(files, columns=[*names, "price"]).to_pandas()
    price = frame.pop("price")
    return frame, price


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
    answer = kept_table(data.features, left).assign(vif=pd.Series({name: factor for _, name, factor in calls}))
    answer.attrs = {"seconds": np.mean(seconds) * len(calls), "scaled": f"{VIF_CALLS} of {len(calls):,} calls"}
    return answer


@functools.cache
def _fit_forest(file: Path, names: tuple[str, ...]) -> Any:
    forest = estimator(FOREST, n_estimators=50, max_depth=None, min_samples_leaf=5, n_jobs=CORES)
    return forest.fit(*_read([file], list(names))).set_params(n_jobs=None)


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


def sklearn_mi_knn(data: Dataset) -> pd.DataFrame:
    from sklearn.feature_selection import mutual_info_regression

    scores = mutual_info_regression(*_read(data.files, data.features), random_state=0, n_jobs=CORES)
    return pd.DataFrame({"mi_knn": scores}, index=data.features)


def _within(values: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How many values lie within each one's radius, itself included; in order of value, which searches faster."""
    order = values.argsort()
    values = values[order]
    radii = radii[order] * (1 - 1e-9)  # the neighbour that set the radius does not count
    return values.searchsorted(values + radii, side="right") - values.searchsorted(values - radii)


def kraskov(data: Dataset) -> pd.DataFrame:
    """A k-d tree finds the radii, and sorted columns give the counts within them."""
    from scipy.spatial import KDTree
    from scipy.special import digamma

    y = read_target(data, "price")
    y = y / y.std()

    def information(_: str, array: pa.ChunkedArray) -> float:
        x = array.to_numpy()
        points = np.column_stack([x / x.std(), y])
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        points = points[tree.indices]  # neighbouring queries then share their nodes
        radii = tree.query(points, [NEIGHBOURS + 1], p=np.inf)[0][:, 0]
        margins = sum(digamma(_within(values, radii)).mean() for values in points.T)
        return max(0, digamma(len(y)) + digamma(NEIGHBOURS) - margins)

    return pd.DataFrame({"mi_knn": map_arrays(data, data.features, information)}, index=data.features)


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


def strongest_signals(data: Dataset) -> list[str]:
    """The first numeric columns that move the price in a straight line; the second acts through its magnitude."""
    return [name for index, name in enumerate(data.features[:5]) if index != 1 and name not in data.text]


def mrmrs_mrmr(data: Dataset) -> pd.DataFrame:
    import mrmrs
    import polars as pl

    # mrmrs refuses small integers.
    frame = pl.scan_parquet(data.files).select(pl.col([*data.numeric, "price"]).cast(pl.Float64)).collect()
    picks = mrmrs.mrmr(frame.drop("price"), frame["price"], MRMR_PICKS, "regression")
    return kept_table(data.numeric, [pick.name for pick in picks])


def mrmr_selection(data: Dataset) -> pd.DataFrame:
    """On pandas, since its Polars side calls functions that Polars no longer has."""
    from mrmr import mrmr_regression

    x, y = _read(data.files, data.numeric)
    x = x.astype(dict.fromkeys(data.flags, "float32"))
    return kept_table(data.numeric, mrmr_regression(x, y, MRMR_PICKS, n_jobs=CORES, show_progress=False))


def _with_categories(data: Dataset) -> tuple[pd.DataFrame, pd.Series]:
    frame = pq.read_table(data.files, columns=[*data.features, "y"], read_dictionary=data.text).to_pandas()
    y = frame.pop("y")
    return frame.astype(dict.fromkeys(data.flags, "float32")), y


def _fit_lightgbm(x: pd.DataFrame, y: Any) -> pd.DataFrame:
    import lightgbm

    lightgbm.LGBMClassifier(n_jobs=CORES, verbose=-1).fit(x, y)
    return pd.DataFrame()


def sampled_rows(y: np.ndarray, size: int) -> np.ndarray:
    """As many rows of each class as distsel fits on, at random."""
    rng = np.random.default_rng(0)
    by_class = (np.flatnonzero(y == label) for label in range(y.max() + 1))
    chosen = [rng.choice(rows, min(len(rows), int(len(rows) * (size / len(y)))), replace=False) for rows in by_class]
    return np.sort(np.concatenate(chosen))


def lightgbm_on_the_sample(data: Dataset) -> pd.DataFrame:
    """One fit, whose importances would rank the columns."""
    y = read_target(data, "y")
    rows = sampled_rows(y, SAMPLE_ROWS)
    columns = map_arrays(data, data.features, lambda _, array: array.take(rows))
    x = pa.table(columns, names=data.features).to_pandas()
    return _fit_lightgbm(x.astype(dict.fromkeys(data.flags, "float32")), y[rows])


def rfecv_with_lightgbm(data: Dataset) -> pd.DataFrame:
    from benchmarks.quality_peers import rfecv

    x, y = _with_categories(data)
    rfecv(x, y.to_numpy(int), False, 0)
    return pd.DataFrame()


def _folded(data: Dataset, target: str = "price") -> tuple[np.ndarray, np.ndarray, Any]:
    """Standardised features, the target, and the folds of the fold column."""
    from sklearn.model_selection import PredefinedSplit
    from sklearn.preprocessing import scale

    frame = pq.read_table(data.files, columns=[*data.features, target, "fold"]).to_pandas()
    return scale(frame[data.features]), frame[target].to_numpy(), PredefinedSplit(frame["fold"])


def _supported(data: Dataset, selector: Any) -> pd.DataFrame:
    return pd.DataFrame({"kept": selector.get_support()}, index=data.features)


def sklearn_sequential(spelt: dict[str, Any], k: int, data: Dataset, n_jobs: int | None = CORES) -> pd.DataFrame:
    from sklearn.feature_selection import SequentialFeatureSelector

    x, y, folds = _folded(data)
    selector = SequentialFeatureSelector(estimator(spelt), n_features_to_select=k, cv=folds, n_jobs=n_jobs)
    return _supported(data, selector.fit(x, y))


def sklearn_rfecv(data: Dataset) -> pd.DataFrame:
    from sklearn.feature_selection import RFECV

    x, y, folds = _folded(data)
    return _supported(data, RFECV(estimator(FOREST), cv=folds, n_jobs=CORES).fit(x, y))


def sklearn_from_model(data: Dataset) -> pd.DataFrame:
    from sklearn.feature_selection import SelectFromModel

    return _supported(data, SelectFromModel(estimator(FOREST)).fit(*_folded(data)[:2]))


def sklearn_logistic_lasso(data: Dataset) -> pd.DataFrame:
    """On the same penalties."""
    from sklearn.linear_model import LogisticRegressionCV

    x, y, folds = _folded(data, "y")
    strengths = np.geomspace(1, 1000, 25) / np.abs((y - y.mean()) @ x).max()
    settings = {"l1_ratios": [1], "solver": "liblinear", "intercept_scaling": 10, "use_legacy_attributes": False}
    model = LogisticRegressionCV(Cs=strengths, cv=folds, scoring="neg_log_loss", n_jobs=CORES, **settings).fit(x, y)
    return pd.DataFrame({"coefficient": model.coef_[0]}, index=data.features)


def _shuffling_losses(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    from sklearn.inspection import permutation_importance

    model = estimator(FOREST).fit(x[train], y[train])
    return permutation_importance(model, x[test], y[test], n_repeats=REPEATS, random_state=0).importances_mean


def sklearn_permutation_by_fold(data: Dataset) -> pd.DataFrame:
    from joblib import Parallel, delayed

    x, y, folds = _folded(data)
    losses = Parallel(CORES)(delayed(_shuffling_losses)(x, y, *split) for split in folds.split())
    return pd.DataFrame({"importance_mean": np.mean(losses, axis=0)}, index=data.features)


def sklearn_model_scores(data: Dataset) -> pd.DataFrame:
    from joblib import Parallel, delayed
    from sklearn.model_selection import cross_val_score

    x, y, folds = _folded(data)
    scores = Parallel(CORES)(delayed(cross_val_score)(estimator(TREE), each[:, None], y, cv=folds) for each in x.T)
    return pd.DataFrame({"model_score": np.mean(scores, axis=1)}, index=data.features)


def compare(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    subsets = {"few": data.features[:5]}
    return ds.compare(str(data.path), "price", subsets, estimator(FOREST), columns=data.features, cv="fold")


def sklearn_compare(data: Dataset) -> pd.DataFrame:
    from sklearn.model_selection import cross_val_score

    x, y, folds = _folded(data)
    scores = [cross_val_score(estimator(FOREST), each, y, cv=folds, n_jobs=CORES).mean() for each in (x[:, :5], x)]
    return pd.DataFrame({"score": scores}, index=["few", "all"])


@functools.cache
def _in_memory(files: tuple[Path, ...], names: tuple[str, ...]) -> tuple[pd.DataFrame, pd.Series]:
    frame = pq.read_table(list(files), columns=[*names, "y"]).to_pandas()
    return frame[list(names)], frame["y"]


def in_memory(data: Dataset) -> tuple[pd.DataFrame, pd.Series]:
    return _in_memory(tuple(data.files), tuple(data.features))


def selector(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    chooser = ds.Selector([ds.KeepBest("test", k=10)])
    chooser.fit_transform(*in_memory(data))
    return _supported(data, chooser)


def sklearn_selector(data: Dataset) -> pd.DataFrame:
    from sklearn.feature_selection import SelectKBest

    chooser = SelectKBest(k=10)
    chooser.fit_transform(*in_memory(data))
    return _supported(data, chooser)
