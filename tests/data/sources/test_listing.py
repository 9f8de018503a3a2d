"""The files that are read are the committed ones, all of them, as they were when listed."""

import functools
import http.server
import json
import logging
import os
import threading

import fsspec
import numpy as np
import pandas as pd
import pytest

import distsel as ds
from distsel.data.sources.files import File, local_details, stamp_of


def write(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"x": values}).to_parquet(path, compression=None)
    return path


@pytest.mark.parametrize(
    ("marker", "inside", "name"),
    [
        ("_delta_log/0.json", "day=1/hour=2", "Delta"),
        (".hoodie/hoodie.properties", "2026/01", "Hudi"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
        ("metadata/00001-a.gz.metadata.json", "data/day=1", "Iceberg"),
        ("_spark_metadata/0", ".", "Spark stream"),
        ("_spark_metadata/0", "day=1", "Spark stream"),
    ],
)
def test_a_part_of_a_table_is_refused(tmp_path, marker, inside, name):
    table = tmp_path / "table"
    files = [write(table / inside / f"{number}.parquet", 1, 3) for number in range(2)]
    (table / marker).parent.mkdir()
    (table / marker).write_text("{}")
    (tmp_path / "link").symlink_to(table / inside)
    for data in (table / inside, table / inside / "*.parquet", tmp_path / "link", files, tmp_path):
        with pytest.raises(ds.DistselError, match=f"{name}.*superseded"):
            ds.profile(data)
    assert ds.profile(files[0]).loc["x", "mean"] == 2


@pytest.mark.parametrize("pattern", ["", "*/*.parquet"])
def test_only_committed_files_are_read(tmp_path, pattern):
    folder = write(tmp_path / "day=1" / "old.parquet", 100).parent
    write(folder / "new.parquet", 1, 3)
    (folder / "_started_2").touch()
    with pytest.raises(ds.DistselError, match=r"_started_2.*never committed"):
        ds.profile(tmp_path / pattern)
    (folder / "_committed_2").write_text(json.dumps({"added": ["new.parquet"], "removed": ["old.parquet"]}))
    assert ds.profile(tmp_path / pattern).loc["x", "mean"] == 2


@pytest.mark.parametrize("pattern", ["", "*/*.parquet", "**/*.parquet", "day=*"])
def test_a_folder_that_may_not_be_listed_is_an_error(tmp_path, monkeypatch, pattern):
    def guarded(usual, path="."):
        if "day=2" in str(path):  # permissions would not stop root
            raise PermissionError(13, "Permission denied", str(path))
        return usual(path)

    for day in (1, 2):
        write(tmp_path / f"day={day}" / "0.parquet", day)
    for name in ("listdir", "scandir"):
        monkeypatch.setattr(os, name, functools.partial(guarded, getattr(os, name)))
    with pytest.raises(ds.DistselError, match=r"Permission denied.*day=2"):
        ds.profile(tmp_path / pattern)


@pytest.mark.parametrize(("link", "pattern"), [("b.parquet", ""), ("b.parquet", "*.parquet"), ("day=2", "")])
def test_a_broken_link_is_an_error(tmp_path, link, pattern):
    write(tmp_path / "a.parquet", 1)
    (tmp_path / link).symlink_to(tmp_path / "gone")
    with pytest.raises(ds.DistselError, match=link):
        ds.profile(tmp_path / pattern)


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    write(tmp_path / "data" / "a.parquet", 1)
    (tmp_path / "data" / "more").symlink_to(write(tmp_path / "elsewhere" / "b.parquet", 3).parent)
    assert ds.profile(tmp_path / "data").loc["x", "mean"] == 2
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "data")
    with pytest.raises(ds.DistselError, match="leads back"):
        ds.profile(tmp_path / "data")


def test_data_that_is_named_like_a_note_is_read(tmp_path):
    write(tmp_path / "license.parquet", 1)
    write(tmp_path / "README.parquet", 3)
    (tmp_path / "LICENSE.txt").write_text("All rights reserved")
    assert ds.profile(tmp_path).loc["x", "mean"] == 2


@pytest.fixture
def in_mid_run():
    """Do something once the target has been surveyed."""
    log = logging.getLogger("distsel")
    actions = []

    def listen(record):
        while record.getMessage() == "Reading columns: started" and actions:
            actions.pop()()

    level = log.level
    log.setLevel(logging.INFO)
    log.addFilter(listen)
    yield actions.append
    log.removeFilter(listen)
    log.setLevel(level)


def table(n_rows, seed):
    x = np.random.default_rng(seed).normal(size=n_rows)
    return pd.DataFrame({"x": x, "y": x > 0}).to_parquet(compression=None, write_statistics=False)


@pytest.mark.parametrize("n_rows", [5000, 100])
@pytest.mark.parametrize("place", ["local", "store"])
def test_a_file_replaced_in_mid_run_is_named(tmp_path, in_mid_run, request, place, n_rows):

    url, storage = str(tmp_path / "t.parquet"), {}
    if place == "store":
        url, storage = "s3://replaced/t.parquet", request.getfixturevalue("storage")
    system, path = fsspec.core.url_to_fs(url, **storage)
    system.makedirs(os.path.dirname(path), exist_ok=True)
    system.pipe_file(path, table(5000, 0))
    in_mid_run(lambda: system.pipe_file(path, table(n_rows, 1)))
    with pytest.raises(ds.DistselError, match=r"t\.parquet changed"):
        ds.score(url, "y", storage_options=storage)


def test_another_machine_may_read_its_own_older_copy(tmp_path):
    path = str(write(tmp_path / "a.parquet", 1))
    details = local_details(path)
    listed = File(path, details["size"], stamp_of(details), (), None, "another machine", listed_at=2000)
    os.utime(path, (1000, 1000))
    listed.check_unchanged()
    os.utime(path, (3000, 3000))
    with pytest.raises(ds.DistselError, match="changed"):
        listed.check_unchanged()


def test_a_web_file_without_an_etag_is_never_taken_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            for value in (1, 3):
                (tmp_path / "t.csv").write_text(f"x\n{value}\n")
                os.utime(tmp_path / "t.csv", (1000, 1000))
                url = f"http://127.0.0.1:{server.server_port}/t.csv"
                assert ds.profile(url, cache=tmp_path / "cache").loc["x", "mean"] == value
        finally:
            server.shutdown()
