"""Steps that judge each column by itself, with no need of a target."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ..data.schema import is_text
from ..engine.dataset import Study
from ..stats.column import NUMBERS
from ..stats.ordering import TIE
from .base import Drop, Outcome, Step, percent

FEWEST_ROWS_FOR_IDENTIFIERS = 50
NEARLY_EVERY_ROW = 0.95
KEY_NAME = re.compile(
    r"^(id|key|pk|index|idx|row|serial)$|^(id|pk) | (id|key|pk|no|nr|num|number)$|\b(uu|gu)id\b"
    r"|^(user|customer|client|account|order|row|item|session|event|transaction)(id|key)$"
)


def named_like_a_key(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(KEY_NAME.search(" ".join(words)))


@dataclass(frozen=True)
class DropIdentifiers(Step):
    """Drop text that is distinct on nearly every row, and such integers if named like a key or dense in their range."""

    def needs(self, study: Study, name: str) -> Collection[str]:
        stored = study.plan.catalog.fields[name].type
        possible = study.n_rows >= FEWEST_ROWS_FOR_IDENTIFIERS and (is_text(stored) or pa.types.is_integer(stored))
        return ("distinct", "moments") if possible else ()

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        dropped = {}
        possible = [name for name in names if self.needs(study, name)]
        for name, column in study.findings(possible, ["distinct", "moments"]).items():
            if column["n_distinct"] < NEARLY_EVERY_ROW * study.n_rows:
                continue
            distinct = f"{column['n_distinct']:,} distinct values in {study.n_rows:,} rows"
            if study.kind(name) == "categorical":
                dropped[name] = Drop(f"an identifier: {distinct}")
            elif named_like_a_key(name):
                dropped[name] = Drop(f"an identifier: named like a key, with {distinct}")
            elif 2 * column["n_distinct"] >= column["max"] - column["min"] + 1:
                dropped[name] = Drop(f"an identifier: a counter, with {distinct}")
        if study.plan.target:
            self._warn_if_predictive(study, study.numbers(list(dropped)))
        return Outcome(dropped)

    def _warn_if_predictive(self, study: Study, names: Sequence[str]) -> None:
        for name, column in study.findings(names, ["dependence"]).items():
            if column["dependence_p"] < 0.001 and column["dependence_effect"] > 0.002:
                study.warn(
                    f"The identifier {name!r} predicts the target, so rows may be ordered by time or by "
                    "outcome. If it follows time, name it in time=; if it is a real measurement, name it in keep=."
                )


@dataclass(frozen=True)
class DropMissing(Step):
    """Drop columns whose share of missing values is above `max_rate`."""

    max_rate: float = 0.5

    def __post_init__(self) -> None:
        self.require_range("max_rate", 0, 1)

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        rates = {name: column["missing_rate"] for name, column in study.findings(names, []).items()}
        reason = f"of values are missing, above the limit of {percent(self.max_rate)}"
        return Outcome(
            {name: Drop(f"{percent(rate)} {reason}") for name, rate in rates.items() if rate > self.max_rate}
        )


@dataclass(frozen=True)
class DropConstant(Step):
    """Drop columns whose commonest value fills at least `share` of the rows. Missing counts as a value."""

    share: float = 1.0

    def __post_init__(self) -> None:
        self.require_range("share", 0, 1)

    def needs(self, study: Study, name: str) -> Collection[str]:
        return ("moments",) if self.share == 1 else ("moments", "distinct")

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        dropped = {}
        for name, column in study.findings(names, self.needs(study, "")).items():
            if column["n_missing"] == study.n_rows:
                dropped[name] = Drop("every value is missing")
            elif column["_one_value"] and not column["n_missing"]:
                dropped[name] = Drop("constant: the same value on every row")
            elif self.share < 1 and column["top_share"] >= self.share:
                dropped[name] = Drop(f"nearly constant: one value fills {percent(column['top_share'])} of rows")
        return Outcome(dropped)


@dataclass(frozen=True)
class DropLowVariance(Step):
    """Drop numeric and boolean columns whose variance is at or below `threshold`."""

    threshold: float = 0.0

    def __post_init__(self) -> None:
        self.require_range("threshold", 0, math.inf)

    def needs(self, study: Study, name: str) -> Collection[str]:
        return ("moments",) if study.kind(name) in NUMBERS else ()

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        dropped = {}
        for name, column in study.findings(study.numbers(names), ["moments"]).items():
            if column["n_missing"] == study.n_rows:
                dropped[name] = Drop("every value is missing")
            elif column["_one_value"] or (self.threshold and column["variance"] <= self.threshold * (1 + TIE)):
                dropped[name] = Drop(f"variance {column['variance']:.3g} is at or below {self.threshold:g}")
        return Outcome(dropped)


def duplicates(study: Study, names: Sequence[str]) -> dict[str, str]:
    """For each column that equals one before it, the first such column."""
    first: dict[tuple[str, str], str] = {}
    copies = {}
    for name, column in study.findings(names, ["content"]).items():
        field = study.plan.catalog.fields[name]
        # 1 and "1" differ, as do a day and the number that stores it
        family = "number" if field.kind in NUMBERS else str(field.type) if field.kind == "datetime" else field.kind
        if (original := first.setdefault((family, column["_content"]), name)) != name:
            copies[name] = original
    return copies


@dataclass(frozen=True)
class DropDuplicates(Step):
    """Drop columns that equal an earlier one on every row. Equal numbers match in any type."""

    def needs(self, study: Study, name: str) -> Collection[str]:
        return ("content",)

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        copies = duplicates(study, sorted(names, key=lambda name: name not in study.options.keep))
        return Outcome({name: Drop(f"an exact copy of {original}", original) for name, original in copies.items()})


@dataclass(frozen=True)
class DropDates(Step):
    """Drop raw dates and times, whose future values a model has never seen."""

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        drop = Drop("a raw date, whose future values a model has never seen; DateParts() can derive columns from it")
        return Outcome({name: drop for name in names if study.kind(name) == "datetime"})
