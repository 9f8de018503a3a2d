"""How much features repeat one another, from their covariance: VIF, its elimination, and mRMR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..ordering import TIE

DEPENDENT = 1e-11  # a share of variance left unexplained that only rounding accounts for
TWINS = 0.9  # the squared partial correlation at which two columns' VIFs come from each other


@dataclass(frozen=True)
class Whitened:
    """Correlations after each feature's own columns are made uncorrelated. A constant has no columns left."""

    r: np.ndarray
    owner: np.ndarray
    n_features: int

    @staticmethod
    def of(covariance: np.ndarray, owner: np.ndarray, n_features: int) -> Whitened:
        from scipy.sparse import block_diag, coo_array

        bases = []
        for start, stop in zip(*(np.searchsorted(owner, np.arange(n_features), side) for side in ("left", "right"))):
            block = covariance[start:stop, start:stop]
            values, vectors = (block[0], np.ones((1, 1))) if len(block) == 1 else np.linalg.eigh(block)
            used = values > 1e-14
            bases.append(vectors[:, used] / np.sqrt(values[used]))
        basis = block_diag([coo_array(bases[0]), *bases[1:]], format="csc").T
        owners = np.repeat(np.arange(n_features), [each.shape[1] for each in bases])
        return Whitened(basis @ (basis @ covariance).T, owners, n_features)

    @property
    def widths(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=self.n_features)

    def association(self, feature: int) -> np.ndarray:
        """Each feature's relation to this one: |r|, eta or Cramér's V, by their kinds."""
        squares = np.bincount(self.owner, (self.r[self.owner == feature] ** 2).sum(axis=0), self.n_features)
        return np.sqrt(squares / np.maximum(np.minimum(self.widths, self.widths[feature]), 1))


def _inflation(inverse: np.ndarray, owner: np.ndarray, n_features: int) -> np.ndarray:
    """The diagonal of the inverse. A category gets Fox and Monette's generalised VIF, per degree of freedom."""
    vif = np.full(n_features, np.nan)
    vif[owner] = inverse.diagonal()
    for feature in np.flatnonzero(np.bincount(owner) > 1):
        own = np.flatnonzero(owner == feature)
        vif[feature] = np.exp(np.linalg.slogdet(inverse[np.ix_(own, own)])[1] / len(own))
    return np.maximum(vif, 1)


def variance_inflation(data: Whitened) -> np.ndarray:
    """Infinite for every feature in an exact dependency, and NaN for a constant."""
    values, vectors = np.linalg.eigh(data.r)
    null = values < DEPENDENT
    vif = _inflation((vectors[:, ~null] / values[~null]) @ vectors[:, ~null].T, data.owner, data.n_features)
    vif[data.owner[(vectors[:, null] ** 2).sum(axis=1) > 1e-9]] = np.inf
    return vif


class Removal(NamedTuple):
    feature: int
    vif: float
    twin: int | None  # the one feature that says the same, where there is one


def _dependent(data: Whitened, order: Sequence[int], forced: np.ndarray) -> Iterator[tuple[Removal, bool]]:
    """The features that those before them in `order` determine, by a Cholesky factor that grows one at a time."""
    factor, rank, kept = np.zeros_like(data.r), 0, np.zeros(data.n_features, bool)
    for feature in order:
        rank_before = rank
        for column in np.flatnonzero(data.owner == feature):
            left = data.r[column] - factor[:rank, column] @ factor[:rank]
            if left[column] < DEPENDENT * 10:
                association = data.association(feature) * kept
                twin = int(association.argmax()) if association.max() > 1 - 1e-6 else None
                yield Removal(feature, np.inf, twin), bool(forced[feature])
                rank = rank_before
                break
            factor[rank] = left / np.sqrt(left[column])
            rank += 1
        else:
            kept[feature] = True


def eliminate_by_vif(
    data: Whitened, limit: float, order: np.ndarray, forced: np.ndarray, relation: np.ndarray
) -> tuple[list[Removal], np.ndarray]:
    """Drop the highest VIF until none is above the limit. Returns the removals and the survivors' VIFs.

    Ties go against the feature that is later in `order`. Of twins, the one less related to the target goes.
    """
    dependent = list(_dependent(data, order.tolist(), forced))
    removals = [removal for removal, stays in dependent if not stays]
    alive = np.flatnonzero(~np.isin(data.owner, [removal.feature for removal, _ in dependent]))
    inverse, place = np.linalg.inv(data.r[np.ix_(alive, alive)]), np.argsort(order)
    while True:
        owner = data.owner[alive]
        vif = _inflation(inverse, owner, data.n_features)
        open_vif = np.where(forced, 0, np.nan_to_num(vif))
        if open_vif.max() <= limit * (1 + TIE):
            return removals, vif
        tied = np.flatnonzero(open_vif >= open_vif.max() * (1 - TIE))
        worst = int(tied[place[tied].argmax()])
        twin = _twin(inverse, owner, worst)
        if twin is not None and open_vif[twin] > limit and relation[twin] < relation[worst] * (1 - TIE):
            worst, twin = twin, worst
        removals.append(Removal(worst, vif[worst], twin))
        goes, stays = np.flatnonzero(owner == worst), np.flatnonzero(owner != worst)
        alive, link = alive[stays], inverse[goes][:, stays]
        if vif[worst] > 1e5:  # an update would keep the rounding errors of the large entries
            inverse = np.linalg.inv(data.r[np.ix_(alive, alive)])
        else:
            inverse = inverse[stays][:, stays] - link.T @ np.linalg.solve(inverse[goes][:, goes], link)


def _twin(inverse: np.ndarray, owner: np.ndarray, feature: int) -> int | None:
    """The one other column that accounts for nearly all of this one's VIF, and the other way round."""
    own = np.flatnonzero(owner == feature)
    partial = inverse[own[0]] ** 2 / (inverse.diagonal() * inverse[own[0], own[0]]) * (owner != feature)
    close = np.flatnonzero(partial > TWINS / 2)
    return int(owner[close[0]]) if len(own) == len(close) == 1 and partial[close[0]] > TWINS else None


def mrmr(data: Whitened, relevance: np.ndarray, forced: np.ndarray, k: int, n_rows: float) -> list[tuple[int, float]]:
    """Features with their redundancy when chosen. Each has the best relevance over mean association to the earlier."""
    # Dividing by a association that is only chance would favour noise that happens to be orthogonal.
    floor = max(0.001, 1 / np.sqrt(n_rows))
    merit = np.where((data.widths > 0) & (relevance > 0), np.minimum(relevance, 1e300), np.nan)
    chosen: list[tuple[int, float]] = []
    waiting, total = list(np.flatnonzero(forced)), np.zeros(data.n_features)
    while waiting or (len(chosen) < k and not np.isnan(merit).all()):
        redundancy = total / len(chosen) if chosen else np.ones(data.n_features)
        quotient = merit / redundancy
        best = int(waiting.pop(0) if waiting else np.argmax(quotient >= np.nanmax(quotient) * (1 - TIE)))
        chosen.append((best, redundancy[best] if chosen else np.nan))
        association = data.association(best)
        total += np.maximum(association, floor)
        merit[association > 1 - TIE] = np.minimum(merit, 1e-300)[association > 1 - TIE]  # a copy adds nothing
        merit[best] = np.nan
    return chosen
