"""Decides which passes a recipe makes, and when. The real run and the dry run both follow this plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..steps.answers import Description
from ..steps.base import Step
from ..steps.requests import ClosePairs, CoMoments, Fits, Request, Search, Statistics

# What the other passes must know of each column before they start.
FOR_PAIRS = ("moments",)
FOR_CO_MOMENTS = ("moments", "median", "levels")
FOR_SEARCH = ("coding",)


@dataclass(frozen=True)
class Scan:
    """One reading that gives every statistic that these steps request of the columns in play."""

    steps: Sequence[Step]


Pass = Scan | ClosePairs | CoMoments | Fits | Search


class Stage(NamedTuple):
    passes: list[Pass]  # made just before the step, on the columns that are then in play
    step: Step


def wanted_statistics(requests: Iterable[Request], data: Description) -> dict[str, set[str]]:
    """By column."""
    wanted: dict[str, set[str]] = defaultdict(lambda: {"counts"})
    for request in [Statistics(), *requests]:
        if isinstance(request, ClosePairs):
            request = Statistics(FOR_PAIRS, data.numbers)
        elif isinstance(request, CoMoments):
            request = Statistics(FOR_CO_MOMENTS)
        elif isinstance(request, Search):
            request = Statistics(FOR_SEARCH)
        if isinstance(request, Statistics):
            for name in data.names if request.columns is None else request.columns:
                wanted[name].update(request.names)
    return dict(wanted)


def _until_columns_are_added(steps: Sequence[Step], data: Description) -> Sequence[Step]:
    last = next((at for at, step in enumerate(steps) if step.adds_columns(data)), len(steps))
    return steps[: last + 1]


def plan(steps: Sequence[Step], data: Description) -> list[Stage]:
    """Columns only go, until a step adds some. Till then, one pass of each kind serves them all."""
    stages = []
    fresh = True
    held: set[CoMoments | Fits] = set()
    derived = False
    for at, step in enumerate(steps):
        passes: list[Pass] = []
        if fresh:
            passes.append(Scan(steps[at:]))
            held = set()
        for request in step.requests(data):
            if isinstance(request, Search) or (isinstance(request, ClosePairs) and (derived or len(data.numbers) > 1)):
                passes.append(request)
            elif isinstance(request, CoMoments) and not any(isinstance(each, CoMoments) for each in held):
                later = (each for own in _until_columns_are_added(steps[at:], data) for each in own.requests(data))
                passes.append(CoMoments(by_fold=CoMoments(by_fold=True) in later))
                held.add(request)
            elif isinstance(request, Fits) and request not in held:
                passes.append(request)
                held = {each for each in held if not isinstance(each, Fits)} | {request}
        stages.append(Stage(passes, step))
        fresh = step.adds_columns(data)
        derived |= fresh
    return stages
