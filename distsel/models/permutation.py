"""How much a fitted model's score falls when columns are shuffled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from .scoring import Scorer
from .trees import on_grid, shuffled_sums

BATCH_BYTES = 64 << 20

Groups = Sequence[Sequence[int]]


def _resampled(cumulative: np.ndarray, offset: float) -> np.ndarray:
    """Systematic resampling: as many rows again, each as often as its share of the weight, rounded up or down.

    `cumulative` is the running sum of weights whose mean is 1.
    """
    n_rows = len(cumulative)
    starts = (cumulative[:-1] + offset).astype(np.intp)  # of each later row's run of copies
    return np.bincount(starts, minlength=n_rows)[:n_rows].cumsum()


@dataclass(frozen=True)
class _Shuffles:
    """For each group of columns and each repeat, the row that lends its values to each row."""

    groups: Groups
    seeds: Sequence[int]
    n_repeats: int
    n_rows: int
    weight: np.ndarray | None = None

    def of(self, group: int) -> Iterator[np.ndarray]:
        random = np.random.default_rng(self.seeds[group])
        orders = (random.permutation(self.n_rows) for _ in range(self.n_repeats))
        if self.weight is None:
            return orders
        offsets = random.spawn(1)[0].random(self.n_repeats)  # apart, so that equal weights shuffle as none do
        cumulative = np.cumsum(self.weight)
        cumulative *= self.n_rows / cumulative[-1]
        return (_resampled(cumulative, offset)[order] for offset, order in zip(offsets, orders))

    def batches(self, most: int) -> Iterator[list[int]]:
        """Runs of groups that share no column."""
        batch: list[int] = []
        taken: set[int] = set()
        for group, columns in enumerate(self.groups):
            if batch and (len(batch) >= most or taken.intersection(columns)):
                yield batch
                batch, taken = [], set()
            batch.append(group)
            taken.update(columns)
        yield batch


class _Known:
    """Stands in for a model whose outputs are already computed, so that any scorer can read them."""

    def __init__(self, model: Any, outputs: np.ndarray) -> None:
        self.model, self.outputs = model, outputs

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()

    def predict(self, X: Any) -> np.ndarray:
        return self.outputs[:, 0]


class _KnownShares(_Known):
    @property
    def classes_(self) -> np.ndarray:
        return self.model.classes_

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.outputs.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.outputs

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))


class _KnownMargins(_KnownShares):
    def decision_function(self, X: Any) -> np.ndarray:
        return self.outputs[:, 0] if len(self.classes_) == 2 else self.outputs

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[(self.outputs[:, 0] > 0).astype(int)] if len(self.classes_) == 2 else super().predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        if len(self.classes_) > 2:
            return softmax(self.outputs, axis=1)
        second = expit(self.outputs[:, 0])
        return np.column_stack([1 - second, second])


@cache
def _families() -> dict[type, str]:
    """By exact type: a subclass may predict in its own way."""
    from sklearn import ensemble, linear_model, tree

    roles = ("Classifier", "Regressor")
    linear = [name + cv for name in ("Ridge", "Lasso", "ElasticNet", "LogisticRegression") for cv in ("", "CV")]
    return (
        {getattr(tree, name + role): "trees" for name in ("DecisionTree", "ExtraTree") for role in roles}
        | {getattr(ensemble, name + role): "trees" for name in ("RandomForest", "ExtraTrees") for role in roles}
        | {getattr(linear_model, name): "linear" for name in ("LinearRegression", *linear)}
    )


def _matrix(X: Any, dtype: type) -> np.ndarray:
    return np.asarray(X, dtype) if isinstance(X, np.ndarray) else X.to_numpy(dtype, na_value=np.nan)


def _tree_models(model: Any, X: Any, shuffles: _Shuffles) -> Iterator[_Known]:
    """The model on X as it is, then on each shuffle."""
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    known = _KnownShares if hasattr(model, "classes_") else _Known
    matrix = np.ascontiguousarray(_matrix(X, np.float32))
    group_bytes = len(X) * shuffles.n_repeats * (8 * trees[0].value.shape[2] + 4)
    for batch in shuffles.batches(BATCH_BYTES // group_bytes):
        donors = np.empty((len(X), len(batch), shuffles.n_repeats), np.uint32)
        for at, group in enumerate(batch):
            donors[:, at] = np.transpose(list(shuffles.of(group)))
        totals, changes = shuffled_sums(trees, matrix, [shuffles.groups[group] for group in batch], donors)
        if batch[0] == 0:
            yield known(model, totals / len(trees))
        for at, repeat in np.ndindex(donors.shape[1:]):
            yield known(model, (totals + changes[:, at, repeat]) / len(trees))
        del donors, changes


def _linear_models(model: Any, X: Any, shuffles: _Shuffles) -> Iterator[_Known]:
    """The model on X as it is, then on each shuffle."""
    matrix, weights = _matrix(X, np.float64), np.atleast_2d(model.coef_).T
    classifies = hasattr(model, "classes_")
    known = _KnownMargins if classifies else _Known
    # From typical rows, so that an outlier does not coarsen the grid for all.
    reach = 16 * float(np.quantile(np.abs(matrix[:: len(X) // 256 + 1]) @ np.abs(weights), 0.9))

    def part(columns: Sequence[int]) -> np.ndarray:
        if not classifies:
            return matrix[:, list(columns)] @ weights[list(columns)]
        terms = (on_grid(matrix[:, column, None] * weights[column], reach) for column in columns)
        return sum(terms, np.zeros((len(X), weights.shape[1])))

    whole = part(range(len(weights))) if classifies else matrix @ weights
    yield known(model, whole + model.intercept_)
    for group, columns in enumerate(shuffles.groups):
        own = part(sorted(set(columns)))
        for donors in shuffles.of(group):
            yield known(model, whole + (own[donors] - own) + model.intercept_)


def _stand_ins(model: Any, X: Any, shuffles: _Shuffles) -> Iterator[_Known] | None:
    """None where there is no shortcut. The model predicts once, to refuse in its own words what it cannot take."""
    family = _families().get(type(model))
    if family is None or getattr(model, "n_outputs_", 1) > 1:
        return None
    outputs = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    if family == "trees":
        return _tree_models(model, X, shuffles)
    if not isinstance(model.coef_, np.ndarray):
        return None
    if hasattr(model, "classes_"):  # older versions also fit one class against the rest, which is no softmax
        margins = model.decision_function(X).reshape(len(X), -1)
        plain = np.allclose(_KnownMargins(model, margins).predict_proba(X), outputs, atol=1e-6)
    else:
        plain = outputs.ndim == 1
    return _linear_models(model, X, shuffles) if plain else None


def _shuffled_arrays(X: np.ndarray, shuffles: _Shuffles) -> Iterator[np.ndarray]:
    """X as it is, then each shuffle of it, in one reused copy."""
    work = X.copy(order="K")
    shown = work.view()
    shown.flags.writeable = False  # a step that would work in place takes its own copy
    yield shown
    for group, columns in enumerate(map(list, shuffles.groups)):
        own = X[:, columns]
        for donors in shuffles.of(group):
            work[:, columns] = own[donors]
            yield shown
        work[:, columns] = own


def _shuffled_frames(X: Any, shuffles: _Shuffles) -> Iterator[Any]:
    """X as it is, then each shuffle of it. Each is a copy: a frame cannot be guarded from steps that work in place."""
    yield X.copy()
    for group, columns in enumerate(shuffles.groups):
        for donors in shuffles.of(group):
            work = X.copy()
            for column in columns:
                work.isetitem(column, X.iloc[:, column].take(donors).set_axis(X.index))
            yield work


def shuffle_losses(
    model: Any,
    X: Any,
    y: Any,
    scorer: Scorer,
    groups: Groups,
    seeds: Sequence[int],
    n_repeats: int,
    fast: bool = True,
    weight: np.ndarray | None = None,
) -> np.ndarray:
    """By group and repeat, the score less the score with that group's columns shuffled as one.

    A group's shuffles depend only on its seed and the rows' weights. X, an array or a frame, is never modified.
    A row lends its values in proportion to its weight, as it would if it were repeated.
    """
    if not len(groups) or not n_repeats:
        return np.empty((len(groups), n_repeats))
    shuffles = _Shuffles(groups, seeds, n_repeats, len(X), weight)
    stand_ins = _stand_ins(model, X, shuffles) if fast and scorer.reads_only_outputs else None
    if stand_ins is not None:
        scores = [scorer(known, X, y, weight) for known in stand_ins]
    else:
        versions = _shuffled_arrays if isinstance(X, np.ndarray) else _shuffled_frames
        scores = [scorer(model, version, y, weight) for version in versions(X, shuffles)]
    return scores[0] - np.reshape(scores[1:], (len(groups), n_repeats))
