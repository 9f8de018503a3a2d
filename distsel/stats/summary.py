"""Everything that one reading of a column leaves behind, whether it read some of the rows or all of them."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from .column import Column
from .histogram import FINE_BINS, Histogram, Slots
from .memory import cached_property
from .moments import Moments
from .pairs import PairMoments
from .rows import Rows, Splits
from .sampling import Glimpse, spread_sample
from .states.hashes import Content, Distinct
from .values import ValueTable

# What a statistic can ask of a reading:
#   moments   mean, spread and range          order     the value table
#   content   a hash of the whole column      distinct  a count of values, past what the table can hold
#   classes   moments by class                sums      the target's sums by level
#   lines     moments with the target         folds     counts and moments by part, not only overall
#   glimpse   a few sampled values            names     the text of the commonest levels
#   paired    values beside the target        median    of a column with gaps
Need = Literal[
    "moments",
    "content",
    "classes",
    "lines",
    "glimpse",
    "order",
    "distinct",
    "sums",
    "folds",
    "names",
    "paired",
    "median",
]
SMALL_PIECE = 100_000
WHOLE_COLUMN_NEEDS: frozenset[Need] = frozenset({"order", "paired", "median"})


@dataclass(frozen=True)
class Setting:
    """What statistics need to know of the target and the folds."""

    n_labels: int = 0
    regression: bool = False
    splits: Splits = field(default_factory=Splits.none)
    glimpsed: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # the positions of sampled rows
    n_rows: int = 0
    n_paired: int = 0
    seed: int = 0
    inflation: float = 1.0  # of the target's variance, by groups
    glimpsed_groups: np.ndarray | None = None
    unscored: tuple[int, ...] = ()  # the labels of classes that are too small to score

    @cached_property
    def scored(self) -> np.ndarray:
        """The other labels."""
        return np.delete(np.arange(self.n_labels), self.unscored)

    @cached_property
    def paired(self) -> np.ndarray:
        """The positions of a larger sample, for neighbours."""
        return spread_sample(self.n_rows, self.n_paired, self.seed)

    @property
    def level_limit(self) -> int:
        """Past this many levels, a category is counted in hash buckets."""
        return int(np.clip((1 << 20) // (self.n_labels + 1), FINE_BINS, 1 << 17))


def _target(rows: Rows, setting: Setting) -> np.ndarray:
    return np.where(rows.label < rows.n_labels, rows.y if setting.regression else rows.label, np.nan)


def _in_order(runs: Sequence[tuple[Column, Rows]], rows: Rows, with_sums: bool) -> dict[str, Any]:
    """The quickest exact way to a value table. Only flags, which are always counted, need the target's sums."""
    if not with_sums and (table := ValueTable.around_commonest(runs, rows)):
        return {"ordered": table}
    if levels := Histogram.exact(runs, with_sums):
        return {"levels": levels}
    return {"ordered": ValueTable.by_sorting([column for column, _ in runs], rows)}


def _merged(mine: Any, theirs: Any) -> Any:
    return theirs if mine is None else mine if theirs is None else mine.merge(theirs)


class Summary(NamedTuple):
    """The states that were asked for. Summaries of consecutive rows merge, unless they hold `ordered`."""

    dtype: str
    n_rows: int = 0
    n_valid: int = 0
    n_infinite: int = 0
    names: Mapping[int, str] = {}
    moments: Moments | None = None
    content: Content | None = None
    classes: PairMoments | None = None
    lines: PairMoments | None = None
    glimpse: Glimpse | None = None
    levels: Histogram | None = None
    distinct: Distinct | None = None
    ordered: ValueTable | None = None
    paired: Glimpse | None = None
    median: float | None = None

    @staticmethod
    def build(
        column: Column,
        rows: Rows,
        needs: Collection[Need],
        setting: Setting,
        categorical: bool,
        edges: np.ndarray | None = None,
    ) -> Summary:
        """Summarise a run of rows. Its values are counted in bins, since only a whole column can be sorted."""
        states: dict[str, Any] = {}
        if "moments" in needs:
            states["moments"] = column.moments
        if "content" in needs:
            states["content"] = Content.build(column, rows.start)
        if "classes" in needs:
            states["classes"] = PairMoments.by_cell(column, rows.by_label)[:, 0]
        if "lines" in needs:
            states["lines"] = PairMoments.by_cell(column, rows.by_part)
        if "glimpse" in needs:
            states["glimpse"] = Glimpse.build(column, setting.glimpsed, rows.start)
        if "paired" in needs:
            states["paired"] = Glimpse.with_target(column, _target(rows, setting), setting.paired, rows.start)
        if "order" in needs:
            limit = setting.level_limit if categorical else FINE_BINS
            slots = Slots.fitting(column, limit, categorical) if edges is None else Slots.between(column, edges)
            counted = rows if categorical and "folds" in needs else rows.in_one_fold
            states["levels"] = Histogram.build(slots, counted, limit, "sums" in needs)
        if "distinct" in needs:
            states["distinct"] = Distinct.build(column)
        return Summary(column.values.dtype.char, len(column), column.n_valid, column.n_infinite, column.names, **states)

    @staticmethod
    def of_whole(
        pieces: Sequence[Column], rows: Rows, needs: Collection[Need], setting: Setting, categorical: bool
    ) -> Summary:
        """Summarise a whole column exactly. Large pieces are not joined, which would cost a copy."""
        pieces = pieces if len(rows) > len(pieces) * SMALL_PIECE else [Column.concat(pieces)]
        runs = list(zip(pieces, rows.cut(tuple(map(len, pieces)))))
        in_runs = set(needs) - {"paired", "distinct"} - (set() if categorical else {"order"})
        whole = functools.reduce(Summary.merge, (Summary.build(*run, in_runs, setting, categorical) for run in runs))
        states: dict[str, Any] = {}
        if "order" in needs and not categorical:
            states |= _in_order(runs, rows, "sums" in needs)
        elif "distinct" in needs and whole.levels and whole.levels.shift:
            states["ordered"] = ValueTable.by_sorting(pieces, Rows.plain(0, len(rows)))
        if "paired" in needs:
            states["paired"] = Glimpse.with_target(
                Column.concat(pieces), _target(rows, setting), np.arange(len(rows)), 0
            )
        if "median" in needs and 0 < whole.n_valid < whole.n_rows:
            present = np.concatenate([piece.values[piece.valid] for piece in pieces], dtype=float)
            states["median"] = float(np.median(present, overwrite_input=True))
        return whole._replace(**states)

    def merge(self, other: Summary) -> Summary:
        counts = self.n_rows + other.n_rows, self.n_valid + other.n_valid, self.n_infinite + other.n_infinite
        states = map(_merged, self[FIRST_STATE:], other[FIRST_STATE:])
        return Summary(self.dtype, *counts, {**self.names, **other.names}, *states)


FIRST_STATE = Summary._fields.index("moments")
