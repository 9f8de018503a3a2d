"""Weights reach every fit and score, and undo the lifting of a rare class."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import distsel as ds
from distsel.models.permutation import shuffle_losses
from distsel.models.scoring import Scorer, auc_of
from distsel.models.weighting import balances_by_rows, fit_weighted, refusing_weights
from distsel.steps.answers import Description
from distsel.steps.learning import fits_for

NAMES = ["a", "b", "c"]
EXACT = {"tol": 1e-10, "max_iter": 1000}
WEIGHTED = {"weights": "w", "cv": "fold"}


def table(classes, whole=False, n_rows=600):
    """Heavy rows follow `a`, and the more numerous light rows follow `b`."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=NAMES)
    heavy = random.random(n_rows) < 0.25
    y = 2 * np.where(heavy, frame.a, frame.b) + random.normal(size=n_rows)
    weight = np.where(heavy, 12, 1) * (random.integers(1, 3, n_rows) if whole else random.uniform(0.5, 2, n_rows))
    frame["y"] = (y > 1).astype(int) if classes else y
    return frame.assign(w=weight if whole else weight / weight.mean(), fold=np.arange(n_rows) % 3)


def repeated(frame):
    return frame.loc[frame.index.repeat(frame.w)].drop(columns="w").reset_index(drop=True)


def by_scikit_learn(frame, estimator, scoring):
    x = StandardScaler().fit(frame[NAMES], sample_weight=frame.w).transform(frame[NAMES])
    scores = []
    for fold in range(3):
        test = (frame.fold == fold).to_numpy()
        model = clone(estimator).fit(x[~test], frame.y[~test], sample_weight=frame.w[~test])
        scores.append(metrics.get_scorer(scoring)(model, x[test], frame.y[test], sample_weight=frame.w[test]))
    return np.mean(scores)


def score_of_all(frame, estimator, **options):
    return ds.compare(frame, "y", {}, estimator=estimator, **options).at["all", "score"]


def own_accuracy(model, X, y, sample_weight=None):
    return np.average(model.predict(X) == y, weights=sample_weight)


def own_r2(model, X, y, sample_weight=None):
    return metrics.r2_score(y, model.predict(X), sample_weight=sample_weight)


def mean_margin(model, X, y, sample_weight=None):
    """Unlike AUC, it does not turn on how rounding breaks ties between levels."""
    return np.average(model.decision_function(X) * (2 * y - 1), weights=sample_weight)


def unweighted_precision(model, X, y):
    return metrics.average_precision_score(y, model.predict_proba(X)[:, 1])


@pytest.mark.parametrize(
    ("estimator", "scoring", "oracle"),
    [
        (Ridge(50), None, "r2"),
        (Ridge(50), "neg_mean_absolute_error", "neg_mean_absolute_error"),
        (LogisticRegression(**EXACT), None, "roc_auc"),
        (DecisionTreeClassifier(max_depth=2), None, "roc_auc"),
        (LogisticRegression(**EXACT), "average_precision", "average_precision"),
        (LogisticRegression(**EXACT), metrics.make_scorer(metrics.f1_score), "f1"),
        (LogisticRegression(**EXACT), own_accuracy, "accuracy"),
    ],
)
def test_scores_match_scikit_learn(estimator, scoring, oracle, source):
    frame = table(classes=not isinstance(estimator, Ridge))
    score = score_of_all(source(frame), estimator, scoring=scoring, **WEIGHTED)
    assert score == pytest.approx(by_scikit_learn(frame, estimator, oracle), abs=1e-7)


def test_auc_of_many_classes_with_ties_matches_scikit_learn():
    random = np.random.default_rng(0)
    y, weight = random.integers(3, size=300), random.lognormal(size=300)
    outputs = random.integers(4, size=(300, 3)) + np.eye(3)[y]
    expected = [metrics.roc_auc_score(y == at, outputs[:, at], sample_weight=weight) for at in range(3)]
    assert auc_of(y, outputs, range(3), weight) == pytest.approx(np.mean(expected))


def with_gaps_and_levels(frame):
    random = np.random.default_rng(1)
    level = np.where(frame.w > 2, random.integers(60, 70, len(frame)), random.integers(60, size=len(frame)))
    return frame.assign(c=(frame.c + frame.w).mask(frame.index % 7 == 0), level=level.astype(str))


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(500),
        make_pipeline(StandardScaler(), Ridge(500)),
        RidgeClassifier(500, class_weight="balanced"),
        make_pipeline(StandardScaler(), RidgeClassifier(500, class_weight="balanced")),
    ],
)
def test_whole_weights_score_as_repeated_rows(estimator):
    classes = sklearn.base.is_classifier(estimator)
    frame = with_gaps_and_levels(table(classes, whole=True))
    options = {"estimator": estimator, "scoring": mean_margin if classes else None, "cv": "fold"}
    weighted = ds.score(frame, "y", weights="w", **options)["model_score"]
    pd.testing.assert_series_equal(weighted, ds.score(repeated(frame), "y", **options)["model_score"], atol=1e-8)


STEPS = [
    (False, ds.KeepBest("model_score", k=1, estimator=Ridge(50))),
    (False, ds.FromModel(Ridge(50))),
    (False, ds.FromModel(make_pipeline(StandardScaler(), Ridge(50)))),
    (False, ds.Recursive(Ridge(50))),
    (False, ds.Recursive()),
    (False, ds.Sequential(Ridge(50))),
    (False, ds.Sequential()),
    (False, ds.Lasso()),
    (True, ds.Lasso()),
    (True, ds.Recursive(LogisticRegression(**EXACT))),
]


def assert_same_details(step, one, other):
    assert one.selected == other.selected
    assert one.details.keys() == other.details.keys()
    for name in one.details:
        if name.startswith(step.name):
            pd.testing.assert_frame_equal(one.details[name], other.details[name], atol=1e-6)


@pytest.mark.parametrize(("classes", "step"), STEPS, ids=repr)
def test_steps_treat_whole_weights_as_repeated_rows(classes, step):
    frame = with_gaps_and_levels(table(classes, whole=True))
    weighted = ds.select(frame, "y", recipe=[step], **WEIGHTED)
    assert_same_details(step, weighted, ds.select(repeated(frame), "y", recipe=[step], cv="fold"))


@pytest.mark.parametrize(
    ("classes", "step"), [*STEPS, (False, ds.Permutation(Ridge(50))), (True, ds.BoostedTrees(1))], ids=repr
)
def test_the_scale_of_the_weights_changes_nothing(classes, step):
    frame = table(classes)
    results = [ds.select(frame.assign(w=frame.w * scale), "y", recipe=[step], **WEIGHTED) for scale in (1, 1e-3)]
    assert_same_details(step, *results)


@pytest.mark.parametrize("classes", [False, True])
def test_auto_follows_the_heavy_rows(classes):
    frame = table(classes, n_rows=3000)
    assert ds.select(frame, "y", k=1, **WEIGHTED).selected == ["a"]
    assert ds.select(frame.drop(columns="w"), "y", k=1, cv="fold").selected == ["b"]


@pytest.mark.parametrize("seed", range(3))
def test_auto_finds_no_signal_in_noise_under_skewed_weights(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(3000, 6)), columns=list("abcdey"))
    frame["w"] = random.lognormal(sigma=2, size=len(frame))
    assert not ds.select(frame, "y", weights="w").evidence["signal"]


def test_shuffling_agrees_with_repeated_rows_on_average():
    frame = table(False, whole=True)
    frame["a"] += frame.w / 6  # so that it matters which rows lend their values
    model = LinearRegression().fit(frame[NAMES], frame.y)
    weighted = ds.permutation_importance(model, frame, "y", n_repeats=400, exclude=["fold"], weights="w")
    plain = ds.permutation_importance(model, repeated(frame), "y", n_repeats=400, exclude=["fold"])
    error = np.hypot(weighted.importance_std, plain.importance_std) / np.sqrt(400)
    assert (abs(weighted.importance_mean - plain.importance_mean) < 4 * error).all()


@pytest.mark.parametrize("model", [LogisticRegression(), ensemble.RandomForestClassifier(5, random_state=0)])
def test_the_shortcuts_of_shuffling_take_weights(model):
    frame = table(True)
    x, y, weight = frame[NAMES].to_numpy(), frame.y.to_numpy(), frame.w.to_numpy()
    given = clone(model).fit(x, y), x, y, Scorer(None, False), [[0], [1, 2]], [0, 1], 3
    np.testing.assert_allclose(shuffle_losses(*given, True, weight), shuffle_losses(*given, False, weight), atol=1e-10)
    np.testing.assert_allclose(shuffle_losses(*given, weight=np.full(len(y), 0.3)), shuffle_losses(*given))


class Watched(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        assert sample_weight is not None
        return super().fit(X, y, sample_weight)


class WatchedScaler(StandardScaler):
    def fit(self, X, y=None, sample_weight=None):
        assert sample_weight is not None
        return super().fit(X, y, sample_weight)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of the defaults of LogisticRegressionCV
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(WatchedScaler(), "passthrough", make_pipeline(Watched())),
        make_pipeline(make_column_transformer((WatchedScaler(), [0, 1])), Watched()),
        make_pipeline(WatchedScaler(), ensemble.AdaBoostClassifier(Watched(), n_estimators=2)),
        make_pipeline(make_column_transformer((WatchedScaler(), [0, 1])), ensemble.HistGradientBoostingClassifier()),
        GridSearchCV(Watched(), {"C": [1, 2]}, scoring=["f1", "roc_auc"], refit="f1"),
        GridSearchCV(make_pipeline(WatchedScaler(), GaussianNB()), {"gaussiannb": [Watched()]}),
        OneVsRestClassifier(Watched()),
        GridSearchCV(ensemble.AdaBoostClassifier(Watched()), {"n_estimators": [2]}),
        make_pipeline(make_column_transformer((WatchedScaler(), [0, 1])), LogisticRegressionCV(Cs=2)),
        make_pipeline(make_column_transformer((WatchedScaler(), [0, 1])), LogisticRegressionCV(Cs=2, scoring="f1")),
        CalibratedClassifierCV(make_pipeline(WatchedScaler(), Watched())),
        TunedThresholdClassifierCV(Watched()),
        ensemble.VotingClassifier([("one", make_pipeline(Watched())), ("two", GaussianNB())], voting="soft"),
        ensemble.StackingClassifier([("one", Watched())], Watched()),
        ensemble.StackingClassifier([("one", Watched())]),
        ensemble.BaggingClassifier(GaussianNB()),
    ],
    ids=lambda each: type(each).__name__,
)
def test_weights_reach_the_estimators_inside(estimator, routing):
    frame = table(True)
    assert refusing_weights(estimator) is None
    with sklearn.config_context(enable_metadata_routing=routing):
        fit_weighted(clone(estimator), frame[NAMES].to_numpy(), frame.y.to_numpy(), frame.w.to_numpy())


@pytest.mark.parametrize("scoring", [None, "r2", own_r2])
@pytest.mark.parametrize(
    "inner", [Ridge(), make_pipeline(Ridge()), ensemble.VotingRegressor([("one", Ridge())]), RidgeCV([1.0])], ids=repr
)
def test_a_search_scores_its_candidates_with_weights(inner, scoring):
    frame = table(False)
    x, y, weight = frame[NAMES].to_numpy(), frame.y.to_numpy(), frame.w.to_numpy()
    train, test = np.arange(400), np.arange(400, 600)
    search = GridSearchCV(clone(inner), {}, scoring=scoring, cv=[(train, test)])
    fit_weighted(search, x, y, weight)
    expected = Ridge().fit(x[train], y[train], weight[train]).score(x[test], y[test], weight[test])
    assert search.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "scoring", "named"),
    [
        (KNeighborsClassifier(), None, "KNeighborsClassifier"),
        (make_pipeline(StandardScaler(), KNeighborsClassifier()), None, "KNeighborsClassifier"),
        (GridSearchCV(KNeighborsClassifier(), {}), None, "KNeighborsClassifier"),
        (GridSearchCV(GaussianNB(), {}, scoring=unweighted_precision), None, "GridSearchCV"),
        (GaussianNB(), unweighted_precision, "unweighted_precision"),
        (GaussianNB(), "rand_score", "rand_score"),
        (GaussianNB(), metrics.make_scorer(lambda y, predicted: 0.0), "make_scorer"),
    ],
)
def test_what_cannot_take_weights_is_refused_before_any_pass(estimator, scoring, named, monkeypatch):
    monkeypatch.setattr("distsel.pipeline.passes.Passes.make", None)
    frame, options = table(True), {"scoring": scoring, **WEIGHTED}
    for call in (
        lambda: ds.select(frame, "y", recipe=[ds.DropConstant(), ds.Recursive(estimator)], **options),
        lambda: ds.score(frame, "y", estimator=estimator, **options),
        lambda: ds.permutation_importance(estimator, frame, "y", **options),
        lambda: score_of_all(frame, estimator, **options),
    ):
        with pytest.raises(ds.DistselError, match=f"{named}.* cannot take weights"):
            call()


def test_auto_refuses_a_scorer_without_weights():
    with pytest.raises(ds.DistselError, match="cannot take weights"):
        ds.select(table(True), "y", scoring=unweighted_precision, **WEIGHTED)


def test_a_fitted_model_need_not_take_weights():
    frame = table(True)
    model = KNeighborsClassifier(15).fit(frame[NAMES], frame.y)
    assert ds.permutation_importance(model, frame, "y", weights="w").at["a", "importance_mean"] > 0


@pytest.fixture(scope="module")
def rare():
    """1% positives, and the average precision of the one column that matters."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400_000, 2)), columns=["a", "b"])
    frame["y"] = (random.random(len(frame)) < expit(1.2 * frame.a - 5.3)).astype(int)
    return frame, metrics.average_precision_score(frame.y, frame.a)


SAMPLED = {"scoring": "average_precision", "max_rows": 40_000}


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        (LogisticRegression(), "average_precision"),
        (LogisticRegression(class_weight="balanced"), "average_precision"),
        (LogisticRegression(), unweighted_precision),
        (LinearDiscriminantAnalysis(), "average_precision"),
    ],
)
def test_lifting_leaves_average_precision_as_it_is(rare, estimator, scoring):
    frame, truth = rare
    options = SAMPLED | {"scoring": scoring}
    assert score_of_all(frame, estimator, **options) == pytest.approx(truth, abs=0.02)
    scores = ds.score(frame, "y", estimator=estimator, **options)["model_score"]
    assert scores["a"] == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize("fitted", [False, True])
def test_lifting_leaves_permutation_importance_as_it_is(rare, fitted):
    frame, truth = rare
    model = LogisticRegression().fit(frame[["a", "b"]], frame.y) if fitted else LogisticRegression()
    losses = ds.permutation_importance(model, frame, "y", **SAMPLED)
    assert losses.at["a", "importance_mean"] == pytest.approx(truth - frame.y.mean(), abs=0.02)


def test_lifting_leaves_the_evidence_of_auto_as_it_is(rare):
    frame, truth = rare
    result = ds.select(frame, "y", **SAMPLED)
    assert result.evidence["score_chosen"] == pytest.approx(truth, abs=0.02)
    assert result.details["BoostedTrees curve"]["score"].to_numpy() == pytest.approx(truth, abs=0.02)


def test_lifting_leaves_probabilities_calibrated(rare):
    frame, _ = rare
    truth = -metrics.log_loss(frame.y, expit(1.2 * frame.a - 5.3))
    options = SAMPLED | {"scoring": "neg_log_loss"}
    assert ds.select(frame, "y", **options).evidence["score_chosen"] == pytest.approx(truth, rel=0.03)
    assert score_of_all(frame, LogisticRegression(), **options) == pytest.approx(truth, rel=0.03)


def test_balanced_classes_stay_balanced_when_lifted(rare):
    frame, _ = rare
    model = RidgeClassifier(class_weight="balanced")
    truth = metrics.recall_score(frame.y, clone(model).fit(frame[["a", "b"]], frame.y).predict(frame[["a", "b"]]))
    assert score_of_all(frame, model, **SAMPLED | {"scoring": "recall"}) == pytest.approx(truth, abs=0.02)
    assert not balances_by_rows(make_pipeline(model))
    assert balances_by_rows(OneVsRestClassifier(model))
    assert balances_by_rows(GridSearchCV(RidgeClassifier(), {"class_weight": [None, "balanced"]}))


@pytest.mark.parametrize(
    ("estimator", "fitted", "lifts"),
    [
        (LogisticRegression(), False, "fitting"),
        (KNeighborsClassifier(), False, ""),
        (KNeighborsClassifier(), True, "scoring"),
        (ensemble.HistGradientBoostingClassifier(), False, "scoring"),
    ],
)
def test_classes_are_lifted_only_where_weights_undo_it(estimator, fitted, lifts):
    data = Description(target=SimpleNamespace(regression=False))
    assert fits_for(data, estimator, fitted=fitted).size.lifts == lifts
    assert not fits_for(data, estimator, unweighted_precision, fitted).size.lifts


def test_boosted_trees_can_follow_themselves():
    frame = table(True, n_rows=3000)[["c", "b", "a", "y", "w", "fold"]]
    assert ds.select(frame, "y", recipe=[ds.BoostedTrees(2), ds.BoostedTrees(1)], **WEIGHTED).selected == ["a"]
