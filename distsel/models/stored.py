"""The sample as the user's own frame would hold it, for models that read columns themselves."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DistselError
from .learnt import Learnt, levels_of, names_of

Spellings = Mapping[str, tuple[str, str]]  # of false and true, by column of a CSV


def _plain(series: pd.Series) -> pd.Series:
    if series.dtype != "category":
        return series
    return series.astype(object if series.hasnans else series.cat.categories.dtype)


def _in_words(frame: pd.DataFrame, spellings: Spellings) -> pd.DataFrame:
    """With yes and no as the words that pandas would read."""
    worded = frame.copy(deep=False)
    for name, spelling in spellings.items():
        worded[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), spelling)
    return worded


def _frames(
    frame: pd.DataFrame, categories: Collection[str], spellings: Spellings, learnt: Mapping[str, Learnt]
) -> Iterator[pd.DataFrame]:
    """With yes and no as words, and then, where the model has not said which it takes, as booleans."""
    worded = _in_words(frame, spellings)
    columns = {name: series if name in categories else _plain(series) for name, series in worded.items()}
    columns |= {name: levels.conform(worded[name]) for name, levels in learnt.items()}
    yield pd.DataFrame(columns, copy=False)
    if booleans := {name: frame[name] for name in spellings if name not in learnt}:
        yield pd.DataFrame(columns | booleans, copy=False)


def _first_accepted(versions: list[Any], attempt: Callable[[Any], Any]) -> Any:
    """If the model takes none, the first, on which it will fail in its own words."""
    for version in versions if len(versions) > 1 else ():
        with contextlib.suppress(DistselError):
            attempt(version)
            return version
    return versions[0]


def for_fitting(
    frame: pd.DataFrame, categories: Collection[str], spellings: Spellings, attempt: Callable[[Any], Any]
) -> pd.DataFrame:
    """Only `categories`, which the user stored as such, stay pandas categoricals."""
    return _first_accepted(list(_frames(frame, categories, spellings, {})), attempt)


def for_fitted(
    model: Any, frame: pd.DataFrame, categories: Collection[str], spellings: Spellings, attempt: Callable[[Any], Any]
) -> pd.DataFrame | np.ndarray:
    """With the names and levels that the model learnt. One that learnt no names gets an array, if it takes one."""
    names = names_of(model)
    renamed = dict(zip(frame.columns, names or frame.columns))
    frame = frame.rename(columns=renamed)
    spellings = {renamed[name]: spelling for name, spelling in spellings.items()}
    learnt = levels_of(model, _in_words(frame, spellings))
    frames = list(_frames(frame, {renamed[name] for name in categories}, spellings, learnt))
    if names:
        return _first_accepted(frames, attempt)
    arrays = [each.to_numpy() for each in frames]
    # A pipeline that starts with the user's own transformer does not say what it was fitted on.
    return _first_accepted(arrays if hasattr(model, "n_features_in_") else [*arrays, *frames], attempt)
