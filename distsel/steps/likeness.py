"""Which columns resemble each other on the glimpsed rows, for the report and for `diff`. Nothing is read for these."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..engine.study import Study
from ..results.record import strongest_first
from ..stats.sampling import standard_ranks
from .base import by_feature

MAPPED_COLUMNS = 32
MOST_COMPARED = 2000
NEAR_COPY = 0.95


def _ranks(study: Study, names: Sequence[str]) -> pd.Series:
    """An array for each numeric column whose ranks some step asked for."""
    return study.known(study.numbers(names), ["ranks"]).reindex(columns=["_ranks"])["_ranks"].dropna()


def _correlations(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Of the leading columns and their near-copies."""
    table = strongest_first(table)
    kept, replaced = table.index[table["kept"]], table.index[table["replaced_by"].notna()]
    leading = list(dict.fromkeys([*kept[: MAPPED_COLUMNS * 3 // 4], *replaced, *table.index]))
    ranks = _ranks(study, study.numbers(leading)[: 2 * MAPPED_COLUMNS])
    varied = [(name, each) for name, each in ranks.items() if len(np.unique(each[each > 0])) > 1][:MAPPED_COLUMNS]
    return pd.DataFrame(dict(varied) if len(varied) > 1 else {}).corr().round(3).rename_axis("feature")


def _near_copies(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Each dropped column whose ranks follow those of a column that was kept."""
    kept, dropped = (_ranks(study, list(table.index[table["kept"] == side])) for side in (True, False))
    if dropped.empty or not 0 < len(kept) <= MOST_COMPARED:
        return pd.DataFrame()
    r = standard_ranks(np.array(list(dropped))) @ standard_ranks(np.array(list(kept))).T
    best = np.abs(r).argmax(axis=1)
    closest = r[np.arange(len(r)), best].astype(float)
    return by_feature(dropped.index, replaced_by=kept.index[best], r=closest.round(3))[np.abs(closest) > NEAR_COPY]


def likeness_tables(study: Study, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    tables = {"Correlations": _correlations(study, table), "Near copies": _near_copies(study, table)}
    return {name: each for name, each in tables.items() if len(each)}
