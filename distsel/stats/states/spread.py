"""A column's moments: by itself, by class, and with the target."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..column import Column
from ..moments import Moments, weighted_moments
from ..pairs import PairMoments
from ..rows import Rows
from .base import Context, Placement, Scan, State


@dataclass(frozen=True)
class Spread(State):
    """Mean, variance and range."""

    moments: Moments

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Spread:
        if rows.weight is None:
            return Spread(column.moments)
        return Spread(weighted_moments(column.moments, column.values, column.valid, rows.weight))

    def merge(self, other: Spread) -> Spread:
        return Spread(self.moments.merge(other.moments))

    def parts(self) -> list[float]:
        return list(self.moments)

    @classmethod
    def from_parts(cls, parts: list[float]) -> Spread:
        return Spread(Moments._make(parts))


@dataclass(frozen=True)
class ClassMoments(State):
    context = frozenset({Context.LABEL})

    by_class: PairMoments

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> ClassMoments:
        return ClassMoments(PairMoments.by_cell(column, rows.by_label)[:, 0])

    def merge(self, other: ClassMoments) -> ClassMoments:
        return ClassMoments(self.by_class.merge(other.by_class))


@dataclass(frozen=True)
class TargetMoments(State):
    """Co-moments with the target, of shape (folds, present or missing)."""

    context = frozenset({Context.LABEL, Context.Y})

    moments: PairMoments
    has_folds: bool

    @classmethod
    def by_fold(cls, scan: Scan) -> bool:
        return Context.FOLD in scan.needs

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> TargetMoments:
        rows = rows if cls.by_fold(scan) else rows.in_one_fold
        return TargetMoments(PairMoments.by_cell(column, rows.by_fold), cls.by_fold(scan))

    def merge(self, other: TargetMoments) -> TargetMoments:
        return replace(self, moments=self.moments.merge(other.moments))

    def placed(self, placement: Placement) -> TargetMoments:
        if placement.fold is None or not self.has_folds:
            return self
        return replace(self, moments=PairMoments(in_fold(self.moments.planes, placement)))


def in_fold(array: np.ndarray, placement: Placement) -> np.ndarray:
    """The array, whose second axis holds one fold, with an axis for all the folds."""
    widened = np.zeros((len(array), placement.n_folds, *array.shape[2:]), array.dtype)
    widened[:, placement.fold] = array[:, 0]
    return widened
