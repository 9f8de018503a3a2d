"""Data far larger than the workers' memory."""

import os

import numpy as np
import pandas as pd

import distsel as ds

LIMIT = 400_000_000
ROWS = 100_000


def test_ten_times_the_memory_limit(tmp_path, caplog):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 100))).add_prefix("x")
    frame["near"] = frame["x0"] + 0.2 * rng.normal(size=ROWS)
    frame["y"] = frame["x0"] + frame["x1"] + rng.normal(size=ROWS) > 0
    first = tmp_path / "000.parquet"
    frame.to_parquet(first, use_dictionary=False)
    for copy in range(1, 10 * LIMIT // first.stat().st_size + 1):
        os.link(first, tmp_path / f"{copy:03}.parquet")

    with caplog.at_level("WARNING", "distributed"):
        result = ds.select(tmp_path, "y", recipe="screen", k=2, workers=2, memory_limit=LIMIT)
    assert result.selected == ["x0", "x1"]
    assert result.table.loc["near", "replaced_by"] == "x0"
    assert not [record for record in caplog.records if "Restarting" in record.getMessage()]
