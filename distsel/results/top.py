"""A selection cut to another size, from the ranking that it holds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd

from ..errors import require
from ..options import is_count
from . import nested
from .record import Record

AnyRecord = TypeVar("AnyRecord", bound=Record)


def _ranking(selection: Record) -> tuple[str, pd.DataFrame]:
    """The label and the details of the last step, which must have ranked the columns."""
    steps = [entry["step"] for entry in selection.facts["steps"]] or [""]
    repeats = steps.count(steps[-1])
    label = f"{steps[-1]} {repeats}" if repeats > 1 else steps[-1]
    details = selection.details.get(label, pd.DataFrame())
    require(
        "rank" in details,
        "This result holds no ranking to cut; select with the recipe 'auto', or with KeepBest as the last step.",
    )
    return label, details


def _by_rank_alone(selection: Record, ranks: pd.Series, k: int) -> pd.DataFrame:
    """A column that has no rank, for want of a score, follows its group."""
    options, table = selection.facts["options"], selection.table
    groups = options.get("feature_groups", {})
    in_play = table.index[table["kept"] | (table["dropped_by"] == selection.facts["steps"][-1]["step"])]
    reasons = {name: f"ranks {rank:,} of {len(ranks):,}" for name, rank in ranks.sort_values().items()}
    for label, members in groups.items():
        reasons |= {name: f"with its group {label}" for name in members if name in in_play and name not in reasons}
    best = nested.best_k(list(reasons), k, options["keep"], groups)
    rows = {
        name: (name in best, f"{reason}, {'among' if name in best else 'outside'} the best {k:,}", None)
        for name, reason in reasons.items()
    }
    return pd.DataFrame.from_dict(rows, "index", columns=["kept", "reason", "replaced_by"])


def _evidence(selection: Record, curve: pd.DataFrame | None, kept: pd.DataFrame) -> dict[str, Any] | None:
    """Only for a set that the curve has scored."""
    if selection.evidence is None or curve is None or "columns" not in curve:
        return None
    scores = [score for score, names in zip(curve["score"], curve["columns"]) if set(names) == set(kept.index)]
    if not scores:
        return None
    unknown = dict.fromkeys(["score_interval", "difference_se", "difference_interval"])
    same = len(kept) == selection.evidence["n_chosen"]
    own = {"score_chosen": scores[0], "n_chosen": len(kept), "n_doubtful": nested.n_doubtful(kept)}
    return selection.evidence if same else selection.evidence | unknown | own


def top(selection: AnyRecord, k: int) -> AnyRecord:
    require(is_count(k), f"k must be a whole number of at least 1, not {k!r}.")
    label, details = _ranking(selection)
    decided = nested.verdicts(details, k) if "needed" in details else _by_rank_alone(selection, details["rank"], k)
    *earlier, last = selection.facts["steps"]
    table = selection.table.copy()
    judged = decided[~decided.index.isin(selection.facts["options"]["keep"])]
    table.loc[judged.index, judged.columns] = judged
    table.loc[judged.index, "dropped_by"] = [None if kept else last["step"] for kept in judged["kept"]]
    facts = selection.facts | {
        "steps": [*earlier, last | {"after": int(decided["kept"].sum())}],
        "evidence": _evidence(
            selection, selection.details.get(f"{label} curve"), details.filter(decided.index[decided["kept"]], axis=0)
        ),
        "top": k,
    }
    return replace(selection, table=table, facts=facts)
