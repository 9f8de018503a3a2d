"""The command line, as a user types it."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main

ODD_NAMES = ["a.b", "=1+1", "<b>x</b>", "名前", "LOR ", "[red]x[/red]", "bell\x1b[2J"]


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, len(ODD_NAMES))), columns=ODD_NAMES)
    frame["y"] = frame.sum(axis=1) > 0
    frame["day"] = pd.date_range("2026-01-01", periods=400)
    frame["region"] = ["north", "south", "east", "west"] * 100
    frame["income"] = np.where(frame.index < 40, -999, frame.index)
    frame.to_parquet(tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def test_the_demo_finds_what_it_planted(tmp_path):
    printed = run("demo", "--out", tmp_path)
    result = ds.load(tmp_path / "result")
    assert {"tenure_months", "usage_change", "support_calls", "contract", "survey_score"} <= set(result.selected)
    assert not [name for name in result.selected if name.startswith("noise")]
    assert "an exact copy of tenure_months" in printed.stdout
    assert "Reading columns" in printed.stderr


def test_flags_mean_what_keywords_do(data):
    flags = ["--where", "day >= 2026-01-11", "--where", "region in north, south", "--missing", "income=-999"]
    printed = run("profile", data, *flags, "--columns", "income,region", "--format", "json").stdout
    rows = {row["feature"]: row for row in json.loads(printed)}
    assert (rows["income"]["n_missing"], rows["income"]["min"], rows["region"]["n_distinct"]) == (14, 40, 2)


@pytest.mark.parametrize("command", [["profile"], ["score", "--target", "y"], ["select", "--target", "y"]])
def test_names_stay_text(data, command):
    shown = run(*command, data).stdout
    assert "\x1b" not in shown
    assert all(name in shown for name in [*ODD_NAMES[:-1], "bell\\x1b[2J"])
    names = pd.read_csv(io.StringIO(run(*command, data, "--format", "csv").stdout))["feature"]
    assert list(names[:5]) == ["a.b", "'=1+1", "<b>x</b>", "名前", "LOR "]


def test_an_unwritable_output_is_refused_before_the_work(data):
    result = CliRunner().invoke(main, ["select", str(data), "--target", "y", "--out", str(data / "inside")])
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: Cannot write to")
