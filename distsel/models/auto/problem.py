"""What every part of the search is told."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .binned import Binned
from .boosting import Learner
from .losses import Loss, Pairwise

MOST_HELD_OUT = 50_000


@dataclass(frozen=True)
class Problem:
    loss: Loss
    unit_of: np.ndarray  # for each feature, the first of those with which it is kept or dropped
    forced: Sequence[int]
    max_rows: int
    seed: int
    in_time: bool = False  # whether parts are periods
    design_effect: float = 1.0
    other_reading: Loss | None = None  # of a few whole values, as classes

    @property
    def is_ranking(self) -> bool:
        return isinstance(self.loss, Pairwise)

    def units(self, features: Iterable[int]) -> list[int]:
        return list(dict.fromkeys(self.unit_of[list(features)].tolist()))

    def members(self, units: Iterable[int]) -> list[int]:
        return np.flatnonzero(np.isin(self.unit_of, list(units))).tolist()

    def thinned(self, data: Binned, most: int) -> Binned:
        return data.thinned(most, self.loss.strata(data) if len(data) > most else None, self.seed)

    def effective_rows(self, data: Binned) -> float:
        """As many independent rows of two even classes would tell about as much."""
        strata = self.loss.strata(data)
        if strata is None:
            return min(len(data), 4.0 * len(data.group_starts))
        sums, squares = (np.bincount(strata, data.weight**power) for power in (1, 2))
        sizes = sums[sums > 0] ** 2 / squares[sums > 0]  # Kish's
        rows = sizes.sum() if len(sizes) == 1 else min(sizes.sum(), 4 * (sizes.sum() - sizes.max()))
        return float(rows / self.design_effect)

    def learner(self, train: Binned, held_out: Binned | None = None) -> Learner:
        """Past a multiple of the effective rows, more of a common class or of each group only cost time."""
        useful = int(5 * self.effective_rows(train)) + 5000
        if held_out is not None:
            held_out = self.thinned(held_out, min(MOST_HELD_OUT, useful))
        return Learner(self.loss, self.thinned(train, min(self.max_rows, useful)), held_out, self.seed)
