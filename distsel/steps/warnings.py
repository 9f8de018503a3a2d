"""What a careful colleague would point out. Each warning names the option that deals with it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from ..errors import few
from ..stats.metrics.information import entropy
from .answers import Answers, Description
from .base import Outcome, Step
from .filters import NEARLY_EVERY_ROW, named_like_a_key
from .requests import Request, Statistics

FEWEST_ROWS = 200  # below this, near-perfect scores and runs of rows come too easily by chance
FEWEST_GROUPS = 10
ENTITIES = re.compile(
    r"subject|patient|participant|person|user|customer|client|account|household|device|session", re.IGNORECASE
)
LEAK_REMEDY = "If that is not known at the time of prediction, name it in exclude= (--exclude)."


def warn_of_leak(answers: Answers, names: Sequence[str], sign: str) -> None:
    answers.warn(f"Likely leak: {few(names)} {sign}. {LEAK_REMEDY}", topic="leak")


def _named_like_a_group(name: str) -> bool:
    return named_like_a_key(name) or bool(ENTITIES.fullmatch(name))


def _possible_keys(data: Description) -> list[str]:
    """An excluded key still ties its rows together."""
    options = data.options
    left_out = set(options.exclude).difference(data.unread, options.roles.values())
    excluded = [name for name in options.exclude if name in left_out and _named_like_a_group(name)]
    names = [*data.names, *(() if options.groups or options.fold_column else excluded)]
    return [name for name in names if data.kind(name) == "categorical" or pa.types.is_integer(data.fields[name].type)]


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
        return [
            Statistics(["sentinel", "mi", "test", *separation, "ranks"]),  # the report's heat map uses the ranks
            Statistics(["distinct", "dependence", "mi"], _possible_keys(data)),
        ]

    def decide(self, answers: Answers) -> Outcome:
        table, target = answers.statistics, answers.target
        for code, coded in table["sentinel"].dropna().groupby(table["sentinel"]):
            answers.warn(
                f"The value {code:.0f} in {few(coded.index)} looks like a code for missing. "
                f"If so, pass missing=[{code:.0f}] (--missing {code:.0f})."
            )
        if target.counts.sum() < FEWEST_ROWS:
            return Outcome()
        keys = self._keys(answers)
        explained = table["mi"] / entropy(target.weights)
        strong = table["effect_size"] >= 0.995 if target.regression else table["auc"] >= 0.985
        if suspects := list(table.index[((explained >= 0.85) | strong) & ~table.index.isin(keys)]):
            warn_of_leak(answers, suspects, f"alone predict{'s' * (len(suspects) == 1)} the target almost perfectly")
        return Outcome()

    def _keys(self, answers: Answers) -> list[str]:
        """Warn of columns whose values repeat and carry the target."""
        data, target = answers.data, answers.target
        if data.options.groups or data.options.fold_column:
            return []
        fewest = max(FEWEST_GROUPS, 3 * len(target.classes))
        keys = []
        for name in _possible_keys(data):
            table = answers.statistics if name in answers.statistics.index else answers.others
            n_distinct = table.at[name, "n_distinct"]
            if not fewest <= n_distinct < NEARLY_EVERY_ROW * (data.n_rows - table.at[name, "n_missing"]):
                continue
            key: pd.Series = table.loc[name]
            tells = key["dependence_p"] < 1e-4 and key["dependence_effect"] > 0.01
            decides = key["mi_raw"] >= 0.99 * entropy(target.weights) and key["mi"] > 0.25 * key["mi_raw"]
            named = _named_like_a_group(name)
            if (named and tells) or (decides and (named or data.kind(name) == "categorical")):
                keys.append(name)
                answers.warn(
                    f"{name!r} looks like a repeated key ({n_distinct:,.0f} values in {data.n_rows:,} rows), so "
                    f"held-out rows are not new and scores may be far too high. Pass groups={name!r} (--groups).",
                    topic="groups",
                )
        return keys
