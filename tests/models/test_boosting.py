"""The parts of `auto`, each against an independent answer."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier

from distsel.models.auto import losses, sizing, trees
from distsel.models.auto.binned import Binned
from distsel.models.auto.boosting import Learner, null_model
from distsel.models.auto.evidence import ndcg_of
from distsel.models.auto.forward import admit
from distsel.models.auto.head import sums_of
from distsel.models.auto.problem import Problem
from distsel.models.auto.score_tests import GradientSums, fit_terms
from distsel.stats.metrics.binning import BINS, bin_edges


def binned(x, y, weight=None, group=None):
    codes = [1 + np.searchsorted(bin_edges(column), column, "right").astype(np.uint8) for column in x.T]
    weight = np.ones(len(y)) if weight is None else weight
    part = (np.arange(len(y)) % 5).astype(np.uint8)
    return Binned(codes, np.full(len(codes), BINS), np.ones(len(codes), bool), y, weight, part, group)


def posed(loss, data):
    return Problem(loss, np.arange(data.n_features), [], 100_000, 0), null_model(loss, data)


@pytest.mark.parametrize("seed", range(5))
def test_each_level_takes_the_split_that_a_full_search_finds(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(9, size=(4, 300), dtype=np.uint8)
    drawn = np.column_stack([rng.normal(size=300) + x[1] * (x[2] > 4) / 4, rng.random(300)]).astype(np.float32)
    splits, ridge = np.full((3, 2), -1), np.float32(2)
    sums, rows = np.empty((4, BINS << 3), np.float32), np.arange(300, dtype=np.uint32)
    trees.choose_splits(x, np.full(4, 9), np.arange(4), rows, drawn, ridge, sums, splits, np.zeros(4))

    leaves = np.zeros(300, int)

    def score(split):
        cells = 2 * leaves + (x[split[0]] > split[1])
        return (np.bincount(cells, drawn[:, 0]) ** 2 / (np.bincount(cells, drawn[:, 1]) + ridge)).sum()

    for column, threshold in splits:
        assert (column, threshold) == max(itertools.product(range(4), range(8)), key=score)
        leaves = 2 * leaves + (x[column] > threshold)


def test_the_trees_predict_as_well_as_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 6))
    y = (x[:, 0] * (1 + x[:, 1]) + np.abs(x[:, 2]) - 0.8 + rng.logistic(size=30_000) > 0).astype(int)
    train, tune, test = map(binned(x, y).take, np.split(np.arange(30_000), [15_000, 20_000]))
    ours = Learner(losses.Logistic(), train, tune, 0).fit(range(6)).outputs(test)[0]
    theirs = HistGradientBoostingClassifier(random_state=0).fit(x[:20_000], y[:20_000]).decision_function(x[20_000:])
    assert metrics.roc_auc_score(test.y, ours) > metrics.roc_auc_score(test.y, theirs) - 0.003


LOSSES = {
    "log": (losses.Logistic(), lambda y, predicted: metrics.log_loss(y, predicted)),
    "classes": (losses.Softmax(np.arange(3)), lambda y, predicted: metrics.log_loss(y, predicted)),
    "squared": (losses.Squared(0, 1), lambda y, predicted: metrics.mean_squared_error(y, predicted) / 2),
    "poisson": (losses.Poisson(1, 9), lambda y, predicted: metrics.mean_poisson_deviance(y, predicted) / 2),
    "tweedie": (losses.Tweedie(1, 9), lambda y, predicted: metrics.mean_tweedie_deviance(y, predicted, power=1.5) / 2),
    "huber": (losses.Huber(0, 0.3, 99), None),
    "ranking": (losses.Pairwise(), None),
}


@pytest.mark.parametrize("name", LOSSES)
def test_losses_match_scikit_learn_and_their_gradients_match_differences(name):
    (loss, oracle), rng = LOSSES[name], np.random.default_rng(0)
    data = binned(np.zeros((40, 1)), rng.integers(2 if name == "log" else 3, size=40), group=np.arange(40) // 4)
    y = loss.target(data)
    outputs, direction = rng.normal(size=(2, *y.shape))
    if oracle:
        assert loss.by_row(y, outputs, data).mean() == pytest.approx(oracle(data.y, loss.predictions(outputs)))
    above, below = (loss.by_row(y, outputs + step * direction, data).sum() for step in (1e-5, -1e-5))
    assert (loss.derivatives(y, outputs, data)[0] * direction).sum() == pytest.approx((above - below) / 2e-5, rel=1e-4)


def test_the_score_test_of_a_flag_is_pearsons_chi_square():
    rng = np.random.default_rng(0)
    flag = rng.random(5000) < 0.3
    data = binned(flag[:, None], (rng.random(5000) < 0.4 + 0.1 * flag).astype(int))
    problem, null = posed(losses.Logistic(), data)
    terms = fit_terms(sums_of(problem, null, data), data, [], log_link=True)
    expected = stats.chi2_contingency(stats.contingency.crosstab(flag, data.y).count, correction=False).statistic
    assert terms.chi2[0] == pytest.approx(expected, rel=1e-4)


def test_sums_of_any_parts_merge_to_those_of_the_whole():
    rng = np.random.default_rng(0)
    data = binned(rng.normal(size=(500, 3)), rng.integers(3, size=500), rng.random(500))
    problem, null = posed(losses.Softmax(np.arange(3)), data)
    parts = [sums_of(problem, null, data.take(rows)) for rows in np.split(rng.permutation(500), [1, 170])]
    merged, whole = GradientSums.merge_all(parts), sums_of(problem, null, data)
    np.testing.assert_allclose(merged.tables, whole.tables, atol=1e-9)
    assert (merged.n_rows, merged.weight) == (500, pytest.approx(data.weight.sum()))


@pytest.mark.parametrize("kind", ["even", "rare", "skewed", "weighted"])
def test_on_noise_the_test_holds_its_level_and_almost_nothing_is_admitted(kind):
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(size=(2000, 1000)), rng.random((2000, 500)) < 0.005])
    y = rng.lognormal(size=2000) if kind == "skewed" else (rng.random(2000) < (0.03 if kind == "rare" else 0.5)) * 1
    data = binned(x, y, rng.lognormal(size=2000) if kind == "weighted" else None)
    problem, null = posed(losses.Squared(0, 1) if kind == "skewed" else losses.Logistic(), data)
    found = admit(problem, null, [], sums_of(problem, null, data), data)
    assert 0.015 < np.mean(found.p_values < 0.05) < 0.065
    assert len(found.admitted) <= 1


def test_of_near_copies_only_the_closest_to_the_target_is_admitted():
    rng = np.random.default_rng(0)
    real = rng.normal(size=(20_000, 2))
    data = binned(
        np.hstack([real + 0.3 * rng.normal(size=real.shape), real]), real @ [1, 0.5] + rng.normal(size=20_000)
    )
    problem, null = posed(losses.Squared(0, 1), data)
    found = admit(problem, null, [], sums_of(problem, null, data), data)
    assert found.admitted == [2, 3]
    assert found.gains[[2, 3]] == pytest.approx([1 / 2, 0.25 / 2], rel=0.06)


def test_ndcg_is_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    relevance, predictions, weight = rng.integers(1, 4, (30, 6)), rng.integers(4, size=(30, 6)), rng.random(30)
    order = rng.permutation(180)
    flat = (each.ravel()[order] for each in (relevance, predictions, np.repeat(np.arange(30), 6), np.repeat(weight, 6)))
    assert ndcg_of(*flat) == pytest.approx(metrics.ndcg_score(relevance, predictions, sample_weight=weight))


@pytest.mark.parametrize(
    ("excess", "noise", "is_ample", "expected"),
    [
        ({2: 0, 5: 0, 20: 0}, 0.001, False, 2),  # shown to lose nothing
        ({2: 0, 5: 0, 20: 0}, 1, False, 10),  # the rows cannot tell
        ({2: 0.1, 5: 0, 20: 0}, 0.001, False, 5),
        ({2: 0, 5: 0, 20: -0.1}, 0.001, False, 20),  # columns that look unrelated help after all
        ({2: 0, 5: 0, 20: 0}, 1, True, 2),
        ({2: 0.1, 5: 0, 20: 0}, 0.001, True, 5),
    ],
)
def test_the_size_moves_only_on_evidence(excess, noise, is_ample, expected):
    ranking = SimpleNamespace(n_needed=2, n_related=10, head=SimpleNamespace(margin=0.002, n_rows=1000))
    wobble = noise * np.resize([1, -1], 1000)
    by_size = {size: 1 + more + size * wobble for size, more in (excess | {1: 0, 10: 0}).items()}
    assert sizing.choose_size(ranking, by_size, 1000, is_ample) == expected
