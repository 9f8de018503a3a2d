"""Matches the column names that a user typed with those in the data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from ..errors import UnknownNameError, few, require, unknown
from ..options import Options
from .filter import Where

MOST_COLUMNS = 200_000


def check_width(name: str, n_columns: int) -> None:
    require(
        n_columns <= MOST_COLUMNS,
        f"{name} has {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}; split it by columns, "
        "or transpose it if rows and columns are swapped.",
    )


def folded(name: str) -> str:
    return name.strip().casefold()


def match(typed: str, names: Collection[str], what: str = "column") -> str:
    """The name as typed, or else the only one that differs from it in letter case or surrounding spaces."""
    if typed in names:
        return typed
    close = [name for name in names if folded(name) == folded(typed)]
    require(len(close) < 2, f"The {what} {typed!r} could be {few(close)}; type it exactly.")
    if not close:
        raise unknown(what, typed, names)
    return close[0]


def _expanded(typed: Sequence[str], names: Collection[str], roles: Collection[str]) -> list[str]:
    """A name that matches no column is tried as a shell pattern, which passes over the target and the other roles."""
    found = []
    for each in typed:
        try:
            found.append(match(each, names))
        except UnknownNameError:
            if not (matches := [name for name in names if fnmatchcase(name, each)]):
                raise
            found += [name for name in matches if name not in roles]
    return found


def resolved(options: Options, names: Collection[str]) -> Options:
    """The options, with every column named as the data names it."""
    known = dict.fromkeys(names)
    typed = {role: name for role, name in options.roles.items() if getattr(options, role) == name}  # not a splitter's
    changes: dict[str, Any] = {role: match(name, known, f"{role} column") for role, name in typed.items()}
    roles = {*options.roles.values(), *changes.values()}
    changes["feature_groups"] = {label: _expanded(own, known, roles) for label, own in options.feature_groups.items()}
    for label, own in changes["feature_groups"].items():
        require(own, f"{label!r} in feature_groups matches only the target and other columns that are no candidates.")
    for keyword in ("columns", "exclude", "keep", "categorical"):
        if listed := getattr(options, keyword):
            changes[keyword] = _expanded(listed, known, roles)
    if isinstance(options.missing, Mapping):
        changes["missing"] = {
            match(str(name), known, "column (in missing)"): codes for name, codes in options.missing.items()
        }
    if options.where:
        changes["where"] = [
            [(match(each.column, known, "where column"), each.operator, each.value) for each in alternative]
            for alternative in Where.parse(options.where).alternatives
        ]
    return replace(options, **changes)


def columns_to_read(options: Options, names: Collection[str]) -> list[str]:
    """Those of the names that a run with these options can come to read."""
    needed = {*options.roles.values(), *options.keep, *Where.parse(options.where).columns}
    offered = set(names if options.columns is None else options.columns).difference(options.exclude)
    return [name for name in names if name in needed or name in offered]
