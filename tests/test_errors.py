"""Bad input gets a DistselError that names the cause; on the command line, one sentence and exit code 2."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main

ONE_CLASS = r"(?i)\b(one|single|same|constant)\b"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": rng.normal(size=120),
            "plan": rng.choice(["basic", "plus", "pro"], 120),
            "visit": np.arange(120),
            "always": "yes",
            "churn": np.arange(120) % 3 == 0,
        }
    )


@pytest.fixture
def folder(frame, write_parquet):
    return write_parquet(frame, [[40], [40], [40]])


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


def screen(data, target="churn", **options):
    return ds.select(data, target=target, recipe="screen", **options)


@pytest.mark.parametrize("name", ["nowhere", "nowhere.parquet", "nowhere-*.parquet"])
def test_no_such_path(tmp_path, name):
    with pytest.raises(ds.DistselError, match=re.escape(name)):
        screen(str(tmp_path / name))


def test_a_folder_without_data(tmp_path):
    (tmp_path / "hollow").mkdir()
    with pytest.raises(ds.DistselError, match="hollow"):
        ds.profile(tmp_path / "hollow")


def test_a_truncated_file_is_named_and_never_skipped(folder):
    truncate(folder / "part-001.parquet")
    with pytest.raises(ds.DistselError, match="part-001"):
        screen(folder)


@pytest.mark.parametrize("on_cluster", [False, True], ids=["threads", "cluster"])
def test_a_damaged_page_behind_a_sound_footer_is_named(folder, request, on_cluster):
    path = folder / "part-001.parquet"
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 100 + content[104:])
    with pytest.raises(ds.DistselError, match="part-001"):
        screen(folder, client=request.getfixturevalue("client") if on_cluster else None)


def test_something_that_is_not_a_table():
    with pytest.raises(ds.DistselError, match=r"\bint\b"):
        ds.profile(42)


def test_a_table_without_rows(frame, source):
    with pytest.raises(ds.DistselError, match=r"(?i)rows?\b|empty"):
        screen(source(frame[:0]))


def test_repeated_column_names(frame):
    with pytest.raises(ds.DistselError, match="income"):
        screen(pd.concat([frame, frame[["income"]]], axis=1))


def test_a_misspelt_target_gets_a_suggestion(frame, source):
    with pytest.raises(ds.DistselError, match=r"chrun.*churn"):
        screen(source(frame), target="chrun")


def test_a_supervised_step_without_a_target(frame):
    with pytest.raises(ds.DistselError, match="target"):
        ds.select(frame, recipe=[ds.KeepBest("auc", k=1)])


@pytest.mark.parametrize("value", ["yes", True, 1, 0.5])
def test_a_target_with_one_value(frame, source, value):
    with pytest.raises(ds.DistselError, match=ONE_CLASS) as error:
        screen(source(frame.assign(churn=value)))
    assert "churn" in str(error.value)


def test_a_target_that_is_always_missing(frame, source):
    with pytest.raises(ds.DistselError, match="churn"):
        screen(source(frame.assign(churn=np.nan)))


def test_classes_that_never_repeat(frame):
    with pytest.raises(ds.DistselError, match=r"income.*regression"):
        screen(frame, target="income", task="classification")


def test_regression_on_text(frame):
    with pytest.raises(ds.DistselError, match="plan"):
        screen(frame, target="plan", task="regression")


def test_groups_that_differ_on_every_row(frame, source):
    with pytest.raises(ds.DistselError, match="visit"):
        screen(source(frame), groups="visit")


@pytest.mark.parametrize(
    "options",
    [
        {"columns": ["incme"]},
        {"exclude": ["incme"]},
        {"keep": ["incme"]},
        {"categorical": ["incme"]},
        {"missing": {"incme": [-999]}},
        {"where": [("incme", ">", 0)]},
        {"cv": "incme"},
        {"groups": "incme"},
        {"time": "incme"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_keyword_that_names_an_unknown_column(frame, source, options):
    with pytest.raises(ds.DistselError, match="incme"):
        screen(source(frame), **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": [("income", ">", 1e9)]}, r"(?i)no rows?\b"),
        ({"where": [("income", "~", 0)]}, "~"),
        ({"where": [("income", ">", "high")]}, "income"),
        ({"task": "ranking"}, "ranking"),
        ({"positive": "maybe"}, "maybe"),
        ({"cv": 1}, "cv"),
        ({"k": -1}, r"\bk\b"),
        ({"workers": -1}, "workers"),
    ],
)
def test_a_keyword_with_a_bad_value(folder, options, cause):
    with pytest.raises(ds.DistselError, match=cause):
        screen(folder, **options)


def test_validation_without_a_needed_column(frame):
    with pytest.raises(ds.DistselError, match="income"):
        ds.score(frame, target="churn", metrics=["mse"], validation=frame.drop(columns="income"))


@pytest.mark.parametrize(
    ("target", "metric"),
    [("churn", "aucc"), ("income", "auc"), ("income", "iv"), ("income", "ks")]
    + [("plan", metric) for metric in ["iv", "ks", "r", "mse"]],
)
def test_a_metric_that_cannot_apply(frame, target, metric):
    with pytest.raises(ds.DistselError, match=rf"\b{metric}\b"):
        ds.score(frame, target=target, metrics=[metric])
    with pytest.raises(ds.DistselError, match=rf"\b{metric}\b"):
        ds.select(frame, target=target, recipe=[ds.KeepBest(metric, k=1)])


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        (lambda: "scren", "scren"),
        (lambda: ["DropMissing"], "DropMissing"),
        (lambda: [ds.DropMissing(20)], "max_rate"),
        (lambda: [ds.DropConstant(share=1.5)], "share"),
        (lambda: [ds.DropLowVariance(-1)], "threshold"),
        (lambda: [ds.DropCorrelated(95)], "threshold"),
        (lambda: [ds.DropCorrelated(0.9, method="magic")], "magic"),
        (lambda: [ds.KeepBest("auc")], "percentile"),
        (lambda: [ds.KeepBest("auc", k=1, threshold=0.6)], "threshold"),
        (lambda: [ds.KeepBest("auc", percentile=150)], "percentile"),
        (lambda: [ds.KeepSignificant(5)], "alpha"),
        (lambda: [ds.KeepSignificant(0.05, metric="auc")], "auc"),
        (lambda: [ds.KeepSignificant(0.05, correction="magic")], "magic"),
    ],
)
def test_a_bad_recipe(frame, recipe, cause):
    # The recipe is built inside the block because a step may refuse its fields as soon as it is made.
    with pytest.raises(ds.DistselError, match=cause):
        ds.select(frame, target="churn", recipe=recipe())


def test_transform_without_a_needed_column(frame):
    result = ds.select(frame, recipe=[ds.DropConstant()])
    with pytest.raises(ds.DistselError, match="income"):
        result.transform(frame.drop(columns="income"))
    with pytest.raises(ds.DistselError, match="absent"):
        result.transform(frame, passthrough=["absent"])


def test_loading_what_is_not_a_result(tmp_path):
    with pytest.raises(ds.DistselError, match="nowhere"):
        ds.load(tmp_path / "nowhere")
    (tmp_path / "selection.json").write_text("{ cut short")
    with pytest.raises(ds.DistselError, match=r"selection\.json"):
        ds.load(tmp_path)


def assert_refused(code, stdout, stderr, cause):
    assert code == 2, stderr
    assert stdout == ""
    assert "Traceback" not in stderr
    message = stderr.strip().splitlines()[-1]  # log lines may come first
    assert re.search(cause, message), stderr
    assert not re.search(r"[.?!] [A-Z]", message), "more than one sentence"


def assert_command_refused(arguments, cause):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert_refused(result.exit_code, result.stdout, result.stderr, cause)


@pytest.mark.parametrize(
    "command", [["select", "--target", "churn", "--recipe", "screen"], ["score", "--target", "churn"], ["profile"]]
)
def test_command_line_with_bad_files(folder, command):
    assert_command_refused([*command, folder / "nowhere"], "nowhere")
    truncate(folder / "part-001.parquet")
    assert_command_refused([*command, folder], "part-001")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target", "chrun"], r"chrun.*churn"),
        (["--target", "always"], ONE_CLASS),
        (["--target", "churn", "--where", "income > 1000"], r"(?i)no rows?\b"),
        (["--target", "churn", "--where", "gibberish"], "gibberish"),
        (["--target", "churn", "--groups", "visit"], "visit"),
    ],
)
def test_command_line_with_bad_flags_writes_no_result(folder, tmp_path, flags, cause):
    assert_command_refused(["select", folder, "--recipe", "screen", "--out", tmp_path / "out", *flags], cause)
    assert not (tmp_path / "out" / "selection.json").exists()


def test_the_real_program_prints_one_line_for_a_misspelt_target(folder):
    command = [sys.executable, "-m", "distsel", "select", str(folder), "--target", "chrun", "--recipe", "screen"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert_refused(done.returncode, done.stdout, done.stderr, r"chrun.*churn")
    assert len(done.stderr.strip().splitlines()) == 1
