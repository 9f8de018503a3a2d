"""The warnings that take fitted trees: repeated rows, drift, and columns that leak only together."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .answers import Answers
from .base import percent
from .warnings import FEWEST_ROWS, warn_of_leak

if TYPE_CHECKING:
    from ..models.nested_cv import NestedSplits, Parts, Split

PERFECT = 0.993  # on the scale of 2 × AUC - 1


def _repeats(answers: Answers, runs: Any) -> None:
    repeated, by_chance = runs.overview.repeated
    if repeated > 0.1 and repeated > 5 * by_chance and not answers.data.options.groups:
        answers.warn(
            f"{percent(repeated)} of the sampled rows are repeated rows, so held-out rows are not new and scores "
            "may be too high. Remove the duplicates, or name a column that ties them in groups= (--groups).",
            topic="groups",
        )


def _drift(answers: Answers, runs: Any, shuffled: float, forward: float, class_rows: np.ndarray) -> None:
    from ..models.elimination import chance_association

    test, design_effect = runs.overview.drift, answers.data.setting.design_effect
    if test is None or answers.data.options.time or "groups" in answers.topics:
        return
    noise = chance_association(class_rows) * math.sqrt(design_effect)
    fails_forward = shuffled - forward > max(0.15, 4 * noise)
    if fails_forward or (test.log_p / design_effect < math.log(1e-20) and test.effect_size > 0.17):
        sign = (
            "a model of the first rows does far worse on the last ones"
            if fails_forward
            else "it differs from one stretch to the next"
        )
        answers.warn(
            f"The target drifts along the file: {sign}, so shuffled folds may flatter. "
            "If rows are in order of time, name the column of times in time= (--time)."
        )


def _perfect_trio(runs: Any, nested: NestedSplits, leading: np.ndarray) -> np.ndarray:
    """Columns that leak only together can rank below honest ones, so the elimination may never try them alone."""
    if len(leading) > 3:
        trios = np.array(list(itertools.combinations(leading, 3)))
        *others, last = nested.choosing
        values = np.nan_to_num([value for value, _ in runs.associations([(trio, last) for trio in trios])])
        best = trios[values.argmax()]
        # The best of ten on one fold may be luck, so the other folds must agree.
        if values.max() >= PERFECT:
            again = [value for value, _ in runs.associations([(best, split) for split in others])]
            if np.mean(again or values.max()) >= PERFECT:
                return best
    return leading[:0]


def diagnose(
    answers: Answers,
    runs: Any,
    nested: NestedSplits,
    details: pd.DataFrame,
    sizes: Sequence[int],
    association: np.ndarray,
) -> None:
    """`association` is by size, on the scale of 2 × AUC - 1 or of a rank correlation."""
    if nested.counts.sum() < FEWEST_ROWS:
        return
    _repeats(answers, runs)
    ranked, split = np.argsort(details["rank"].to_numpy()), nested.choosing[-1]
    leading = ranked[: int(np.clip(2 * details["chosen"].sum(), 10, 40))]
    names, gains = list(details.index[ranked]), np.append(details["importance"].to_numpy()[ranked], 0)
    jobs: list[tuple[np.ndarray, Split | Parts]] = [(leading, split), (leading, nested.own)]
    if len(leading) > 1 and gains[0] > 3.5 * gains[1]:
        jobs.append((leading[1:], split))
    (shuffled, _), (forward, tested), *without = runs.associations(jobs)
    class_rows = np.array([len(tested)]) if answers.target.regression else np.bincount(tested)
    _drift(answers, runs, shuffled, forward, class_rows * nested.effective.sum() / nested.counts.sum())
    if answers.topics & {"leak", "groups"}:
        return
    perfect = [size for size, value in zip(sizes, association) if size <= 3 and value >= PERFECT]
    promising = any(size <= 6 and value >= 0.9 for size, value in zip(sizes, association))
    if perfect:
        warn_of_leak(answers, names[: min(perfect)], f"predict{'s' * (min(perfect) == 1)} the target almost perfectly")
    elif promising and len(trio := _perfect_trio(runs, nested, ranked[:5])):
        warn_of_leak(answers, list(details.index[trio]), "predict the target almost perfectly")
    elif without and shuffled >= 0.8 and 1 - without[0][0] >= max(2.5 * (1 - shuffled), 1.15 - shuffled):
        scale, figures = (
            ("rank correlation", (shuffled, without[0][0]))
            if answers.target.regression
            else ("AUC", ((1 + shuffled) / 2, (1 + without[0][0]) / 2))
        )
        warn_of_leak(
            answers,
            names[:1],
            f"carries the model: without it, the {scale} falls from {figures[0]:.2f} to {figures[1]:.2f}",
        )
