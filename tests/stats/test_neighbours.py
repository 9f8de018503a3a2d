import numpy as np
import pytest
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score

from distsel.stats.metrics.information import entropy
from distsel.stats.metrics.neighbours import knn_information


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n", [8, 50, 3000])
@pytest.mark.parametrize("shape", [np.positive, np.square, lambda x: np.exp(3 * x)])
def test_two_numbers_match_scikit_learn(random, n, shape):
    base = random.normal(size=n)
    x, y = shape(base), base + 0.5 * random.normal(size=n)
    expected = mutual_info_regression(x[:, None], y, random_state=0)[0]
    assert knn_information(x, y, False, False, 0) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("n_classes", [2, 7])
def test_a_number_and_a_class_match_scikit_learn_either_way_round(random, n_classes):
    labels = np.append(random.integers(n_classes, size=2000), 99)  # the last is alone in its class
    x = labels + random.normal(size=len(labels))
    expected = pytest.approx(mutual_info_classif(x[:, None], labels, random_state=0)[0], abs=1e-6)
    assert knn_information(x, labels, False, True, 0) == expected
    assert knn_information(labels.astype(float), x, True, False, 0) == expected


def test_two_classes_are_counted_less_chance(random):
    x = random.integers(4, size=5000)
    y = (x + random.integers(2, size=5000)) % 4
    assert 0 < mutual_info_score(x, y) - knn_information(x.astype(float), y, True, True, 0) < 0.002


@pytest.mark.parametrize("value", [0.1, np.nan])
@pytest.mark.parametrize("discrete", [False, True])
def test_a_constant_scores_nothing(value, discrete):
    y = (np.arange(50_000) < 50).astype(int)
    assert knn_information(np.full(len(y), value), y, False, discrete, 0) == 0


@pytest.mark.parametrize("y_discrete", [False, True])
def test_tied_noise_scores_next_to_nothing(random, y_discrete):
    n = 20_000
    flag = (random.random(n) < 0.05).astype(float)
    columns = [flag, flag * random.lognormal(size=n), random.poisson(3, n) * 0.1, np.arange(n, dtype=float)]
    for y in (random.integers(2, size=n), random.poisson(20, n)):
        scores = [knn_information(x, y, False, y_discrete, 0) for x in columns]
        assert scores[0] < 0.002
        assert max(scores) < 0.015


@pytest.mark.parametrize("y_discrete", [False, True])
def test_a_copy_of_a_rare_target_scores_its_entropy(y_discrete):
    y = (np.arange(5000) < 50).astype(int)
    score, most = knn_information(y.astype(float), y, False, y_discrete, 0), entropy(np.bincount(y))
    assert score == pytest.approx(most, rel=0.01)
    assert score <= most or not y_discrete


def test_missing_is_a_level(random):
    y = random.integers(3, size=3000)
    x = np.where(y == 0, np.nan, y + random.normal(size=3000))
    rest = mutual_info_classif(x[y > 0, None], y[y > 0], random_state=0)[0]
    expected = mutual_info_score(y == 0, y) + (y > 0).mean() * rest
    assert knn_information(x, y, False, True, 0) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_scale_and_offset_do_not_matter(random, scale, offset):
    x = random.poisson(30, 2000).astype(float)
    y = x + 5 * random.normal(size=2000)
    moved = knn_information(x * scale + offset, y, False, False, 0)
    assert moved == pytest.approx(knn_information(x, y, False, False, 0), abs=1e-6)


def test_an_outlier_does_not_hide_the_rest(random):
    y = random.integers(2, size=2000)
    x = np.append(1e15, 10 * y[1:] + random.normal(size=1999))
    assert knn_information(x, y, False, True, 0) > 0.68


@pytest.mark.parametrize("n", range(6))
@pytest.mark.parametrize("x_discrete", [False, True])
@pytest.mark.parametrize("y_discrete", [False, True])
def test_a_handful_of_rows(n, x_discrete, y_discrete):
    assert 0 <= knn_information(np.arange(n, dtype=float), np.arange(n) % 2, x_discrete, y_discrete, 0) < 1
