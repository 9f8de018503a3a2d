"""Whatever happens to a job, its output folder holds the previous result or the new one, whole."""

import errno
import functools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main
from distsel.data.inputs import Inputs
from distsel.results import publishing
from distsel.results.publishing import publish_bytes
from distsel.results.storage import result_folder


@functools.cache
def result(mark):
    """The files of a small result, each of which differs from those with another mark."""
    with tempfile.TemporaryDirectory() as folder:
        ds.select(pd.DataFrame({mark: [1.0, 2.0]}), recipe=[]).save(folder)
        return {name: Path(folder, name).read_bytes() for name in ("table.parquet", "report.html", "selection.json")}


def publish(files, folder):
    publish_bytes(result_folder(folder, Inputs(), None), files)


def fill(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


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

        def run(command, files=(), fatal=None):
            print(json.dumps([list(map(str, command)), files, fatal]), file=helper.stdin, flush=True)
            return json.loads(helper.stdout.readline())

        yield run


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has threads")
def test_a_job_killed_at_any_moment_resumes(killable, arguments, tmp_path):
    rng, old, outcomes = random.Random(0), result("old"), []

    def job(folder):
        return [*arguments, "--out", folder / "out", "--cache", folder / "cache"]

    for phase, files in enumerate([["cache.py", "runner.py"], ["publishing.py"]]):
        whole = tmp_path / f"whole-{phase}"
        fill(whole / "out", old)
        code, n_lines = killable(job(whole), files)
        new = contents(whole / "out")
        assert (code, ds.load(whole / "out").selected) == (0, ["a", "b"])
        for tenth in range(10):
            folder = tmp_path / f"killed-{phase}-{tenth}"
            fill(folder / "out", old)
            assert killable(job(folder), files, int((tenth + rng.random()) / 10 * n_lines))[0] == -signal.SIGKILL
            outcomes.append([old, new].index(contents(folder / "out")))
            assert killable(job(folder))[0] == 0
            assert contents(folder / "out") == new
            assert sorted(os.listdir(folder)) == ["cache", "out"]
            assert not list(folder.rglob(".distsel-*"))
    assert set(outcomes) == {0, 1}


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has threads")
@pytest.mark.parametrize("others", [{}, {"_notes.txt": b"mine"}])
def test_apply_killed_at_any_moment_leaves_one_whole_output(killable, arguments, tmp_path, others):
    data, outcomes = arguments[1], set()
    chosen = ds.select(data, recipe=[])
    chosen.save(tmp_path / "result")
    ds.apply(chosen, data, tmp_path / "old", where=[("a", ">", 0)])
    old = contents(tmp_path / "old") | others

    def job(folder):
        fill(folder / "out", old)
        return ["apply", tmp_path / "result", data, "--out", folder / "out", "--overwrite", "--no-progress"]

    _, n_lines = killable(job(tmp_path / "whole"), ["publishing.py"])
    new = contents(tmp_path / "whole/out")
    assert (len(pq.read_table(tmp_path / "whole/out")), new.items() >= others.items()) == (600, True)
    for line in range(0, n_lines, n_lines // 12):
        command = job(folder := tmp_path / str(line))
        assert killable(command, ["publishing.py"], line)[0] == -signal.SIGKILL
        outcomes.add([old, new].index(contents(folder / "out")))
        assert killable(command)[0] == 0
        assert (contents(folder / "out"), os.listdir(folder)) == (new, ["out"])
    assert outcomes == {0, 1}


@pytest.mark.parametrize("others", [None, {}, {"notes.txt": b"mine"}])
@pytest.mark.parametrize("room", [0, 2])
def test_a_full_disk_leaves_what_was_there(arguments, tmp_path, monkeypatch, others, room):
    out, written = tmp_path / "out", []
    before = None if others is None else result("old") | others
    if before:
        fill(out, before)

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
            fill(out, others)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(publish, results, [out] * 4))
        assert contents(out) in [each | others for each in results]
    assert len(os.listdir(tmp_path)) == 10


def test_a_file_that_arrives_during_the_swap_is_kept(tmp_path, monkeypatch):
    fill(out := tmp_path / "out", result("old"))
    exchange = publishing._exchange
    monkeypatch.setattr(
        publishing, "_exchange", lambda *both: (out / "notes.txt").write_bytes(b"mine") and exchange(*both)
    )
    publish(result("new"), out)
    assert contents(out) == result("new") | {"notes.txt": b"mine"}


def test_a_mount_is_written_from_inside(tmp_path, monkeypatch):
    """It can be neither swapped nor renamed into."""
    fill(out := tmp_path / "out", result("old"))
    new, sources, replace = result("new"), [], os.replace
    monkeypatch.setattr(publishing, "_is_mount", lambda _: True)
    monkeypatch.setattr(os, "replace", lambda path, to: sources.append(Path(path).parents[1]) or replace(path, to))
    publish(new, out)
    assert (contents(out), set(sources), os.listdir(tmp_path)) == (new, {out}, ["out"])


@pytest.mark.parametrize("failing", range(3))
def test_a_failure_between_files_is_undone(tmp_path, monkeypatch, failing):
    fill(out := tmp_path / "out", before := result("old") | {"notes.txt": b"mine"})
    new, calls, replace = result("new"), [], os.replace

    def fail_once(*paths):
        calls.append(paths)
        if len(calls) == failing + 1:
            raise OSError(errno.EIO, "Input/output error")
        replace(*paths)

    monkeypatch.setattr(os, "replace", fail_once)
    with pytest.raises(OSError, match="Input/output"):
        publish(new, out)
    assert contents(out) == before


def test_a_link_to_the_folder_survives(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "out").symlink_to("real")
    publish(result("new"), tmp_path / "out")
    assert (contents(tmp_path / "real"), (tmp_path / "out").is_symlink()) == (result("new"), True)
