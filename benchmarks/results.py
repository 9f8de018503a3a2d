"""What is done with a result, and a run's plan. Imports are local so that a peer's process never loads distsel."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import ours
from benchmarks.workloads import Dataset


def _chosen(data: Dataset) -> list[str]:
    return data.features[::4]


def _beside(data: Dataset, name: str) -> Path:
    return data.path.with_name(f"{data.path.name}-{name}")


@functools.cache
def _choice(file: Path, names: tuple[str, ...], folder: Path) -> Any:
    import distsel as ds

    result = ds.select(str(file), recipe=[], columns=names)
    result.save(folder)
    return result


def saved_choice(data: Dataset) -> Any:
    """A result that keeps every fourth column."""
    return _choice(data.files[0], tuple(_chosen(data)), _beside(data, "choice"))


def _written(data: Dataset, path: str) -> pd.DataFrame:
    import pyarrow.dataset

    written = pyarrow.dataset.dataset(path)
    n_rows, names = written.count_rows(), set(written.schema.names)
    return pd.DataFrame({"rows": [n_rows * (name in names) for name in data.features]}, data.features)


def apply(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    with tempfile.TemporaryDirectory() as out:
        ds.apply(saved_choice(data), str(data.path), out)
        return _written(data, out)


def apply_command(data: Dataset) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        ours.run_command("apply", _beside(data, "choice"), data.path, "--out", out)
        return _written(data, out)


def polars_apply(data: Dataset) -> pd.DataFrame:
    import polars as pl

    with tempfile.TemporaryDirectory() as out:
        pl.scan_parquet(data.files).select(_chosen(data)).sink_parquet(f"{out}/part.parquet", compression="snappy")
        return _written(data, out)


def dry_run(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.dry_run(str(data.path), "y")


def dry_run_command(data: Dataset) -> pd.DataFrame:
    ours.run_command("select", data.path, "--target=y", "--dry-run")
    return pd.DataFrame()


def saved_screen(data: Dataset) -> Path:
    folder = _beside(data, "screen")
    if not folder.exists():
        ours.SCREEN.result(data).save(folder)
    return folder


def diff(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.diff(ds.load(saved_screen(data)), ds.load(saved_screen(data)))


def diff_command(data: Dataset) -> pd.DataFrame:
    ours.run_command("diff", saved_screen(data), saved_screen(data))
    return pd.DataFrame()


def save(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    with tempfile.TemporaryDirectory() as out:
        ds.load(saved_screen(data)).save(out)
    return pd.DataFrame()
