"""A state, a metric and a step from outside the package."""

import dataclasses
import sys
from typing import NamedTuple

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from boundaries import Boundaries

import distsel as ds
from distsel.stats.metrics.base import STATISTICS, Metric
from distsel.stats.states.base import Context, State


@dataclasses.dataclass(frozen=True)
class SignAgreement(State):
    """The weight of the rows where a positive value goes with the positive class, and that of all rows."""

    context = frozenset({Context.LABEL})

    agreeing: float
    total: float

    @classmethod
    def build(cls, column, rows, scan):
        counted = column.valid & rows.labelled
        weight = counted * (1 if rows.weight is None else rows.weight)
        return cls(float(weight[(column.values > 0) == (rows.label == 1)].sum()), float(weight.sum()))

    def merge(self, other):
        return SignAgreement(self.agreeing + other.agreeing, self.total + other.total)


class Accuracy(NamedTuple):
    sign_accuracy: float


def sign_accuracy(column):
    return Accuracy(column[SignAgreement].agreeing / column[SignAgreement].total)


@dataclasses.dataclass(frozen=True)
class DropWorseThanChance(ds.Step):
    margin: float = 0.0

    def requests(self, data):
        return [ds.Statistics("sign_accuracy", data.numbers)]

    def decide(self, answers):
        accuracy = answers.statistics["sign_accuracy"]
        poor = accuracy[accuracy < 0.5 + self.margin]
        dropped = {name: ds.Drop(f"its sign is right {share:.0%} of the time") for name, share in poor.items()}
        return ds.Outcome(dropped, scores=accuracy.to_frame())


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    metric = Metric("sign_accuracy", sign_accuracy, [SignAgreement], outputs=Accuracy._fields, targets=("two classes",))
    monkeypatch.setitem(STATISTICS, metric.name, metric)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 3)), columns=["up", "down", "noise"])
    frame["y"] = frame["up"] - frame["down"] > 0
    return frame.assign(w=rng.random(900), up=frame["up"].mask(rng.random(900) < 0.1))


@pytest.mark.parametrize("where_it_runs", ["threads", "cluster", "cache"])
def test_a_new_state_is_merged_and_finished_like_any_other(frame, write_parquet, request, tmp_path, where_it_runs):
    options = {"weights": "w"}
    if where_it_runs == "cluster":
        options["client"] = request.getfixturevalue("client")
        request.addfinalizer(lambda: cloudpickle.unregister_pickle_by_value(sys.modules[__name__]))
        cloudpickle.register_pickle_by_value(sys.modules[__name__])  # as the classes of a script travel
    elif where_it_runs == "cache":
        options |= {"cache": tmp_path, "exact_rows": 0}
    data = write_parquet(frame, [[100, 300], [500]])
    with Boundaries().applied():
        table = ds.score(data, "y", ["sign_accuracy", "auc"], **options)
        best = ds.select(data, "y", recipe=[ds.KeepBest("sign_accuracy", k=1)], **options)
    for name in table.index:
        rows = frame.dropna(subset=name)
        assert table.loc[name, "sign_accuracy"] == pytest.approx(
            np.average((rows[name] > 0) == rows["y"], weights=rows["w"])
        )
    assert best.selected == ["up"]


def test_a_new_step_runs_beside_the_built_in_ones_and_is_saved(frame, tmp_path):
    recipe = [ds.DropMissing(0.5), DropWorseThanChance(0.1), ds.Score("auc")]
    ds.select(frame.assign(city="north"), "y", recipe=recipe, exclude="w").save(tmp_path / "result")
    result = ds.load(tmp_path / "result")
    assert result.selected == ["up", "city"]
    assert result.table.loc["down", "dropped_by"] == "DropWorseThanChance"
    assert result.table.loc["down", "sign_accuracy"] < 0.3
    assert result.facts["passes"] == ["survey of the target and where", "statistics, exact"]
    assert result.facts["recipe"]["steps"][1] == {"step": "DropWorseThanChance", "margin": 0.1}


@pytest.mark.parametrize(
    ("step", "statistics", "dropped"),
    [
        (DropWorseThanChance(), {"sign_accuracy": [0.9, 0.2, 0.5]}, ["b"]),
        (ds.DropMissing(0.5), {"missing_rate": [0.9, 0.2, 0.5]}, ["a"]),
        (ds.KeepBest("auc", k=1), {"auc": [0.6, 0.9, 0.7], "missing_rate": 0}, ["a", "c"]),
    ],
)
def test_a_step_decides_from_a_table_with_no_engine(step, statistics, dropped):
    assert sorted(step.decide(ds.Answers(pd.DataFrame(statistics, list("abc")))).dropped) == dropped


@dataclasses.dataclass(frozen=True)
class Fixed(ds.Step):
    outcome: ds.Outcome

    def decide(self, answers):
        return self.outcome


def test_an_outcome_may_be_loose(frame):
    scores = pd.DataFrame({"missing_rate": 7, "mine": 1}, ["down"])
    recipe = [ds.DropMissing(0.05), Fixed(ds.Outcome({"up": "again", "noise": "too weak"}, scores=scores))]
    table = ds.select(frame, "y", recipe=recipe).table
    assert table["dropped_by"].dropna().to_dict() == {"up": "DropMissing", "noise": "Fixed"}
    assert table.loc["noise", "reason"] == "too weak"
    assert table.loc["down", ["missing_rate", "mine"]].tolist() == [0, 1]


def test_a_steps_mistakes_are_named(frame):
    with pytest.raises(ds.DistselError, match=r"Fixed's outcome.*'nois'"):
        ds.select(frame, "y", recipe=[Fixed(ds.Outcome({"nois": "typo"}))])
    with pytest.raises(ds.DistselError, match="needs a target with two classes"):
        ds.select(frame, "w", recipe=[DropWorseThanChance()])
    with pytest.raises(ds.DistselError, match="needs a target"):
        ds.select(frame, recipe=[DropWorseThanChance()])


def test_a_request_that_follows_the_columns_in_play_is_answered(frame):
    class ScoreTheFirst(ds.Step):
        def requests(self, data):
            return [ds.Statistics("auc", data.names[0])]

        def decide(self, answers):
            return ds.Outcome(scores=answers.statistics[["auc"]])

    result = ds.select(frame, "y", recipe=[ds.DropMissing(0.05), ScoreTheFirst()])
    assert result.table.loc["down", "auc"] == ds.score(frame, "y", "auc").loc["down", "auc"]
