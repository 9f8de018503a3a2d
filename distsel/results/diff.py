"""What changed between two selections."""

from __future__ import annotations

import pandas as pd

from .record import Record

SCORES = ("auc", "mi", "effect_size", "model_score")  # on scales that two datasets share


def _near_copies(selection: Record) -> set[frozenset[str]]:
    tables = [selection.table, *filter(lambda table: table is not None, [selection.details.get("Near copies")])]
    return {frozenset(pair) for table in tables for pair in table["replaced_by"].dropna().items()}  # type: ignore[index]


def diff(old: Record, new: Record) -> pd.DataFrame:
    """A row for each column that either keeps: its `change`, and its scores before and after.

    `change` is shared, gained or lost; or swapped in or swapped out, where a near-copy took a column's place.

    Parameters
    ----------
    old, new : Selection

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> old, new = (ds.select(frame, "price", recipe=[ds.MRMR(k)]) for k in (1, 2))
    >>> sorted(ds.diff(old, new)["change"].items())
    [('area', 'shared'), ('rooms', 'gained')]
    """
    before, after = old.selected, new.selected
    alike = _near_copies(old) | _near_copies(new)
    change = dict.fromkeys(before, "lost") | {name: "shared" if name in before else "gained" for name in after}
    partner: dict[str, str] = {}
    for lost in [name for name in before if change[name] == "lost"]:
        if gained := next((name for name in after if change[name] == "gained" and {lost, name} in alike), None):
            change |= {lost: "swapped out", gained: "swapped in"}
            partner |= {lost: gained, gained: lost}
    columns = {"change": list(change.values()), "swapped_with": list(map(partner.get, change))}
    table = pd.DataFrame(columns, pd.Index(change, name="feature", dtype=str), dtype=object)
    for score in (score for score in SCORES if score in old.table and score in new.table):
        table[f"{score}_old"], table[f"{score}_new"] = old.table[score], new.table[score]
    return table


def shifts(table: pd.DataFrame) -> pd.DataFrame:
    """How far each score moved."""
    moved = {score: table[f"{score}_new"] - table[f"{score}_old"] for score in SCORES if f"{score}_old" in table}
    return pd.DataFrame(moved, table.index, dtype=float)
