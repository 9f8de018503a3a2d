"""A cache saves reading, and never changes a result."""

import errno
import json
import os
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distsel as ds
from distsel.data.sources.parquet.piece import ParquetPiece
from distsel.engine import codec
from distsel.engine.cache import CHECK_BYTES, TIME_BYTES


def customers(seed=0, rows=600):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    frame["near"] = frame["a"] + 0.2 * rng.normal(size=rows)
    frame["gappy"] = frame["b"].where(rng.random(rows) < 0.7) + rng.normal(size=rows)
    frame["city"] = rng.choice(["north", "south", None], rows)
    frame["shop"] = np.arange(rows) // 10
    frame["amount"] = frame["a"] + frame["b"] + rng.normal(size=rows)
    return frame.assign(y=frame["amount"] > 0)


@pytest.fixture(scope="module")
def data(write_parquet):
    return write_parquet(customers(), [[200, 200], [200]])


@pytest.fixture
def decoded(monkeypatch):
    names, read, stream = [], ParquetPiece.read, ParquetPiece.stream
    monkeypatch.setattr(ParquetPiece, "read", lambda *given: names.extend(given[1]) or read(*given))
    monkeypatch.setattr(ParquetPiece, "stream", lambda *given: names.extend(given[1]) or stream(*given))
    return names


def select(data, target="y", recipe="screen", **options):
    return ds.select(data, target, recipe=recipe, exclude=["amount" if target == "y" else "y"], **options)


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.table, b.table)
    assert (a.warnings, a.facts, list(a.details)) == (b.warnings, b.facts, list(b.details))


def entries(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"k": 2}, {"k": 4}),
        ({"k": 2}, {}),
        ({"k": 2, "exact_rows": 0}, {"k": 4, "exact_rows": 0}),
        (
            {"recipe": [ds.DropMissing(0.1), ds.DropCorrelated(0.99)]},
            {"recipe": [ds.DropMissing(0.5), ds.DropCorrelated(0.5)]},
        ),
        ({"recipe": [ds.DropCollinear(50), ds.MRMR(2)]}, {"recipe": [ds.DropCollinear(2), ds.MRMR(3)]}),
        tuple({"recipe": [ds.MRMR(k), ds.Lasso()], "target": "amount"} for k in (4, 3)),
        ({"recipe": "auto", "k": 2, "cv": 2}, {"recipe": "auto", "k": 3, "cv": 2}),
    ],
    ids=["screen", "without k", "binned", "thresholds", "linear", "lasso", "auto"],
)
def test_another_k_or_threshold_decodes_nothing(data, tmp_path, decoded, first, second):
    select(data, cache=tmp_path, **first)
    assert decoded
    decoded.clear()
    again = select(data, cache=tmp_path, **second)
    assert decoded == []
    assert_same(again, select(data, **second))


@pytest.mark.parametrize(("target", "exact_rows"), [("y", 0), ("amount", 10**7)])
def test_runs_that_share_a_cache_equal_those_without(data, write_parquet, tmp_path, target, exact_rows):
    for options in (
        {},
        {"groups": "shop"},
        {"validation": write_parquet(customers(1))},
        {"validation": write_parquet(customers(2))},
        {"where": [("c", ">", 0)], "random_state": 1},
        {"categorical": ["shop"], "missing": {"shop": [3]}},
        {"recipe": [ds.MissingIndicators(), ds.OneHot(), ds.DropCorrelated(0.9), ds.Lasso()]},
    ):
        options |= {"target": target, "exact_rows": exact_rows}
        expected = select(data, **options)
        for _ in ("fill", "reuse"):
            assert_same(select(data, cache=tmp_path, **options), expected)


@pytest.mark.parametrize(
    "later", [[ds.KeepBest("auc", k=3)], [ds.DropCorrelated(0.5)], [ds.Lasso()], [ds.BoostedTrees(2)]], ids=repr
)
def test_a_name_that_two_steps_derive_is_not_confused(write_parquet, tmp_path, later):
    """`x_missing` marks the gaps after MissingIndicators, and the level "missing" after OneHot."""
    x = np.random.default_rng(0).choice(["missing", "here", "there", None], 400)
    data = write_parquet(pd.DataFrame({"x": x, "z": (x == "missing") * 1.0, "y": x == "missing"}))
    for derive, auc in ((ds.MissingIndicators(), 2 / 3), (ds.OneHot(), 1)):
        options = {"recipe": [derive, ds.Score(), *later], "cv": 2}
        cached = ds.select(data, "y", cache=tmp_path, **options)
        assert cached.table.loc["x_missing", "auc"] == pytest.approx(auc, abs=0.05)
        assert_same(cached, ds.select(data, "y", **options))


def test_derived_columns_are_reused(data, tmp_path, decoded):
    select(data, cache=tmp_path, recipe=[ds.OneHot(), ds.KeepBest("auc", k=2)])
    decoded.clear()
    assert len(select(data, cache=tmp_path, recipe=[ds.OneHot(), ds.KeepBest("auc", k=3)]).selected) == 3
    assert decoded == []


def test_long_lists_of_values_are_told_apart(data, tmp_path):
    values = np.arange(-1000, 1000)
    for kept in (values, np.where(values == 5, 6, values)):  # NumPy prints the two alike
        options = {"missing": {"shop": np.where(kept > 9, -kept, kept)}}
        assert_same(select(data, cache=tmp_path, **options), select(data, **options))


def test_a_changed_file_is_read_again(tmp_path):
    file, cache = tmp_path / "t.parquet", tmp_path / "cache"
    frame = customers()
    frame.to_parquet(file, compression=None)
    old, size = select(file, cache=cache), file.stat().st_size
    frame.assign(a=frame["a"].to_numpy()[::-1]).to_parquet(file, compression=None)
    assert file.stat().st_size == size
    new = select(file, cache=cache)
    assert_same(new, select(file))
    assert new.table["auc"]["a"] < old.table["auc"]["a"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:-1] + bytes([own[-1] ^ 1]),
        lambda own, other: other,
    ],
    ids=["emptied", "cut short", "one bit", "misplaced"],
)
def test_a_damaged_entry_is_computed_again(data, tmp_path, decoded, damage):
    expected, cost = select(data, cache=tmp_path), sorted(decoded)
    contents = [path.read_bytes() for path in entries(tmp_path)]
    for at, path in enumerate(entries(tmp_path)):
        path.write_bytes(damage(contents[at], contents[at - 1]))
    for reads in (cost, []):
        decoded.clear()
        assert_same(select(data, cache=tmp_path), expected)
        assert sorted(decoded) == reads


def test_entries_are_json_and_arrays_not_pickles(data, tmp_path):
    select(data, cache=tmp_path)
    assert entries(tmp_path)
    for path in entries(tmp_path):
        stored = path.read_bytes()[CHECK_BYTES + TIME_BYTES :]
        content = pa.decompress(stored[8:], int.from_bytes(stored[:8]), "zstd", asbytes=True)
        assert json.loads(content.partition(b"\n")[0]) is not None
    foreign = b'{"Popen": []}\n'
    with pytest.raises(KeyError):
        codec.decode(len(foreign).to_bytes(8) + pa.compress(foreign, "zstd", asbytes=True))


def test_a_cache_can_be_on_another_file_system(data, tmp_path, decoded):
    cache = f"memory://{tmp_path.name}"
    expected = select(data, cache=cache)
    decoded.clear()
    assert_same(select(data, cache=cache), expected)
    assert decoded == []
    fsspec.filesystem("memory").rm(cache, recursive=True)


def test_a_full_disk_is_named_and_leaves_no_draft(data, tmp_path, monkeypatch):
    def write_bytes(path, _content):
        path.touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    with pytest.raises(ds.DistselError, match=r"No space left.*free some space"):
        select(data, cache=tmp_path)
    assert entries(tmp_path) == []
