"""How often the interval in `auto`'s evidence holds the score that the returned columns get on new rows."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

import distsel as ds
from benchmarks.quality import print_table
from benchmarks.quality_peers import trees

NEW_ROWS = 50_000
SIZES = (500, 2000, 30_000)


def _table(rng: np.random.Generator, n_rows: int, regression: bool) -> pd.DataFrame:
    """Of 15 columns, from 3 to 6 matter: as a line, a step, a V or a product."""
    x = rng.normal(size=(n_rows, 15))
    effects = [x[:, 0], np.sign(x[:, 1]), 1.5 * np.abs(x[:, 2]) - 1.2, x[:, 3], x[:, 0] * np.sign(x[:, 4]), x[:, 5]]
    signal = sum(rng.uniform(0.2, 1) * effect for effect in effects[: rng.integers(3, 7)])
    latent = signal + rng.logistic(size=n_rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=latent if regression else (latent > 1).astype(int))


def _true_score(train: pd.DataFrame, new: pd.DataFrame, columns: list[str], regression: bool) -> float:
    """LightGBM, kept small enough not to overfit these few rows."""
    if not columns:
        return 0 if regression else 0.5
    leaves = int(np.clip(np.sqrt(len(train)) / 6, 4, 31))
    model = trees(regression, 0).set_params(num_leaves=leaves, learning_rate=0.07).fit(train[columns], train["y"])
    if regression:
        return r2_score(new["y"], model.predict(new[columns]))
    return roc_auc_score(new["y"], model.predict_proba(new[columns])[:, 1])


def trial(n_rows: int, seed: int) -> tuple[float, float, float]:
    """The interval's ends, and the true score."""
    regression = seed % 2 == 1
    frame = _table(np.random.default_rng([n_rows, seed]), n_rows + NEW_ROWS, regression)
    result = ds.select(frame[:n_rows], "y", random_state=seed)
    return *result.evidence["score_interval"], _true_score(frame[:n_rows], frame[n_rows:], result.selected, regression)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--tables", type=int, default=100, help="how many of each size")
    n_tables = parser.parse_args(arguments).tables
    rows = []
    for n_rows in SIZES:
        low, high, true = np.array([trial(n_rows, seed) for seed in range(n_tables)]).T
        counts = ((low <= true) & (true <= high)).sum(), (true < low).sum(), (true > high).sum()
        rows.append([f"{n_rows:,}", *counts, f"{np.mean(high - low):.3f}", f"{np.mean((low + high) / 2 - true):+.4f}"])
    print_table("Coverage", ["rows", "covered", "too high", "too low", "mean width", "mean error"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
