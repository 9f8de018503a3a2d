"""The steps that work from co-moments, against closed forms, statsmodels and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFE, RFECV, SequentialFeatureSelector, f_regression
from sklearn.linear_model import LassoCV, LinearRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score, train_test_split
from sklearn.preprocessing import scale
from statsmodels.stats.outliers_influence import variance_inflation_factor

import distsel as ds

NAMES = list("abcdefgh")


@pytest.fixture(scope="module")
def frame():
    """Correlated columns in different units, of which five carry less and less signal."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 8)) @ (np.eye(8) + 0.25 * rng.standard_normal((8, 8)))
    y = x @ [0, 2, 0, -1, 0.5, 0, 0.2, 0.1] + rng.standard_normal(400)
    return pd.DataFrame(x * np.logspace(-2, 3, 8) + 50, columns=NAMES).assign(y=y, fold=rng.permutation(400) % 5)


def normal(names, rows=300):
    return pd.DataFrame(np.random.default_rng(1).standard_normal((rows, len(names))), columns=list(names))


def orthogonal(names):
    return pd.DataFrame(hadamard(16)[:, 1 : len(names) + 1].astype(float), columns=list(names))


def run(data, step, **options):
    return ds.select(data, target="y", recipe=[step], cv="fold", **options)


def supported(selector, frame):
    return list(selector.fit(scale(frame[NAMES]), frame["y"]).get_feature_names_out(NAMES))


def statsmodels_vif(frame, names=None):
    design = np.column_stack([frame, np.ones(len(frame))])
    return {name: variance_inflation_factor(design, frame.columns.get_loc(name)) for name in names or frame}


def test_vif_matches_statsmodels(frame, source):
    assert ds.vif(source(frame[NAMES])).to_dict() == pytest.approx(statsmodels_vif(frame[NAMES]), rel=1e-6)


def test_vif_is_infinite_only_inside_an_exact_dependency(source):
    data = orthogonal("abc").eval("total = a + b")
    assert ds.vif(source(data)).to_dict() == pytest.approx({"a": np.inf, "b": np.inf, "c": 1, "total": np.inf})


@pytest.mark.parametrize("offset", [100, 1e9])
def test_vif_ignores_an_offset(offset):
    assert list(ds.vif(orthogonal("ab") + offset)) == pytest.approx([1, 1])


def test_a_constant_has_no_vif_and_is_dropped():
    data = orthogonal("ab").assign(flat=0.1)
    assert list(ds.vif(data)) == pytest.approx([1, 1, np.nan], nan_ok=True)
    assert ds.select(data, recipe=[ds.DropCollinear(10)]).selected == ["a", "b"]


def test_vif_fills_gaps_with_the_median(frame, source):
    data = frame[NAMES].assign(b=frame["b"].mask(frame.index % 7 == 0))
    assert ds.vif(source(data)).to_dict() == pytest.approx(statsmodels_vif(data.fillna(data.median())), rel=1e-6)


def test_a_category_has_one_generalised_vif(source):
    data = normal("abc")
    data["band"] = np.array(["low", "middle", "high"])[np.digitize(data["a"] + data.pop("c"), [-1, 1])]
    r, det = pd.get_dummies(data, drop_first=True).corr().to_numpy(), np.linalg.det
    found = ds.vif(source(data))
    assert list(found.index) == ["a", "b", "band"]
    assert found["band"] == pytest.approx(
        (det(r[:2, :2]) * det(r[2:, 2:]) / det(r)) ** (1 / 2)
    )  # per degree of freedom


def test_drop_collinear_follows_the_statsmodels_loop(source):
    data = normal("abcdefgh").eval("d = a + b + c + 0.2 * d\nh = e + f + g + 0.3 * h")
    left = data
    while (factors := pd.Series(statsmodels_vif(left))).max() > 5:
        left = left.drop(columns=factors.idxmax())
    assert ds.select(source(data), recipe=[ds.DropCollinear(5)]).selected == list(left) == list("abcefg")


def test_drop_collinear_breaks_a_dependency_once_and_respects_keep():
    data = orthogonal("abc").eval("total = a + b")
    assert ds.select(data, recipe=[ds.DropCollinear(10)]).selected == ["a", "b", "c"]
    assert ds.select(data, recipe=[ds.DropCollinear(10)], keep=["total"]).selected == ["a", "c", "total"]


@pytest.mark.parametrize("files", [[[300]], [[1], [299]], [[100, 7], [93], [100]]])
def test_the_earlier_of_two_units_stays_under_any_split(write_parquet, files):
    data = normal(["x", "other"]).eval("fahrenheit = 1.8 * x + 32")
    assert ds.select(write_parquet(data, files), recipe=[ds.DropCollinear(10)]).selected == ["x", "other"]


@pytest.mark.parametrize("name", ["a", "w"])
@pytest.mark.parametrize("method", ["greedy", "cluster"])
def test_a_sum_is_judged_alike_under_any_name(name, method):
    data = orthogonal("uv").eval("total = u + v")
    recipe = [ds.DropCorrelated(0.7, method=method)]
    renamed = data.rename(columns={"total": name})
    table = ds.select(renamed, recipe=recipe).table
    assert list(table["kept"]) == list(ds.select(data, recipe=recipe).table["kept"])
    assert not table["kept"].all()
    for dropped, partner in table.loc[~table["kept"], "replaced_by"].items():
        assert table.loc[partner, "kept"]
        assert abs(renamed[dropped].corr(renamed[partner])) > 0.7


def test_mrmr_passes_over_a_constant_and_noise(source):
    data = normal(["noise", "a", "b", "y"]).eval("y = a + b + 0.3 * y")
    data.insert(0, "flat", 1.0)
    assert ds.select(source(data), target="y", recipe=[ds.MRMR(2)]).selected == ["a", "b"]


@pytest.mark.parametrize("classes", [False, True])
def test_mrmr_prefers_new_signal_to_a_near_copy(classes):
    data = normal(["a", "twin", "b", "y"], 1000).eval("twin = a + 0.2 * twin\ny = 2 * a + b + 0.3 * y")
    data["y"] = data["y"] > 0 if classes else data["y"]
    assert ds.select(data, target="y", recipe=[ds.MRMR(2)]).selected in (["a", "b"], ["twin", "b"])


def test_mrmr_follows_its_definition(frame):
    relevance = pd.Series(f_regression(scale(frame[NAMES]), frame["y"])[0], NAMES)
    likeness, chosen = frame[NAMES].corr().abs(), [relevance.idxmax()]
    while len(chosen) < 4:
        chosen.append((relevance / likeness[chosen].mean(axis=1)).drop(chosen).idxmax())
    assert run(frame, ds.MRMR(4)).selected == sorted(chosen)


def test_lasso_matches_lasso_cv(frame, source):
    expected = LassoCV(cv=PredefinedSplit(frame["fold"]), tol=1e-12, max_iter=100_000)
    expected.fit(scale(frame[NAMES]), frame["y"])
    result = run(source(frame), ds.Lasso())
    details = result.details["Lasso"]
    assert list(details.index) == NAMES
    assert list(details["alpha"]) == pytest.approx([expected.alpha_] * len(NAMES))
    assert list(details["coefficient"]) == pytest.approx(expected.coef_, abs=1e-5)
    assert result.selected == [name for name, weight in zip(NAMES, expected.coef_) if weight]
    assert len(result.details["Lasso curve"]) == len(expected.alphas_)


def test_lasso_for_classes_finds_the_signs(frame):
    weights = run(frame.assign(y=frame["y"] > 1), ds.Lasso()).details["Lasso"]["coefficient"]
    assert weights["b"] > 0 > weights["d"]
    assert set(weights.abs().nlargest(2).index) == {"b", "d"}


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
@pytest.mark.parametrize("step", [1, 3])
def test_recursive_matches_rfe(frame, estimator, step):
    expected = supported(RFE(LinearRegression(), n_features_to_select=3, step=step), frame)
    result = run(frame, ds.Recursive(estimator, k=3, step=step))
    assert result.selected == expected
    assert sorted(result.details["Recursive"]["rank"]) == list(range(1, 9))


def test_recursive_matches_rfecv_and_its_curve(frame, source):
    peer = RFECV(LinearRegression(), cv=PredefinedSplit(frame["fold"]))
    result = run(source(frame), ds.Recursive(rule="best"))
    assert result.selected == supported(peer, frame)
    curve = result.details["Recursive curve"].loc[peer.cv_results_["n_features"]]
    assert list(curve["score"]) == pytest.approx(peer.cv_results_["mean_test_score"])


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_sequential_matches_scikit_learn(frame, source, direction):
    folds = PredefinedSplit(frame["fold"])
    peer = SequentialFeatureSelector(LinearRegression(), n_features_to_select=4, direction=direction, cv=folds)
    result = run(source(frame), ds.Sequential(k=4, direction=direction))
    assert result.selected == supported(peer, frame)
    expected = cross_val_score(LinearRegression(), scale(frame[result.selected]), frame["y"], cv=folds).mean()
    assert result.details["Sequential curve"].loc[4, "score"] == pytest.approx(expected)


@pytest.mark.parametrize("step", [ds.Recursive, ds.Sequential])
def test_without_k_the_smallest_set_within_one_standard_error_stays(frame, step):
    result = run(frame, step())
    curve = result.details[f"{step.__name__} curve"]
    best = curve.loc[curve["score"].idxmax()]
    assert len(result.selected) == curve.index[curve["score"] >= best["score"] - best["score_se"]].min() < best.name
    assert len(run(frame, step(rule="best")).selected) == best.name


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("estimator", [None, Ridge(1e-6)])
def test_sequential_can_keep_every_column(estimator, direction):
    data = normal("abc").eval("y = a + b + c")
    assert ds.select(data, target="y", recipe=[ds.Sequential(estimator, direction=direction)]).selected == list("abc")


@pytest.mark.parametrize("step", [ds.MRMR, ds.Recursive, ds.Sequential])
def test_keep_counts_toward_k_and_a_large_k_keeps_all(frame, step):
    selected = run(frame, step(k=2), keep=["a"]).selected
    assert len(selected) == 2
    assert "a" in selected
    assert run(frame, step(k=99)).selected == NAMES


@pytest.mark.parametrize("step", [ds.Lasso(), ds.Recursive(k=3), ds.Sequential(k=3)], ids=repr)
def test_least_squares_uses_every_row_whatever_max_rows_is(frame, step):
    key = "Lasso curve" if isinstance(step, ds.Lasso) else type(step).__name__
    pd.testing.assert_frame_equal(run(frame, step, max_rows=20).details[key], run(frame, step).details[key])


@pytest.mark.parametrize("factor", [1e6, 1e-12])
@pytest.mark.parametrize(
    "step",
    [
        ds.DropCollinear(10),
        ds.MRMR(1),
        ds.Lasso(),
        ds.Recursive(k=1),
        ds.Sequential(k=1),
        ds.Recursive(Ridge(), k=1),
        ds.Sequential(Ridge(), k=1),
        ds.FromModel(Ridge()),
        ds.FromModel(RandomForestRegressor(5)),
        ds.Permutation(Ridge(), 1),
        ds.KeepBest("mi_knn", k=1),
        ds.KeepBest("model_score", k=1, estimator=Ridge()),
    ],
    ids=repr,
)
def test_the_useful_column_stays_in_any_unit(step, factor):
    data = normal(["before", "useful", "after", "y"]).eval("y = useful + 0.3 * y")
    data["useful"] *= factor
    assert "useful" in ds.select(data, target="y", recipe=[step]).selected


@pytest.fixture(scope="module")
def reference(shared_data):
    return json.loads((shared_data / "reference.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def raw_ames(shared_data):
    return pd.read_csv(shared_data / "ames.csv", keep_default_na=False, na_values=["NA"])


@pytest.fixture(scope="module")
def ames(raw_ames):
    """The training and test rows, prepared into 287 columns from the training rows alone."""
    train, test = train_test_split(raw_ames, test_size=0.2, random_state=42)
    numbers = train.select_dtypes("number").drop(columns="SalePrice")
    words = train.select_dtypes(exclude="number")
    filled = numbers.fillna(numbers.median())

    def encode(rows):
        return pd.get_dummies(rows[words.columns].fillna(words.mode().iloc[0]), dtype=float)

    def prepare(rows):
        scaled = (rows[numbers.columns].fillna(numbers.median()) - filled.mean()) / filled.std(ddof=0)
        flags = encode(rows).reindex(columns=encode(train).columns, fill_value=0.0)
        return pd.concat([scaled.add_prefix("num__"), flags.add_prefix("cat__"), rows["SalePrice"]], axis=1)

    return prepare(train), prepare(test)


def test_ames_lasso(ames, reference):
    train, expected = ames[0], reference["ames"]
    fold = np.repeat(range(5), [234, 234, 234, 233, 233])
    result = ds.select(train.assign(fold=fold), target="SalePrice", recipe=[ds.Lasso()], cv="fold")
    assert len(result.table) == 287
    assert result.details["Lasso"]["alpha"].iloc[0] == pytest.approx(expected["lasso_alpha"])
    assert set(result.selected) == set(expected["lasso_coef"])


def test_ames_vif_survivors(ames):
    train = ames[0].drop(columns="SalePrice")
    left = train[ds.select(train, recipe=[ds.DropCollinear(10)]).selected]
    assert 207 <= left.shape[1] <= 224
    factors = pd.Series(np.diag(np.linalg.inv(left.corr())), left.columns)
    assert factors.between(1, 10).all()
    # statsmodels fits a regression for each column, so it confirms only those nearest the limit.
    highest = factors.nlargest(5).to_dict()
    assert statsmodels_vif(left, highest) == pytest.approx(highest)


def test_ames_leaders_by_mutual_information(ames, reference):
    top = ds.score(ames[0], target="SalePrice", metrics=["mi_knn"])["mi_knn"].nlargest(20).index
    expected = list(reference["ames"]["mi_knn_top20"])
    assert list(top[:2]) == expected[:2]
    assert len(top.intersection(expected)) >= 16


def test_ames_leaders_by_permutation_lose_nothing(ames, reference):
    train, test = ames

    def forest(trees, names):
        return RandomForestRegressor(trees, random_state=42, n_jobs=2).fit(train[names], train["SalePrice"])

    # Fewer trees rank the columns nearly as well; the recorded R² needs all 300.
    model = forest(100, train.columns.drop("SalePrice"))
    top = ds.permutation_importance(model, test, target="SalePrice")["importance_mean"].nlargest(20).index
    expected = reference["ames"]
    assert list(top[:2]) == list(expected["permutation_top20"])[:2]
    assert set(list(expected["permutation_top20"])[:8]) <= set(top)
    score = forest(300, top).score(test[top], test["SalePrice"])
    assert score == pytest.approx(expected["forest_test_r2"]["permutation_20"], abs=0.01)


@pytest.mark.parametrize(
    "step",
    [
        ds.Lasso(),
        ds.MRMR(20),
        ds.Sequential(k=5),
        ds.KeepBest("mi_knn", k=20),
        ds.FromModel(RandomForestRegressor(5)),
        ds.Permutation(RandomForestRegressor(3, max_depth=5), 20, n_repeats=2),
    ],
    ids=repr,
)
def test_raw_ames_needs_no_preparation(raw_ames, step):
    result = ds.select(raw_ames, target="SalePrice", recipe=[step])
    assert list(result.table.index) == list(raw_ames.columns.drop("SalePrice"))
    assert {"OverallQual", "GrLivArea"} <= set(result.selected)
    assert len(result.selected) < 80


def test_raw_ames_loses_its_exact_sums(raw_ames, write_parquet):
    path = write_parquet(raw_ames)
    selected = ds.select(path, target="SalePrice", recipe=[ds.DropCollinear(10)]).selected
    assert not {"BsmtFinSF1", "BsmtFinSF2", "BsmtUnfSF", "TotalBsmtSF"} <= set(selected)
    assert not {"1stFlrSF", "2ndFlrSF", "LowQualFinSF", "GrLivArea"} <= set(selected)
    assert (ds.vif(path, columns=selected) <= 10).all()


def test_boston_two_columns_against_all(shared_data, reference):
    train, test = train_test_split(pd.read_csv(shared_data / "boston.csv"), test_size=0.2, random_state=0)
    subsets = {"two": ["RM", "LSTAT"]}
    table = ds.compare(train, target="MEDV", subsets=subsets, estimator=LinearRegression(), validation=test)
    expected = reference["boston_mse"]
    assert table["score"].to_dict() == pytest.approx({"two": expected["r2_rm_lstat"], "all": expected["r2_all"]})
