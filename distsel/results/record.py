"""What a selection holds. Every view of it reads this, and `Selection` adds the calls that lead to them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..data.derived import Derived
from ..data.inputs import Inputs
from ..data.text.cells import Rule
from ..data.text.parsers import rules_in
from ..options import Options
from .encoding import plain


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    key = next((name for name in ("rank", "dependence_log10_p", "log10_p") if name in table), None)
    return table.sort_values(key, kind="stable") if key else table


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    table: pd.DataFrame  # a row for each candidate: kind, kept, dropped_by, reason, replaced_by and its scores
    details: dict[str, pd.DataFrame]  # each step's own table
    warnings: list[str]
    facts: dict[str, Any]  # the recipe, the input, the options and the counts of rows
    inputs: Inputs = Inputs()  # what `save` must keep clear of; a loaded result knows of none

    def __post_init__(self) -> None:
        # A result is the same before it is saved and after it is loaded.
        object.__setattr__(self, "facts", plain(self.facts))

    @property
    def selected(self) -> list[str]:
        """The columns to keep, in the input's order."""
        return self.table.index[self.table["kept"].to_numpy()].tolist()

    @property
    def target(self) -> str | None:
        return self.facts["target"]

    @property
    def task(self) -> str | None:
        return self.facts["task"]

    @property
    def positive(self) -> Any:
        return self.facts["positive"]

    @property
    def exact(self) -> bool:
        """False if any rank statistic came from bins."""
        return self.facts["exact"]

    @property
    def evidence(self) -> dict[str, Any] | None:
        """From `auto`: `score_all` and `score_chosen`, on rows that took no part in choosing, and more."""
        return self.facts["evidence"]

    @property
    def derived(self) -> dict[str, Derived]:
        """How each derived column is computed."""
        return {name: Derived(**column) for name, column in self.facts["derived"].items()}

    @property
    def rules(self) -> dict[str, Rule]:
        """How the text behind each selected column was read."""
        derived = self.derived
        sources = {derived[name].source if name in derived else name for name in self.selected}
        rules = rules_in(self.facts["input"]["assumed"], Options(missing=self.facts["options"]["missing"]))
        return {name: rule for name, rule in rules.items() if name in sources}
