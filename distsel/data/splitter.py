"""A scikit-learn splitter's folds, as a column of the frame."""

from __future__ import annotations

import itertools
import warnings
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from ..errors import DistselError, require
from ..options import MOST_FOLDS, Options, SplitterFolds
from .naming import match

Split = tuple[np.ndarray, np.ndarray]  # the positions of the training rows, and of the test rows


def _column(frame: nw.DataFrame[Any], name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    labels = {str(label): label for label in frame.columns}
    index = nw.maybe_get_index(frame)
    levels = {} if index is None else {str(level): level for level in index.names if level is not None}
    name = match(name, levels | labels)
    if index is not None and name not in labels:
        values = index.get_level_values(levels[name]).to_numpy()
    else:
        values = frame.get_column(labels[name]).to_numpy()
    if values.dtype.kind in "biuf" and not pd.isna(values).any():
        return values
    return pd.factorize(values, sort=True)[0]  # splitters refuse gaps


def _splits(frame: nw.DataFrame[Any], options: Options) -> list[Split]:
    from sklearn.model_selection import check_cv

    y = _column(frame, options.target)
    groups = _column(frame, options.groups)
    positions = np.arange(len(frame))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")  # the tests of significance use it
            splits = check_cv(options.cv).split(positions[:, None], y, groups)
            return [(positions[train], positions[test]) for train, test in itertools.islice(splits, MOST_FOLDS + 1)]
    except (ValueError, TypeError, IndexError) as error:
        raise DistselError(f"cv could not split the rows: {error}") from None


def _trains_on(train: np.ndarray, expected: np.ndarray) -> bool:
    return np.array_equal(np.sort(train), np.flatnonzero(expected))


def _folds(splits: list[Split], n_rows: int) -> tuple[np.ndarray, bool]:
    """Each row's fold, or NaN, and whether the folds are periods."""
    require(0 < len(splits) <= MOST_FOLDS, f"cv must give from 1 to {MOST_FOLDS} splits; choose another splitter.")
    fold = np.full(n_rows, np.nan)
    for number, (_, test) in enumerate(splits, 1):
        require(
            np.isnan(fold[test]).all(),
            "cv tests a row more than once, and one pass can hold each row out only once; "
            "use a splitter such as KFold, GroupKFold or TimeSeriesSplit.",
        )
        fold[test] = number
    trains = list(enumerate((train for train, _ in splits), 1))
    if len(splits) > 1 and all(_trains_on(train, fold != number) for number, train in trains):
        return fold, False
    fold[splits[0][0]] = 0
    require(
        all(_trains_on(train, fold < number) for number, train in trains),
        "cv must train on all the other rows, or on all the earlier ones; leave out gap and max_train_size.",
    )
    return fold, True


def with_fold_column(data: Any, options: Options) -> tuple[Any, Options]:
    require(
        nw.dependencies.is_into_dataframe(data),
        "A splitter in cv needs a frame in memory; for other data give a number of folds with groups or time, "
        "or the name of a fold column.",
    )
    frame = nw.from_native(data, eager_only=True)
    fold, forward = _folds(_splits(frame, options), len(frame))
    described = repr(options.cv) if hasattr(options.cv, "split") else "given splits"
    folds = SplitterFolds(forward, described)
    column = nw.new_series(folds.column, fold, backend=frame.implementation)
    return frame.with_columns(column).to_native(), replace(options, cv=folds)
