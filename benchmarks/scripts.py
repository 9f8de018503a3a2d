"""The short NumPy scripts that a skilled user would write. Each reads a column once, on a pool of threads.

They know what the workloads hold: gaps are nulls, integers are small and not negative, and text has few levels.
"""

from __future__ import annotations

import functools
import threading
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import ThreadpoolController

from benchmarks.peers import MI_BINS, Result, first_copies, in_threads
from benchmarks.workloads import Dataset

FLOAT32_TOLERANCE = 1e-4  # for sums of millions of float32 products
TARGET_BINS = 10
EDGE_STRIDE = 64
MAX_CORRELATION = 0.95
NO_ROWS = np.zeros(0, np.intp)


class Column:
    """Floats, with NaN in their gaps; or integers, flags and text as codes, with 0 in theirs."""

    def __init__(self, name: str, array: pa.ChunkedArray) -> None:
        self.name = name
        self.is_text = pa.types.is_dictionary(array.type)
        self.is_float = pa.types.is_floating(array.type)
        array = array.combine_chunks()
        if self.is_text:
            array = array.indices
        elif pa.types.is_boolean(array.type):
            array = array.cast(pa.uint8())
        # Writing to the gaps alone is several times quicker than Arrow's own conversion.
        self.values = np.frombuffer(array.buffers()[1], array.type.to_pandas_dtype(), len(array))
        self.gaps = NO_ROWS
        if array.null_count:
            self.gaps = np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))
            self.values[self.gaps] = np.nan if self.is_float else 0
        self.n_present = len(array) - len(self.gaps)

    def centre(self, out: np.ndarray, origin: float | None = None) -> float:
        """Write the distances from the origin, by default the mean, with 0 in gaps. Returns the origin."""
        out[:] = self.values
        if origin is None:
            out[self.gaps] = 0
            origin = float(out.sum()) / self.n_present
        out -= origin
        out[self.gaps] = 0
        return origin

    def checksum(self) -> str:
        return f"{zlib.crc32(self.values)} {zlib.crc32(self.gaps)}"


@functools.cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


def map_arrays(
    data: Dataset, names: Sequence[str], function: Callable[[str, pa.ChunkedArray], Result], files: Sequence[Path] = ()
) -> list[Result]:
    """One column at a time stays in cache. Each thread keeps its own readers, and holds BLAS to itself."""
    place = {name: index for index, name in enumerate(data.features)}
    footers = {path: pq.read_metadata(path) for path in files or data.files}
    own = threading.local()

    def call(name: str) -> Result:
        if not hasattr(own, "readers"):
            own.readers = [pq.ParquetReader() for _ in footers]
            for reader, (path, footer) in zip(own.readers, footers.items()):
                reader.open(path, metadata=footer, read_dictionary=[place[text] for text in data.text])
        chunks = [chunk for reader in own.readers for chunk in reader.read_column(place[name]).chunks]
        return function(name, pa.chunked_array(chunks))

    with _pools().limit(limits=1, user_api="blas"):
        return in_threads(call, names)


def _table(data: Dataset, names: list[str], describe: Callable[[Column], dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(map_arrays(data, names, lambda *read: describe(Column(*read))), index=names)


def read_target(data: Dataset, name: str) -> np.ndarray:
    return np.concatenate([pq.ParquetFile(path).read([name])[name].to_numpy() for path in data.files])


def _runs(ordered: np.ndarray) -> np.ndarray:
    """The lengths of the runs of equal values."""
    ends = np.flatnonzero(ordered[1:] != ordered[:-1])
    return np.diff(ends, prepend=-1, append=len(ordered) - 1)


class Classes:
    """Each row's class, and each class's rows."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels
        self.sizes = np.bincount(labels)
        self.count = len(self.sizes)

    @functools.cached_property
    def rows(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.labels, kind="stable"), np.cumsum(self.sizes)[:-1])

    def missing(self, column: Column) -> np.ndarray:
        return np.bincount(self.labels[column.gaps], minlength=self.count)

    def split(self, column: Column) -> Counted | Sorted:
        return Sorted(column, self) if column.is_float else Counted(column, self)


class Counted:
    """A column of codes, as its counts by value and class."""

    def __init__(self, column: Column, classes: Classes) -> None:
        cells = np.multiply(column.values, classes.count, dtype=np.intp)
        cells += classes.labels
        size = (int(column.values.max()) + 1) * classes.count
        self.counts = np.bincount(cells, minlength=size).reshape(-1, classes.count)
        self.counts[0] -= classes.missing(column)
        self.sizes = self.counts.sum(axis=0)

    def bins(self) -> np.ndarray:
        return self.counts

    def wins(self) -> np.ndarray:
        """For each class, the pairs with another class in which it is higher. A tie is half a pair."""
        others = self.counts.sum(axis=1, keepdims=True) - self.counts
        return (self.counts * (others.cumsum(axis=0) - others / 2)).sum(axis=0)

    def ks(self) -> float:
        shares = self.counts.cumsum(axis=0) / self.sizes
        return float(np.abs(shares[:, 0] - shares[:, 1]).max())


class Sorted:
    """A column of floats, as each class's values in order. It answers what `Counted` does."""

    def __init__(self, column: Column, classes: Classes) -> None:
        self.column, self.classes = column, classes
        self.sizes = classes.sizes - classes.missing(column)

    @functools.cached_property
    def _groups(self) -> list[np.ndarray]:
        groups = [self.column.values.take(rows) for rows in self.classes.rows]
        for group in groups:
            group.sort()
        return [group[:size] for group, size in zip(groups, self.sizes)]  # NaN sorts last

    def bins(self) -> np.ndarray:
        sample = np.sort(np.concatenate([group[::EDGE_STRIDE] for group in self._groups]))
        edges = np.unique(sample[np.arange(1, MI_BINS) * len(sample) // MI_BINS])
        below = [group.searchsorted(edges, side="right") for group in self._groups]
        return np.diff(np.transpose(below), axis=0, prepend=0, append=[self.sizes])

    @functools.cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """How many of the first class are below each value of the second, and how many are not above it."""
        first, second = self._groups
        below = first.searchsorted(second)
        tied = np.flatnonzero(first.take(below, mode="clip") == second)
        not_above = below.copy()
        not_above[tied] = first.searchsorted(second[tied], side="right")  # only ties need a second search
        return below, not_above

    def wins(self) -> np.ndarray:
        if self.classes.count > 2:
            return self._rank_sums() - self.sizes * (self.sizes + 1) / 2
        below, not_above = self._places
        second = (below.sum() + not_above.sum()) / 2
        return np.array([self.sizes.prod() - second, second])

    def _rank_sums(self) -> np.ndarray:
        """With many classes, one argsort is quicker than a search for each."""
        values = np.fmin(self.column.values, np.inf)  # a NaN would slow the sort
        order = values.argsort()[: self.column.n_present]
        runs = _runs(values.take(order))
        ranks = np.repeat(runs.cumsum() - (runs - 1) / 2, runs)
        return np.bincount(self.classes.labels.take(order), ranks, self.classes.count)

    def ks(self) -> float:
        """The distance is largest just before a value of the second class, or at one."""
        below, not_above = self._places
        steps = np.arange(self.sizes[1] + 1) / self.sizes[1]
        return max((below / self.sizes[0] - steps[:-1]).max(), (steps[1:] - not_above / self.sizes[0]).max())


def _auc(split: Counted | Sorted, classes: Classes) -> float:
    """Two-sided, and the mean over classes. Pairs with a gap are ties."""
    lead = split.wins() - split.sizes * (split.sizes.sum() - split.sizes) / 2
    pairs = classes.sizes * (classes.sizes.sum() - classes.sizes)
    return float(0.5 + np.mean(np.abs(lead) / pairs))


def _expected(counts: np.ndarray) -> np.ndarray:
    return np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())


def _information(split: Counted | Sorted, classes: Classes) -> float:
    counts = np.vstack([split.bins(), classes.sizes - split.sizes])  # missing is a level
    filled = counts > 0
    return float(counts[filled] @ np.log(counts[filled] / _expected(counts)[filled]) / counts.sum())


def _by_class(data: Dataset, names: list[str], field: str, score: Callable[[Any, Classes], float]) -> pd.DataFrame:
    classes = Classes(read_target(data, "y"))
    return _table(data, names, lambda column: {field: score(classes.split(column), classes)})


def auc(data: Dataset) -> pd.DataFrame:
    return _by_class(data, data.numeric, "auc", _auc)


def ks(data: Dataset) -> pd.DataFrame:
    return _by_class(data, data.numeric, "ks", lambda split, _: split.ks())


def mutual_information(data: Dataset) -> pd.DataFrame:
    return _by_class(data, data.features, "mi_raw", _information)


def classical_test(data: Dataset) -> pd.DataFrame:
    """Chi-square for text, and one-way ANOVA for the rest."""
    classes = Classes(read_target(data, "y"))
    labels = classes.labels.astype(float if classes.count == 2 else np.intp)

    def statistic(column: Column) -> float:
        if column.is_text:
            counts = Counted(column, classes).counts
            expected = _expected(counts)
            return float(((counts - expected) ** 2 / expected).sum())
        x = np.empty(data.rows)
        column.centre(x)
        sums = (x @ labels) * np.array([-1, 1]) if classes.count == 2 else np.bincount(labels, x)
        sizes = classes.sizes - classes.missing(column)
        used = sizes > 0
        between = (sums[used] ** 2 / sizes[used]).sum()
        return between / (used.sum() - 1) / ((x @ x - between) / (column.n_present - used.sum()))

    return _table(data, data.features, lambda column: {"statistic": statistic(column)})


class Price:
    """The numeric target, centred."""

    def __init__(self, data: Dataset, dtype: type) -> None:
        values = read_target(data, "price")
        self.values = (values - values.mean()).astype(dtype)
        self.squares = float(values.var() * len(values))

    def correlation(self, column: Column, centred: np.ndarray) -> float:
        """On the rows where the column is present."""
        unused = self.values[column.gaps]
        squares = self.squares - unused @ unused - unused.sum() ** 2 / column.n_present
        return float(centred @ self.values / np.sqrt(centred @ centred) / np.sqrt(squares))

    def quantile_bins(self) -> Classes:
        edges = np.quantile(self.values[::EDGE_STRIDE], np.arange(1, TARGET_BINS) / TARGET_BINS)
        return Classes(edges.searchsorted(self.values).astype(np.uint8))


def regression(data: Dataset) -> pd.DataFrame:
    """Each column's r, from which its line and its test follow. That is less work than a held-out error."""
    price = Price(data, np.float64)

    def describe(column: Column) -> dict[str, Any]:
        x = np.empty(data.rows)
        column.centre(x)
        return {"r": price.correlation(column, x)}

    return _table(data, data.numeric, describe)


def profile(data: Dataset) -> pd.DataFrame:
    def describe(column: Column) -> dict[str, Any]:
        row = {"n_missing": len(column.gaps), "hash": column.checksum()}
        if column.is_float:
            ordered = np.sort(column.values)[: column.n_present]
            counts = _runs(ordered)
            x = ordered.astype(float, copy=False)
            row |= {"min": x[0], "max": x[-1], "mean": x.mean()}
            x -= row["mean"]
            row["variance"] = x @ x / len(x)
        else:
            counts = np.bincount(column.values)
            counts[0] -= len(column.gaps)
            x = np.flatnonzero(counts)
            counts = counts[x]
            if not column.is_text:
                mean = np.average(x, weights=counts)
                row |= {"min": x[0], "max": x[-1], "mean": mean, "variance": np.average((x - mean) ** 2, None, counts)}
        return row | {"n_distinct": len(counts), "top_share": max(counts.max(), len(column.gaps)) / data.rows}

    return first_copies(_table(data, data.features, describe))


def filters(data: Dataset) -> pd.DataFrame:
    """Mostly missing, without variance, or a copy."""

    def describe(column: Column) -> dict[str, Any]:
        present = np.delete(column.values, column.gaps) if len(column.gaps) else column.values
        usable = len(present) >= data.rows / 2 and (column.is_text or present.min() < present.max())
        return {"usable": usable, "hash": column.checksum()}

    table = first_copies(_table(data, data.features, describe))
    return table.assign(kept=table["usable"] & table["duplicate_of"].isna())


def as_correlation(products: np.ndarray) -> np.ndarray:
    scale = 1 / np.sqrt(np.diag(products))
    return products * scale * scale[:, None]


def screen(data: Dataset, target: str) -> pd.DataFrame:
    """One read: AUC or r, the counts in quantile bins and a checksum; then one float32 matrix product."""
    price = Price(data, np.float32) if target == "price" else None
    classes = price.quantile_bins() if price else Classes(read_target(data, target))
    matrix = np.empty((len(data.numeric), data.rows), np.float32)
    slots = dict(zip(data.numeric, matrix))

    def describe(column: Column) -> dict[str, Any]:
        split = classes.split(column)
        row = {"n_missing": len(column.gaps), "hash": column.checksum(), "mi_raw": _information(split, classes)}
        if column.is_text:
            return row
        column.centre(slots[column.name])
        if price:
            return row | {"effect_size": abs(price.correlation(column, slots[column.name]))}
        return row | {"auc": _auc(split, classes)}

    table = first_copies(_table(data, data.features, describe))
    close = np.abs(as_correlation(matrix @ matrix.T)) > MAX_CORRELATION
    stays = np.zeros(len(close), bool)
    for index in np.argsort(-table.loc[data.numeric, "mi_raw"].to_numpy()):
        stays[index] = not (close[index] & stays).any()
    table["redundant"] = pd.Series(~stays, data.numeric)
    if price:
        table.attrs["tolerance"] = FLOAT32_TOLERANCE
    return table
