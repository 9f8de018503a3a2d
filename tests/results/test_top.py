"""The nested ranking: `top`, the curve, the reasons, and groups of columns."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    names = ["size", "temp", "wind_speed", "wind_angle", "age", "noise"]
    frame = pd.DataFrame(rng.normal(size=(20_000, 6)), columns=names)
    y = frame @ [1, 0.6, 0.4, 0, 0.2, 0] + rng.normal(size=20_000)
    return frame.assign(feet=3.28 * frame["size"] + 0.5 * rng.normal(size=20_000), one=1, y=y)


@pytest.fixture(scope="module")
def result(frame):
    return ds.select(frame, "y")


def test_each_size_lies_within_the_next_and_is_what_k_gives(frame, result):
    sets = [set(result.top(k).selected) for k in range(1, 9)]
    assert list(map(len, sets)) == [1, 2, 3, 4, 5, 6, 7, 7]
    assert all(smaller <= larger for smaller, larger in itertools.pairwise(sets))
    assert sets[2] == {"size", "temp", "wind_speed"}
    direct = ds.select(frame, "y", k=2)
    assert direct.selected == result.top(2).selected
    assert direct.evidence["score_chosen"] == result.top(2).evidence["score_chosen"]
    assert direct.top(4).selected == result.selected


def test_the_curve_has_each_sizes_score_and_columns(result):
    curve = result.details["BoostedTrees curve"]
    assert curve.at[2, "columns"] == ["size", "temp"]
    assert curve["score"].loc[[1, 2, 3, 4]].tolist() == pytest.approx(np.array([1, 1.36, 1.52, 1.56]) / 2.56, abs=0.025)
    assert curve.at[4, "score"] == result.evidence["score_chosen"]


def test_reasons_say_what_to_make_of_a_column(result):
    table = result.table
    assert table.at["temp", "importance"] == pytest.approx(0.36 / 2.56, rel=0.15)
    assert table.at["temp", "reason"].startswith("cuts the loss by 1")
    assert table.at["feet", "reason"].startswith("covered by size")
    assert table.at["wind_angle", "reason"].startswith("unrelated")


@pytest.mark.parametrize("k", [None, 1, 3, 6])
def test_no_reason_contradicts_its_verdict(result, k):
    table = (result.top(k) if k else result).table
    assert (
        table["reason"].str.match("cuts the loss|adds little|fills the best|the rows are too few") == table["kept"]
    ).all()
    assert (table["dropped_by"].isna() == table["kept"]).all()
    assert table["kept"][table["replaced_by"].dropna()].all()
    assert not table["reason"][table["dependence_q"] < 0.01].str.contains("unrelated").any()


def test_a_loaded_result_is_cut_and_applied_with_no_read(frame, result, tmp_path):
    result.save(tmp_path / "result")
    cut = ds.load(tmp_path / "result").top(2)
    pd.testing.assert_frame_equal(cut.table, result.top(2).table)
    assert "Kept 2 of 8" in repr(cut)
    cut.save(tmp_path / "cut")
    assert ds.load(tmp_path / "cut").top(4).selected == result.selected
    frame.to_parquet(tmp_path / "data.parquet")
    arguments = ["apply", tmp_path / "result", tmp_path / "data.parquet", "--out", tmp_path / "out", "--k", 2]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    assert list(pd.read_parquet(tmp_path / "out")) == ["size", "temp", "y"]


def test_other_rankings_can_be_cut_too(frame):
    assert ds.select(frame, "y", recipe="screen", k=1).top(2).selected == ["size", "temp"]
    saved = ds.load(Path(__file__).parent / "saved" / "1")
    assert saved.top(1).selected == [saved.table["rank"].idxmin()]
    with pytest.raises(ds.DistselError, match="no ranking"):
        ds.select(frame, recipe=[ds.DropConstant()]).top(1)


@pytest.mark.parametrize("k", [0, 1.5, "3", True])
def test_k_must_be_a_count(result, k):
    with pytest.raises(ds.DistselError, match="whole number"):
        result.top(k)


@pytest.mark.parametrize("recipe", ["auto", "screen"])
def test_a_group_stays_or_goes_whole_and_counts_as_one(frame, recipe):
    groups = {"weather": ["temp", "wind_*", "one"]}
    weather = ["temp", "wind_speed", "wind_angle", "one"]
    result = ds.select(frame, "y", recipe=recipe, k=3, feature_groups=groups)
    assert set(result.selected) == {"size", "age", *weather}
    assert result.top(1).selected == ["size"]
    assert set(result.top(2).selected) == {"size", *weather}
    assert set(ds.select(frame, "y", recipe=recipe, feature_groups=groups).selected) >= set(weather)
    idle = ds.select(frame, "y", recipe=recipe, feature_groups={"idle": ["wind_angle", "one"]})
    assert not {"wind_angle", "one"} & set(idle.selected)


def test_groups_on_the_command_line_and_in_a_job(frame, tmp_path):
    frame.to_parquet(tmp_path / "data.parquet")
    (tmp_path / "job.toml").write_text('data = "data.parquet"\n[feature_groups]\nwind = ["wind_*"]\n')
    for source in ([tmp_path / "job.toml"], [tmp_path / "data.parquet", "--feature-groups", "wind=wind_*"]):
        arguments = ["select", *source, "--target", "y", "--loss", "huber", "--k", 3, "--out", tmp_path / "out"]
        assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
        saved = ds.load(tmp_path / "out")
        assert (saved.selected, saved.evidence["loss"]) == (["size", "temp", "wind_speed", "wind_angle"], "huber")


def test_a_name_that_matches_no_column_is_a_pattern():
    frame = pd.DataFrame({name: [1, 2] for name in ("a[1]", "a1", "a2", "b", "ay")})

    def candidates(**options):
        return list(ds.profile(frame, **options).index)

    assert candidates(columns="a[1]") == ["a[1]"]
    assert candidates(columns="a[12]") == ["a1", "a2"]
    assert candidates(exclude="a*") == ["b"]
    assert ds.select(frame, "ay", recipe=[ds.DropLowVariance(9)], keep="a?").selected == ["a1", "a2"]
    with pytest.raises(ds.DistselError, match="no column 'c\\*'"):
        candidates(exclude="c*")
    with pytest.raises(ds.DistselError, match="one group"):
        ds.select(frame, recipe=[ds.DropConstant()], feature_groups={"one": ["a1"], "other": ["a?"]})
