"""Steps that add columns, which later steps judge and `transform` rebuilds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..data.derived import DATE_PARTS, Derived
from .answers import Answers, Description
from .base import Drop, Outcome, Step
from .requests import Request, Statistics

# LightGBM refuses JSON's punctuation in a name, and XGBoost refuses [, ] and <.
SAFE_MARKS = str.maketrans({"[": "(", "]": ")", "{": "(", "}": ")", "<": "lt", '"': "'"})
UNSAFE_MARKS = re.compile(r"[,:\\\x00-\x1f\x7f]")


def _safe(name: str) -> str:
    return UNSAFE_MARKS.sub("_", name.translate(SAFE_MARKS))


def _as_lightgbm_reads(name: str) -> str:
    return name.replace(" ", "_")


class _Deriver:
    """Adds columns under names that LightGBM and XGBoost accept, and can tell apart."""

    def __init__(self, data: Description) -> None:
        self._options = data.options
        self._taken = {_as_lightgbm_reads(name): data.derived.get(name) for name in data.fields}

    def __call__(self, source: str, suffix: Any, operation: str, levels: Sequence[Any] = ()) -> dict[str, Derived]:
        column = Derived(source, operation, tuple(levels), tuple(self._options.missing_in(source)))
        name = _safe(f"{source}_{suffix}")
        while self._taken.setdefault(_as_lightgbm_reads(name), column) != column:
            name += "_"
        return {name: column}

    def of_levels(self, source: str, levels: Sequence[Any]) -> dict[str, Derived]:
        # A level that needs no change has the first claim to its name.
        by_claim = sorted(levels, key=lambda level: _as_lightgbm_reads(_safe(str(level))) != str(level))
        columns = {level: self(source, level, "in", [level]) for level in by_claim}
        return {name: column for level in levels for name, column in columns[level].items()}


@dataclass(frozen=True)
class MissingIndicators(Step):
    """Add the boolean `NAME_missing` for each column that has both gaps and values.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"age": [30, None]})
    >>> ds.select(frame, recipe=[ds.MissingIndicators()]).selected
    ['age', 'age_missing']
    """

    def adds_columns(self, data: Description) -> bool:
        return True

    def decide(self, answers: Answers) -> Outcome:
        derive = _Deriver(answers.data)
        added: dict[str, Derived] = {}
        for name, rate in answers.statistics["missing_rate"].items():
            if 0 < rate < 1 and name not in answers.data.derived:
                added |= derive(name, "missing", "missing")
        return Outcome(added=added)


@dataclass(frozen=True)
class DateParts(Step):
    """Replace each date with `NAME_year`, `_month`, `_day` and `_weekday` (Monday is 0), and a time with `_hour`.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"at": pd.to_datetime(["2025-01-05", "2026-03-02"]).date})
    >>> ds.select(frame, recipe=[ds.DateParts()]).selected
    ['at_year', 'at_month', 'at_day', 'at_weekday']
    """

    def _dates(self, data: Description) -> list[str]:
        return [name for name in data.names if data.kind(name) == "datetime"]

    def adds_columns(self, data: Description) -> bool:
        return bool(self._dates(data))

    def decide(self, answers: Answers) -> Outcome:
        derive = _Deriver(answers.data)
        dates = self._dates(answers.data)
        added: dict[str, Derived] = {}
        for name in dates:
            stored = answers.data.fields[name].type
            for part in DATE_PARTS:
                has_part = not pa.types.is_date(stored) if part == "hour" else not pa.types.is_time(stored)
                added |= derive(name, part, part) if has_part else {}
        return Outcome(dict.fromkeys(dates, Drop("replaced by its parts")), added=added)


@dataclass(frozen=True)
class OneHot(Step):
    """Replace each category with booleans: `NAME_LEVEL` for up to 100 levels, `NAME_other` and `NAME_missing`.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"city": ["Oslo", "Oslo", "Rome"]})
    >>> ds.select(frame, recipe=[ds.OneHot()]).selected
    ['city_Oslo', 'city_Rome']
    """

    def _categories(self, data: Description) -> list[str]:
        return [name for name in data.names if data.kind(name) == "categorical" and name not in data.options.keep]

    def adds_columns(self, data: Description) -> bool:
        return bool(self._categories(data))

    def requests(self, data: Description) -> Sequence[Request]:
        return [Statistics("levels", self._categories(data))]

    def decide(self, answers: Answers) -> Outcome:
        derive = _Deriver(answers.data)
        added: dict[str, Derived] = {}
        dropped = {}
        for column in answers.statistics.loc[self._categories(answers.data)].itertuples():
            name = column.Index
            whole = pa.types.is_integer(answers.data.fields[name].type)
            levels = sorted(int(level) if whole else level for level in column.level_names)
            flags = derive.of_levels(name, levels)
            if column.has_other_levels:
                flags |= derive(name, "other", "not in", levels)
            if column.n_missing:
                flags |= derive(name, "missing", "missing")
            added |= flags
            dropped[name] = Drop(f"replaced by {len(flags):,} columns, one for each level")
        return Outcome(dropped, added=added)
