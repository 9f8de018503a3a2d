"""A column's values in order, with the target's counts: the state behind every rank statistic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..column import Column
from ..histogram import Histogram, Slots
from ..rows import Rows
from ..setting import FINE_BINS
from ..values import ValueTable
from .base import Context, Placement, Scan, State
from .hashes import DistinctSketch
from .spread import in_fold


@dataclass(frozen=True)
class Distribution(State):
    """Some rows are counted in a histogram, which merges. A whole column with many values is sorted instead."""

    context = frozenset({Context.LABEL})
    wants_whole_column = True

    histogram: Histogram | None
    sorted: ValueTable | None = None
    has_folds: bool = False

    @classmethod
    def by_fold(cls, scan: Scan) -> bool:
        return scan.categorical and Context.FOLD in scan.needs

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Distribution:
        limit = scan.setting.level_limit if scan.categorical else FINE_BINS
        if scan.edges is None:
            slots = Slots.fitting(column, limit, scan.categorical)
        else:
            slots = Slots.between(column, scan.edges)
        rows = rows if cls.by_fold(scan) else rows.in_one_fold
        return Distribution(
            Histogram.build(slots, rows, limit, Context.LEVEL_SUMS in scan.needs), None, cls.by_fold(scan)
        )

    @classmethod
    def of_column(cls, chunks: Sequence[tuple[Column, Rows]], rows: Rows, scan: Scan) -> Distribution:
        """By the quickest exact way. Of numbers, only flags, which are always counted, need the target's sums."""
        columns = [column for column, _ in chunks]
        if scan.categorical:
            counted = super().of_column(chunks, rows, scan)
            if DistinctSketch in scan.needs and counted.binned:
                return replace(counted, sorted=ValueTable.by_sorting(columns, rows.without_target))
            return counted
        with_sums = Context.LEVEL_SUMS in scan.needs
        if not with_sums and (table := ValueTable.around_commonest(chunks, rows)):
            return Distribution(None, table)
        if histogram := Histogram.exact(chunks, with_sums):
            return Distribution(histogram)
        return Distribution(None, ValueTable.by_sorting(columns, rows))

    @classmethod
    def merge_all(cls, states: Sequence[Distribution]) -> Distribution:
        histograms = [each.histogram for each in states if each.histogram]
        return replace(states[0], histogram=Histogram.merge_all(histograms)) if histograms else states[0]

    def merge(self, other: Distribution) -> Distribution:
        return self.merge_all([self, other])

    def placed(self, placement: Placement) -> Distribution:
        if placement.fold is None or not self.has_folds or not self.histogram:
            return self
        by_fold = {name: in_fold(getattr(self.histogram, name), placement) for name in ("counts", "sums", "squares")}
        return replace(self, histogram=replace(self.histogram, **by_fold))  # type: ignore[arg-type]

    @property
    def binned(self) -> bool:
        return bool(self.histogram and self.histogram.shift)
