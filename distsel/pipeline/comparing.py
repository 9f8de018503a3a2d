"""The calls that return what fits of an estimator show: permutation importance, and subsets side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..engine.dataset import Dataset
from ..errors import DistselError, require, unknown
from ..models.learnt import columns_behind, names_of
from ..options import as_names, is_count
from ..results.record import Record
from ..steps.learning import first_failure, fits_for, learner_of, shuffling_losses
from .passes import Passes, describe, supported
from .tables import answered, with_attributes


def _checked_sets(sets: Mapping[str, Any], known: Sequence[str], what: str) -> dict[str, tuple[str, ...]]:
    require(isinstance(sets, Mapping), f"{what} must be a dict from a name to a list of columns.")
    checked = {str(label): as_names(getattr(names, "selected", names)) for label, names in sets.items()}
    for label, names in checked.items():
        require(names, f"{label!r} in {what} has no columns; give it some, or leave it out.")
        for name in set(names).difference(known):
            raise unknown(f"candidate column (in {what})", name, known)
    return checked


def _inputs_of(dataset: Dataset, model: Any) -> list[str]:
    """The columns that a fitted model takes, in its order."""
    if learnt := names_of(model):
        return columns_behind(learnt, dataset.context.catalog.fields)
    names = supported(dataset, dataset.candidates)
    expected = getattr(model, "n_features_in_", None)
    require(
        expected in (None, len(names)),
        f"The model was fitted on {expected} unnamed columns, not {len(names)}; list them in columns, in order.",
    )
    return [name for name in dataset.options.columns or names if name in names]


def permutation_importance(dataset: Dataset, model: Any, n_repeats: int) -> pd.DataFrame:
    from ..models.estimators import is_fitted

    require(is_count(n_repeats), f"n_repeats must be a whole number of at least 1, not {n_repeats!r}.")
    names = supported(dataset, dataset.candidates)
    fitted = is_fitted(model)
    inputs = _inputs_of(dataset, model) if fitted else names
    groups = _checked_sets(dataset.options.feature_groups, inputs, "feature_groups")
    shuffled: dict[str, Sequence[str]] = {}
    for name in (name for name in names if name in inputs):
        shuffled |= {label: members for label, members in groups.items() if name in members} or {name: (name,)}
    passes = Passes(dataset)
    answers = answered(passes, [fits_for(describe(dataset, inputs), model, fitted=fitted)], inputs)
    return with_attributes(
        passes, shuffling_losses(answers, learner_of(answers, model, fitted=fitted), shuffled, n_repeats)
    )


def _rebuilt(passes: Passes, selection: Record) -> list[str]:
    """A selection's columns, with those that it derived added to the dataset, unless the data holds them already."""
    candidates = passes.dataset.candidates
    names = []
    for name in selection.selected:
        if (column := selection.derived.get(name)) and name not in candidates:
            if column.source not in candidates:
                raise unknown(f"candidate column (the source of {name!r})", column.source, candidates)
            catalog = passes.dataset.context.catalog
            while name in catalog.fields and catalog.derived.get(name) != column:  # another selection's column
                name += "_"
            passes.add_columns({name: column})
        names.append(name)
    return names


def _default_estimator(regression: bool) -> Any:
    from sklearn import ensemble

    return ensemble.HistGradientBoostingRegressor() if regression else ensemble.HistGradientBoostingClassifier()


def compare(dataset: Dataset, subsets: Mapping[str, Any], estimator: Any) -> pd.DataFrame:
    require(isinstance(subsets, Mapping), "subsets must be a dict from a name to a list of columns, or a Selection.")
    passes = Passes(dataset)
    subsets = {label: _rebuilt(passes, each) if isinstance(each, Record) else each for label, each in subsets.items()}
    names = supported(dataset, dataset.candidates)
    known = [*names, *passes.dataset.context.catalog.derived]
    chosen = _checked_sets(subsets, known, "subsets")
    require("all" not in chosen, "The name 'all' is taken by the set of all columns; give your subset another.")
    chosen["all"] = tuple(names)
    data = describe(passes.dataset, known)
    estimator = _default_estimator(data.require_target().regression) if estimator is None else estimator
    answers = answered(passes, [fits_for(data, estimator)], known)
    models = answers.require_models()
    trials = models.trials(
        "Fitting subsets", learner_of(answers, estimator), list(map(models.features, chosen.values()))
    )
    for label, of_subset in zip(chosen, trials):
        if failure := first_failure(of_subset):
            raise DistselError(f"The subset {label!r} has no score. {failure}")
    scores, seconds = np.array([[trial[:2] for trial in of_subset] for of_subset in trials]).transpose(2, 0, 1)
    table = {
        "n_features": list(map(len, chosen.values())),
        "score": scores.mean(axis=1),
        "score_std": scores.std(axis=1),
        "fit_seconds": seconds.mean(axis=1),
    }
    return with_attributes(passes, pd.DataFrame(table, pd.Index(chosen, name="subset", dtype=str)))
