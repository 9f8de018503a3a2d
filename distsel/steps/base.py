"""What a step is. To add one, write a frozen dataclass that derives from `Step`."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ..engine.dataset import Study
from ..errors import require
from ..options import is_count


class Drop(NamedTuple):
    reason: str
    replaced_by: str | None = None


@dataclass(frozen=True)
class Outcome:
    dropped: dict[str, Drop] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)  # why a column stays, where the step has something to say
    scores: pd.DataFrame | None = None  # columns for the result's table
    details: pd.DataFrame | None = None
    curve: pd.DataFrame | None = None
    added: dict[str, list[str]] = field(default_factory=dict)  # derived columns, by source
    evidence: dict[str, Any] | None = None
    n_rows: int | None = None  # the rows that the step saw, if not all


class Step:
    @property
    def name(self) -> str:
        return type(self).__name__

    def check(self, study: Study) -> None:
        """Refuse, before any long work, a study that this step cannot judge."""

    def needs(self, study: Study, name: str) -> Collection[str]:
        """The statistics of this column that the step will ask for, so that one reading can serve all steps."""
        return ()

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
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


def best_k(study: Study, ranked: Sequence[str], names: Sequence[str], k: int) -> set[str]:
    """The columns that no step may drop, then the best of the others, up to `k` in all."""
    forced = {name for name in names if name in study.options.keep}
    return forced.union([name for name in ranked if name not in forced][: max(k - len(forced), 0)])


def percent(share: float) -> str:
    """A share as a percentage that never rounds to all or none."""
    digits = next((digits for digits in range(7) if 0 < round(100 * share, digits) < 100), 0)
    return f"{round(100 * share, max(digits, 1)):.10g}%"
