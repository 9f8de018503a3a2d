"""One elimination by boosted trees, and how a size is chosen from several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..stats.serialising import Serialisable
from . import screening
from .boosting import Binned, Trees, outcome_scores
from .sample import Examples, weights_at
from .scoring import Scorer, auc_of
from .search import standard_error

HALVE_ABOVE = 40
WIDE = 400
RELATED_Z = 2.5
FEWEST_TO_TELL = 100  # with fewer rows of a class, one of them can move the AUC by over 0.005
FEWEST_TO_QUARTER = 20  # columns; among fewer, caution on scarce rows costs little
TOLERANCE = 0.002  # of AUC or R²


def sizes_from(n_features: int, smallest: int) -> list[int]:
    """Half go in each round, and then a fifth. A wide table first comes down to a quarter or less."""
    sizes = [n_features]
    while (size := sizes[-1]) > smallest:
        halved = size > max(HALVE_ABOVE, 3 * smallest)
        kept = min(size // 4, 4 * WIDE) if size > WIDE else size // 2 if halved else size * 4 // 5
        sizes.append(max(kept, smallest))
    return sizes


@dataclass(frozen=True)
class Path(Serialisable):
    """What one set of training rows gave. Its subsets follow the sizes; with `k`, two baselines of the last follow."""

    subsets: list[np.ndarray]
    scores: np.ndarray  # subsets × test sets
    association: np.ndarray  # the same shape: the correlation of predictions with the target
    gains: np.ndarray  # each feature's share of the gain in the last fit that had it
    last_size: np.ndarray  # the smallest size that each feature reached
    n_related: int  # the features that are clearly related to the target by themselves

    def on(self, test: int) -> Path:
        return replace(self, scores=self.scores[:, [test]], association=self.association[:, [test]])


@dataclass(frozen=True)
class Eliminator:
    n_classes: int  # 0 for a numeric target
    scorer: Scorer
    seed: int
    forced: Sequence[int]

    def _sides(self, data: Binned, train: np.ndarray, tests: Sequence[np.ndarray]) -> tuple[list[Examples], np.ndarray]:
        """The training rows and then each test set, and the outcomes of the training rows."""
        outcomes = outcome_scores(data.y[train], self.n_classes, weights_at(data.weight, train))
        tables = zip(data.split(train, tests, outcomes), (train, *tests))
        return [Examples(table, data.y[rows], weights_at(data.weight, rows)) for table, rows in tables], outcomes

    def _trial(self, sides: Sequence[Examples], subset: np.ndarray) -> tuple[np.ndarray, list[float], list[float]]:
        train, *tests = _projected(sides, subset)
        model = Trees(self.n_classes, self.seed).fit(*train)
        scores = [self.scorer(model, *test) for test in tests]
        if self.n_classes and self.scorer.scoring is None:
            return model.gains_, scores, [2 * auc - 1 for auc in scores]
        return model.gains_, scores, [_agreement(model, *test) for test in tests]

    def association(self, data: Binned, train: np.ndarray, test: np.ndarray, subset: np.ndarray) -> float:
        """NaN if the test rows hold none of the classes of the training rows."""
        seen, held_out = _projected(self._sides(data, train, [test])[0], subset)
        return _agreement(Trees(self.n_classes, self.seed).fit(*seen), *held_out)

    def _top(self, order: Sequence[int] | np.ndarray, size: int) -> np.ndarray:
        return np.sort(np.array(list(dict.fromkeys([*self.forced, *order]))[:size], int))

    def path(
        self,
        data: Binned,
        features: np.ndarray,
        train: np.ndarray,
        tests: Sequence[np.ndarray],
        sizes: Sequence[int],
        with_baselines: bool,
        all_rows: np.ndarray | None = None,
    ) -> Path:
        """Everything that ranks is computed on `train` alone, apart from `all_rows`: the dataset's z-scores."""
        sides, outcomes = self._sides(data, train, tests)
        seen = sides[0].x
        alone, paired, gains, last_size = np.zeros((4, len(data.bins)))
        alone[features] = screening.alone(seen[features], outcomes) if all_rows is None else all_rows
        if len(features) > 8:
            paired[features] = screening.in_pairs(seen[features], outcomes)

        subset, subsets, results = features, [], []
        for size, following in zip(sizes, [*sizes[1:], 0]):
            gain, *result = self._trial(sides, subset)
            gains[subset], last_size[subset] = gain / (gain.sum() or 1), size
            subsets.append(subset)
            results.append(result)
            by_gain = subset[np.lexsort((-alone[subset], -gain))]
            subset = self._top([*_protected(subset, alone, paired, following, len(features)), *by_gain], following)
        if with_baselines:
            k, by_itself = sizes[-1], features[np.argsort(-alone[features], kind="stable")]
            additive = screening.additive_order(seen, outcomes, by_itself[: max(WIDE, 2 * k)], k)
            for order in ([*additive, *by_itself], by_itself):
                subsets.append(self._top(order, k))
                results.append(list(self._trial(sides, subsets[-1])[1:]) if tests else results[-1])
        scores, association = np.array(results).transpose(1, 0, 2)
        return Path(subsets, scores, association, gains, last_size, int((alone > RELATED_Z).sum()))


def _projected(sides: Sequence[Examples], subset: np.ndarray) -> list[Examples]:
    return [side._replace(x=side.x[subset]) for side in sides]


def _protected(subset: np.ndarray, alone: np.ndarray, paired: np.ndarray, size: int, n_features: int) -> list[int]:
    """Features that skip a cut on the strength of a hint, while there is room for the trees' own choices too."""
    singles = (alone > screening.beyond_chance(n_features) - 0.8, alone, size // 2 if size >= 20 else 0)
    pairs = (paired > 0, paired, size // 3 if size >= 12 else 0)
    return [
        feature
        for clear, strength, room in (singles, pairs)
        for feature in sorted(subset[clear[subset]], key=lambda each: -strength[each])[:room]
    ]


def _agreement(model: Trees, x: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> float:
    if model.n_classes:
        return 2 * auc_of(y, model.predict_proba(x), model.classes_, weight) - 1
    ranks = [outcome_scores(values, 0)[0] for values in (model.predict(x), y)]
    covariance = np.cov(ranks, aweights=weight, ddof=0)
    return float(covariance[0, 1] / max(math.sqrt(covariance[0, 0] * covariance[1, 1]), 1e-12))


def smallest_without_loss(sizes: Sequence[int], scores: np.ndarray, unit: float, n_related: int, n_rarer: int) -> int:
    """The position in `sizes` of the smallest set that the scores (sizes × folds) show to lose nothing.

    That is: close to the best size, and no worse than all columns even after allowing for the noise of the
    comparison. Where the rows are too few to show that of any size, keep three times the size that looks
    best, and no fewer than the `n_related` columns that are clearly related to the target. Caution stops
    at a quarter of the columns if the rest look like noise, both by themselves and on the curve.
    `n_rarer` counts the test rows of the second commonest class, or all of them for a numeric target.
    """
    gain = scores - scores[0]
    mean, tolerance = gain.mean(axis=1), TOLERANCE * unit
    # A neighbour's vote evens out the luck of one fit, which would otherwise decide a flat stretch.
    steady = np.minimum(mean, (mean + np.append(mean[0], mean[:-1])) / 2)
    errors = standard_error(gain)
    noise = np.sqrt((errors**2 + np.append(errors[0], errors[:-1]) ** 2 + np.append(errors[1:], errors[-1]) ** 2) / 3)
    # Near a perfect score the folds agree because they hold no hard row, yet one such row would cost this much.
    one_row = unit / (2 * max(n_rarer, 1))
    near_best = steady >= steady.max() - tolerance - noise / 2
    shown = np.flatnonzero(near_best & (steady - np.hypot(noise, one_row) >= -tolerance) & (n_rarer >= FEWEST_TO_TELL))
    enough = max(3 * sizes[np.flatnonzero(near_best)[-1]], n_related)
    cautious = max((index for index, size in enumerate(sizes) if size >= enough), default=0)
    quarter = np.flatnonzero(
        (4 * np.array(sizes) <= sizes[0]) & (sizes[0] >= FEWEST_TO_QUARTER or n_rarer >= FEWEST_TO_TELL)
    )
    if len(quarter) and n_related <= sizes[quarter[0]] and (mean + noise)[quarter].max() >= steady.max() - tolerance:
        cautious = max(cautious, int(quarter[0]))
    # Where the scores are precise, one lucky fit of all columns must not keep those that look like noise by themselves.
    precise = (noise <= 2 * tolerance) & (one_row <= tolerance) & (np.array(sizes) >= n_related)
    level = np.flatnonzero(precise & (mean >= steady.max() - tolerance - noise))
    return int(max([cautious, *shown, *level]))


def chance_association(class_rows: np.ndarray) -> float:
    """The standard deviation of `association` on noise, from the test rows by class, or their one count."""
    n = class_rows.sum()
    if len(class_rows) == 1:
        return 1 / math.sqrt(n)
    present = class_rows[(class_rows > 0) & (class_rows < n)]
    variances = (n + 1) / (3 * present * (n - present))
    return math.sqrt(variances.mean() / max(len(present) - 1, 1))
