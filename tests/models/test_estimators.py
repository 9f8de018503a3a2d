"""A user's estimator and scorer see the columns and classes as the user knows them, and no failure is a score."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, scale
from threadpoolctl import threadpool_limits

import distsel as ds
from distsel.models.scoring import scores_classes

ROWS = 600
QUICK_TREES = {"n_estimators": 8, "n_jobs": 1}


@pytest.fixture(autouse=True, scope="module")
def one_thread_for_the_oracles():
    """OpenMP crawls when other tests hold the cores."""
    with threadpool_limits(1):
        yield


def run(data, *steps, **options):
    return ds.select(data, "y", recipe=list(steps), **options)


# Importance


@pytest.fixture(scope="module")
def rare():
    """The rare flag and the rare level have the largest coefficients, and explain the least."""
    rng = np.random.default_rng(1)
    rows = np.arange(2000)
    data = pd.DataFrame(
        {
            "flag": rows < 4,
            "ones": (rows % 500 == 7).astype(int),
            "kind": np.where(rows % 500 == 9, "odd", rng.choice(["p", "q"], 2000)),
            "a": rng.standard_normal(2000),
            "half": rng.random(2000) < 0.5,
        }
    )
    y = 5 * (data["flag"] + data["ones"] + (data["kind"] == "odd")) + data["a"] + data["half"]
    return data.assign(y=y + 0.1 * rng.standard_normal(2000))


@pytest.mark.parametrize("first", [[], [ds.OneHot()]], ids=["whole", "one-hot"])
@pytest.mark.parametrize(
    "step",
    [
        ds.Recursive(k=2),
        ds.Recursive(Ridge(), k=2),
        ds.Recursive(make_pipeline(SimpleImputer(), Ridge()), k=2),
        ds.FromModel(Ridge(), threshold=0.4),
    ],
    ids=repr,
)
def test_a_large_coefficient_of_few_rows_is_no_importance(rare, first, step):
    assert run(rare, *first, step).selected == ["a", "half"]


def test_importance_is_the_spread_of_a_columns_term(rare):
    x = pd.get_dummies(rare.drop(columns="y"), drop_first=True).astype(float)
    terms = x * LinearRegression().fit(x, rare["y"]).coef_
    expected = terms.T.groupby(lambda name: name.split("_")[0]).sum().T.std(ddof=0)
    found = run(rare, ds.FromModel(LinearRegression())).table["importance"]
    assert found.to_dict() == pytest.approx(expected.to_dict())


def test_importance_for_many_classes_matches_scikit_learn(rare):
    data = rare.drop(columns="kind").assign(y=pd.qcut(rare["y"], 3, labels=False))
    peer = SelectFromModel(LogisticRegression()).fit(scale(data.drop(columns="y").astype(float)), data["y"])
    found = run(data, ds.FromModel(LogisticRegression())).table["importance"]
    assert list(found) == pytest.approx(np.abs(peer.estimator_.coef_).sum(axis=0))


def test_coefficients_of_components_are_not_taken_for_those_of_columns(rare):
    data = rare[["half", "flag", "a", "y"]]
    assert run(data, ds.Recursive(make_pipeline(PCA(), Ridge()), k=1)).selected == ["a"]


def test_recursive_on_one_hot_ames_matches_scikit_learn(shared_data):
    ames = pd.read_csv(shared_data / "ames.csv").drop(columns="Id")
    y = np.log(ames.pop("SalePrice"))
    x = pd.get_dummies(ames.fillna(ames.median(numeric_only=True)))
    peer = RFE(Ridge(), n_features_to_select=30, step=5).fit(scale(x.astype(float)), y)
    chosen = run(x.assign(y=y), ds.Recursive(Ridge(), k=30, step=5)).selected
    assert chosen == list(x.columns[peer.support_])
    assert cross_val_score(Ridge(), x[chosen], y, cv=KFold(5, shuffle=True, random_state=0)).mean() > 0.8


# Failures


@pytest.fixture(scope="module")
def numbers():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(scale(rng.standard_normal((ROWS, 3))), columns=list("abc"))
    return data.assign(y=data["a"] + 0.7 * data["b"] + rng.standard_normal(ROWS), fold=np.arange(ROWS) % 3)


class RefusesFlags(Ridge):
    def fit(self, X, y):
        if any(len(np.unique(column)) == 2 for column in X.T):
            raise ValueError("no flags please")
        return super().fit(X, y)


@pytest.mark.parametrize("k", [2, None])
def test_sequential_names_a_fit_that_fails(numbers, k):
    result = run(numbers.assign(flag=numbers["y"] > 0), ds.Sequential(RefusesFlags(), k=k), cv="fold")
    assert result.selected == ["a", "b"]
    [warning] = result.warnings
    assert "'flag'" in warning
    assert "no flags please" in warning
    assert "no flags please" in result.table.loc["flag", "reason"]


def test_sequential_stops_if_failures_keep_it_from_k(numbers):
    data = numbers[["a", "y"]].assign(up=numbers["y"] > 0, down=numbers["y"] < -1)
    with pytest.raises(ds.DistselError, match="no flags please"):
        run(data, ds.Sequential(RefusesFlags(), k=2))


def test_a_column_without_a_model_score_is_named(numbers):
    data = numbers.assign(flag=numbers["y"] > 0)
    [warning] = run(data, ds.KeepBest("model_score", k=1, estimator=RefusesFlags()), cv="fold").warnings
    assert "'flag'" in warning
    assert "no flags please" in warning


def raises(model, X, y):
    raise KeyError("lost the key")


def nan_on_the_first_fold(model, X, y):
    return np.nan if np.max(y) > 50 else model.score(X, y)


CALLS = {
    "Sequential": lambda data, **given: run(data, ds.Sequential(Ridge(), k=1), **given),
    "backward": lambda data, **given: run(data, ds.Sequential(Ridge(), direction="backward"), **given),
    "Recursive": lambda data, **given: run(data, ds.Recursive(Ridge()), **given),
    "Permutation": lambda data, **given: run(data, ds.Permutation(Ridge()), **given),
    "KeepBest": lambda data, **given: run(data, ds.KeepBest("model_score", k=1, estimator=Ridge()), **given),
    "score": lambda data, **given: ds.score(data, "y", estimator=Ridge(), **given),
    "compare": lambda data, **given: ds.compare(data, "y", {"one": ["a"]}, Ridge(), **given),
    "permutation_importance": lambda data, **given: ds.permutation_importance(Ridge(), data, "y", **given),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("scoring", "named"), [(raises, "lost the key"), (nan_on_the_first_fold, "gave NaN")])
def test_a_scorer_that_fails_stops_the_call(numbers, call, scoring, named):
    data = numbers.assign(y=numbers["y"].mask(numbers.index == 0, 100))
    with pytest.raises(ds.DistselError, match=named):
        CALLS[call](data, scoring=scoring, cv="fold")


@pytest.mark.parametrize(("scoring", "named"), [(raises, "lost the key"), (lambda *_: np.nan, "gave NaN")])
def test_a_scorer_that_fails_stops_auto(numbers, scoring, named):
    with pytest.raises(ds.DistselError, match=named):
        ds.select(numbers, "y", scoring=scoring, cv="fold")


# Classes

LABELS = {  # the common class, and the rare one
    "words": ("stay", "leave"),
    "booleans": (True, False),
    "zero is rare": (1, 0),
    "one and two": (1, 2),
    "yes and no": ("Yes", "No"),
}
METRICS = {
    "recall": metrics.recall_score,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
    "average_precision": metrics.average_precision_score,
    "neg_brier_score": lambda y, chance: -metrics.brier_score_loss(y, chance),
}


def labelled(numbers, labels):
    return numbers.assign(y=np.array(labels)[(numbers["y"] > 0.6).astype(int)])


def written(frame, tmp_path):
    frame.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def score_of_class(name, model, X, y, label):
    if name in ("average_precision", "neg_brier_score"):
        return METRICS[name](y == label, model.predict_proba(X)[:, list(model.classes_).index(label)])
    return METRICS[name](y == label, model.predict(X) == label)


def held_out(data, name, label, estimator=None):
    def scoring(model, X, y):
        return score_of_class(name, model, X, y, label)

    folds = PredefinedSplit(data["fold"])
    estimator = estimator or LogisticRegression()
    return cross_val_score(estimator, data[list("abc")], data["y"], cv=folds, scoring=scoring).mean()


def compared(data, estimator=None, **options):
    return ds.compare(data, "y", {}, estimator or LogisticRegression(), cv="fold", **options).loc["all", "score"]


def shuffling_cost(score, X, column):
    """Of the first shuffle that the default seed gives."""
    order = np.random.default_rng(0).permutation(len(X))
    return score(X) - score(X.assign(**{column: X[column].array[order]}))


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("name", METRICS)
def test_a_named_scorer_scores_the_positive_class(numbers, tmp_path, labels, name):
    data = labelled(numbers, labels)
    X, path = data[list("abc")], written(data, tmp_path)
    model = LogisticRegression().fit(X, data["y"])
    for positive, label in [(None, labels[1]), (labels[0], labels[0])]:
        assert compared(path, scoring=name, positive=positive) == pytest.approx(held_out(data, name, label))
        found = ds.permutation_importance(model, path, "y", scoring=name, positive=positive, n_repeats=1)
        cost = shuffling_cost(lambda X, label=label: score_of_class(name, model, X, data["y"], label), X, "a")
        assert found.loc["a", "importance_mean"] == pytest.approx(cost)


def own_scorers(label):
    return {
        "pos_label": make_scorer(metrics.recall_score, pos_label=label),
        "labels": make_scorer(metrics.recall_score, labels=[label], average="macro"),
        "metric": make_scorer(lambda y, predicted: (predicted[y == label] == label).mean()),
        "function": lambda model, X, y: metrics.recall_score(y, model.predict(X), pos_label=label),
    }


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("kind", own_scorers(0))
def test_a_scorer_that_names_a_class_scores_that_class(numbers, labels, kind):
    data = labelled(numbers, labels)
    X = data[list("abc")]
    model = LogisticRegression().fit(X, data["y"])
    for label in labels:
        scoring = own_scorers(label)[kind]
        assert compared(data, scoring=scoring) == pytest.approx(held_out(data, "recall", label))
        found = ds.permutation_importance(model, data, "y", scoring=scoring, n_repeats=1)
        cost = shuffling_cost(lambda X, label=label: score_of_class("recall", model, X, data["y"], label), X, "a")
        assert found.loc["a", "importance_mean"] == pytest.approx(cost)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("label", LABELS["words"])
def test_outputs_follow_the_class_that_a_scorer_names(numbers, method, label):
    data = labelled(numbers, LABELS["words"])
    scoring = make_scorer(metrics.average_precision_score, response_method=method, pos_label=label)
    assert compared(data, scoring=scoring) == pytest.approx(held_out(data, "average_precision", label))


@pytest.mark.parametrize("kind", own_scorers(1))
def test_among_words_one_stands_for_the_positive_class(numbers, kind):
    data = labelled(numbers, LABELS["words"])
    assert compared(data, scoring=own_scorers(1)[kind]) == pytest.approx(held_out(data, "recall", "leave"))


def test_a_function_is_said_not_to_follow_positive(numbers):
    data = labelled(numbers, (0, 1))
    table = ds.compare(data, "y", {}, LogisticRegression(), scoring=own_scorers(1)["function"], positive=0)
    [warning] = table.attrs["warnings"]
    assert "must itself treat 0" in warning


def test_a_class_that_the_target_lacks_is_refused(numbers):
    data = labelled(numbers, LABELS["words"])
    with pytest.raises(ds.DistselError, match="pos_label names 'quit'"):
        compared(data, scoring=own_scorers("quit")["pos_label"])
    with pytest.raises(ds.DistselError, match="class_weight names 'quit'"):
        compared(data, LogisticRegression(class_weight={"quit": 3}))
    model = LogisticRegression().fit(data[list("abc")], data["y"] == "stay")
    with pytest.raises(ds.DistselError, match="predicts the classes False, True"):
        ds.permutation_importance(model, data, "y")


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_class_weights_follow_their_classes(numbers, labels):
    data, estimator = labelled(numbers, labels), LogisticRegression(class_weight={labels[1]: 5})
    expected = held_out(data, "recall", labels[1], estimator)
    assert compared(data, make_pipeline(estimator), scoring="recall") == pytest.approx(expected)


def test_xgboost_is_fitted_on_words(numbers):
    data, estimator = labelled(numbers, LABELS["words"]), xgboost.XGBClassifier(**QUICK_TREES)
    expected = held_out(labelled(numbers, (0, 1)), "recall", 0, estimator)
    assert compared(data, estimator, scoring=own_scorers("stay")["function"]) == pytest.approx(expected)


def test_a_model_of_zeros_and_ones_is_scored_on_yes_and_no(numbers, tmp_path):
    data, X = labelled(numbers, (0, 1)), numbers[list("abc")]
    model = xgboost.XGBClassifier(**QUICK_TREES).fit(X, data["y"])
    path = written(labelled(numbers, ("No", "Yes")), tmp_path)
    found = ds.permutation_importance(model, path, "y", scoring="recall", positive="No", n_repeats=1)
    cost = shuffling_cost(lambda X: score_of_class("recall", model, X, data["y"], 0), X, "a")
    assert found.loc["a", "importance_mean"] == pytest.approx(cost)


@pytest.mark.parametrize("label", LABELS["words"])
def test_auto_scores_the_class_that_a_scorer_names(numbers, label):
    data = labelled(numbers, LABELS["words"])
    found = ds.select(data, "y", scoring=own_scorers(label)["pos_label"], cv="fold").evidence["score_all"]
    # The oracle is another model, and the two classes' recalls are 0.2 apart.
    assert found == pytest.approx(held_out(data, "recall", label), abs=0.05)


# Fitted models and files


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {
            "floor": rng.integers(1, 4, ROWS),
            "unit price ": rng.standard_normal(ROWS).round(3),
            "size (é)": pd.Categorical(rng.choice(["S", "M", "L", None], ROWS), ["S", "M", "XL", "L"]),
            "zone": pd.Categorical(rng.choice([30, 10, 20], ROWS), [30, 10, 20], ordered=True),
            "member": rng.choice(["Yes", "No"], ROWS),
        }
    )
    effects = data["unit price "] + 2 * (data["size (é)"] == "M") + (data["zone"] == 10) + (data["member"] == "Yes")
    return data.assign(y=effects + 0.3 * data["floor"])


class Picks(TransformerMixin, BaseEstimator):
    """Records no names."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.column_stack([X["floor"], X["member"] == "Yes"])


def encoding(*steps):
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(make_column_transformer((encoder, ["member", "zone"]), remainder="drop"), Ridge())


def yes_as_one(X):
    return X[["member"]].eq("Yes").astype(int)


MEMBER_AS = {
    "words": lambda member: member,
    "category": lambda member: member.astype(pd.CategoricalDtype(["Yes", "No"])),
    "boolean": lambda member: member == "Yes",
    "number": lambda member: (member == "Yes").astype(int),
}
FITTED = [
    *((lightgbm.LGBMRegressor(**QUICK_TREES, verbose=-1), member) for member in ("category", "boolean")),
    *((xgboost.XGBRegressor(**QUICK_TREES, enable_categorical=True), member) for member in ("category", "number")),
    *((HistGradientBoostingRegressor(max_iter=8), member) for member in ("category", "boolean")),
    *((encoding(), member) for member in ("words", "boolean")),
    (encoding(SimpleImputer(strategy="most_frequent")), "number"),
    (make_pipeline(make_column_transformer((StandardScaler(), ["member"])), Ridge()), "boolean"),
    (make_pipeline(FunctionTransformer(yes_as_one), OneHotEncoder(), Ridge()), "words"),
    (make_pipeline(Picks(), Ridge()), "words"),
    (GridSearchCV(lightgbm.LGBMRegressor(**QUICK_TREES, verbose=-1), {"num_leaves": [8]}, cv=2), "category"),
]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(("model", "member"), FITTED)
def test_a_fitted_model_gets_a_file_as_its_own_frame_was(shop, tmp_path, write_parquet, model, member, kind):
    X = shop.drop(columns="y").assign(member=MEMBER_AS[member](shop["member"]))
    model.fit(X, shop["y"])
    path = written(shop, tmp_path) if kind == "csv" else write_parquet(X.assign(y=shop["y"]))
    found = ds.permutation_importance(model, path, "y", n_repeats=1)["importance_mean"]
    expected = [shuffling_cost(lambda X: metrics.r2_score(shop["y"], model.predict(X)), X, name) for name in X]
    assert list(found) == pytest.approx(expected, abs=1e-9)
    assert found["member"] > 0.05


@pytest.mark.parametrize("step", [OneHotEncoder(categories=[["No", "Yes"]]), StandardScaler()], ids=repr)
def test_a_pipeline_to_be_fitted_gets_yes_and_no_in_a_form_that_it_takes(shop, tmp_path, step):
    data = shop[["member", "y"]].assign(fold=np.arange(ROWS) % 3)
    model = make_pipeline(make_column_transformer((step, ["member"])), LinearRegression())
    flags = (data[["member"]] == "Yes").astype(float)
    expected = cross_val_score(LinearRegression(), flags, data["y"], cv=PredefinedSplit(data["fold"])).mean()
    assert compared(written(data, tmp_path), model) == pytest.approx(expected)


THREADS = []


class SpyLightGBM(lightgbm.LGBMRegressor):
    def predict(self, X, **keywords):
        THREADS.append(self.get_params().get("num_threads", self.n_jobs))
        return super().predict(X, **keywords)


class SpyXGBoost(xgboost.XGBRegressor):
    def predict(self, X, **keywords):
        THREADS.append(self.get_params().get("nthread", self.n_jobs))
        return super().predict(X, **keywords)


class SpyForest(RandomForestRegressor):
    def predict(self, X):
        THREADS.append(self.n_jobs)
        return super().predict(X)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    ("estimator", "threads"),
    [
        *((SpyLightGBM(n_estimators=2, verbose=-1, n_jobs=count), 1) for count in (None, -1, 0)),
        (SpyLightGBM(n_estimators=2, verbose=-1, num_threads=0), 1),
        (SpyLightGBM(n_estimators=2, verbose=-1, n_jobs=2), 2),
        (SpyXGBoost(n_estimators=2), 1),
        (SpyXGBoost(n_estimators=2, nthread=-1), 1),
        (SpyForest(2, n_jobs=-1), 1),
    ],
)
def test_an_estimator_in_tasks_takes_one_thread(numbers, estimator, threads, fitted):
    model = make_pipeline(StandardScaler(), clone(estimator))
    before = model[-1].get_params()
    if fitted:
        model.fit(numbers[list("abc")], numbers["y"])
    THREADS.clear()
    ds.permutation_importance(model, numbers, "y", cv="fold", n_repeats=1)
    ds.compare(numbers, "y", {}, model, cv="fold")
    assert set(THREADS) == {threads}
    assert model[-1].get_params() == before


# A few whole values


@pytest.fixture(scope="module")
def graded():
    rng = np.random.default_rng(4)
    y = rng.integers(3, size=1500)
    data = pd.DataFrame(rng.standard_normal((1500, 8))).add_prefix("noise")
    return data.assign(middle=(y == 1) + 0.6 * rng.standard_normal(1500), trend=y + 2 * rng.standard_normal(1500), y=y)


@pytest.mark.parametrize(
    ("step", "scoring"),
    [
        (ds.Recursive(LogisticRegression(), k=2), None),
        (ds.FromModel(make_pipeline(StandardScaler(), LogisticRegression())), None),
        (ds.Sequential(k=2), "roc_auc_ovr"),
        (ds.Recursive(k=2), make_scorer(metrics.f1_score, average="macro")),
        (ds.KeepBest("auc", k=2), None),
    ],
    ids=repr,
)
def test_a_classifier_or_a_scorer_of_classes_means_classification(graded, step, scoring):
    result = run(graded, step, scoring=scoring, cv=2)
    assert (result.task, result.warnings, result.selected) == ("classification", [], ["middle", "trend"])


def test_every_call_takes_the_task_from_its_classifier(graded):
    model = LogisticRegression().fit(graded[["middle"]], graded["y"])
    tables = [
        ds.score(graded, "y", estimator=model, cv=2),
        ds.compare(graded, "y", {}, model, cv=2),
        ds.permutation_importance(model, graded, "y"),
    ]
    assert [table.attrs["task"] for table in tables] == ["classification"] * 3


def test_every_named_scorer_is_known_to_be_of_classes_or_of_numbers():
    for name in metrics.get_scorer_names():
        scorer = metrics.get_scorer(name)
        of_classes = not scorer._score_func.__module__.endswith("_regression")
        assert scores_classes(name) == of_classes, name


def test_a_continuous_target_is_not_turned_into_classes(numbers):
    data = numbers.round(1)
    with pytest.raises(ds.DistselError, match="is a classifier, but the task is regression"):
        run(data, ds.FromModel(LogisticRegression()))
    with pytest.raises(ds.DistselError, match="scores classes, but the task is regression"):
        ds.select(data, "y", scoring="roc_auc_ovr")


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("recipe", ["screen", "auto"])
def test_built_in_recipes_warn_and_keep_what_matters_under_either_reading(graded, recipe, k):
    result = ds.select(graded, "y", recipe=recipe, k=k)
    assert result.task == "regression"
    assert {"middle", "trend"} <= set(result.selected)
    assert len(result.selected) <= (k or 6)
    [warning] = result.warnings
    assert "task='classification'" in warning


def test_auto_chooses_as_for_classes_where_nothing_predicts_the_number(graded):
    data = graded.drop(columns="trend")
    assert ds.select(data, "y").selected == ds.select(data, "y", task="classification", k=1).selected == ["middle"]


def test_a_task_that_is_set_needs_no_warning(graded):
    assert ds.select(graded, "y", recipe="screen", task="regression").warnings == []


def test_a_cache_keeps_the_two_readings_apart(graded, write_parquet, tmp_path):
    path = write_parquet(graded)
    for scoring, test in [(None, "f_regression"), ("accuracy", "anova")]:
        assert set(ds.score(path, "y", "test", scoring=scoring, cache=tmp_path)["test"]) == {test}


# Tiny classes


@pytest.fixture(scope="module")
def mistyped():
    """The two mistyped rows are extreme in `spike`, and alone in a level of `town`."""
    rng = np.random.default_rng(5)
    real = rng.random(1000) < 0.4
    data = pd.DataFrame(rng.standard_normal((1000, 10))).add_prefix("noise")
    data = data.assign(
        spike=np.append([30, -30], rng.standard_normal(998)),
        town=["far", "far", *rng.choice(list("uvw"), 998)],
        real=0.6 * real + rng.standard_normal(1000),
        colour=np.where(rng.random(1000) < 0.35 + 0.3 * real, "red", "blue"),
        y=["yse", "noo", *np.where(real, "yes", "no")[2:]],
    )
    return data.assign(fold=np.arange(1000) % 3)


def test_tiny_classes_are_named_and_left_out_of_the_scores(mistyped, source):
    table = ds.score(source(mistyped), "y", ["auc", "test"], estimator=LogisticRegression(), cv="fold")
    [warning] = table.attrs["warnings"]
    assert "'noo', 'yse' (2 of 1,000 rows)" in warning
    clean = mistyped[2:]
    for name in ["real", "spike"]:
        aucs = np.array([metrics.roc_auc_score(mistyped["y"] == label, mistyped[name]) for label in ("no", "yes")])
        assert table.loc[name, "auc"] == pytest.approx(np.maximum(aucs, 1 - aucs).mean())
        groups = [values for _, values in clean.groupby("y")[name]]
        assert table.loc[name, "statistic"] == pytest.approx(stats.f_oneway(*groups).statistic)
    crossed = stats.chi2_contingency(pd.crosstab(clean["town"], clean["y"]))
    assert table.loc["town", "statistic"] == pytest.approx(crossed.statistic)
    folds = PredefinedSplit(clean["fold"])
    expected = cross_val_score(LogisticRegression(), clean[["real"]], clean["y"], cv=folds, scoring="roc_auc")
    assert table.loc["real", "model_score"] == pytest.approx(expected.mean())


def test_a_tiny_class_does_not_lift_a_category(mistyped):
    data = mistyped.assign(y=mistyped["y"].replace("noo", "yse"))
    assert ds.score(data, "y", "auc", cv="fold").loc["town", "auc"] < 0.54


@pytest.mark.parametrize(
    "recipe",
    [
        *([ds.KeepBest(metric, k=2)] for metric in ("auc", "mi", "mi_knn", "test", "dependence")),
        [ds.Recursive(xgboost.XGBClassifier(**QUICK_TREES, max_depth=2), k=2, step=4)],
        [ds.Lasso(), ds.MRMR(2)],
    ],
    ids=lambda recipe: getattr(recipe[0], "metric", recipe[0].name),
)
def test_tiny_classes_do_not_let_noise_outrank_real_columns(mistyped, recipe):
    assert run(mistyped, *recipe, cv="fold").selected == ["real", "colour"]


@pytest.mark.parametrize("recipe", ["screen", "auto"])
def test_built_in_recipes_choose_as_if_tiny_classes_were_absent(mistyped, recipe):
    with_them, without = (ds.select(data, "y", recipe=recipe, cv="fold") for data in (mistyped, mistyped[2:]))
    assert with_them.selected == without.selected


def test_a_tiny_class_that_is_one_of_two_is_named_and_still_scored(numbers):
    data = numbers.assign(y=numbers.index < 3)
    table = ds.score(data, "y", "auc", cv="fold")
    assert "True (3 of 600 rows)" in table.attrs["warnings"][0]
    auc = metrics.roc_auc_score(data["y"], data["a"])
    assert table.loc["a", "auc"] == pytest.approx(max(auc, 1 - auc))


def test_auto_takes_a_file_that_is_sorted_by_class():
    y = np.repeat(np.arange(10), 40)
    rng = np.random.default_rng(6)
    data = pd.DataFrame({"real": y + rng.standard_normal(400), "noise": rng.random(400), "y": y})
    assert ds.select(data, "y", task="classification", k=1).selected == ["real"]


# Derived columns


def test_compare_rebuilds_the_columns_that_a_selection_derived(shop, source):
    data = shop[["size (é)", "member", "y"]].assign(fold=np.arange(ROWS) % 3)
    selection = run(data, ds.OneHot(), ds.KeepBest("r", k=2), cv="fold")
    flags = pd.DataFrame({"size": data["size (é)"] == "M", "member": data["member"] == "Yes"})
    expected = cross_val_score(LinearRegression(), flags, data["y"], cv=PredefinedSplit(data["fold"])).mean()
    table = ds.compare(source(data), "y", {"chosen": selection}, LinearRegression(), cv="fold")
    assert table["n_features"].to_dict() == {"chosen": 2, "all": 2}
    assert table.loc["chosen", "score"] == pytest.approx(expected)


def test_derived_names_suit_lightgbm_and_xgboost():
    levels = [
        "[70-80)",
        "(70-80]",
        "(70-80)",
        "a,b",
        "a:b",
        "a b",
        "a_b",
        '5"',
        "<5",
        "{x}",
        "a\nb",
        "a\\b",
        "New York",
    ]
    data = pd.DataFrame({"age": levels * 5, "w[kg]": [None, *range(64)], "y": np.arange(65.0)})
    derived = run(data, ds.MissingIndicators(), ds.OneHot()).transform(data).drop(columns="w[kg]")
    assert {"age_(70-80)", "age_lt5", "age_New York", "w(kg)_missing"} <= set(derived)
    assert list(derived["age_a_b"]) == list(data["age"] == "a_b")
    assert derived.filter(like="age").sum().tolist() == [5] * len(levels)
    for model in (lightgbm.LGBMRegressor(**QUICK_TREES, verbose=-1), xgboost.XGBRegressor(**QUICK_TREES)):
        assert len(set(model.fit(derived, data["y"]).feature_names_in_)) == len(levels) + 1


# Groups


@pytest.mark.parametrize("n_rows", [1000, 20_000])
@pytest.mark.parametrize("as_text", [False, True])
def test_groups_are_refused_only_if_no_key_repeats(source, n_rows, as_text):
    def scored(keys):
        data = pd.DataFrame({"key": keys.astype(str) if as_text else keys, "x": rows % 2, "y": rows % 2})
        return ds.score(source(data), "y", "auc", groups="key").loc["x", "auc"]

    rows = np.arange(n_rows)
    assert scored(rows % int(0.985 * n_rows)) == 1
    assert scored(rows % (n_rows - 1)) == 1
    with pytest.raises(ds.DistselError, match="differs on every row"):
        scored(rows)


def test_one_repeated_key_is_found_when_the_keys_do_not_fit_in_memory(write_parquet, monkeypatch):
    monkeypatch.setattr("distsel.engine.groups.KEY_BYTES", 4096)
    rows = np.arange(300_000)
    data = pd.DataFrame({"key": rows % 299_999, "x": rows % 2, "y": rows % 2})
    path = write_parquet(data, [[150_000], [150_000]])
    assert ds.score(path, "y", "auc", groups="key").loc["x", "auc"] == 1
