"""Mutual information from nearest neighbours: Kraskov's estimate for two numbers, Ross's for a number and a class.

Both are a mean over rows of ψ(n) + ψ(rows in a neighbourhood) - ψ(rows in its span of x) - ψ(rows in its span of y).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import kernel, scalar
from .information import entropy, mutual_information

NEIGHBOURS = 3
JITTER = 1e-10
STRIP_AREA = 6.0  # rows × width, in spreads of y: a strip is then about as wide as a neighbourhood
LEAST_STRIP = 16


@kernel
def _count_within(ordered: np.ndarray, centres: np.ndarray, radii: np.ndarray, counts: np.ndarray) -> None:
    """How many values lie strictly within each radius. Both ends are bisected together, without branches."""
    for i in range(len(centres)):
        centre, radius = centres[i], radii[i]
        low = high = np.uint64(0)
        left = np.uint64(len(ordered))
        while left > np.uint64(1):
            half = left >> np.uint64(1)
            low += half * np.uint64(centre - ordered[low + half] >= radius)
            high += half * np.uint64(ordered[high + half] - centre < radius)
            left -= half
        counts[i] = max(np.int64(high) - np.int64(low) + (centre - ordered[low] < radius), 1)


@kernel
def _radii_in_class(values: np.ndarray, starts: np.ndarray, radii: np.ndarray) -> None:
    """The distance to the last neighbour of the same class. Values are in order within each class."""
    for label in range(len(starts) - 1):
        start, stop = starts[label], starts[label + 1]
        k = min(NEIGHBOURS, stop - start - 1)
        for i in range(start, stop):
            radius = np.inf
            for first in range(max(start, i - k), min(i + 1, stop - k)):
                radius = min(radius, max(values[i] - values[first], values[first + k] - values[i]))
            radii[i] = radius


@kernel
def _cut_strips(x: np.ndarray, area: float, strip: np.ndarray) -> None:
    """Number the strips of sorted x. Cutting by area, not by count, keeps a crowd of close values in one strip."""
    start = number = 0
    for i in range(len(x)):
        if i - start >= LEAST_STRIP and (i - start) * (x[i] - x[start]) > area:
            start, number = i, number + 1
        strip[i] = number


@scalar
def _scan(x: Any, y: Any, i: int, above: int, below: int, start: int, stop: int, nearest: Any) -> Any:
    """Update the three least distances from point i, going up and down one strip until y alone is too far."""
    first, second, third = nearest
    for j, end, step in ((above, stop, 1), (below, start - 1, -1)):
        while j != end and abs(y[np.uint64(j)] - y[i]) < third:
            distance = max(abs(x[np.uint64(j)] - x[i]), abs(y[np.uint64(j)] - y[i]))
            third = min(third, max(second, distance))
            second = min(second, max(first, distance))
            first = min(first, distance)
            j += step
    return first, second, third


@kernel
def _radii_in_plane(
    x: np.ndarray, y: np.ndarray, starts: np.ndarray, ordered_x: np.ndarray, wanted: np.ndarray, radii: np.ndarray
) -> None:
    """The larger of the two distances to the third neighbour. Points lie in strips of x, each in order of y."""
    cursors = starts.copy()  # where each strip was last entered; the next point enters close by
    for own in range(len(starts) - 1):
        for i in range(starts[own], starts[own + 1]):
            if not wanted[i]:
                continue
            nearest = _scan(x, y, i, i + 1, i - 1, starts[own], starts[own + 1], (np.inf, np.inf, np.inf))
            for step in (-1, 1):
                other = own + step
                while 0 <= other < len(starts) - 1:
                    start, stop, at = starts[other], starts[other + 1], cursors[other]
                    if abs(ordered_x[start if step > 0 else stop - 1] - x[i]) >= nearest[2]:
                        break
                    while at > start and y[at - 1] >= y[i]:
                        at -= 1
                    while at < stop and y[at] < y[i]:
                        at += 1
                    nearest = _scan(x, y, i, at, at - 1, start, stop, nearest)
                    cursors[other] = at
                    other += step
            radii[i] = nearest[2]


@dataclass(frozen=True)
class _Axis:
    """A variable at unit variance, jittered so that no two distances tie."""

    order: np.ndarray
    ordered: np.ndarray
    levels: np.ndarray  # in the same order; values that were equal share one

    @staticmethod
    def of(values: np.ndarray, random: np.random.Generator) -> _Axis:
        centred = values - np.partition(values, len(values) // 2)[len(values) // 2]
        centred /= np.abs(centred).max()  # or the squares could overflow
        centred /= centred.std()
        # Sized by a typical value, since one outlier can make the deviation dwarf all the others.
        sizes = np.abs(centred)
        nonzero = sizes[sizes > 0]
        sizes = JITTER * (sizes + np.median(nonzero[:: len(nonzero) // 1000 + 1]))
        jittered = centred + sizes * random.random(len(values))
        order = jittered.argsort()
        plain = centred[order]
        return _Axis(order, jittered[order], np.cumsum(np.abs(np.diff(plain, prepend=plain[0])) > sizes[order] / 100))

    @property
    def n_levels(self) -> int:
        return int(self.levels[-1]) + 1

    def within(self, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
        counts = np.empty(len(centres), np.int64)
        _count_within(self.ordered, centres, radii, counts)
        return counts


def _grouped(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stable order by label, and where each label starts in it."""
    sizes = np.bincount(labels)
    narrow = labels.astype(np.min_scalar_type(len(sizes)))  # up to 16 bits, NumPy sorts by radix
    return narrow.argsort(kind="stable"), np.append(0, sizes.cumsum())


def _copies(x_levels: np.ndarray, y_levels: np.ndarray) -> np.ndarray:
    """For each row, how many rows have both its levels."""
    if max(x_levels.max(), y_levels.max()) + NEIGHBOURS >= len(x_levels):
        return np.ones(len(x_levels), np.int64)  # too few ties to fill a neighbourhood
    cells = _codes(x_levels * (y_levels.max() + 1) + y_levels)
    return np.bincount(cells)[cells]


def _estimate(counts: list[np.ndarray], copies: np.ndarray, x_levels: np.ndarray, y_levels: np.ndarray) -> float:
    """From each row's counts in its neighbourhood, in that one's span of x, and in its span of y.

    Where a row's neighbours are all copies of it, only the jitter would speak. Its term is then the mean over all
    jitters, which is the same formula on the counts of equal values.
    """
    tied = np.flatnonzero(copies > NEIGHBOURS)
    joint, in_x, in_y = counts
    if len(tied):
        joint[tied] = copies[tied]
        in_x[tied], in_y[tied] = np.bincount(x_levels)[x_levels[tied]], np.bincount(y_levels)[y_levels[tied]]
    psi = np.append([0.0, 0.0], np.cumsum(1 / np.arange(1, len(joint))))  # less its constant, which cancels
    return max(float(psi[-1] + psi[joint].mean() - psi[in_x].mean() - psi[in_y].mean()), 0.0)


def _kraskov(x: _Axis, y: _Axis) -> float:
    if x.n_levels > y.n_levels:
        x, y = y, x  # ties cost nothing across a strip, but lengthen the scan along it
    n = len(x.order)
    strip, x_rank = np.empty(n, np.int64), np.empty(n, np.int64)
    _cut_strips(x.ordered, STRIP_AREA * (y.ordered[3 * n // 4] - y.ordered[n // 4]), strip)
    x_rank[x.order] = np.arange(n)
    x_rank = x_rank[y.order]
    y_rank, starts = _grouped(strip[x_rank])
    x_rank = x_rank[y_rank]
    across, along, levels = x.ordered[x_rank], y.ordered[y_rank], (x.levels[x_rank], y.levels[y_rank])
    copies, radii = _copies(*levels), np.zeros(n)
    _radii_in_plane(across, along, starts, x.ordered, copies <= NEIGHBOURS, radii)
    return _estimate([np.full(n, NEIGHBOURS), x.within(across, radii), y.within(along, radii)], copies, *levels)


def _ross(values: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> float:
    sizes = np.bincount(labels)
    if (sizes == 1).any():  # a row alone in its class has no neighbour
        shared = sizes[labels] > 1
        values, labels = values[shared], labels[shared]
    if _constant(values) or _constant(labels):
        return 0.0
    axis = _Axis.of(values, random)
    labels = labels[axis.order]
    rank, starts = _grouped(labels)
    centres, radii, levels = axis.ordered[rank], np.empty(len(rank)), (axis.levels[rank], labels[rank])
    _radii_in_class(centres, starts, radii)
    in_class = sizes[levels[1]]
    counts = [np.minimum(in_class - 1, NEIGHBOURS), axis.within(centres, radii), in_class]
    return min(_estimate(counts, _copies(*levels), *levels), entropy(sizes))


def _counted(x: np.ndarray, y: np.ndarray) -> float:
    height, width = x.max() + 1, y.max() + 1
    return mutual_information(np.bincount(x * width + y, minlength=height * width).reshape(height, width))[1]


def _constant(values: np.ndarray) -> bool:
    return not len(values) or values.min() == values.max()


def _codes(values: np.ndarray) -> np.ndarray:
    """Whole numbers renumbered from 0, in order."""
    if values.min() < 0 or values.max() > 4 * len(values):
        return np.unique(values, return_inverse=True)[1]
    whole = values.astype(np.int64)
    return (np.cumsum(np.bincount(whole) > 0) - 1)[whole]


def _information(
    x: np.ndarray, y: np.ndarray, x_discrete: bool, y_discrete: bool, random: np.random.Generator
) -> float:
    if _constant(x) or _constant(y):
        return 0.0
    if x_discrete:
        return _counted(_codes(x), _codes(y)) if y_discrete else _ross(y, _codes(x), random)
    if y_discrete:
        return _ross(x, _codes(y), random)
    return _kraskov(_Axis.of(x, random), _Axis.of(y, random)) if len(x) > NEIGHBOURS else 0.0


def knn_information(x: np.ndarray, y: np.ndarray, x_discrete: bool, y_discrete: bool, seed: int) -> float:
    """Mutual information in nats, from 3 neighbours. NaN in x is a level of its own; y has no gaps."""
    # A stream of its own: data drawn from the same seed must not resemble the jitter.
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0x6B6E6E,)))
    x, y = np.asarray(x, np.float64), np.asarray(y, None if y_discrete else np.float64)
    present = np.isfinite(x)
    if present.all():
        return _information(x, y, x_discrete, y_discrete, random)
    total = _information(present.astype(np.int64), y, True, y_discrete, random)
    total += float(present.mean()) * _information(x[present], y[present], x_discrete, y_discrete, random)
    return min(total, entropy(np.bincount(_codes(y)))) if y_discrete and total else total
