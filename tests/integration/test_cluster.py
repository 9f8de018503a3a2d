"""Real clusters, and the ways in which they fail."""

import contextlib
import functools
import json
import os
import platform
import signal
import socket
import subprocess
import sys
import threading
import time

import dask
import fsspec
import numpy as np
import pandas as pd
import psutil
import pytest
import trustme
from click.testing import CliRunner
from clusters import ALLOWED_FAILURES, Cluster, command, process, wait_until, when_logged
from distributed import Client, WorkerPlugin
from sklearn.dummy import DummyClassifier

import distsel as ds
from distsel.cli import main
from distsel.data.places import Place
from distsel.errors import ClusterError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses process groups and /proc")
SCREEN = ["--target", "y", "--recipe", "screen"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.add_worker("--nworkers", 2)
        with Client(started.address, set_as_default=False) as started.client:
            yield started


@pytest.fixture
def cluster(running):
    """The shared cluster, with its workers back. A test undoes what it changes here, or starts its own."""
    running.client.wait_for_workers(2, timeout=90)
    return running


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 4)), columns=list("abcd"))
    return frame.assign(near=frame["a"] + 0.1 * rng.normal(size=900), y=frame["a"] + frame["b"] > frame["d"] / 9)


@pytest.fixture(scope="module")
def data(frame, write_parquet):
    return write_parquet(frame, [[300, 300], [300]])


@pytest.fixture(scope="module")
def local(data):
    return ds.select(data, "y", recipe="screen").table


def refusal(data, *flags):
    result = CliRunner().invoke(main, ["select", str(data), *SCREEN, *flags], catch_exceptions=False)
    assert result.exit_code == 2, result.output
    return result.stderr


def test_a_scheduler_gives_the_local_table(cluster, data, local, tmp_path):
    before = cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    flags = ["--scheduler", cluster.address, "--format", "json"]
    (tmp_path / "selection.json").write_text(CliRunner().invoke(main, ["select", str(data), *SCREEN, *flags]).stdout)
    pd.testing.assert_frame_equal(ds.load(tmp_path).table, local)
    assert cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


@pytest.mark.parametrize(
    ("fatal", "options"),
    [
        ("read_rows", {"recipe": "screen", "exact_rows": 0}),
        ("read_columns", {"recipe": "screen"}),
        ("fit", {"recipe": "auto", "k": 2}),
    ],
    ids=["row", "column", "model"],
)
def test_a_worker_killed_in_a_pass_changes_nothing(cluster, data, tmp_path, fatal, options):
    died = tmp_path / "died"

    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and key.startswith(fatal):
                with contextlib.suppress(FileExistsError):
                    died.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    cluster.client.register_plugin(DieOnce(), name="die")
    try:
        result = ds.select(data, "y", client=cluster.address, timeout=90, **options)
    finally:
        cluster.client.unregister_worker_plugin("die")
    assert died.exists()
    pd.testing.assert_frame_equal(result.table, ds.select(data, "y", **options).table)


def test_another_version_is_refused(cluster, data):
    def set_version(version):
        import distsel

        distsel.__version__ = version

    odd = min(cluster.client.nthreads())
    cluster.client.run(set_version, "0.0.0", workers=[odd])
    try:
        assert f"the worker {odd} has 0.0.0" in refusal(data, "--scheduler", cluster.address)
    finally:
        cluster.client.run(set_version, ds.__version__)


def test_another_python_is_refused_before_any_function_is_sent(cluster, data, monkeypatch):
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", "99", "0"))
    for sending in ("run", "run_on_scheduler", "submit", "compute"):
        monkeypatch.delattr(Client, sending)
    assert "This is Python 3.99, but the scheduler runs 3." in refusal(data, "--scheduler", cluster.address)


def test_a_worker_of_another_build_that_joins_later_does_no_work(cluster, data, monkeypatch):
    def differ():
        monkeypatch.setattr("distsel.engine.executor.graph.code_digest", lambda: "another")

    with when_logged("Surveying rows: started", differ):
        assert "has another distsel" in refusal(data, "--scheduler", cluster.address)


def test_data_that_only_the_workers_can_see(cluster, frame, local):
    frame.to_parquet(cluster.folder / "theirs.parquet", index=False)
    table = ds.select("/proc/self/cwd/theirs.parquet", "y", recipe="screen", client=cluster.address).table
    pd.testing.assert_series_equal(table["auc"], local["auc"])


def test_apply_of_a_csv_on_workers_that_share_only_the_cache(cluster, frame, tmp_path, monkeypatch):
    frame.to_csv(tmp_path / "t.csv", index=False)
    chosen, given = ds.select(frame, "y", recipe="screen"), {"client": cluster.address}
    (tmp_path / "private").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "distsel.engine.executor.workspace.temporary_root",
        lambda: Place(fsspec.filesystem("file"), "/proc/self/cwd/private"),
    )
    with pytest.raises(ds.DistselError, match="set cache"):
        ds.apply(chosen, tmp_path / "t.csv", tmp_path / "out", **given)
    ds.apply(chosen, tmp_path / "t.csv", tmp_path / "out", cache=tmp_path / "cache", **given)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), chosen.transform(frame, "y"))


def test_data_that_a_worker_cannot_see_is_refused(cluster, data, monkeypatch):
    monkeypatch.chdir(data.parent)
    private = f"/proc/self/cwd/{data.name}"  # another place in each process
    assert "not visible to the worker" in refusal(private, "--scheduler", cluster.address)


def test_no_scheduler_is_refused(data):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        said = refusal(data, "--scheduler", address, "--timeout", "0.5")
    assert f"Cannot reach the scheduler at {address} within 0.5 s" in said


def test_sigterm_cancels_the_tasks_and_leaves_no_files(cluster, frame, tmp_path):
    gate, reached, scratch = tmp_path / "gate", tmp_path / "reached", tmp_path / "scratch"

    def stall_reads():
        from distsel.data.sources.parquet.piece import ParquetPiece

        @functools.wraps(ParquetPiece.read)
        def read(*arguments, usual=ParquetPiece.read):
            while gate.exists():
                reached.touch()
                time.sleep(0.05)
            return usual(*arguments)

        ParquetPiece.read = read

    def restore_reads():
        from distsel.data.sources.parquet.piece import ParquetPiece

        ParquetPiece.read = ParquetPiece.read.__wrapped__

    frame.to_csv(tmp_path / "t.csv", index=False)  # CSV goes by way of temporary files
    gate.touch()
    scratch.mkdir()
    cluster.client.run(stall_reads)
    environment = {"TMPDIR": str(scratch), "DASK_SCHEDULER_ADDRESS": cluster.address}
    try:
        with command(tmp_path / "t.csv", *SCREEN, "--out", tmp_path / "out", **environment) as job:
            wait_until(reached.exists)
            assert list(scratch.iterdir())
            job.terminate()
            _, logged = job.communicate(timeout=30)
        wait_until(lambda: not cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)), 10)
    finally:
        gate.unlink()
        cluster.client.run(restore_reads)
    assert job.returncode == 1
    assert [json.loads(line) for line in logged.splitlines()][-1]["message"].startswith("Interrupted")
    assert not list(scratch.iterdir())
    assert not (tmp_path / "out").exists()


def test_a_task_that_keeps_running_out_of_memory_ends_in_advice(data, tmp_path):
    class Glutton(DummyClassifier):
        def fit(self, X, y):
            self.hoard_ = np.ones(10**9, np.uint8)
            time.sleep(60)

    # Dask gives up at the first death rather than a later one, which saves waiting for restarts.
    with Cluster(tmp_path, **{ALLOWED_FAILURES: "0"}) as cluster:
        cluster.add_worker()
        with pytest.raises(ClusterError, match="out of memory; give each worker more memory"):
            ds.score(data, "y", columns=["a"], estimator=Glutton(), client=cluster.address, timeout=90)


@pytest.fixture
def tls(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": tmp_path / "ca.pem"}
    settings |= {f"TLS__{role}__CERT": tmp_path / "own.pem" for role in ("SCHEDULER", "WORKER", "CLIENT")}
    return {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in settings.items()}


def test_the_life_of_a_cluster_with_tls(tmp_path, tls, data, local):
    """One test, since each stage leaves the cluster as the next needs it."""
    with Cluster(tmp_path, "tls", **tls) as cluster, contextlib.ExitStack() as stack:
        before = set(threading.enumerate())
        assert "TLS settings" in refusal(data, "--scheduler", cluster.address, "--timeout", "1")
        assert "IO loop" not in {thread.name for thread in set(threading.enumerate()) - before}
        stack.enter_context(dask.config.set(_flat(tls)))
        assert "no workers after 1 s" in refusal(data, "--scheduler", cluster.address, "--timeout", "1")

        # The job starts before its first worker.
        flags = [*SCREEN, "--timeout", 90, "--format", "json"]
        with command(data, *flags, DASK_SCHEDULER_ADDRESS=cluster.address, **tls) as job:
            first = cluster.add_worker("--no-nanny")
            printed, logged = job.communicate(timeout=120)
        assert job.returncode == 0, logged
        (tmp_path / "selection.json").write_text(printed)
        pd.testing.assert_frame_equal(ds.load(tmp_path).table, local)
        assert "Reading columns" in {json.loads(line).get("stage") for line in logged.splitlines()}

        def select(timeout):
            return ds.select(data, "y", recipe="screen", client=cluster.address, timeout=timeout)

        # A worker that joins in mid-run does all that is left.
        late = []
        with when_logged(
            "Reading columns: started", lambda: (first.kill(), late.append(cluster.add_worker("--no-nanny")))
        ):
            pd.testing.assert_frame_equal(select(90).table, local)

        def freeze():
            cluster.scheduler.send_signal(signal.SIGSTOP)

        with when_logged("Reading columns: started", freeze), pytest.raises(ClusterError, match="has not answered"):
            select(2)
        cluster.scheduler.send_signal(signal.SIGCONT)

        with when_logged("Reading columns: started", late[0].kill):
            flags = ["--scheduler", cluster.address, "--timeout", "2"]
            result = CliRunner().invoke(main, ["select", str(data), *SCREEN, *flags])
        assert (result.exit_code, "has had no workers for 2 s" in result.stderr) == (1, True), result.stderr


def _flat(variables):
    return {
        name.removeprefix("DASK_").lower().replace("__", "."): value == "True" or value
        for name, value in variables.items()
    }


def test_a_scheduler_that_dies_ends_the_run(data, tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.add_worker("--no-nanny")
        with Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=90)  # or the short timeout below might end the run first
        with (
            when_logged("Reading columns: started", cluster.scheduler.kill),
            pytest.raises(ClusterError, match="scheduler"),
        ):
            ds.select(data, "y", recipe="screen", client=cluster.address, timeout=5)
        assert cluster.scheduler.wait(10) == -signal.SIGKILL


UNGUARDED = """
import json, logging, os, sys
import psutil
import distsel as ds

class Look(logging.Handler):
    def emit(self, record):
        for each in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            hosts.update((each.pid, c.laddr.ip) for c in each.net_connections() if c.status == "LISTEN")

hosts = set()
logging.getLogger("distsel").addHandler(Look())
logging.getLogger("distsel").setLevel("INFO")
ds.select(sys.argv[1], "y", recipe="screen")  # libraries set variables of their own when first imported
before = dict(os.environ)
result = ds.select(sys.argv[1], "y", recipe="screen", workers=2)
left = [" ".join(child.cmdline()) for child in psutil.Process().children(recursive=True)]
changed = sorted(before.items() ^ os.environ.items())
print(json.dumps([result.selected, sorted(hosts), left, changed, os.listdir(os.environ["TMPDIR"])]))
"""


def test_local_workers_stay_on_loopback_and_leave_nothing(data, local, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    (tmp_path / "scratch").mkdir()
    environment = {"TMPDIR": str(tmp_path / "scratch")}
    with process(tmp_path / "script.py", data, environment=environment, stdout=subprocess.PIPE) as script:
        selected, hosts, left, changed, files = json.loads(script.communicate(timeout=120)[0])
    assert selected == list(local.index[local["kept"]])
    assert [host for _, host in hosts] == ["127.0.0.1"] * 3
    assert [each for each in left if "resource_tracker" not in each] == []  # Python's own, which ends with it
    assert changed == files == []


def test_ctrl_c_ends_local_workers(data, tmp_path):
    with command(data, "--target", "y", "--workers", 2, TMPDIR=str(tmp_path)) as job:
        assert any(json.loads(line).get("stage") == "Reading columns" for line in job.stderr)
        children = psutil.Process(job.pid).children(recursive=True)
        os.killpg(job.pid, signal.SIGINT)  # as a terminal does
        _, logged = job.communicate(timeout=30)
        wait_until(lambda: not any(map(_alive, children)), 10)
    assert job.returncode == 1
    assert all(line.startswith("{") for line in logged.splitlines()), logged
    assert "Interrupted" in logged
    assert not list(tmp_path.iterdir())


DROPS_A_SIGNAL = """
import contextlib, signal, sys, time
import distsel as ds
from distsel.__main__ import run

class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.{name})

def select(*_, **__):
    {dropping}
    time.sleep(3)
    sys.exit(0)

ds.select = select
run()
"""


@pytest.mark.parametrize(
    ("name", "dropping"),
    [("SIGINT", "Finaliser()"), ("SIGTERM", "with contextlib.suppress(BaseException): Finaliser.__del__(None)")],
)
def test_a_signal_that_python_or_a_library_drops_still_ends_the_command(data, name, dropping):
    script = DROPS_A_SIGNAL.format(name=name, dropping=dropping)
    with process("-c", script, "select", data, *SCREEN, environment={}, stderr=subprocess.PIPE) as job:
        _, logged = job.communicate(timeout=60)
    assert job.returncode == 1
    assert logged.startswith("Error: Interrupted")


def _alive(child):
    with contextlib.suppress(psutil.NoSuchProcess):
        return child.status() != psutil.STATUS_ZOMBIE
