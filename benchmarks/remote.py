"""Time `screen` on an object store that takes 30 ms to answer, beside Polars' plain read of it and a local run."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import distsel as ds
from benchmarks.quality import print_table, verdict
from benchmarks.store import LOG, Served, storage_options
from benchmarks.workloads import WORKLOADS, write

DELAY_SECONDS = 0.03
ALLOWANCE = 2
CASES = {
    "tall": WORKLOADS["tall"],
    "tall, 8 row groups a file": dataclasses.replace(WORKLOADS["tall"], group_rows=31_250),
    "wide": WORKLOADS["wide"],
    "2,000 small files": WORKLOADS["small-files"],
}
POLARS = """
import sys, time, polars
options = dict(aws_access_key_id="dummy", aws_secret_access_key="dummy", aws_region="eu-west-1")
options.update(aws_endpoint_url=sys.argv[1], aws_allow_http="true")
start = time.perf_counter()
polars.read_parquet(sys.argv[2] + "/*.parquet", storage_options=options)
print(time.perf_counter() - start)
"""


@contextlib.contextmanager
def served(root: Path) -> Iterator[str]:
    """In a process of its own, which shares the cores."""
    command = [sys.executable, "-m", "benchmarks.store", str(root), str(DELAY_SECONDS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def _log(url: str) -> list[Served]:
    with urllib.request.urlopen(url + LOG) as response:
        return [Served(*each) for each in json.load(response)]


def _best(call: Callable[[], Any], repeat: int, url: str) -> tuple[float, Any]:
    """The server's log then holds the last run's requests."""
    times = []
    for _ in range(repeat):
        _log(url)
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def row(name: str, folder: Path, url: str, repeat: int, workers: int | None) -> list[str]:
    screen = partial(ds.select, target="y", recipe="screen", exclude="price", workers=workers)
    location = f"s3://{folder.name}"
    screen(folder)  # compiles, and fills the page cache
    local, expected = _best(partial(screen, folder), repeat, url)
    reading = [sys.executable, "-c", POLARS, url, location]
    polars = min(float(subprocess.check_output(reading)) for _ in range(repeat))
    remote, found = _best(partial(screen, location, storage_options=storage_options(url)), repeat, url)
    if found.selected != expected.selected:
        raise RuntimeError(f"On {name}, the store gives other columns than the disk.")
    log, ratio = _log(url), remote / (polars + local)
    fetched = sum(each.n_bytes for each in log)
    return [
        name,
        *(f"{seconds:.1f} s" for seconds in (polars, local, remote)),
        f"{ratio:.2f}×: {verdict(ratio <= ALLOWANCE)}",
        f"{len(log):,}",
        f"{fetched / len(log) / 1e6:.2f} MB",
        f"{fetched / sum(file.stat().st_size for file in folder.iterdir()):.2f}×",
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.remote", description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="may be repeated (default: all)")
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "distsel-benchmarks"))
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of rows")
    parser.add_argument("--repeat", type=int, default=3, help="report the best of so many runs")
    parser.add_argument("--workers", type=int, help="local processes, whose start is timed too")
    given = parser.parse_args(arguments)
    os.environ.update(NO_PROXY="127.0.0.1", AWS_EC2_METADATA_DISABLED="true")
    folders = {name: write(CASES[name].scaled(given.scale), given.data) for name in given.case or CASES}
    with served(given.data) as url:
        rows = [row(name, folder, url, given.repeat, given.workers) for name, folder in folders.items()]
    times = ["Polars reads", "local screen", "remote screen", f"of their sum, goal {ALLOWANCE}×"]
    print_table("An object store", ["data", *times, "requests", "mean request", "of the data's bytes"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
