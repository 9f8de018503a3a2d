"""What a step asks of the search, and what it is told."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...stats.serialising import Serialisable
from ..scoring import Scorer
from .search import Findings


@dataclass(frozen=True)
class Search:
    """A ranking of the columns in play, a size and evidence, as `answers.search`."""

    k: int | None
    scorer: Scorer | None  # None for NDCG
    lifts: bool  # whether the scorer takes the weights that undo the lifting of a rare class


@dataclass(frozen=True)
class Report(Serialisable):
    names: list[str]  # of the features
    unit_of: np.ndarray
    findings: Findings | None  # None if the rows are too few to compare sets of columns
    repeated: tuple[float, float]  # the share of sampled rows that repeat another, and what chance would give
    n_sampled: int
    n_tree_rows: int
    passes: list[str]
