"""Seeded Parquet datasets for the benchmarks."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

MIXED = ("f32",) * 7 + ("f64",) * 5 + ("int",) * 3 + ("flag",) * 2 + ("amount",) * 2 + ("text",)
TARGETS = ("y", "price")
SIGNALS = 12
FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Workload:
    """A table with a class target `y`, a numeric target `price`, signal, copies and gaps."""

    rows: int
    columns: int
    files: int
    mix: tuple[str, ...] = MIXED
    gap_every: int = 10
    classes: int = 2
    nonzero: float = 0.1
    group_rows: int = 250_000
    compression: str = "snappy"
    warm_up_rows: ClassVar[int] = 6_000  # enough distinct values for columns to be sorted, as in the real run

    def scaled(self, factor: float) -> Workload:
        return dataclasses.replace(self, rows=max(1000, int(self.rows * factor)))


@dataclasses.dataclass(frozen=True)
class Dense(Workload):
    """Floats without gaps or copies, and a `fold` column, so that two correct searches make the same choices."""

    sum_every: int = 0  # every so many columns, one is nearly the sum of the three before it
    warm_up_rows: ClassVar[int] = 400


@dataclasses.dataclass(frozen=True)
class Keyed(Workload):
    """With one more column, `key`: text that differs on every row."""


TALL = Workload(2_000_000, 200, 8)
MEDIUM = Workload(1_000_000, 60, 4)
SHAPES = {
    "50-classes": dataclasses.replace(MEDIUM, classes=50),
    "all-gaps": dataclasses.replace(MEDIUM, gap_every=1),
    "mostly-text": dataclasses.replace(MEDIUM, mix=("text",) * 4 + ("f64",)),
    "zeros": dataclasses.replace(MEDIUM, mix=("amount",), nonzero=0.01),
    "one-row-group": Workload(3_000_000, 20, 1, group_rows=3_000_000),
    "zstd": dataclasses.replace(MEDIUM, compression="zstd"),
}
WORKLOADS = {
    "tall": TALL,
    "wide": Workload(100_000, 3_000, 4),
    "small": Workload(1_000, 30, 2),
    "very-wide": Workload(50_000, 20_000, 4),
    **SHAPES,
    "ames-sized": Dense(1_168, 287, 1, sum_every=4),
    "forest": Dense(10_000, 200, 2),
    "neighbours": Dense(200_000, 8, 2),
    "linear": Dense(50_000, 40, 2),
    "search": Dense(10_000, 20, 2),
    "raw": Workload(1_000_000, 20, 4, mix=("text", "date", "int", "f64"), gap_every=3),
    "nightly": Workload(41 * 260_000, 100, 41, group_rows=260_000),
    "csv": Workload(500_000, 200, 2),
    "small-files": Workload(500_000, 100, 2_000),
    "strings": Keyed(10_000_000, 3, 4, mix=("int", "flag", "text"), group_rows=1 << 20),
}


def _column(kind: str, latent: np.ndarray, nonzero: float, rng: np.random.Generator) -> np.ndarray | pa.Array:
    if kind == "f32":
        return latent.astype(np.float32)
    if kind == "f64":
        return 100 + 15 * latent
    if kind == "int":
        return np.clip(latent * 8 + 40, 0, 100).astype(np.int16)
    if kind == "flag":
        return latent > 0.8
    if kind == "amount":
        return np.where(rng.random(len(latent)) < nonzero, np.exp(latent + 4).round(2), 0.0)
    if kind == "date":
        return np.datetime64("2024-01-01") + (latent * 400).astype(int)
    codes = np.clip(latent * 4 + 12, 0, 24).astype(np.int32)
    return pa.array([f"level {i * 7 % 25}" for i in range(25)]).take(codes)


def _table(workload: Workload, rows: int, rng: np.random.Generator) -> pa.Table:
    layout = np.random.default_rng(0)
    kinds = layout.permutation(np.resize(workload.mix, workload.columns))
    gappy = set(layout.permutation(workload.columns)[: workload.columns // workload.gap_every])
    columns: dict[str, pa.Array] = {}
    signal, latent = np.zeros(rows), np.zeros(rows)
    for index, kind in enumerate(kinds):
        if index % 50 == 29:
            columns[f"copy_{index}"] = list(columns.values())[-1]
            continue
        fresh = rng.standard_normal(rows)
        latent = 0.99 * latent + 0.14 * fresh if index % 10 == 4 else fresh
        if index < SIGNALS:
            signal += (np.abs(latent) if index == 1 else latent) / (1 + index / 4)
        values = pa.array(_column(kind, latent, workload.nonzero, rng))
        if index in gappy:
            values = values.take(pa.array(np.arange(rows), mask=rng.random(rows) < 0.1))
        columns[f"{kind}_{index}"] = values
    price = signal + 2 * rng.standard_normal(rows)
    cuts = [3.0] if workload.classes == 2 else np.linspace(-4, 5, workload.classes - 1)
    return pa.table({**columns, "y": np.searchsorted(cuts, price).astype(np.int8), "price": price})


def _dense_table(workload: Dense, rows: int, rng: np.random.Generator) -> pa.Table:
    x = rng.standard_normal((workload.columns, rows))
    if workload.sum_every:
        for index in range(3, workload.columns, workload.sum_every):
            x[index] = x[index - 3 : index].sum(axis=0) + 0.3 * x[index]
    price = sum(column / (1 + index / 4) for index, column in enumerate(x[:SIGNALS])) + 2 * rng.standard_normal(rows)
    columns = {f"f64_{index}": column for index, column in enumerate(x)}
    return pa.table({**columns, "y": (price > 3).astype(np.int8), "price": price, "fold": np.arange(rows) % FOLDS})


def tables(workload: Workload) -> Iterator[pa.Table]:
    build = _dense_table if isinstance(workload, Dense) else _table
    files = min(workload.files, workload.rows // 8)
    for part in range(files):
        table = build(workload, workload.rows // files, np.random.default_rng([1, part]))
        if isinstance(workload, Keyed):
            table = table.append_column("key", pa.array(f"customer-{part:04}-{row:018}" for row in range(len(table))))
        yield table


def write(workload: Workload, root: Path) -> Path:
    """Write the workload under `root`, unless it is there already, and return its folder."""
    name = f"{workload.rows}x{workload.columns}-{hashlib.sha256(repr(workload).encode()).hexdigest()[:8]}"
    folder = root / name
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for part, table in enumerate(tables(workload)):
            path = folder / f"part-{part:05}.parquet"
            pq.write_table(table, path, row_group_size=workload.group_rows, compression=workload.compression)
        (folder / "_SUCCESS").touch()
    return folder


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A workload on disk, with its features listed so that no contender is timed on finding them."""

    path: Path
    files: list[Path]
    rows: int
    roles: list[str]  # the targets, and any fold column
    features: list[str]
    text: list[str]
    flags: list[str]
    gappy: list[str]

    @functools.cached_property
    def numeric(self) -> list[str]:
        """The numeric and boolean features."""
        return [name for name in self.features if name not in self.text]


def prepare(workload: Workload, root: Path) -> Dataset:
    folder = write(workload, root)
    files = sorted(folder.glob("*.parquet"))
    first = pq.read_table(files[0])
    roles = [name for name in (*TARGETS, "fold") if name in first.column_names]
    first = first.drop_columns(roles)
    return Dataset(
        folder,
        files,
        rows=first.num_rows * len(files),
        roles=roles,
        features=first.column_names,
        text=[field.name for field in first.schema if pa.types.is_string(field.type)],
        flags=[field.name for field in first.schema if pa.types.is_boolean(field.type)],
        gappy=[name for name in first.column_names if first[name].null_count],
    )
