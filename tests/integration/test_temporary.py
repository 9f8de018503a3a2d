"""What a stopped run leaves on disk is removed, then or by the next run, and nothing else is."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import distsel as ds
from distsel.engine.executor import temporary

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
FRAME = pd.DataFrame({"a": [1.5, 2.5]})
STALLED = """
import sys
from distsel.cli import main
from distsel.data.sources.parquet.piece import ParquetPiece

def read(*given, usual=ParquetPiece.read):
    print("parsed", flush=True)
    sys.stdin.read()
    return usual(*given)

ParquetPiece.read = read
main()
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


@contextlib.contextmanager
def stalled(folder, *flags, hang_up=signal.SIG_DFL):
    """A run that has parsed a CSV, and waits for the end of its stdin."""
    FRAME.to_csv(folder / "t.csv", index=False)
    command = [sys.executable, "-c", STALLED, "profile", folder / "t.csv", *flags]
    usual = signal.signal(signal.SIGHUP, hang_up)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        signal.signal(signal.SIGHUP, usual)
        assert job.stdout.readline() == b"parsed\n"
        yield job


def test_a_hang_up_removes_the_parsed_copy(tmp_path, scratch):
    with stalled(tmp_path) as job:
        assert list(scratch.rglob("*.parquet"))
        job.send_signal(signal.SIGHUP)
        assert job.wait(30) == 1
    assert os.listdir(scratch) == []


def test_under_nohup_a_hang_up_is_ignored(tmp_path, scratch):
    with stalled(tmp_path, hang_up=signal.SIG_IGN) as job:
        job.send_signal(signal.SIGHUP)
        job.communicate()
    assert job.returncode == 0


@pytest.mark.parametrize("cached", [False, True])
def test_the_next_run_removes_only_a_killed_runs_copy(tmp_path, scratch, cached):
    place = tmp_path / "cache" if cached else scratch
    with stalled(tmp_path, *["--cache", place] * cached) as job:
        [own] = place.glob("distsel-*")
        alike = {place / name for name in ("distsel-abcd1234", f"{own.name}-copy", f"{own.name[:-8]}00000000")}
        for folder in alike:
            folder.mkdir()
        for folder in (own, *alike):
            os.utime(folder, (0, 0))
        ds.profile(FRAME, cache=place if cached else None)
        assert list(own.iterdir())
        job.kill()
    ds.profile(FRAME, cache=place if cached else None)
    assert set(place.glob("distsel-*")) == alike


def test_another_machines_copy_stays_until_it_has_long_been_silent(tmp_path, scratch, monkeypatch):
    with stalled(tmp_path) as job:
        job.kill()
    [own] = scratch.iterdir()
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    for hours, left in ((23, [own]), (25, [])):
        os.utime(own, (time.time() - 3600 * hours,) * 2)
        ds.profile(FRAME)
        assert list(scratch.iterdir()) == left


def test_a_folder_in_use_is_never_silent(scratch, monkeypatch):
    monkeypatch.setattr(temporary, "HEARTBEAT_SECONDS", 0.01)
    with temporary.temporary_folder(temporary.Place.of(str(scratch), None), "distsel-") as folder:
        os.utime(folder.path, (0, 0))
        deadline = time.monotonic() + 10
        while not os.stat(folder.path).st_mtime and time.monotonic() < deadline:
            time.sleep(0.01)
        assert time.time() - os.stat(folder.path).st_mtime < 60
