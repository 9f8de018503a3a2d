"""However the rows are split and wherever they run, statistics match their oracles and verdicts agree."""

import numpy as np
import pandas as pd
import pytest
from drawn import FEATURES, METRICS, SHIFTED, Case, both_paths, boundaries, cases, is_text, numbers, seeded, splits
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mutual_info_score, roc_auc_score

import distsel as ds


def levels(column):
    return pd.factorize(column)[0]  # a gap gets a code of its own, -1


def pairwise_auc(values, positive):
    differences = values[positive][:, None] - values[~positive][None, :]
    return 0.5 + np.nan_to_num(np.sign(differences)).mean() / 2


def level_means(x, y, train):
    return numbers(x.map(pd.Series(y[train]).groupby(x[train].to_numpy()).mean()))


def categorical_auc(x, positive, fold):
    scores = []
    for held_out in (fold == k for k in np.unique(fold)):
        rates = np.nan_to_num(level_means(x, positive, ~held_out), nan=positive[~held_out].mean())
        scores.append(pairwise_auc(np.where(x.isna(), np.nan, rates)[held_out], positive[held_out]))
    return max(0.5, np.mean(scores))


def two_sided_auc(x, positive, fold):
    return categorical_auc(x, positive, fold) if is_text(x) else 0.5 + abs(pairwise_auc(numbers(x), positive) - 0.5)


def held_out_error(x, y, fold):
    errors, present = [], x.notna().to_numpy()
    for train in (fold != k for k in np.unique(fold)):
        if is_text(x):
            predicted = level_means(x, y, train)
        else:
            line = LinearRegression().fit(numbers(x)[train & present, None], y[train & present])
            predicted = line.intercept_ + line.coef_[0] * numbers(x)
        errors.append(np.mean((y - np.nan_to_num(predicted, nan=y[train].mean()))[~train] ** 2))
    return np.mean(errors)


def classical_test(x, y, task):
    x, y = x[x.notna()], y[x.notna()]
    category = is_text(x) or pd.api.types.is_bool_dtype(x)
    if category and task != "regression":
        counts = stats.contingency.crosstab(levels(x), levels(y)).count
        name, (statistic, p, *_) = "chi2", stats.chi2_contingency(counts, correction=False)
        effect = stats.contingency.association(counts, method="cramer")
    elif category or task != "regression":
        values, labels = (numbers(y), levels(x)) if category else (numbers(x), levels(y))
        groups = [values[labels == label] for label in np.unique(labels)]
        name, (statistic, p) = "anova", stats.f_oneway(*groups)
        effect = np.sqrt(sum(len(g) * (g.mean() - values.mean()) ** 2 for g in groups) / len(values) / values.var())
    else:
        r, p = stats.pearsonr(numbers(x), numbers(y))
        name, statistic, effect = "f_regression", (len(x) - 2) * r**2 / (1 - r**2), abs(r)
    return {"test": name, "statistic": statistic, "p_value": p, "log10_p": np.log10(p), "effect_size": effect}


def expected_scores(x, y, fold, task):
    """Every score that the definitions fix. Those that depend on the choice of bins are left out."""
    expected = classical_test(x, y, task)
    present = x.notna().to_numpy()
    few_values = is_text(x) or x.nunique() <= 32
    if few_values:
        expected["mi_raw"] = mutual_info_score(levels(x), levels(y))
    if task == "classes":
        expected["direction"] = np.nan
        if not is_text(x):
            expected["auc"] = np.mean([two_sided_auc(x, (y == label).to_numpy(), fold) for label in y.unique()])
        return expected
    expected["mse"] = held_out_error(x, numbers(y), fold)
    expected["r"] = np.nan if is_text(x) else np.corrcoef(numbers(x)[present], numbers(y)[present])[0, 1]
    if task == "regression":
        return expected
    positive = (y == 1).to_numpy()
    expected["auc"] = two_sided_auc(x, positive, fold)
    if is_text(x):
        expected["ks"] = expected["direction"] = np.nan
    else:
        values = numbers(x)
        expected["ks"] = stats.ks_2samp(values[present & positive], values[present & ~positive], method="asymp")[0]
        if expected["auc"] > 0.5:
            expected["direction"] = np.sign(pairwise_auc(values, positive) - 0.5)
    counts = stats.contingency.crosstab(positive, levels(x)).count
    if few_values and counts.all():  # empty cells have a test of their own
        p, q = counts / counts.sum(axis=1, keepdims=True)
        expected["iv"] = np.sum((p - q) * np.log(p / q))
    return expected


def expected_profile(x):
    values = None if is_text(x) else numbers(x.dropna())
    moments = {"mean": np.mean, "variance": np.var, "min": np.min, "max": np.max}
    return {
        "n_missing": x.isna().sum(),
        "n_infinite": 0,
        "missing_rate": x.isna().mean(),
        "n_distinct": x.nunique(),
        "top_share": x.value_counts(dropna=False).max() / len(x),
        **{name: np.nan if values is None else moment(values) for name, moment in moments.items()},
    }


def assert_row(table, name, expected, tolerance):
    actual = table.loc[name, list(expected)].to_dict()
    assert actual.pop("test", None) == expected.get("test"), name
    numbers = {key: value for key, value in expected.items() if key != "test"}
    assert actual == pytest.approx(numbers, rel=tolerance, abs=tolerance, nan_ok=True), name


@both_paths
@seeded(15)
@given(case=cases())
def test_profile_matches_pandas(write_parquet, exact_rows, case):
    frame = case.frame("binary")[FEATURES]
    frame["copy"] = frame["narrow"].astype("float64")
    with case.boundaries.applied():
        table = ds.profile(write_parquet(case.shift(frame), case.files), exact_rows=exact_rows)
    assert list(table.index) == list(frame.columns)
    assert table["duplicate_of"].dropna().to_dict() == {"copy": "narrow"}
    table.loc[SHIFTED, ["mean", "min", "max"]] -= case.offset
    for name in frame:
        assert_row(table, name, expected_profile(frame[name]), case.tolerance)


@seeded(20)
@given(case=cases())
def test_correlation_matches_pandas(write_parquet, case):
    frame = case.frame("binary")[FEATURES]
    expected = pd.DataFrame({name: numbers(frame[name]) for name in FEATURES if name != "word"}).corr()
    with case.boundaries.applied():
        actual = ds.correlation(write_parquet(case.shift(frame), case.files))
    assert list(actual.index) == list(actual.columns) == list(expected.columns)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=case.tolerance)


@both_paths
@pytest.mark.parametrize("task", METRICS)
@seeded(10)
@given(case=cases())
def test_scores_match_their_oracles(write_parquet, task, exact_rows, case):
    frame = case.frame(task)
    data = write_parquet(case.shift(frame), case.files)
    with case.boundaries.applied():
        table = ds.score(data, target="y", metrics=METRICS[task], cv="fold", exact_rows=exact_rows)
    assert list(table.index) == FEATURES
    for name in FEATURES:
        expected = expected_scores(frame[name], frame["y"], frame["fold"].to_numpy(), task)
        assert_row(table, name, expected, case.tolerance)
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]), rtol=1e-9)
    assert table["mi"].between(0, table["mi_raw"] + 1e-12).all()
    assert (table["mi_raw"] <= stats.entropy(frame["y"].value_counts()) + 1e-12).all()


def with_redundancy(frame):
    return frame.assign(
        copy=frame["word"],
        rescaled=frame["narrow"].astype("float64") * 1.8 + 32,
        constant=0.1,
        row_id=np.arange(len(frame)),
    )


def assert_same_verdicts(actual, expected):
    assert actual.selected == expected.selected
    for column in ["dropped_by", "replaced_by"]:
        assert actual.table[column].dropna().to_dict() == expected.table[column].dropna().to_dict()
    for column in {"auc", "mse", "mi", "log10_p", "dependence_p"} & set(expected.table.columns):
        np.testing.assert_allclose(actual.table[column], expected.table[column], rtol=1e-5, atol=1e-6, err_msg=column)


@both_paths
@seeded(10)
@given(case=cases(), task=st.sampled_from(list(METRICS)), k=st.sampled_from([None, 3]))
def test_verdicts_do_not_depend_on_the_split(write_parquet, exact_rows, case, task, k):
    frame = with_redundancy(case.shift(case.frame(task)))
    options = {"target": "y", "recipe": "screen", "k": k, "exact_rows": exact_rows, "cv": "fold"}
    expected = ds.select(frame, **options)
    with case.boundaries.applied():
        result = ds.select(write_parquet(frame, case.files), **options)
    assert_same_verdicts(result, expected)
    assert not {"copy", "rescaled", "constant", "row_id"} & set(result.selected)


@both_paths
@seeded(10)
@given(case=cases(), task=st.sampled_from(list(METRICS)))
def test_seeded_folds_depend_on_the_files_and_not_on_their_row_groups(write_parquet, exact_rows, case, task):
    frame = with_redundancy(case.shift(case.frame(task)))
    options = {"target": "y", "recipe": "screen", "exact_rows": exact_rows}
    expected = ds.select(write_parquet(frame, [[sum(file)] for file in case.files]), **options)
    with case.boundaries.applied():
        assert_same_verdicts(ds.select(write_parquet(frame, case.files), **options), expected)


@both_paths
@seeded(4)
@given(case=cases(), task=st.sampled_from(list(METRICS)))
def test_a_cluster_agrees_with_threads(client, write_parquet, exact_rows, case, task):
    frame = with_redundancy(case.shift(case.frame(task)))
    options = {"target": "y", "recipe": "screen", "exact_rows": exact_rows}
    for data in (write_parquet(frame, case.files), frame):
        expected = ds.select(data, **options)
        with case.boundaries.applied():
            assert_same_verdicts(ds.select(data, client=client, **options), expected)


def test_worker_processes_agree_with_threads(write_parquet):
    case = Case(seed=0, rows=600, gaps=0.1, offset=1e9, files=[[100, 0, 1], [], [299, 200]])
    data = write_parquet(with_redundancy(case.shift(case.frame("binary"))), case.files)
    expected = ds.select(data, target="y", recipe="screen")
    with case.boundaries.applied():
        assert_same_verdicts(ds.select(data, target="y", recipe="screen", workers=2), expected)
    assert "smooth" in expected.selected


@pytest.fixture(scope="module")
def long_frame():
    """More distinct values than the fine bins can hold apart."""
    rng = np.random.default_rng(0)
    y = rng.random(30_000) < 0.2
    a, b, c = rng.normal(size=(3, 30_000)) + 0.7 * y
    return pd.DataFrame(
        {
            "offset": 1e9 + a,
            "skewed": -np.exp(3 * b),
            "sparse": np.maximum(c, 0),
            "drifting": np.arange(30_000) + 5000 * a,
            "few": np.round(a * 100),
            "y": y,
        }
    )


@seeded(3)
@given(files=splits(30_000), boundaries=boundaries(30_000))
def test_binned_rank_scores_stay_within_their_bounds(write_parquet, long_frame, files, boundaries):
    with boundaries.applied():
        table = ds.score(write_parquet(long_frame, files), target="y", metrics=["auc", "ks"], exact_rows=1000)
    assert table.attrs["exact"] is False
    y = long_frame["y"]
    for name, row in table.iterrows():
        x = long_frame[name]
        auc, ks = roc_auc_score(y, x), stats.ks_2samp(x[y], x[~y], method="asymp").statistic
        assert abs(row["auc"] - max(auc, 1 - auc)) <= row["auc_error"] + 1e-12, name
        assert abs(row["ks"] - ks) <= row["ks_error"] + 1e-12, name
    assert (table[["auc_error", "ks_error"]] < 0.01).all(axis=None)
    assert table.loc["few", ["auc_error", "ks_error"]].tolist() == [0, 0]


@seeded(3)
@given(files=splits(30_000), boundaries=boundaries(30_000))
def test_bins_do_not_depend_on_the_split(write_parquet, long_frame, files, boundaries):
    options = {"target": "y", "recipe": "screen", "k": 2, "exact_rows": 1000}
    with boundaries.applied():
        result = ds.select(write_parquet(long_frame, files), **options)
    assert not result.exact
    assert_same_verdicts(result, ds.select(long_frame, **options))


def test_sketched_distinct_counts_are_close(source, long_frame):
    table = ds.profile(source(long_frame), exact_rows=1000)
    np.testing.assert_allclose(table["n_distinct"], long_frame.nunique(), rtol=0.05)
    assert table.loc["sparse", "top_share"] == pytest.approx((long_frame["sparse"] == 0).mean(), abs=0.01)


def test_exact_rows_itself_is_still_exact(long_frame):
    table = ds.score(long_frame, target="y", metrics=["auc"], exact_rows=len(long_frame))
    assert table.attrs["exact"] is True
    assert table.loc["offset", "auc"] == pytest.approx(roc_auc_score(long_frame["y"], long_frame["offset"]), rel=1e-12)
