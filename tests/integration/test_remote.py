"""Reads from a slow and failing store are few, concurrent, pinned to a version and bounded in memory."""

import collections
import functools
import gzip
import io
import threading
import zipfile

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import distsel as ds
from benchmarks.store import Store, storage_options
from distsel.cli import main
from distsel.data.remote import requests, retries, streams
from distsel.data.sources.csv import parts
from distsel.data.sources.parquet import small_files
from distsel.engine import binned_sample
from distsel.engine.executor.runner import Runner

N_ROWS, N_FILES, GROUPS_PER_FILE = 96_000, 4, 8


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N_ROWS, 60)).astype("float32")).add_prefix("x")
    frame["x40"] = frame["x1"] + frame["x40"] / 100
    frame["city"] = rng.choice(["north", "south", "west"], N_ROWS)
    return frame.assign(row=np.arange(N_ROWS), y=frame["x0"] + frame["x1"] + rng.normal(size=N_ROWS) > 1)


@pytest.fixture(scope="module")
def serving(tmp_path_factory, frame):
    root = tmp_path_factory.mktemp("store")
    (root / "lake" / "events").mkdir(parents=True)
    for part, rows in enumerate(np.split(np.arange(N_ROWS), N_FILES)):
        file = root / "lake" / "events" / f"{part}.parquet"
        frame.iloc[rows].to_parquet(file, index=False, row_group_size=len(rows) // GROUPS_PER_FILE)
    with pytest.MonkeyPatch.context() as patch, Store(root) as store:
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        threading.Thread(target=store.serve_forever, daemon=True).start()
        yield store
        store.shutdown()


@pytest.fixture
def store(serving):
    serving.taken()
    serving.delay, serving.most_waiting, serving.shares = 0, 0, {"busy": 0, "cut": 0}
    return serving


def remote(store, scheme="s3", name="events"):
    """The data, and the keywords that reach it."""
    if scheme == "s3":
        return {"data": f"s3://lake/{name}", "storage_options": storage_options(store.url)}
    path = store.root / "lake" / name
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return {"data": [f"{store.url}/{file.relative_to(store.root)}" for file in files]}


def local(store, name="events"):
    return store.root / "lake" / name


def stored_bytes(store):
    return sum(file.stat().st_size for file in local(store).iterdir())


def contents(log):
    return [each for each in log if each.n_bytes]


CALLS = {
    "screen": {"recipe": "screen"},
    "from bins": {"recipe": "screen", "exact_rows": 0},
    "where": {"recipe": "screen", "where": [("x5", ">", 0)], "weights": "row"},
    "linear": {"recipe": [ds.OneHot(), ds.MRMR(3)]},
    "auto": {"k": 2, "max_rows": 2000},
}


@pytest.mark.parametrize("name", CALLS)
def test_every_pass_makes_few_requests_and_gives_the_local_result(store, name, monkeypatch):
    monkeypatch.setattr(binned_sample, "MOST_ROWS", 10_000)
    expected = ds.select(local(store), "y", **CALLS[name])
    result = ds.select(target="y", **remote(store), **CALLS[name])
    pd.testing.assert_frame_equal(result.table, expected.table)
    fetched, n_passes = contents(store.taken()), len(result.facts["passes"])
    assert len(fetched) < 5 * n_passes * N_FILES * GROUPS_PER_FILE  # there are 63 chunks in each row group
    assert sum(each.n_bytes for each in fetched) < 1.3 * n_passes * stored_bytes(store)


def test_each_footer_is_fetched_once_and_requests_overlap(store):
    store.delay = 0.1
    ds.select(target="y", recipe="screen", **remote(store))
    sizes = {f"lake/events/{file.name}": file.stat().st_size for file in local(store).iterdir()}
    ends = collections.Counter(
        each.key for each in contents(store.taken()) if each.start + each.n_bytes == sizes[each.key]
    )
    assert ends == dict.fromkeys(sizes, 1)
    assert store.most_waiting >= 16


@pytest.mark.parametrize("options", [{}, {"exact_rows": 0}, {"columns": ["x3", "x4", "x50"]}], ids=str)
def test_the_dry_run_foretells_the_requests_and_bytes(store, options):
    given = {"target": "y", "recipe": [ds.KeepBest("auc", k=2)], "exclude": "city", **remote(store), **options}
    planned = ds.dry_run(**given).sum()
    store.taken()
    ds.select(**given)
    fetched = sorted(contents(store.taken()), key=lambda each: each.start)
    footers = [each for each in fetched if each.start > (local(store) / "0.parquet").stat().st_size - 100_000]
    assert len(fetched) == pytest.approx(planned["requests"], rel=0.15, abs=len(footers))
    assert sum(each.n_bytes for each in fetched) == pytest.approx(planned["bytes"], rel=0.1, abs=N_FILES * 70_000)


def test_where_skips_row_groups(store, frame):
    table = ds.profile(where=[("row", ">=", 93_500)], **remote(store))
    assert table.loc["x3", "mean"] == pytest.approx(frame["x3"][93_500:].mean(), abs=1e-6)
    assert sum(each.n_bytes for each in store.taken()) < stored_bytes(store) / 12


@pytest.mark.parametrize("options", [{}, {"exact_rows": 0}], ids=str)
def test_what_is_fetched_ahead_stays_within_its_budget(store, monkeypatch, options):
    budget, held, peaks = 1 << 20, {}, []
    send, drop = requests.Request.send, requests.Request.drop

    def sent(request):
        held[request] = request.stop - request.start
        peaks.append(sum(held.values()))
        return send(request)

    monkeypatch.setattr(requests.Request, "send", sent)
    monkeypatch.setattr(requests.Request, "drop", lambda request: (held.pop(request, 0), drop(request)))
    monkeypatch.setattr(Runner, "ahead_bytes", budget)
    monkeypatch.setattr(Runner, "threads", 1)
    table = ds.score(target="y", **remote(store), **options)
    pd.testing.assert_frame_equal(table, ds.score(local(store), "y", **options))
    assert budget / 2 < max(peaks) < 2 * budget < stored_bytes(store) / 10
    assert not held


def test_a_row_group_that_is_too_large_to_hold_is_streamed(store):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(900_000, 3)), columns=list("abc"))
    frame.assign(flag=frame["a"] > 0).to_parquet(local(store, "long.parquet"), row_group_size=len(frame))
    found = ds.correlation(memory_limit="400MB", **remote(store, name="long.parquet"))
    pd.testing.assert_frame_equal(found.loc[:"c", :"c"], frame.corr(), check_names=False, atol=1e-6)
    fetched = contents(store.taken())
    assert sum(each.n_bytes for each in fetched) < 1.05 * local(store, "long.parquet").stat().st_size
    assert 12 < len(fetched) < 30


@pytest.fixture(scope="module")
def others(serving, frame):
    """Other forms of the first rows, by name."""
    lake, rows = serving.root / "lake", frame[:6000]
    text = rows.to_csv(index=False).encode()
    (lake / "t.csv").write_bytes(text)
    (lake / "t.csv.gz").write_bytes(gzip.compress(text, 1))
    with zipfile.ZipFile(lake / "t.zip", "w") as archive:
        archive.writestr("t.csv", text)
    (lake / "small").mkdir()
    for part in range(60):
        rows[part * 100 : (part + 1) * 100].to_parquet(lake / "small" / f"{part:02}.parquet", index=False)


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize("name", ["events", "small", "t.csv", "t.csv.gz", "t.zip"])
def test_refusals_and_cut_connections_change_nothing(store, others, monkeypatch, scheme, name):
    monkeypatch.setattr(small_files, "MANY_FILES", 50)
    monkeypatch.setattr(parts, "PART_BYTES", 1 << 20)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # botocore's own pauses are long
    expected = ds.select(local(store, name), "y", recipe="screen").table
    store.failures = {"busy": 0, "cut": 0}
    store.shares = dict.fromkeys(store.shares, 0.05 if name in ("events", "small") else 0.15)
    while min(store.failures.values()) == 0:
        pd.testing.assert_frame_equal(
            ds.select(target="y", recipe="screen", **remote(store, scheme, name)).table, expected
        )


def test_small_files_take_one_request_each(store, others, monkeypatch):
    monkeypatch.setattr(small_files, "MANY_FILES", 50)
    assert list(ds.profile(columns=["x5?"], **remote(store, name="small")).dropna(subset="mean").index)[:2] == [
        "x50",
        "x51",
    ]
    assert len(contents(store.taken())) == 60


@pytest.mark.parametrize("failure", ["busy", "cut"])
@pytest.mark.parametrize("name", ["events/0.parquet", "t.csv"])
def test_a_store_that_keeps_failing_is_worth_a_retry(store, others, monkeypatch, failure, name):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)
    store.shares[failure] = 1
    ended = CliRunner().invoke(main, ["profile", f"{store.url}/lake/{name}"])
    assert (ended.exit_code, "run again" in ended.stderr) == (1, True), ended.stderr
    assert len(store.taken()) >= retries.MOST_ATTEMPTS


def test_s3_that_keeps_saying_slow_down_is_worth_a_retry(store, monkeypatch):
    monkeypatch.setattr(retries, "MOST_ATTEMPTS", 2)
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    store.shares["busy"] = 1
    storage = storage_options(store.url) | {"config_kwargs": {"retries": {"max_attempts": 0}}}
    with pytest.raises(ds.errors.TransientError, match="SlowDown"):
        ds.profile("s3://lake/events", storage_options=storage)


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize("failure", ["replaced", "cut"])
def test_a_failure_in_mid_run_keeps_its_kind(store, frame, monkeypatch, scheme, failure):
    def spoiling(runner, label, *given, usual=Runner.run):
        if label == "Reading columns" and failure == "replaced":
            file.write_bytes(file.read_bytes())
        store.shares["cut"] = label == "Reading columns" and failure == "cut"
        return usual(runner, label, *given)

    frame[:3000].to_parquet(file := local(store, "moving.parquet"))
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(Runner, "run", spoiling)
    with pytest.raises(
        ds.errors.TransientError, match="moving.parquet changed" if failure == "replaced" else "run again"
    ):
        ds.score(target="y", **remote(store, scheme, "moving.parquet"))


def test_a_corrupt_file_is_not_worth_a_retry(store):
    whole = (local(store) / "0.parquet").read_bytes()
    local(store, "corrupt.parquet").write_bytes(whole[:100] + whole[200_000:])
    ended = CliRunner().invoke(main, ["profile", f"{store.url}/lake/corrupt.parquet", "--columns", "y"])
    assert (ended.exit_code, "repair it" in ended.stderr) == (2, True), ended.stderr


def test_a_folder_on_another_file_system(frame):
    for part in range(2):
        frame[part * 50 : (part + 1) * 50].to_parquet(f"memory://folder/{part}.parquet", index=False)
    pd.testing.assert_frame_equal(ds.profile("memory://folder"), ds.profile(frame[:100]))


def test_workers_read_a_file_that_came_after_they_listed_its_folder(store, frame, client):
    (folder := local(store, "growing")).mkdir()
    profile = functools.partial(ds.profile, client=client, **remote(store, name="growing"))
    for part in range(2):
        frame[part * 50 : (part + 1) * 50].to_parquet(folder / f"{part}.parquet", index=False)
        assert profile().loc["row", "max"] == 50 * part + 49


def test_apply_uploads_in_parts(storage, frame, monkeypatch):
    import s3fs

    monkeypatch.setattr(streams, "PART_BYTES", 5 << 20)
    system = s3fs.S3FileSystem(**storage)
    system.mkdir("written")
    ds.apply(ds.select(frame, recipe=[]), frame, "s3://written/out", storage_options=storage)
    contents = [system.cat_file(path) for path in system.glob("written/out/*.parquet")]
    assert max(map(len, contents)) > 2 * streams.PART_BYTES
    tables = [pq.read_table(io.BytesIO(content)).to_pandas() for content in contents]
    pd.testing.assert_frame_equal(pd.concat(tables, ignore_index=True), frame)
