import contextlib
import os
import signal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from boundaries import Boundaries
from distributed import Client, LocalCluster


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and the tests and their children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def client():
    """A real cluster of two worker processes, on loopback only."""
    environment = dict(os.environ)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        # As the default client it would also take the calls that are meant to run on threads.
        Client(cluster, set_as_default=False) as connected,
    ):
        # The nanny leaks OMP_NUM_THREADS=1 and its like into this process, and so into later tests.
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        yield connected


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real datasets, which belong to others and so live beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        reason = "the reference datasets are not in ../shared/data"
        if "CI" in os.environ:
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def write_parquet(tmp_path_factory):
    """Write a pandas frame or an Arrow table to a new folder, and return the folder.

    `files` lists each file's row group sizes: `[[2, 0], [], [3]]` is three files, the second without a row group.
    """

    def write(frame, files=None):
        table = frame if isinstance(frame, pa.Table) else pa.Table.from_pandas(frame, preserve_index=False)
        files = [[len(table)]] if files is None else files
        assert sum(map(sum, files)) == len(table), "the split must cover every row"
        folder = tmp_path_factory.mktemp("parquet")
        start = 0
        for number, sizes in enumerate(files):
            with pq.ParquetWriter(folder / f"part-{number:03}.parquet", table.schema) as writer:
                for size in sizes:
                    writer.write_table(table.slice(start, size), row_group_size=max(size, 1))
                    start += size
        return folder

    return write


def pytest_generate_tests(metafunc):
    if "source" in metafunc.fixturenames:
        metafunc.parametrize("source", getattr(metafunc.module, "SOURCES", ["pandas", "parquet"]), indirect=True)


@pytest.fixture
def source(request, write_parquet):
    """Repeat a test on a frame as it is, and on the same rows in two files and three row groups.

    Row groups this small are joined as they are read. To keep them apart, so that their statistics are merged,
    a module lists "blocks" among its `SOURCES`.
    """

    def convert(frame):
        if request.param == "pandas":
            return frame
        third = len(frame) // 3
        return write_parquet(frame, [[third, third], [len(frame) - 2 * third]])

    with Boundaries().applied() if request.param == "blocks" else contextlib.nullcontext():
        yield convert


@pytest.fixture(scope="module")
def storage():
    """The storage_options of an S3 server on loopback."""
    import moto.backends
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        yield {
            "key": "dummy-key-id",
            "secret": "dummy-secret-value",
            "endpoint_url": endpoint,
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        server.stop()
        moto.backends.get_backend("s3").reset()  # its buckets outlive a server
