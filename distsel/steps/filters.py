"""Steps that judge each column by itself, with no need of a target."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from ..stats.column import NUMBERS
from ..stats.ordering import TIE
from .answers import Answers, Description
from .base import Drop, Outcome, Step, percent
from .requests import Request, Statistics

FEWEST_ROWS_FOR_IDENTIFIERS = 50
NEARLY_EVERY_ROW = 0.95
ALL_MISSING = Drop("every value is missing")
KEY_NAME = re.compile(
    r"^(id|key|pk|index|idx|row|serial)$|^(id|pk) | (id|key|pk|no|nr|nbr|num|number)$|\b(uu|gu)id\b"
    r"|^(user|customer|client|account|order|row|item|session|event|transaction)(id|key)$"
)


def named_like_a_key(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(KEY_NAME.search(" ".join(words)))


@dataclass(frozen=True)
class DropIdentifiers(Step):
    """Drop text that is distinct on nearly every row, and such integers if named like a key or dense in their range.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"customer_id": range(100), "age": [30, 40] * 50})
    >>> ds.select(frame, recipe=[ds.DropIdentifiers()]).selected
    ['age']
    """

    def _possible(self, data: Description) -> list[str]:
        if data.n_rows < FEWEST_ROWS_FOR_IDENTIFIERS:
            return []
        return [name for name in data.names if data.fields[name].is_text or pa.types.is_integer(data.fields[name].type)]

    def requests(self, data: Description) -> Sequence[Request]:
        possible = self._possible(data)
        numbers = [name for name in possible if data.target and data.kind(name) in NUMBERS]
        return [Statistics(["distinct", "moments"], possible), Statistics("dependence", numbers)]

    def decide(self, answers: Answers) -> Outcome:
        data, dropped = answers.data, {}
        for column in answers.statistics.loc[self._possible(data)].itertuples():
            name = column.Index
            if column.n_distinct < NEARLY_EVERY_ROW * data.n_rows:
                continue
            distinct = f"{column.n_distinct:,.0f} distinct values in {data.n_rows:,} rows"
            if data.kind(name) == "categorical":
                dropped[name] = Drop(f"an identifier: {distinct}")
                continue
            if named_like_a_key(name):
                dropped[name] = Drop(f"an identifier: named like a key, with {distinct}")
            elif 2 * column.n_distinct >= column.max - column.min + 1:
                dropped[name] = Drop(f"an identifier: a counter, with {distinct}")
            if name in dropped and data.target and column.dependence_p < 0.001 and column.dependence_effect > 0.002:
                answers.warn(
                    f"The identifier {name!r} predicts the target, so rows may be ordered by time or by "
                    "outcome. If it follows time, name it in time=; if it is a real measurement, name it in keep=."
                )
        return Outcome(dropped)


@dataclass(frozen=True)
class DropMissing(Step):
    """Drop columns whose share of missing values is above `max_rate`.

    Parameters
    ----------
    max_rate : float, default 0.5

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"age": [30, 40, None], "fax": [None, None, 1]})
    >>> ds.select(frame, recipe=[ds.DropMissing(0.5)]).selected
    ['age']
    """

    max_rate: float = 0.5

    def __post_init__(self) -> None:
        self.require_range("max_rate", 0, 1)

    def decide(self, answers: Answers) -> Outcome:
        rates = answers.statistics["missing_rate"]
        reason = f"of values are missing, above the limit of {percent(self.max_rate)}"
        above = rates[rates > self.max_rate * (1 + 1e-12)]  # sums of weights are rounded
        return Outcome({name: Drop(f"{percent(rate)} {reason}") for name, rate in above.items()})


@dataclass(frozen=True)
class DropConstant(Step):
    """Drop columns whose commonest value fills at least `share` of the rows. Missing counts as a value.

    Parameters
    ----------
    share : float, default 1.0

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"age": [30, 40, 50, 60], "city": ["Oslo", "Oslo", "Oslo", "Rome"]})
    >>> ds.select(frame, recipe=[ds.DropConstant(0.75)]).selected
    ['age']
    """

    share: float = 1.0

    def __post_init__(self) -> None:
        self.require_range("share", 0, 1)

    def requests(self, data: Description) -> Sequence[Request]:
        return [Statistics("moments" if self.share == 1 else ["moments", "distinct"])]

    def decide(self, answers: Answers) -> Outcome:
        dropped = {}
        for column in answers.statistics.filter(["missing_rate", "is_constant", "top_share"]).itertuples():
            if column.missing_rate == 1:
                dropped[column.Index] = ALL_MISSING
            elif column.is_constant and not column.missing_rate:
                dropped[column.Index] = Drop("constant: the same value on every row")
            elif self.share < 1 and column.top_share >= self.share:
                dropped[column.Index] = Drop(f"nearly constant: one value fills {percent(column.top_share)} of rows")
        return Outcome(dropped)


@dataclass(frozen=True)
class DropLowVariance(Step):
    """Drop numeric and boolean columns whose variance is at or below `threshold`.

    Parameters
    ----------
    threshold : float, default 0.0
        A variance, divided by n.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"age": [30, 40, 50], "rate": [0.1, 0.2, 0.1]})
    >>> ds.select(frame, recipe=[ds.DropLowVariance(0.01)]).selected
    ['age']
    """

    threshold: float = 0.0

    def __post_init__(self) -> None:
        self.require_range("threshold", 0, math.inf)

    def requests(self, data: Description) -> Sequence[Request]:
        return [Statistics("moments", data.numbers)]

    def decide(self, answers: Answers) -> Outcome:
        dropped = {}
        table = answers.statistics.filter(["missing_rate", "is_constant", "variance"])
        for column in table.loc[answers.data.numbers].itertuples():
            if column.missing_rate == 1:
                dropped[column.Index] = ALL_MISSING
            elif column.is_constant or (self.threshold and column.variance <= self.threshold * (1 + TIE)):
                dropped[column.Index] = Drop(f"variance {column.variance:.3g} is at or below {self.threshold:g}")
        return Outcome(dropped)


def duplicates(data: Description, fingerprints: pd.Series) -> dict[str, str]:
    """For each column that equals one before it, the first such column."""
    first: dict[tuple[str, str], str] = {}
    copies = {}
    for name, fingerprint in fingerprints.items():
        field = data.fields[name]
        # 1 and "1" differ, as do a day and the number that stores it
        family = str(field.type) if field.kind == "datetime" else str(field.kind in NUMBERS)
        if (original := first.setdefault((family, fingerprint), name)) != name:
            copies[name] = original
    return copies


@dataclass(frozen=True)
class DropDuplicates(Step):
    """Drop columns that equal an earlier one on every row. Equal numbers match in any type.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"age": [30, 40], "years": [30.0, 40.0]})
    >>> ds.select(frame, recipe=[ds.DropDuplicates()]).selected
    ['age']
    """

    def requests(self, data: Description) -> Sequence[Request]:
        return [Statistics("fingerprint")]

    def decide(self, answers: Answers) -> Outcome:
        kept_first = sorted(answers.names, key=lambda name: name not in answers.keep)
        copies = duplicates(answers.data, answers.statistics["fingerprint"].loc[kept_first])
        return Outcome({name: Drop(f"an exact copy of {original}", original) for name, original in copies.items()})


@dataclass(frozen=True)
class DropDates(Step):
    """Drop raw dates and times, whose future values a model has never seen.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"age": [30, 40], "joined": pd.to_datetime(["2026-01-05", "2026-03-01"])})
    >>> ds.select(frame, recipe=[ds.DropDates()]).selected
    ['age']
    """

    def decide(self, answers: Answers) -> Outcome:
        drop = Drop("a raw date, whose future values a model has never seen; DateParts() can derive columns from it")
        return Outcome({name: drop for name in answers.names if answers.data.kind(name) == "datetime"})
