"""What the steps that fit estimators share, and the tables that come from fits alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..engine.dataset import Study
from ..errors import DistselError, few, require, unknown
from ..models.labels import as_learnt
from ..models.learnt import columns_behind, names_of
from ..models.scoring import Scorer
from ..options import as_names, is_count
from ..results.record import Record
from .base import by_feature

if TYPE_CHECKING:
    from ..models.estimators import Learner, Trial


def scorer_of(study: Study, scoring: Any = None, fitted_model: Any = None) -> Scorer:
    target = study.target
    classes = target.modelled_classes
    if classes and hasattr(fitted_model, "classes_"):
        classes = tuple(as_learnt(classes, np.asarray(fitted_model.classes_).tolist()))
    scorer = Scorer(scoring or study.options.scoring, target.regression, classes, fitted_model is not None)
    if scorer.is_users_own and study.options.positive is not None and classes[0] == 1:
        study.warn(
            f"The scoring function is given the classes as they are, so it must itself treat {target.positive!r} as "
            "the positive one; scikit-learn's metrics do so with pos_label."
        )
    return scorer


def learner_of(study: Study, estimator: Any, scoring: Any = None, fitted: bool = False) -> Learner:
    # scikit-learn takes a second to import, which recipes without estimators should not pay
    from ..models import estimators

    target, seed = study.target, study.options.random_state
    estimators.check_estimator(estimator, target.regression)
    if fitted:
        return estimators.Learner(estimator, scorer_of(study, scoring, estimator), seed, "raw", is_fitted=True)
    copy = estimators.prepared(estimator, seed, target.modelled_classes)
    return estimators.Learner(copy, scorer_of(study, scoring), seed, estimators.form_for(copy))


def first_failure(trials: Sequence[Trial]) -> str | None:
    return next((trial.failure for trial in trials if trial.failure), None)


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
    failures = {name: failure for name, own in zip(names, trials) if (failure := first_failure(own))}
    if failures:
        example = next(iter(failures.values()))
        require(len(failures) < len(names), f"No column has a model_score. {example}")
        study.warn(f"There is no model_score for {few(failures)}. {example}")
    scores = [np.mean([trial.score for trial in own]) for own in trials]
    return by_feature(names, model_score=scores, reason=[failures.get(name) for name in names])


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
    if learnt := names_of(model):
        return columns_behind(learnt, study.plan.catalog.fields)
    names, expected = study.supported(study.candidates), getattr(model, "n_features_in_", None)
    require(
        expected in (None, len(names)),
        f"The model was fitted on {expected} unnamed columns, not {len(names)}; list them in columns, in order.",
    )
    return [name for name in study.options.columns if name in names] if study.options.columns else names


def permutation_importance(
    study: Study, model: Any, names: Sequence[str], n_repeats: int, feature_groups: Mapping[str, Any], refit: bool
) -> pd.DataFrame:
    from ..models.estimators import is_fitted

    require(is_count(n_repeats), f"n_repeats must be a whole number of at least 1, not {n_repeats!r}.")
    fitted = not refit and is_fitted(model)
    learner, inputs = learner_of(study, model, fitted=fitted), _inputs_of(study, model) if fitted else names
    groups = _checked_sets(feature_groups, inputs, "feature_groups")
    models = study.models(inputs, for_fitted_model=fitted)
    shuffled: dict[str, Sequence[str]] = {}
    for name in (name for name in names if name in inputs):
        shuffled |= {label: members for label, members in groups.items() if name in members} or {name: (name,)}
    features = sorted(models.features(inputs))
    losses = models.losses(learner, features, list(map(models.features, shuffled.values())), n_repeats)
    return by_feature(list(shuffled), importance_mean=losses.mean(axis=1), importance_std=losses.std(axis=1))


def _rebuilt(study: Study, selection: Record) -> list[str]:
    """A selection's columns, with those that it derived added to the study, unless the data holds them already."""
    names, derived = [], selection.derived
    for name in selection.selected:
        if name in derived and name not in study.candidates:
            column = derived[name]
            if column.source not in study.candidates:
                raise unknown(f"candidate column (the source of {name!r})", column.source, study.candidates)
            name = study.derive(name, column)  # another selection may mean something else by this name
        names.append(name)
    return names


def compare(study: Study, subsets: Mapping[str, Any], estimator: Any) -> pd.DataFrame:
    require(isinstance(subsets, Mapping), "subsets must be a dict from a name to a list of columns, or a Selection.")
    subsets = {label: _rebuilt(study, each) if isinstance(each, Record) else each for label, each in subsets.items()}
    names = study.supported(study.candidates)
    known = [*names, *study.plan.catalog.derived]
    chosen = _checked_sets(subsets, known, "subsets")
    require("all" not in chosen, "The name 'all' is taken by the set of all columns; give your subset another.")
    chosen["all"] = tuple(names)
    learner = learner_of(study, default_estimator(study) if estimator is None else estimator)
    models = study.models(known)
    trials = models.trials("Fitting subsets", learner, list(map(models.features, chosen.values())))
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
    return pd.DataFrame(table, pd.Index(chosen, name="subset", dtype=str))
