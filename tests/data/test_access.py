"""Copies of rows are no more readable than the data, and a replacement keeps modes and groups."""

import os
import stat
import sys

import numpy as np
import pandas as pd
import pytest

import distsel as ds
from distsel.data.sources.parquet.piece import ParquetPiece

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
FRAME = pd.DataFrame({"a": np.arange(100.0) % 7, "y": np.arange(100) % 2})


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def group():
    """One that new files do not have."""
    groups = {4242} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user has only one group")
    return min(groups)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    FRAME.to_parquet(tmp_path / "data/t.parquet")
    return tmp_path / "data/t.parquet"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def fill_cache(data, cache):
    """The cache's folders and files."""
    ds.select(data, "y", recipe=[ds.BoostedTrees(1)], cv=2, cache=cache)
    assert list(cache.glob("*/samples/*"))
    return list(cache.rglob("*"))


@pytest.mark.parametrize(
    ("folder", "file", "expected"),
    [(0o755, 0o644, {0o755, 0o644}), (0o755, 0o600, {0o700, 0o600}), (0o700, 0o644, {0o700, 0o600})],
)
def test_a_cache_is_as_readable_as_the_data(data, tmp_path, folder, file, expected):
    data.chmod(file)
    data.parent.chmod(folder)
    assert set(map(mode, fill_cache(data, tmp_path / "cache"))) == expected


def test_a_cache_of_a_groups_data_is_that_groups(data, tmp_path, group):
    os.chown(data, -1, group)
    data.chmod(0o640)
    (cache := tmp_path / "cache").mkdir()
    cache.chmod(0o777)
    assert {(mode(path), path.stat().st_gid) for path in fill_cache(data, cache)} == {(0o770, group), (0o640, group)}


def test_scratch_files_and_drafts_of_private_data_are_private(tmp_path, monkeypatch):
    FRAME.to_csv(data := tmp_path / "t.csv", index=False)
    data.chmod(0o600)
    seen, read = {}, ParquetPiece.read

    def look(*given):
        seen.update({path: mode(path) for path in tmp_path.rglob("*") if "distsel-" in str(path)})
        return read(*given)

    monkeypatch.setattr(ParquetPiece, "read", look)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    ds.apply(ds.select(FRAME, recipe=[]), data, tmp_path / "out")
    assert sorted(seen.values()) == [0o600, 0o600, 0o700, 0o700]
    assert mode(tmp_path / "out/part-000000.parquet") == 0o600


def write(kind, out):
    result = ds.select(FRAME, recipe=[])
    if kind == "save":
        result.save(out)
    else:
        ds.apply(result, FRAME, out, overwrite=True)


@pytest.mark.parametrize("kind", ["save", "apply"])
def test_a_new_output_has_the_usual_modes(tmp_path, kind):
    write(kind, out := tmp_path / "out")
    assert (mode(out), set(map(mode, out.iterdir()))) == (0o755, {0o644})


@pytest.mark.parametrize("kind", ["save", "apply"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_replacement_keeps_modes_and_group(tmp_path, group, kind, in_place):
    write(kind, out := tmp_path / "out")
    for path in (out, *out.iterdir()):
        os.chown(path, -1, group)
        path.chmod(0o2750 if path == out else 0o660)
    if in_place:
        (out / "_notes").mkdir()
    write(kind, out)
    assert (mode(out), out.stat().st_gid) == (0o2750, group)
    assert {(mode(path), path.stat().st_gid) for path in out.iterdir() if path.is_file()} == {(0o660, group)}
