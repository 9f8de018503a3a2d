"""What a careful colleague would point out. Each warning names the option that deals with it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from ..data.targets import FEWEST_TO_SCORE, Target
from ..errors import few
from ..stats.metrics.information import entropy
from .answers import Answers, Description
from .base import Outcome, Step
from .filters import named_like_a_key
from .requests import Request, Statistics

FEWEST_ROWS = 200  # below this, near-perfect scores and runs of rows come too easily by chance
FEWEST_GROUPS = 10
ENTITIES = re.compile(
    r"subject|patient|participant|person|user|customer|client|account|household|device|session", re.IGNORECASE
)
MANY_GROUPS = 50
FEW_ROWS_EACH = 50
DECIDES = 0.9  # the correlation of the target between two rows with one value
LEAK_REMEDY = "If that is not known at the time of prediction, name it in exclude= (--exclude)."


def could_show_a_leak(target: Target) -> bool:
    """A few rows of a class are too easily set apart by chance."""
    return target.counts.sum() >= FEWEST_ROWS and target.counts.sum() - target.counts.max() >= FEWEST_TO_SCORE


def warn_of_leak(answers: Answers, names: Sequence[str], sign: str, lead: str = "Likely leak") -> None:
    """Unless a warning names one of them already: that one is then enough to explain the sign."""
    if answers.suspects.isdisjoint(names):
        answers.warn(f"{lead}: {few(names)} {sign}. {LEAK_REMEDY}")
        answers.suspects.update(names)


def _is_named_like_one(name: str) -> bool:
    return named_like_a_key(name) or bool(ENTITIES.fullmatch(name))


def _possible_keys(data: Description) -> list[str]:
    """An excluded key still ties its rows together. Of the excluded columns, only those named like one are read."""
    options = data.options
    if options.queries or options.fold_column:
        return []
    left_out = set(options.exclude).difference(data.unread, options.roles.values())
    names = [*data.names, *(name for name in options.exclude if name in left_out and _is_named_like_one(name))]
    return [name for name in names if data.kind(name) in ("categorical", "numeric")]


def _is_key(data: Description, name: str, column: pd.Series) -> bool:
    """Rows with one value agree on the target, and a number's neighbouring values do not. A name only adds to that."""
    same, n_distinct = column["same_value_r"], column["n_values"]
    is_number = data.kind(name) != "categorical"
    if same < 0.02 or (is_number and column["next_value_r"] > same / 4):
        return False
    if same >= DECIDES:
        fewest = FEWEST_GROUPS if _is_named_like_one(name) else MANY_GROUPS
        return n_distinct >= max(fewest, 3 * len(data.require_target().classes))
    has_few_rows_each = n_distinct * FEW_ROWS_EACH >= data.n_rows
    return n_distinct >= MANY_GROUPS and (
        _is_named_like_one(name) or (has_few_rows_each and (is_number or same >= 0.3))
    )


def _crosses(key: pd.Series, groups: pd.Series, n_rows: int) -> bool:
    """Whether the key spans several groups, and its rows agree well beyond what sharing a group would explain."""
    if not key["n_values"] < groups["n_values"]:
        return False
    sharing_a_group = (n_rows / groups["n_values"] - 1) / (n_rows / key["n_values"] - 1)
    return key["same_value_r"] > 1.5 * sharing_a_group * groups["same_value_r"]


def _warn_of_keys(answers: Answers, every: pd.DataFrame) -> None:
    data, groups = answers.data, answers.data.options.groups
    agreement = every.reindex(_possible_keys(data), columns=["same_value_z"])["same_value_z"]
    for name in agreement.index[agreement > 4]:
        key = every.loc[name]
        if _is_key(data, name, key) and (not groups or _crosses(key, every.loc[groups], data.n_rows)):
            answers.suspects.update([name] if _is_named_like_one(name) else [])  # any other may be a leak too
            instead = f", in place of {groups!r}" if groups else ""
            answers.warn(
                f"{name!r} looks like a repeated key ({key['n_values']:,.0f} values in {data.n_rows:,} rows, and rows "
                "with one value agree on the target). If the model will meet new values of it, held-out scores are "
                f"too high: pass groups={name!r} (--groups){instead}."
            )


def _warn_of_codes(answers: Answers, found: Mapping[str, Sequence[float]]) -> None:
    """The advice names each column, because the same number may be a true value elsewhere."""
    by_codes: dict[tuple[str, ...], list[str]] = {}
    for name, codes in found.items():
        if len(codes):
            by_codes.setdefault(tuple(f"{code:.15g}" if code % 1 == 0 else f"{code:.7g}" for code in codes), []).append(
                name
            )
    for spelt, names in by_codes.items():
        listed = ", ".join(f"{name!r}: [{', '.join(spelt)}]" for name in names[:5])
        flags = " ".join(f"--missing {shlex.quote(f'{name}={code}')}" for name in names[:5] for code in spelt)
        others = ", and likewise for the others" * (len(names) > 5)
        earlier = " Keep the codes that you pass now, each under its column." * bool(answers.data.options.missing)
        answers.warn(
            f"The value {' or '.join(spelt)} in {few(names)} looks like a code for missing. "
            f"If so, pass missing={{{listed}}} ({flags}){others}.{earlier}"
        )


@dataclass(frozen=True)
class Warn(Step):
    """Look for codes that stand for missing, repeated keys and columns that give the target away. Drop nothing.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> frame["tax"] = frame["price"] / 10
    >>> "tax" in ds.select(frame, "price", recipe=[ds.Score(), ds.Warn()]).warnings[0]
    True
    """

    def requests(self, data: Description) -> Sequence[Request]:
        separation = [] if data.require_target().regression else ["auc"]
        keys = _possible_keys(data)
        groups = [data.options.groups] if keys and data.options.groups else []
        return [
            Statistics(["sentinel", "mi", "test", *separation, "ranks"]),  # the report's heat map uses the ranks
            Statistics("agreement", [*keys, *groups]),
        ]

    def decide(self, answers: Answers) -> Outcome:
        table, target = answers.statistics, answers.target
        every = pd.concat([table, answers.others.drop(index=table.index, errors="ignore")])
        _warn_of_codes(answers, {target.name: target.sentinels, **table["sentinels"]})
        if target.counts.sum() < FEWEST_ROWS:
            return Outcome()
        _warn_of_keys(answers, every)
        if not could_show_a_leak(target):
            return Outcome()
        explained = table["mi"] / entropy(target.weights)
        strong = table["effect_size"] >= 0.995 if target.regression else table["auc"] >= 0.985
        if leaks := list(table.index[((explained >= 0.85) | strong) & ~table.index.isin(answers.suspects)]):
            warn_of_leak(answers, leaks, f"alone predict{'s' * (len(leaks) == 1)} the target almost perfectly")
        return Outcome()
