"""The boosted trees behind `auto`, and the binned table that they are fitted on."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .sample import Sample, as_numbers, standard_deviation

BINS = 62
FEW_LEVELS = 32
SMOOTHING = 10
CROSS_FITS = 5
LEVEL_GAIN = 1.5


def _bins(values: np.ndarray) -> np.ndarray:
    """Quantile bins from 1, with 0 for gaps. Edges that ties leave over are spread among the rarer values."""
    gaps = np.isnan(values)
    ordered = np.sort(values[~gaps])
    edges = distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
    if len(distinct) > BINS:
        spread = [each[np.arange(BINS) * len(each) // BINS] for each in (ordered, distinct)]
        edges = np.unique(spread[0])
        edges = np.union1d(edges, spread[1][:: -(-BINS // max(BINS - len(edges), 1))])
    return np.where(gaps, 0, np.searchsorted(edges, values, side="right")).astype(np.uint8)


def _within_classes(y: np.ndarray, n_classes: int, weight: np.ndarray | None) -> np.ndarray | None:
    """Weights with a mean of 1 in each class, so that a rare one stays lifted. None if they are then all 1."""
    if weight is None:
        return None
    means = (np.bincount(y, weight) / np.maximum(np.bincount(y), 1))[y] if n_classes else weight.mean()
    relative = weight / means
    return None if np.allclose(relative, 1) else relative


def outcome_scores(y: np.ndarray, n_classes: int, weight: np.ndarray | None = None) -> np.ndarray:
    """The target as centred rows of unit variance: its ranks, the positive class, or each of the commonest classes.

    Each value is multiplied by its weight, so that plain sums of them are weighted.
    """
    if n_classes:
        rows = y == (np.array([1]) if n_classes == 2 else np.argsort(-np.bincount(y), kind="stable")[:8])[:, None]
    else:
        rows = pd.Series(y).rank().to_numpy()[None]
    relative = _within_classes(y, n_classes, weight)
    centred = rows - np.average(rows, axis=1, weights=relative, keepdims=True)
    if relative is not None:
        centred *= relative
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)


def _level_means(codes: np.ndarray, outcomes: np.ndarray, train: np.ndarray) -> np.ndarray:
    """A category as its levels' mean outcome on the training rows.

    With many levels a training row gets the mean of other rows only, or trees would read its own target there.
    """
    n_levels, seen = codes.max() + 1, codes[train]
    sizes = np.bincount(seen, minlength=n_levels)
    sums = np.array([np.bincount(seen, row, n_levels) for row in outcomes])
    outcome = np.linalg.eigh((sums / (sizes + 1)) @ sums.T)[1][:, -1] @ outcomes
    totals = np.bincount(seen, outcome, n_levels)
    means = (totals / (sizes + SMOOTHING))[codes]
    if n_levels > FEW_LEVELS:
        cell = seen * CROSS_FITS + np.random.default_rng(0).integers(CROSS_FITS, size=len(train))
        means[train] = (totals[seen] - np.bincount(cell, outcome)[cell]) / (
            sizes[seen] - np.bincount(cell)[cell] + SMOOTHING
        )
    return means


@dataclass(frozen=True)
class Binned:
    """The sample, binned once for every round. Categories wait for a set of training rows."""

    bins: np.ndarray  # features × rows
    levels: dict[int, np.ndarray]
    y: np.ndarray
    fold: np.ndarray
    weight: np.ndarray | None

    @staticmethod
    def of(sample: Sample) -> Binned:
        bins, levels = np.zeros(sample.frame.shape[::-1], np.uint8), {}
        for feature, (_, series) in enumerate(sample.frame.items()):
            if series.dtype == "category":
                levels[feature] = series.cat.codes.to_numpy(np.int32) + 1
            else:
                bins[feature] = _bins(as_numbers(series))
        return Binned(bins, levels, sample.y, sample.fold, sample.weight)

    def split(self, train: np.ndarray, tests: Sequence[np.ndarray], outcomes: np.ndarray) -> list[np.ndarray]:
        """The bins of the training rows and of each test set. `outcomes` are those of the training rows."""
        encoded = {feature: _bins(_level_means(codes, outcomes, train)) for feature, codes in self.levels.items()}
        tables = [self.bins.take(rows, axis=1) for rows in (train, *tests)]
        for table, rows in zip(tables, (train, *tests)):
            for feature, bins in encoded.items():
                table[feature] = bins[rows]
        return tables


@functools.cache
def learner_name() -> str:
    """LightGBM, unless the system lacks the OpenMP library that its wheel relies on."""
    try:
        import lightgbm  # noqa: F401
    except OSError:
        return "scikit-learn"
    return "LightGBM"


def _numbers(bins: np.ndarray) -> np.ndarray:
    """Rows × features, with NaN for gaps."""
    return np.append(np.float32("nan"), np.arange(1, 256, dtype=np.float32)).take(bins).T


def _useful_rounds(gains: Sequence[np.ndarray], rounds: int) -> int:
    """How many rounds to predict with, from each tree's gains. Once gains level off, trees are fitting noise.

    That harms a few columns more than many, which share out the damage, so noise would seem worth keeping.
    """
    by_round = np.array([each.sum() for each in gains])
    if len(by_round) < rounds or len(by_round) % rounds:
        return rounds
    by_round = np.convolve(by_round.reshape(rounds, -1).sum(axis=1), np.ones(3) / 3, "valid")
    above = np.flatnonzero(by_round > LEVEL_GAIN * np.median(by_round[-rounds // 4 :]))
    return int(np.clip(above[-1] + 3, rounds // 4, rounds)) if len(above) else rounds


class Shape(NamedTuple):
    outputs: int  # trees in each round
    rounds: int
    rate: float
    leaves: int
    leaf_rows: int
    share: float  # of the features, for each tree

    @staticmethod
    def fitting(n_rows: int, n_features: int, n_classes: int) -> Shape:
        outputs = n_classes if n_classes > 2 else 1
        rounds, leaves = int(np.clip(150 // outputs, 12, 60)), int(np.clip(np.sqrt(n_rows / outputs) / 3, 4, 31))
        leaf_rows = int(np.clip(n_rows // 15, 1, 20))
        return Shape(outputs, rounds, min(9 / rounds, 0.4), leaves, leaf_rows, 0.5 if n_features > 16 else 1.0)


class Trees(BaseEstimator):
    """Boosted trees on bins, sized to the number of rows. It offers what scikit-learn's scorers ask of a model."""

    def __init__(self, n_classes: int, seed: int) -> None:
        self.n_classes, self.seed = n_classes, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.n_classes else "regressor"
        return tags

    def fit(self, bins: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> Trees:
        """Trees learn from the classes as they were drawn, and their odds are then moved to the weighted shares."""
        n_rows = len(y)
        relative = _within_classes(y, self.n_classes, weight)
        if self.n_classes:
            self.classes_, y = np.unique(y, return_inverse=True)
            self.class_weights_ = None if weight is None else np.bincount(y, weight) / np.bincount(y)
        else:
            self.centre_ = np.average(y, weights=relative)
            self.scale_ = standard_deviation(y, relative) or 1.0
            y = (y - self.centre_) / self.scale_
        shape = Shape.fitting(n_rows, len(bins), len(self.classes_) if self.n_classes else 1)
        fit = self._lightgbm if learner_name() == "LightGBM" else self._scikit_learn
        features, gains = fit(_numbers(bins), y, relative, shape)
        # Splits on noise are many and small, and favour columns with many values, so the usual gain is taken off.
        useful = np.maximum(gains - np.median(gains), 0) + 0.05 * gains if len(gains) else gains
        self.gains_ = np.bincount(features, useful, len(bins)).astype(float)
        return self

    def _lightgbm(
        self, x: np.ndarray, y: np.ndarray, weight: np.ndarray | None, shape: Shape
    ) -> tuple[np.ndarray, np.ndarray]:
        import lightgbm

        settings = {
            "objective": "multiclass" if shape.outputs > 1 else "binary" if self.n_classes else "regression",
            "num_class": shape.outputs,
            "learning_rate": shape.rate,
            "num_leaves": shape.leaves,
            "min_data_in_leaf": shape.leaf_rows,
            "feature_fraction": shape.share,
            "lambda_l2": 5.0,
            "min_data_in_bin": 1,
            "enable_bundle": False,
            "feature_pre_filter": False,
            "bin_construct_sample_cnt": 20_000,
            "force_col_wise": True,
            "deterministic": True,
            "metric": "none",
            "seed": self.seed,
            "num_threads": 1,  # tasks fill the cores, and OpenMP slows to a crawl when it must share one
            "verbose": -1,
        }
        booster = lightgbm.train(
            settings, lightgbm.Dataset(x, y, weight=weight, params=settings), shape.rounds, keep_training_booster=True
        )
        # The model's text is the only quick way to each split's gain.
        features, gains = (
            [np.array(tree.split(), float) for tree in re.findall(rf"^{key}=(.*)$", text, re.MULTILINE)]
            for text in [booster.model_to_string()]
            for key in ("split_feature", "split_gain")
        )
        useful = _useful_rounds(gains, shape.rounds)
        self._outputs: Any = functools.partial(booster.predict, num_iteration=useful, num_threads=1)
        return np.concatenate(features).astype(int), np.concatenate(gains)

    def _scikit_learn(
        self, x: np.ndarray, y: np.ndarray, weight: np.ndarray | None, shape: Shape
    ) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        model = (HistGradientBoostingClassifier if self.n_classes else HistGradientBoostingRegressor)(
            max_iter=shape.rounds,
            learning_rate=shape.rate,
            max_leaf_nodes=shape.leaves,
            min_samples_leaf=shape.leaf_rows,
            max_features=shape.share,
            l2_regularization=5.0,
            early_stopping=False,
            random_state=self.seed,
        ).fit(np.nan_to_num(x), y, sample_weight=weight)
        self._outputs = lambda x: (model.predict_proba if self.n_classes else model.predict)(np.nan_to_num(x))
        by_tree = [tree.nodes[tree.nodes["is_leaf"] == 0] for trees in model._predictors for tree in trees]
        del model._predictors[_useful_rounds([each["gain"] for each in by_tree], shape.rounds) :]
        splits = np.concatenate(by_tree)
        return splits["feature_idx"].astype(int), splits["gain"]

    def predict_proba(self, bins: np.ndarray) -> np.ndarray:
        chances = self._outputs(_numbers(bins))
        if chances.ndim == 1:
            chances = np.column_stack([1 - chances, chances])
        if self.class_weights_ is None:
            return chances
        odds = chances * self.class_weights_
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, bins: np.ndarray) -> np.ndarray:
        if self.n_classes:
            return self.classes_[self.predict_proba(bins).argmax(axis=1)]
        return self._outputs(_numbers(bins)) * self.scale_ + self.centre_
