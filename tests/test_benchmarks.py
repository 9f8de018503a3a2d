"""The benchmarks run, tiny, and notice when answers differ."""

from pathlib import Path

import pandas as pd
import pytest

from benchmarks import models
from benchmarks.__main__ import main, with_table
from benchmarks.job import Check
from benchmarks.jobs import JOBS
from benchmarks.report import disagreements
from benchmarks.workloads import WORKLOADS, Dense, prepare


def test_the_command_prints_a_table_of_answers_that_agree(tmp_path, capsys):
    assert main(["score: mi_knn", "--scale=0.005", "--repeat=1", "--skip=workers", f"--data={tmp_path}"]) == 0
    [row] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| score: mi_knn")]
    assert row.count("×") == 2  # on threads, and as a command
    assert "to 1e-4" in row


def test_vif_elimination_agrees_with_a_peer_that_says_it_was_scaled(tmp_path):
    data = prepare(Dense(300, 12, 1, sum_every=4), tmp_path)
    expected = models.statsmodels_vif(data)
    assert list(expected.index[~expected["kept"]]) == ["f64_3", "f64_7", "f64_11"]
    assert expected.attrs["scaled"].endswith(f"of {12 + 11 + 10 + 9} calls")
    [job] = [job for job in JOBS if job.name == "DropCollinear"]
    assert disagreements(job.check, data.features, job.ours["threads"].call(data), [expected]) == []


@pytest.mark.parametrize("wrong", [{"a": 1.0, "b": 2.1}, {"a": 1.0, "b": None}, {"a": 1.0}])
def test_a_wrong_or_absent_answer_is_reported(wrong):
    expected = pd.DataFrame({"score": {"a": 1.0, "b": 2.0}})
    [message] = disagreements(Check(("score",)), ["a", "b"], pd.DataFrame({"score": wrong}), [expected])
    assert "b" in message.split()


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_page_has_a_measured_row_for_every_job(workload):
    page = (Path(__file__).parents[1] / "docs" / "benchmarks.md").read_text("utf-8")
    emptied = with_table(page, workload, "")
    for name in (job.name for job in JOBS if workload in job.workloads):
        assert page.count(f"\n| {name} |") == emptied.count(f"\n| {name} |") + 1, name
    assert "FAILED" not in page
    assert "NO:" not in page
