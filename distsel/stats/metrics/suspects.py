"""What a column's values say of it being a repeated key, or of holding a code for missing."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from ..jit import values_of
from ..moments import Moments
from ..states.distribution import Distribution
from ..states.samples import RowSample
from ..states.spread import Spread
from .base import Statistic, register
from .view import ColumnView

NINES = re.compile(r"(-9{2,}|9{3,})(\.9+)?")
MANY_VALUES = 10
FEW_ROWS = 10  # past this many, a value's rows add little to what is known of all values


class Sentinels(NamedTuple):
    sentinels: tuple[float, ...] = ()


def _is_nines(code: float) -> bool:
    return bool(NINES.fullmatch(f"{code:.7g}") or NINES.fullmatch(f"{code:.15g}"))


def _is_code(code: float, n_rows: int, others: np.ndarray) -> bool:
    """`n_rows` hold it, or a code beside it."""
    if not len(others):
        return False
    gap, reach = np.abs(others - code).min(), np.ptp(others)
    is_only_negative = code < 0 <= others.min()
    if _is_nines(code):
        return gap > reach or (is_only_negative and (code != -99 or n_rows >= 3))
    if code in (0, 1) or code % 1 or n_rows < 3 or not reach or not (gap > reach or is_only_negative):
        return False
    if len(np.unique(others)) < MANY_VALUES:
        return gap > MANY_VALUES * reach
    return gap > reach or (is_only_negative and code < -1 and gap > np.ptp(np.quantile(others, [0.25, 0.75])) / 2)


def sentinels_among(sampled: np.ndarray, moments: Moments, dtype: str) -> tuple[float, ...]:
    """Extremes that lie further from the other values than they do from each other.

    Each must be made of nines, or be whole and repeat: one far value is an outlier. Codes come in runs, as -999
    and -998 do, and one at either end must not hide the other.
    """
    extremes = values_of(np.array([moments.low, moments.high]), dtype).tolist()
    if not any(_is_nines(code) or (code % 1 == 0 and code not in (0, 1)) for code in extremes):
        return ()
    sampled = sampled[np.isfinite(sampled)]
    runs = [(sampled == code) | ((np.abs(sampled - code) <= 3) & (abs(code) > 900)) for code in extremes]
    for ends in ([0, 1], [0], [1]):
        others = sampled[~np.any([runs[end] for end in ends], axis=0)]
        if all(_is_code(extremes[end], runs[end].sum(), others) for end in ends):
            codes = {code for end in ends for code in (extremes[end], *sampled[runs[end]].tolist())}
            return tuple(sorted(codes)) if len(codes) <= 8 else ()
    return ()


def _sentinels(column: ColumnView) -> Sentinels:
    moments, sampled = column[Spread].moments, column[RowSample].values
    if column.kind != "numeric" or not moments.n:
        return Sentinels()
    return Sentinels(sentinels_among(sampled, moments, column.dtype))


class Agreement(NamedTuple):
    """Correlations of the target between two rows."""

    n_values: int = 0
    same_value_r: float = math.nan  # the intraclass correlation
    same_value_z: float = math.nan
    next_value_r: float = math.nan  # a measurement's neighbouring values agree as its equal ones do; a key's do not


def _agreement(column: ColumnView) -> Agreement:
    if not column.categorical and (np.modf(column[RowSample].values)[0] > 0).any():  # no key has a fraction
        return Agreement()
    table, sizes = column.ranked, column.ranked.present
    if np.count_nonzero(sizes) < 2:
        return Agreement()
    scores = np.arange(len(sizes)) if column.setting.regression else np.arange(len(sizes)) == sizes.argmax()
    scores = scores - np.average(scores, weights=sizes)
    scores /= np.sqrt(np.average(scores**2, weights=sizes))
    cells = table.cells[: 1 << 20]  # some of the values tell as well as all
    score = scores[cells & ((1 << table.bits) - 1)]
    weight = np.ones(len(cells)) if table.counts is None else table.counts[: len(cells)]
    squared = weight if table.squares is None else table.squares[: len(cells)]
    starts = np.flatnonzero(np.append(True, np.diff(cells >> table.bits) != 0))
    n, n_own, total, own = (
        np.add.reduceat(each, starts) for each in (weight, squared, weight * score, squared * score**2)
    )
    repeats = n**2 > 1.000001 * n_own
    if repeats.sum() < 2 or len(starts) < 3:
        return Agreement()
    products = (total**2 - own)[repeats] / (n**2 - n_own)[repeats]
    say = np.minimum(n**2 / n_own - 1, FEW_ROWS)
    same = np.average(products, weights=say[repeats])
    error = np.linalg.norm(say[repeats] * (products - same)) / say.sum()
    neighbours = np.average((total / n)[1:] * (total / n)[:-1], weights=1 + np.minimum(say[1:], say[:-1]))
    return Agreement(table.n_distinct, same, same / max(error, 1e-9), neighbours)


register(Statistic("sentinel", _sentinels, [Spread, RowSample]))
register(Statistic("agreement", _agreement, [Distribution, RowSample], lambda _: True))
