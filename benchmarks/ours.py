"""distsel's side of each job. Imports are local so that a peer's process never loads distsel."""

from __future__ import annotations

import contextlib
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.workloads import TARGETS, Dataset


def filters(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    recipe = [ds.DropMissing(0.5), ds.DropLowVariance(0.0), ds.DropDuplicates()]
    return ds.select(str(data.path), recipe=recipe, exclude=list(TARGETS)).table


def profile(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.profile(str(data.path), exclude=list(TARGETS))


def correlation(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.correlation(str(data.path), exclude=list(TARGETS))


def auc(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.score(str(data.path), target="y", metrics=["auc"], columns=data.numeric)


def score(metric: str, data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.score(str(data.path), target="y", task="classification", metrics=[metric], exclude=["price"])


def screen(data: Dataset) -> pd.DataFrame:
    import distsel as ds

    return ds.select(str(data.path), target="y", recipe="screen", exclude=["price"]).table


def screen_command(data: Dataset, recipe: str = "screen") -> pd.DataFrame:
    program = Path(sysconfig.get_path("scripts"), "distsel")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "result")
        options = ["--target", "y", "--recipe", recipe, "--exclude", "price", "--out", str(out)]
        done = subprocess.run([program, "select", data.path, *options], capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"distsel exited with {done.returncode}: {done.stderr}")
        return pd.read_parquet(out / "table.parquet")


@contextlib.contextmanager
def two_workers(count: int = 2, memory_limit: str = "auto") -> Iterator[None]:
    """Make one-thread worker processes Dask's active client."""
    import dask
    from distributed import Client, LocalCluster

    # With the nanny's default, malloc returns every buffer to the system, and NumPy loops run 3x slower.
    malloc = {"MALLOC_TRIM_THRESHOLD_": 128 << 20, "MALLOC_MMAP_THRESHOLD_": 32 << 20}
    key = "distributed.nanny.pre-spawn-environ"
    with (
        dask.config.set({key: {**dask.config.get(key), **malloc}}),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(_load_distsel)
        yield


def _load_distsel() -> None:
    """A tiny warm-up may give one worker no task, so each imports and loads its compiled code here."""
    import distsel as ds
    from benchmarks.workloads import Workload, tables

    ds.select(next(tables(Workload(6000, 40, 1))), target="y", recipe="screen")
