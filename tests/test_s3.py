"""Reading and writing through s3fs, against an S3-compatible server on loopback."""

import logging
import os

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import s3fs
from click.testing import CliRunner
from moto.server import ThreadedMotoServer

import distsel as ds
from distsel.cli import main

KEY, SECRET = "dummy-key-id", "dummy-secret-value"


@pytest.fixture(scope="module")
def storage():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        yield {"key": KEY, "secret": SECRET, "endpoint_url": endpoint, "client_kwargs": {"region_name": "eu-west-1"}}
        server.stop()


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
    fetched, fetch = [], s3fs.core._fetch_range

    def counted(*given, **named):
        fetched.append(content := fetch(*given, **named))
        return content

    monkeypatch.setattr(s3fs.core, "_fetch_range", counted)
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


def test_credentials_reach_no_file_output_or_log(lake, storage, tmp_path, caplog):
    flags = [f"--storage-options={name}={storage[name]}" for name in ("key", "secret", "endpoint_url")]
    command = ["select", "s3://lake/sample.csv", "--target=y", "--recipe=screen", f"--out={tmp_path}", *flags]
    with caplog.at_level(logging.INFO):
        done = CliRunner(env={"AWS_DEFAULT_REGION": "eu-west-1"}).invoke(main, command)
    assert done.exit_code == 0, done.output
    saved = [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert len(saved) == 3
    assert not any(secret in text for text in (*saved, done.output, caplog.text) for secret in (KEY, SECRET))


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
        raise kind(f"The signature of {KEY} with {SECRET} is wrong")

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", refuse)
    with pytest.raises(ds.DistselError, match="s3://lake/") as raised:
        CALLS[call](result, storage)
    assert "dummy" not in str(raised.value)


@pytest.mark.parametrize("path", ["lake/broken.parquet", "lake/absent", "no-bucket/data"])
def test_a_bad_address_is_named(lake, storage, path):
    with pytest.raises(ds.DistselError, match=f"s3://{path}"):
        ds.profile(f"s3://{path}", storage_options=storage)
