"""Which rows fit, which tune and which judge."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stats.sampling import key_of, stratified_folds
from .binned import Binned
from .problem import Problem

FOLDS = 5  # parts below this are folds, or periods in their order
RESERVED = 5  # the latest period, or the validation data
ALWAYS_TRAINS = 6
UNUSED = 7

AMPLE = 10_000  # effective rows, from which a fifth can be spared, and one split tunes well enough
ENOUGH_TO_TUNE = 3000


class Split(NamedTuple):
    train: Binned
    held_out: Binned


def folds_within(problem: Problem, data: Binned) -> np.ndarray:
    """For rows that are all of one part."""
    if data.group is not None and len(np.unique(data.group)) >= FOLDS:
        numbers = np.unique(data.group, return_inverse=True)[1].astype(np.uint64)
        return np.argsort(pd.util.hash_array(np.unique(numbers) ^ key_of("inner", problem.seed)))[numbers] % FOLDS
    strata = problem.loss.strata(data)
    return stratified_folds(
        np.zeros(len(data), np.uint16) if strata is None else strata.astype(np.uint16), FOLDS, problem.seed
    )


def _varies(data: Binned) -> bool:
    return len(data) > 1 and data.y.min() < data.y.max()


def held_out_splits(problem: Problem, data: Binned, most: int = FOLDS) -> list[Split]:
    """Each part against the others or, in time, against those before it; the last part first."""
    for in_time, parts in ((problem.in_time, data.part), (False, None)):
        parts = folds_within(problem, data) if parts is None else parts
        splits: list[Split] = []
        for part in np.unique(parts[parts < FOLDS])[::-1]:
            trains = parts < part if in_time else parts != part
            split = Split(data.take(np.flatnonzero(trains)), data.take(np.flatnonzero(parts == part)))
            if _varies(split.train) and len(splits) < most:
                splits.append(split)
        if splits:
            return splits
    return []


def tuning_splits(problem: Problem, data: Binned) -> list[Split]:
    """As few as hold out enough rows."""
    return held_out_splits(problem, data, math.ceil(FOLDS * ENOUGH_TO_TUNE / max(problem.effective_rows(data), 1) / 2))


def reserved_part(problem: Problem, data: Binned) -> int | None:
    """None if rows are too scarce for some to be kept out of the choice."""
    if (data.part == RESERVED).any():
        return RESERVED
    if problem.effective_rows(data) < AMPLE:
        return None
    last = int(data.part[data.part < FOLDS].max(initial=0))
    return last if _varies(data.take(np.flatnonzero(data.part != last))) else None


def last_period(problem: Problem, data: Binned) -> int:
    """The part in which a column must still help; -1 if the rows are not in time."""
    return int(data.part[data.part < FOLDS].max(initial=0)) if problem.in_time else -1
