import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, RidgeClassifier, RidgeCV
from sklearn.metrics import get_scorer, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

from distsel.errors import DistselError
from distsel.models import permutation
from distsel.models.permutation import shuffle_losses
from distsel.models.scoring import Scorer, auc_of, r2_of

GROUPS, SEEDS = [[0], [1], [2, 3], [3, 0], [4], [5]], [1, 2, 3, 4, 4, 5]
FOREST = {"n_estimators": 8, "random_state": 0}
TREES = [
    RandomForestClassifier(**FOREST),
    ExtraTreesClassifier(max_depth=3, **FOREST),
    DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
    RandomForestRegressor(**FOREST),
    ExtraTreesRegressor(**FOREST),
    ExtraTreeRegressor(random_state=0),
]
LINEAR = [LinearRegression(), RidgeCV(), Lasso(0.1), LogisticRegression()]


def fitted(model, n_classes=2, gaps=False, decimals=3):
    """The model fitted on half of some rows, and the other half. The last column is constant."""
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 6)).round(decimals) * [1, 1, 1, 1, 1, 0]
    y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=600)
    if not is_regressor(model):
        y = np.array([-1, 1, 5])[np.digitize(y, [-1, 1][: n_classes - 1])]
    if gaps:
        X[:, :2][random.random((600, 2)) < 0.2] = np.nan
        X[300::7, 2] = np.nan  # never missing in training
    return clone(model).fit(X[:300], y[:300]), X[300:], y[300:]


def assert_paths_agree(model, X, y, scoring, tolerance=1e-10):
    scorer = Scorer(scoring, is_regressor(model))
    fast, general = (shuffle_losses(model, X, y, scorer, GROUPS, SEEDS, 2, fast) for fast in (True, False))
    np.testing.assert_allclose(fast, general, atol=tolerance)
    assert fast[0].any()
    assert not fast[-1].any()


@pytest.mark.parametrize(
    ("model", "n_classes", "scoring", "oracle"),
    [
        (LinearRegression(), 0, None, "r2"),
        (LinearRegression(), 0, "neg_mean_absolute_error", "neg_mean_absolute_error"),
        (TREES[0], 2, None, "roc_auc"),
        (TREES[0], 3, None, "roc_auc_ovr"),
        (LogisticRegression(), 2, "roc_auc", "roc_auc"),
        (LogisticRegression(), 3, "roc_auc_ovr", "roc_auc_ovr"),
        (RidgeClassifier(), 2, None, "roc_auc"),
    ],
)
def test_scores_match_scikit_learn(model, n_classes, scoring, oracle):
    scorer = pickle.loads(pickle.dumps(Scorer(scoring, is_regressor(model))))
    case = fitted(model, n_classes)
    assert scorer(*case) == pytest.approx(get_scorer(oracle)(*case), abs=1e-12)


def test_undefined_scores_are_nan():
    assert np.isnan(r2_of([0.1] * 3, [1, 2, 3]))
    assert np.isnan(auc_of([1, 1], [0.2, 0.8], [0, 1]))
    assert np.isnan(auc_of([1, 1], np.eye(3)[:2], [0, 1, 2]))


def test_auc_skips_a_class_that_is_absent():
    assert auc_of(["a", "c"], np.eye(3)[[0, 2]], ["a", "b", "c"]) == 1


def test_a_bad_scoring_is_refused_at_once():
    with pytest.raises(DistselError, match="did you mean 'accuracy'"):
        Scorer("acuracy", False)


@pytest.mark.parametrize("model", TREES + LINEAR, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("decimals", [0, 3])
def test_shortcuts_give_what_the_general_path_gives(model, decimals):
    cases = [(0, None), (0, "neg_median_absolute_error")]
    if not is_regressor(model):
        cases = [(2, None), (3, None), (2, "average_precision"), (2, "accuracy"), (3, "f1_macro"), (3, "neg_log_loss")]
    for n_classes, scoring in cases:
        # Different leaves whose shares add up to the same number are ranked by rounding, in scikit-learn too.
        by_rounding = hasattr(model, "n_estimators") and not decimals and scoring in (None, "average_precision")
        tolerance = 1e-3 if by_rounding and n_classes else 1e-10
        assert_paths_agree(*fitted(model, n_classes, decimals=decimals), scoring, tolerance)


@pytest.mark.parametrize("model", TREES, ids=lambda model: type(model).__name__)
def test_trees_route_missing_values_in_small_batches(model, monkeypatch):
    monkeypatch.setattr(permutation, "BATCH_BYTES", 1)
    assert_paths_agree(*fitted(model, gaps=True), None)


def test_a_loss_is_the_fall_in_score():
    model, X, y = fitted(TREES[3])
    shuffled = X.copy()
    shuffled[:, :2] = X[np.random.default_rng(7).permutation(len(X)), :2]
    expected = r2_score(y, model.predict(X)) - r2_score(y, model.predict(shuffled))
    assert shuffle_losses(model, X, y, Scorer(None, True), [[3], [0, 1]], [1, 7], 1)[1, 0] == pytest.approx(expected)


def test_a_frame_keeps_its_dtypes_names_and_index():
    columns = {"a": pd.Categorical(list("xyzx")), "b": pd.array([1, None, 3, 4]), "c": list("pqrs")}
    frame = pd.DataFrame(columns, index=[3, 3, 1, 0]).astype({"c": object})

    def rows_in_place(model, X, y):
        assert X.dtypes.equals(frame.dtypes) and X.index.equals(frame.index)
        return (X["c"].to_numpy() == frame["c"].to_numpy()).sum()

    losses = shuffle_losses(LinearRegression(), frame, None, Scorer(rows_in_place, True), [[0, 1], [2]], [0, 0], 5)
    assert not losses[0].any() and losses[1].any()


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_model_that_works_in_place_leaves_the_input_alone(form):
    model, X, y = fitted(make_pipeline(StandardScaler(copy=False), LinearRegression()))
    given = form(X.copy())
    losses = shuffle_losses(model, given, y, Scorer(None, True), GROUPS, SEEDS, 2)
    np.testing.assert_array_equal(given, X)
    np.testing.assert_allclose(losses[-1], 0, atol=1e-12)
