"""`auto` on tables that are larger than its sample."""

import numpy as np
import pandas as pd
import pytest

import distsel as ds
from distsel.engine import binned_sample

ROWS = 200_000
WEAK = [f"weak{at}" for at in range(8)]
READS = ["binned sample", "gradients of every row", "gradients again, if a column was admitted"]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(binned_sample, "MOST_ROWS", 15_000)
    monkeypatch.setattr(binned_sample, "PER_TREE_ROW", 0)


@pytest.fixture(scope="module")
def frame():
    """Each weak column has a z-score of about 2 on 15,000 rows, and of 8 on all."""
    rng = np.random.default_rng(0)
    names = ["strong", *WEAK, *(f"noise{at}" for at in range(10))]
    frame = pd.DataFrame(rng.standard_normal((ROWS, len(names)), np.float32), columns=names)
    y = 0.7 * frame["strong"] + 0.02 * frame[WEAK].sum(axis=1) + rng.normal(size=ROWS)
    return frame.assign(copy=frame["strong"] + 0.2 * rng.normal(size=ROWS), y=y)


@pytest.fixture(scope="module")
def files(frame, write_parquet):
    return write_parquet(frame, [[30_000, 20_000]] * 4)


@pytest.mark.parametrize("max_rows", [1000, 100_000])
def test_columns_that_no_sample_could_show_are_kept(files, max_rows):
    result = ds.select(files, "y", max_rows=max_rows)
    assert result.selected == ["strong", *WEAK]
    assert result.table.at["copy", "replaced_by"] == "strong"
    assert result.evidence["n_sample_rows"] <= max_rows
    assert result.evidence["n_judged_rows"] == pytest.approx(3000, abs=50)
    assert result.facts["passes"] == list(ds.dry_run(files, "y").index)
    assert result.facts["passes"][2:] == READS


def test_signal_that_only_every_row_can_show(frame):
    y = 0.016 * frame["weak0"] + np.random.default_rng(3).normal(size=ROWS)
    result = ds.select(frame.assign(y=y), "y")
    assert (result.selected, result.evidence["signal"], result.warnings) == (["weak0"], True, [])


def test_it_reads_once_less_when_nothing_is_admitted(files):
    assert ds.select(files, "y", exclude="weak*").facts["passes"][2:] == READS[:2]


def test_workers_and_a_cache_change_nothing(files, client, tmp_path):
    expected = ds.select(files, "y")
    for where in ({"client": client}, {"cache": tmp_path}, {"cache": tmp_path}):
        result = ds.select(files, "y", **where)
        pd.testing.assert_frame_equal(result.table, expected.table, rtol=1e-4)
        assert result.evidence["score_chosen"] == pytest.approx(expected.evidence["score_chosen"], abs=1e-5)


def test_a_cached_run_decodes_nothing(files, tmp_path, monkeypatch):
    first = ds.select(files, "y", cache=tmp_path)
    monkeypatch.setattr("distsel.data.reader.Reader.batches", None)
    assert ds.select(files, "y", cache=tmp_path).evidence == first.evidence


def test_weights_decide_which_rows_matter(frame):
    """In one half of the rows the target follows noise0, and that half has almost no weight."""
    light = np.arange(ROWS) % 2 == 0
    data = frame.assign(y=frame["y"] + 0.3 * light * frame["noise0"], w=np.where(light, 1e-3, 1))
    assert "noise0" in ds.select(data, "y", exclude="w").selected
    result = ds.select(data, "y", weights="w")
    assert set(WEAK) < set(result.selected) and "noise0" not in result.selected
    assert ds.select(data.assign(w=1e-20 * data["w"]), "y", weights="w").selected == result.selected


def test_with_time_a_column_that_has_stopped_helping_goes(frame):
    early = np.arange(ROWS) < ROWS // 2
    data = frame.assign(y=frame["y"] + 0.3 * early * frame["noise0"], day=np.arange(ROWS) // 100)
    result = ds.select(data, "y", time="day")
    assert "noise0" not in result.selected
    assert len(set(WEAK) & set(result.selected)) >= 5


def test_with_groups_traits_of_a_group_need_more_evidence_than_columns_of_a_row(frame):
    rng = np.random.default_rng(1)
    who = rng.integers(400, size=ROWS)
    traits = pd.DataFrame(rng.normal(size=(400, 5))[who]).add_prefix("trait")
    data = pd.concat([frame, traits], axis=1).assign(who=who, y=frame["y"] + 0.5 * rng.normal(size=400)[who])
    selected = ds.select(data, "y", groups="who").selected
    assert set(WEAK) < set(selected)
    assert not set(traits) & set(selected)


@pytest.mark.parametrize("base", [0, -3])
def test_every_rare_flag_that_decides_its_rows_is_kept(base):
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(rng.random((800_000, 24)) < 1e-4).add_prefix("flag")
    x = rng.normal(size=800_000)
    y = (base + x + rng.logistic(size=800_000) > 0) | flags.iloc[:, :20].any(axis=1)
    assert ds.select(flags.assign(x=x, y=y), "y").selected == [*flags.columns[:20], "x"]


def test_a_category_with_more_levels_than_the_sample_could_fill(frame):
    rng = np.random.default_rng(2)
    codes = rng.integers(8000, size=(2, ROWS))
    data = frame[["strong"]].assign(town=codes[0].astype(str), idle=codes[1].astype(str))
    result = ds.select(data.assign(y=frame["y"] + 0.15 * rng.normal(size=8000)[codes[0]]), "y")
    assert result.selected == ["strong", "town"]


def test_a_ranking_with_queries_in_any_order():
    rng = np.random.default_rng(0)
    query = rng.permutation(np.repeat(np.arange(6000), 10))
    data = pd.DataFrame(rng.normal(size=(60_000, 4)), columns=["match", "faint", "noise", "other"])
    busy = rng.normal(size=6000)[query]
    clicked = data["match"] + 0.12 * data["faint"] + 2 * busy + rng.logistic(size=60_000) > 1
    result = ds.select(data.assign(busy=busy, query=query, clicked=clicked), "clicked", task="ranking", groups="query")
    assert result.selected == ["match", "faint"]
    assert result.facts["passes"][-1] in READS[1:]
