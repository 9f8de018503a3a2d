"""How much work a run does, and that shortcuts give the same answers as the long way."""

import collections

import numpy as np
import pandas as pd
import pytest
from boundaries import Boundaries
from sklearn.metrics import roc_auc_score

import distsel as ds
from distsel.data import blocks, reader
from distsel.data.sources import opened
from distsel.data.sources.parquet import source as parquet
from distsel.engine import close_pairs, pairwise, scan
from distsel.stats.states import base


def related_frame(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, columns))
    for index in range(3, columns, 4):
        values[:, index] = values[:, index - 3] * rng.choice([-1, 1]) + values[:, index] * rng.uniform(0.2, 0.45)
    values[:, ::5][rng.random((rows, len(range(0, columns, 5)))) < 0.05] = np.nan
    frame = pd.DataFrame(values).add_prefix("x")
    return frame.assign(y=frame["x1"] + rng.normal(size=rows) > 0)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few thousand rows take the paths that millions would."""
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 500)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 500)
    monkeypatch.setattr(close_pairs, "CHEAP_PRODUCTS", 0)


@pytest.fixture
def decoded(monkeypatch):
    """The rows decoded so far, by column."""
    rows, read = collections.Counter(), parquet.ParquetPiece.read

    def counting(piece, names, opened):
        rows.update(dict.fromkeys(names, piece.n_rows))
        return read(piece, names, opened)

    monkeypatch.setattr(parquet.ParquetPiece, "read", counting)
    return rows


@pytest.mark.parametrize("exact_rows", [10**7, 100])
def test_screen_decodes_each_candidate_at_most_twice(tmp_path, small_blocks, decoded, exact_rows):
    frame = related_frame(6000, 24).assign(id=range(6000), city=["a", "b", "c"] * 2000)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=500)
    result = ds.select(tmp_path, "y", recipe="screen", exact_rows=exact_rows)
    assert "DropCorrelated" in set(result.table["dropped_by"])
    counts = [decoded[name] for name in result.table.index]
    assert min(counts) == 6000
    assert max(counts) == 2 * 6000


@pytest.mark.parametrize(
    ("recipe", "needs"),
    [
        ([ds.DropMissing(0.5)], set()),
        ([ds.DropConstant(), ds.DropLowVariance(0.1)], {"Spread"}),
        ([ds.DropDuplicates()], {"Fingerprint"}),
        ([ds.KeepBest("test", k=2)], {"ClassMoments"}),
        ([ds.KeepBest("auc", k=2)], {"Distribution"}),
    ],
)
def test_a_recipe_pays_only_for_what_its_steps_need(tmp_path, monkeypatch, decoded, recipe, needs):
    related_frame(300, 4).to_parquet(tmp_path / "t.parquet")
    built, scan_of = set(), scan.Scan

    def recording(needs, setting, *more):
        made = scan_of(needs, setting, *more)
        built.update(state.__name__ for state in made.states if setting.n_labels)
        return made

    monkeypatch.setattr(scan, "Scan", recording)
    ds.select(tmp_path, "y", recipe=recipe)
    assert built == {"Counts", *needs}
    assert decoded["x0"] == 300


@pytest.mark.parametrize(("tile", "held"), [(1024, 0), (7, 0), (7, 1 << 30)])
@pytest.mark.parametrize("seed", range(3))
def test_pairs_proved_apart_on_some_rows_are_apart_on_all(tmp_path, small_blocks, monkeypatch, tile, held, seed):
    monkeypatch.setattr(close_pairs, "LARGEST_HELD_HEAD", held)
    monkeypatch.setattr(pairwise, "WIDEST_TILE", tile)
    frame = related_frame(5000, 30, seed).drop(columns="y")
    # unrelated in the first rows, and close on the whole
    frame["late"] = np.where(frame.index < 1500, 0.2 * frame["x2"], frame["x6"])
    frame["later"] = np.where(frame.index < 1500, 0.2 * frame["x9"], frame["x6"])
    frame["x3"] *= 1e-30  # out of the range of float32's squares
    frame["x7"] *= 1e30
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=500)
    r = frame.corr()
    pd.testing.assert_frame_equal(ds.correlation(tmp_path), r, check_names=False, atol=1e-12)
    found = ds.select(tmp_path, recipe=[ds.DropCorrelated(0.95)]).details["DropCorrelated"]
    close = {frozenset((a, b)): value for (a, b), value in r.stack().items() if a != b and abs(value) > 0.95}
    assert frozenset(("late", "later")) in close
    assert {frozenset((row.Index, row.replaced_by)): row.r for row in found.itertuples()} == pytest.approx(close)


def test_a_row_group_too_large_to_hold_is_streamed(tmp_path, monkeypatch):
    frame = related_frame(9000, 8).assign(city=["a", "b", "c"] * 3000)
    frame.to_parquet(tmp_path / "t.parquet")
    options = {"target": "y", "recipe": "screen", "where": [("x2", ">", -1)]}
    whole = ds.select(tmp_path, **options).table
    monkeypatch.setattr(reader, "LARGEST_BATCH", 2000)
    monkeypatch.setattr(reader, "STREAM_BYTES", 2000)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 6000)
    monkeypatch.delattr(parquet.ParquetPiece, "read")
    pd.testing.assert_frame_equal(ds.select(tmp_path, **options).table, whole)


@pytest.mark.parametrize("offset", [0, 10**12])
def test_bins_resolve_the_small_values_of_a_long_tail(write_parquet, offset):
    rng = np.random.default_rng(0)
    size = rng.lognormal(3, 5, 60_000)
    frame = pd.DataFrame({"x": offset + size.astype(np.int64), "y": size * rng.lognormal(0, 1, len(size)) > 20})
    frame["x"] = frame["x"].clip(upper=offset + (10**5 if offset else 10**15))
    table = ds.score(write_parquet(frame, [[1000, 30_000], [29_000]]), "y", "auc", exact_rows=0)
    assert not table.attrs["exact"]
    error = abs(table.loc["x", "auc"] - roc_auc_score(frame["y"], frame["x"]))
    assert error <= table.loc["x", "auc_error"] < 0.001


def test_large_pieces_of_a_column_are_summarised_apart(write_parquet, small_blocks, monkeypatch):
    frame = related_frame(9000, 6).assign(
        few=np.arange(9000) % 7, rising=np.arange(9000) // 2, id=np.arange(9000).astype(str)
    )
    metrics = ["auc", "mse", "mi", "test", "dependence", "ks"]
    data = write_parquet(frame, [[500] * 18])
    joined = ds.profile(data), ds.score(data, "y", metrics)
    monkeypatch.setattr(base, "SMALL_CHUNK", 10)
    for apart, expected in zip((ds.profile(data), ds.score(data, "y", metrics)), joined):
        pd.testing.assert_frame_equal(apart, expected, rtol=1e-9)


def test_values_that_span_every_exponent_are_ranked_exactly():
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], 6000) * 10.0 ** rng.uniform(-300, 300, 6000)
    y = rng.random(6000) < np.where(x > 0, 0.6, 0.3)
    auc = ds.score(pd.DataFrame({"x": x, "y": y}), "y", "auc").loc["x", "auc"]
    assert auc == pytest.approx(roc_auc_score(y, x), abs=1e-12)


@pytest.mark.parametrize("tile", [1024, 40])
def test_what_lies_in_a_gap_leaves_no_trace_in_the_pair(monkeypatch, tile):
    monkeypatch.setattr(pairwise, "WIDEST_TILE", tile)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1500, 70)) + rng.normal(size=(1500, 1))
    values[rng.random(values.shape) < np.linspace(0, 0.98, 70)] = np.nan
    frame = pd.DataFrame(values).add_prefix("x")
    gaps = frame["x5"].isna()
    frame["outlier"] = frame["x0"].mask(frame.index == gaps.idxmax(), 1e12)
    frame["level"] = np.where(gaps, rng.normal(size=1500), 0.1)
    r = ds.correlation(frame)
    assert r.loc["outlier", "x5"] == pytest.approx(frame["x0"].corr(frame["x5"]), abs=1e-12)
    assert np.isnan(r.loc["level", "x5"])
    pd.testing.assert_frame_equal(r.iloc[:70, :70], frame.corr().iloc[:70, :70], check_names=False, atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("common", [np.float64(0), np.float32(-2.5), np.int64(2**60 + 1), np.float64(1e9)])
def test_a_column_of_mostly_one_value_is_ranked_exactly(write_parquet, small_blocks, monkeypatch, common, n_classes):
    monkeypatch.setattr(base, "SMALL_CHUNK", 10)
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=12_000)
    x = np.where(rng.random(len(y)) < 0.06, (50 * rng.normal(y, 2)).astype(common.dtype), common)
    frame = pd.DataFrame({"x": pd.array(x), "y": pd.array(y)}).mask(rng.random((len(y), 2)) < 0.02)
    data = write_parquet(frame, [[4000, 4000], [4000]])
    metrics = ["auc", "mi", "dependence", *["ks"] * (n_classes == 2)]
    tables = ds.profile(data, exclude="y"), ds.score(data, "y", metrics, task="classification")

    assert tables[0].loc["x", "n_distinct"] == frame["x"].nunique()
    assert tables[0].loc["x", "top_share"] == frame["x"].value_counts().max() / len(frame)
    both, labels = frame.dropna(), frame["y"].dropna()
    ranks, distances = np.unique(both["x"].to_numpy(common.dtype), return_inverse=True)[1], []
    for label in range(n_classes):
        pairs, all_pairs = ((each == label).sum() * (each != label).sum() for each in (both["y"], labels))
        distances.append(abs(roc_auc_score((both["y"] == label).astype(bool), ranks) - 0.5) * pairs / all_pairs)
    assert tables[1].loc["x", "auc"] == pytest.approx(0.5 + np.mean(distances), abs=1e-12)

    monkeypatch.setattr("distsel.stats.values.FEW_ROWS", 10**9)
    pd.testing.assert_frame_equal(tables[1], ds.score(data, "y", metrics, task="classification"), rtol=1e-9)


@pytest.mark.parametrize("kept_open", [64, 3])
def test_files_with_columns_in_other_orders_are_read_by_name(tmp_path, monkeypatch, kept_open):
    monkeypatch.setattr(opened, "MOST_OPEN", kept_open)
    frame = related_frame(800, 20)  # wide enough to go round the files more than once
    for part, step in enumerate([1, 1, -1, -1, 1, -1, 1, 1]):
        frame.iloc[100 * part : 100 * part + 100, ::step].to_parquet(tmp_path / f"{part}.parquet", index=False)
    pd.testing.assert_frame_equal(ds.correlation(tmp_path), frame.corr(), check_names=False, atol=1e-12)


@pytest.mark.parametrize("layout", [[[500] * 12], [[1500]] * 4])
def test_a_short_wide_table_is_shared_among_tasks_and_gives_the_same_result(write_parquet, tmp_path, layout):
    frame = related_frame(6000, 1500).astype({f"x{index}": "float32" for index in range(1500)})
    data, options = write_parquet(frame, layout), {"target": "y", "where": [("x2", ">", -1)], "max_rows": 900}
    recipe = [ds.KeepBest("mse", k=12), ds.Lasso()]
    result = ds.select(data, recipe=recipe, **options)
    with Boundaries(block_rows=10**6, tasks_per_thread=0, tile_width=1024, join_pieces=True).applied():
        pd.testing.assert_frame_equal(result.table, ds.select(data, recipe=recipe, **options).table, rtol=1e-7)
    ds.apply(ds.select(data, recipe=[]), data, tmp_path / "out")
    assert len(list((tmp_path / "out").glob("*.parquet"))) > 1
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), frame)
