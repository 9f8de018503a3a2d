"""What a careful colleague would point out. Each warning names the option that deals with it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from ..engine.study import Study
from ..errors import few
from ..stats.information import entropy
from .base import Outcome, Step, percent
from .filters import NEARLY_EVERY_ROW, named_like_a_key

if TYPE_CHECKING:
    from ..engine.boosted import Eliminations
    from ..stats.models.nesting import Nesting, Parts, Split

FEWEST_ROWS = 200  # below this, near-perfect scores and runs of rows come too easily by chance
FEWEST_GROUPS = 10
PERFECT = 0.993  # on the scale of 2 × AUC - 1
SIGNS = ("code", "mi", "test", "dependence")
ENTITIES = re.compile(
    r"subject|patient|participant|person|user|customer|client|account|household|device|session", re.IGNORECASE
)
LEAK_REMEDY = "If that is not known at the time of prediction, name it in exclude= (--exclude)."


def _leak(study: Study, names: Sequence[str], sign: str) -> None:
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
            if not study.target.regression and "auc" in (scores := study.known(names, ["auc"])):
                strong = scores["auc"] >= 0.985
            suspects = table.index[((explained >= 0.85) | strong) & ~table.index.isin(keys)]
            if len(suspects):
                _leak(study, list(suspects), f"alone predict{'s' * (len(suspects) == 1)} the target almost perfectly")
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


def _repeats(study: Study, runs: Eliminations) -> None:
    repeated, by_chance = runs.overview.repeated
    if repeated > 0.1 and repeated > 5 * by_chance and not study.options.groups:
        study.warn(
            f"{percent(repeated)} of the sampled rows are repeated rows, so held-out rows are not new and scores "
            "may be too high. Remove the duplicates, or name a column that ties them in groups= (--groups).",
            topic="groups",
        )


def _drift(study: Study, runs: Eliminations, shuffled: float, forward: float, tested: np.ndarray) -> None:
    from ..stats.models.elimination import chance_agreement

    test, inflation = runs.overview.drift, study.plan.setting.inflation
    if test is None or study.options.time or "groups" in study.topics:
        return
    class_rows = np.array([len(tested)]) if study.target.regression else np.bincount(tested)
    noise = chance_agreement(class_rows) * math.sqrt(inflation)
    fails_forward = shuffled - forward > max(0.15, 4 * noise)
    if fails_forward or (test.log_p / inflation < math.log(1e-20) and test.effect_size > 0.17):
        sign = (
            "a model of the first rows does far worse on the last ones"
            if fails_forward
            else "it differs from one stretch to the next"
        )
        study.warn(
            f"The target drifts along the file: {sign}, so shuffled folds may flatter. "
            "If rows are in order of time, name the column of times in time= (--time)."
        )


def _perfect_trio(runs: Eliminations, nesting: Nesting, leading: np.ndarray) -> np.ndarray:
    """Columns that leak only together can rank below honest ones, so the elimination may never try them alone."""
    if len(leading) > 3:
        trios = np.array(list(itertools.combinations(leading, 3)))
        *others, last = nesting.choosing
        values = np.nan_to_num([value for value, _ in runs.agreements([(trio, last) for trio in trios])])
        best = trios[values.argmax()]
        # The best of ten on one fold may be luck, so the other folds must agree.
        if values.max() >= PERFECT:
            again = [value for value, _ in runs.agreements([(best, split) for split in others])]
            if np.mean(again or values.max()) >= PERFECT:
                return best
    return leading[:0]


def after_trees(
    study: Study,
    runs: Eliminations,
    nesting: Nesting,
    details: pd.DataFrame,
    sizes: Sequence[int],
    agreement: np.ndarray,
) -> None:
    """`agreement` is by size, on the scale of 2 × AUC - 1 or of a rank correlation."""
    if nesting.counts.sum() < FEWEST_ROWS:
        return
    _repeats(study, runs)
    ranked, split = np.argsort(details["rank"].to_numpy()), nesting.choosing[-1]
    leading = ranked[: int(np.clip(2 * details["chosen"].sum(), 10, 40))]
    names, gains = list(details.index[ranked]), np.append(details["importance"].to_numpy()[ranked], 0)
    jobs: list[tuple[np.ndarray, Split | Parts]] = [(leading, split), (leading, nesting.own)]
    if len(leading) > 1 and gains[0] > 3.5 * gains[1]:
        jobs.append((leading[1:], split))
    (shuffled, _), (forward, tested), *without = runs.agreements(jobs)
    _drift(study, runs, shuffled, forward, tested)
    if study.topics & {"leak", "groups"}:
        return
    perfect = [size for size, value in zip(sizes, agreement) if size <= 3 and value >= PERFECT]
    promising = any(size <= 6 and value >= 0.9 for size, value in zip(sizes, agreement))
    if perfect:
        _leak(study, names[: min(perfect)], f"predict{'s' * (min(perfect) == 1)} the target almost perfectly")
    elif promising and len(trio := _perfect_trio(runs, nesting, ranked[:5])):
        _leak(study, list(details.index[trio]), "predict the target almost perfectly")
    elif without and shuffled >= 0.8 and 1 - without[0][0] >= max(2.5 * (1 - shuffled), 1.15 - shuffled):
        scale, figures = (
            ("rank correlation", (shuffled, without[0][0]))
            if study.target.regression
            else ("AUC", ((1 + shuffled) / 2, (1 + without[0][0]) / 2))
        )
        _leak(
            study,
            names[:1],
            f"carries the model: without it, the {scale} falls from {figures[0]:.2f} to {figures[1]:.2f}",
        )
