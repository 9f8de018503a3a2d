"""The shared keywords as command-line flags."""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import click

from ..errors import require
from ..options import LOSSES, TASKS, Options
from .conditions import conditions_in


def _literal(text: str) -> Any:
    """A number or a boolean where the text spells one exactly."""
    for number in (int, float):
        with contextlib.suppress(ValueError):
            if text.lstrip("-")[:2] in ("0", "0.") or not text.lstrip("-").startswith("0"):
                return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def names_in(texts: Sequence[str]) -> list[str]:
    return [name for row in csv.reader(texts, skipinitialspace=True) for name in row if name]


def _missing(texts: Sequence[str]) -> Any:
    if not any("=" in text for text in texts):
        return list(map(_literal, texts))
    require(all("=" in text for text in texts), "Give every --missing as COLUMN=VALUE, or every one as a VALUE.")
    by_column: dict[str, list[Any]] = {}
    for column, _, value in (text.rpartition("=") for text in texts):
        by_column.setdefault(column, []).append(_literal(value))
    return by_column


def _settings(texts: Sequence[str]) -> dict[str, Any]:
    require(all("=" in text for text in texts), "Give --csv and --storage-options as KEY=VALUE, once for each.")
    pairs = (text.partition("=") for text in texts)
    return {key: {"true": True, "false": False}.get(value.lower(), value) for key, _, value in pairs}


def _groups(texts: Sequence[str]) -> dict[str, list[str]]:
    require(all("=" in text for text in texts), "Give --feature-groups as NAME=A,B, once for each group.")
    groups: dict[str, list[str]] = {}
    for label, _, names in (text.partition("=") for text in texts):
        groups.setdefault(label, []).extend(names_in([names]))
    return groups


# How a keyword is typed: its placeholder, and the reader of a flag that can be repeated. Others take one value.
REPEATED: dict[str, tuple[str, Callable[[Sequence[str]], Any]]] = {
    **dict.fromkeys(["columns", "exclude", "keep", "categorical"], ("A,B", names_in)),
    **dict.fromkeys(["storage_options", "csv"], ("KEY=VALUE", _settings)),
    "where": ("CONDITION", conditions_in),
    "missing": ("VALUE", _missing),
    "feature_groups": ("NAME=A,B", _groups),
}
TYPES = dict.fromkeys(["random_state", "max_rows", "exact_rows", "workers"], click.INT) | {
    "timeout": click.FLOAT,
    "task": click.Choice(TASKS),
    "loss": click.Choice(LOSSES),
    "cv": lambda text: int(text) if text.isdecimal() else text,
}
NOT_FLAGS = ("client", "progress")


def _read_with(reader: Callable[[Sequence[str]], Any]) -> Callable[..., Any]:
    return lambda _context, _flag, texts: reader(texts) if texts else None


storage_flag = click.option(
    "--storage-options",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_read_with(_settings),
    help="Passed to the file system.",
)


log_format_flag = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    expose_value=False,
    help="How to write progress and errors.",
)


def wants_json_logs(arguments: Sequence[str]) -> bool:
    """Read ahead of the parser, whose own errors must be JSON too."""
    return "--log-format=json" in arguments or ("--log-format", "json") in itertools.pairwise(arguments)


def with_defaults(keywords: dict[str, Any]) -> dict[str, Any]:
    """Unlike the library, the command line shows progress, and uses the scheduler that Dask's settings name."""
    import dask

    given = {name: value for name, value in keywords.items() if value is not None}
    address = None if "workers" in given else dask.config.get("scheduler-address", None)
    return {"progress": True, "client": address} | given


def shared_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command a flag for each keyword. One that is not typed arrives as None."""
    flags = []
    for keyword in fields(Options):
        name, default = keyword.name, keyword.default
        meaning = keyword.metadata["help"] + (f" [default: {default}]" if isinstance(default, int) else "")
        if name in REPEATED:
            style = {"multiple": True, "metavar": REPEATED[name][0], "callback": _read_with(REPEATED[name][1])}
        else:
            style = {"type": TYPES.get(name, click.STRING), "metavar": "N|COLUMN" if name == "cv" else None}
        if name not in NOT_FLAGS:
            flags.append(click.option(f"--{name.replace('_', '-')}", help=meaning, **style))  # type: ignore[arg-type]
    flags += [
        click.option(
            "--scheduler", "client", metavar="ADDRESS", help="A Dask scheduler; by default Dask's scheduler-address."
        ),
        click.option("--progress/--no-progress", default=None, help="Show progress on stderr. [default: progress]"),
        log_format_flag,
    ]
    for flag in reversed(flags):
        command = flag(command)
    return command
