"""A column's merged states, with the tables that several statistics derive from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from ..column import Kind
from ..histogram import Histogram
from ..memory import cached_property
from ..pairs import PairMoments
from ..ranks import midranks
from ..setting import Setting
from ..states.base import State, Summary
from ..states.counts import Counts
from ..states.distribution import Distribution
from ..states.samples import RowSample
from ..states.spread import TargetMoments
from ..values import Bins, ValueTable
from ..weights import effective_table

CROWDED = 0.01

AnyState = TypeVar("AnyState", bound=State)


@dataclass(frozen=True)
class ColumnView:
    summary: Summary
    kind: Kind
    dtype: str  # in which the column holds its values
    setting: Setting

    def __getitem__(self, state: type[AnyState]) -> AnyState:
        return cast(AnyState, self.summary[state.tag()])

    def __contains__(self, state: type[State]) -> bool:
        return state.tag() in self.summary

    @property
    def categorical(self) -> bool:
        return self.kind == "categorical"

    @property
    def binned(self) -> bool:
        return Distribution in self and self[Distribution].binned

    @property
    def histogram(self) -> Histogram:
        histogram = self[Distribution].histogram
        assert histogram
        return histogram

    def of_data(self, by_fold: np.ndarray) -> np.ndarray:
        """Add up the folds, leaving out a validation dataset."""
        return by_fold[:, 0] if by_fold.shape[1] == 1 else by_fold[:, self.setting.splits.own].sum(axis=1)

    @cached_property
    def counts(self) -> np.ndarray:
        """Fine bins or levels × labels, with missing values in row 0 and rows without a target in the last column."""
        return self.of_data(self.histogram.counts)

    @cached_property
    def values(self) -> ValueTable:
        return self[Distribution].sorted or ValueTable.from_counts(self.counts, self.of_data(self.histogram.squares))

    @cached_property
    def ranked(self) -> ValueTable:
        return self.values.with_target()

    @cached_property
    def _bins(self) -> Bins:
        if self.categorical:
            return Bins(self.counts[:, :-1].astype(float), self.of_data(self.histogram.squares)[:, :-1])
        return self.ranked.bins(self.setting.row_weight)

    @property
    def table(self) -> np.ndarray:
        """Levels or quantile bins × labels, with missing values in row 0."""
        return self._bins.weights

    @cached_property
    def effective_table(self) -> np.ndarray:
        """The same, as counts of independent rows."""
        if self.setting.label_weights is None:
            return self.table
        return effective_table(self.table, self._bins.squares, self.setting.label_weights)

    @cached_property
    def mixed_shares(self) -> np.ndarray:
        """Each class's share of its rows in every fine bin that holds more than one value."""
        counts = self.counts[1:, :-1]
        totals = counts.sum(axis=0)
        return counts[self.histogram.mixed] / np.where(totals > 0, totals, 1)

    @cached_property
    def line(self) -> PairMoments:
        """The co-moments with the target, on all the rows that have both."""
        by_fold = self[TargetMoments].moments
        return by_fold[:, 0].pooled(self.setting.splits.own[None, : len(by_fold.n)])[0]

    @cached_property
    def sampled_ranks(self) -> np.ndarray:
        return midranks(self[RowSample].values).astype(np.float32)

    def better_edges(self) -> np.ndarray | None:
        """The sampled values, if one bin is so crowded that edges at those would tell the values apart far better."""
        if self.categorical or not self.binned or RowSample not in self:
            return None
        counts = self[Counts]
        if self.histogram.sizes[self.histogram.mixed].max(initial=0) <= CROWDED * (
            counts.weight - counts.missing_weight
        ):
            return None
        sampled = self[RowSample].values
        edges = np.unique(sampled[~np.isnan(sampled)])
        return edges if len(edges) > 1 / CROWDED else None
