"""Steps that add columns, which later steps judge and `transform` rebuilds."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..data.derived import DATE_PARTS, Derived
from ..engine.dataset import Study
from .base import Drop, Outcome, Step

# LightGBM refuses JSON's punctuation in a name, and XGBoost refuses [, ] and <.
SAFE_MARKS = str.maketrans({"[": "(", "]": ")", "{": "(", "}": ")", "<": "lt", '"': "'"})
UNSAFE_MARKS = re.compile(r"[,:\\\x00-\x1f\x7f]")


def _safe(name: str) -> str:
    return UNSAFE_MARKS.sub("_", name.translate(SAFE_MARKS))


def _as_lightgbm_reads(name: str) -> str:
    return name.replace(" ", "_")


class _Deriver:
    """Adds columns under names that LightGBM and XGBoost accept, and can tell apart."""

    def __init__(self, study: Study) -> None:
        catalog = study.plan.catalog
        self._study = study
        self._taken = {_as_lightgbm_reads(name): catalog.derived.get(name) for name in catalog.fields}

    def __call__(self, source: str, suffix: Any, operation: str, levels: Sequence[Any] = ()) -> str:
        column = Derived(source, operation, tuple(levels), tuple(self._study.options.missing_in(source)))
        name = _safe(f"{source}_{suffix}")
        while self._taken.setdefault(_as_lightgbm_reads(name), column) != column:
            name += "_"
        return self._study.derive(name, column)

    def of_levels(self, source: str, levels: Sequence[Any]) -> list[str]:
        # A level that needs no change has the first claim to its name.
        by_claim = sorted(levels, key=lambda level: _as_lightgbm_reads(_safe(str(level))) != str(level))
        names = {level: self(source, level, "in", [level]) for level in by_claim}
        return [names[level] for level in levels]


@dataclass(frozen=True)
class MissingIndicators(Step):
    """Add the boolean `NAME_missing` for each column that has both gaps and values."""

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        stored = [name for name in names if name not in study.plan.catalog.derived]
        gappy = [name for name in stored if 0 < study.finding(name, "counts")["n_missing"] < study.n_rows]
        derive = _Deriver(study)
        return Outcome(added={name: [derive(name, "missing", "missing")] for name in gappy})


@dataclass(frozen=True)
class DateParts(Step):
    """Replace each date with `NAME_year`, `_month`, `_day` and `_weekday` (Monday is 0), and a time with `_hour`."""

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        derive = _Deriver(study)
        added = {}
        for name in (name for name in names if study.kind(name) == "datetime"):
            stored, parts = study.plan.catalog.fields[name].type, list(DATE_PARTS)
            parts = parts[-1:] if pa.types.is_time(stored) else parts[:-1] if pa.types.is_date(stored) else parts
            added[name] = [derive(name, part, part) for part in parts]
        return Outcome(dict.fromkeys(added, Drop("replaced by its parts")), added=added)


@dataclass(frozen=True)
class OneHot(Step):
    """Replace each category with booleans: `NAME_LEVEL` for up to 100 levels, `NAME_other` and `NAME_missing`."""

    def needs(self, study: Study, name: str) -> Collection[str]:
        return ("levels",)

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        derive = _Deriver(study)
        added = {}
        for name in (name for name in names if study.kind(name) == "categorical" and name not in study.options.keep):
            found, gaps = study.finding(name, "levels")["_levels"], study.finding(name, "counts")["n_missing"]
            whole = pa.types.is_integer(study.plan.catalog.fields[name].type)
            levels = sorted(int(level) if whole else level for level, _, _ in found)
            added[name] = derive.of_levels(name, levels)
            if sum(size for _, _, size in found) + gaps < study.n_rows:
                added[name].append(derive(name, "other", "not in", levels))
            if gaps:
                added[name].append(derive(name, "missing", "missing"))
        dropped = {
            name: Drop(f"replaced by {len(columns):,} columns, one for each level") for name, columns in added.items()
        }
        return Outcome(dropped, added=added)
