"""What the steps that fit estimators share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import few, require
from ..models.labels import as_learnt
from ..models.sample import SampleSize
from ..models.scoring import Scorer, takes_weights
from .answers import Answers, Description
from .base import by_feature
from .requests import Fits

if TYPE_CHECKING:
    from ..models.estimators import Learner, Trial


def scores_weighted(data: Description, scoring: Any = None) -> bool:
    """Whether the scorer takes weights. With the user's `weights`, it must."""
    scoring = scoring or data.options.scoring
    takes = takes_weights(scoring)
    require(
        takes or data.options.weights is None,
        f"The scorer {getattr(scoring, '__name__', scoring)!r} cannot take weights; "
        "use a scoring that has a parameter sample_weight, or leave out weights.",
    )
    return takes


def _fits_weighted(data: Description, estimator: Any) -> bool:
    """Whether the estimator takes weights. With the user's `weights`, it must."""
    from ..models import estimators, weighting

    estimators.require_estimator(estimator)
    refusing = weighting.refusing_weights(estimator)
    require(
        refusing is None or data.options.weights is None,
        f"{refusing} cannot take weights; use an estimator whose fit takes sample_weight, as any estimator or "
        "scoring inside it must too, or leave out weights.",
    )
    return refusing is None


def scorer_for(data: Description, scoring: Any = None, fitted_model: Any = None) -> Scorer:
    target = data.require_target()
    scores_weighted(data, scoring)
    classes = target.modelled_classes
    if classes and hasattr(fitted_model, "classes_"):
        classes = tuple(as_learnt(classes, np.asarray(fitted_model.classes_).tolist()))
    return Scorer(scoring or data.options.scoring, target.regression, classes, fitted_model is not None)


def scorer_of(answers: Answers, scoring: Any = None, fitted_model: Any = None) -> Scorer:
    scorer = scorer_for(answers.data, scoring, fitted_model)
    if scorer.is_users_own and answers.data.options.positive is not None and scorer.classes[0] == 1:
        answers.warn(
            "The scoring function is given the classes as they are, so it must itself treat "
            f"{answers.target.positive!r} as the positive one; scikit-learn's metrics do so with pos_label."
        )
    return scorer


def fits_for(data: Description, estimator: Any, scoring: Any = None, fitted: bool = False) -> Fits:
    """The request for a sample that suits this estimator and scorer. With `weights`, both must take them.

    Rare classes are lifted only where weights can undo that; otherwise the classes are drawn in proportion.
    """
    from ..models.weighting import balances_by_rows, is_slowed_by_weights

    undone = scores_weighted(data, scoring)
    if not fitted:
        undone &= _fits_weighted(data, estimator) and not balances_by_rows(estimator)
    if not undone or data.require_target().regression:
        return Fits(SampleSize(data.options.max_rows))
    sparingly = fitted or (data.options.weights is None and is_slowed_by_weights(estimator))
    return Fits(SampleSize(data.options.max_rows, "scoring" if sparingly else "fitting"))


def check_learner(data: Description, estimator: Any, scoring: Any = None) -> None:
    learner_of(Answers(pd.DataFrame(), data), estimator, scoring)


def learner_of(answers: Answers, estimator: Any, scoring: Any = None, fitted: bool = False) -> Learner:
    # scikit-learn takes a second to import, which recipes without estimators should not pay
    from ..models import estimators

    target, seed = answers.target, answers.data.options.random_state
    estimators.check_estimator(estimator, target.regression)
    if fitted:
        return estimators.Learner(estimator, scorer_of(answers, scoring, estimator), seed, "raw", is_fitted=True)
    copy = estimators.prepared(estimator, seed, target.modelled_classes)
    _fits_weighted(answers.data, copy)
    return estimators.Learner(copy, scorer_of(answers, scoring), seed, estimators.form_for(copy))


def first_failure(trials: Sequence[Trial]) -> str | None:
    return next((trial.failure for trial in trials if trial.failure), None)


def model_scores(answers: Answers, estimator: Any, scoring: Any) -> pd.DataFrame:
    """Each column's held-out score as an estimator's only feature, and why it has none."""
    names, models = answers.names, answers.require_models()
    learner = learner_of(answers, estimator, scoring)
    trials = models.trials("Fitting each column", learner, [[feature] for feature in models.features(names)])
    failures = {name: failure for name, own in zip(names, trials) if (failure := first_failure(own))}
    if failures:
        example = next(iter(failures.values()))
        require(len(failures) < len(names), f"No column has a model_score. {example}")
        answers.warn(f"There is no model_score for {few(failures)}. {example}")
    scores = [np.mean([trial.score for trial in own]) for own in trials]
    return by_feature(names, model_score=scores, reason=[failures.get(name) for name in names])


def shuffling_losses(
    answers: Answers, learner: Learner, sets: Mapping[str, Sequence[str]], n_repeats: int
) -> pd.DataFrame:
    """What a model of the columns in play loses when each set of them is shuffled."""
    models = answers.require_models()
    features = sorted(models.features(answers.names))
    losses = models.losses(learner, features, list(map(models.features, sets.values())), n_repeats)
    return by_feature(list(sets), importance_mean=losses.mean(axis=1), importance_std=losses.std(axis=1))
