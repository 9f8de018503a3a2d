"""A selection on one screen: what stayed, and what went and why."""

from __future__ import annotations

import io
from collections.abc import Iterator

import pandas as pd
from rich.console import Console, Group, RenderableType

from .selection import Selection, strongest_first
from .terminal import grid, text

KEPT_SHOWN = 12
DROPPED_SHOWN = 10


def headline(selection: Selection) -> str:
    aim = f" for {selection.target}" if selection.target else ""
    return f"Kept {len(selection.selected):,} of {len(selection.table):,} columns{aim}"


def setting(selection: Selection) -> str:
    facts = selection.facts
    parts = [
        f"{facts['n_rows']:,} rows",
        selection.task,
        selection.positive is not None and f"positive class {selection.positive}",
        f"recipe {facts['recipe']['name']}",
        not selection.exact and "rank statistics from bins",
    ]
    return ", ".join(filter(None, parts))  # type: ignore[arg-type]


def _kept(table: pd.DataFrame) -> Iterator[RenderableType]:
    kept = strongest_first(table[table["kept"]])
    scores = [name for name in ("auc", "mse", "mi") if name in kept]
    if len(kept):
        rows = kept[[*scores, "reason"]].head(KEPT_SHOWN).itertuples()
        yield grid(["kept", *scores, "why"], rows, [False, *[True] * len(scores), False])
    if len(kept) > KEPT_SHOWN:
        rest = list(kept.index[KEPT_SHOWN:])
        yield text(f"and {len(rest):,} more: {', '.join(rest[:6])}{', ...' if len(rest) > 6 else ''}", "dim")


def _dropped(selection: Selection) -> RenderableType:
    table = selection.table
    steps = dict.fromkeys(["Unsupported", *(entry["step"] for entry in selection.facts["steps"])])
    groups = {step: group for step in steps if len(group := table[table["dropped_by"] == step])}
    rows = [
        (step if first else "", len(group) if first else "", name, reason)
        for step, group in groups.items()
        for first, name, reason in zip(
            [True, False, False], group.index, group["reason"][: max(1, DROPPED_SHOWN // len(groups))]
        )
    ]
    return grid(["dropped by", "count", "such as", "why"], rows, [False, True, False, False])


def summary(selection: Selection) -> Group:
    parts: list[RenderableType] = [text(f"Warning: {warning}", "yellow") for warning in selection.warnings]
    parts += [""] if parts else []
    parts += [text(headline(selection), "bold"), text(setting(selection), "dim"), "", *_kept(selection.table)]
    if not selection.table["kept"].all():
        parts += ["", _dropped(selection)]
    return Group(*parts)


def as_text(selection: Selection) -> str:
    written = io.StringIO()
    Console(file=written, width=110, force_terminal=False, force_jupyter=False).print(summary(selection))
    return "\n".join(line.rstrip() for line in written.getvalue().splitlines())
