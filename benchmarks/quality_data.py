"""The tables of the quality benchmark, each split into rows that select and rows that score."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
TEST_ROWS = 20_000

Table = tuple[pd.DataFrame, np.ndarray]


@dataclass(frozen=True)
class Case:
    make: Callable[..., Table]  # a generated table takes a generator and a number of rows
    k: int
    rows: int | None = None  # training rows, for a generated table
    regression: bool = False
    mostly_noise: bool = False
    file: str | None = None

    @property
    def available(self) -> bool:
        return self.file is None or (SHARED / self.file).exists()

    def split(self, seed: int) -> tuple[Table, Table]:
        if self.rows:
            x, y = self.make(np.random.default_rng(seed), self.rows + TEST_ROWS)
            train, test = np.split(np.arange(len(y)), [self.rows])
        else:
            x, y = self.make()
            strata = None if self.regression else y
            train, test = train_test_split(np.arange(len(y)), test_size=0.3, random_state=seed, stratify=strata)
        x = x.astype({name: "category" for name in x if not pd.api.types.is_numeric_dtype(x[name])})
        return (x.iloc[train].reset_index(drop=True), y[train]), (x.iloc[test], y[test])


def _real(file: str, target: str, ignored: str, k: int, regression: bool = True) -> Case:
    def read() -> Table:
        frame = pd.read_csv(SHARED / file, na_values=[" "]).drop(columns=ignored)
        y = frame.pop(target)
        return frame, y.to_numpy() if regression else pd.factorize(y)[0]

    return Case(read, k, regression=regression, file=file)


def _bundled(name: str) -> Table:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    return x, y.to_numpy()


def _table(rng: np.random.Generator, x: np.ndarray | pd.DataFrame, y: np.ndarray) -> Table:
    """With the columns shuffled, so that breaking ties by position finds nothing."""
    return pd.DataFrame(x).add_prefix("x").iloc[:, rng.permutation(x.shape[1])], y


def _classes(rng: np.random.Generator, logit: np.ndarray) -> np.ndarray:
    return (logit + rng.logistic(size=len(logit)) > 0).astype(int)


def interactions(rng: np.random.Generator, n: int, width: int = 60) -> Table:
    x = rng.normal(size=(n, width))
    logit = 2 * x[:, 0] * x[:, 1] + 1.5 * np.sign(x[:, 2] * x[:, 3]) + 1.5 * x[:, 4] * (np.abs(x[:, 5]) - 0.8)
    return _table(rng, x, _classes(rng, logit))


def weak(rng: np.random.Generator, n: int) -> Table:
    x = rng.normal(size=(n, 80))
    return _table(rng, x, _classes(rng, x[:, :40] @ np.linspace(0.15, 0.35, 40)))


def rare(rng: np.random.Generator, n: int, width: int = 50) -> Table:
    x = rng.normal(size=(n, width))
    latent = x[:, :5] @ np.linspace(1, 0.5, 5) + np.abs(x[:, 5]) + rng.logistic(size=n)
    return _table(rng, x, (latent > np.quantile(latent, 0.97)).astype(int))


def short(rng: np.random.Generator, n: int) -> Table:
    """Columns come in correlated blocks of five, as the readings of sensors do."""
    x = 0.8 * rng.normal(size=(n, 400)) + 0.6 * np.tile(rng.normal(size=(n, 80)), 5)
    return _table(rng, x, _classes(rng, x[:, :8] @ np.linspace(1.6, 0.6, 8)))


def levels(rng: np.random.Generator, n: int) -> Table:
    x = pd.DataFrame(rng.normal(size=(n, 24)))
    logit = x[0] + 0.7 * x[1] + 0.5 * x[2]
    for at, strength in enumerate([1.2, 0.8, 0, 0, 0, 0]):
        codes = (2000 * rng.random(n) ** 3).astype(int)
        x[f"c{at}"] = np.char.add("v", codes.astype(str))
        logit += strength * rng.normal(size=2000)[codes]
    return _table(rng, x, _classes(rng, logit.to_numpy()))


def gaps(rng: np.random.Generator, n: int) -> Table:
    x, absent = rng.normal(size=(n, 50)), rng.random((n, 50)) < 0.25
    y = absent[:, :4] @ np.array([2, -1.5, 1, 1]) + 0.5 * x[:, 4] + rng.normal(size=n)
    return _table(rng, np.where(absent, np.nan, x), y)


def faint(rng: np.random.Generator, n: int) -> Table:
    """Sensors that each reflect a few of 30 hidden causes, and one row in 16 a failure."""
    causes = rng.normal(size=(n, 30))
    loadings = 0.5 * rng.normal(size=(30, 590)) * (rng.random((30, 590)) < 0.1)
    latent = 0.45 * causes[:, :12].sum(axis=1) + rng.logistic(size=n)
    return _table(rng, causes @ loadings + rng.normal(size=(n, 590)), (latent > np.quantile(latent, 0.936)).astype(int))


def noise(rng: np.random.Generator, n: int) -> Table:
    return _table(rng, rng.normal(size=(n, 40)), rng.integers(2, size=n))


CASES = {
    "telco": _real("telco.csv", "Churn", "customerID", 8, regression=False),
    "ames": _real("ames.csv", "SalePrice", "Id", 15),
    "admission": _real("admission.csv", "Chance of Admit ", "Serial No.", 3),
    "boston": _real("boston.csv", "MEDV", "B", 5),
    "breast_cancer": Case(functools.partial(_bundled, "breast_cancer"), 6),
    "wine": Case(functools.partial(_bundled, "wine"), 4),
    "diabetes": Case(functools.partial(_bundled, "diabetes"), 4, regression=True),
    "digits": Case(functools.partial(_bundled, "digits"), 16),
    "interactions": Case(interactions, 6, 2000, mostly_noise=True),
    "weak": Case(weak, 25, 2000),
    "rare": Case(rare, 6, 5000, mostly_noise=True),
    "short": Case(short, 10, 300, mostly_noise=True),
    "levels": Case(levels, 5, 6000, mostly_noise=True),
    "gaps": Case(gaps, 5, 2000, regression=True, mostly_noise=True),
    "faint": Case(faint, 20, 1100),
    "noise": Case(noise, 5, 1000, mostly_noise=True),
}
TIMED = {"short": CASES["short"], "wide interactions": Case(functools.partial(interactions, width=200), 6, 2000)}
