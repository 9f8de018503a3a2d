"""A selection on one screen: warnings, the outcome, what stayed, and what went and why."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from rich.console import Console, ConsoleOptions
from rich.text import Text

from . import wording
from .record import Record
from .terminal import aligned, text, wrapped

SCREEN_LINES = 28  # the command adds two
MOST_ROWS, FEWEST_ROWS = 14, 3


def _opening(selection: Record) -> Iterator[Text]:
    yield from (text(f"Warning: {warning}", "yellow") for warning in selection.warnings)
    if selection.warnings:
        yield Text()
    yield Text.assemble(text(wording.headline(selection), "bold"), text(f" ({wording.setting(selection)})", "dim"))
    if verdict := wording.verdict(selection):
        yield text(verdict.claim)
        yield text(verdict.basis, "dim")


def _kept(console: Console, width: int, kept: pd.DataFrame, most: int) -> Iterator[Text]:
    if not len(kept):
        return
    scores = [name for name in ("auc", "mse", "mi") if name in kept]
    rows = kept[[*scores, "reason"]].head(most).itertuples()
    yield Text()
    yield from aligned(console, width, ["kept", *scores, "why"], rows, numeric=scores)
    if len(kept) > most:
        rest = text(f"and {len(kept) - most:,} more: {', '.join(kept.index[most : most + width])}", "dim")
        rest.truncate(width, overflow="ellipsis")
        yield rest


def _dropped(console: Console, width: int, groups: dict[str, pd.DataFrame], most: int) -> Iterator[Text]:
    if not groups:
        return
    # Every step gets one example, and as many more as all can have.
    sizes = [len(group) for group in groups.values()]
    each = max((n for n in range(1, most + 1) if sum(min(n, size) for size in sizes) <= most), default=1)
    rows = [
        ("" if at else step, "" if at else len(group), name, reason)
        for step, group in groups.items()
        for at, (name, reason) in enumerate(group["reason"].head(each).items())
    ]
    yield Text()
    yield from aligned(console, width, ["dropped by", "count", "such as", "why"], rows, numeric=["count"])


@dataclass(frozen=True)
class Summary:
    """Lists as many columns as fit the screen. Warnings are never cut."""

    selection: Record

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        width = options.max_width
        opening = [line for paragraph in _opening(self.selection) for line in wrapped(console, width, paragraph)]
        kept, groups = wording.kept(self.selection), wording.dropped(self.selection)
        for most in range(MOST_ROWS, FEWEST_ROWS - 1, -1):
            lines = [*opening, *_kept(console, width, kept, most), *_dropped(console, width, groups, most - 2)]
            if len(lines) <= SCREEN_LINES:
                break
        yield Text("\n").join(lines)


def as_text(selection: Record) -> str:
    written = io.StringIO()
    Console(file=written, width=110, force_terminal=False, force_jupyter=False).print(Summary(selection))
    return written.getvalue().rstrip()
