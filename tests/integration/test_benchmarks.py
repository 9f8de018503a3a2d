"""The benchmarks run, tiny, and notice when answers differ."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import distsel as ds
from benchmarks import chain, coverage, models, remote, scale, scale_data
from benchmarks.__main__ import main, with_table
from benchmarks.job import Check, Job
from benchmarks.jobs import JOBS
from benchmarks.report import HEADER, Bench, disagreements
from benchmarks.runner import Contender, Measurement
from benchmarks.workloads import WORKLOADS, Dense, Workload, prepare


def test_the_command_prints_a_table_of_answers_that_agree(tmp_path, capsys):
    assert main(["score: mi_knn", "--scale=0.005", "--repeat=1", "--skip=workers", f"--data={tmp_path}"]) == 0
    [row] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| score: mi_knn")]
    assert row.count("×") == 3  # on threads, as a command, and against the slower peer
    assert "mi_knn of 8, to 1e-4" in row


def test_the_benchmark_of_a_slow_store_counts_its_requests(tmp_path, capsys, monkeypatch):
    for name in ("NO_PROXY", "AWS_EC2_METADATA_DISABLED"):  # which it sets
        monkeypatch.setenv(name, "")
    assert remote.main(["--case=tall", "--scale=0.002", "--repeat=1", f"--data={tmp_path}"]) == 0
    [row] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| tall")]
    assert 1 <= float(row.strip("|× ").rpartition(" ")[2]) < 3


def test_vif_elimination_agrees_with_a_peer_that_says_it_was_scaled(tmp_path):
    data = prepare(Dense(300, 12, 1, sum_every=4), tmp_path)
    expected = models.statsmodels_vif(data)
    assert list(expected.index[~expected["kept"]]) == ["f64_3", "f64_7", "f64_11"]
    assert expected.attrs["scaled"].endswith(f"of {12 + 11 + 10 + 9} calls")
    [job] = [job for job in JOBS if job.name == "DropCollinear"]
    assert disagreements(job.check, data.features, job.ours["threads"].call(data), expected) == []
    assert disagreements(job.check, data.features, job.peers[0].call(data), expected) == []


SCRIPTS = [
    "screen",
    "DropMissing, DropLowVariance, DropDuplicates",
    "profile",
    "correlation",
    "score: auc",
    "score: mi",
    "score: test",
]
MORE_SCRIPTS = ["screen, numeric target", "score: ks", "score: r, test, mse", "MRMR", "Lasso"]


@pytest.mark.parametrize(
    ("workload", "names"),
    [
        (Workload(4000, 40, 2, gap_every=3), SCRIPTS + MORE_SCRIPTS),
        (Workload(4000, 20, 2, classes=5), SCRIPTS),
        (Dense(2000, 20, 2), ["Sequential, least squares"]),
    ],
    ids=["two classes", "five classes", "dense"],
)
def test_the_scripts_agree_with_distsel(tmp_path, workload, names):
    data = prepare(workload, tmp_path)
    for name in names:
        job = next(job for job in JOBS if job.name == name)
        bench = Bench(job.target_on, data, [])
        bench.taken = {each: Measurement(1, 0, 0, each.call(data)) for each in (job.peers[0], job.ours["threads"])}
        agreement = dict(zip(HEADER, bench.row(job)))["answers agree"]
        assert agreement, name
        assert not bench.failed, (name, agreement)


def test_the_peer_of_auto_draws_as_many_rows_as_auto_fits_on():
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    y = (x + noise > 1).astype(int)
    result = ds.select(pd.DataFrame({"x": x, "y": y}), "y", max_rows=3000)
    assert result.evidence["n_sample_rows"] == pytest.approx(len(models.sampled_rows(y, 3000)), abs=2)


def test_the_longest_chain_is_part_of_all_task_time(tmp_path):
    assert 0 < chain.share(prepare(Workload(1000, 8, 2), tmp_path)).attrs["chain_share"] < 1


def test_the_benchmarks_of_quality_run_on_a_tiny_table(tmp_path, capsys, monkeypatch):
    case = scale_data.Case(scale_data.generated(scale_data.near_copies, 3000, 2000), 3, regression=True)
    monkeypatch.setitem(scale_data.CASES, "tiny", case)
    monkeypatch.setattr(scale, "PEERS", {"RFE": scale.PEERS["RFE"]})  # the others need the extra `bench`
    assert scale.main(["tiny", f"--folder={tmp_path}", "--jobs=1"]) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| tiny")]
    assert [len(row) for row in rows] == [7, 6, 6]
    assert 0.25 < float(rows[1][2]) < 0.4  # the three strongest columns explain 0.37
    low, high, true = coverage.trial(2000, 1)
    assert low < true < high


def row_of(threads, workers, script, library):
    """The table's row, and whether the run failed, given each contender's seconds and the fields of its answer."""
    given = {"threads": threads, "workers": workers, "script": script, "library": library}
    named = {name: Contender(name, print) for name in given}
    ours = {name: named[name] for name in ("threads", "workers")}
    check = Check(("auc", "kept"), lambda _: ["a"])
    bench = Bench("small", None, list(given))
    for name, (seconds, fields) in given.items():
        bench.taken[named[name]] = Measurement(seconds, 0, 0, pd.DataFrame(fields, index=["a"]))
    cells = bench.row(Job("job", ("small",), ours, (named["script"],), check, (named["library"],)))
    return dict(zip(HEADER, cells)), bench.failed


OURS = (2, {"auc": 0.7, "kept": True})


def test_the_target_is_against_the_fastest_peer():
    row, _ = row_of(OURS, OURS, script=(3, {}), library=(40, {}))
    assert (row["fastest peer"], row["threads"]) == ("script, 3.0 s", "2.0 s, 1.5×")
    assert (row["library"], row["target"]) == ("library, 40 s, 20×", "≥ 2×: MISSED")
    row, _ = row_of(OURS, OURS, script=(40, {}), library=(5, {}))
    assert (row["fastest peer"], row["library"], row["target"]) == ("library, 5.0 s", "", "≥ 2×: met")


@pytest.mark.parametrize(
    ("script", "library", "shown"),
    [
        ({}, {}, ""),
        ({"auc": 0.7}, {}, "auc of 1, to 1e-9 (script)"),
        ({"auc": 0.7}, {"auc": 0.7}, "auc of 1, to 1e-9"),
        ({"auc": 0.7}, {"auc": 0.6}, "NO: auc of a is 0.7, not 0.6"),
    ],
)
def test_agreement_names_only_what_a_peer_gave(script, library, shown):
    row, failed = row_of(OURS, OURS, (3, script), (40, library))
    assert (row["answers agree"], failed) == (shown, shown.startswith("NO"))


def test_interfaces_that_differ_fail_the_run():
    row, failed = row_of(OURS, (2, {"auc": 0.7, "kept": False}), (3, {}), (40, {}))
    assert failed
    assert row["answers agree"] == "NO: kept of a is False, not True"


@pytest.mark.parametrize("wrong", [{"a": 1.0, "b": 2.1}, {"a": 1.0, "b": None}, {"a": 1.0}])
def test_a_wrong_or_absent_answer_is_reported(wrong):
    expected = pd.DataFrame({"score": {"a": 1.0, "b": 2.0}})
    [message] = disagreements(Check(("score",)), ["a", "b"], pd.DataFrame({"score": wrong}), expected)
    assert "b" in message.split()


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_page_has_a_measured_row_for_every_job(workload):
    page = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text("utf-8")
    emptied = with_table(page, workload, "")
    for name in (job.name for job in JOBS if workload in job.workloads):
        assert page.count(f"\n| {name} |") == emptied.count(f"\n| {name} |") + 1, name
    assert "FAILED" not in page
    assert "NO:" not in page
