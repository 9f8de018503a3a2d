"""Clusters that start empty and grow, and machines with tight limits."""

import collections
import os
import shutil
import subprocess
import sys
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest
from clusters import Cluster, wait_until, when_logged
from dask.utils import key_split
from distributed import Client, LocalCluster, SchedulerPlugin

import distsel as ds
from distsel.engine.executor import cluster as local_cluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses process groups and limits")


@pytest.fixture(scope="module")
def data(write_parquet):
    """Few row groups, of many columns."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(384_000, 200)).astype("float32")).add_prefix("x")
    frame["y"] = frame["x0"] + frame["x1"] + 0.05 * frame["x150"] + rng.normal(size=len(frame)) > 0
    return write_parquet(frame, [[96_000]] * 4)


def test_an_adaptive_cluster_scales_up_from_no_workers():
    frame = pd.DataFrame({"x": [1.0, 2.0, 6.0]})
    given = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, processes=False, **given) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        assert ds.profile(frame, client=client).loc["x", "mean"] == 3
        wait_until(lambda: not client.nthreads())  # nothing is left to hold a worker


def test_eight_workers_that_come_late_share_every_long_pass(data, tmp_path):
    class Counter(SchedulerPlugin):
        name = "counter"

        def start(self, scheduler):
            scheduler.done = self.done = []

        def transition(self, key, start, finish, *_, worker=None, **__):
            if (start, finish) == ("processing", "memory"):
                self.done.append((key_split(key), worker))

    def shares(name):
        done = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.done)
        return sorted(collections.Counter(worker for own, worker in done if own == name).values())

    def arrive():
        for _ in range(7):  # each in a session of its own, among which Linux shares the cores evenly
            cluster.add_worker("--no-nanny")
        client.wait_for_workers(8, timeout=120)
        client.run(
            ds.select, pd.read_parquet(min(data.iterdir()))[:6000][["x0", "y"]], "y", recipe="screen"
        )  # loads code

    expected = [ds.select(data, "y", recipe=recipe).table for recipe in ("screen", "auto")]  # compiles for the workers
    with Cluster(tmp_path) as cluster, Client(cluster.address, set_as_default=False) as client:
        client.register_plugin(Counter())
        cluster.add_worker("--no-nanny")
        with when_logged("Reading columns: started", arrive):  # by when its work has been cut
            screened = ds.select(data, "y", recipe="screen", client=client, timeout=120)
        counts = {name: shares(name) for name in ("read_columns", "copies_on")}
        chosen = ds.select(data, "y", client=client, timeout=120)
        counts |= {name: shares(name) for name in ("draw", "sum_gradients")}
    for name, own in counts.items():
        assert len(own) == 8 and own[0] >= sum(own) // 16, f"{name}: {counts}"  # each has half of an even share
    pd.testing.assert_frame_equal(screened.table, expected[0])
    pd.testing.assert_frame_equal(chosen.table, expected[1])


def limited(limit, value, code, *arguments):
    start = (
        f"import resource, sys; resource.setrlimit(resource.{limit}, ({value}, {value})); import distsel as ds, dask"
    )
    return subprocess.run([sys.executable, "-c", f"{start}; {code}", *arguments], capture_output=True, text=True)


def test_many_files_and_threads_under_a_low_limit_on_open_files(write_parquet):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 48))).add_prefix("x")
    code = "dask.config.set(num_workers=8); print(ds.score(sys.argv[1], 'x0').index.size)"
    done = limited("RLIMIT_NOFILE", 128, code, write_parquet(frame, [[1000]] * 100))
    assert done.stdout == "47\n", done.stderr


def test_threads_are_sized_to_the_limit_on_memory():
    code = "from distsel.engine.executor.runner import _local_runner; dask.config.set(num_workers=2)"
    code += "; from distsel.options import Options; print(_local_runner(None, Options()).thread_bytes)"
    assert 0.5e9 < int(limited("RLIMIT_RSS", 2 * 10**9, code).stdout) < 0.75e9


def test_local_workers_share_all_the_memory_whatever_the_cores(monkeypatch):
    def started(**given):
        raise SystemExit(given["memory_limit"])

    monkeypatch.setattr(distributed, "LocalCluster", started)
    monkeypatch.setattr(local_cluster, "memory_limit", lambda: 64 << 30)
    with pytest.raises(SystemExit, match=str(16 << 30)):
        ds.profile(pd.DataFrame({"x": [1]}), workers=4)


def test_a_name_outside_the_code_page_of_redirected_output(tmp_path):
    pd.DataFrame({"名前": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    for form in ("table", "csv"):
        command = [sys.executable, "-m", "distsel", "profile", tmp_path / "t.parquet", "--format", form]
        assert "名前" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).decode()


def test_a_checkout_with_other_line_ends_is_the_same_build(tmp_path):
    copy = shutil.copytree(Path(ds.__file__).parent, tmp_path / "distsel", ignore=shutil.ignore_patterns("__pycache__"))
    for file in copy.rglob("*.py"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    code = "import distsel.build as build; print(build.PACKAGE, build.code_digest())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split() == [
        str(copy),
        ds.build.code_digest(),
    ]
