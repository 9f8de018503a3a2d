"""Reading and writing through s3fs, against an S3-compatible server on loopback."""

import itertools
import logging
import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import s3fs
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main
from distsel.data.sources.files import File
from distsel.engine import write as writing


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20_000, 20))).add_prefix("x")
    return frame.assign(y=frame["x0"] + rng.normal(size=len(frame)) > 1)


@pytest.fixture(scope="module")
def lake(storage, frame):
    system = s3fs.S3FileSystem(**storage)
    system.mkdir("lake")
    for part in range(2):
        rows = frame[part * 10_000 : (part + 1) * 10_000]
        system.pipe_file(f"lake/events/part={part}/0.parquet", rows.to_parquet(index=False))
    system.pipe_file("lake/sample.csv", frame[:200].to_csv(index=False).encode())
    system.pipe_file("lake/broken.parquet", b"not Parquet")
    return system


@pytest.fixture(scope="module")
def result(lake, storage):
    return ds.select("s3://lake/events/", "y", recipe="screen", exclude=["part"], storage_options=storage)


def test_the_result_is_that_of_the_same_rows_in_memory(result, frame):
    pd.testing.assert_frame_equal(result.table, ds.select(frame, "y", recipe="screen").table)


def test_only_the_needed_columns_are_fetched(lake, storage, frame, monkeypatch):
    fetched, fetch = [], File.fetch

    async def counted(*given):
        fetched.append(content := await fetch(*given))
        return content

    monkeypatch.setattr(File, "fetch", counted)
    table = ds.profile("s3://lake/events", columns=["x3"], storage_options=storage)
    assert table.loc["x3", "mean"] == pytest.approx(frame["x3"].mean())
    assert 8 * len(frame) <= sum(map(len, fetched)) < lake.du("lake/events") / 5


def test_a_csv_is_staged_in_a_bucket_by_workers_and_removed(lake, storage, frame, client):
    table = ds.profile("s3://lake/*.csv", storage_options=storage, cache="s3://lake/work", client=client)
    pd.testing.assert_frame_equal(table, ds.profile(frame[:200]))
    lake.invalidate_cache()
    assert [path for path in lake.find("lake/work") if "distsel-" in path] == []


def test_save_load_and_apply(lake, storage, result, frame):
    result.save("s3://lake/result", storage)
    loaded = ds.load("s3://lake/result", storage)
    for overwrite in (False, True):
        ds.apply(loaded, "s3://lake/events", "s3://lake/out", overwrite=overwrite, storage_options=storage)
    pd.testing.assert_frame_equal(pq.read_table("lake/out", filesystem=lake).to_pandas(), result.transform(frame, "y"))
    with pytest.raises(ds.DistselError, match="never overwritten"):
        ds.apply(loaded, "s3://lake/events", "s3://lake/events/", overwrite=True, storage_options=storage)


@pytest.mark.parametrize("call", ["save", "apply", "cache"])
def test_a_misspelt_bucket_is_refused_and_not_created(lake, storage, result, frame, call):
    calls = {
        "save": lambda: result.save("s3://lkae/out", storage),
        "apply": lambda: ds.apply(result, frame, "s3://lkae/out", storage_options=storage),
        "cache": lambda: ds.profile("s3://lake/sample.csv", cache="s3://lkae", storage_options=storage),
    }
    with pytest.raises(ds.DistselError, match="no bucket 'lkae'"):
        calls[call]()
    assert lake.ls("", refresh=True) == ["lake"]


def test_nothing_is_written_among_the_data_or_over_a_strangers_file(lake, storage, result, frame):
    lake.pipe_file("lake/theirs/table.parquet", theirs := frame[:5].to_parquet())
    with pytest.raises(ds.DistselError, match="overlaps the data"):
        result.save("s3a://lake/events/result/", storage)
    with pytest.raises(ds.DistselError, match="overlaps the data"):
        ds.profile("s3://lake/ev*", cache="s3://lake/events/cache", storage_options=storage)
    with pytest.raises(ds.DistselError, match="did not write"):
        result.save("s3://lake/theirs", storage)
    with pytest.raises(ds.DistselError, match="did not write"):
        ds.apply(result, frame, "s3://lake/theirs", overwrite=True, storage_options=storage)
    assert lake.cat("lake/theirs/*") == {"lake/theirs/table.parquet": theirs}


class Outputs:
    """`apply` of a few numbered rows, a part for each, to a new folder of the bucket."""

    def __init__(self, lake, storage, write_parquet):
        self.lake, self.storage, self.write_parquet = lake, storage, write_parquet
        self.path = f"lake/{uuid.uuid4().hex}"
        self.chosen = ds.select(pd.DataFrame({"x": [1, 2]}), recipe=[])

    def apply(self, rows):
        data = self.write_parquet(pd.DataFrame({"x": rows}), [[1]] * len(rows))
        ds.apply(self.chosen, data, f"s3://{self.path}", overwrite=True, storage_options=self.storage)

    def rows(self):
        self.lake.invalidate_cache()
        assert self.lake.exists(f"{self.path}/_SUCCESS")
        return pq.read_table(self.path, filesystem=self.lake)["x"].to_pylist()


@pytest.fixture
def outputs(lake, storage, write_parquet, monkeypatch):
    monkeypatch.setattr(writing, "shared_out", lambda blocks, *_, **__: [[block] for block in blocks])
    monkeypatch.setattr("distsel.data.blocks.BLOCK_ROWS", 1)
    return Outputs(lake, storage, write_parquet)


def troubled(patch, method, trouble):
    """Call `trouble` with the count so far, before each request of this kind."""
    calls, usual = itertools.count(), s3fs.S3FileSystem._call_s3

    async def call(system, name, *given, **named):
        if name == method:
            trouble(next(calls))
        return await usual(system, name, *given, **named)

    patch.setattr(s3fs.S3FileSystem, "_call_s3", call)


def refusing(first, last):
    def refuse(count):
        if first <= count <= last:
            raise PermissionError("Access Denied")

    return refuse


@pytest.mark.parametrize("lasting", [0, 1000], ids=["once", "from then on"])
@pytest.mark.parametrize(
    ("method", "first"), [("copy_object", 0), ("copy_object", 1), *(("delete_object", first) for first in (0, 1, 3))]
)
def test_a_failed_request_leaves_one_whole_output(outputs, monkeypatch, method, first, lasting):
    outputs.apply([1, 2, 3])
    with monkeypatch.context() as patch:
        troubled(patch, method, refusing(first, first + lasting))
        if method == "delete_object" and first:  # the old parts have begun to go
            outputs.apply([7, 8])
            assert outputs.rows() == [7, 8]
        else:
            with pytest.raises(ds.DistselError, match="Access Denied"):
                outputs.apply([7, 8])
            assert outputs.rows() == [1, 2, 3]
    outputs.apply([9])
    assert (outputs.rows(), len(outputs.lake.find(outputs.path))) == ([9], 2)


def test_a_store_that_goes_down_midway_is_reported_and_the_next_run_repairs_it(outputs, monkeypatch):
    outputs.apply([1, 2, 3])
    with monkeypatch.context() as patch:
        troubled(patch, "copy_object", refusing(1, 1000))
        troubled(patch, "delete_object", refusing(1, 1000))
        with pytest.raises(ds.DistselError, match="may be from two runs"):
            outputs.apply([7, 8])
    assert not outputs.lake.exists(f"{outputs.path}/_SUCCESS")
    outputs.apply([9])
    assert outputs.rows() == [9]


@pytest.mark.parametrize(("method", "at", "left"), [("copy_object", 0, [1, 2, 3]), ("delete_object", 1, [7, 8])])
def test_ctrl_c_leaves_one_whole_output(outputs, monkeypatch, method, at, left):
    outputs.apply([1, 2, 3])
    troubled(monkeypatch, method, lambda count: count == at and os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        outputs.apply([7, 8])
    assert (outputs.rows(), len(outputs.lake.find(outputs.path))) == (left, len(left) + 1)


def test_of_jobs_at_once_one_wins_whole(outputs):
    sources = [[1, 2, 3], [4, 5], [6, 7, 8, 9]]
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(outputs.apply, rows) for rows in sources]
    assert all(isinstance(job.exception(), ds.DistselError | None) for job in jobs)
    assert outputs.rows() in [rows for rows, job in zip(sources, jobs) if not job.exception()]


def test_a_failed_save_leaves_the_earlier_result(outputs, lake, storage, result, monkeypatch):
    outputs.chosen.save(f"s3://{outputs.path}", storage)
    before = lake.cat(f"{outputs.path}/*")
    troubled(monkeypatch, "copy_object", refusing(2, 1000))
    with pytest.raises(ds.DistselError, match="Access Denied"):
        result.save(f"s3://{outputs.path}", storage)
    assert (len(before), lake.cat(f"{outputs.path}/*")) == (3, before)


def test_credentials_reach_no_file_output_or_log(lake, storage, tmp_path, caplog):
    flags = [f"--storage-options={name}={storage[name]}" for name in ("key", "secret", "endpoint_url")]
    command = ["select", "s3://lake/sample.csv", "--target=y", "--recipe=screen", f"--out={tmp_path}", *flags]
    with caplog.at_level(logging.INFO):
        done = CliRunner(env={"AWS_DEFAULT_REGION": "eu-west-1"}).invoke(main, command)
    assert done.exit_code == 0, done.output
    saved = [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert len(saved) == 3
    assert not any(
        secret in text for text in (*saved, done.output, caplog.text) for secret in (storage["key"], storage["secret"])
    )


CALLS = {
    "read": lambda result, storage: ds.profile("s3://lake/events", storage_options=storage),
    "load": lambda result, storage: ds.load("s3://lake/result", storage),
    "save": lambda result, storage: result.save("s3://lake/result", storage),
    "apply": lambda result, storage: ds.apply(result, "s3://lake/events", "s3://lake/new", storage_options=storage),
}


@pytest.mark.parametrize("call", ["read", "apply", "load", "save"])
@pytest.mark.parametrize("kind", [PermissionError, RuntimeError])
def test_an_error_that_quotes_credentials_is_cleaned(result, storage, monkeypatch, call, kind):
    async def refuse(*_, **__):
        raise kind(f"The signature of {storage['key']} with {storage['secret']} is wrong")

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", refuse)
    with pytest.raises(ds.DistselError, match="s3://lake/") as raised:
        CALLS[call](result, storage)
    assert "dummy" not in str(raised.value)


@pytest.mark.parametrize("path", ["lake/broken.parquet", "lake/absent", "no-bucket/data"])
def test_a_bad_address_is_named(lake, storage, path):
    with pytest.raises(ds.DistselError, match=f"s3://{path}"):
        ds.profile(f"s3://{path}", storage_options=storage)
