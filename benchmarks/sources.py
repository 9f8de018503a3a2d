"""The jobs that time how data is read. Imports are local so that a peer's process never loads distsel."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import ours, peers
from benchmarks.workloads import Dataset

LARGE_FILES = 4


def as_csv(data: Dataset) -> Path:
    """The same rows in one CSV file beside the folder, written on first use."""
    path, draft = data.path.with_suffix(".csv"), data.path.with_suffix(".draft")
    if not path.exists():
        with pyarrow.csv.CSVWriter(draft, pq.read_schema(data.files[0])) as writer:
            for file in data.files:
                writer.write_table(pq.read_table(file))
        draft.rename(path)
    return path


def screen_csv(data: Dataset) -> pd.DataFrame:
    return ours.SCREEN.python(dataclasses.replace(data, path=as_csv(data)))


def screen_csv_command(data: Dataset) -> pd.DataFrame:
    return ours.SCREEN.command(dataclasses.replace(data, path=as_csv(data)))


def parse_then_screen(data: Dataset) -> pd.DataFrame:
    pyarrow.csv.read_csv(as_csv(data))
    return ours.SCREEN.python(data)


def as_large_files(data: Dataset) -> Path:
    """The same rows in a few files, written on first use."""
    folder = data.path.with_suffix(".large")
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(exist_ok=True)
        step = -(-len(data.files) // LARGE_FILES)
        for start in range(0, len(data.files), step):
            table = pa.concat_tables(pq.ParquetFile(file).read() for file in data.files[start : start + step])
            pq.write_table(table.combine_chunks(), folder / f"part-{start:05}.parquet")
        (folder / "_SUCCESS").touch()
    return folder


def screen_large_files(data: Dataset) -> pd.DataFrame:
    return ours.SCREEN.python(dataclasses.replace(data, path=as_large_files(data)))


def decode_then_screen_twice(data: Dataset) -> pd.DataFrame:
    """The time allowed for small files: decoding them, and twice the time that large ones take."""
    peers.decode(data)
    screen_large_files(data)
    return screen_large_files(data)


def screen_with_no_worker_lost(data: Dataset) -> pd.DataFrame:
    from distributed import default_client

    before = set(default_client().nthreads())
    table = ours.SCREEN.python(data)
    # Dask redoes a dead worker's tasks in silence, but its successor has another address.
    if set(default_client().nthreads()) != before:
        raise RuntimeError("A worker was killed.")
    return table
