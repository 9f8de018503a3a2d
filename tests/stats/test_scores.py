"""What each metric means, on inputs where common selectors rank the wrong column first."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import distsel as ds

# Three standard errors above 5%, for the share of 200 noise columns that a sound test flags.
NOISE_COLUMNS = 200
MOST_FALSE_ALARMS = 0.1


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def score(frame, *metrics, **options):
    return ds.score(frame, target="y", metrics=list(metrics), **options)


def best(frame, metric):
    return ds.select(frame, target="y", recipe=[ds.KeepBest(metric, k=1)]).selected


def entropy(labels):
    return stats.entropy(np.unique(labels, return_counts=True)[1])


def false_alarms(columns, y, **options):
    p = score(pd.DataFrame(columns).assign(y=y), "dependence", **options)["dependence_p"]
    assert p.between(0, 1).mean() > 0.9, "giving no p-value is not holding the level"
    return (p < 0.05).mean()


@pytest.mark.parametrize("metric", ["auc", "r"])
def test_a_reversed_feature_ranks_first(rng, metric):
    y = (rng.random(200) < 0.3).astype(int)
    frame = pd.DataFrame({"noise": rng.normal(size=200), "x": -y, "y": y})
    assert best(frame, metric) == ["x"]
    assert score(frame, "auc", "r").loc["x", ["auc", "direction", "r"]].tolist() == pytest.approx([1, -1, -1])


def test_auc_counts_pairs_with_a_gap_as_ties_and_ks_leaves_them_out(source):
    frame = pd.DataFrame({"x": [1, 2, np.nan, 3, np.nan], "y": [0, 0, 0, 1, 1]})
    row = score(source(frame), "auc", "ks").loc["x"]
    assert row[["auc", "direction", "ks"]].tolist() == pytest.approx([(2 + 4 / 2) / 6, 1, 1])


def test_auc_of_many_classes_is_the_mean_of_one_against_the_rest():
    row = score(pd.DataFrame({"x": np.arange(30.0), "y": np.repeat(["a", "b", "c"], 10)}), "auc").loc["x"]
    assert row["auc"] == pytest.approx((1 + 0.5 + 1) / 3)
    assert pd.isna(row["direction"])


def test_a_category_that_reverses_on_held_out_rows_is_not_flipped():
    train = pd.DataFrame({"x": ["a"] * 10 + ["b"] * 20, "y": [1] * 10 + [0] * 20})
    held_out = train.assign(x=["b"] * 10 + ["a"] * 20)
    assert score(train, "auc", validation=held_out).loc["x", "auc"] == 0.5


def test_categorical_auc_with_a_gap_and_an_unseen_level(source):
    train = pd.DataFrame({"x": ["high"] * 10 + ["low"] * 20, "y": [1] * 10 + [0] * 20})
    held_out = pd.DataFrame({"x": ["high", "new", None, "low", "low", "high"], "y": [1, 1, 1, 0, 0, 0]})
    row = score(source(train), "auc", validation=source(held_out)).loc["x"]
    # Against low, low and high: "high" earns 2.5, "new" (at the training rate) 2, and the gap three ties.
    assert row["auc"] == pytest.approx((2.5 + 2 + 1.5) / 9)
    assert pd.isna(row["direction"])


def test_mse_predicts_the_training_mean_for_gaps_and_unseen_levels(source):
    train = pd.DataFrame({"x": [0.0, 1, 2, 3], "level": list("aabb"), "y": [0.0, 2, 4, 6]})
    held_out = pd.DataFrame({"x": [4, np.nan, 1], "level": ["b", None, "new"], "y": [9.0, 5, 2]})
    table = score(source(train), "mse", validation=source(held_out))
    assert table["mse"].tolist() == pytest.approx([(1 + 4 + 0) / 3, (16 + 4 + 1) / 3])


def test_information_value_adds_a_half_to_empty_cells_only():
    # The classes are of one size and have one empty cell each, so their shares have one denominator.
    frame = pd.DataFrame({"x": list("a" * 600 + "b" * 400 + "b" * 400 + "c" * 600), "y": np.repeat([0, 1], 1000)})
    assert score(frame, "iv").loc["x", "iv"] == pytest.approx(2 * 599.5 / 1000 * np.log(600 / 0.5), rel=1e-3)


def test_a_constant_has_no_information():
    frame = pd.DataFrame({"x": np.ones(50_000), "y": np.arange(50_000) % 1000 == 0})
    assert score(frame, "mi").loc["x", ["mi", "mi_raw"]].tolist() == pytest.approx([0, 0], abs=1e-12)


def test_tied_values_do_not_collapse_into_one_bin(source):
    x = np.tile([0.0, 3, 3, 3], 100)
    row = score(source(pd.DataFrame({"x": x, "y": x > 0})), "mi").loc["x"]
    assert row["mi_raw"] == pytest.approx(entropy(x > 0), rel=1e-9)
    assert 0.95 * row["mi_raw"] < row["mi"] <= row["mi_raw"]


def test_a_mostly_zero_amount_keeps_zero_apart(rng):
    x = np.where(rng.random(5000) < 0.9, 0, rng.lognormal(size=5000))
    assert score(pd.DataFrame({"x": x, "y": x > 0}), "mi").loc["x", "mi_raw"] == pytest.approx(entropy(x > 0))


def test_a_unique_string_is_an_identifier_and_scores_nothing(rng, source):
    frame = pd.DataFrame({"code": [f"row-{i}" for i in range(2000)], "x": rng.normal(size=2000)})
    data = source(frame.assign(y=frame["x"] + rng.normal(size=2000) > 0.5))
    row = score(data, "auc", "mi").loc["code"]
    assert row["auc"] == pytest.approx(0.5, abs=0.02)
    assert 0 <= row["mi"] < 0.02
    assert ds.select(data, target="y", recipe="screen").table.loc["code", "dropped_by"] == "DropIdentifiers"


def test_distinct_floats_and_amounts_are_not_identifiers(rng):
    amount = rng.choice(1_000_000, size=500, replace=False)
    frame = pd.DataFrame({"reading": rng.random(500), "amount": amount, "y": amount > 700_000})
    assert ds.select(frame, target="y", recipe=[ds.DropIdentifiers()]).selected == ["reading", "amount"]
    assert "amount" in ds.select(frame, target="y", recipe="screen").selected


def test_chi_square_is_a_contingency_test(source):
    frame = pd.DataFrame({"x": ["a"] * 10 + ["c"] * 10 + ["b"] * 20, "y": [0] * 20 + [1] * 20})
    row = score(source(frame), "test").loc["x"]
    assert row["test"] == "chi2"
    assert row[["statistic", "effect_size", "log10_p"]].tolist() == pytest.approx([40, 1, -20 / np.log(10)])


def test_ranking_by_test_allows_for_degrees_of_freedom():
    levels = np.array([f"level-{i}" for i in range(100)])
    lean = np.tile([1, -1, 3, -3], 25)
    many = np.concatenate([np.repeat(levels, 10 + lean), np.repeat(levels, 10 - lean)])
    two = np.repeat(["a", "b", "a", "b"], [561, 439, 439, 561])
    frame = pd.DataFrame({"many": many, "two": two, "y": np.repeat([0, 1], 1000)})
    assert score(frame, "test")["statistic"].tolist() == pytest.approx([100, 29.768])
    assert best(frame, "test") == ["two"]


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("relation", ["magnitude", "gaps"])
def test_screen_keeps_relations_that_are_not_straight(rng, relation, task):
    x, noise, error = rng.normal(size=(3, 3000))
    signal = np.abs(x)
    if relation == "gaps":
        signal = rng.random(3000) < 0.3
        x[signal] = np.nan
    y = signal + 0.3 * error
    frame = pd.DataFrame({"noise": noise, "x": x, "y": y > 0.9 if task == "classification" else y})
    assert "x" in ds.select(frame, target="y", recipe="screen").selected
    assert ds.select(frame, target="y", recipe="screen", k=1).selected == ["x"]


def test_dependence_holds_its_level_on_thousands_of_uneven_levels(rng):
    levels = pd.CategoricalDtype([f"level-{i}" for i in range(2000)])
    weights = 1 / np.arange(1, 2001)
    codes = rng.choice(2000, size=(NOISE_COLUMNS, 10_000), p=weights / weights.sum())
    columns = {f"x{i}": pd.Categorical.from_codes(column, dtype=levels) for i, column in enumerate(codes)}
    assert false_alarms(columns, rng.random(10_000) < 0.03) <= MOST_FALSE_ALARMS


def test_dependence_holds_its_level_on_rare_flags_and_a_skewed_target(rng):
    columns = {f"x{i}": rng.random(4000) < 0.003 for i in range(NOISE_COLUMNS)}
    assert false_alarms(columns, rng.lognormal(sigma=2, size=4000)) <= MOST_FALSE_ALARMS


def test_dependence_holds_its_level_on_grouped_rows(rng):
    group = np.repeat(np.arange(100), 30)
    columns = {f"x{i}": rng.normal(size=100)[group] + 0.3 * rng.normal(size=3000) for i in range(NOISE_COLUMNS)}
    y = rng.permutation(np.arange(100) < 40)[group]
    assert false_alarms({**columns, "group": group}, y, groups="group") <= MOST_FALSE_ALARMS


def test_dependence_still_finds_signal_in_grouped_rows(rng):
    group = np.repeat(np.arange(100), 30)
    y = rng.permutation(np.arange(100) < 40)[group]
    frame = pd.DataFrame({"x": 2 * y + rng.normal(size=100)[group], "group": group, "y": y})
    assert score(frame, "dependence", groups="group").loc["x", "dependence_p"] < 0.001


def test_a_drifting_base_rate_gives_a_noise_category_no_auc(rng):
    day = np.arange(6000) // 20
    frame = pd.DataFrame({"x": rng.choice(list("abcde"), 6000), "day": day, "y": rng.random(6000) < 0.05 + day / 400})
    assert 0.5 <= score(frame, "auc", time="day").loc["x", "auc"] < 0.55


def test_folds_are_stratified():
    # Five positives at the end of the table: only stratified folds give each fold one.
    y = np.arange(200) >= 195
    assert score(pd.DataFrame({"x": np.where(y, "yes", "no"), "y": y}), "auc").loc["x", "auc"] == pytest.approx(1)


@pytest.mark.parametrize("metric", ["r", "ks"])
def test_an_undefined_score_has_a_reason_and_never_wins(rng, metric):
    y = rng.random(200) < 0.3
    frame = pd.DataFrame({"word": np.where(y, "a", "b"), "noise": rng.normal(size=200), "y": y})
    row = score(frame, metric).loc["word"]
    assert np.isnan(row[metric])
    assert row["reason"].strip()
    assert best(frame, metric) == ["noise"]


def test_rows_without_a_target_are_left_out(rng, source):
    x, error = rng.normal(size=(2, 300))
    frame = pd.DataFrame({"x": x, "y": np.where(x + error > 0.5, "yes", "no")})
    frame.loc[::4, "y"] = None
    names = ["auc", "r", "ks", "statistic"]
    table = score(source(frame), "auc", "r", "ks", "test")
    pd.testing.assert_frame_equal(table[names], score(frame.dropna(), "auc", "r", "ks", "test")[names], rtol=1e-9)
    assert any("75" in warning for warning in ds.select(source(frame), target="y", recipe="screen").warnings)


@pytest.mark.parametrize("run", [2, 5])
def test_a_noise_category_scores_chance_when_its_rows_are_adjacent(run):
    y = np.random.default_rng(0).random(40_000) < 0.4
    table = ds.score(pd.DataFrame({"shop": (np.arange(len(y)) // run).astype(str), "y": y}), "y", ["auc", "mse"])
    assert table.loc["shop", "auc"] < 0.51
    assert table.loc["shop", "mse"] > y.var()
