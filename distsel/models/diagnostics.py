"""Signs, in the sample, that its rows are not independent draws."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..stats.metrics.classical import Test, anova
from .boosting import outcome_scores
from .sample import Sample

STRETCHES = 10
COLUMNS_COMPARED = 100


def repeated_rows(sample: Sample, seed: int) -> tuple[float, float]:
    """The share of rows that repeat an earlier one, and that share with each column shuffled: what chance gives."""
    frame, rng = sample.frame.iloc[:, :COLUMNS_COMPARED], np.random.default_rng(seed)
    real, shuffled = np.zeros((2, len(frame)), np.uint64)
    for column in [pd.Series(sample.y), *(series for _, series in frame.items())]:
        hashes = pd.util.hash_pandas_object(column, index=False).to_numpy()
        real, shuffled = (
            real * np.uint64(31) + hashes,
            shuffled * np.uint64(31) + np.roll(hashes, rng.integers(len(hashes))),
        )
    return 1 - len(np.unique(real)) / len(real), 1 - len(np.unique(shuffled)) / len(real)


def drift(y: np.ndarray, n_classes: int) -> Test | None:
    """How much the target differs between stretches of the file. None if the rows are simply sorted by it."""
    steps = np.diff(y)
    if (steps >= 0).all() or (steps <= 0).all() or np.count_nonzero(steps) < n_classes:
        return None
    stretch = np.arange(len(y)) * STRETCHES // len(y)
    sizes, tests = np.bincount(stretch), []
    for outcome in outcome_scores(y, n_classes):
        means = np.bincount(stretch, outcome) / sizes
        tests.append(anova(sizes, means, ((outcome - means[stretch]) ** 2).sum()))
    return min(tests, key=lambda test: test.log_p)
