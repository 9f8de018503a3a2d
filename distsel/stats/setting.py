"""What statistics need to know of the whole dataset."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .memory import cached_property
from .rows import Splits

FINE_BINS = 4096


@dataclass(frozen=True)
class Setting:
    n_labels: int = 0
    regression: bool = False
    unscored: tuple[int, ...] = ()  # the labels of classes that are too small to score
    splits: Splits = field(default_factory=Splits.none)
    seed: int = 0
    design_effect: float = 1.0  # how much groups inflate the variance of the target's sum
    sampled_groups: np.ndarray | None = None  # the group of each row of the row sample
    weighted: bool = False
    row_weight: float = 1.0  # what counts as one row, for the number of bins and for an empty cell
    label_weights: np.ndarray | None = None  # the mean weight of each label's rows

    @cached_property
    def scored(self) -> np.ndarray:
        """The labels of the other classes."""
        return np.delete(np.arange(self.n_labels), self.unscored)

    @property
    def level_limit(self) -> int:
        """Past this many levels, a category is counted in hash buckets."""
        return int(np.clip((1 << 20) // (self.n_labels + 1), FINE_BINS, 1 << 17))
