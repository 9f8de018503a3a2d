"""What a fitted model remembers of the frame that it was fitted on: its names, and its columns' levels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import few, require
from .labels import meaning, places_among
from .parts import made_by, parts_of

LEVELS_COMPARED = 1000


class Learnt(NamedTuple):
    levels: pd.Index
    as_category: bool  # the model needs a pandas categorical of exactly these

    def conform(self, series: pd.Series) -> pd.Series:
        """The column in the model's own spelling. To a model that needs a categorical, a new level is a gap."""
        rows, values = pd.factorize(series)
        places = places_among(values, list(self.levels))
        if self.as_category:
            codes = np.array([-1 if place is None else place for place in [*places, None]])
            return pd.Series(pd.Categorical.from_codes(codes[rows], self.levels))
        spelt = [value if place is None else self.levels[place] for value, place in zip(values, places)]
        gap = None if any(level is None for level in self.levels) else np.nan
        conformed = pd.Series(np.array([*spelt, gap], object)[rows], dtype=object)
        return conformed if self.levels.dtype == object else conformed.infer_objects()


def names_of(model: Any) -> list[str] | None:
    names = list(map(str, getattr(model, "feature_names_in_", ())))
    made_up = names == [f"Column_{at}" for at in range(len(names))] and made_by(model, "lightgbm")
    return names if names and not made_up else None


def _unspaced(name: str) -> str:
    """LightGBM turns spaces into underscores, and a CSV's header loses the spaces around it."""
    return re.sub(r"\s", "_", name).strip("_")


def columns_behind(names: Sequence[str], columns: Collection[str]) -> list[str]:
    """The data's column for each of a model's names."""
    alike: dict[str, list[str]] = {}
    for column in set(columns).difference(names):
        alike.setdefault(_unspaced(column), []).append(column)
    found = {name: [name] if name in columns else sorted(alike.get(_unspaced(name), [])) for name in names}
    absent = [name for name, matches in found.items() if not matches]
    require(not absent, f"The model was fitted on {few(absent)}, which the data lacks; pass data with its columns.")
    for name, matches in found.items():
        require(len(matches) == 1, f"The model's column {name!r} could be {few(matches)}; rename one in the data.")
    return [matches[0] for matches in found.values()]


def _split_steps(part: Any) -> tuple[list[Any], list[Any]]:
    """A pipeline's steps that see the values as they were given, and those that may see others."""
    steps = [step for _, step in getattr(part, "steps", ())] or [part]
    for count, step in enumerate(steps, 1):
        if hasattr(step, "transform") and "Imputer" not in type(step).__name__:
            return steps[:count], steps[count:]
    return steps, []


def _encoder_levels(part: Any, names: Sequence[str]) -> Iterator[tuple[str, pd.Index]]:
    """Of scikit-learn's encoders. In a pipeline an imputer often comes first, and hands on no names."""
    categories = getattr(_split_steps(part)[0][-1], "categories_", ())
    if len(categories) == len(names):
        for name, levels in zip(names, categories):
            yield name, pd.Index(levels, dtype=levels.dtype)


def _xgboost_levels(part: Any) -> Iterator[tuple[str, pd.Index]]:
    booster = part.get_booster()
    if "c" in (booster.feature_types or ()) and hasattr(booster, "get_categories"):
        for name, levels in booster.get_categories(export_to_arrow=True).to_arrow() or ():
            if levels is not None:
                yield name, pd.Index(levels.to_pandas())


def _best_alignment(scores: np.ndarray) -> list[int]:
    """A column for each row of `scores`, in rising order, with the highest total."""
    totals = scores.copy()
    for row in range(1, len(totals)):
        totals[row] += np.append(-np.inf, np.maximum.accumulate(totals[row - 1])[:-1])
    columns = [totals.shape[1]]
    for row in totals[::-1]:
        columns.append(int(row[: columns[-1]].argmax()))
    return columns[:0:-1]


def _lightgbm_levels(part: Any, frame: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """LightGBM lists the levels of its pandas categoricals in order, but not which columns they were."""
    lists = part.booster_.pandas_categorical or []
    if not lists or len(lists) > frame.shape[1]:
        return
    declared = part.booster_.params.get("categorical_column", ())  # it leaves out ordered categoricals
    known = [set(map(meaning, levels[:LEVELS_COMPARED])) for levels in lists]
    scores = np.zeros((len(lists), frame.shape[1]))
    for at, (_, series) in enumerate(frame.items()):
        held = set(map(meaning, series.dropna().unique()[:LEVELS_COMPARED]))
        scores[:, at] = [len(held & levels) / max(len(held | levels), 1) for levels in known]
        scores[:, at] += at in declared or series.dtype == "category"
    for at, levels in zip(_best_alignment(scores), lists):
        yield frame.columns[at], pd.Index(levels)


def _own_levels(part: Any, frame: pd.DataFrame) -> dict[str, Learnt]:
    names = names_of(part)
    if not names:
        return {}
    if made_by(part, "xgboost"):
        return {name: Learnt(levels, True) for name, levels in _xgboost_levels(part)}
    if made_by(part, "lightgbm"):
        spaced = {column.replace(" ", "_"): column for column in frame}
        if not spaced.keys() >= set(names):
            return {}
        own = frame[[spaced[name] for name in names]]
        return {name: Learnt(levels, True) for name, levels in _lightgbm_levels(part, own)}
    return {name: Learnt(levels, False) for name, levels in _encoder_levels(part, names)}


def levels_of(model: Any, frame: pd.DataFrame) -> dict[str, Learnt]:
    """By column of the frame, which has the model's names."""
    parts = list(parts_of(model))
    downstream = {id(each) for part in parts for each in parts_of(_split_steps(part)[1])}
    found = {}
    for part in parts:
        for name, learnt in _own_levels(part, frame).items():
            # An earlier step may have given the column other values under the same name.
            if name in frame and (id(part) not in downstream or frame[name].isin(learnt.levels).any()):
                found[name] = learnt
    return found
