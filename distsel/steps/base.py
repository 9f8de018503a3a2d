"""What a step is."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ..data.derived import Derived
from ..errors import require
from ..options import is_count
from ..results import nested
from .answers import Answers, Description
from .requests import Request


class Drop(NamedTuple):
    """Why a column goes, and which column, if any, says the same.

    Parameters
    ----------
    reason : str
        A phrase that the result's table shows.
    replaced_by : str, optional

    Examples
    --------
    >>> import distsel as ds
    >>> ds.Drop("the same in other units", "celsius").replaced_by
    'celsius'
    """

    reason: str
    replaced_by: str | None = None


@dataclass(frozen=True)
class Outcome:
    """A step's verdicts. A column that it does not drop stays, and so does one that is named in `keep`.

    Attributes
    ----------
    dropped : dict of str to Drop
        A reason alone will do in place of a `Drop`.
    kept : dict of str to str
        Why a column stays, where the step has something to say.
    scores : DataFrame, optional
        Columns for the result's table, indexed by feature.
    details, curve : DataFrame, optional
        Saved in the result's `details`, under the step's name.

    Examples
    --------
    >>> import distsel as ds
    >>> list(ds.Outcome({"fax": ds.Drop("nobody has one")}).dropped)
    ['fax']
    """

    dropped: Mapping[str, Drop | str] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    scores: pd.DataFrame | None = None
    details: pd.DataFrame | None = None
    curve: pd.DataFrame | None = None
    added: dict[str, Derived] = field(default_factory=dict)
    evidence: dict[str, Any] | None = None
    n_rows: int | None = None  # the rows that the step saw, if not all


class Step:
    """The base class of a step of a recipe: it requests statistics, and decides from the answers.

    One reading serves the requests of all the steps, so a step never touches the data itself.

    Examples
    --------
    >>> import dataclasses, distsel as ds, pandas as pd
    >>> @dataclasses.dataclass(frozen=True)
    ... class DropManyValued(ds.Step):
    ...     most: int
    ...
    ...     def requests(self, data):
    ...         return [ds.Statistics("distinct")]
    ...
    ...     def decide(self, answers):
    ...         counts = answers.statistics["n_distinct"]
    ...         return ds.Outcome({name: ds.Drop(f"{n} values") for name, n in counts.items() if n > self.most})
    >>> frame = pd.DataFrame({"size": [1, 2, 3], "open": [0, 1, 1]})
    >>> ds.select(frame, recipe=[DropManyValued(2)]).selected
    ['open']
    """

    @property
    def name(self) -> str:
        return type(self).__name__

    def check(self, data: Description) -> None:
        """Refuse, before any long work, data that this step cannot judge."""

    def requests(self, data: Description) -> Sequence[Request]:
        """What `decide` needs to know. It is asked more than once, as columns come and go."""
        return ()

    def adds_columns(self, data: Description) -> bool:
        """Whether its outcome may derive columns, which a further pass must then read."""
        return False

    def decide(self, answers: Answers) -> Outcome:
        """Judge the columns that are still in play."""
        raise NotImplementedError

    def require_range(self, field: str, low: float, high: float, optional: bool = False) -> None:
        value = getattr(self, field)
        fits = isinstance(value, numbers.Real) and not isinstance(value, bool) and low <= float(value) <= high
        limits = f"from {low:g} to {high:g}" if high < float("inf") else f"of at least {low:g}"
        require(
            fits or (optional and value is None), f"{self.name}'s {field} must be a number {limits}, not {value!r}."
        )

    def require_count(self, field: str, optional: bool = False) -> None:
        value = getattr(self, field)
        message = f"{self.name}'s {field} must be a whole number of at least 1, not {value!r}."
        require(is_count(value) or (optional and value is None), message)

    def require_choice(self, field: str, choices: Collection[Any]) -> None:
        value = getattr(self, field)
        require(value in choices, f"{self.name}'s {field} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def by_feature(names: Sequence[str], **columns: Any) -> pd.DataFrame:
    return pd.DataFrame(columns, pd.Index(names, name="feature", dtype=str))


def best_k(answers: Answers, ranked: Sequence[str], k: int) -> set[str]:
    """The columns that no step may drop, then the best of the others, up to `k` in all."""
    forced = set(answers.keep).intersection(answers.names)
    return nested.best_k(ranked, k, forced, answers.data.options.feature_groups)


def percent(share: float) -> str:
    """A share as a percentage that never rounds to all or none."""
    digits = next((digits for digits in range(7) if 0 < round(100 * share, digits) < 100), 0)
    return f"{round(100 * share, max(digits, 1)):.10g}%"
