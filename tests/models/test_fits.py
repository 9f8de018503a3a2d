"""Everything that fits an estimator, against scikit-learn on the same folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import (
    RFE,
    RFECV,
    SelectFromModel,
    SequentialFeatureSelector,
    mutual_info_classif,
    mutual_info_regression,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, scale
from sklearn.tree import DecisionTreeRegressor

import distsel as ds

NAMES = list("abcde")
ROWS = 300


@pytest.fixture(scope="module")
def numbers():
    """Standardised already, so that scikit-learn and distsel fit the same numbers."""
    rng = np.random.default_rng(0)
    x = scale(rng.standard_normal((ROWS, 5)))
    y = x @ [0, 2, 0, -1, 0.5] + 0.5 * rng.standard_normal(ROWS)
    return pd.DataFrame(x, columns=NAMES).assign(y=y, fold=rng.permutation(ROWS) % 3)


@pytest.fixture(scope="module")
def classes(numbers):
    return numbers.assign(y=(numbers["y"] > 0.5).astype(int))


@pytest.fixture(scope="module")
def mixed():
    """A category and a number carry the signal; both have gaps."""
    rng = np.random.default_rng(1)
    city, amount = rng.integers(4, size=ROWS), rng.standard_normal(ROWS)
    return pd.DataFrame(
        {
            "noise": rng.standard_normal(ROWS),
            "city": np.array(["Oslo", "Lima", "Pune", None])[city],
            "colour": rng.choice(["red", "green", "blue"], ROWS),
            "amount": np.where(rng.random(ROWS) < 0.1, np.nan, amount),
            "y": np.array([0, 3, -2, 2])[city] + 1.5 * amount + 0.3 * rng.standard_normal(ROWS),
            "shop": rng.integers(20, size=ROWS),
            "day": pd.date_range("2024-01-01", periods=ROWS),
        }
    )


def run(data, step, **options):
    return ds.select(data, target="y", recipe=[step], cv="fold", **options)


def held_out(estimator, frame, names, scoring=None):
    return cross_val_score(estimator, frame[names], frame["y"], cv=PredefinedSplit(frame["fold"]), scoring=scoring)


def supported(selector, frame):
    return list(selector.fit(frame[NAMES].to_numpy(), frame["y"]).get_feature_names_out(NAMES))


class Opaque(RegressorMixin, BaseEstimator):
    """Hides a fitted model's type, so that no shortcut applies."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.model_ = clone(self.model).fit(X, y)
        self.feature_names_in_, self.n_features_in_ = self.model_.feature_names_in_, X.shape[1]
        return self

    def predict(self, X):
        return self.model_.predict(X)


class Picky(Ridge):
    def fit(self, X, y):
        if len(np.unique(X)) <= 2:
            raise ValueError("too few values for my taste")
        return super().fit(X, y)


class Broken(Ridge):
    def fit(self, X, y):
        raise ValueError("out of order")


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_model_score_is_the_held_out_score_of_one_column(numbers, source, scoring):
    table = ds.score(source(numbers), target="y", estimator=Ridge(), scoring=scoring, cv="fold")
    expected = {name: held_out(Ridge(), numbers, [name], scoring).mean() for name in NAMES}
    assert table["model_score"].to_dict() == pytest.approx(expected)


def test_model_auc_comes_from_probabilities(numbers):
    rng = np.random.default_rng(2)
    risk = numbers["b"] + 1.5 * rng.standard_normal(ROWS)
    rare = numbers.assign(y=(risk > risk.quantile(0.96)).astype(int), fold=risk.rank().astype(int) % 3)
    found = ds.score(rare, target="y", estimator=LogisticRegression(), cv="fold")["model_score"]
    assert found["b"] == pytest.approx(held_out(LogisticRegression(), rare, ["b"], "roc_auc").mean())
    assert found["b"] > 0.7


def test_many_classes_score_one_against_the_rest(numbers):
    data = numbers.assign(y=np.array(["low", "middle", "high"])[np.digitize(numbers["y"], [-1, 1])])
    found = ds.score(data, target="y", estimator=LogisticRegression(), cv="fold")["model_score"]
    assert found["b"] == pytest.approx(held_out(LogisticRegression(), data, ["b"], "roc_auc_ovr").mean())


def test_a_failure_on_one_column_is_its_reason(numbers):
    data = numbers.assign(flag=numbers["b"] > 0)
    table = ds.score(data, target="y", estimator=Picky(), cv="fold")
    assert list(table.index[table["model_score"].isna()]) == ["flag"]
    assert "too few values for my taste" in table.loc["flag", "reason"]
    assert run(data, ds.KeepBest("model_score", k=2, estimator=Picky())).selected == ["b", "d"]


@pytest.mark.parametrize(
    "step",
    [
        ds.KeepBest("model_score", k=1, estimator=Broken()),
        ds.FromModel(Broken()),
        ds.Permutation(Broken(), 1),
        ds.Recursive(Broken(), k=1),
        ds.Sequential(Broken(), k=1),
    ],
    ids=repr,
)
def test_a_failure_on_every_column_stops_with_its_message(numbers, step):
    with pytest.raises(ds.DistselError, match="out of order"):
        run(numbers, step)


@pytest.mark.parametrize(("name", "peer"), [("numbers", mutual_info_regression), ("classes", mutual_info_classif)])
def test_mi_knn_matches_scikit_learn(request, source, name, peer):
    data = request.getfixturevalue(name).drop(columns="fold")
    found = ds.score(source(data), target="y", metrics=["mi_knn"])["mi_knn"]
    assert list(found) == pytest.approx(peer(data[NAMES], data["y"], random_state=0), abs=1e-6)


def test_mi_knn_gives_ties_no_spurious_score():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"flat": 1.0, "dice": rng.integers(6, size=50_000), "y": np.arange(50_000) < 50})
    found = ds.score(data, target="y", metrics=["mi_knn"])["mi_knn"]
    assert found["flat"] == 0
    assert 0 <= found["dice"] < 0.001


def test_permutation_of_a_line_matches_the_closed_form(numbers, source):
    model = LinearRegression().fit(numbers[NAMES], numbers["y"])
    table = ds.permutation_importance(model, source(numbers), target="y", exclude=["fold"], n_repeats=30)
    assert list(table.index) == NAMES
    # Shuffling a column of unit variance adds twice its squared coefficient to the squared error.
    expected = 2 * model.coef_**2 / numbers["y"].var(ddof=0)
    assert list(table["importance_mean"]) == pytest.approx(expected, rel=0.05, abs=0.002)
    assert table.loc["b", "importance_std"] > 0


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        DecisionTreeRegressor(random_state=0),
        RandomForestRegressor(5, random_state=0),
        ExtraTreesRegressor(5, random_state=0),
    ],
    ids=repr,
)
def test_shortcuts_give_what_predicting_gives(numbers, model):
    hidden = Opaque(model).fit(numbers[NAMES][:150], numbers["y"][:150])
    options = {"target": "y", "exclude": ["fold"], "n_repeats": 2}
    fast, plain = (ds.permutation_importance(each, numbers[150:], **options) for each in (hidden.model_, hidden))
    pd.testing.assert_frame_equal(fast, plain, atol=1e-9)


def test_a_fitted_model_is_not_refitted(numbers):
    model = DecisionTreeRegressor(max_depth=1).fit(numbers[NAMES], numbers["d"])
    found = ds.permutation_importance(model, numbers, target="y", exclude=["fold"])["importance_mean"]
    assert list(found.index[found.abs() > 1e-12]) == ["d"]


def test_permutation_scores_only_held_out_rows(numbers):
    # A full tree learns noise by heart: on its training rows, every column would cost about 1.
    data = numbers[["a", "c"]].assign(y=numbers["e"])
    found = ds.permutation_importance(DecisionTreeRegressor(), data, target="y", n_repeats=10)["importance_mean"]
    assert (found.abs() < 0.4).all()


def test_a_group_of_columns_is_shuffled_as_one(numbers):
    # Only a shuffle that parts the twins changes their difference.
    data = numbers.assign(twin=numbers["a"])[["a", "twin", "b", "y"]]
    model = LinearRegression().fit(data[["a", "twin", "b"]], data["y"])
    model.coef_ = np.array([5.0, -5.0, 2.0])
    apart = ds.permutation_importance(model, data, target="y")["importance_mean"]
    together = ds.permutation_importance(model, data, target="y", feature_groups={"pair": ["a", "twin"]})
    assert apart["a"] > 1
    assert list(together.index) == ["pair", "b"]
    assert together.loc["pair", "importance_mean"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("fitted", [False, True])
def test_a_pipeline_gets_the_raw_columns(mixed, source, fitted):
    data = mixed[["noise", "city", "colour", "y"]].fillna({"city": "Rome"})
    encoder = make_column_transformer((OneHotEncoder(), ["city", "colour"]), ("passthrough", ["noise"]))
    model = make_pipeline(encoder, Ridge())
    if fitted:
        model.fit(data.drop(columns="y"), data["y"])
    found = ds.permutation_importance(model, source(data), target="y", n_repeats=2, cv=2)["importance_mean"]
    assert list(found.index) == ["noise", "city", "colour"]
    assert found["city"] > 0.5
    assert (found[["noise", "colour"]].abs() < 0.05).all()


@pytest.mark.parametrize("threshold", ["mean", "median", 0.2])
@pytest.mark.parametrize("estimator", [Ridge(), RandomForestRegressor(5, random_state=0)], ids=repr)
def test_from_model_matches_scikit_learn(numbers, estimator, threshold):
    expected = supported(SelectFromModel(estimator, threshold=threshold), numbers)
    assert run(numbers, ds.FromModel(estimator, threshold=threshold)).selected == expected


@pytest.mark.parametrize("estimator", [LogisticRegression(), RandomForestClassifier(5, random_state=0)], ids=repr)
def test_recursive_matches_rfe(classes, estimator):
    result = run(classes, ds.Recursive(estimator, k=1))
    peer = RFE(estimator, n_features_to_select=1)
    assert result.selected == supported(peer, classes)
    assert list(result.details["Recursive"].loc[NAMES, "rank"]) == list(peer.ranking_)


def test_recursive_matches_rfecv_and_its_curve(classes, source):
    peer = RFECV(LogisticRegression(), cv=PredefinedSplit(classes["fold"]), scoring="roc_auc")
    result = run(source(classes), ds.Recursive(LogisticRegression(), rule="best"))
    assert result.selected == supported(peer, classes)
    curve = result.details["Recursive curve"].loc[peer.cv_results_["n_features"]]
    assert list(curve["score"]) == pytest.approx(peer.cv_results_["mean_test_score"])


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_sequential_matches_scikit_learn(numbers, direction):
    estimator, folds = KNeighborsRegressor(), PredefinedSplit(numbers["fold"])
    peer = SequentialFeatureSelector(estimator, n_features_to_select=3, direction=direction, cv=folds)
    result = run(numbers, ds.Sequential(estimator, k=3, direction=direction))
    assert result.selected == supported(peer, numbers)
    expected = held_out(estimator, numbers, result.selected).mean()
    assert result.details["Sequential curve"].loc[3, "score"] == pytest.approx(expected)


def test_compare_scores_each_subset_beside_all(numbers, source):
    subsets = {"signal": ["b", "d"], "noise": ["a"]}
    table = ds.compare(source(numbers), target="y", subsets=subsets, estimator=Ridge(), cv="fold")
    assert table["n_features"].to_dict() == {"signal": 2, "noise": 1, "all": 5}
    for label, names in (subsets | {"all": NAMES}).items():
        scores = held_out(Ridge(), numbers, names)
        assert list(table.loc[label, ["score", "score_std"]]) == pytest.approx([scores.mean(), scores.std()])
    assert (table["fit_seconds"] > 0).all()


def test_compare_has_a_default_estimator_for_categories_and_gaps(mixed):
    table = ds.compare(mixed, target="y", subsets={"noise": ["noise"]}, exclude=["shop", "day"], cv=2)
    assert table.loc["noise", "score"] < 0.1
    assert table.loc["all", "score"] > 0.6


def test_compare_names_an_unknown_column(numbers):
    with pytest.raises(ds.DistselError, match="absent"):
        ds.compare(numbers, target="y", subsets={"typo": ["absent"]})


@pytest.mark.parametrize("folds", [{}, {"groups": "shop"}, {"time": "day"}], ids=["plain", "groups", "time"])
@pytest.mark.parametrize(
    "step",
    [
        ds.KeepBest("model_score", k=2, estimator=Ridge()),
        ds.KeepBest("mi_knn", k=2),
        ds.MRMR(2),
        ds.FromModel(Ridge(), threshold="median"),
        ds.Permutation(Ridge(), 2),
        ds.Recursive(),
        ds.Recursive(Ridge()),
        ds.Sequential(),
        ds.Sequential(Ridge(), k=2),
    ],
    ids=repr,
)
def test_categories_and_gaps_are_judged_whole_under_any_folds(mixed, step, folds):
    result = ds.select(mixed, target="y", recipe=[step], columns=list(mixed)[:4], cv=3, **folds)
    assert result.selected == ["city", "amount"]


def test_groups_stop_a_model_from_recognising_a_shop():
    rng = np.random.default_rng(0)
    shop = np.repeat(np.arange(60), 5)
    data = pd.DataFrame({"size": rng.random(60)[shop], "shop": shop, "y": rng.standard_normal(60)[shop]})
    options = {"target": "y", "columns": ["size"], "estimator": DecisionTreeRegressor()}
    assert ds.score(data, **options).loc["size", "model_score"] > 0.9
    assert ds.score(data, groups="shop", **options).loc["size", "model_score"] < 0.1


def test_time_trains_on_the_past_only():
    # A tree can fill in a trend but never extend it.
    order = np.random.default_rng(0).permutation(ROWS)
    data = pd.DataFrame({"trend": order / 7, "day": order, "y": order / 3})
    options = {"target": "y", "columns": ["trend"], "estimator": DecisionTreeRegressor()}
    assert ds.score(data, **options).loc["trend", "model_score"] > 0.99
    assert ds.score(data, time="day", **options).loc["trend", "model_score"] < 0


def test_max_rows_samples_the_whole_table(source):
    seen = []

    class Spy(Ridge):
        def fit(self, X, y):
            seen.append(np.asarray(y))
            return super().fit(X, y)

    data = pd.DataFrame({"x": np.sin(np.arange(3000)), "y": np.arange(3000.0)})
    ds.select(source(data), target="y", recipe=[ds.FromModel(Spy())], max_rows=200)
    [rows] = seen
    assert 100 < len(rows) <= 200
    assert rows.min() < 300
    assert rows.max() > 2700


def test_a_sample_too_large_for_memory_is_refused_with_its_size(write_parquet):
    data = pd.DataFrame(np.random.default_rng(0).integers(9, size=(200_000, 60), dtype=np.int8)).add_prefix("x")
    with pytest.raises(ds.DistselError, match=r"\d ?[MG]i?B") as refusal:
        # Any fit would fail with another message, so the refusal came first.
        recipe = [ds.FromModel(Broken())]
        ds.select(write_parquet(data), target="x0", recipe=recipe, max_rows=200_000, memory_limit="32MB")
    assert "max_rows" in str(refusal.value)


def test_every_step_agrees_on_threads_and_on_a_cluster(mixed, numbers, write_parquet, client):
    path = write_parquet(mixed.join(numbers[NAMES]), [[100, 50], [150]])
    forest = RandomForestRegressor(3)
    recipe = [
        *(ds.MissingIndicators(), ds.DateParts(), ds.OneHot(), ds.DropCollinear(10), ds.MRMR(12)),
        *(ds.KeepBest("model_score", k=10, estimator=Ridge()), ds.Lasso(), ds.FromModel(forest, threshold=0.001)),
        *(ds.Permutation(forest, 5), ds.Recursive(Ridge(), k=4), ds.Sequential(Ridge(), k=3)),
    ]
    options = {"target": "y", "recipe": recipe, "groups": "shop", "cv": 3, "max_rows": 250}
    threads, cluster = ds.select(path, **options), ds.select(path, client=client, **options)
    assert "amount" in threads.selected
    assert len(threads.selected) == 3
    pd.testing.assert_frame_equal(threads.table, cluster.table)


def test_a_toml_recipe_is_the_same_as_its_steps(classes, tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(
        """
        [[steps]]
        step = "FromModel"
        threshold = "median"
        estimator = { name = "RandomForestClassifier", n_estimators = 5, max_depth = 3 }

        [[steps]]
        step = "Sequential"
        k = 2
        direction = "backward"
        estimator = { name = "LogisticRegression" }
        """
    )
    steps = [
        ds.FromModel(RandomForestClassifier(5, max_depth=3), threshold="median"),
        ds.Sequential(LogisticRegression(), k=2, direction="backward"),
    ]
    found, expected = (ds.select(classes, target="y", recipe=recipe, cv="fold") for recipe in (path, steps))
    assert found.selected == ["b", "d"]
    pd.testing.assert_frame_equal(found.table, expected.table)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ('step = "Laso"', "Laso"),
        ('step = "MRMR"\nk = 2\nkay = 3', "kay"),
        ('step = "FromModel"', "estimator"),
        ('step = "FromModel"\nestimator = { name = "collections.Counter" }', "collections.Counter"),
        ('step = "FromModel"\nestimator = { name = "Ridge", alfa = 1 }', "alfa"),
        ("step = ", "recipe.toml"),
    ],
)
def test_a_wrong_toml_recipe_names_the_fault(numbers, tmp_path, fields, named):
    path = tmp_path / "recipe.toml"
    path.write_text(f"[[steps]]\n{fields}\n")
    with pytest.raises(ds.DistselError, match=named):
        ds.select(numbers, target="y", recipe=str(path))
