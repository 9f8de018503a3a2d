"""The default recipe: what it keeps, and the evidence that it gives."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import distsel as ds


def table(rows=600, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


def additive(rows=600, columns=6):
    frame, rng = table(rows, columns)
    return frame.assign(y=frame["x1"] - frame["x3"] + 0.7 * rng.normal(size=rows) > 0)


@pytest.fixture(scope="module")
def mixed():
    frame, rng = table(900, 8)
    colour = rng.choice(list("rgb"), 900)
    y = frame["x1"] + 1.5 * (colour == "g") + 0.7 * rng.normal(size=900) > 0.5
    return frame.assign(x5=frame["x5"].mask(rng.random(900) < 0.2), colour=colour, y=y)


@pytest.fixture(scope="module")
def result(mixed):
    return ds.select(mixed, target="y")


def test_columns_that_matter_only_together_are_kept():
    frame, rng = table(1000, 40)
    result = ds.select(frame.assign(y=frame["x7"] * frame["x30"] + 0.3 * rng.normal(size=1000) > 0), target="y")
    assert {"x7", "x30"} <= set(result.selected)
    assert len(result.selected) <= 10
    assert result.evidence["score_chosen"] > 0.85


def test_two_near_copies_whose_difference_is_the_signal_are_both_kept():
    frame, rng = table(3000, 12)
    difference = rng.normal(size=3000)
    frame = frame.assign(x1=frame["x0"] + 0.2 * difference, y=difference > 0)
    assert frame["x0"].corr(frame["x1"]) > 0.975
    assert {"x0", "x1"} <= set(ds.select(frame, target="y").selected)


def test_on_few_rows_a_near_copy_still_goes():
    frame = additive(2000)
    result = ds.select(frame.assign(copy=frame["x1"] + 0.15 * np.random.default_rng(1).normal(size=2000)), "y")
    assert result.selected == ["x1", "x3"]
    assert result.table.at["copy", "replaced_by"] == "x1"


@pytest.mark.parametrize("scale", [1e6, 1e-12])
def test_a_columns_scale_changes_nothing(mixed, result, scale):
    scaled = ds.select(mixed.assign(x1=mixed["x1"] * scale), target="y")
    assert "x1" in scaled.selected
    assert (scaled.selected, scaled.evidence) == (result.selected, result.evidence)


@pytest.mark.parametrize("k", [None, 3])
def test_on_noise_it_says_so_and_the_headline_is_near_chance(k):
    # So many columns that a choice which had seen the judging rows would score about 0.65.
    frame, rng = table(400, 120)
    result = ds.select(frame.assign(y=rng.integers(2, size=400)), target="y", k=k)
    assert result.evidence["signal"] is False
    assert len(result.selected) == (k or 0)
    assert ["no signal" in warning for warning in result.warnings] == [True]
    assert result.evidence["score_chosen"] == pytest.approx(0.5, abs=0.07)


def test_the_targets_of_the_reserved_rows_do_not_shape_the_choice():
    frame = additive(15_000, 10).assign(fold=np.arange(15_000) % 5)
    honest, tampered = (
        ds.select(frame.assign(y=y), target="y", cv="fold", positive=True)
        for y in (frame["y"], frame["y"].mask(frame["fold"] == 4, frame["x8"] > 0))
    )
    assert honest.selected == tampered.selected == ["x1", "x3"]
    pd.testing.assert_frame_equal(honest.table[["rank", "importance"]], tampered.table[["rank", "importance"]])
    assert honest.evidence["score_chosen"] > 0.9
    assert tampered.evidence["score_chosen"] == pytest.approx(0.5, abs=0.04)


def test_k_counts_the_columns_in_keep(mixed):
    assert ds.select(mixed, target="y", k=2).selected == ["x1", "colour"]
    assert ds.select(mixed, target="y", k=3, keep=["x6"]).selected == ["x1", "x6", "colour"]


def test_keep_without_k_and_k_at_its_limits():
    frame = additive(300, 4)
    assert {"x0", "x1", "x3"} <= set(ds.select(frame, target="y", keep=["x0"]).selected)
    assert ds.select(frame, target="y", k=9).selected == ["x0", "x1", "x2", "x3"]
    assert ds.select(frame, target="y", k=2, keep=["x0", "x2"]).selected == ["x0", "x2"]


def test_many_classes():
    frame, rng = table(700, 5)
    quantiles = [pd.qcut(frame[name] + 0.3 * rng.normal(size=700), 3, labels=False) for name in ("x0", "x4")]
    y = ("class " + (3 * quantiles[0] + quantiles[1]).astype(str)).mask(frame.index == 5, "seen once")
    result = ds.select(frame.assign(y=y), target="y", k=2)
    assert result.selected == ["x0", "x4"]
    assert result.evidence["score_chosen"] > 0.9


def test_regression_on_reserved_rows():
    frame, rng = table(15_000, 10)  # enough for the trees to come near the best possible score
    result = ds.select(frame.assign(y=1e9 + frame["x2"] + frame["x6"] ** 2 + rng.normal(size=15_000)), target="y")
    evidence = result.evidence
    assert result.selected == ["x2", "x6"]
    assert (evidence["metric"], evidence["judged_on"]) == ("r2", "reserved rows")
    assert evidence["n_judged_rows"] == pytest.approx(3000, abs=60)
    assert evidence["score_chosen"] == pytest.approx(3 / 4, abs=0.06)


def test_with_groups_knowing_the_group_is_no_signal():
    traits, rng = table(60, 4)
    frame = traits.assign(y=rng.integers(2, size=60), who=range(60)).loc[np.repeat(range(60), 12)]
    frame[list(traits)] += 0.01 * rng.normal(size=(720, 4))
    evidence = ds.select(frame, target="y", groups="who").evidence
    assert evidence["signal"] is False
    assert evidence["score_all"] < 0.7


def test_with_time_the_latest_rows_judge():
    frame = additive(1200).assign(day=np.arange(1200))
    steady = ds.select(frame.sample(frac=1, random_state=0), target="y", time="day")
    assert {"x1", "x3"} <= set(steady.selected)
    assert steady.evidence["judged_on"] == "the latest rows"
    assert steady.evidence["score_chosen"] > 0.85
    turned = ds.select(frame.assign(y=frame["y"] ^ (frame["day"] >= 1000)), target="y", time="day")
    assert turned.evidence["score_chosen"] < 0.2


def test_with_time_rows_of_one_day_are_not_independent_evidence():
    """Taken as independent, the rows would show a link for nearly all of the 32 daily columns."""
    kept = []
    for seed in range(4):
        daily, rng = table(60, 8, seed)
        frame = daily.assign(day=range(60), shock=rng.normal(size=60)).loc[np.repeat(range(60), 50)]
        frame = frame.assign(real=rng.normal(size=3000))
        frame["y"] = frame.pop("shock") + frame["real"] + rng.normal(size=3000)
        kept += ds.select(frame, "y", time="day").selected
    assert kept.count("real") == 4
    assert len(kept) - 4 <= 3


@pytest.mark.parametrize(("scoring", "truth"), [("accuracy", 0.5), ("neg_log_loss", -np.log(2))])
def test_a_class_that_the_judging_rows_lack_can_still_be_predicted(scoring, truth):
    """Nothing tells a from b, or c from d."""
    frame, rng = table(4000, 2)
    frame["y"] = np.array(list("abcd"))[2 * (frame["x0"] > 0) + rng.integers(2, size=4000)]
    other = frame[3000:].query("y in ['a', 'c']")
    evidence = ds.select(frame[:3000], "y", validation=other, scoring=scoring).evidence
    assert evidence["score_chosen"] == pytest.approx(truth, abs=0.2)


def test_integers_past_the_reach_of_floats_keep_their_order():
    frame = additive(2000)
    result = ds.select(frame.assign(x1=2**60 + (10 * frame["x1"]).astype("int64")), "y")
    assert result.evidence["score_chosen"] == pytest.approx(ds.select(frame, "y").evidence["score_chosen"], abs=0.01)


def test_the_first_of_a_pair_says_that_it_needs_the_second():
    frame, rng = table(3000, 5)
    result = ds.select(frame.assign(y=2 * frame["x0"] * frame["x1"] + 0.7 * frame["x2"] + rng.normal(size=3000)), "y")
    [first] = result.top(1).selected
    [second] = {"x0", "x1"} - {first}
    assert f"together with {second}, which they leave out" in result.top(1).table.at[first, "reason"]
    assert result.table["importance"].sum() == pytest.approx(result.evidence["score_chosen"], abs=0.15)


def test_validation_data_judges_and_does_not_choose():
    frame = additive(900)
    own, other = frame[:600], frame[600:]
    same, opposite = (ds.select(own, target="y", validation=other.assign(y=y)) for y in (other["y"], ~other["y"]))
    assert {"x1", "x3"} <= set(same.selected) == set(opposite.selected)
    assert (same.evidence["judged_on"], same.evidence["n_judged_rows"]) == ("the validation data", 300)
    assert same.evidence["score_chosen"] == pytest.approx(1 - opposite.evidence["score_chosen"])
    assert same.evidence["score_chosen"] > 0.85


@pytest.mark.parametrize("rows", [600, 3000])
@pytest.mark.parametrize("cv", [2, "fold"])
def test_few_folds_still_judge_a_real_choice(cv, rows):
    frame = additive(rows, 12)
    result = ds.select(frame if cv == 2 else frame.assign(fold=np.arange(rows) % 3), target="y", cv=cv)
    assert {"x1", "x3"} <= set(result.selected)
    assert len(result.selected) < 12
    assert result.evidence["score_chosen"] > 0.85


@pytest.mark.parametrize("rows", [6, 29])
def test_a_tiny_table_loses_no_column_and_says_why(rows):
    frame = table(rows, 3)[0].assign(y=np.arange(rows) % 2)
    result = ds.select(frame, target="y")
    assert (result.selected, result.evidence) == (["x0", "x1", "x2"], None)
    assert any("too few rows" in warning for warning in result.warnings)
    assert len(ds.select(frame, target="y", k=2).selected) == 2


def test_forty_rows_keep_the_useful_columns():
    assert {"x1", "x3"} <= set(ds.select(additive(40), target="y").selected)


@pytest.mark.parametrize("k", [None, 1])
def test_one_column(k):
    result = ds.select(additive(300)[["x1", "y"]], target="y", k=k)
    assert result.selected == ["x1"]
    assert result.evidence["score_chosen"] == result.evidence["score_all"] > 0.7


def accuracy_in_percent(model, x, y):
    return 100 * np.mean(model.predict(x) == y)


@pytest.mark.parametrize(
    ("scoring", "name", "low", "high"),
    [("neg_log_loss", "neg_log_loss", -0.5, -0.2), (accuracy_in_percent, "score", 75, 92)],
)
def test_custom_scoring(scoring, name, low, high):
    result = ds.select(additive(), target="y", scoring=scoring)
    assert {"x1", "x3"} <= set(result.selected)
    assert result.evidence["metric"] == name
    assert low < result.evidence["score_chosen"] < high


def test_row_groups_and_workers_change_nothing(mixed, write_parquet, client):
    result = ds.select(write_parquet(mixed, [[400], [500]]), target="y")
    for files, where in (([[1, 0, 399], [], [250, 250]], None), ([[400], [500]], client)):
        other = ds.select(write_parquet(mixed, files), target="y", client=where)
        columns = ["kept", "reason", "rank", "importance", "chosen_share"]
        pd.testing.assert_frame_equal(other.table[columns], result.table[columns])
        assert other.evidence == result.evidence


def test_it_needs_no_library_of_boosted_trees():
    program = (
        "import sys; sys.modules.update(lightgbm=None, xgboost=None, catboost=None)\n"
        "import distsel as ds, numpy as np, pandas as pd\n"
        "frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list('abc'))\n"
        "print(*ds.select(frame.assign(y=frame['b'] > 0), 'y', k=1).selected)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "b\n"


def test_the_evidence_survives_saving(result, tmp_path):
    result.save(tmp_path)
    loaded = ds.load(tmp_path)
    assert loaded.evidence == result.evidence
    assert (loaded.evidence["n_all"], loaded.evidence["n_chosen"]) == (9, len(loaded.selected))
    for name in ("BoostedTrees", "BoostedTrees curve"):
        pd.testing.assert_frame_equal(loaded.details[name], result.details[name])


def test_the_default_selector_passes_scikit_learns_checks():
    expected = {
        "check_sample_weight_equivalence_on_dense_data": "copies of a row pass for evidence, and weights do not"
    }
    checks = check_estimator(ds.Selector(), expected_failed_checks=expected, on_fail=None, on_skip=None)
    assert len(checks) > 30
    assert {each["check_name"]: each["exception"] for each in checks if each["status"] == "failed"} == {}


def test_the_quality_benchmark_prints_its_rules(capsys):
    from benchmarks import quality

    assert quality.main(["wine", "--seeds", "1", "--only", "auto-k", "--only", "kbest-f"]) == 0
    [row] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| wine")]
    assert row.endswith(("| met |", "| MISSED |"))
    assert float(row.split("|")[3]) > 0.95
