"""Recipes: the built-in ones, and lists of steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import require, unknown
from ..options import is_count
from ..steps.base import Step
from ..steps.boosted import BoostedTrees
from ..steps.filters import DropConstant, DropDates, DropDuplicates, DropIdentifiers
from ..steps.ranking import KeepBest, KeepSignificant
from ..steps.redundancy import DropCorrelated
from ..steps.scores import Score
from ..steps.warnings import Warn

NEGLIGIBLE_EFFECT = 1e-4  # about r = 0.012
FIRST_STEPS = (DropIdentifiers(), DropConstant(), DropDuplicates(), DropDates(), Score(), Warn())


@dataclass(frozen=True)
class Recipe:
    name: str
    steps: Sequence[Step]

    def record(self) -> dict[str, Any]:
        """The recipe as a saved result describes it."""
        steps = [{"step": step.name, **vars(step)} for step in self.steps]
        return {"name": self.name, "steps": steps}


def _screen(k: int | None) -> list[Step]:
    last = KeepBest("dependence", k=k) if k else KeepSignificant(0.05, min_effect=NEGLIGIBLE_EFFECT)
    return [*FIRST_STEPS, DropCorrelated(0.95), last]


def _auto(k: int | None) -> list[Step]:
    return [*FIRST_STEPS, BoostedTrees(k)]


BUILT_IN = {"auto": _auto, "screen": _screen}


def recipe_of(recipe: Any, k: int | None) -> Recipe:
    require(k is None or is_count(k), f"k must be a whole number of at least 1, not {k!r}.")
    if isinstance(recipe, str):
        if recipe not in BUILT_IN:
            raise unknown("recipe", recipe, [*BUILT_IN, "FILE.toml"])
        return Recipe(recipe, BUILT_IN[recipe](k))
    steps = list(recipe) if isinstance(recipe, list | tuple) else [recipe]
    for step in steps:
        require(
            isinstance(step, Step), f"A recipe is a list of steps such as [ds.DropMissing(0.2)], but it holds {step!r}."
        )
    require(k is None, "k is for the built-in recipes; in your own, give k to a step such as KeepBest.")
    return Recipe("custom", steps)
