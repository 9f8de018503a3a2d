"""What a careful colleague would point out. Each warning names the option that deals with it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ..engine.dataset import Study, as_table
from ..errors import few
from ..stats.metrics.information import entropy
from .base import Outcome, Step
from .filters import NEARLY_EVERY_ROW, named_like_a_key

FEWEST_ROWS = 200  # below this, near-perfect scores and runs of rows come too easily by chance
FEWEST_GROUPS = 10
SIGNS = ("code", "mi", "test", "dependence")
ENTITIES = re.compile(
    r"subject|patient|participant|person|user|customer|client|account|household|device|session", re.IGNORECASE
)
LEAK_REMEDY = "If that is not known at the time of prediction, name it in exclude= (--exclude)."


def warn_of_leak(study: Study, names: Sequence[str], sign: str) -> None:
    study.warn(f"Likely leak: {few(names)} {sign}. {LEAK_REMEDY}", topic="leak")


def _could_be_key(study: Study, name: str) -> bool:
    return study.kind(name) == "categorical" or pa.types.is_integer(study.plan.catalog.fields[name].type)


def _named_like_a_group(name: str) -> bool:
    return named_like_a_key(name) or bool(ENTITIES.fullmatch(name))


@dataclass(frozen=True)
class Warn(Step):
    """Look for codes that stand for missing, repeated keys and columns that give the target away. Drop nothing."""

    def needs(self, study: Study, name: str) -> Collection[str]:
        # the report's heat map uses the ranks
        return [*SIGNS, "ranks", *["distinct"] * _could_be_key(study, name)]

    def apply(self, study: Study, names: Sequence[str]) -> Outcome:
        table = study.statistics(names, SIGNS)
        for code, coded in table.dropna(subset="_code").groupby("_code"):
            study.warn(
                f"The value {code:.0f} in {few(coded.index)} looks like a code for missing. "
                f"If so, pass missing=[{code:.0f}] (--missing {code:.0f})."
            )
        if study.target.counts.sum() >= FEWEST_ROWS:
            explained = table["mi"] / entropy(study.target.counts)
            keys = self._keys(study, names)
            strong = table["effect_size"] >= 0.995 if study.target.regression else False
            if not study.target.regression and "auc" in (scores := as_table(study.known(names, ["auc"]))):
                strong = scores["auc"] >= 0.985
            suspects = table.index[((explained >= 0.85) | strong) & ~table.index.isin(keys)]
            if len(suspects):
                warn_of_leak(
                    study, list(suspects), f"alone predict{'s' * (len(suspects) == 1)} the target almost perfectly"
                )
        return Outcome()

    def _keys(self, study: Study, names: Sequence[str]) -> list[str]:
        """Warn of columns whose values repeat and carry the target. An excluded key still ties its rows together."""
        if study.options.groups or study.options.fold_column:
            return []
        excluded = [name for name in study.options.exclude if _named_like_a_group(name) and name != study.target.name]
        possible = [name for name in [*names, *excluded] if _could_be_key(study, name)]
        keys, fewest = [], max(FEWEST_GROUPS, 3 * len(study.target.classes))
        for key in study.statistics(possible, ["distinct", "dependence", "mi"]).itertuples():
            repeats = fewest <= key.n_distinct < NEARLY_EVERY_ROW * (study.n_rows - key.n_missing)
            tells = key.dependence_p < 1e-4 and key.dependence_effect > 0.01
            decides = key.mi_raw >= 0.99 * entropy(study.target.counts) and key.mi > 0.25 * key.mi_raw
            named, category = _named_like_a_group(key.Index), study.kind(key.Index) == "categorical"
            if repeats and ((named and tells) or ((named or category) and decides)):
                keys.append(key.Index)
                study.warn(
                    f"{key.Index!r} looks like a repeated key ({key.n_distinct:,} values in {study.n_rows:,} rows), so "
                    f"held-out rows are not new and scores may be far too high. Pass groups={key.Index!r} (--groups).",
                    topic="groups",
                )
        return keys
