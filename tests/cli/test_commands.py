"""The command line, as a user types it."""

import csv
import io
import json
import subprocess
import sys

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


HOSTILE = ["esc\x1b[2J", "nul\0", "csi\x9b2J", "del\x7f", "over\rwrite", "flip\u202e"]


@pytest.fixture
def hostile(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, len(HOSTILE))), columns=HOSTILE)
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "steps.toml").write_text('[[steps]]\nstep = "DropConstant"')
    ds.select(frame, recipe=[]).save(tmp_path / "result")
    return tmp_path


def is_inert(text):
    return all(each.isprintable() for each in text.replace("\n", ""))


@pytest.mark.parametrize("form", ["table", "csv", "json"])
@pytest.mark.parametrize("command", ["profile t.parquet", "select t.parquet --recipe steps.toml", "diff result result"])
def test_control_characters_are_inert_on_a_terminal(hostile, monkeypatch, command, form):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.chdir(hostile)
    monkeypatch.setenv("TERM", "dumb")  # so that distsel adds no styles of its own
    monkeypatch.setattr(sys, "stdout", screen := Terminal())
    main([*command.split(), "--format", form], standalone_mode=False)
    assert is_inert(screen.getvalue())
    assert ("esc\\u001b[2J" if form == "json" else "esc\\x1b[2J") in screen.getvalue()
    assert form != "json" or json.dumps(HOSTILE[2]) in json.dumps(json.loads(screen.getvalue()))


def test_redirected_output_keeps_the_exact_names(hostile):
    printed = {
        form: run("profile", hostile / "t.parquet", "--format", form).stdout_bytes.decode() for form in ("csv", "json")
    }
    assert [row[0] for row in csv.reader(io.StringIO(printed["csv"], newline=""))][1:] == HOSTILE
    assert [row["feature"] for row in json.loads(printed["json"])] == HOSTILE


NOISY = """
import logging, warnings
import distsel
from distsel.cli import main

def profile(*_, **__):
    logging.getLogger("library").warning("logged %s", "\\x1b[2J")
    warnings.warn("warned \\x1b[2J")
    raise RuntimeError("raised \\x1b[2J")

distsel.profile = profile
main()
"""


@pytest.mark.parametrize(("form", "escape"), [("text", "\\x1b"), ("json", "\\u001b")])
def test_other_libraries_messages_are_inert(form, escape):
    command = [sys.executable, "-c", NOISY, "profile", "t.parquet", "--log-format", form]
    logged = subprocess.run(command, capture_output=True, text=True).stderr
    assert is_inert(logged)
    assert all(f"{word} {escape}[2J" in logged for word in ("logged", "warned", "raised"))


@pytest.mark.parametrize("command", [["profile"], ["diff", "a", "b"]])
def test_errors_are_inert(command):
    said = CliRunner().invoke(main, [*command, "csi\x9b2J"]).stderr
    assert (is_inert(said), "csi\\x9b2J" in said) == (True, True)


def test_an_unwritable_output_is_refused_before_the_work(data):
    result = CliRunner().invoke(main, ["select", str(data), "--target", "y", "--out", str(data / "inside")])
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: Cannot write to")
