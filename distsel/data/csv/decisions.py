"""Decides a column's type from all of its runs of cells, or says what is ambiguous."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...errors import few, require
from .cells import Rule, Seen

MOSTLY = 0.9
FEW_WORDS = 10
MANY_NUMBERS = 20


def kind_of(runs: Sequence[Seen]) -> str:
    kinds = {run.kind for run in runs} - {"empty", "dashes"}
    if not kinds:
        return "text" if any(run.kind == "dashes" for run in runs) else "empty"
    return kinds.pop() if len(kinds) == 1 else "text"


def shared_readings(runs: Sequence[Seen]) -> list[str]:
    telling = [run.readings for run in runs if run.readings]
    return [reading for reading in telling[0] if all(reading in others for others in telling)] if telling else []


def check_unambiguous(name: str, runs: Sequence[Seen], rule: Rule) -> None:
    kind, readings = kind_of(runs), shared_readings(runs)
    example = next((run.example for run in runs if run.readings and run.example), "")
    told = any(run.readings for run in runs)
    if kind == "number" and told:
        require(readings, f"Column {name!r} mixes decimal points and decimal commas; write its numbers one way.")
        require(
            len(readings) == 1,
            f"In column {name!r}, {example!r} could have decimals or thousands; say which mark is the decimal one, "
            "as in csv={'decimal': ','} (--csv decimal=,).",
        )
    if kind == "date" and told:
        require(readings, f"Column {name!r} mixes ways of writing dates; write them one way, or exclude it.")
        require(
            len(readings) == 1 or rule.day_first is not None,
            f"In column {name!r}, {example!r} could start with the day or the month; say which, as in "
            "csv={'day_first': True} (--csv day_first=true).",
        )
    words = list(dict.fromkeys(word for run in runs for word in run.words))
    numbers, others = sum(run.n_numbers for run in runs), sum(run.n_words for run in runs)
    measured = max(run.distinct_numbers for run in runs) > MANY_NUMBERS and numbers >= MOSTLY * (numbers + others)
    require(
        not (measured and 0 < len(words) <= FEW_WORDS) or rule.text,
        f"Column {name!r} holds numbers or dates, but also {few(words)}; if that stands for missing, name it in "
        "missing (--missing), and if the column is text, name it in categorical (--categorical).",
    )


def settled(runs: Sequence[Seen], rule: Rule) -> Rule:
    """The rule that the whole column calls for."""
    kind, readings = kind_of(runs), shared_readings(runs)
    conflict = any(run.readings for run in runs) and not readings
    codes = kind == "text" and all(run.only_codes for run in runs) and any(run.kind == "text" for run in runs)
    rule = replace(rule, text=rule.text or kind == "text" or conflict, na_is_level=codes)
    if kind == "number" and readings:
        return replace(rule, decimal=readings[0])
    return replace(rule, day_first=readings[0].startswith("%d")) if kind == "date" and readings else rule


def misread(run: Seen, guess: Rule, rule: Rule, readings: Sequence[str]) -> bool:
    """Whether a run that was read under a guess must be read again under the settled rule."""
    return (
        (rule.text and run.kind not in ("text", "empty"))
        or (run.has_na and guess.na_is_level != rule.na_is_level)
        or bool(run.readings and readings and run.readings[0] != readings[0])
    )


def spelling_of(runs: Sequence[Seen]) -> tuple[str, str] | None:
    """How a boolean column writes false and true, unless that is "false" and "true"."""
    no, yes = (min(filter(None, (run.spelling[side] for run in runs)), default="") for side in (0, 1))
    return (no, yes) if no and yes and yes.lower() != "true" else None
