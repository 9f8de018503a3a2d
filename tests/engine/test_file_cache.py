"""A nightly run reads only the files that are new, and gives what a fresh run gives."""

import logging
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import distsel as ds
from distsel.data.sources.parquet.piece import ParquetPiece

DAY = 24 * 3600


class EitherTask(BaseEstimator):
    """Least squares that says nothing of whether the target holds classes."""

    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X, y)[0]
        return self


def write_day(folder, day, rows=1500, **changes):
    rng = np.random.default_rng(day)
    frame = pd.DataFrame(rng.normal(size=(rows + day, 3)), columns=list("abc"))
    n = len(frame)
    frame = frame.assign(
        near=frame["a"] + 0.1 * rng.normal(size=n),
        copy=frame["b"],
        gappy=(frame["b"] + rng.normal(size=n)).where(rng.random(n) < 0.7),
        city=rng.choice(["north", "south", None], n),
        shop=rng.integers(400, size=n),
        when=pd.Timestamp("2026-01-01") + pd.to_timedelta(day + rng.random(n), "D"),
        w=rng.random(n),
        amount=frame["a"] + frame["b"] + rng.normal(size=n),
    )
    frame = frame.assign(y=frame["amount"] > 1).assign(**changes)
    (folder / f"day={day:02}").mkdir(parents=True, exist_ok=True)
    frame.to_parquet(folder / f"day={day:02}" / "part.parquet", row_group_size=1000)


@pytest.fixture
def lake(tmp_path):
    for day in range(1, 13):
        write_day(tmp_path / "lake", day)
    return tmp_path / "lake"


@pytest.fixture
def decoded(monkeypatch):
    """The days whose files have been decoded."""
    days = set()

    def counting(method):
        return lambda piece, *more: days.add(int(Path(piece.file.path).parent.name[4:])) or method(piece, *more)

    for name in ("read", "stream"):
        monkeypatch.setattr(ParquetPiece, name, counting(getattr(ParquetPiece, name)))
    return days


def slide(lake):
    (lake / "day=01" / "part.parquet").unlink()
    write_day(lake, 13)


def select(lake, target="y", recipe="screen", **options):
    exclude = {"y", "amount", "w", "shop", "when", "day"} - {
        target,
        *filter(lambda each: isinstance(each, str), options.values()),
    }
    return ds.select(lake, target, recipe=recipe, exclude=sorted(exclude), **{"exact_rows": 1000} | options)


def assert_same(cached, fresh):
    pd.testing.assert_frame_equal(cached.table, fresh.table, rtol=1e-9)
    assert cached.facts == fresh.facts
    assert cached.warnings == fresh.warnings


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target": "amount"},
        {"weights": "w"},
        {"groups": "shop"},
        {"time": "when"},
        {"where": [("c", ">", -1)]},
        {"recipe": [ds.DropDuplicates(), ds.MissingIndicators(), ds.KeepBest("auc", k=3)]},
    ],
    ids=str,
)
def test_a_window_that_slides_decodes_only_the_new_file(lake, tmp_path, decoded, caplog, options):
    select(lake, cache=tmp_path / "cache", **options)
    assert decoded == set(range(1, 13))
    slide(lake)
    decoded.clear()
    cached = select(lake, cache=tmp_path / "cache", **options)
    assert decoded == {13}
    assert_same(cached, select(lake, **options))
    assert not caplog.records


def test_auto_says_that_its_search_reads_every_file_again(lake, tmp_path, caplog):
    select(lake, cache=tmp_path / "cache", recipe="auto")
    slide(lake)
    assert_same(select(lake, cache=tmp_path / "cache", recipe="auto"), select(lake, recipe="auto"))
    [message] = caplog.messages
    assert "11 cached files were read again, because auto's model changes" in message


def test_a_window_that_only_loses_a_file_decodes_nothing(lake, tmp_path, decoded):
    select(lake, cache=tmp_path / "cache")
    (lake / "day=05" / "part.parquet").unlink()
    decoded.clear()
    cached = select(lake, cache=tmp_path / "cache")
    assert decoded == set()
    assert_same(cached, select(lake))


def test_a_window_that_where_moves_decodes_only_the_new_file(lake, tmp_path, decoded):
    select(lake, cache=tmp_path / "cache", where=[("day", ">=", 1), ("day", "<", 11)])
    decoded.clear()
    where = [("day", ">=", 2), ("day", "<", 12)]
    cached = select(lake, cache=tmp_path / "cache", where=where)
    assert decoded == {11}
    assert_same(cached, select(lake, where=where))


def test_a_rewritten_file_alone_is_read_again(lake, tmp_path, decoded):
    select(lake, cache=tmp_path / "cache")
    write_day(lake, 4, c=7.0)
    decoded.clear()
    cached = select(lake, cache=tmp_path / "cache")
    assert decoded == {4}
    assert_same(cached, select(lake))


def test_workers_share_the_cache_with_threads(lake, tmp_path, decoded, client):
    select(lake, cache=tmp_path / "cache", client=client)
    slide(lake)
    cached = select(lake, cache=tmp_path / "cache")
    assert decoded == {13}
    assert_same(cached, select(lake, client=client))


@pytest.mark.parametrize(
    ("target", "change", "cause"),
    [
        ("y", {"y": True, "rows": 30_000}, "the classes, or the positive one, changed"),
        ("amount", {"amount": lambda frame: 50 + frame["amount"], "rows": 9000}, "the bins of the target moved"),
    ],
)
def test_a_forced_rescan_says_why(lake, tmp_path, decoded, caplog, target, change, cause):
    select(lake, target, cache=tmp_path / "cache")
    write_day(lake, 13, **change)
    decoded.clear()
    cached = select(lake, target, cache=tmp_path / "cache")
    assert len(decoded) == 13
    assert f"12 cached files were read again, because {cause}" in caplog.text
    assert_same(cached, select(lake, target))


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        ({}, {"shop": lambda frame: frame["shop"].astype(float)}, {"groups": "shop"}),
        (
            {"rate": lambda frame: np.float32(0.1) * (frame["c"] > 0).astype("float32")},
            {"rate": 0.05},
            {"where": [("rate", "<=", 0.1)]},
        ),
        (
            {"y": lambda frame: frame["y"] * 1},
            {"y": lambda frame: frame["y"] * 2},
            {"recipe": [ds.FromModel(EitherTask(), 0)], "max_rows": 500},
        ),
    ],
    ids=["the type of groups", "the type in where", "the task"],
)
def test_a_new_file_that_changes_what_the_old_ones_mean_gives_a_fresh_result(tmp_path, before, after, options):
    for day in range(1, 5):
        write_day(tmp_path / "lake", day, **before)
    select(tmp_path / "lake", cache=tmp_path / "cache", **options)
    write_day(tmp_path / "lake", 5, **after)
    assert_same(select(tmp_path / "lake", cache=tmp_path / "cache", **options), select(tmp_path / "lake", **options))


@pytest.mark.parametrize("options", [{"where": [("c", ">", 1)], "exact_rows": 5000}, {}], ids=["whole", "crowded"])
def test_a_copy_is_found_however_each_column_is_read(tmp_path, options):
    def crowded(frame):
        return np.where(
            frame.index % 2, 10**15 + frame.index * 7 + len(frame), np.round(np.exp(9 * frame["a"]))
        ).astype(int)

    for day in range(1, 5):
        write_day(tmp_path / "lake", day, 4000, count=crowded, same=lambda frame: frame["count"].astype(float))
    recipe = [ds.DropDuplicates(), ds.DropIdentifiers()]
    cached = select(tmp_path / "lake", recipe=recipe, cache=tmp_path / "cache", **options)
    assert cached.table.loc["same", "replaced_by"] == "count"


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"random_state": 1}, "differ from the last: random_state"),
        ({"exact_rows": 10**7}, {"exact_rows": 10**7}, "exact ranks cannot be merged"),
        ({"recipe": [ds.DropMissing(0.5)]}, {}, "other columns or statistics are needed"),
    ],
)
def test_what_the_user_changed_is_logged(lake, tmp_path, caplog, first, second, cause):
    select(lake, cache=tmp_path / "cache", **first)
    slide(lake)
    with caplog.at_level(logging.WARNING, "distsel"):
        select(lake, cache=tmp_path / "cache", **second)
    assert cause in caplog.text


def test_entries_unused_for_30_days_are_removed(lake, tmp_path, decoded):
    cache = tmp_path / "cache"

    def entries():
        return {path for path in cache.rglob("*") if path.is_file()}

    def age(days):
        for path in entries():
            os.utime(path, (time.time() - days * DAY,) * 2)

    select(lake, cache=cache, random_state=1)
    abandoned = entries()
    select(lake, cache=cache)
    (cache / "notes.txt").write_text("not the cache's")
    age(29)
    select(lake, cache=cache)
    assert abandoned <= entries()
    age(31)
    slide(lake)
    decoded.clear()
    select(lake, cache=cache)
    assert decoded == {13}
    assert not {path for path in abandoned & entries() if path.parent.name != "runs"}
    assert {path.name for path in entries() if time.time() - path.stat().st_mtime > DAY} == {"notes.txt"}
    slide_back = lake / "day=13" / "part.parquet"
    slide_back.unlink()
    decoded.clear()
    select(lake, cache=cache)
    assert decoded == set()
