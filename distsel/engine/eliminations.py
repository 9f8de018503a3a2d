"""The eliminations behind `auto`, as tasks on a sample that is binned once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from ..data.targets import unscored_classes
from ..models import diagnostics
from ..models.boosting import Binned, learner_name
from ..models.elimination import Eliminator, Path
from ..models.nested_cv import NestedSplits, Parts, Split, nest, refolded
from ..models.sample import Sample
from ..models.scoring import Scorer
from .dataset import Dataset
from .executor.graph import fitting, task

PAST_SHARE = 0.7


class Overview(NamedTuple):
    nested: NestedSplits | None
    learner: str
    repeated: tuple[float, float]
    drift: Any


def _binned(sample: Sample, names: list[str], method: str, regression: bool, seed: int) -> tuple[Binned, Overview]:
    if names != list(sample.frame):
        sample = replace(sample, frame=sample.frame[names])
    sample, n_classes = refolded(sample, method, regression, seed), 0 if regression else int(sample.y.max()) + 1
    own = sample.y if method != "validation" else sample.y[sample.fold != sample.fold[-1]]
    seen = diagnostics.repeated_rows(sample, seed), diagnostics.drift(own, n_classes)
    return Binned.of(sample), Overview(nest(sample, method, regression), learner_name(), *seen)


def _as_classes(sample: Sample) -> Sample:
    _, label, counts = np.unique(sample.y, return_inverse=True, return_counts=True)
    rows = ~np.isin(label, unscored_classes(counts))
    codes = np.unique(label[rows], return_inverse=True)[1]
    return Sample(sample.frame[rows], codes, sample.fold[rows], sample.splits, sample.weights_of(rows))


def _overview(held: tuple[Binned, Overview]) -> Overview:
    return held[1]


def _rows(data: Binned, parts: Iterable[int]) -> np.ndarray:
    return np.flatnonzero(np.isin(data.fold, list(parts)))


def _path(
    held: tuple[Binned, Overview], eliminator: Eliminator, train: Parts, tests: Sequence[int], **given: Any
) -> Path:
    data = held[0]
    return eliminator.path(data, train=_rows(data, train), tests=[_rows(data, [test]) for test in tests], **given)


def _agreement(
    held: tuple[Binned, Overview], eliminator: Eliminator, subset: np.ndarray, split: Split | Parts
) -> tuple[float, np.ndarray]:
    """On a split or, given parts, from the first of their rows to the last. Also returns the test rows' targets."""
    data = held[0]
    if isinstance(split, Split):
        train, test = _rows(data, split.train), _rows(data, [split.test])
    else:
        rows = _rows(data, split)
        train, test = np.split(rows, [int(PAST_SHARE * len(rows))])
    usable = np.ptp(data.y[train]) and np.ptp(data.y[test])
    return eliminator.association(data, train, test, subset) if usable else np.nan, data.y[test]


class Eliminations:
    """The `scorer` decides whether the target is read as a number or as classes."""

    def __init__(self, dataset: Dataset, sample: Delayed, n_rows: int, names: Sequence[str], scorer: Scorer) -> None:
        self.runner = dataset.runner
        target, seed = dataset.context.target, dataset.options.random_state
        assert target
        n_classes = len(target.modelled)
        if target.regression and not scorer.regression:
            sample, n_classes = task(_as_classes, sample), target.n_labels
        given = {"method": dataset.context.folds.method, "regression": scorer.regression, "seed": seed}
        self._held = self.runner.persist("Binning the sample", task(_binned, sample, names=names, **given))
        self.overview: Overview = self.runner.run("Surveying the sample", [task(_overview, self._held)])[0]
        forced = [index for index, name in enumerate(names) if name in dataset.options.keep]
        scoring = scorer.scoring  # a function cannot be told from another, so its fits are not kept
        self._key = None if callable(scoring) else [names, n_rows, scoring, n_classes, forced, self.overview.learner]
        self.eliminator = Eliminator(n_classes, scorer, seed, forced)

    def _task(self, method: Any, **job: Any) -> Delayed:
        key = self._key and [self._key, method.__name__, job]
        given = {"method": method, "alone": False, "eliminator": self.eliminator}
        return self.runner.cached_task(fitting, self._held, key=key, folder="fits", **given, **job)

    def paths(
        self, splits: Iterable[Split], given: dict[str, Any], final: dict[str, Any] | None = None
    ) -> dict[Split | None, Path]:
        """An elimination for each split, and under None a `final` one. Splits with the same training rows share one."""
        tests: dict[Parts, list[int]] = defaultdict(list)
        for split in dict.fromkeys(splits):
            tests[split.train].append(split.test)
        tasks = [self._task(_path, train=train, tests=tested, **given) for train, tested in tests.items()]
        tasks += [self._task(_path, tests=[], **final)] if final else []
        done = self.runner.run("Making the final choice" if final else "Eliminating columns", tasks)
        paths: dict[Split | None, Path] = {None: done[-1]} if final else {}
        for (train, tested), path in zip(tests.items(), done):
            paths |= {Split(train, test): path.on(at) for at, test in enumerate(tested)}
        return paths

    def associations(self, jobs: Sequence[tuple[np.ndarray, Split | Parts]]) -> list[tuple[float, np.ndarray]]:
        return self.runner.run(
            "Running diagnostics", [self._task(_agreement, subset=subset, split=split) for subset, split in jobs]
        )
