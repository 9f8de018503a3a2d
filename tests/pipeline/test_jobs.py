"""A job in one TOML file, and logs that a collector can read."""

import json
import logging

import dask
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main

JOB = 'data = "t.parquet"\ntarget = "y"\n'
STEPS = '[[steps]]\nstep = "KeepBest"\nmetric = "auc"\nk = 1\n'


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Write a job's file beside its data, away from the working folder."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4)), columns=list("abcd"))
    frame["day"] = pd.date_range("2026-01-01", periods=500)
    (folder := tmp_path / "jobs").mkdir()
    frame.assign(y=3 * frame["a"] + 2 * frame["b"] + frame["c"] > 0).to_parquet(folder / "t.parquet")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ds.Selection, "to_html", ds.Selection.to_json)

    def write(text, name="job.toml"):
        (folder / name).write_text(text)
        return f"jobs/{name}"

    return write


def run(*arguments):
    return CliRunner().invoke(main, ["select", *arguments])


def chosen(*arguments):
    result = run(*arguments, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_paths_are_relative_to_the_file(job, tmp_path):
    job(STEPS, "steps.toml")
    file = job(JOB + 'out = "out"\ncache = "cache"\nvalidation = "t.parquet"\nrecipe = "steps.toml"')
    assert chosen(file)["selected"] == ds.load(tmp_path / "jobs/out").selected == ["a"]
    assert list((tmp_path / "jobs/cache").iterdir())
    assert ds.select(None, recipe=file).selected == ["a"]


def test_flags_override_the_file(job, tmp_path):
    file = job(JOB + 'recipe = "screen"\nk = 1\nexclude = ["a"]\nout = "out"')
    assert chosen(file, "--k", "2", "--out", "elsewhere")["selected"] == ["b", "c"]
    assert ((tmp_path / "elsewhere").exists(), (tmp_path / "jobs/out").exists()) == (True, False)
    assert chosen(file, "--exclude", "d")["selected"] == ["a"]
    assert chosen(job(JOB + STEPS), "--recipe", "screen", "--k", "2")["selected"] == ["a", "b"]
    assert chosen(job(JOB + 'recipe = "auto"'), "--recipe", job(STEPS, "steps.toml"))["selected"] == ["a"]
    assert chosen("jobs/t.parquet", "--recipe", job('data = "gone"\ntarget = "y"\n' + STEPS))["selected"] == ["a"]


@pytest.mark.parametrize("where", ['[["day", "<", 2026-04-11]]', '[["day", "<", "2026-04-11"]]'])
def test_where_can_be_written_in_toml(job, where):
    assert chosen(job(f"{JOB}where = {where}\n{STEPS}"))["n_rows"] == 100


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (JOB + 'exlude = ["a"]', "did you mean 'exclude'"),
        (JOB + STEPS + "treshold = 1", "did you mean 'threshold'"),
        (JOB + STEPS.replace("KeepBest", "KeepBets"), "did you mean 'KeepBest'"),
        (JOB + 'recipe = "screen"\n' + STEPS, "keep one"),
        (JOB + 'recipe = "job.toml"', "no [[steps]]"),
        (JOB + 'out = ""', "for out in jobs/job.toml is empty"),
        (JOB + 'cache = " "', "for cache in jobs/job.toml is empty"),
        ('data = ""', "for data in jobs/job.toml is empty"),
        ('data = "."\nout = "result"', "overlaps the data"),
        (JOB + "out = 3", "not a path"),
        (JOB + 'out = ["a", "b"]', "not a path"),
        (JOB + 'k = "many"', "k must"),
        (JOB + "scheduler = 8786", "address"),
        (JOB + 'storage_options = "anon"', "storage_options"),
        (JOB + 'csv = ";"', "csv"),
        (JOB + "k = ", "TOML"),
        ('target = "y"', "Name the data"),
    ],
)
def test_a_mistake_in_the_file_is_named(job, text, said):
    result = run(job(text))
    assert (result.exit_code, said in result.stderr) == (2, True), result.exception


@pytest.fixture
def logged():
    """Run with JSON logs, and then put logging back as it was."""
    loggers = [logging.getLogger(name) for name in ("", "distsel", *logging.root.manager.loggerDict)]
    before = [(log.handlers[:], log.level, log.propagate) for log in loggers]

    def run_logged(*arguments):
        result = run(*arguments, "--log-format", "json")
        return result.exit_code, [json.loads(line) for line in result.stderr.splitlines()]

    touched = ("distributed.logging", "distributed.worker.preload")
    with dask.config.set({name: dask.config.get(name, {}) for name in touched}):
        yield run_logged
    logging.captureWarnings(False)
    for log, (handlers, level, propagate) in zip(loggers, before):
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)


def test_progress_is_json(job, logged):
    code, lines = logged(job(JOB + STEPS))
    assert code == 0
    assert all({"time", "level", "logger", "message"} <= line.keys() for line in lines)
    assert [line["tasks"] for line in lines if line.get("stage") == "Reading columns" and "seconds" in line] == [1]


@pytest.mark.parametrize("flags", [["--target", "nobody"], ["--k", "many"], ["--no-such-flag"], ["--where", "?"]])
def test_errors_are_json(job, logged, flags):
    code, lines = logged(job(JOB + STEPS), *flags)
    assert (code, lines[-1]["level"]) == (2, "error")


def test_dasks_logs_and_a_crash_are_json(job, logged, monkeypatch):
    def crash(*_, **__):
        logging.getLogger("distributed.client").warning("two\nlines")
        raise ZeroDivisionError

    monkeypatch.setattr(ds, "select", crash)
    code, (warned, crashed) = logged(job(JOB))
    assert (code, warned["message"]) == (1, "two\nlines")
    assert "ZeroDivisionError" in crashed["message"]
