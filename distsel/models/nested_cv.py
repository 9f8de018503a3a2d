"""Which rows choose and which rows judge, so that no figure is measured on rows that helped to choose."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..stats.sampling import stratified_folds
from .sample import Sample

FOLDS = 5
SCARCE_ROWS = 2500
SCARCE_CLASS = 150
AMPLE_ROWS = 30_000
AMPLE_CLASS = 3000

Parts = frozenset[int]


@dataclass(frozen=True)
class Split:
    train: Parts
    test: int


@dataclass(frozen=True)
class Outer:
    """A split that judges a choice, with the splits inside its training rows that make the choice."""

    split: Split
    inner: list[Split]


@dataclass(frozen=True)
class NestedSplits:
    outers: list[Outer]
    choosing: list[Split]  # the splits that make the final choice
    own: Parts
    judged_on: str
    counts: np.ndarray  # rows by part and class; one column for a numeric target
    effective: np.ndarray  # the same, as the number of equally weighted rows that would tell as much

    @property
    def n_folds(self) -> int:
        return len({split.train for split in self.choosing})


def refolded(sample: Sample, method: str, regression: bool, seed: int) -> Sample:
    """With parts 0 to 4 as folds, and part 5 for rows that only train, or for validation data."""
    if method == "time":
        return sample
    stratum = (np.zeros(len(sample.y)) if regression else sample.y).astype(np.uint16)

    if method == "validation":  # its rows must not move the others
        stratum = np.where(sample.fold == 0, stratum + 1, 0).astype(np.uint16)

    def assigned(count: int) -> np.ndarray:
        return stratified_folds(stratum, count, seed)

    if method == "validation":
        return replace(sample, fold=np.where(sample.fold == 0, assigned(FOLDS), FOLDS))
    n_folds = len(sample.splits.test)
    # One fold alone cannot choose a size, so two folds come in halves: parts 0 and 2, and parts 1 and 3.
    folds = sample.fold + 2 * (assigned(FOLDS + 1) % 2) if n_folds == 2 else sample.fold % FOLDS
    return replace(sample, fold=np.where(sample.fold < n_folds, folds, FOLDS))


def _effective_counts(counts: np.ndarray, cells: tuple[np.ndarray, ...], weight: np.ndarray | None) -> np.ndarray:
    """Kish's effective size, (Σw)² / Σw², in each cell."""
    if weight is None:
        return counts
    sums, squares = np.zeros((2, *counts.shape))
    np.add.at(sums, cells, weight)
    np.add.at(squares, cells, weight**2)
    return np.rint(sums**2 / np.where(counts, squares, 1)).astype(int)


def nest(sample: Sample, method: str, regression: bool) -> NestedSplits | None:
    """None if there are too few parts in which the target varies."""
    counts = np.zeros((max(sample.splits.n_folds, FOLDS + 1), 1 if regression else sample.y.max() + 1), int)
    cells = sample.fold, np.zeros_like(sample.fold) if regression else sample.y
    np.add.at(counts, cells, 1)
    effective = _effective_counts(counts, cells, sample.weight)
    spare = sample.splits.n_folds - 1 if method == "time" else FOLDS
    varied = [part for part, rows in enumerate(counts.sum(axis=1)) if rows and np.ptp(sample.y[sample.fold == part])]
    folds = [part for part in varied if part != spare]
    own = frozenset(np.flatnonzero(counts.any(axis=1)).tolist()) - (
        {spare} if method in ("time", "validation") else set()
    )
    n_rows, second_class = counts.sum(), np.sort(counts.sum(axis=0))[-2:][0]
    if len(folds) < 2 or (method == "validation" and spare not in varied):
        return None

    def within(train: Parts, tests: list[int]) -> list[Split]:
        if method == "time":
            return [Split(frozenset(part for part in train if part < test), test) for test in tests if test > folds[0]]
        return [Split(train - {test}, test) for test in tests if len(train & set(folds)) > 1]

    if method not in ("time", "validation") and len(sample.splits.test) == 2:
        trains = {test: own - {test % 2, test % 2 + 2} for test in folds}
        outers = [
            Outer(Split(train, test), within(train, sorted(train & set(folds))))
            for test, train in trains.items()
            if train & set(folds)
        ]
        choosing = [outer.split for outer in outers]
        return NestedSplits(outers, choosing, own, "outer folds", counts, effective) if outers else None
    if method in ("time", "validation") or (n_rows >= SCARCE_ROWS and second_class >= SCARCE_CLASS):
        reserved = spare if method == "validation" else folds[-1]
        split = within(own, [reserved])[0] if method == "time" else Split(own - {reserved}, reserved)
        ample = n_rows >= AMPLE_ROWS and second_class >= AMPLE_CLASS
        inner = within(split.train, [part for part in folds if part != reserved])[-2 if ample else -FOLDS :]
        judged_on = {"time": "the latest rows", "validation": "the validation data"}.get(method, "reserved rows")
        return NestedSplits([Outer(split, inner)], inner or [split], own, judged_on, counts, effective)
    # Each fold's choice is made by its two neighbours, so that neighbours share one elimination.
    outers = [
        Outer(Split(own - {test}, test), within(own - {test}, sorted({folds[at - 1], folds[(at + 1) % len(folds)]})))
        for at, test in enumerate(folds)
    ]
    return NestedSplits(outers, [outer.split for outer in outers], own, "outer folds", counts, effective)
