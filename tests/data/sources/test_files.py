"""Parquet as other tools write it, with schemas that drift, and folders with more than data in them."""

import datetime
import decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import distsel as ds
from distsel.data import naming
from distsel.data.sources.parquet import small_files


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.fixture(params=["in place", "joined"])
def folder(request, tmp_path, monkeypatch):
    """Many small files take another path, which must behave alike."""
    if request.param == "joined":
        monkeypatch.setattr(small_files, "MANY_FILES", 1)
    return tmp_path


def test_a_column_that_one_file_lacks_is_missing_there(folder):
    write(folder / "1.parquet", a=[1, 2])
    write(folder / "2.parquet", a=[3, 4], b=[5, 6])
    assert ds.profile(folder)["missing_rate"].to_dict() == {"a": 0, "b": 0.5}
    assert ds.profile(folder, columns=["b"])["missing_rate"].to_dict() == {"b": 0.5}


def test_types_widen_across_files(folder):
    write(folder / "1.parquet", x=[1, 2], s=pa.nulls(2), flag=[True, False])
    write(folder / "2.parquet", x=[2.5, 2.5], s=["u", "v"], flag=[2, 1])
    table = ds.profile(folder)
    assert table.loc["x", ["kind", "mean"]].tolist() == ["numeric", 2]
    assert table.loc["s", ["kind", "n_missing", "n_distinct"]].tolist() == ["categorical", 2, 2]
    assert table.loc["flag", ["kind", "mean"]].tolist() == ["numeric", 1]


def test_numbers_then_words_name_the_column_and_both_files(folder):
    write(folder / "1.parquet", x=[1, 2], z=[1, 2])
    write(folder / "2.parquet", x=["u", "v"], z=[3, 4])
    with pytest.raises(ds.DistselError, match=r"'x'.*1\.parquet.*2\.parquet"):
        ds.profile(folder)


def test_dictionaries_that_differ_share_their_levels(folder):
    write(folder / "1.parquet", s=pa.array(["x", "y"]).dictionary_encode())
    write(folder / "2.parquet", s=pa.array(["y", "z"]).dictionary_encode())
    write(folder / "3.parquet", s=pa.array(["y"], pa.large_string()))
    assert ds.profile(folder).loc["s", ["n_distinct", "top_share"]].tolist() == [3, 0.6]


def test_a_hive_key_is_a_column_with_nulls_and_can_be_the_target(folder):
    for key, start in (("0", 0), ("1", 10), ("__HIVE_DEFAULT_PARTITION__", 5)):
        write(folder / f"k={key}" / "part.parquet", x=np.arange(start, start + 10))
    assert ds.profile(folder).loc["k", ["kind", "n_missing", "mean"]].tolist() == ["numeric", 10, 0.5]
    assert ds.score(folder, "k", ["auc"]).loc["x", "auc"] == 1


def test_hive_keys_keep_their_zeros(folder):
    for key in ("007", "7"):
        write(folder / f"k={key}" / "part.parquet", x=[1])
    assert ds.profile(folder).loc["k", "n_distinct"] == 2


def test_where_skips_a_partition_unread(folder):
    write(folder / "day=2026-10-01" / "part.parquet", x=[1, 3])
    write(folder / "day=2026-09-30" / "part.parquet", x=[9]).write_bytes(b"broken")
    assert ds.profile(folder, where=[("day", ">=", "2026-10-01")]).loc["x", "mean"] == 2


@pytest.mark.parametrize("name", [None, "key"])
def test_a_stored_index_is_no_candidate(folder, name):
    pd.DataFrame({"x": [1, 2, 3]}, pd.Index([7, 5, 9], name=name)).to_parquet(folder / "a.parquet")
    assert list(ds.profile(folder).index) == ["x"]


def test_a_stored_index_can_be_asked_for(folder):
    pd.DataFrame({"x": [1, 2, 3]}, pd.Index([5, 7, 9], name="key")).to_parquet(folder / "a.parquet")
    assert ds.profile(folder, columns=["key"])["mean"].to_dict() == {"key": 7}
    assert ds.score(folder, "key", ["r"]).loc["x", "r"] == pytest.approx(1)


def test_markers_and_empty_files_are_ignored(folder):
    write(folder / "a.parquet", x=[1, 3])
    write(folder / "b.parquet", x=pa.array([], pa.int64()))
    write(folder / "_temporary" / "0" / "c.parquet", x=[100])
    for name, content in {"_SUCCESS": b"{}", ".a.parquet.crc": b"crc", "d.parquet": b"", "README.md": b"#"}.items():
        (folder / name).write_bytes(content)
    assert ds.profile(folder).loc["x", "mean"] == 2


def test_empty_row_groups_are_ignored(write_parquet):
    assert ds.profile(write_parquet(pa.table({"x": [1, 2, 6]}), [[2, 0], [], [0, 1]])).loc["x", "mean"] == 3


def test_a_truncated_file_is_named(folder):
    write(folder / "a.parquet", x=[1, 3])
    cut = write(folder / "b.parquet", x=[1, 3])
    cut.write_bytes(cut.read_bytes()[:-20])
    with pytest.raises(ds.DistselError, match=r"b\.parquet"):
        ds.profile(folder)


@pytest.mark.parametrize(
    ("words", "marker", "pattern"),
    [
        ("Delta.*superseded.*folder itself", "_delta_log/0.json", "*/*.parquet"),
        ("Iceberg.*superseded.*folder itself", "metadata/v1.metadata.json", "*/*.parquet"),
        ("Hudi.*superseded.*export", ".hoodie/hoodie.properties", "*/*.parquet"),
        ("Hudi.*superseded.*export", ".hoodie/hoodie.properties", ""),
        ("Cannot read", "_delta_log/0.json", ""),
        ("Cannot read", "metadata/v1.metadata.json", ""),
    ],
)
def test_a_tables_files_are_never_read_as_plain_parquet(tmp_path, words, marker, pattern):
    write(tmp_path / "data" / "a.parquet", x=[1, 3])
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    with pytest.raises(ds.DistselError, match=words):
        ds.profile(tmp_path / pattern)


def test_nested_and_binary_columns_are_unsupported_and_the_rest_is_scored(folder):
    pairs = pa.array([[("k", 1)]] * 20, pa.map_(pa.string(), pa.int8()))
    odd = {"list": [[1]] * 20, "a": [{"b": 1}] * 20, "map": pairs, "bytes": [b"\xff"] * 20}
    write(folder / "a.parquet", **odd, **{"a.b": [0, 1] * 10}, y=[0, 1] * 10)
    table = ds.select(folder, "y", recipe="screen").table
    assert set(table.loc[list(odd), "kind"]) == {"unsupported"}
    assert table.loc[list(odd), "reason"].str.len().min() > 10
    assert table.loc["a.b", ["kept", "auc"]].tolist() == [True, 1]


def as_spark(table, path):
    path.mkdir()
    pq.write_table(table, path / "part-00000-c000.snappy.parquet", flavor="spark", store_schema=False)
    (path / "_SUCCESS").touch()


WRITERS = {
    "pandas": lambda table, path: table.to_pandas().astype({"s": "category", "n": "Int64"}).to_parquet(path),
    "polars": lambda table, path: pl.from_arrow(table).cast({"s": pl.Categorical}).write_parquet(path),
    "polars-enum": lambda table, path: pl.from_arrow(table).cast({"s": pl.Enum(["v", "u", "w"])}).write_parquet(path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
    "spark": as_spark,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_writer_gives_the_same_profile(tmp_path, writer):
    columns = {
        "n": [1, None, 3, 3],
        "s": ["u", "v", None, "u"],
        "flag": [True, False, None, False],
        "money": [decimal.Decimal(text) for text in ("0.10", "0.20", "0.30", "0.30")],
        "at": [datetime.datetime(year, 1, 1) for year in (2020, 2021, 2021, 9999)],
        "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)],
    }
    WRITERS[writer](pa.table(columns), tmp_path / "data")
    table = ds.profile(tmp_path / "data")
    assert table["kind"].tolist() == ["numeric", "categorical", "boolean", "numeric", "datetime", "datetime"]
    assert table["n_missing"].tolist() == [1, 1, 1, 0, 0, 0]
    assert table["n_distinct"].tolist() == [2, 2, 2, 3, 3, 4]
    assert table.loc["money", "mean"] == pytest.approx(0.225)


def test_files_of_many_writers_agree_with_pyarrow(shared_data):
    paths = sorted((shared_data / "parquet-testing").glob("*.parquet"))
    assert len(paths) == 24
    for path in paths:
        stored, table = pq.read_table(path, coerce_int96_timestamp_unit="us"), ds.profile(path)
        assert list(table.index) == stored.column_names, path.name
        for name, cells in zip(stored.column_names, stored.columns):
            row, place = table.loc[name], f"{path.name}: {name}"
            opaque = pa.types.is_nested(cells.type) or "binary" in str(cells.type)
            assert (row["kind"] == "unsupported") == opaque, place
            if opaque:
                continue
            values = (cells.cast(pa.int64()) if pa.types.is_timestamp(cells.type) else cells).drop_null().to_pylist()
            if row["kind"] in ("numeric", "boolean"):
                values = [value for value in values if np.isfinite(float(value))]
                numbers = np.array(values, float)
                expected = [numbers.min(), numbers.max(), numbers.mean(), (numbers - numbers[0]).var()]
                assert row[["min", "max", "mean", "variance"]].tolist() == pytest.approx(expected), place
            assert row[["n_missing", "n_distinct"]].tolist() == [len(cells) - len(values), len(set(values))], place


def test_too_many_columns_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(naming, "MOST_COLUMNS", 2)
    frame = pd.DataFrame({"a": [1], "b": [2], "c": [3]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.csv", tmp_path / "a.parquet"):
        with pytest.raises(ds.DistselError, match=r"3 columns.*limit is 2; split"):
            ds.profile(data)


def test_too_many_classes_are_refused():
    frame = pd.DataFrame({"x": np.arange(2002), "y": [f"class {row // 2}" for row in range(2002)]})
    with pytest.raises(ds.DistselError, match="more than 1,000 classes; group"):
        ds.score(frame, "y")


def test_too_large_a_correlation_matrix_is_refused():
    with pytest.raises(ds.DistselError, match="20,000"):
        ds.correlation(pa.table({f"x{at}": pa.array([0.0, 1.0]) for at in range(20_001)}))


def test_levels_have_no_limit():
    codes = np.random.default_rng(1).permutation(280_000) // 2
    table = pa.table({"s": pa.array(codes).cast(pa.string()), "y": np.random.default_rng(0).integers(2, size=280_000)})
    assert ds.profile(table).loc["s", "n_distinct"] == 140_000
    assert ds.score(table, "y", ["auc"]).loc["s", "auc"] == pytest.approx(0.5, abs=0.01)
