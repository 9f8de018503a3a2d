"""Which fold each row is in, from `cv`, `groups`, `time` or `validation`."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import require
from ..options import MOST_FOLDS
from ..stats.coding import Coding
from ..stats.column import Column, order_keys
from ..stats.histogram import Histogram, quantile_codes
from ..stats.rows import Splits
from ..stats.sampling import balanced_group_folds, key_of
from .blocks import FileRows

GROUPS_PER_FOLD = 20  # from which chance fills the folds evenly enough


def group_hashes(column: Column, key: np.uint64) -> np.ndarray:
    """Rows with no group make one."""
    return pd.util.hash_array(np.where(column.valid, order_keys(column.values), 0).view(np.uint64) ^ key)


@dataclass(frozen=True)
class Folds:
    """With a `column`, its coding or else its hash gives each row's fold. Without one, each file's shuffle does."""

    splits: Splits
    method: str
    column: str | None = None
    coding: Coding | None = None

    @staticmethod
    def none() -> Folds:
        return Folds(Splits.none(), "none")

    @property
    def count(self) -> int:
        return len(self.splits.test)

    def of_column(self, column: Column, seed: int) -> np.ndarray:
        if self.coding:
            return self.coding(column)
        return (group_hashes(column, key_of("groups", seed)) % self.count).astype(np.uint16)

    def first_folds(self, file: FileRows, seed: int) -> np.ndarray:
        """For each stratum of a file, the fold of the first row in its shuffle. The others follow in turn.

        Files that hold too few of a class to fill the folds must not all start alike, so there the name has a say.
        """
        in_turn = np.cumsum(file.strata) - file.strata + int(key_of(seed, file.strata.tolist()) % self.count)
        folder, name = posixpath.split(file.fragment.name)
        by_name = int(key_of(seed, name, posixpath.basename(folder) * ("=" in folder)) % self.count)
        return in_turn + by_name * (file.strata < self.count)


def given_folds(name: str, values: Histogram, forward: bool) -> Folds:
    count = len(values.bounds)
    require(
        2 <= count <= MOST_FOLDS,
        f"The fold column {name!r} must hold from 2 to {MOST_FOLDS} distinct values; "
        "to keep many groups whole, name it in groups.",
    )
    coding = Coding.of(values.floors, np.arange(count), count)
    if forward:
        return Folds(Splits.forward(count), "time", name, coding)
    return Folds(Splits.folds(count), "column", name, coding)


def _between_files(ranges: Sequence[tuple[int, int, int]]) -> tuple[np.ndarray, np.ndarray]:
    """From each file's first time, last time and rows: the times that cut no file, and the rows from each on."""
    first, last, sizes = np.array(sorted(ranges)).T
    opens = np.flatnonzero(np.append(True, first[1:] > np.maximum.accumulate(last)[:-1]))
    return first[opens], np.add.reduceat(sizes, opens)


def time_folds(name: str, times: Histogram, n_periods: int, file_ranges: Sequence[tuple[int, int, int]]) -> Folds:
    """Periods of about as many rows. Given `file_ranges`, they end where files do, if the files are short enough."""
    edges, sizes = times.floors, times.sizes
    if file_ranges:
        starts, rows = _between_files(file_ranges)
        if rows.max() * n_periods <= 1.5 * rows.sum():
            edges, sizes = starts, rows
    periods = quantile_codes(sizes, n_periods)
    count = int(periods.max(initial=0)) + 1
    require(count > 1, f"The time column {name!r} has fewer than two distinct times; choose another.")
    return Folds(Splits.forward(count), "time", name, Coding.of(edges, periods, count))


def group_folds(name: str, groups: Histogram, n_folds: int, seed: int) -> Folds:
    """Many groups go by their key alone, so that other rows never move them. A few must be balanced."""
    table = groups.counts[:, 0, :-1]  # rows with no group make one group
    count = min(n_folds, int(table.any(axis=1).sum()))
    require(count > 1, f"The groups column {name!r} has only one group; choose another, or leave it out.")
    sizes = table[:, table.any(axis=0)].astype(float)
    effective_groups = sizes.sum(axis=0) ** 2 / (sizes**2).sum(axis=0)
    if effective_groups.min() >= GROUPS_PER_FOLD * count:
        return Folds(Splits.folds(count), "groups", name)
    folds = balanced_group_folds(table, count, seed)
    return Folds(Splits.folds(count), "groups", name, Coding.of(groups.floors, folds[1:], folds[0]))
