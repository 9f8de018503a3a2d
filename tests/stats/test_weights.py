"""Whole weights are repeated rows, their scale means nothing, and real ones match other libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from drawn import FEATURES, METRICS, both_paths, cases, numbers, seeded
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import Lasso, LinearRegression
from statsmodels.stats.weightstats import DescrStatsW

import distsel as ds
from distsel.cli import main

# What is no estimate: it counts the rows that there are, or says how sure an estimate is.
OF_THE_ROWS = ["n_missing", "statistic", "p_value", "log10_p", "q_value", "mi", "reason"]


def whole_weights(case):
    return np.random.default_rng(case.seed).choice([0, 1, 1, 2, 5], case.rows)


def real_weights(case):
    return np.random.default_rng(case.seed).lognormal(0, 1, case.rows)


def estimates(data, task, **options):
    """Every table that a call gives."""
    of_features = options | {"columns": FEATURES}
    return [
        ds.profile(data, **of_features),
        ds.correlation(data, **of_features),
        ds.score(data, "y", METRICS[task], cv="fold", **options),
        ds.vif(data, **of_features).to_frame(),
    ]


def assert_same(actual, expected, case, without=()):
    for tables in zip(actual, expected, strict=True):
        tables = [table.drop(columns=list(without), errors="ignore") for table in tables]
        pd.testing.assert_frame_equal(*tables, rtol=case.tolerance, atol=case.tolerance)


@both_paths
@pytest.mark.parametrize("task", METRICS)
@seeded(8)
@given(case=cases())
def test_whole_weights_equal_repeated_rows(write_parquet, task, exact_rows, case):
    frame, weights = case.shift(case.frame(task)), whole_weights(case)
    with case.boundaries.applied():
        weighted = estimates(
            write_parquet(frame.assign(w=weights), case.files), task, weights="w", exact_rows=exact_rows
        )
    repeated = estimates(frame.loc[frame.index.repeat(weights)], task, exact_rows=exact_rows)
    assert_same(weighted, repeated, case, OF_THE_ROWS)


LINEAR_STEPS = [ds.DropLowVariance(0.3), ds.DropCorrelated(0.5), ds.DropCollinear(1.5), ds.MRMR(3), ds.Lasso()]


@pytest.mark.parametrize("step", [*LINEAR_STEPS, ds.DropMissing(0.2), ds.OneHot()], ids=lambda step: step.name)
@seeded(4)
@given(case=cases())
def test_steps_give_the_verdicts_of_repeated_rows(step, case):
    frame, weights = case.frame("regression"), whole_weights(case)
    options = {"target": "y", "recipe": [step], "cv": "fold", "task": "regression"}
    weighted = ds.select(frame.assign(w=weights), weights="w", **options)
    repeated = ds.select(frame.loc[frame.index.repeat(weights)], **options)
    assert weighted.selected == repeated.selected
    assert_same(*([each.table.select_dtypes("number")] for each in (weighted, repeated)), case, OF_THE_ROWS)


@both_paths
@pytest.mark.parametrize("task", METRICS)
@seeded(6)
@given(case=cases(), draw=st.sampled_from([whole_weights, real_weights]), scale=st.sampled_from([1e-9, 0.37, 1e12]))
def test_scaling_the_weights_changes_nothing(task, exact_rows, case, draw, scale):
    def tables(weights):
        frame = case.frame(task).assign(w=weights)
        options = {"weights": "w", "exact_rows": exact_rows}
        screened = ds.select(frame, "y", recipe="screen", exclude="fold", **options).table
        return [*estimates(frame, task, **options), screened, ds.score(frame, "y", "mi_knn", **options)]

    assert_same(tables(draw(case) * scale), tables(draw(case)), case)


@pytest.mark.parametrize("weight", [1, 0.25])
def test_equal_weights_are_no_weights(weight):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=5000), "city": rng.choice(list("abc"), 5000)})
    frame["y"] = frame["x"] + rng.normal(size=5000) > 1
    chosen = [*METRICS["binary"], "dependence", "mi_knn"]
    weighted = ds.score(frame.assign(w=weight), "y", chosen, weights="w")
    pd.testing.assert_frame_equal(weighted, ds.score(frame, "y", chosen), rtol=1e-9)


@both_paths
@seeded(8)
@given(case=cases())
def test_real_weights_match_scikit_learn_and_statsmodels(write_parquet, exact_rows, case):
    frame = case.frame("binary").assign(w=real_weights(case))
    data, options = write_parquet(frame, case.files), {"weights": "w", "exact_rows": exact_rows}
    with case.boundaries.applied():
        profile, r = ds.profile(data, **options), ds.correlation(data, **options)
        scores = ds.score(data, "y", METRICS["binary"], cv="fold", **options)
    for name in ("smooth", "narrow", "tied", "sparse"):
        present = frame[name].notna().to_numpy()
        x, y, w = (numbers(frame[each])[present] for each in (name, "y", "w"))
        described = DescrStatsW(np.column_stack([x, y]), w)
        auc = metrics.roc_auc_score(y, x, sample_weight=w)
        # A pair with a gap counts as a tie.
        covered = np.prod([w[y == label].sum() / frame["w"][frame["y"] == label].sum() for label in (0, 1)])
        false_rate, true_rate, _ = metrics.roc_curve(y, x, sample_weight=w)
        effective_rows = w.sum() ** 2 / (w**2).sum()
        r_squared = sm.WLS(y, sm.add_constant(x), w).fit().rsquared
        expected = {
            "missing_rate": np.average(~present, weights=frame["w"]),
            "mean": described.mean[0],
            "variance": described.var[0],
            "r": described.corrcoef[0, 1],
            "auc": 0.5 + abs(auc - 0.5) * covered,
            "ks": np.abs(true_rate - false_rate).max(),
            "statistic": (effective_rows - 2) * r_squared / (1 - r_squared),
            "mse": held_out_error(frame, name),
        }
        actual = {**profile.loc[name], **scores.loc[name]}
        assert {key: actual[key] for key in expected} == pytest.approx(expected, rel=1e-9), name
        assert r.loc[name, "y"] == pytest.approx(described.corrcoef[0, 1], rel=1e-9)


def held_out_error(frame, name):
    errors = []
    for fold in range(3):
        train, test = frame[frame["fold"] != fold], frame[frame["fold"] == fold]
        both = train.dropna(subset=name)
        line = LinearRegression().fit(numbers(both[name])[:, None], both["y"], both["w"])
        predicted = line.intercept_ + line.coef_[0] * numbers(test[name])
        predicted = np.nan_to_num(predicted, nan=np.average(train["y"], weights=train["w"]))
        errors.append(metrics.mean_squared_error(test["y"], predicted, sample_weight=test["w"]))
    return np.mean(errors)


@pytest.fixture(scope="module")
def linear():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 4)) + rng.normal(size=(400, 1)), columns=list("abcd"))
    return frame.assign(w=rng.lognormal(0, 1, 400), y=2 * frame["a"] - frame["c"] + rng.normal(size=400))


def test_weighted_vif_matches_statsmodels(linear):
    X = linear[list("abcd")]
    fits = [sm.WLS(X[name], sm.add_constant(X.drop(columns=name)), linear["w"]).fit() for name in X]
    assert list(ds.vif(linear, weights="w", exclude="y")) == pytest.approx([1 / (1 - fit.rsquared) for fit in fits])


def test_weighted_lasso_matches_scikit_learn(linear):
    details = ds.select(linear, "y", recipe=[ds.Lasso()], weights="w").details["Lasso"]
    X = DescrStatsW(linear[list("abcd")], linear["w"])
    fit = Lasso(details["alpha"].iloc[0], tol=1e-12).fit(X.demeaned / X.std, linear["y"], linear["w"])
    assert list(details["coefficient"]) == pytest.approx(fit.coef_, abs=1e-6)


SKEWED = {
    "lognormal": lambda rng, y: rng.lognormal(0, 1.5, len(y)),
    "a few heavy rows": lambda rng, y: np.where(rng.random(len(y)) < 0.05, 100, 1),
    "by the target": lambda rng, y: np.where(y > np.median(y), 1, 30) * rng.uniform(0.5, 2, len(y)),
}


@pytest.mark.parametrize("weights", SKEWED)
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_dependence_holds_its_level_on_noise_under_skewed_weights(task, weights):
    rng, n_rows, n_columns = np.random.default_rng(0), 6000, 600
    values = rng.normal(size=(n_rows, n_columns))
    values[:, :200] = rng.integers(6, size=(n_rows, 200))
    frame = pd.DataFrame(values).add_prefix("x")
    categories = list(frame.columns[:200])
    y = (rng.random(n_rows) < 0.3) * 1 if task == "binary" else rng.normal(size=n_rows)
    frame = frame.assign(y=y, w=SKEWED[weights](rng, y), signal=y + y.std() * rng.normal(size=n_rows))
    p = ds.score(frame, "y", "dependence", weights="w", categorical=categories)["dependence_p"]
    assert p.pop("signal") < 1e-6
    for level in (0.05, 0.01):
        assert (p < level).sum() <= stats.binom.ppf(0.999, n_columns, level)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1], "negative"),
        ([1, None, 1, 1], "missing"),
        ([1, np.inf, 1, 1], "missing|infinite"),
        ([0, 0, 0, 0], "zero"),
        (list("abab"), "number"),
    ],
)
def test_what_is_no_weight_is_refused(source, weights, message):
    with pytest.raises(ds.DistselError, match=message):
        ds.profile(source(pd.DataFrame({"x": [1, 2, 3, 4], "w": weights})), weights="w")


def test_the_command_line_and_job_files_take_weights(linear, tmp_path):
    linear.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "job.toml").write_text('data = "t.csv"\ntarget = "y"\nweights = "w"\nrecipe = "screen"\nout = "job"')
    flags = [f"{tmp_path}/t.csv", "--target", "y", "--weights", "w", "--recipe", "screen", "--out", f"{tmp_path}/flags"]
    expected = ds.select(linear, "y", recipe="screen", weights="w").table["mse"]
    for folder, arguments in (("flags", flags), ("job", [f"{tmp_path}/job.toml"])):
        assert CliRunner().invoke(main, ["select", *arguments]).exit_code == 0
        result = ds.load(tmp_path / folder)
        assert result.facts["options"]["weights"] == "w"
        pd.testing.assert_series_equal(result.table["mse"], expected)


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_validation_weights_need_not_share_the_datas_divisor(linear, estimator):
    train, test = linear[:200].assign(w=[5, 10] * 100), linear[200:]
    table = ds.score(train, "y", "mse", estimator=estimator, weights="w", validation=test)
    predicted = LinearRegression().fit(train[["a"]], train["y"], train["w"]).predict(test[["a"]])
    assert table.loc["a", "mse"] == pytest.approx(
        metrics.mean_squared_error(test["y"], predicted, sample_weight=test["w"])
    )
    if estimator:
        assert table.loc["a", "model_score"] == pytest.approx(
            metrics.r2_score(test["y"], predicted, sample_weight=test["w"])
        )


@both_paths
def test_the_heaviest_of_many_levels_get_columns_of_their_own(source, exact_rows):
    frame = pd.DataFrame({"shop": [f"s{number}" for number in range(3000)], "w": np.arange(1, 3001)})
    selected = ds.select(source(frame), recipe=[ds.OneHot()], weights="w", exact_rows=exact_rows).selected
    assert set(selected) == {"shop_other", *(f"shop_s{number}" for number in range(2900, 3000))}
