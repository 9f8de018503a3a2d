"""What counts as missing, as distinct, and as the same column."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distsel as ds

SOURCES = ["pandas", "parquet", "blocks"]


def survivors(data, step, **options):
    return ds.select(data, recipe=[step], **options).selected


def test_nan_and_null_are_both_missing(write_parquet):
    row = ds.profile(write_parquet(pa.table({"x": [1.0, float("nan"), None]}))).loc["x"]
    assert row[["n_missing", "n_distinct", "mean"]].tolist() == [2, 1, 1]
    assert row[["missing_rate", "top_share"]].tolist() == pytest.approx([2 / 3, 2 / 3])


@pytest.mark.parametrize("value", [1.0, "a"])
def test_one_value_with_gaps_is_not_constant(source, value):
    frame = pd.DataFrame({"gaps": [value, None, value, None], "constant": [value] * 4})
    assert survivors(source(frame), ds.DropConstant()) == ["gaps"]


@pytest.mark.parametrize("dtype", ["float64", "Int64", "string", "object"])
def test_an_all_null_column_is_dropped_with_a_reason(source, dtype):
    x = np.random.default_rng(0).normal(size=200)
    data = source(pd.DataFrame({"empty": pd.Series([None] * 200, dtype=dtype), "x": x, "y": x > 0.5}))
    assert ds.profile(data).loc["empty", ["missing_rate", "n_distinct"]].tolist() == [1, 0]
    result = ds.select(data, target="y", recipe="screen")
    assert result.selected == ["x"]
    assert result.table.loc["empty", "reason"].strip()


def test_nullable_integers(source):
    row = ds.profile(source(pd.DataFrame({"x": pd.array([1, None, 3], dtype="Int64")}))).loc["x"]
    assert row[["kind", "n_missing", "mean", "variance"]].tolist() == ["numeric", 1, 2, 1]


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_an_infinity_is_missing_and_counted(source, infinity):
    data = source(pd.DataFrame({"x": [1, 2, 3, infinity], "y": [1.0, 2, 3, 4]}))
    row = ds.profile(data).loc["x"]
    assert row[["n_missing", "n_infinite", "n_distinct", "min", "max"]].tolist() == [1, 1, 3, 1, 3]
    assert ds.correlation(data).loc["x", "y"] == pytest.approx(1)
    assert ds.score(data, target="y", metrics=["r"]).loc["x", "r"] == pytest.approx(1)


def test_columns_that_share_two_rows_do_not_replace_each_other(source):
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    a[51:] = b[:49] = np.nan
    data = source(pd.DataFrame({"a": a, "b": b}))
    assert abs(ds.correlation(data).loc["a", "b"]) == pytest.approx(1)
    assert survivors(data, ds.DropCorrelated(0.9)) == ["a", "b"]


@pytest.mark.parametrize(("rows", "value"), [(1, 1e6), (20, -999)], ids=["outlier", "sentinel"])
def test_shared_extremes_do_not_make_columns_redundant(source, rows, value):
    values = np.random.default_rng(0).normal(size=(20_000, 2))
    values[7000 : 7000 + rows] = value
    data = source(pd.DataFrame(values, columns=["a", "b"]))
    assert ds.correlation(data).loc["a", "b"] > 0.99
    assert survivors(data, ds.DropCorrelated(0.9)) == ["a", "b"]
    assert abs(ds.correlation(data, missing=[value]).loc["a", "b"]) < 0.03


def test_integers_too_large_for_a_float_stay_distinct(source):
    big = 2**60
    frame = pd.DataFrame(
        {
            "a": pd.array([big, big + 1, big + 2, None], dtype="Int64"),
            "b": pd.array([big + 1, big, big + 2, None], dtype="Int64"),
            "c": [big, big + 1, big, big + 1],
        }
    )
    assert ds.profile(source(frame))["n_distinct"].tolist() == [3, 3, 2]
    assert ds.select(source(frame), recipe=[ds.DropConstant(), ds.DropDuplicates()]).selected == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        pytest.param(np.array([1, 2, 3], dtype="int32"), [1.0, 2.0, 3.0], id="int32 and float64"),
        pytest.param(np.array([0.5, 2, 3], dtype="float32"), [0.5, 2.0, 3.0], id="float32 and float64"),
        pytest.param([0.0, 1.0, -0.0], [-0.0, 1.0, 0.0], id="signed zeros"),
        pytest.param(pd.array([1, None, 3], dtype="Int64"), [1.0, np.nan, 3.0], id="null and NaN"),
        pytest.param(["x", "y", None], pd.Categorical(["x", "y", None], ["y", "x"]), id="text and dictionary"),
    ],
)
def test_duplicates(source, a, b):
    data = source(pd.DataFrame({"a": a, "b": b}))
    assert ds.profile(data)["duplicate_of"].dropna().to_dict() == {"b": "a"}
    assert survivors(data, ds.DropDuplicates()) == ["a"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        pytest.param([1, 2, 1], ["1", "2", "1"], id="numbers and text"),
        pytest.param([1.0, 2.0, 3.0], [3.0, 2.0, 1.0], id="another order"),
        pytest.param(["x", "y", "x"], ["y", "x", "y"], id="same codes for other words"),
        pytest.param([1.0, np.nan, 3.0], [1.0, 0.0, 3.0], id="a gap and a zero"),
        pytest.param(["x", None, "y"], ["x", "", "y"], id="a gap and empty text"),
        pytest.param([1.0, 2.0, 3.0], [-1.0, -2.0, 3.0], id="two flipped signs"),
    ],
)
def test_not_duplicates(source, a, b):
    data = source(pd.DataFrame({"a": a, "b": b}))
    assert ds.profile(data)["duplicate_of"].isna().all()
    assert survivors(data, ds.DropDuplicates()) == ["a", "b"]


def test_one_row_in_a_million_tells_columns_apart(source):
    a = np.arange(1_000_000, dtype="int32") % 1000
    b = a.copy()
    b[654_321] += 1
    assert survivors(source(pd.DataFrame({"a": a, "b": b, "copy": a})), ds.DropDuplicates()) == ["a", "b"]


def test_duplicate_of_names_the_first_equal_column(source):
    table = ds.profile(source(pd.DataFrame({name: [1, 2, 4] for name in ["z", "m", "a"]})))
    assert table["duplicate_of"].dropna().to_dict() == {"m": "z", "a": "z"}


def test_signed_zeros_are_one_value(source):
    assert ds.profile(source(pd.DataFrame({"x": [0.0, -0.0, 1.0]}))).loc["x", "n_distinct"] == 2


def test_levels_are_matched_across_files_by_their_text(write_parquet):
    row = ds.profile(write_parquet(pd.DataFrame({"x": list("xyyz")}), [[2], [2]])).loc["x"]
    assert row[["n_distinct", "top_share"]].tolist() == [3, 0.5]


def test_kinds(source):
    frame = pd.DataFrame(
        {
            "count": np.array([1, 2, 6], dtype="uint16"),
            "price": [Decimal("1.50"), Decimal("2.50"), None],
            "flag": pd.array([True, False, None], dtype="boolean"),
            "word": ["a", "b", "a"],
            "level": pd.Categorical(["a", "b", "a"], ["a", "b", "unused"]),
            "day": pd.date_range("2026-01-01", periods=3),
        }
    )
    table = ds.profile(source(frame))
    assert table["kind"].tolist() == ["numeric", "numeric", "boolean", "categorical", "categorical", "datetime"]
    assert table["n_distinct"].tolist() == [3, 2, 2, 2, 2, 3]
    assert table["mean"].iloc[:3].tolist() == pytest.approx([3, 2, 0.5])
    assert table.loc[["word", "level", "day"], ["mean", "variance", "min", "max"]].isna().all(axis=None)
    assert list(ds.correlation(source(frame)).columns) == ["count", "price", "flag"]
