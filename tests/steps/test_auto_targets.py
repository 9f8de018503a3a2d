"""`auto` on targets with tails, counts and queries; and how little it depends on chance."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

import distsel as ds
from benchmarks.quality_data import faint
from distsel.engine import binned_sample

REAL = ["x0", "x1", "x2", "x3"]


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame, frame[REAL] @ [1, 0.8, 0.6, 0.5], rng


@pytest.mark.parametrize("seed", range(3))
def test_claim_costs(seed):
    frame, signal, rng = table(20_000, 20, seed)
    risk = 0.5 * signal + rng.logistic(size=20_000)
    cost = (risk > risk.quantile(0.93)) * rng.lognormal(7, 1.5, 20_000)
    result = ds.select(frame.assign(y=cost), "y")
    assert (result.selected, result.evidence["loss"]) == (REAL, "tweedie")


def test_one_mistyped_price_changes_no_verdict():
    frame, signal, rng = table(5000, 20)
    price = 100 + 3 * signal + 5 * rng.normal(size=5000)
    clean, typo = (ds.select(frame.assign(y=y), "y") for y in (price, price.mask(frame.index == 7, 10_000)))
    assert clean.selected == typo.selected == REAL
    assert (clean.evidence["loss"], typo.evidence["loss"]) == ("squared", "huber")


def test_counts_with_a_deviance_as_the_score():
    frame, signal, rng = table(3000, 8)
    counts = rng.poisson(np.exp(0.5 * signal - 1))
    for loss in (None, "squared"):
        result = ds.select(frame.assign(y=counts), "y", scoring="neg_mean_poisson_deviance", loss=loss)
        assert set(REAL) <= set(result.selected)
        assert result.evidence["loss"] == (loss or "poisson")
        assert -1.1 < result.evidence["score_chosen"] < -0.7


@pytest.mark.parametrize("n_classes", [1, 3])
def test_log_loss_with_a_class_of_two_rows(n_classes):
    frame, signal, _ = table(600, 5)
    y = pd.qcut(signal, n_classes, labels=False).astype(str).mask(frame.index < 2, "odd")
    result = ds.select(frame.assign(y=y), "y", scoring="neg_log_loss")
    assert -0.7 < result.evidence["score_all"] < 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "absolute"}, "loss must be"),
        ({"loss": "poisson"}, "needs a target of 0 or more"),
        ({"loss": "log"}, "does not suit"),
        ({"feature_groups": {"answers": ["y*"]}}, "matches only the target"),
        ({"task": "ranking"}, "groups="),
        ({"task": "ranking", "groups": "query"}, "relevance of 0 or more"),
        ({"task": "ranking", "groups": "query", "recipe": "screen"}, "recipe 'auto'"),
        ({"task": "ranking", "groups": "query", "scoring": "r2"}, "NDCG"),
    ],
)
def test_a_loss_or_a_task_that_cannot_be_used_is_refused(options, words):
    frame, signal, _ = table(100, 4)
    with pytest.raises(ds.DistselError, match=words):
        ds.select(frame.assign(y=signal, query=frame.index // 5), "y", **options)


@pytest.fixture(scope="module")
def searches():
    """`busy` predicts clicks far better than any other column, and is the same throughout a query."""
    frame, signal, rng = table(6000, 8)
    query = np.repeat(np.arange(600), 10)
    busy = rng.normal(size=600)[query]
    grade = np.digitize(signal + 3 * busy + rng.normal(size=6000), [0, 2, 4])
    return frame.assign(busy=busy, query=query, day=query // 20, y=grade)


def test_a_ranking_ignores_what_a_querys_rows_share(searches):
    assert ds.select(searches, "y", task="regression", groups="query", k=1).selected == ["busy"]
    result = ds.select(searches, "y", task="ranking", groups="query", exclude="day")
    assert result.selected == REAL
    assert (result.task, result.evidence["metric"]) == ("ranking", "ndcg")
    assert result.evidence["score_chosen"] > 0.93
    assert "NDCG" in repr(result)


def test_a_ranking_with_time_or_validation_data(searches):
    given = {"task": "ranking", "groups": "query", "k": 4}
    assert ds.select(searches, "y", time="day", **given).selected == REAL
    result = ds.select(searches[:4000], "y", validation=searches[4000:], exclude="day", **given)
    assert (result.selected, result.evidence["n_judged_rows"]) == (REAL, 2000)
    truth = [(own["y"], own[REAL] @ [1, 0.8, 0.6, 0.5]) for _, own in searches[4000:].groupby("query")]
    best = np.mean([ndcg_score([grades], [signal]) for grades, signal in truth if grades.any()])
    assert result.evidence["score_chosen"] == pytest.approx(best, abs=0.02)


def test_a_ranking_of_a_few_queries_that_are_each_larger_than_the_sample(monkeypatch):
    monkeypatch.setattr(binned_sample, "MOST_ROWS", 4000)
    monkeypatch.setattr(binned_sample, "FEWEST_ROWS", 4000)
    frame, signal, rng = table(40_000, 8)
    frame = frame.assign(query=frame.index % 6, y=np.digitize(signal + rng.normal(size=40_000), [0, 1, 2]))
    assert ds.select(frame, "y", task="ranking", groups="query", max_rows=1000, k=4).selected == REAL


@pytest.fixture(scope="module")
def ames(shared_data):
    return pd.read_csv(shared_data / "ames.csv").drop(columns="Id")


def test_ames_under_another_seed_row_order_or_column_order(ames):
    first = ds.select(ames, "SalePrice")
    assert set(ds.select(ames.iloc[:, ::-1], "SalePrice").selected) == set(first.selected)
    others = [ds.select(ames, "SalePrice", random_state=1), ds.select(ames.sample(frac=1, random_state=0), "SalePrice")]
    for one, other in itertools.combinations([set(each.selected) for each in (first, *others)], 2):
        assert len(one & other) >= 0.8 * len(one | other)


def test_most_of_the_noise_added_to_real_rows_goes(ames):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 10))).add_prefix("noise")
    result = ds.select(pd.concat([ames[:1000], noise], axis=1), "SalePrice")
    assert len(set(noise) & set(result.selected)) <= 3
    assert result.evidence["n_doubtful"] > 0
    assert "cannot tell" in repr(result)


def test_many_faint_columns_on_few_rows_are_kept_as_doubtful():
    x, y = faint(np.random.default_rng(1), 1100)
    result = ds.select(x.assign(y=y), "y")
    assert len(result.selected) > 590 / 3
    assert result.evidence["n_doubtful"] > 590 / 4
    best_alone = x.corrwith(pd.Series(y)).abs().nlargest(40).index
    assert best_alone.isin(result.top(20).selected).sum() >= 15


@pytest.mark.parametrize("seed", [0, 1])
def test_no_inner_random_stream_repeats_the_users(seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(200, size=4000)
    x = rng.normal(size=4000)
    y = 2 * rng.normal(size=200)[level] + 0.5 * x + rng.logistic(size=4000) > 0
    result = ds.select(pd.DataFrame({"x": x, "level": level.astype(str), "y": y}), "y", random_state=seed)
    assert result.table["rank"].to_dict() == {"level": 1, "x": 2}
    assert result.evidence["score_chosen"] > 0.8


def test_the_interval_holds_the_score_on_new_rows():
    """The signal is a few flags, so any sound model of them has the score of their true weights."""
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        flags = pd.DataFrame(rng.random((112_000, 4)) < 0.5).add_prefix("flag")
        logit = flags @ [1.2, 0.7, 0.3, 0] - 1
        y = logit + rng.logistic(size=len(flags)) > 0
        low, high = ds.select(flags.assign(y=y)[:12_000], "y", positive=True).evidence["score_interval"]
        covered.append(low < roc_auc_score(y[12_000:], logit[12_000:]) < high)
        assert high - low < 0.06
    assert sum(covered) >= 17
