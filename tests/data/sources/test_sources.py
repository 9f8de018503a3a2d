"""Every kind of source gives the same selection, does its costly work once, and leaves nothing behind."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import distsel as ds

ROWS = 630


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=ROWS).round(4), rng.choice(["north", "south", "west"], ROWS)
    columns = {
        "key": [f"c{row}" for row in range(ROWS)],
        "x": x,
        "twin": x,
        "near": (x + 0.05 * rng.normal(size=ROWS)).round(4),
        "gappy": np.where(rng.random(ROWS) < 0.2, np.nan, rng.integers(9, size=ROWS)),
        "level": pd.Series(level).mask(rng.random(ROWS) < 0.1),
        "flag": rng.random(ROWS) < 0.3,
        "day": pd.date_range("2026-01-01", periods=ROWS, freq="h", unit="us"),
        "y": np.where(x + 2 * (level == "west") + rng.normal(size=ROWS) > 1, "left", "stayed"),
        "part": np.arange(ROWS) * 3 // ROWS,
    }
    return pd.DataFrame(columns)


def in_files(frame, folder, count, suffix):
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        write = frame.iloc[rows].to_parquet if suffix == "parquet" else frame.iloc[rows].to_csv
        write(folder / f"{number:03}.{suffix}", index=False)
    return folder


def in_hive(frame, folder):
    frame.to_parquet(folder, partition_cols=["part"])
    return folder


SOURCES = {
    "parquet": lambda frame, folder: in_files(frame, folder, 1, "parquet") / "000.parquet",
    "list": lambda frame, folder: sorted(in_files(frame, folder, 3, "parquet").iterdir(), reverse=True),
    "hive": in_hive,
    "small files": lambda frame, folder: in_files(frame, folder, 210, "parquet"),
    "csv": lambda frame, folder: in_files(frame, folder, 1, "csv") / "000.csv",
    "compressed csv": lambda frame, folder: in_files(frame, folder, 1, "csv.gz") / "000.csv.gz",
    "many csvs": lambda frame, folder: in_files(frame, folder, 5, "csv") / "*.csv",
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=4),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy polars": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.table(frame),
    "arrow stream": lambda frame, _: pa.table(frame).to_reader(100),
    "arrow dataset": lambda frame, _: pyarrow.dataset.dataset(pa.table(frame)),
}


@pytest.fixture(scope="module")
def expected(frame):
    result = ds.select(frame, "y", recipe="screen")
    assert "level" in result.selected
    assert result.table.loc["twin", "replaced_by"] == "x"
    return result


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")
    with dask.config.set({"temporary-directory": str(folder)}):
        yield folder


def staged(scratch):
    return list(scratch.glob("distsel*"))


def without_folds(table):
    """A category's AUC is scored out of fold, and seeded folds depend on how the rows are cut into files."""
    return table.assign(auc=table["auc"].drop("level"))


def with_given_folds(source, frame, folder, **options):
    data = source(frame.assign(fold=np.arange(ROWS) % 5), folder)
    return ds.select(data, "y", recipe="screen", cv="fold", **options).table


@pytest.fixture(scope="module")
def expected_with_given_folds(frame):
    return with_given_folds(lambda frame, _: frame, frame, None)


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_table(frame, expected_with_given_folds, tmp_path, kind):
    pd.testing.assert_frame_equal(with_given_folds(SOURCES[kind], frame, tmp_path), expected_with_given_folds)


@pytest.mark.parametrize("kind", SOURCES)
def test_with_seeded_folds_only_scores_out_of_fold_depend_on_the_source(frame, expected, tmp_path, scratch, kind):
    result = ds.select(SOURCES[kind](frame, tmp_path), "y", recipe="screen")
    pd.testing.assert_frame_equal(without_folds(result.table), without_folds(expected.table))
    assert result.positive == "left"
    assert staged(scratch) == []


@pytest.mark.parametrize("kind", ["hive", "small files", "many csvs", "dask", "polars"])
def test_a_cluster_gives_the_same_table(frame, tmp_path, scratch, client, kind):
    data = SOURCES[kind](frame, tmp_path)
    result = ds.select(data, "y", recipe="screen", client=client)
    pd.testing.assert_frame_equal(result.table, ds.select(data, "y", recipe="screen").table)
    assert staged(scratch) == []


@pytest.mark.parametrize("kind", ["small files", "csv", "dask", "lazy polars"])
def test_temporary_files_go_after_an_error(frame, tmp_path, scratch, kind):
    with pytest.raises(ds.DistselError, match="one class"):
        ds.select(SOURCES[kind](frame.assign(y="same"), tmp_path), "y", recipe="screen")
    assert staged(scratch) == []


def test_temporary_files_go_after_an_error_in_parsing(frame, tmp_path, scratch):
    with (in_files(frame, tmp_path, 5, "csv") / "003.csv").open("a") as file:
        file.write("too,few\n")
    with pytest.raises(ds.DistselError, match=r"003\.csv"):
        ds.profile(tmp_path)
    assert staged(scratch) == []


def test_a_csv_is_parsed_once(frame, tmp_path, monkeypatch):
    parses, open_csv = [], pyarrow.csv.open_csv
    monkeypatch.setattr(pyarrow.csv, "open_csv", lambda *given: parses.append(given) or open_csv(*given))
    ds.select(in_files(frame, tmp_path, 3, "csv"), "y", recipe="screen")
    assert len(parses) == 3


def test_a_dask_graph_is_computed_once(frame):
    computed = []

    def partition(number):
        computed.append(number)
        return frame[frame["part"] == number]

    parts = [dask.delayed(partition, pure=False)(number) for number in range(3)]
    ds.select(dd.from_delayed(parts, meta=frame[:0]), "y", recipe="screen")
    assert sorted(computed) == [0, 1, 2]


def test_a_dask_frame_with_an_index_and_empty_partitions(frame):
    lazy = dd.from_pandas(frame.rename_axis("row"), npartitions=3)
    pd.testing.assert_frame_equal(ds.profile(lazy[lazy["part"] == 1]), ds.profile(frame[frame["part"] == 1]))


@pytest.mark.parametrize("by_name", [True, False])
def test_a_selector_fits_a_dask_frame_and_stays_lazy(frame, expected, by_name):
    lazy = dd.from_pandas(frame, npartitions=3)
    given = (lazy, "y") if by_name else (lazy.drop(columns="y"), lazy["y"])
    kept = ds.Selector("screen").fit(*given).transform(lazy)
    assert isinstance(kept, dd.DataFrame)
    pd.testing.assert_frame_equal(kept.compute(), lazy.compute()[expected.selected])


def test_a_selector_fits_a_path(frame, expected, tmp_path):
    pq.write_table(pa.table(frame), tmp_path / "a.parquet")
    selector = ds.Selector("screen").fit(tmp_path, "y")
    assert list(selector.feature_names_in_) == list(frame.columns.drop("y"))
    pd.testing.assert_frame_equal(selector.transform(frame), frame[expected.selected])
