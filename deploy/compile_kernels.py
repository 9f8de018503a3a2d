"""Runs distsel on small tables of every kind, so that the image holds its inner loops compiled."""

import itertools
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import distsel as ds

N_ROWS = 6000  # enough distinct values for columns to be sorted
TARGETS = ("two", "many", "amount", "whole")


def table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    a, b, c, d = rng.normal(size=(4, N_ROWS))
    signal = a + b * c + rng.normal(size=N_ROWS)
    whole = np.round(1e5 * np.exp(d)).astype(np.int64)
    columns = {
        "float64": a,
        "float32": b.astype(np.float32),
        "near": a + d / 100,
        "int64": whole,
        "uint64": whole.astype(np.uint64)[::-1],
        "int8": np.round(3 * c).astype(np.int8),
        "flag": d > 0,
        "zeros": np.where(a > 1, c, 0),
        "levels": np.round(c).astype(str),
        "key": np.arange(N_ROWS).astype(str),
    }
    frame = pd.DataFrame(columns).astype({"int64": "Int64", "uint64": "UInt64", "int8": "Int8", "flag": "boolean"})
    frame = frame.join(frame.mask(rng.random(frame.shape) < 0.1).add_suffix(" with gaps"))
    return frame.assign(
        two=signal > 1,
        many=np.digitize(signal, [-1, 0, 1]).astype(str),
        amount=signal,
        whole=np.round(1e4 * np.exp(signal / 2)).astype(np.int64),
        weight=rng.uniform(0.5, 2, N_ROWS),
        group=rng.integers(500, size=N_ROWS),
        day=pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(N_ROWS) // 50, "D"),
    )


def wide_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Pairs among so many columns are first sifted in 32 bits."""
    numbers = pd.DataFrame(np.random.default_rng(1).normal(size=(N_ROWS, 1100)).astype(np.float32)).add_prefix("x")
    return frame.join(numbers.mask((numbers > 1.5) & (np.arange(1100) % 10 == 0)))


def main() -> None:
    logging.getLogger("distsel").setLevel(logging.ERROR)
    frame = table()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        data.mkdir()
        for part, rows in enumerate(np.array_split(np.arange(N_ROWS), 2)):
            frame.iloc[rows].to_parquet(data / f"{part}.parquet")
        scales = [{}, {"exact_rows": 0, "cache": Path(folder, "cache")}]
        roles = [{}, {"weights": "weight"}, {"groups": "group"}, {"time": "day"}]
        for target, scale, role in itertools.product(TARGETS, scales, roles):
            given = {"exclude": [each for each in TARGETS if each != target], **scale, **role}
            ds.select(data, target, recipe="screen", **given)
            ds.select(data, target, max_rows=500, cv=2, **given)
        for scale in scales:
            ds.profile(data, **scale)
            ds.correlation(data, **scale)
            ds.score(data, "group", task="classification", **scale)  # many classes take wider keys
    ds.select(wide_table(frame), "two", recipe="screen")


if __name__ == "__main__":
    main()
