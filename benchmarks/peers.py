"""The same jobs with today's tools, each on every core. Imports are local so that a process holds only its own.

The workloads' gaps are nulls, never NaN, so the peers are spared that check.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.workloads import Dataset

if TYPE_CHECKING:
    import polars as pl

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
BLOCKS_PER_CORE = 8
MI_BINS = 32

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(function, items))


def map_columns(data: Dataset, names: list[str], function: Callable[[pl.Series], Result]) -> list[Result]:
    """Reading in blocks of columns reuses memory, which is twice as fast as one query over the whole table."""
    import polars as pl

    scan = pl.scan_parquet(data.files)
    size = math.ceil(len(names) / (BLOCKS_PER_CORE * CORES))
    blocks = [names[start : start + size] for start in range(0, len(names), size)]
    done = in_threads(lambda block: [function(column) for column in scan.select(block).collect()], blocks)
    return [result for block in done for result in block]


def per_column(
    data: Dataset, names: list[str], field: str, score: Callable[[pl.Series, np.ndarray], float]
) -> pd.DataFrame:
    import polars as pl

    y = pl.read_parquet(data.files, columns=["y"])["y"].to_numpy()
    return pd.DataFrame({field: map_columns(data, names, lambda column: score(column, y))}, index=names)


def valued(column: pl.Series, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if column.has_nulls():
        column, y = column.drop_nulls(), y[column.is_not_null().to_numpy()]
    values = column.to_numpy()
    return values.view(np.uint8) if values.dtype == bool else values, y


def decode(data: Dataset) -> pd.DataFrame:
    """The floor: decode every feature and compute nothing. One column at a time stays in cache."""

    def read(path: Path) -> None:
        with pq.ParquetFile(path, pre_buffer=False, read_dictionary=data.text) as file:
            for name in data.features:
                file.read([name], use_threads=False)

    in_threads(read, data.files)
    return pd.DataFrame()


def _describe(data: Dataset, extra: Callable[[pl.Series], dict[str, object]]) -> pd.DataFrame:
    import polars as pl

    # Mixing in the position tells a copy from a reordering.
    position = pl.int_range(data.rows, eager=True).hash()

    def describe(column: pl.Series) -> dict[str, object]:
        return {
            "n_missing": column.null_count(),
            "missing_rate": column.null_count() / len(column),
            "variance": None if column.dtype == pl.String else column.cast(pl.Float64).var(ddof=0),
            "hash": str((column.hash() ^ position).sum()),
            **extra(column),
        }

    return first_copies(pd.DataFrame(map_columns(data, data.features, describe), index=data.features))


def first_copies(table: pd.DataFrame) -> pd.DataFrame:
    """With `duplicate_of` in place of `hash`."""
    first = table.index.to_series().groupby(table.pop("hash")).transform("first")
    return table.assign(duplicate_of=first.where(first != table.index))


def polars_filters(data: Dataset) -> pd.DataFrame:
    table = _describe(data, lambda column: {})
    return table.assign(kept=~((table.missing_rate > 0.5) | (table.variance <= 0) | table.duplicate_of.notna()))


def polars_profile(data: Dataset) -> pd.DataFrame:
    import polars as pl

    def extra(column: pl.Series) -> dict[str, object]:
        present = column.drop_nulls()
        counts = present.sort().rle().struct.field("len") if column.dtype.is_float() else present.unique_counts()
        top = max(counts.to_numpy().max(), column.null_count())
        row: dict[str, object] = {"n_distinct": len(counts), "top_share": top / len(column)}
        if column.dtype == pl.String:
            return row
        numbers = present.cast(pl.Float64)
        return {**row, "mean": numbers.mean(), "min": numbers.min(), "max": numbers.max()}

    return _describe(data, extra)


def numpy_correlation(data: Dataset) -> pd.DataFrame:
    """Gaps take the mean, which is less work than the pairwise-complete answer."""
    import polars as pl

    names = data.numeric
    matrix = np.empty((len(names), data.rows))
    slots = dict(zip(names, matrix, strict=True))

    def fill(column: pl.Series) -> None:
        slots[column.name][:] = column.cast(pl.Float64).fill_null(strategy="mean").to_numpy()

    map_columns(data, names, fill)
    return pd.DataFrame(np.corrcoef(matrix), index=names, columns=names)


def _pairs(y: np.ndarray) -> np.ndarray:
    """Of each class with the rest; for two classes, of the second."""
    sizes = np.bincount(y) if y.max() > 1 else np.count_nonzero(y)
    return sizes * (len(y) - sizes)


def _auc(data: Dataset, auc: Callable[[np.ndarray, np.ndarray], float | np.ndarray]) -> pd.DataFrame:
    def two_sided(column: pl.Series, y: np.ndarray) -> float:
        values, labels = valued(column, y)
        # Pairs with a gap are ties, so they only dilute the distance from one half.
        share = _pairs(labels) / _pairs(y) if len(labels) < len(y) else 1
        return float(np.mean(0.5 + np.abs(auc(values, labels) - 0.5) * share))

    return per_column(data, data.numeric, "auc", two_sided)


def scipy_auc(data: Dataset) -> pd.DataFrame:
    from scipy.stats import rankdata

    def auc(values: np.ndarray, y: np.ndarray) -> np.ndarray:
        ranks = rankdata(values)
        if y.max() > 1:
            sizes, sums = np.bincount(y), np.bincount(y, ranks)
        else:
            sizes, sums = np.count_nonzero(y), ranks[y == 1].sum(dtype=np.float64)
        return (sums - sizes * (sizes + 1) / 2) / (sizes * (len(y) - sizes))

    return _auc(data, auc)


def sklearn_auc(data: Dataset) -> pd.DataFrame:
    from sklearn.metrics import roc_auc_score

    return _auc(data, lambda values, y: roc_auc_score(y, values))


def polars_ds_auc(data: Dataset) -> pd.DataFrame:
    import polars as pl
    import polars_ds as pds

    def auc(values: np.ndarray, y: np.ndarray) -> float:
        return float(pl.DataFrame({"x": values, "y": y}).select(pds.query_roc_auc("y", "x")).item())

    return _auc(data, auc)


def _crosstab(column: pl.Series, y: np.ndarray, gaps: bool = True) -> np.ndarray:
    """Counts by level and class; with `gaps`, missing is a level."""
    import polars as pl

    counts = pl.DataFrame({"x": column, "y": y}).group_by("x", "y").len()
    counts = counts if gaps else counts.drop_nulls()
    return counts.pivot("y", index="x", values="len").drop("x").fill_null(0).to_numpy().astype(np.int64)


def sklearn_mi(data: Dataset) -> pd.DataFrame:
    """`mutual_info_score` over quantile bins, handed the counts because its own counting sorts the labels."""
    from sklearn.metrics import mutual_info_score

    def mi(column: pl.Series, y: np.ndarray) -> float:
        if not column.dtype.is_numeric():
            return float(mutual_info_score(None, None, contingency=_crosstab(column, y)))
        values = column.to_numpy()
        present = column.drop_nulls().to_numpy()
        edges = np.unique(np.quantile(present, np.linspace(0, 1, MI_BINS + 1)[1:]))
        # NaN sorts past the maximum, into a bin of its own.
        bins, classes = np.searchsorted(edges, values), int(y.max()) + 1
        counts = np.bincount(bins * classes + y, minlength=(len(edges) + 1) * classes).reshape(-1, classes)
        return float(mutual_info_score(None, None, contingency=counts))

    return per_column(data, data.features, "mi_raw", mi)


def scipy_test(data: Dataset) -> pd.DataFrame:
    from scipy.stats import chi2_contingency, f_oneway

    def statistic(column: pl.Series, y: np.ndarray) -> float:
        if not column.dtype.is_numeric():
            return float(chi2_contingency(_crosstab(column, y, gaps=False), correction=False).statistic)
        values, y = valued(column, y)
        groups = [values.compress(y == label).astype(np.float64, copy=False) for label in range(y.max() + 1)]
        return float(f_oneway(*groups).statistic)

    return per_column(data, data.features, "statistic", statistic)


def scipy_regression(data: Dataset) -> pd.DataFrame:
    """One line and its test for each column, on all rows, which is less work than a held-out error."""
    import polars as pl
    from scipy.stats import linregress

    y = pl.read_parquet(data.files, columns=["price"])["price"].to_numpy()

    def r(column: pl.Series) -> float:
        values, target = valued(column, y)
        return float(linregress(values.astype(np.float64), target).rvalue)

    return pd.DataFrame({"r": map_columns(data, data.numeric, r)}, index=data.numeric)


def scipy_ks(data: Dataset) -> pd.DataFrame:
    from scipy.stats import ks_2samp

    def distance(column: pl.Series, y: np.ndarray) -> float:
        values, y = valued(column, y)
        return float(
            ks_2samp(*(values.compress(y == label).astype(float) for label in (0, 1)), method="asymp").statistic
        )

    return per_column(data, data.numeric, "ks", distance)


def polars_unusable(data: Dataset) -> pd.DataFrame:
    """Identifiers, constants and dates."""
    import polars as pl

    def usable(column: pl.Series) -> bool:
        if column.dtype == pl.String or column.dtype.is_integer():
            return 1 < column.n_unique() < 0.95 * len(column)
        return column.dtype != pl.Date and column.min() != column.max()

    return pd.DataFrame({"kept": map_columns(data, data.features, usable)}, index=data.features)


def polars_derived(data: Dataset) -> pd.DataFrame:
    """The variance of every column, after deriving indicators of gaps, parts of dates and of levels."""
    import polars as pl

    def variances(column: pl.Series) -> dict[str, float]:
        derived = [column.is_null().alias(f"{column.name}_missing")] * column.has_nulls()
        if column.dtype == pl.Date:
            parts = ("year", "month", "day", "weekday")
            derived += [getattr(column.dt, part)().alias(f"{column.name}_{part}") for part in parts]
        else:
            derived += column.to_dummies().get_columns() if column.dtype == pl.String else [column]
        return {each.name: each.var(ddof=0) for each in derived}

    found = map_columns(data, data.features, variances)
    return pd.DataFrame({"variance": {name: value for each in found for name, value in each.items()}})


def derived_names(data: Dataset) -> list[str]:
    """One derived column of each kind, for each source."""
    months = [f"{name}_month" for name in data.features if name.startswith("date")]
    return [*months, *(f"{name}_level 0" for name in data.text), *(f"{name}_missing" for name in data.gappy)]
