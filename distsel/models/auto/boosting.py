"""The one learner: boosted trees on bins, to which a step function of any column can be added."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...stats.metrics.binning import BINS, bin_edges
from ...stats.sampling import generator
from ...stats.serialising import Serialisable
from . import trees
from .binned import Binned
from .losses import Loss

FEW_LEVELS = 32
CROSS_FITS = 5
ROWS_FOR_SPLITS = 24_000
MOST_COLUMNS = 200  # that one tree may choose from
MOST_ROUNDS = 100
PATIENCE = 8

Pair = tuple[int, int]


@dataclass(frozen=True)
class Forest(Serialisable):
    features: np.ndarray
    splits: np.ndarray  # trees × levels × (position among the features, threshold)
    values: np.ndarray  # trees × outputs × leaves
    gains: np.ndarray  # by position


@dataclass(frozen=True)
class Model(Serialisable):
    start: np.ndarray
    forests: tuple[Forest, ...] = ()
    level_bins: dict[int, np.ndarray] = field(default_factory=dict)  # how the trees see each category
    terms: dict[int, np.ndarray] = field(default_factory=dict)  # by feature: outputs × codes

    @property
    def features(self) -> list[int]:
        return sorted({*self.terms, *(feature for forest in self.forests for feature in forest.features.tolist())})

    def with_terms(self, terms: Mapping[int, np.ndarray]) -> Model:
        added = {feature: self.terms.get(feature, 0) + table for feature, table in terms.items()}
        return replace(self, terms=self.terms | added)

    def outputs(self, data: Binned, bins_of: Callable[[int], np.ndarray] | None = None) -> np.ndarray:
        def looked_up(feature: int) -> np.ndarray:
            return data[feature] if data.ordered[feature] else self.level_bins[feature].take(data[feature])

        outputs = np.repeat(self.start.astype(np.float32)[:, None], len(data), axis=1)
        for forest in self.forests:
            x = np.array([(bins_of or looked_up)(feature) for feature in forest.features.tolist()])
            trees.add_trees(x, forest.splits, forest.values, outputs)
        for feature, table in self.terms.items():
            outputs += table.take(data[feature], axis=1)
        return outputs


def null_model(loss: Loss, data: Binned) -> Model:
    return Model(loss.start(loss.target(data), data.weight))


class Shape(NamedTuple):
    depth: int
    rate: float
    ridge: float  # in units of the gradient's variance

    @staticmethod
    def suiting(n_rows: int) -> Shape:
        """Many rows bear deeper trees and longer steps."""
        depth = int(np.clip(np.log2(n_rows / 50), 3, 6))
        return Shape(depth, 0.3 if n_rows > 20_000 else 0.2, float(np.clip(np.sqrt(n_rows) / 6, 3, 20)))


class Learner:
    """Fits models to some rows, and stops adding trees when they no longer help on some others."""

    def __init__(self, loss: Loss, train: Binned, held_out: Binned | None, seed: int) -> None:
        self.loss, self.seed, self.n_train = loss, seed, len(train)
        self.data = train if held_out is None else Binned.concat([train, held_out])
        self.y = loss.target(self.data)
        self.weight = (self.data.weight / train.weight.mean()).astype(np.float32)
        self.null = null_model(loss, train)
        gradient, curvature = (each[:, : self.n_train] for each in self.derivatives(self.null.outputs(self.data)))
        self.shape = Shape.suiting(self.n_train)
        self._ridge = np.float32(self.shape.ridge * (gradient**2).sum() / max(curvature.sum(), 1e-30) + 1e-12)
        self._at_null = gradient, curvature
        self._bins: dict[int, np.ndarray] = {}
        self._level_bins: dict[int, np.ndarray] = {}

    @property
    def held_out(self) -> Binned:
        return self.data.take(np.arange(self.n_train, len(self.data)))

    def derivatives(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, curvature = self.loss.derivatives(self.y, outputs, self.data)
        gradient *= self.weight
        curvature *= self.weight
        return gradient, curvature

    def bins(self, feature: int) -> np.ndarray:
        if self.data.ordered[feature]:
            return self.data[feature]
        if feature not in self._bins:
            self._level_bins[feature], self._bins[feature] = self._encoded(feature)
        return self._bins[feature]

    def _encoded(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """Levels in order of their effect on the training rows: the bin of each level, and of each row.

        With many levels a training row is placed by other rows only, or trees would read its own target there.
        """
        codes, width = self.data[feature], self.data.widths[feature]
        seen = codes[: self.n_train].astype(np.int64)
        gradient, curvature = self._at_null[0], self._at_null[1].mean(axis=0)
        sizes = np.bincount(seen, curvature, width) + self._ridge
        by_output = np.array([np.bincount(seen, row, width) for row in gradient])
        slopes = np.linalg.eigh((by_output / sizes) @ by_output.T)[1][:, -1] @ gradient
        totals = np.bincount(seen, slopes, width)
        effects = (totals / sizes)[codes]
        if np.count_nonzero(totals) > FEW_LEVELS:
            cell = seen * CROSS_FITS + generator("levels", self.seed).integers(CROSS_FITS, size=len(seen))
            others = totals[seen] - np.bincount(cell, slopes)[cell]
            effects[: self.n_train] = others / (sizes[seen] - np.bincount(cell, curvature)[cell])
        edges = bin_edges(effects[: self.n_train : self.n_train // 2000 + 1])
        by_level, by_row = (
            np.searchsorted(edges, each, "right").astype(np.uint8) for each in (totals / sizes, effects)
        )
        return by_level, by_row

    def outputs(self, model: Model) -> np.ndarray:
        return model.outputs(self.data, self.bins)

    def fit(
        self, features: Sequence[int], onto: Model | None = None, pairs: Sequence[Pair] = (), rounds: int = MOST_ROUNDS
    ) -> Model:
        """Add a forest to a model. Neither column of a pair gains anything at a root, so some trees are made to try."""
        onto = onto or self.null
        if not len(features):
            return onto
        features = sorted(features)
        x = np.empty((len(features), len(self.data)), np.uint8)
        for place, feature in enumerate(features):
            x[place] = self.bins(feature)
        places = {feature: place for place, feature in enumerate(features)}
        openers = [[places[a], places[b]] for a, b in pairs if a in places and b in places]
        splits, values, gains = self._boost(x, self.outputs(onto), openers, rounds)
        if not len(splits):
            return onto
        level_bins = {feature: self._level_bins[feature] for feature in features if not self.data.ordered[feature]}
        forest = Forest(np.array(features), splits, values, gains)
        return replace(onto, forests=(*onto.forests, forest), level_bins=onto.level_bins | level_bins)

    def _boost(
        self, x: np.ndarray, outputs: np.ndarray, openers: list[list[int]], rounds: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        depth, rate, _ = self.shape
        n_train, n_outputs, random = self.n_train, len(outputs), generator("trees", self.seed)
        n_columns = int(np.clip(len(x) * 0.4, min(len(x), 8), MOST_COLUMNS))
        offered = np.argsort(random.random((rounds, len(x))), axis=1)[:, :n_columns].copy()
        keys = random.integers(2**63, size=rounds, dtype=np.uint64)
        signs = random.choice(np.array([-1, 1], np.float32), (rounds, n_outputs))
        splits = np.full((rounds, depth, 2), -1)
        for turn, tree in enumerate(range(0, rounds, 3) if openers else ()):
            first, second = openers[turn % len(openers)]
            splits[tree, 0] = first, x[first, :n_train].mean()
            offered[tree, :2] = first, second
        values = np.zeros((rounds, n_outputs, 1 << depth), np.float32)
        gains = np.zeros((rounds, len(x)))
        widths = x.max(axis=1).astype(np.int64) + 1
        sums = np.empty((n_columns, BINS << depth), np.float32)
        rows, drawn = np.empty(n_train + 1, np.uint32), np.empty((n_train + 1, 2), np.float32)
        n_wanted = min(ROWS_FOR_SPLITS, int(0.7 * n_train) + 1)
        change = least = 0.0
        n_trees = 0
        for tree in range(rounds):
            gradient, curvature = self.derivatives(outputs)
            slopes, bends = gradient[0, :n_train], curvature[0, :n_train]
            if n_outputs > 1:  # a random mix of the classes chooses the splits (SketchBoost)
                slopes, bends = signs[tree] @ gradient[:, :n_train], curvature[:, :n_train].sum(axis=0)
            used = trees.draw_rows(slopes, bends, n_wanted, keys[tree], rows, drawn)
            own = splits[tree]
            trees.choose_splits(x, widths, offered[tree], rows[:used], drawn, self._ridge, sums, own, gains[tree])
            change += trees.fit_leaves(x, own, gradient, curvature, n_train, self._ridge, rate, values[tree], outputs)
            if change < least or n_train == x.shape[1]:
                least, n_trees = change, tree + 1
            if tree + 1 - n_trees >= PATIENCE:
                break
        return splits[:n_trees], values[:n_trees], gains[:n_trees].sum(axis=0)
