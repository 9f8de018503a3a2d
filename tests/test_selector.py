"""`Selector` as a scikit-learn transformer."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from dask.callbacks import Callback
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data, parametrize_with_checks

import distsel as ds


@pytest.fixture(scope="module")
def X():
    values = np.random.default_rng(0).standard_normal((300, 5))
    return pd.DataFrame(values, columns=list("abcde"), index=np.arange(300) * 3)


@pytest.fixture(scope="module")
def y(X):
    return (X["b"] - X["d"] > 0).astype(int)


def expected_failures(selector):
    reason = "copies of a row pass for evidence in a test of significance, and weights do not"
    return {"check_sample_weight_equivalence_on_dense_data": reason} if selector.recipe == "screen" else {}


@parametrize_with_checks([ds.Selector(recipe="screen")], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_weights_equal_repeated_rows_in_scikit_learns_own_check():
    selector = ds.Selector([ds.KeepBest("mse", k=3)], task="regression")
    check_sample_weight_equivalence_on_dense_data("Selector", selector)


def test_a_frame_keeps_its_names_and_index(X, y):
    selector = ds.Selector(recipe="screen", k=2).fit(X, y)
    assert list(selector.get_support()) == [False, True, False, True, False]
    assert list(selector.get_support(indices=True)) == [1, 3]
    assert list(selector.get_feature_names_out()) == ["b", "d"]
    pd.testing.assert_frame_equal(selector.transform(X), X[["b", "d"]])


def test_an_array_gives_an_array_or_what_set_output_asks(X, y):
    selector, array = ds.Selector(recipe="screen", k=2), X.to_numpy()
    np.testing.assert_array_equal(selector.fit_transform(array, y.to_numpy()), array[:, [1, 3]])
    framed = clone(selector.set_output(transform="pandas")).fit_transform(array, y.to_numpy())
    pd.testing.assert_frame_equal(framed, pd.DataFrame(array[:, [1, 3]], columns=["x1", "x3"]))


def test_the_target_is_matched_by_position(X, y):
    relabelled = y.set_axis(y.index[::-1])
    with pytest.warns(UserWarning, match="same index in a different order") as caught:
        selector = ds.Selector(recipe="screen", k=2).fit(X, relabelled)
    assert list(selector.get_feature_names_out()) == ["b", "d"]
    assert str(caught[0].message) in selector.result_.warnings


def test_an_index_that_was_reset_gives_no_warning(X, y):
    assert ds.Selector(recipe="screen", k=2).fit(X, y.reset_index(drop=True)).result_.warnings == []


@pytest.mark.parametrize("kind", ["frame", "path", "unnamed", "pair", "arrays"])
def test_validation_data_is_what_scores(X, write_parquet, kind):
    y = (X["b"] + X["c"] ** 3).rename("price")
    train, test = X[:200], X[200:]
    both = test.assign(price=y)
    arguments, validation = {
        "frame": ((train, y[:200]), both.assign(note="unused")),
        "path": ((train, y[:200]), write_parquet(both)),
        "unnamed": ((train, y.to_numpy()[:200]), both),
        "pair": ((train, y[:200]), (test, y[200:])),
        "arrays": ((train.to_numpy(), y.to_numpy()[:200]), (test.to_numpy(), y.to_numpy()[200:])),
    }[kind]
    selector = ds.Selector([ds.KeepBest("mse", k=1)], validation=validation).fit(*arguments)
    errors = [np.polyval(np.polyfit(train[name], y[:200], 1), test[name]) - y[200:] for name in X]
    assert list(selector.result_.table["mse"]) == pytest.approx(np.square(errors).mean(axis=1))
    assert list(selector.get_support(indices=True)) == [2]


def test_validation_data_without_the_target_is_refused(X, y):
    with pytest.raises(ds.DistselError, match="which column of the validation data is y"):
        ds.Selector("screen", validation=X).fit(X, y)


def test_a_pipeline_passes_on_the_selected_columns(X, y):
    pipeline = make_pipeline(ds.Selector(recipe=[ds.MRMR(2)]), LogisticRegression()).fit(X, y)
    assert list(pipeline[-1].feature_names_in_) == ["b", "d"]
    expected = LogisticRegression().fit(X[["b", "d"]], y).predict_proba(X[["b", "d"]])
    np.testing.assert_allclose(pipeline.predict_proba(X), expected)


def test_grid_search_tunes_k(X, y):
    pipeline = make_pipeline(ds.Selector(recipe="screen"), LogisticRegression())
    search = GridSearchCV(pipeline, {"selector__k": [1, 2]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"selector__k": 2}


def test_derived_columns_are_among_the_names_out(X, y):
    data = X[["a"]].assign(x=X["c"].mask(y == 1))
    selector = ds.Selector(recipe=[ds.MissingIndicators(), ds.KeepBest("auc", k=1)]).set_output(transform="pandas")
    assert list(selector.fit_transform(data, y)["x_missing"]) == list(y == 1)
    assert list(selector.get_feature_names_out()) == ["x_missing"]


def test_a_dask_frame_stays_lazy(X, y):
    lazy = dd.from_pandas(X, npartitions=3)
    selector = ds.Selector(recipe="screen", k=2).fit(X, y)
    started = []
    with Callback(start=started.append):
        transformed = selector.transform(lazy)
    assert not started
    assert isinstance(transformed, dd.DataFrame)
    pd.testing.assert_frame_equal(transformed.compute(), X[["b", "d"]])


def test_transform_before_fit_is_refused(X):
    with pytest.raises(NotFittedError):
        ds.Selector(recipe="screen").transform(X)


@pytest.fixture(scope="module")
def weight(X):
    """Nothing where `d` decides the target, so that `b` alone matters."""
    return (X["d"].abs() < 0.3) * np.linspace(1, 3, len(X))


@pytest.mark.parametrize("kind", ["series", "list", "name", "arrays", "dask", "polars"])
def test_sample_weight_is_the_weights_column(X, y, weight, kind):
    expected = ds.select(X.assign(y=y, w=weight), "y", recipe="screen", weights="w")
    arguments = {
        "series": lambda: (X, y, weight),
        "list": lambda: (X, y, weight.tolist()),
        "name": lambda: (X.assign(w=weight), y, "w"),
        "arrays": lambda: (X.to_numpy(), y.to_numpy(), weight.to_numpy()),
        "dask": lambda: [dd.from_pandas(each, npartitions=2) for each in (X, y, weight)],
        "polars": lambda: (pl.from_pandas(X), y.to_numpy(), weight.to_numpy()),
    }[kind]()
    selector = ds.Selector("screen").fit(*arguments)
    assert list(selector.get_support(indices=True)) == [1]
    assert list(selector.result_.table["auc"]) == pytest.approx(list(expected.table["auc"]))
    assert selector.transform(arguments[0]).shape[1] == 1


def test_validation_arrays_take_weights(X, weight):
    y = X["b"] + X["c"] ** 3
    selector = ds.Selector([ds.Score("mse")], validation=(X[200:], y[200:], weight[200:]))
    selector.fit(X[:200], y[:200], sample_weight=weight[:200])
    line = np.polyfit(X["c"][:200], y[:200], 1, w=np.sqrt(weight[:200]))
    expected = np.average((np.polyval(line, X["c"][200:]) - y[200:]) ** 2, weights=weight[200:])
    assert selector.result_.table.loc["c", "mse"] == pytest.approx(expected)


def test_groups_are_the_groups_column(X, y):
    groups = np.arange(len(X)) // 10
    selector = ds.Selector([ds.Score("mse")]).fit(X, y, groups=groups)
    expected = ds.score(X.assign(y=y, g=groups), "y", "mse", groups="g")
    assert list(selector.result_.table["mse"]) == list(expected["mse"])
    assert list(selector.feature_names_in_) == list(X)


def test_weights_and_groups_are_routed_through_a_pipeline(X, y, weight):
    with sklearn.config_context(enable_metadata_routing=True):
        selector = ds.Selector("screen", cv=GroupKFold(3)).set_fit_request(sample_weight=True, groups=True)
        pipeline = make_pipeline(selector, LogisticRegression().set_fit_request(sample_weight=False))
        pipeline.fit(X, y, sample_weight=weight, groups=np.arange(len(X)) // 2)
    assert list(pipeline[-1].feature_names_in_) == ["b"]
