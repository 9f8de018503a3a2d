"""The co-moments behind every linear step: products of all encoded columns and the target, by fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..column import Column
from ..jit import kernel, offset
from ..memory import blank
from ..rows import Cells, Rows
from ..serialising import Serialisable
from ..tile import BUFFER_CELLS, centre


@kernel
def _gather(
    values: np.ndarray, valid: np.ndarray, rows: np.ndarray, origin: float, fill: float, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        distance = offset(values[rows[i]], origin)
        out[i] = distance if valid[rows[i]] else fill


@dataclass(frozen=True)
class Encoding(Serialisable):
    """How one feature becomes numbers: itself with gaps filled, or a 0/1 column for each level."""

    origin: float = 0.0
    fill: float = 0.0  # measured from the origin
    standardised: bool = False
    levels: tuple[int, ...] | None = None  # the commonest; then come the other levels as one, and gaps, if any
    pooled: bool = False
    gaps: bool = False  # whether they have a column of their own
    filled: bool = False  # whether a number has gaps that take `fill`

    @property
    def width(self) -> int:
        return (1 if self.levels is None else len(self.levels) + self.pooled) + self.gaps

    def write(self, column: Column, rows: np.ndarray | slice, out: np.ndarray) -> None:
        if self.levels is None and self.gaps:
            out[1] = ~column.valid[rows][: out.shape[1]]
        if self.levels is None and isinstance(rows, slice):
            return centre(column.values, column.valid, rows.start, self.origin, self.fill, out[0])
        if self.levels is None:
            return _gather(column.values, column.valid, rows, self.origin, self.fill, out[0])
        places = pd.Index(self.levels, dtype=column.values.dtype).get_indexer(column.values[rows])
        places = np.where(places >= 0, places, len(self.levels) if self.pooled else -1)
        places = np.where(column.valid[rows], places, self.width - 1 if self.gaps else -1)
        np.equal(places, np.arange(self.width)[:, None], out=out)


def _conversion(old: Encoding, new: Encoding) -> np.ndarray | None:
    """The matrix that takes [old columns, 1] to the new columns; None if the old ones do not tell enough."""
    matrix = np.zeros((new.width, old.width + 1))
    if new.levels is None or old.levels is None:
        shift = old.origin - new.origin
        matrix[0, [0, -1]] = 1, shift
        if old.gaps:
            matrix[0, 1] = new.fill - old.fill - shift
        return matrix
    if old.pooled and not set(new.levels) <= set(old.levels):
        return None
    others = len(new.levels)
    places = {level: place for place, level in enumerate(new.levels)}
    targets = [places.get(level, others) for level in old.levels] + [others] * old.pooled
    for column, target in enumerate(targets):
        if target < others + new.pooled:
            matrix[target, column] = 1
    if old.gaps and new.gaps:
        matrix[-1, -2] = 1
    return matrix


def reencoded(sums: np.ndarray, old: Sequence[Encoding], new: Sequence[Encoding]) -> np.ndarray | None:
    """The products of the same rows under other encodings, which are linear in the old; None where they are not."""
    from scipy import sparse

    blocks = list(map(_conversion, old, new))
    matrices = [block for block in blocks if block is not None]
    if len(matrices) < len(blocks):
        return None
    constants = np.concatenate([*(matrix[:, -1] for matrix in matrices), [0, 1]])
    linear = sparse.block_diag([*(matrix[:, :-1] for matrix in matrices), np.array([[1.0], [0.0]])])
    whole = sparse.hstack([linear, constants[:, None]], "csr")
    return np.array([whole @ (whole @ fold).T for fold in sums])


def products(columns: Sequence[Column], encodings: Sequence[Encoding], rows: Rows, sums: np.ndarray) -> None:
    """Add to `sums[fold]` the products of [encoded columns, y, 1]. The last fold is for rows without a target."""
    fold = np.where(rows.labelled, rows.fold, np.uint16(len(sums) - 1))
    cells, size = Cells.of(fold, len(sums), rows.y, rows.weight), sums.shape[1]
    step = int(np.clip(2 * BUFFER_CELLS // size, 2048, 16384))
    buffer, starts = blank(size * step, np.float64), np.cumsum([0, *(each.width for each in encodings)])
    for first in range(0, len(rows), step):
        order = cells.order[first : first + step]
        block = buffer[: size * len(order)].reshape(size, len(order))
        for column, encoding, start in zip(columns, encodings, starts):
            encoding.write(
                column, order if rows.n_labels else slice(first, first + step), block[start : start + encoding.width]
            )
        block[-2], block[-1] = cells.y[first : first + step] if len(cells.y) else 0, 1
        if cells.weight is not None:
            block *= np.sqrt(cells.weight[first : first + step])
        ends = np.clip(cells.ends - first, 0, len(order))
        lengths = np.diff(ends, prepend=0)
        for run in np.flatnonzero(lengths):
            same_fold = block[:, ends[run] - lengths[run] : ends[run]]
            sums[run % len(sums)] += same_fold @ same_fold.T


@dataclass(frozen=True)
class Fold:
    """Mean products of [columns, y] on training rows and on test rows, both about the training means."""

    train: np.ndarray
    test: np.ndarray
    test_variance: float  # of y, about its own mean

    def error(self, columns: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The held-out mean squared error of each column of coefficients."""
        fitted = self.test[np.ix_(columns, columns)] @ coefficients
        return self.test[-1, -1] - 2 * self.test[-1, columns] @ coefficients + (coefficients * fitted).sum(axis=0)


def _about(sums: np.ndarray, means: np.ndarray) -> np.ndarray:
    own = sums[-1, :-1] / sums[-1, -1]
    return sums[:-1, :-1] / sums[-1, -1] - np.outer(own, own) + np.outer(own - means, own - means)


def covariance(sums: np.ndarray) -> np.ndarray:
    return _about(sums, sums[-1, :-1] / sums[-1, -1])


@dataclass(frozen=True)
class Gram(Serialisable):
    """`sums` holds a matrix for each fold, and `owner` the feature behind each of its columns."""

    sums: np.ndarray
    owner: np.ndarray
    own_folds: np.ndarray  # the folds with a target that are not validation data

    @staticmethod
    def of(sums: np.ndarray, encodings: Sequence[Encoding], own_folds: np.ndarray) -> Gram:
        """With numeric columns scaled to unit variance."""
        owner = np.repeat(np.arange(len(encodings)), [each.width for each in encodings])
        return Gram(sums, owner, own_folds).standardised(np.array([each.standardised for each in encodings])[owner])

    def standardised(self, columns: np.ndarray | bool = True) -> Gram:
        """With the masked columns, by default all, scaled to unit variance."""
        spread = self.of_all_rows().diagonal()
        scale = np.append(1 / np.sqrt(np.where(columns & (spread > 0), spread, 1)), [1, 1])
        return replace(self, sums=self.sums * scale * scale[:, None])

    def only(self, features: Sequence[int]) -> Gram:
        """The same for some of the features, which must be in order."""
        used = np.isin(self.owner, features)
        kept = np.append(used, [True, True])
        return Gram(self.sums[:, kept][:, :, kept], np.searchsorted(features, self.owner[used]), self.own_folds)

    def columns(self, features: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owner, features))

    def of_all_rows(self) -> np.ndarray:
        """The covariance of the columns, on rows with or without a target."""
        return covariance(self.sums[np.append(self.own_folds, True)].sum(axis=0))[:-1, :-1]

    def with_target(self) -> np.ndarray:
        return covariance(self.sums[:-1][self.own_folds].sum(axis=0))

    def folds(self, train: np.ndarray, test: np.ndarray) -> list[Fold]:
        folds = []
        for members, tested in zip(train, test):
            seen, held_out = self.sums[:-1][members].sum(axis=0), self.sums[tested]
            if seen[-1, -1] and held_out[-1, -1]:
                means = seen[-1, :-1] / seen[-1, -1]
                folds.append(Fold(_about(seen, means), _about(held_out, means), covariance(held_out[-2:, -2:])[0, 0]))
        return folds
