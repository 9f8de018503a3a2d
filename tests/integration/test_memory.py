"""Data far larger than the workers' memory."""

import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import distsel as ds

LIMIT = 400_000_000
ROWS = 100_000


def on_a_small_worker(data, caplog, **options):
    with caplog.at_level("WARNING", "distributed"):
        result = ds.select(data, "y", workers=1, memory_limit="1GB", **options)
    assert not [record for record in caplog.records if "Restarting" in record.getMessage()]
    return result


@pytest.mark.parametrize("recipe", ["screen", "auto"])
def test_long_text_in_one_row_group(tmp_path, caplog, recipe):
    x = np.random.default_rng(0).normal(size=300_000)
    notes = pc.utf8_rpad(pa.array(np.arange(len(x)) % 50_000).cast(pa.large_string()), 2000, "z")
    pq.write_table(pa.table({"note": notes, "x": x, "y": x > 0}), tmp_path / "t.parquet")
    result = on_a_small_worker(tmp_path, caplog, recipe=recipe)
    assert (result.selected, result.table.loc["note", "n_distinct"]) == (["x"], 50_000)


def test_a_thousand_classes(tmp_path, caplog):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200_000, 3)), columns=list("abc")).assign(y=rng.integers(1000, size=200_000))
    frame["a"] += frame["y"] / 100
    frame.assign(level=rng.integers(5000, size=200_000).astype(str)).to_parquet(tmp_path / "t.parquet")
    assert on_a_small_worker(tmp_path, caplog, recipe="screen", task="classification").selected == ["a"]
    with pytest.raises(ds.DistselError, match=r"1,000 classes would take [\d.]+ MiB"):
        ds.select(tmp_path, "y", task="classification", memory_limit="1GB", exclude="level")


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
