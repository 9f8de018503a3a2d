"""A machine on which nothing but the output folder can be written, as in a locked-down container."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import distsel as ds

# Permissions do not stop root, so an audit hook refuses instead.
LOCKED = """
import errno, os, sys

def refuse(event, arguments):
    writes = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and not isinstance(arguments[0], int) and not os.fsdecode(arguments[0]).startswith((OUT, os.devnull)):
        raise OSError(errno.EROFS, "Read-only file system")

OUT, access = sys.argv[-1], os.access
os.access = lambda path, mode: access(path, mode) and not (mode & os.W_OK and not str(path).startswith(OUT))
sys.addaudithook(refuse)
from distsel.cli import main
main()
"""


@pytest.fixture
def frame():
    return pd.DataFrame({"a": [1.5, 2.5, 4.0], "b": 7.0})


def test_a_result_is_computed_and_saved(frame, tmp_path):
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "job.toml").write_text('data = "t.parquet"\n[[steps]]\nstep = "DropConstant"\n')
    (out := tmp_path / "out").mkdir()
    command = [sys.executable, "-c", LOCKED, "select", tmp_path / "job.toml", "--out", out]
    shutil.copytree(Path(ds.__file__).parent, tmp_path / "distsel", ignore=shutil.ignore_patterns("*.kernel"))
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "set NUMBA_CACHE_DIR" in done.stderr
    assert ds.load(out).selected == ["a"]
    assert "The charts were left out" in (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [{}, {"workers": 1}])
def test_what_needs_a_temporary_folder_says_so(frame, tmp_path, monkeypatch, options):
    frame.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", list)
    with pytest.raises(ds.DistselError, match="set TMPDIR"):
        ds.profile(tmp_path / "t.csv", **options)
