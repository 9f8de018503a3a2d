"""What the steps that fit estimators share, and the tables that come from fits alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..engine.study import Study
from ..errors import DistselError, few, require, unknown
from ..options import as_names, is_count
from .base import by_feature

if TYPE_CHECKING:
    from ..stats.models.estimators import Learner


def learner_of(study: Study, estimator: Any, scoring: Any = None, fitted: bool = False) -> Learner:
    # scikit-learn takes a second to import, which recipes without estimators should not pay
    from ..stats.models import estimators
    from ..stats.models.scoring import Scorer

    target, seed = study.target, study.options.random_state
    estimators.check_estimator(estimator, target.regression)
    scorer = Scorer(scoring or study.options.scoring, target.regression)
    if fitted:
        return estimators.Learner(estimator, scorer, seed, "raw" if hasattr(estimator, "feature_names_in_") else "bare")
    return estimators.Learner(
        estimators.prepared(estimator, seed, target.classes), scorer, seed, estimators.form_for(estimator)
    )


def default_estimator(study: Study) -> Any:
    from sklearn import ensemble

    return (
        ensemble.HistGradientBoostingRegressor()
        if study.target.regression
        else ensemble.HistGradientBoostingClassifier()
    )


def model_scores(study: Study, names: Sequence[str], estimator: Any, scoring: Any) -> pd.DataFrame:
    """Each column's held-out score as an estimator's only feature, and why it has none."""
    learner, models = learner_of(study, estimator, scoring), study.models(names)
    trials = models.trials("Fitting each column", learner, [[feature] for feature in models.features(names)])
    failures = [next((trial.failure for trial in of_column if trial.failure), None) for of_column in trials]
    scores = [np.mean([trial.score for trial in of_column]) for of_column in trials]
    reasons = [
        f"the estimator failed ({failure})" if failure else "the scorer gave NaN" if np.isnan(score) else None
        for failure, score in zip(failures, scores)
    ]
    return by_feature(names, model_score=scores, reason=reasons)


def _checked_sets(sets: Mapping[str, Any], known: Sequence[str], what: str) -> dict[str, tuple[str, ...]]:
    require(isinstance(sets, Mapping), f"{what} must be a dict from a name to a list of columns.")
    checked = {str(label): as_names(getattr(names, "selected", names)) for label, names in sets.items()}
    for label, names in checked.items():
        require(names, f"{label!r} in {what} has no columns; give it some, or leave it out.")
        for name in set(names).difference(known):
            raise unknown(f"candidate column (in {what})", name, known)
    return checked


def _inputs_of(study: Study, model: Any) -> list[str]:
    """The columns that a fitted model takes, in its order."""
    if hasattr(model, "feature_names_in_"):
        names = list(map(str, model.feature_names_in_))
        absent = [name for name in names if name not in study.plan.catalog.fields]
        require(not absent, f"The model was fitted on {few(absent)}, which the data lacks; pass data with its columns.")
        return names
    names, expected = study.supported(study.candidates), getattr(model, "n_features_in_", None)
    require(
        expected in (None, len(names)),
        f"The model was fitted on {expected} unnamed columns, not {len(names)}; list them in columns, in order.",
    )
    return [name for name in study.options.columns if name in names] if study.options.columns else names


def permutation_importance(
    study: Study, model: Any, names: Sequence[str], n_repeats: int, feature_groups: Mapping[str, Any], refit: bool
) -> pd.DataFrame:
    from ..stats.models.estimators import is_fitted

    require(is_count(n_repeats), f"n_repeats must be a whole number of at least 1, not {n_repeats!r}.")
    fitted = not refit and is_fitted(model)
    learner, inputs = learner_of(study, model, fitted=fitted), _inputs_of(study, model) if fitted else names
    groups = _checked_sets(feature_groups, inputs, "feature_groups")
    models = study.models(inputs, for_fitted_model=fitted)
    shuffled: dict[str, Sequence[str]] = {}
    for name in (name for name in names if name in inputs):
        shuffled |= {label: members for label, members in groups.items() if name in members} or {name: (name,)}
    losses = models.losses(
        learner, sorted(models.features(inputs)), list(map(models.features, shuffled.values())), n_repeats, fitted
    )
    return by_feature(list(shuffled), importance_mean=losses.mean(axis=1), importance_std=losses.std(axis=1))


def compare(study: Study, subsets: Mapping[str, Any], estimator: Any) -> pd.DataFrame:
    names = study.supported(study.candidates)
    chosen = _checked_sets(subsets, names, "subsets")
    require("all" not in chosen, "The name 'all' is taken by the set of all columns; give your subset another.")
    chosen["all"] = tuple(names)
    learner = learner_of(study, default_estimator(study) if estimator is None else estimator)
    models = study.models(names)
    trials = models.trials("Fitting subsets", learner, list(map(models.features, chosen.values())))
    for label, of_subset in zip(chosen, trials):
        for failure in filter(None, (trial.failure for trial in of_subset)):
            raise DistselError(f"The estimator failed on the subset {label!r}: {failure}")
    scores, seconds = np.array([[trial[:2] for trial in of_subset] for of_subset in trials]).transpose(2, 0, 1)
    table = {
        "n_features": list(map(len, chosen.values())),
        "score": scores.mean(axis=1),
        "score_std": scores.std(axis=1),
        "fit_seconds": seconds.mean(axis=1),
    }
    return pd.DataFrame(table, pd.Index(chosen, name="subset", dtype=str))
