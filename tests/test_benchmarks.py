"""The benchmarks run, tiny, and notice when answers differ."""

import pandas as pd
import pytest

from benchmarks import models
from benchmarks.__main__ import main
from benchmarks.jobs import JOBS, Check
from benchmarks.report import disagreements
from benchmarks.workloads import WORKLOADS, Dense, prepare


def test_the_command_prints_a_table_of_answers_that_agree(tmp_path, capsys):
    assert main(["mi_knn", "--scale", "0.005", "--data", str(tmp_path)]) == 0
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| mi_knn")]
    assert len(rows) == 2
    assert "reference" in rows[0]
    assert "yes, to" in rows[1]


def test_vif_elimination_agrees_with_a_peer_that_says_it_was_scaled(tmp_path):
    data = prepare(Dense(300, 12, 1, sum_every=4), tmp_path)
    expected = models.statsmodels_vif(data)
    assert list(expected.index[~expected["kept"]]) == ["f64_3", "f64_7", "f64_11"]
    assert expected.attrs["scaled"].endswith(f"of {12 + 11 + 10 + 9} calls")
    assert disagreements(JOBS["vif"].check, data.features, models.vif(data), [expected]) == []


@pytest.mark.parametrize("wrong", [{"a": 1.0, "b": 2.1}, {"a": 1.0, "b": None}, {"a": 1.0}])
def test_a_wrong_or_absent_answer_is_reported(wrong):
    expected = pd.DataFrame({"score": {"a": 1.0, "b": 2.0}})
    [message] = disagreements(Check(("score",)), ["a", "b"], pd.DataFrame({"score": wrong}), [expected])
    assert "b" in message.split()


def test_every_job_runs_on_the_workloads_of_its_target():
    for job in JOBS.values():
        assert set(job.target_workloads) <= set(job.workloads) <= set(WORKLOADS), job.name
