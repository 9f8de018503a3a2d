"""The verdicts that follow from a nested ranking and a size. A selection and its `top` word them alike."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import pandas as pd


def best_k(ranked: Sequence[str], k: int, keep: Collection[str], groups: Mapping[str, Sequence[str]]) -> set[str]:
    """The columns in `keep`, then the best of the others, up to `k` in all. A group counts as one."""
    group_of = {name: (label,) for label, members in groups.items() for name in members}
    forced = dict.fromkeys(group_of.get(name, name) for name in keep)
    units = set(list(dict.fromkeys([*forced, *(group_of.get(name, name) for name in ranked)]))[: max(k, len(forced))])
    return {name for name in [*keep, *ranked] if group_of.get(name, name) in units}


def n_doubtful(kept: pd.DataFrame) -> int:
    return int((~kept["needed"] & ~kept["helps_with_others"] & ~kept["forced"]).sum())


def _share(gain: float) -> str:
    return f"{100 * gain:.2g}%" if gain < 0.995 else "100%"


def _why_kept(column: pd.Series, k: int | None, kept: pd.Series) -> str:
    if column["needed"] and isinstance(mate := column["mate"], str):
        if not kept[mate]:
            return f"fills the best {k:,}, but helps mainly together with {mate}, which they leave out"
        return f"cuts the loss together with {mate}; its share is {_share(column['importance'])}"
    if column["needed"]:
        return f"cuts the loss by {_share(column['importance'])} beyond what the columns above it do"
    if column["helps_with_others"]:
        return "adds little by itself, but the larger set that holds it was shown to predict better"
    if k:
        return f"fills the best {k:,}, though it is not shown to add to the columns above it"
    return "the rows are too few to show that it can go"


def _why_dropped(column: pd.Series, k: int | None, is_covered: bool) -> str:
    if k and column["needed"]:
        gain = _share(column["importance"])
        return f"outside the best {k:,}: ranks {column['rank']:,}, and would cut the loss by {gain}"
    if is_covered:
        return f"covered by {column['partner']}, with which it overlaps (r = {column['partner_r']:.2f})"
    if k and column["chosen"]:
        return f"outside the best {k:,}: ranks {column['rank']:,}, and adds little to them by itself"
    if column["related"]:
        return "too weak to matter: it shows a link to the target, but adds next to nothing to the kept columns"
    return "unrelated: no sign of a link to the target, alone or beside the kept columns"


def verdicts(ranking: pd.DataFrame, k: int | None) -> pd.DataFrame:
    """`kept`, `reason` and `replaced_by`: for the best `k` or, without it, for the size that was chosen."""
    kept = (ranking["rank"] <= k) | ranking["forced"] if k else ranking["chosen"]
    covered = ~kept & ranking["partner"].isin(ranking.index[kept]) & ~ranking["needed"]
    reasons = []
    for name, column in ranking.to_dict("index").items():
        reason = _why_kept(column, k, kept) if kept[name] else _why_dropped(column, k, covered[name])
        reasons.append(f"with its group {column['group']}: {reason}" if isinstance(column["group"], str) else reason)
    replaced_by = ranking["partner"].astype(object).where(covered, None)
    return pd.DataFrame({"kept": kept, "reason": pd.Series(reasons, ranking.index, object), "replaced_by": replaced_by})
