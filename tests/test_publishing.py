"""Whatever happens to a job, its output folder holds the previous result or the new one, whole."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main
from distsel.results import publishing
from distsel.results.storage import publish

NAMES = ("table.parquet", "report.html", "selection.json")


def result(mark):
    return dict.fromkeys(NAMES, mark.encode() * 1000)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def arguments(write_parquet):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=list("abcd"))
    data = write_parquet(frame.assign(y=frame["a"] > frame["b"]), [[300], [300]])
    return ["select", str(data), "--target", "y", "--recipe", "screen", "--no-progress", "--format", "json"]


@pytest.fixture
def killable(arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(ds.__file__).parents[1])}
    command = [sys.executable, Path(__file__).with_name("killable.py"), *arguments]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as helper:

        def run(folder, files=(), fatal=None):
            flags = ["--out", str(folder / "out"), "--cache", str(folder / "cache")]
            print(json.dumps([[*arguments, *flags], files, fatal]), file=helper.stdin, flush=True)
            return json.loads(helper.stdout.readline())

        yield run


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has threads")
def test_a_job_killed_at_any_moment_resumes(killable, tmp_path):
    rng, old, outcomes = random.Random(0), result("old"), []
    for phase, files in enumerate([["cache.py", "runner.py"], ["publishing.py"]]):
        whole = tmp_path / f"whole-{phase}"
        publish(old, str(whole / "out"), None)
        code, n_lines = killable(whole, files)
        new = contents(whole / "out")
        assert (code, ds.load(whole / "out").selected) == (0, ["a", "b"])
        for tenth in range(10):
            folder = tmp_path / f"killed-{phase}-{tenth}"
            publish(old, str(folder / "out"), None)
            assert killable(folder, files, int((tenth + rng.random()) / 10 * n_lines))[0] == -signal.SIGKILL
            outcomes.append([old, new].index(contents(folder / "out")))
            assert killable(folder)[0] == 0
            assert contents(folder / "out") == new
            assert sorted(os.listdir(folder)) == ["cache", "out"]
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize("before", [None, result("old"), result("old") | {"notes.txt": b"mine"}])
@pytest.mark.parametrize("room", [0, 2])
def test_a_full_disk_leaves_what_was_there(arguments, tmp_path, monkeypatch, before, room):
    out, written = tmp_path / "out", []
    if before:
        publish(before, str(out), None)

    def fsync(handle):
        written.append(handle)
        if len(written) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(ds.Selection, "to_html", ds.Selection.to_json)
    ended = CliRunner().invoke(main, [*arguments, "--out", str(out)])
    assert (ended.exit_code, "No space left" in ended.stderr) == (1, True)
    assert [contents(folder) for folder in tmp_path.iterdir()] == ([before] if before else [])


@pytest.mark.parametrize("others", [{}, {"notes.txt": b"mine"}])
def test_jobs_at_once_leave_one_whole_result(tmp_path, others):
    results = [result(mark) for mark in "abcd"]
    for attempt in range(10):
        out = tmp_path / str(attempt)
        if others:
            publish(others, str(out), None)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(publish, results, [str(out)] * 4, [None] * 4))
        assert contents(out) in [each | others for each in results]
    assert len(os.listdir(tmp_path)) == 10


def test_a_file_that_arrives_while_publishing_is_kept(tmp_path, monkeypatch):
    publish(result("old"), str(out := tmp_path / "out"), None)
    monkeypatch.setattr(os, "fsync", lambda _: (out / "notes.txt").write_bytes(b"mine"))
    publish(result("new"), str(out), None)
    assert contents(out) == result("new") | {"notes.txt": b"mine"}


def test_a_bind_mount_is_written_from_inside(tmp_path, monkeypatch):
    """It looks like any folder, but can be neither swapped nor renamed into."""
    publish(result("old"), str(out := tmp_path / "out"), None)
    sources, replace = [], Path.replace
    monkeypatch.setattr(publishing, "_exchange", lambda *_: False)
    monkeypatch.setattr(Path, "replace", lambda path, to: sources.append(path.parents[1]) or replace(path, to))
    publish(result("new"), str(out), None)
    assert (contents(out), set(sources), os.listdir(tmp_path)) == (result("new"), {out}, ["out"])


def test_a_link_and_the_folders_mode_survive(tmp_path):
    (tmp_path / "real").mkdir(0o750)
    (tmp_path / "out").symlink_to("real")
    publish(result("new"), str(tmp_path / "out"), None)
    assert contents(tmp_path / "real") == result("new")
    assert ((tmp_path / "out").is_symlink(), (tmp_path / "real").stat().st_mode & 0o777) == (True, 0o750)
