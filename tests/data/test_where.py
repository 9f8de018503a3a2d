"""`where` gives the rows that it says, or an error."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "row": np.arange(200),
            "a": np.where(rng.random(200) < 0.3, np.nan, rng.integers(-2, 3, 200)),
            "region": rng.choice(["north", "south", "Trinidad and Tobago", "a, b"], 200),
            "code": rng.choice(["06", "10", "250.10"], 200),
            "flag": rng.random(200) < 0.5,
            "time in days": rng.integers(9, size=200),
            "at": pd.date_range("2026-01-01", periods=200),
        }
    )


def run(data, *conditions):
    flags = [f"--where={condition}" for condition in conditions]
    return CliRunner().invoke(main, ["profile", str(data), "--columns=row", "--format=json", *flags])


@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        (["region != north or a > 0"], "region != 'north' or a > 0"),
        (["region = north AND a > 0 OR a < -1"], "(region == 'north' and a > 0) or a < -1"),
        (["a > 1 or a < 0", "region NOT IN (north, 'a, b')"], "(a > 1 or a < 0) and region not in ['north', 'a, b']"),
        (["region == Trinidad and Tobago"], "region == 'Trinidad and Tobago'"),
        (["region != 'Trinidad and Tobago' and flag == true"], "region != 'Trinidad and Tobago' and flag"),
        (["code in 06,250.10"], "code != '10'"),
        (["code < '10'"], "code == '06'"),
        (["time in days >= 2.5"], "`time in days` > 2"),
    ],
)
def test_the_flag_means_what_it_says(frame, write_parquet, conditions, query):
    [row] = json.loads(run(write_parquet(frame), *conditions).stdout)
    expected = frame.query(query)["row"]
    assert (row["n_distinct"], row["mean"]) == (len(expected), pytest.approx(expected.mean()))


@pytest.mark.parametrize(
    "condition",
    [
        "region != north or south",
        "region != north, south",
        "region != north || a > 0",
        "region != north & a > 0",
        "(region != north or a > 0) and a < 2",
        "0 < a < 2",
        "code < 7",
        "code != 6",
        "at >= 2026",
        "flag < 2",
    ],
)
def test_what_could_mean_other_rows_is_an_error(frame, write_parquet, condition):
    ended = run(write_parquet(frame), condition)
    assert (ended.exit_code, "where" in ended.stderr) == (2, True)


def test_nan_null_and_a_code_for_missing_meet_no_comparison(frame, source):
    for data, missing in ((frame, []), (frame.fillna({"a": -999}), [-999])):
        for where, rows in [(("a", "!=", 0), frame["a"].abs() > 0), (("a", "<", 1), frame["a"] < 1)]:
            assert ds.profile(source(data), where=[where], missing=missing).attrs["n_rows"] == rows.sum()


@pytest.fixture(scope="module", params=["parquet", "csv"])
def months(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("months")
    for name in [*(f"{month:02}" for month in range(1, 13)), "NULL"]:
        (root / f"month={name}").mkdir()
        getattr(pd.DataFrame({"x": [1, 2]}), f"to_{request.param}")(
            root / f"month={name}/0.{request.param}", index=False
        )
    return root


@pytest.mark.parametrize(
    ("condition", "n_months"),
    [(("<=", 6), 6), (("<=", "6"), 6), (("==", 6), 1), (("==", "06"), 1), (("in", [6, 11]), 2)],
)
def test_padded_folders_are_compared_as_numbers(months, condition, n_months):
    assert ds.profile(months, where=[("month", *condition)]).attrs["n_rows"] == 2 * n_months


def test_a_folder_named_null_is_missing(months):
    assert ds.profile(months).loc["month", ["n_missing", "n_distinct"]].tolist() == [2, 12]
