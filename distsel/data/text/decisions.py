"""Decides each column's type from all of its runs of cells, or says what is in doubt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...errors import few, require
from .cells import READERS, WORDS_KEPT, Rule, Seen

MANY_MEASURES = 20
FEW_CODES = 10
STRAYS = "if those stand for missing, name them in missing (--missing); name text in categorical (--categorical)"
MARK = "say which mark is the decimal one, as in csv={'decimal': ','} (--csv decimal=,)"
ORDER = "say whether the day or the month comes first, as in csv={'day_first': True} (--csv day_first=true)"


def kind_of(runs: Sequence[Seen]) -> str:
    kinds = {run.kind for run in runs} - {"empty"}
    if any(run.has_key for run in runs) and any(run.readings for run in runs):  # floats would round the keys
        return "text"
    typed = kinds - {"dashes"}
    return typed.pop() if len(typed) == 1 else "text" if kinds else "empty"


def readings_of(runs: Sequence[Seen]) -> list[str]:
    """The decimal marks or date formats that fit every run."""
    telling = [run.readings for run in runs if run.readings]
    return [reading for reading in telling[0] if all(reading in others for others in telling)] if telling else []


def are_measures(runs: Sequence[Seen]) -> bool:
    """Whether the values are mostly numbers or dates, and too varied to be levels or mixed codes such as V57."""
    count = max(run.n_measures for run in runs)
    n_words = max(run.n_words for run in runs)
    varied = count > (MANY_MEASURES // 2 if n_words == 1 else MANY_MEASURES)
    varied |= count >= max(5, sum(run.n_cells for run in runs) / 2)
    return varied and n_words <= count and all(run.n_alphanumeric <= FEW_CODES for run in runs)


def _doubt(runs: Sequence[Seen], rule: Rule) -> tuple[str, str] | None:
    """What is wrong with the column, and the remedy."""
    kind = kind_of(runs)
    strays = list(dict.fromkeys(word for run in runs for word in run.strays))
    if strays and (rule.kind in READERS or (rule.kind is None and are_measures(runs))):
        return (
            f"holds {rule.kind + 's' if rule.kind else 'numbers or dates'}, but also {few(strays, WORDS_KEPT)}",
            STRAYS,
        )
    if kind == "text" or not any(run.readings for run in runs):
        return None
    if not (readings := readings_of(runs)):
        return f"mixes ways of writing {kind}s", "write each column one way"
    if len(readings) > 1 and (kind == "number" or rule.day_first is None):
        return f"has {max(run.example for run in runs)!r}, which reads two ways", MARK if kind == "number" else ORDER
    return None


def refuse_doubts(columns: Mapping[str, Sequence[Seen]], rules: Mapping[str, Rule]) -> None:
    """One error for every column in doubt, so that a wide table needs one retry."""
    doubts = {name: doubt for name, runs in columns.items() if (doubt := _doubt(runs, rules[name]))}
    faults = [f"{name!r} {fault}" for name, (fault, _) in doubts.items()]
    remedies = dict.fromkeys(remedy for _, remedy in doubts.values())
    require(not doubts, f"Column {'; column '.join(faults)}; {'; '.join(remedies)}; or exclude what you do not need.")


def settled(runs: Sequence[Seen], guess: Rule) -> Rule:
    """The rule that the whole column calls for."""
    kind, readings = kind_of(runs), readings_of(runs)
    if kind == "text":
        countries = all(run.only_countries for run in runs) and any(run.kind == "text" for run in runs)
        if guess.kind in READERS and all(run.kind != "text" for run in runs):  # nothing but placeholders
            return guess
        return replace(guess, kind="text", na_is_level=countries)
    if kind == "number" and readings:
        return replace(guess, decimal=readings[0])
    return replace(guess, day_first=readings[0].startswith("%d")) if readings else guess


def misread(run: Seen, guess: Rule, rule: Rule, readings: Sequence[str]) -> bool:
    """Whether a run that was read under a guess must be read again under the settled rule."""
    if rule.kind == "text":
        return run.kind not in ("text", "empty") or (run.has_na and guess.na_is_level != rule.na_is_level)
    return bool(run.readings) and run.readings[0] != readings[0]


def spelling_of(runs: Sequence[Seen]) -> tuple[str, str] | None:
    """How a boolean column writes false and true, unless that is "false" and "true"."""
    no, yes = (min((run.spelling[side] for run in runs if run.spelling), default="true") for side in (0, 1))
    return None if yes.lower() == "true" else (no, yes)


def recorded(columns: Mapping[str, Sequence[Seen]]) -> dict[str, Any]:
    """How the columns were read, as a result saves it."""
    readings = {name: reading for name, runs in columns.items() for reading in readings_of(runs)[:1]}
    return {
        "decimal": "," if "," in readings.values() else ".",
        "types": {name: kind_of(runs) for name, runs in columns.items()},
        "na_is_level": [name for name, runs in columns.items() if settled(runs, Rule()).na_is_level],
        "date_formats": {name: reading for name, reading in readings.items() if reading.startswith("%")},
    }
