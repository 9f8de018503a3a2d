"""Steps that search among subsets of columns, one column at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..errors import few, require
from ..models import search
from ..models.search import Curve
from ..stats.linear.least_squares import LeastSquares
from .answers import Answers, Description
from .base import Drop, Outcome, Step, by_feature
from .learning import check_learner, first_failure, fits_for, learner_of
from .requests import CoMoments, Request

FORWARD_PATIENCE = 10


def curve_table(curve: Curve) -> pd.DataFrame:
    table = {"score": curve.scores.mean(axis=1), "score_se": search.standard_error(curve.scores)}
    return pd.DataFrame(table, pd.Index(curve.sizes, name="n_features")).sort_index()


@dataclass(frozen=True)
class _Search(Step):
    """A search over subsets. On a numeric target, no estimator or `LinearRegression` needs only co-moments."""

    estimator: Any = None
    k: int | None = None

    def by_comoments(self, data: Description) -> bool:
        plain = self.estimator is None
        if type(self.estimator).__name__ == "LinearRegression" and type(self.estimator).__module__.startswith(
            "sklearn"
        ):
            plain = self.estimator.fit_intercept and not self.estimator.positive
        return (
            data.require_target().regression
            and plain
            and data.options.scoring in (None, "r2", "neg_mean_squared_error")
        )

    def chosen_estimator(self, data: Description) -> Any:
        from sklearn.linear_model import LinearRegression, LogisticRegression

        default = LinearRegression() if data.require_target().regression else LogisticRegression(max_iter=1000)
        return default if self.estimator is None else self.estimator

    def check(self, data: Description) -> None:
        if not self.by_comoments(data):
            check_learner(data, self.chosen_estimator(data))

    def requests(self, data: Description) -> Sequence[Request]:
        return [CoMoments(by_fold=True) if self.by_comoments(data) else fits_for(data, self.chosen_estimator(data))]

    def least_squares(self, answers: Answers) -> LeastSquares:
        # Among columns that depend on each other, as a category's flags do, their scale decides the coefficients.
        gram = answers.require_gram().standardised()
        splits = answers.data.setting.splits
        fits = LeastSquares(gram, gram.folds(splits.train, splits.test), answers.data.options.scoring in (None, "r2"))
        require(fits.folds, "No fold has training rows and a target that varies; use fewer folds in cv, or more rows.")
        return fits

    def why_enough(self, size: int, rule: str) -> str:
        if self.k:
            return f"outside the best {size:,}"
        how = "within one standard error of the best" if rule == "one_se" else "best"
        return f"{size:,} columns score {how} without it"


def _forced(answers: Answers, names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if name in answers.keep]


@dataclass(frozen=True)
class Recursive(_Search):
    """Fit, drop the `step` least important columns (a share, if below 1), and repeat.

    With `k` this is RFE. Without it, as in RFECV, each fold eliminates down to `min_k`, and the size is the
    smallest within one standard error of the best (`rule="one_se"`) or the best itself (`rule="best"`).

    Parameters
    ----------
    estimator : scikit-learn estimator, optional
        By default least squares, or logistic regression for classes.
    k : int, optional
    step : int or float, default 1
    min_k : int, default 1
    rule : {"one_se", "best"}, default "one_se"

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.Recursive(k=2)]).selected
    ['rooms', 'area']
    """

    step: float = 1
    min_k: int = 1
    rule: str = "one_se"

    def __post_init__(self) -> None:
        self.require_count("k", optional=True)
        self.require_count("min_k")
        self.require_range("step", 1e-9, math.inf)
        self.require_choice("rule", ["one_se", "best"])

    def _paths(
        self, answers: Answers, names: Sequence[str], among: Sequence[int], sizes: list[int], by_fold: bool
    ) -> list[tuple[list[int], list[float]]]:
        """The ranking and scores of each fold, if `by_fold`, and then those of all rows."""
        forced = _forced(answers, names)
        if self.by_comoments(answers.data):
            fits = self.least_squares(answers)
            folds = [*(fits.folds if by_fold else ()), None]
            return [search.eliminate(partial(fits.fit, fold=fold), among, sizes, forced) for fold in folds]
        learner = learner_of(answers, self.chosen_estimator(answers.data)).for_importance()
        models = answers.require_models()
        features = np.array(models.features(names))
        given = {"features": features[among].tolist(), "sizes": sizes, "forced": features[forced].tolist()}
        jobs = [given | {"split": split} for split in [*(models.splits if by_fold else ()), None]]
        paths = models.fits("Eliminating columns", learner, "eliminate", jobs)
        return [(np.searchsorted(features, ranking).tolist(), scores) for ranking, scores in paths]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        smallest = max(self.k or self.min_k, len(_forced(answers, names)))
        sizes, curve = search.shrinking_sizes(len(names), smallest, self.step), None
        # All rows are eliminated beside the folds, not after them, so that no core waits for the size.
        *folds, (ranking, _) = self._paths(answers, names, range(len(names)), sizes, by_fold=self.k is None)
        size = sizes[-1]
        if folds:
            curve = Curve(np.array(sizes), np.column_stack([scores for _, scores in folds]))
            size = curve.choose(self.rule == "one_se")
            [(ranking[:size], _)] = self._paths(answers, names, ranking[:size], [size], by_fold=False)
        details = by_feature(names, rank=np.argsort(ranking) + 1)
        kept = {
            name: f"ranks {rank:,} of {len(names):,} in recursive elimination" for name, rank in details["rank"].items()
        }
        why = self.why_enough(size, self.rule)
        dropped = {names[index]: Drop(f"{kept[names[index]]}: {why}") for index in ranking[size:]}
        return Outcome(dropped, kept, details, details, curve and curve_table(curve))


@dataclass(frozen=True)
class Sequential(_Search):
    """Add (`direction="forward"`) or remove ("backward") one column at a time, whichever scores best on held-out rows.

    Without `k`, `rule` chooses the size as in `Recursive`. A forward search that has to fit estimators ends once
    ten more columns have brought no better score.

    Parameters
    ----------
    estimator : scikit-learn estimator, optional
        By default least squares, or logistic regression for classes.
    k : int, optional
    direction : {"forward", "backward"}, default "forward"
    rule : {"one_se", "best"}, default "one_se"

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.Sequential(k=2)]).selected
    ['rooms', 'area']
    """

    direction: str = "forward"
    rule: str = "one_se"

    def __post_init__(self) -> None:
        self.require_count("k", optional=True)
        self.require_choice("direction", ["forward", "backward"])
        self.require_choice("rule", ["one_se", "best"])

    def _moves(self, answers: Answers, names: Sequence[str], failures: dict[str, str]) -> search.Moves:
        """`failures` is filled with why a column could not be added or removed."""
        if self.by_comoments(answers.data):
            return self.least_squares(answers).moves
        learner, models = learner_of(answers, self.chosen_estimator(answers.data)), answers.require_models()
        features = models.features(names)

        def moves(current: Sequence[int], changes: Sequence[int | None]) -> np.ndarray:
            subsets = [[features[index] for index in {*current} ^ {change} if index is not None] for change in changes]
            trials = models.trials("Trying columns", learner, subsets)
            for change, own in zip(changes, trials):
                failure = first_failure(own)
                if change is None:
                    require(not failure, f"Sequential cannot score the columns that it starts from. {failure}")
                elif failure:
                    failures[names[change]] = failure
            return np.array([[trial.score for trial in own] for own in trials])

        return moves

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        if self.k and self.k >= len(names):
            return Outcome()
        forward, path = self.direction == "forward", []
        patience = FORWARD_PATIENCE if forward and not self.k and not self.by_comoments(answers.data) else math.inf
        failures: dict[str, str] = {}
        moves, reached = self._moves(answers, names, failures), False
        for subset, scores in search.greedy(moves, len(names), _forced(answers, names), forward):
            path.append((subset, scores))
            curve = Curve(np.array([len(subset) for subset, _ in path]), np.array([scores for _, scores in path]))
            reached = self.k is not None and (len(subset) >= self.k if forward else len(subset) <= self.k)
            if reached or len(subset) - curve.choose(within_error=False) >= patience:
                break
        if failures:
            self._report(answers, failures, finished=reached if self.k else bool(path))
        size = len(path[-1][0]) if self.k else curve.choose(self.rule == "one_se")
        first_size = {
            index: len(subset) for subset, _ in sorted(path, key=lambda each: -len(each[0])) for index in subset
        }
        details = by_feature(names, enters_at=[first_size.get(index, np.nan) for index in range(len(names))])
        kept = dict.fromkeys(
            details.index[details["enters_at"] <= size], f"among the best {size:,} in a {self.direction} search"
        )
        drop = Drop(f"left out by a {self.direction} search: {self.why_enough(size, self.rule)}")
        dropped = {name: drop for name in names if name not in kept}
        if forward:
            dropped |= {name: Drop(f"could not be judged: {failures[name]}") for name in failures if name in dropped}
        return Outcome(dropped, kept, None, details, curve_table(curve))

    def _report(self, answers: Answers, failures: dict[str, str], finished: bool) -> None:
        move = "add" if self.direction == "forward" else "remove"
        what = f"Sequential could not score the subsets that {move} {few(failures)}"
        example = next(iter(failures.values()))
        require(finished, f"{what}, and no other is left. {example}")
        answers.warn(f"{what}, and passed them over. {example}")
