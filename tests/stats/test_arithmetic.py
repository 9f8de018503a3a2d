"""Inputs on which textbook formulas cancel, overflow or underflow."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import distsel as ds

SOURCES = ["pandas", "parquet", "blocks"]


def log10_f_tail(r, n):
    """The tail of F(1, n - 2), from the incomplete beta function's series (DLMF 8.17.8) taken in logs."""
    a, b, x = (n - 2) / 2, 0.5, 1 - r * r
    k = np.arange(2000)
    series = 1 + np.cumprod(x * (a + b + k) / (a + 1 + k)).sum()
    return (a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b) + np.log(series)) / np.log(10)


def test_anova_on_float32_with_an_offset(source):
    frame = pd.DataFrame({"x": (10000 + np.arange(6)).astype("float32"), "y": [0, 0, 0, 1, 1, 1]})
    assert ds.score(source(frame), target="y", metrics=["test"]).loc["x", "statistic"] == pytest.approx(13.5, rel=1e-9)


@pytest.mark.parametrize("offset", [0, 1e9, -1e9, 1e12])
def test_regression_at_any_offset(source, offset):
    frame = pd.DataFrame({"x": offset + np.arange(6.0), "y": [0.0, 2, 1, 4, 3, 5]})
    r = 31 / 35
    row = ds.score(source(frame), target="y", metrics=["r", "test"]).loc["x"]
    assert row["r"] == pytest.approx(r, rel=1e-9)
    assert row["statistic"] == pytest.approx(4 * r**2 / (1 - r**2), rel=1e-9)
    assert ds.correlation(source(frame)).loc["x", "y"] == pytest.approx(r, rel=1e-9)
    assert ds.profile(source(frame)).loc["x", "variance"] == pytest.approx(35 / 12, rel=1e-9)


def test_an_offset_in_the_target_changes_nothing(source):
    frame = pd.DataFrame({"x": np.arange(6.0), "y": 1e9 + np.array([0.0, 2, 1, 4, 3, 5])})
    assert ds.score(source(frame), target="y", metrics=["r"]).loc["x", "r"] == pytest.approx(31 / 35, rel=1e-9)


def test_int8_does_not_overflow(source):
    frame = pd.DataFrame({"x": np.array([0, 50, 100], dtype="int8"), "wide": np.array([-128, 0, 127], dtype="int8")})
    table = ds.profile(source(frame))
    assert table["variance"].tolist() == pytest.approx([5000 / 3, np.var([-128, 0, 127])], rel=1e-12)
    assert table.loc["wide", ["min", "max", "n_distinct"]].tolist() == [-128, 127, 3]


def test_int8_does_not_overflow_within_classes(source):
    frame = pd.DataFrame({"x": np.array([0, 50, 100, 20, 70, 120], dtype="int8"), "y": [0, 0, 0, 1, 1, 1]})
    statistic = ds.score(source(frame), target="y", metrics=["test"]).loc["x", "statistic"]
    assert statistic == pytest.approx(600 / 2500, rel=1e-9)


@pytest.mark.parametrize(
    "columns",
    [
        {"noise": [1.0, 3, 2, 2, 4, 3], "x": [0.1] * 3 + [0.2] * 3, "y": [0, 0, 0, 1, 1, 1]},
        {"noise": [2.0, 1, 3], "x": [1.0, 2, 5], "y": [1.0, 2, 5]},
    ],
    ids=["classes", "regression"],
)
def test_a_perfect_feature_has_infinite_f_and_ranks_first(source, columns):
    data = source(pd.DataFrame(columns))
    row = ds.score(data, target="y", metrics=["test"]).loc["x"]
    assert (row["statistic"], row["p_value"]) == (np.inf, 0)
    assert ds.select(data, target="y", recipe=[ds.KeepBest("test", k=1)]).selected == ["x"]


def test_repeated_fractions_are_constant(source):
    data = source(pd.DataFrame({"a": [0.1] * 6, "b": [0.7] * 6, "c": np.arange(6.0)}))
    assert ds.profile(data).loc[["a", "b"], "variance"].tolist() == [0, 0]
    assert ds.correlation(data).loc["a", ["b", "c"]].isna().all()
    assert ds.select(data, recipe=[ds.DropConstant()]).selected == ["c"]


def test_huge_chi_squares_keep_distinct_finite_log_p(source):
    y = np.repeat([0, 1], 2000)
    place = np.arange(4000) % 2000
    flips = {"weaker": 293, "stronger": 134}
    frame = pd.DataFrame({name: np.where(y ^ (place < n), "a", "b") for name, n in flips.items()}).assign(y=y)
    statistic = np.array([4000 * (1 - n / 1000) ** 2 for n in flips.values()])  # about 2000 and 3000
    # On one degree of freedom the tail is that of a squared normal.
    log10_p = (np.log(2) + special.log_ndtr(-np.sqrt(statistic))) / np.log(10)
    table = ds.score(source(frame), target="y", metrics=["test"])
    np.testing.assert_allclose(table["statistic"], statistic, rtol=1e-9)
    np.testing.assert_allclose(table["log10_p"], log10_p, rtol=1e-6)
    assert ds.select(source(frame), target="y", recipe=[ds.KeepBest("test", k=1)]).selected == ["stronger"]


def test_huge_f_statistics_keep_distinct_finite_log_p(source):
    y, a, b = np.random.default_rng(0).normal(size=(3, 10_000))
    frame = pd.DataFrame({"weaker": y + 2.2 * a, "stronger": y + 1.8 * b, "y": y})  # F near 2000 and 3000
    expected = [log10_f_tail(frame[name].corr(frame["y"]), len(frame)) for name in ["weaker", "stronger"]]
    np.testing.assert_allclose(ds.score(source(frame), target="y", metrics=["test"])["log10_p"], expected, rtol=1e-6)
    assert ds.select(source(frame), target="y", recipe=[ds.KeepBest("test", k=1)]).selected == ["stronger"]


def test_auc_with_more_pairs_than_int32_holds(source):
    y = np.tile([0, 1], 50_000)
    x = (np.random.default_rng(0).normal(size=len(y)) + 2 * y).astype("float32")
    frame = pd.DataFrame({"x": x, "tied": x.round().astype("int8"), "y": y})
    expected = [roc_auc_score(y, frame[name]) for name in ["x", "tied"]]
    np.testing.assert_allclose(ds.score(source(frame), target="y", metrics=["auc"])["auc"], expected, rtol=1e-12)


@pytest.mark.parametrize("exact_rows", [10**7, 10**8], ids=["binned", "exact"])
def test_auc_with_more_rows_than_float32_counts(exact_rows):
    # One cell alone passes 2^24, where adding 1 to a float32 stops changing it.
    counts = low_no, high_no, low_yes, high_yes = [2**24 + 100_001, 300_001, 100_003, 200_001]
    x = np.repeat(np.array([0, 1, 0, 1], dtype="int8"), counts)
    y = np.repeat([False, False, True, True], counts)
    wins = high_yes * low_no + (high_yes * high_no + low_yes * low_no) / 2
    table = ds.score(pd.DataFrame({"x": x, "y": y}), target="y", metrics=["auc"], exact_rows=exact_rows)
    assert table.loc["x", "auc"] == pytest.approx(wins / (low_yes + high_yes) / (low_no + high_no), rel=1e-12)


@pytest.mark.parametrize("scale", [1e6, 1e-12])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_scale_of_the_useful_column_does_not_matter(scale, task):
    a, b, x, error = np.random.default_rng(0).normal(size=(4, 600))
    y = x + 0.5 * error
    frame = pd.DataFrame({"a": a, "x": x * scale, "b": b, "y": y > 0.3 if task == "classification" else y})
    metrics = ["mse", "mi", "test", "dependence", "r"] + (["auc", "iv", "ks"] if task == "classification" else [])
    for metric in metrics:
        assert ds.select(frame, target="y", recipe=[ds.KeepBest(metric, k=1)]).selected == ["x"], metric
    filters = [
        ds.DropIdentifiers(),
        ds.DropMissing(0.1),
        ds.DropConstant(),
        ds.DropDuplicates(),
        ds.DropCorrelated(0.9),
        ds.KeepSignificant(0.05),
    ]
    assert "x" in ds.select(frame, target="y", recipe=filters).selected
    assert "x" in ds.select(frame, target="y", recipe="screen").selected
