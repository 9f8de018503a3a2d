"""The shared keywords as editors, type checkers and `help` see them. `Options` has their meanings and defaults."""

from __future__ import annotations

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal, Protocol, TypedDict, TypeVar

from .options import Options

Call = TypeVar("Call", bound=Callable[..., Any])
Names = str | Iterable[str]


class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any) -> Any: ...


class Keywords(TypedDict, total=False):
    columns: Names | None
    exclude: Names | None
    keep: Names | None
    feature_groups: Mapping[str, Names] | None
    where: Sequence[Any] | None
    missing: Iterable[Any] | Mapping[str, Any] | float | None
    categorical: Names | None
    task: Literal["classification", "regression", "ranking"] | None
    loss: Literal["log", "squared", "huber", "poisson", "tweedie"] | None
    positive: Any
    scoring: str | Callable[..., float] | None
    weights: str | None
    cv: int | str | Splitter | Iterable[tuple[Any, Any]] | None
    groups: str | None
    time: str | None
    validation: Any
    random_state: int | None
    max_rows: int | None
    exact_rows: int | None
    client: Any
    timeout: float | None
    workers: int | None
    memory_limit: int | str | None
    cache: str | os.PathLike[str] | None
    progress: bool | None
    storage_options: Mapping[str, Any] | None
    csv: Mapping[str, Any] | None


def _shared() -> Iterable[tuple[inspect.Parameter, str]]:
    for keyword in fields(Options):
        if annotation := Keywords.__annotations__.get(keyword.name):
            parameter = inspect.Parameter(
                keyword.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=keyword.default,
                annotation=annotation.__forward_arg__,
            )
            yield parameter, keyword.metadata["help"]


def spelt_out(call: Call) -> Call:
    """Put the shared keywords in place of `**options` in a signature, and describe them in its docstring."""
    signature = inspect.signature(call)
    *own, _ = signature.parameters.values()
    shared = dict(_shared())
    call.__signature__ = signature.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
    if call.__doc__:
        entries = [f"{each.name} : {each.annotation}\n{textwrap.indent(text, '    ')}" for each, text in shared.items()]
        section = "\n".join(["Other Parameters", "----------------", *entries])
        call.__doc__ = inspect.cleandoc(call.__doc__).replace("\nExamples\n", f"\n{section}\n\nExamples\n", 1)
    return call
