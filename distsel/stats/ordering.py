"""The order of scores, in which rounding decides nothing."""

from __future__ import annotations

import numpy as np

TIE = 1e-9


def best_first(merit: np.ndarray, gaps: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Positions by falling merit, NaN last. Near-equal merits tie, and go to fewer gaps, then to the earlier.

    Differences up to `floor` tie too, for measures in which rounding leaves a little where there is none.
    """
    merit = np.clip(np.nan_to_num(merit.astype(float), nan=-1e300), -1e300, 1e300)
    order = np.argsort(-merit, kind="stable")
    ranked = merit[order]
    apart = -np.diff(ranked) > np.maximum(TIE * np.abs(ranked[1:]), floor)
    return order[np.lexsort((order, gaps[order], np.append(0, np.cumsum(apart))[: len(order)]))]
