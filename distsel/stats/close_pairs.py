"""Pairs of columns whose correlation is above a threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .ordering import TIE
from .pairs import PairMoments
from .serialising import Serialisable


def above(moments: PairMoments, threshold: float) -> np.ndarray:
    return np.abs(np.nan_to_num(moments.correlation())) > threshold * (1 + TIE)


@dataclass(frozen=True)
class Pairs(Serialisable):
    """Pairs of columns by position, the first before the second, with their moments."""

    first: np.ndarray
    second: np.ndarray
    moments: PairMoments

    def __getitem__(self, index: np.ndarray) -> Pairs:
        return Pairs(self.first[index], self.second[index], self.moments[index])

    def among(self, places: np.ndarray, threshold: float) -> Pairs:
        """Those above the threshold, with each column at its new place; -1 leaves a column out."""
        moved = Pairs(places[self.first], places[self.second], self.moments)
        return moved[(moved.first >= 0) & (moved.second >= 0) & above(self.moments, threshold)]

    def families(self, n_columns: int) -> np.ndarray:
        """A number for each column, shared by those that a chain of pairs links."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links = coo_array((np.ones(len(self.first), bool), (self.first, self.second)), shape=(n_columns, n_columns))
        return connected_components(links, directed=False)[1]

    @staticmethod
    def concat(parts: Sequence[Pairs]) -> Pairs:
        moments = PairMoments(np.concatenate([part.moments.planes for part in parts], axis=1))
        return Pairs(
            np.concatenate([part.first for part in parts]), np.concatenate([part.second for part in parts]), moments
        )
