"""Would a column help the current model? Sums of the loss's derivatives by bin answer that, and they merge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...stats.jit import kernel
from ...stats.metrics.binning import BINS
from ...stats.serialising import Serialisable
from .binned import Binned
from .boosting import Model
from .losses import Loss

MOST_OUTPUTS = 32  # the commonest classes, for which columns are tested
RIDGE = 2.0  # in units of the gradient's variance
CURVED = 3  # the powers that a smooth curve adds to a line
COLUMNS_AT_ONCE = 256


@kernel
def _add_by_code(codes: np.ndarray, later: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    if values.shape[1] == 3:  # one output, as most targets have: no inner loop
        for i in range(np.uint64(len(codes))):
            code, side = codes[i], later[i]
            sums[code, side, 0] += values[i, 0]
            sums[code, side, 1] += values[i, 1]
            sums[code, side, 2] += values[i, 2]
        return
    for i in range(np.uint64(len(codes))):
        totals, own = sums[codes[i], later[i]], values[i]
        for at in range(len(own)):
            totals[at] += own[at]


def tested_outputs(model: Model) -> np.ndarray:
    return np.sort(np.argsort(-model.start, kind="stable")[:MOST_OUTPUTS])


def derivatives(loss: Loss, model: Model, data: Binned) -> tuple[np.ndarray, np.ndarray]:
    """Weighted, and for the outputs that are tested."""
    both = loss.derivatives(loss.target(data), model.outputs(data), data)
    gradient, curvature = (each[tested_outputs(model)] * data.weight.astype(np.float32) for each in both)
    return gradient, curvature


@dataclass(frozen=True)
class GradientSums(Serialisable):
    """For each feature: codes × (earlier rows, later rows) × (G, H and Σg² of each output)."""

    tables: list[np.ndarray]
    n_rows: int = 0
    weight: float = 0.0

    @staticmethod
    def empty(widths: np.ndarray, model: Model) -> GradientSums:
        return GradientSums([np.zeros((width, 2, 3 * len(tested_outputs(model)))) for width in widths])

    def add(self, loss: Loss, model: Model, data: Binned, later: np.ndarray, features: Sequence[int]) -> GradientSums:
        """The tables of these features are added to in place."""
        gradient, curvature = derivatives(loss, model, data)
        values = np.ascontiguousarray(np.vstack([gradient, curvature, gradient**2]).T)
        for feature in features:
            _add_by_code(data[feature], later.view(np.uint8), values, self.tables[feature])
        return GradientSums(self.tables, self.n_rows + len(data), self.weight + float(data.weight.sum()))

    @staticmethod
    def merge_all(parts: Sequence[GradientSums]) -> GradientSums:
        tables = [np.sum(own, axis=0) for own in zip(*(part.tables for part in parts))]
        return GradientSums(tables, sum(part.n_rows for part in parts), sum(part.weight for part in parts))


@dataclass(frozen=True)
class Terms:
    """For each feature, the step function that best fits what the model leaves, and its score test."""

    tables: list[np.ndarray]  # outputs × codes
    chi2: np.ndarray  # on one scale for all, so that they can be combined
    dof: np.ndarray
    inflation: np.ndarray  # of the chi-square, under chance
    is_chosen: np.ndarray  # whether its shape was chosen from several
    unit: np.ndarray  # the fall in the loss for each unit of chi2
    lasts: np.ndarray  # whether, fitted on the earlier rows, it helps on the later

    def p_values(self, chi2: np.ndarray, features: np.ndarray | slice = slice(None)) -> np.ndarray:
        alone = special.chdtrc(self.dof[features], chi2)
        return alone * (1 + self.is_chosen[features] * (1 - alone) ** 8)  # in the tail, a choice of shapes doubles it


def damped(steps: np.ndarray) -> np.ndarray:
    """Under a log link, Newton's step overshoots where a rate is multiplied many times. This is exact for Poisson."""
    return np.sign(steps) * np.log1p(np.abs(steps))


def _polynomials(slopes: np.ndarray, bends: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The Newton step along a line in the bins' normal scores, and along a curve; each with its degrees of freedom.

    Missing values get a step of their own in both.
    """
    present = bends.sum(axis=1, keepdims=True)
    present[..., 0] = 0
    shares = (np.cumsum(present, axis=2) - present / 2) / (present.sum(axis=2, keepdims=True) + 1e-300)
    shares = shares.clip(1e-6, 1 - 1e-6)
    gaps = np.arange(BINS) == 0
    raw = [np.ones(BINS), gaps, special.ndtri(shares), *((2 * shares - 1) ** (2 + power) for power in range(CURVED))]
    basis: list[np.ndarray] = []
    steps, dof, fits = np.zeros_like(slopes), np.zeros(len(slopes)), []
    for vector in raw:
        vector = vector * np.ones_like(bends)
        before = (bends * vector**2).sum(axis=2, keepdims=True)
        for other in basis:
            vector -= other * (bends * vector * other).sum(axis=2, keepdims=True)
        norm = (bends * vector**2).sum(axis=2, keepdims=True)
        is_new = norm > 1e-10 * before
        basis.append(vector * is_new / np.sqrt(norm + 1e-300))
        if len(basis) > 1:
            steps = steps - basis[-1] * (slopes * basis[-1]).sum(axis=2, keepdims=True)
            dof = dof + is_new.sum(axis=(1, 2))
        fits.append((steps, dof))
    return [fits[2], fits[-1]]


def _best_shapes(sums: np.ndarray, ordered: np.ndarray, in_full: np.ndarray, log_link: bool) -> list[np.ndarray]:
    """The fields of `Terms` but the last, from G, H and Σg², each features × outputs × codes."""
    slopes, bends, squares = np.ascontiguousarray(sums)
    bends = np.maximum(bends, 0)
    totals = bends.sum(axis=2, keepdims=True) + 1e-300
    slopes = slopes - bends * slopes.sum(axis=2, keepdims=True) / totals
    dispersion = squares.sum(axis=(1, 2)) / totals.sum(axis=(1, 2)) + 1e-300

    # Where the gradient varies more in the bins that a step rests on, that variance counts (the sandwich).
    padded = bends + RIDGE * dispersion[:, None, None]
    shrunk = (bends / padded).sum(axis=(1, 2))
    dof = (bends / padded * (1 - bends / totals)).sum(axis=(1, 2))
    shapes = [(-slopes / padded, dof, (squares / padded).sum(axis=(1, 2)) / (shrunk + 1e-300))]
    for steps, dof in _polynomials(slopes, bends) if ordered.any() else ():
        shapes.append(
            (steps, dof, (squares * steps**2).sum(axis=(1, 2)) / ((bends * steps**2).sum(axis=(1, 2)) + 1e-300))
        )
    all_steps, all_dof, variances = map(np.array, zip(*shapes))
    variances = np.maximum(variances, dispersion)
    falls = np.maximum(-(all_steps * slopes).sum(axis=(2, 3)), 0)

    # The shape whose chi-square stands furthest above chance, as in a data-driven smooth test (Ledwina, 1994).
    best = (falls / variances - all_dof - 3 * np.sqrt(2 * all_dof)).argmax(axis=0) * (ordered & ~in_full)
    chosen = best, np.arange(len(best))
    steps = all_steps[chosen]
    stretch = np.maximum(falls[chosen] / ((bends * steps**2).sum(axis=(1, 2)) + 1e-300), 1)  # undoes the ridge
    chi2, inflation = falls[chosen] * stretch / dispersion, variances[chosen] * stretch / dispersion
    taken = damped(steps) if log_link else steps
    unit = -(taken * slopes).sum(axis=(1, 2)) / (2 * chi2 + 1e-300)
    is_chosen = ordered & (np.count_nonzero(bends[:, 0, 1:], axis=1) > 2)
    return [steps, chi2, np.maximum(all_dof[chosen], 1), inflation, is_chosen, unit]


def _fitted(sums: np.ndarray, ordered: np.ndarray, in_full: np.ndarray, log_link: bool) -> list[np.ndarray]:
    """The fields of `Terms`, for features of one width."""
    earlier, later = np.moveaxis(sums.reshape(*sums.shape[:3], 3, -1), (2, 3, 1), (0, 1, 4))
    lasts = np.ones(len(sums), bool)
    if later.any() and earlier.any():
        steps = _best_shapes(earlier, ordered, in_full, log_link)[0]
        steps, (slopes, bends, _) = damped(steps) if log_link else steps, later
        steps -= (bends * steps).sum(axis=2, keepdims=True) / (bends.sum(axis=2, keepdims=True) + 1e-300)
        lasts = ((slopes + bends * steps / 2) * steps).sum(axis=(1, 2)) < 0
    return [*_best_shapes(earlier + later, ordered, in_full, log_link), lasts]


def fit_terms(sums: GradientSums, data: Binned, in_model: Sequence[int], log_link: bool) -> Terms:
    """A feature of the model gets a step for each bin, so that none of its own misfit is left for a near-copy."""
    in_full = np.isin(np.arange(data.n_features), in_model)
    narrow = np.flatnonzero(data.widths == BINS)
    batches = [narrow[at : at + COLUMNS_AT_ONCE] for at in range(0, len(narrow), COLUMNS_AT_ONCE)]
    batches += list(np.flatnonzero(data.widths != BINS)[:, None])
    fitted = [
        _fitted(np.array([sums.tables[at] for at in batch]), data.ordered[batch], in_full[batch], log_link)
        for batch in batches
    ]
    order = np.argsort(np.concatenate(batches))
    steps, *figures = zip(*fitted)
    tables = [table for some in steps for table in some.astype(np.float32)]
    return Terms([tables[at] for at in order], *(np.concatenate(each)[order] for each in figures))
