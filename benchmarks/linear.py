"""Scripts that read the table once, into a Gram matrix, and answer from that alone."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.models import MAX_VIF, MRMR_PICKS, kept_table
from benchmarks.scripts import FLOAT32_TOLERANCE, Column, as_correlation, map_arrays, read_target
from benchmarks.workloads import FOLDS, Dataset

PENALTIES = 100


def _grams(data: Dataset, folds: int = 1) -> np.ndarray:
    """For each fold, the products of the numeric columns, the price and a column of ones.

    They are taken in float32, a file at a time, about the first file's means, which also fill the gaps.
    """
    matrix = np.ones((len(data.numeric) + 2, data.rows // len(data.files)), np.float32)
    slots = dict(zip(data.numeric, matrix))
    origins: dict[str, float] = {}

    def fill(name: str, array: pa.ChunkedArray) -> None:
        origins[name] = Column(name, array).centre(slots[name], origins.get(name))

    grams = np.zeros((folds, len(matrix), len(matrix)))
    for path, price in zip(data.files, np.split(read_target(data, "price"), len(data.files))):
        map_arrays(data, data.numeric, fill, [path])
        matrix[-2] = price
        for gram, part in zip(grams, np.array_split(matrix, folds, axis=1)):
            gram += part @ part.T
    return grams


def _covariance(gram: np.ndarray) -> np.ndarray:
    """From products whose last column is the ones."""
    means = gram[-1, :-1] / gram[-1, -1]
    return gram[:-1, :-1] / gram[-1, -1] - np.outer(means, means)


def _squared_errors(test: np.ndarray, train: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """For each column of slopes, with the training rows' intercept. Both matrices are of x, y and ones."""
    weights = np.vstack([slopes, -np.ones(slopes.shape[1])])
    weights = np.vstack([weights, -train[-1, :-1] @ weights / train[-1, -1]])
    return (weights * (test @ weights)).sum(axis=0) / test[-1, -1]


def correlation(data: Dataset) -> pd.DataFrame:
    r = as_correlation(_covariance(_grams(data)[0])[:-1, :-1])
    table = pd.DataFrame(r, index=data.numeric, columns=data.numeric, copy=False)
    table.attrs["tolerance"] = FLOAT32_TOLERANCE
    return table


def mrmr(data: Dataset) -> pd.DataFrame:
    r = np.abs(as_correlation(_covariance(_grams(data)[0])))
    relevance = r[-1, :-1] ** 2 / (1 - r[-1, :-1] ** 2)
    picks = [relevance.argmax()]
    while len(picks) < MRMR_PICKS:
        merit = relevance / np.maximum(r[picks, :-1].mean(axis=0), 1e-3)
        merit[picks] = -1
        picks.append(merit.argmax())
    return kept_table(data.numeric, [data.numeric[pick] for pick in picks])


def _lasso_path(gram: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import lasso_path

    covariance = _covariance(gram)
    given = {"precompute": covariance[:-1, :-1].copy(), "Xy": covariance[-1, :-1].copy(), "check_input": False}
    # Given a Gram matrix, the solver uses X only for its shape and y only for its norm.
    x, y = np.zeros((1, len(covariance) - 1), order="F"), np.sqrt(covariance[-1, -1:])
    return lasso_path(x, y, alphas=alphas, **given)[1]


def lasso(data: Dataset) -> pd.DataFrame:
    """`LassoCV`'s penalties and solver, on standardised numbers and plain flags."""
    grams = _grams(data, FOLDS)
    spread = np.sqrt(np.diag(_covariance(grams.sum(axis=0))))[:-1]
    scale = np.append(np.where(np.isin(data.numeric, data.flags), 1, spread), [1, 1])
    grams /= np.outer(scale, scale)
    total = grams.sum(axis=0)
    alphas = np.geomspace(1, 1e-3, PENALTIES) * np.abs(_covariance(total)[-1, :-1]).max()
    errors = sum(_squared_errors(test, total - test, _lasso_path(total - test, alphas)) for test in grams)
    return pd.DataFrame({"coefficient": _lasso_path(total, alphas[[errors.argmin()]])[:, 0]}, index=data.numeric)


def _dense(data: Dataset, names: list[str]) -> np.ndarray:
    """A row for each column, in float64."""
    return np.hstack([[column.to_numpy() for column in pq.ParquetFile(path).read(names)] for path in data.files])


def sequential(k: int, data: Dataset) -> pd.DataFrame:
    """Forward, by the mean held-out R². Each pick is swept out of the matrices, so no system is solved."""
    rows = _dense(data, [*data.features, "price", "fold"])
    fold = rows[-1].copy()
    rows[-1] = 1
    test = np.array([part @ part.T for part in (rows.compress(fold == each, axis=1) for each in range(FOLDS))])
    train = test.sum(axis=0) - test
    spread = np.array([_covariance(gram)[-1, -1] * gram[-1, -1] for gram in test])
    left = list(range(len(data.features)))
    pick = -1  # the intercept
    for _ in range(k):
        # Replace every column by what is left of it after the pick, as fitted on the training rows.
        slopes = train[:, pick] / train[:, pick, pick, None]
        for grams in (train, test):
            grams -= slopes[:, :, None] * grams[:, None, pick]
            grams -= grams[:, :, pick, None] * slopes[:, None]
        slopes = train[:, -2, left] / train[:, left, left]
        gains = slopes * (2 * test[:, -2, left] - slopes * test[:, left, left])
        pick = left.pop((gains / spread[:, None]).sum(axis=0).argmax())
    return kept_table(data.features, np.delete(data.features, left).tolist())


def vif_elimination(data: Dataset) -> pd.DataFrame:
    """Invert the correlation matrix, drop the worst column, and invert again."""
    r = np.corrcoef(_dense(data, data.features))
    left = np.arange(len(r))
    factors = np.empty(len(r))
    while True:
        factors[left] = np.diag(np.linalg.inv(r[np.ix_(left, left)]))
        if factors[left].max() <= MAX_VIF:
            return kept_table(data.features, [data.features[index] for index in left]).assign(vif=factors)
        left = np.delete(left, factors[left].argmax())
