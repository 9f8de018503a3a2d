"""Which columns resemble each other on the sampled rows, for the report and for `diff`. Nothing is read for these."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd

from ..results.record import strongest_first
from ..stats.ranks import standard_ranks
from ..steps.base import by_feature
from .passes import Passes, describe

MAPPED_COLUMNS = 32
MOST_COMPARED = 2000
NEAR_COPY = 0.95
Ranks = dict[str, np.ndarray]


def _correlations(ranks: Ranks, table: pd.DataFrame) -> pd.DataFrame:
    """Of the leading columns and their near-copies."""
    table = strongest_first(table)
    kept, replaced = table.index[table["kept"]].tolist(), table.index[table["replaced_by"].notna()].tolist()
    leading = dict.fromkeys([*kept[: MAPPED_COLUMNS * 3 // 4], *replaced, *table.index.tolist()])
    varied = (
        name
        for name in leading
        if name in ranks and np.nanmax(ranks[name], initial=0) > np.nanmin(ranks[name], initial=np.inf)
    )
    mapped = {name: ranks[name] for name in itertools.islice(varied, MAPPED_COLUMNS)}
    return pd.DataFrame(mapped if len(mapped) > 1 else {}).corr().round(3).rename_axis("feature")


def _near_copies(ranks: Ranks, table: pd.DataFrame) -> pd.DataFrame:
    """Each dropped column whose ranks follow those of a column that was kept."""
    is_kept = table["kept"].to_dict()
    kept, dropped = ([name for name in ranks if is_kept[name] == side] for side in (True, False))
    if not dropped or not 0 < len(kept) <= MOST_COMPARED:
        return pd.DataFrame()
    of_dropped, of_kept = (standard_ranks(np.array([ranks[name] for name in side])) for side in (dropped, kept))
    r = of_dropped @ of_kept.T
    best = np.abs(r).argmax(axis=1)
    closest = r[np.arange(len(r)), best].astype(float)
    return by_feature(dropped, replaced_by=[kept[at] for at in best], r=closest.round(3))[np.abs(closest) > NEAR_COPY]


def association_tables(passes: Passes, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Among the numeric columns whose ranks some step asked for."""
    numbers = describe(passes.dataset, table.index.tolist()).numbers
    ranks = passes.table(numbers).get("sampled_ranks", pd.Series()).dropna().to_dict()
    tables = {"Correlations": _correlations(ranks, table), "Near copies": _near_copies(ranks, table)} if ranks else {}
    return {name: each for name, each in tables.items() if len(each)}
