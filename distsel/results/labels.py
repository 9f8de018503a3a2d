"""Shortens names to fit, and keeps them apart."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence


def _em(character: str) -> float:
    if character in "MWmw@%" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.72 if character.isupper() else 0.58


def ems(text: str) -> float:
    """A generous estimate of the text's width in a sans-serif font."""
    return sum(map(_em, text))


def _cut(name: str, at: int, room: float, width: Callable[[str], float]) -> str:
    """As much as fits of the name's start, and of its part from `at`."""
    for length in range(min(len(name), 2 * int(room)), 1, -1):
        head = min(length // 2, at)
        start = min(at, len(name) - (length - head))
        end = start + length - head
        short = name[:head] + "…" * (start > head) + name[start:end] + "…" * (end < len(name))
        if width(short) <= room:
            return short
    return "…"


def shortened(names: Sequence[str], room: float, width: Callable[[str], float]) -> list[str]:
    """A long name loses its middle, unless that is where it differs from another."""
    plain = {name: name if width(name) <= room else _cut(name, len(name), room, width) for name in names}
    labels = []
    for name in names:
        alike = [other for other, short in plain.items() if short == plain[name]]
        differs = next((at for at, each in enumerate(zip(*alike)) if len(set(each)) > 1), len(name))
        labels.append(_cut(name, max(differs - 1, 0), room, width) if len(alike) > 1 else plain[name])
    return labels
