"""Calls and peers for the remaining metrics and commands."""

from __future__ import annotations

import tempfile
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from benchmarks.peers import map_columns, per_column, valued
from benchmarks.workloads import Dataset

if TYPE_CHECKING:
    import polars as pl


def regression(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.score(str(data.path), target="price", metrics=["r", "test", "mse"], columns=data.numeric)


def scipy_regression(data: Dataset) -> pd.DataFrame:
    """One line and its test for each column, on all rows, which is less work than a held-out error."""
    import polars as pl
    from scipy.stats import linregress

    y = pl.read_parquet(data.files, columns=["price"])["price"].to_numpy()

    def r(column: pl.Series) -> float:
        values, target = valued(column, y)
        return float(linregress(values.astype(np.float64), target).rvalue)

    return pd.DataFrame({"r": map_columns(data, data.numeric, r)}, index=data.numeric)


def ks(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.score(str(data.path), target="y", metrics=["ks"], columns=data.numeric)


def scipy_ks(data: Dataset) -> pd.DataFrame:
    from scipy.stats import ks_2samp

    def distance(column: pl.Series, y: np.ndarray) -> float:
        values, y = valued(column, y)
        return float(
            ks_2samp(*(values.compress(y == label).astype(float) for label in (0, 1)), method="asymp").statistic
        )

    return per_column(data, data.numeric, "ks", distance)


def _chosen(data: Dataset) -> list[str]:
    return data.features[::4]


def _written(data: Dataset, path: str) -> pd.DataFrame:
    import pyarrow.dataset

    written = pyarrow.dataset.dataset(path)
    return pd.DataFrame(
        {"rows": [written.count_rows() * (name in written.schema.names) for name in data.features]}, data.features
    )


def apply(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    with tempfile.TemporaryDirectory() as out:
        ds.apply(ds.select(str(data.files[0]), recipe=[], columns=_chosen(data)), str(data.path), out)
        return _written(data, out)


def polars_apply(data: Dataset) -> pd.DataFrame:
    import polars as pl

    with tempfile.TemporaryDirectory() as out:
        pl.scan_parquet(data.files).select(_chosen(data)).sink_parquet(f"{out}/part.parquet", compression="snappy")
        return _written(data, out)
