"""How the work scales with workers, rows, columns and a cache, and what starting up costs."""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import ours
from benchmarks.workloads import Dataset

REPEATS = 10
PRODUCT_ROWS = 4_000


def repeated(data: Dataset) -> Dataset:
    """Every file ten times over, as hard links."""
    folder = data.path.with_name(f"{data.path.name}-{REPEATS}-times")
    if not folder.exists():
        folder.mkdir()
        for copy in range(REPEATS):
            for file in data.files:
                os.link(file, folder / f"{copy}-{file.name}")
    return dataclasses.replace(data, path=folder)


def longer(data: Dataset) -> pd.DataFrame:
    return ours.SCREEN.python(repeated(data))


def _cache(data: Dataset) -> Path:
    return data.path.with_name(f"{data.path.name}-cache")


def first_run(data: Dataset) -> pd.DataFrame:
    shutil.rmtree(_cache(data), ignore_errors=True)
    return rerun(data)


def rerun(data: Dataset) -> pd.DataFrame:
    return ours.SCREEN.python(data, cache=_cache(data))


def weighted(data: Dataset) -> pd.DataFrame:
    """One of the features, which is positive and differs on every row, serves as the weights."""
    weights = next(name for name in data.features if name.startswith("f64") and name not in data.gappy)
    return ours.SCREEN.python(data, weights=weights)


def _screen_window(data: Dataset, files: list[Path], **more: Any) -> pd.DataFrame:
    import distsel as ds

    # The full-size window is past the default exact_rows anyway; a warm-up must take the same path.
    return ds.select(files, recipe="screen", exact_rows=0, **ours.keywords(data, "y"), **more).table


def fresh_window(data: Dataset) -> pd.DataFrame:
    return _screen_window(data, data.files[1:])


def first_night(data: Dataset) -> pd.DataFrame:
    with tempfile.TemporaryDirectory(dir=data.path.parent) as empty:
        return _screen_window(data, data.files[1:], cache=empty)


def last_night(data: Dataset) -> None:
    shutil.rmtree(_cache(data), ignore_errors=True)
    _screen_window(data, data.files[:-1], cache=_cache(data))


def slid_window(data: Dataset) -> pd.DataFrame:
    """The window moves on by one file, from a copy of last night's cache, so that each repeat has a file to read."""
    if not _cache(data).exists():
        last_night(data)
    with tempfile.TemporaryDirectory(dir=data.path.parent) as folder:
        shutil.copytree(_cache(data), folder, dirs_exist_ok=True)
        start = time.perf_counter()
        answer = _screen_window(data, data.files[1:], cache=folder)
        answer.attrs = {"seconds": time.perf_counter() - start}
        cached = sum(path.stat().st_size for path in Path(folder).rglob("*"))
    answer.attrs["cache_share"] = cached / sum(path.stat().st_size for path in data.files)
    return answer


def full_product(data: Dataset) -> pd.DataFrame:
    """The float32 matrix product alone, with nothing read or scored, on some of the rows and scaled to all."""
    rows = min(PRODUCT_ROWS, data.rows)
    matrix = np.random.default_rng(0).standard_normal((len(data.numeric), rows), np.float32)
    product = np.ones((len(matrix), len(matrix)), np.float32)
    start = time.perf_counter()
    for first in range(0, len(matrix), 4096):  # the upper triangle only, as syrk would
        block = matrix[first : first + 4096]
        product[first : first + 4096, first : first + 4096] = block @ block.T
        product[first : first + 4096, first + 4096 :] = block @ matrix[first + 4096 :].T
    answer = pd.DataFrame(index=data.features)
    answer.attrs = {"seconds": (time.perf_counter() - start) * data.rows / rows, "scaled": f"{rows:,} rows"}
    return answer


def _passed(data: Dataset, *arguments: str) -> pd.DataFrame:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return pd.DataFrame(index=data.features)


def bare_import(data: Dataset) -> pd.DataFrame:
    return _passed(data, "-c", "import distsel")


def usage(data: Dataset) -> pd.DataFrame:
    return _passed(data, "-m", "distsel", "--help")


def demo(data: Dataset) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        return _passed(data, "-m", "distsel", "demo", "--out", out)


def compilation(data: Dataset) -> pd.DataFrame:
    """What the first command on a new install takes beyond the second."""
    command = [sys.executable, "-m", "distsel", "select", data.path, "--target", "y", "--exclude", "price"]
    seconds = []
    with tempfile.TemporaryDirectory() as empty:
        for _ in range(2):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, env=os.environ | {"NUMBA_CACHE_DIR": empty})
            seconds.append(time.perf_counter() - start)
    answer = pd.DataFrame(index=data.features)
    answer.attrs = {"seconds": seconds[0] - seconds[1]}
    return answer
