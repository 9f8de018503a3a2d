"""Rows whose columns have been replaced by their bins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...stats.memory import cached_property
from ...stats.sampling import generator, stratum_quotas
from ...stats.serialising import Serialisable

RIVALS = 5
FEWEST_STRETCHES = 8
FEWEST_QUERIES = 20


def share_within_queries(share: float, n_drawn: int, rows_per_query: float) -> float:
    """For a sample of this share of the rows. Queries stay whole, unless it could then hold only a few."""
    return max(share, min(n_drawn / FEWEST_QUERIES / rows_per_query, 1))


@dataclass(frozen=True)
class Binned(Serialisable):
    """Some rows of a table of codes. Code 0 is for missing values; a category's codes are in no order."""

    codes: Any  # an array for each feature, of the whole table
    widths: np.ndarray  # how many codes each feature can have
    ordered: np.ndarray  # whether each feature is a number
    y: np.ndarray  # the code of a class, or the number
    weight: np.ndarray
    part: np.ndarray  # the fold or the period; see `splits`
    group: np.ndarray | None = None  # numbered from 0; a query's rows are neighbours
    rows: np.ndarray | None = None  # their positions in `codes`, unless they are all
    in_stretches: bool = False  # whether the groups are only stretches of time

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, feature: int) -> np.ndarray:
        return self.codes[feature] if self.rows is None else self.codes[feature].take(self.rows)

    @property
    def n_features(self) -> int:
        return len(self.widths)

    def take(self, positions: np.ndarray) -> Binned:
        return replace(
            self,
            y=self.y[positions],
            weight=self.weight[positions],
            part=self.part[positions],
            group=None if self.group is None else self.group[positions],
            rows=positions if self.rows is None else self.rows[positions],
        )

    @staticmethod
    def concat(parts: Sequence[Binned]) -> Binned:
        """With the table of codes of the first."""
        by_field = {name: [getattr(part, name) for part in parts] for name in ("y", "weight", "part", "group", "rows")}
        joined: Any = {name: np.concatenate(own) for name, own in by_field.items() if own[0] is not None}
        return replace(parts[0], **joined)

    @cached_property
    def group_starts(self) -> np.ndarray:
        """Where each run of one group's rows starts."""
        assert self.group is not None
        return np.flatnonzero(np.diff(self.group, prepend=-1))

    @cached_property
    def group_sizes(self) -> np.ndarray:
        return np.diff(self.group_starts, append=len(self))

    def moved(self, groups: np.ndarray, shifts: np.ndarray | int = 0) -> np.ndarray:
        """For each row, the row at its place, plus a shift, in the query that `groups` gives for its own."""
        places = np.arange(len(self)) - np.repeat(self.group_starts - shifts, self.group_sizes)
        starts, sizes = (np.repeat(each[groups], self.group_sizes) for each in (self.group_starts, self.group_sizes))
        return starts + places % sizes

    @cached_property
    def rivals(self) -> np.ndarray:
        """A few ways to pair each row with another of its query. In each, every row is the rival of one."""
        own = np.arange(len(self.group_starts))
        return np.array([self.moved(own, 1 + (self.group_sizes - 1) * turn // RIVALS) for turn in range(RIVALS)])

    def group_totals(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its query, along the last axis."""
        return np.repeat(np.add.reduceat(values, self.group_starts, axis=-1), self.group_sizes, axis=-1)

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """Each row's group, numbered afresh. None if rows count as independent, as in too few stretches of time."""
        if self.group is None:
            return None
        groups, numbers = np.unique(self.group, return_inverse=True)
        return None if self.in_stretches and len(groups) < FEWEST_STRETCHES else numbers

    def independent_sums(self, values: np.ndarray) -> np.ndarray:
        """The values by row or, where rows come in groups, summed by group."""
        return values if self.clusters is None else np.bincount(self.clusters, values)

    def thinned(self, most: int, stratum: np.ndarray | None, seed: int) -> Binned:
        """A weighted sample in which rare strata are lifted. With no strata, it is one of queries."""
        if len(self) <= most:
            return self
        random = generator("thinning", seed)
        if stratum is None:
            within = share_within_queries(most / len(self), most, self.group_sizes.mean())
            data = self if within == 1 else self.take(np.flatnonzero(random.random(len(self)) < within))
            sizes = data.group_sizes
            order = random.permutation(len(sizes))
            taken = np.zeros(len(sizes), bool)
            taken[order[: max(np.searchsorted(np.cumsum(sizes[order]), most), 1)]] = True
            return data.take(np.flatnonzero(np.repeat(taken, sizes)))
        sizes = np.bincount(stratum)
        chances = (stratum_quotas(sizes, most, max(most // (2 * len(sizes)), 1)) / np.maximum(sizes, 1)).clip(1e-12)[
            stratum
        ]
        rows = np.sort(np.argpartition(random.random(len(self)) / chances, most)[:most])
        return replace(self.take(rows), weight=self.weight[rows] / chances[rows])


def standard_error(sums: np.ndarray) -> float:
    """Of the total of independent values."""
    return float(np.sqrt(len(sums)) * sums.std(ddof=1)) if len(sums) > 1 else np.inf
