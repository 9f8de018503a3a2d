"""However the rows are split and wherever they run, statistics match their oracles and verdicts agree."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from boundaries import Boundaries
from distsel.stats.summary import Setting, Summary
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mutual_info_score, roc_auc_score

import distsel as ds
from distsel.stats.column import Column
from distsel.stats.histogram import Levels, Slots
from distsel.stats.moments import Moments
from distsel.stats.pairs import PairMoments
from distsel.stats.rows import Rows
from distsel.stats.sampling import Glimpse
from distsel.stats.states.hashes import Content, Distinct

FEATURES = ["smooth", "narrow", "tied", "count", "sparse", "flag", "word"]
SHIFTED = ["smooth", "tied"]
METRICS = {
    "binary": ["auc", "mse", "mi", "test", "r", "iv", "ks"],
    "classes": ["auc", "mi", "test"],
    "regression": ["mse", "mi", "test", "r"],
}

both_paths = pytest.mark.parametrize("exact_rows", [10**7, 10], ids=["exact", "binned"])


def seeded(examples):
    # No shrinking: each attempt writes files, and the drawn cases are small already.
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


class Case(NamedTuple):
    seed: int
    rows: int
    gaps: float
    offset: float
    files: list
    boundaries: Boundaries = Boundaries()

    @property
    def tolerance(self):
        # Doubles near 1e9 are 1e-7 apart, and so are their means. Raw sums of squares would lose every digit.
        return 1e-6 if self.offset else 1e-9

    def frame(self, task):
        """The table before its offset, so that the oracles need no numerical care."""
        rng, n = np.random.default_rng(self.seed), self.rows
        # Sorted signal gives blocks with different means, and blocks that hold a single class.
        signal = np.sort(rng.normal(size=n))

        def noisy():
            return signal + 1.5 * rng.normal(size=n)

        frame = pd.DataFrame(
            {
                "smooth": np.round(noisy() * 4096) / 1024,  # on a grid, so that adding the offset is exact
                "narrow": -noisy().astype("float32"),
                "tied": np.round(noisy()).clip(-3, 3) * 4,
                "count": pd.array(rng.integers(-3, 4, n) * 40, dtype="Int8"),
                "sparse": np.maximum(noisy() - 1, 0),
                "flag": pd.array(noisy() > 0, dtype="boolean"),
                "word": np.array(["low", "mid", "名前", "top"])[np.digitize(noisy(), [-1, 0, 1])],
            }
        )
        for name in FEATURES:
            gaps = rng.random(n) < self.gaps
            if self.gaps:  # a run as well, so that some blocks hold nothing but gaps
                start = rng.integers(n)
                gaps[start : start + n // 8] = True
            frame[name] = frame[name].mask(gaps)
        rank = stats.rankdata(signal + 0.5 * rng.normal(size=n)) / n
        frame["y"] = {
            "binary": (rank > 0.65).astype(int),
            "classes": np.array(["a", "b", "c"])[np.digitize(rank, [0.3, 0.6])],
            "regression": np.floor(rank * 8) ** 2,  # few values, so that MI has an oracle free of binning
        }[task]
        frame["fold"] = frame.groupby("y").cumcount() % 3
        return frame

    def shift(self, frame):
        return frame.assign(**{name: frame[name] + self.offset for name in SHIFTED})


@st.composite
def splits(draw, rows):
    # Repeated cuts give empty row groups, and empty files.
    edges = draw(st.lists(st.integers(0, rows) | st.sampled_from([0, 1, rows // 2, rows]), max_size=7))
    # Hypothesis favours the extremes, which leave all the rows together.
    edges.append(draw(st.integers(rows // 4, 3 * rows // 4)))
    sizes = np.diff([0, *sorted(edges), rows])
    ends = sorted(draw(st.lists(st.integers(0, len(sizes)), max_size=3)))
    return [part.tolist() for part in np.split(sizes, ends)]


def boundaries(rows):
    return st.builds(
        Boundaries,
        block_rows=st.sampled_from([1, rows // 5, rows // 2, rows]),
        frame_rows=st.integers(rows // 6, rows),
        tasks_per_thread=st.sampled_from([1, 0, 3]),
        fan_in=st.integers(2, 4),
        tile_width=st.sampled_from([4, 100]),
        join_pieces=st.booleans(),
    )


@st.composite
def cases(draw):
    rows = draw(st.integers(90, 240))
    return Case(
        seed=draw(st.integers(0, 2**16)),
        rows=rows,
        gaps=draw(st.sampled_from([0.1, 0, 0.3])),
        offset=draw(st.sampled_from([0, 1e9, -1e9])),
        files=draw(splits(rows)),
        boundaries=draw(boundaries(rows)),
    )


def is_text(column):
    return not pd.api.types.is_numeric_dtype(column)


def numbers(column):
    return column.to_numpy(dtype=float, na_value=np.nan)


def levels(column):
    return pd.factorize(column)[0]  # a gap gets a code of its own, -1


def pairwise_auc(values, positive):
    differences = values[positive][:, None] - values[~positive][None, :]
    return 0.5 + np.nan_to_num(np.sign(differences)).mean() / 2


def level_means(x, y, train):
    return numbers(x.map(pd.Series(y[train]).groupby(x[train].to_numpy()).mean()))


def categorical_auc(x, positive, fold):
    scores = []
    for held_out in (fold == k for k in np.unique(fold)):
        rates = np.nan_to_num(level_means(x, positive, ~held_out), nan=positive[~held_out].mean())
        scores.append(pairwise_auc(np.where(x.isna(), np.nan, rates)[held_out], positive[held_out]))
    return max(0.5, np.mean(scores))


def two_sided_auc(x, positive, fold):
    return categorical_auc(x, positive, fold) if is_text(x) else 0.5 + abs(pairwise_auc(numbers(x), positive) - 0.5)


def held_out_error(x, y, fold):
    errors, present = [], x.notna().to_numpy()
    for train in (fold != k for k in np.unique(fold)):
        if is_text(x):
            predicted = level_means(x, y, train)
        else:
            line = LinearRegression().fit(numbers(x)[train & present, None], y[train & present])
            predicted = line.intercept_ + line.coef_[0] * numbers(x)
        errors.append(np.mean((y - np.nan_to_num(predicted, nan=y[train].mean()))[~train] ** 2))
    return np.mean(errors)


def classical_test(x, y, task):
    x, y = x[x.notna()], y[x.notna()]
    category = is_text(x) or pd.api.types.is_bool_dtype(x)
    if category and task != "regression":
        counts = stats.contingency.crosstab(levels(x), levels(y)).count
        name, (statistic, p, *_) = "chi2", stats.chi2_contingency(counts, correction=False)
        effect = stats.contingency.association(counts, method="cramer")
    elif category or task != "regression":
        values, labels = (numbers(y), levels(x)) if category else (numbers(x), levels(y))
        groups = [values[labels == label] for label in np.unique(labels)]
        name, (statistic, p) = "anova", stats.f_oneway(*groups)
        effect = np.sqrt(sum(len(g) * (g.mean() - values.mean()) ** 2 for g in groups) / len(values) / values.var())
    else:
        r, p = stats.pearsonr(numbers(x), numbers(y))
        name, statistic, effect = "f_regression", (len(x) - 2) * r**2 / (1 - r**2), abs(r)
    return {"test": name, "statistic": statistic, "p_value": p, "log10_p": np.log10(p), "effect_size": effect}


def expected_scores(x, y, fold, task):
    """Every score that the definitions fix. Those that depend on the choice of bins are left out."""
    expected = classical_test(x, y, task)
    present = x.notna().to_numpy()
    few_values = is_text(x) or x.nunique() <= 32
    if few_values:
        expected["mi_raw"] = mutual_info_score(levels(x), levels(y))
    if task == "classes":
        expected["direction"] = np.nan
        if not is_text(x):
            expected["auc"] = np.mean([two_sided_auc(x, (y == label).to_numpy(), fold) for label in y.unique()])
        return expected
    expected["mse"] = held_out_error(x, numbers(y), fold)
    expected["r"] = np.nan if is_text(x) else np.corrcoef(numbers(x)[present], numbers(y)[present])[0, 1]
    if task == "regression":
        return expected
    positive = (y == 1).to_numpy()
    expected["auc"] = two_sided_auc(x, positive, fold)
    if is_text(x):
        expected["ks"] = expected["direction"] = np.nan
    else:
        values = numbers(x)
        expected["ks"] = stats.ks_2samp(values[present & positive], values[present & ~positive], method="asymp")[0]
        if expected["auc"] > 0.5:
            expected["direction"] = np.sign(pairwise_auc(values, positive) - 0.5)
    counts = stats.contingency.crosstab(positive, levels(x)).count
    if few_values and counts.all():  # empty cells have a test of their own
        p, q = counts / counts.sum(axis=1, keepdims=True)
        expected["iv"] = np.sum((p - q) * np.log(p / q))
    return expected


def expected_profile(x):
    values = None if is_text(x) else numbers(x.dropna())
    moments = {"mean": np.mean, "variance": np.var, "min": np.min, "max": np.max}
    return {
        "n_missing": x.isna().sum(),
        "n_infinite": 0,
        "missing_rate": x.isna().mean(),
        "n_distinct": x.nunique(),
        "top_share": x.value_counts(dropna=False).max() / len(x),
        **{name: np.nan if values is None else moment(values) for name, moment in moments.items()},
    }


def assert_row(table, name, expected, tolerance):
    actual = table.loc[name, list(expected)].to_dict()
    assert actual.pop("test", None) == expected.get("test"), name
    numbers = {key: value for key, value in expected.items() if key != "test"}
    assert actual == pytest.approx(numbers, rel=tolerance, abs=tolerance, nan_ok=True), name


@both_paths
@seeded(15)
@given(case=cases())
def test_profile_matches_pandas(write_parquet, exact_rows, case):
    frame = case.frame("binary")[FEATURES]
    frame["copy"] = frame["narrow"].astype("float64")
    with case.boundaries.applied():
        table = ds.profile(write_parquet(case.shift(frame), case.files), exact_rows=exact_rows)
    assert list(table.index) == list(frame.columns)
    assert table["duplicate_of"].dropna().to_dict() == {"copy": "narrow"}
    table.loc[SHIFTED, ["mean", "min", "max"]] -= case.offset
    for name in frame:
        assert_row(table, name, expected_profile(frame[name]), case.tolerance)


@seeded(20)
@given(case=cases())
def test_correlation_matches_pandas(write_parquet, case):
    frame = case.frame("binary")[FEATURES]
    expected = pd.DataFrame({name: numbers(frame[name]) for name in FEATURES if name != "word"}).corr()
    with case.boundaries.applied():
        actual = ds.correlation(write_parquet(case.shift(frame), case.files))
    assert list(actual.index) == list(actual.columns) == list(expected.columns)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=case.tolerance)


@both_paths
@pytest.mark.parametrize("task", METRICS)
@seeded(10)
@given(case=cases())
def test_scores_match_their_oracles(write_parquet, task, exact_rows, case):
    frame = case.frame(task)
    data = write_parquet(case.shift(frame), case.files)
    with case.boundaries.applied():
        table = ds.score(data, target="y", metrics=METRICS[task], cv="fold", exact_rows=exact_rows)
    assert list(table.index) == FEATURES
    for name in FEATURES:
        expected = expected_scores(frame[name], frame["y"], frame["fold"].to_numpy(), task)
        assert_row(table, name, expected, case.tolerance)
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]), rtol=1e-9)
    assert table["mi"].between(0, table["mi_raw"] + 1e-12).all()
    assert (table["mi_raw"] <= stats.entropy(frame["y"].value_counts()) + 1e-12).all()


def with_redundancy(frame):
    return frame.drop(columns="fold").assign(
        copy=frame["word"],
        rescaled=frame["narrow"].astype("float64") * 1.8 + 32,
        constant=0.1,
        row_id=np.arange(len(frame)),
    )


def assert_same_verdicts(actual, expected):
    assert actual.selected == expected.selected
    for column in ["dropped_by", "replaced_by"]:
        assert actual.table[column].dropna().to_dict() == expected.table[column].dropna().to_dict()
    for column in {"auc", "mse", "mi", "log10_p", "dependence_p"} & set(expected.table.columns):
        np.testing.assert_allclose(actual.table[column], expected.table[column], rtol=1e-5, atol=1e-6, err_msg=column)


@both_paths
@seeded(10)
@given(case=cases(), task=st.sampled_from(list(METRICS)), k=st.sampled_from([None, 3]))
def test_verdicts_do_not_depend_on_the_split(write_parquet, exact_rows, case, task, k):
    frame = with_redundancy(case.shift(case.frame(task)))
    options = {"target": "y", "recipe": "screen", "k": k, "exact_rows": exact_rows}
    expected = ds.select(frame, **options)
    with case.boundaries.applied():
        result = ds.select(write_parquet(frame, case.files), **options)
    assert_same_verdicts(result, expected)
    assert not {"copy", "rescaled", "constant", "row_id"} & set(result.selected)


@both_paths
@seeded(4)
@given(case=cases(), task=st.sampled_from(list(METRICS)))
def test_a_cluster_agrees_with_threads(client, write_parquet, exact_rows, case, task):
    frame = with_redundancy(case.shift(case.frame(task)))
    options = {"target": "y", "recipe": "screen", "exact_rows": exact_rows}
    expected = ds.select(frame, **options)
    with case.boundaries.applied():
        assert_same_verdicts(ds.select(write_parquet(frame, case.files), client=client, **options), expected)
        assert_same_verdicts(ds.select(frame, client=client, **options), expected)


def test_worker_processes_agree_with_threads(write_parquet):
    case = Case(seed=0, rows=600, gaps=0.1, offset=1e9, files=[[100, 0, 1], [], [299, 200]])
    data = write_parquet(with_redundancy(case.shift(case.frame("binary"))), case.files)
    expected = ds.select(data, target="y", recipe="screen")
    with case.boundaries.applied():
        assert_same_verdicts(ds.select(data, target="y", recipe="screen", workers=2), expected)
    assert "smooth" in expected.selected


@pytest.fixture(scope="module")
def long_frame():
    """More distinct values than the fine bins can hold apart."""
    rng = np.random.default_rng(0)
    y = rng.random(30_000) < 0.2
    a, b, c = rng.normal(size=(3, 30_000)) + 0.7 * y
    return pd.DataFrame(
        {
            "offset": 1e9 + a,
            "skewed": -np.exp(3 * b),
            "sparse": np.maximum(c, 0),
            "drifting": np.arange(30_000) + 5000 * a,
            "few": np.round(a * 100),
            "y": y,
        }
    )


@seeded(3)
@given(files=splits(30_000), boundaries=boundaries(30_000))
def test_binned_rank_scores_stay_within_their_bounds(write_parquet, long_frame, files, boundaries):
    with boundaries.applied():
        table = ds.score(write_parquet(long_frame, files), target="y", metrics=["auc", "ks"], exact_rows=1000)
    assert table.attrs["exact"] is False
    y = long_frame["y"]
    for name, row in table.iterrows():
        x = long_frame[name]
        auc, ks = roc_auc_score(y, x), stats.ks_2samp(x[y], x[~y], method="asymp").statistic
        assert abs(row["auc"] - max(auc, 1 - auc)) <= row["auc_error"] + 1e-12, name
        assert abs(row["ks"] - ks) <= row["ks_error"] + 1e-12, name
    assert (table[["auc_error", "ks_error"]] < 0.01).all(axis=None)
    assert table.loc["few", ["auc_error", "ks_error"]].tolist() == [0, 0]


@seeded(3)
@given(files=splits(30_000), boundaries=boundaries(30_000))
def test_bins_do_not_depend_on_the_split(write_parquet, long_frame, files, boundaries):
    options = {"target": "y", "recipe": "screen", "k": 2, "exact_rows": 1000}
    with boundaries.applied():
        result = ds.select(write_parquet(long_frame, files), **options)
    assert not result.exact
    assert_same_verdicts(result, ds.select(long_frame, **options))


def test_sketched_distinct_counts_are_close(source, long_frame):
    table = ds.profile(source(long_frame), exact_rows=1000)
    np.testing.assert_allclose(table["n_distinct"], long_frame.nunique(), rtol=0.05)
    assert table.loc["sparse", "top_share"] == pytest.approx((long_frame["sparse"] == 0).mean(), abs=0.01)


def test_exact_rows_itself_is_still_exact(long_frame):
    table = ds.score(long_frame, target="y", metrics=["auc"], exact_rows=len(long_frame))
    assert table.attrs["exact"] is True
    assert table.loc["offset", "auc"] == pytest.approx(roc_auc_score(long_frame["y"], long_frame["offset"]), rel=1e-12)


# Each state, built on pieces and merged in a drawn order, against an oracle on the whole column


class Pieces(NamedTuple):
    """A column with gaps, two classes and a numeric target, cut into runs of rows."""

    case: Case
    x: np.ndarray  # before the offset; NaN where missing
    label: np.ndarray
    y: np.ndarray
    joins: list  # which neighbours to merge at each turn

    @property
    def present(self):
        return ~np.isnan(self.x)

    def merged(self, build):
        states, start = [], 0
        for size in (size for file in self.case.files for size in file if size):
            run = slice(start, start + size)
            column = Column(self.x[run] + self.case.offset, self.present[run])
            states.append(build(column, Rows(start, self.label[run], np.zeros(size, np.uint16), self.y[run], 2)))
            start += size
        for join in self.joins[: len(states) - 1]:
            at = join % (len(states) - 1)
            states[at : at + 2] = [states[at].merge(states[at + 1])]
        [state] = states
        return state

    def approx(self, expected):
        return pytest.approx(expected, rel=self.case.tolerance, abs=self.case.tolerance)


@st.composite
def pieces(draw):
    case = draw(cases())
    frame = case.frame("binary")
    joins = draw(st.lists(st.integers(0, 7), min_size=8, max_size=8))
    label = frame["y"].to_numpy(np.uint16)
    y = label + np.random.default_rng(case.seed).normal(size=case.rows)
    return Pieces(case, numbers(frame[draw(st.sampled_from(SHIFTED))]), label, y, joins)


def values_of(keys):
    """An order key is a double's magnitude, read as an integer, with its sign."""
    return np.sign(keys) * np.abs(keys).view(float)


@seeded(25)
@given(pieces=pieces())
def test_merged_moments_match_numpy(pieces):
    moments = pieces.merged(lambda column, _: Moments.build(column.values, column.valid))
    x, offset = pieces.x[pieces.present], pieces.case.offset
    assert moments.n == len(x)
    assert (moments.origin - offset) + moments.mean == pieces.approx(x.mean())
    assert moments.squares / len(x) == pieces.approx(x.var())
    stored = x + offset
    extremes = values_of(np.array([moments.low, moments.high, moments.nearest]))
    assert extremes.tolist() == [stored.min(), stored.max(), np.abs(stored[stored != 0]).min()]


@seeded(25)
@given(pieces=pieces())
def test_merged_pair_moments_match_numpy(pieces):
    moments = pieces.merged(lambda column, rows: PairMoments.by_cell(column, rows.by_part))
    x, y = pieces.x[pieces.present], pieces.y[pieces.present]
    assert moments.n.tolist() == [[len(x), len(pieces.x) - len(x)]]
    shared = moments[0, 0]
    assert (shared.origin_x - pieces.case.offset) + shared.mean_x == pieces.approx(x.mean())
    assert shared.origin_y + shared.mean_y == pieces.approx(y.mean())
    covariance = np.array([[shared.xx, shared.xy], [shared.xy, shared.yy]]) / len(x)
    assert covariance == pieces.approx(np.cov(x, y, bias=True))


@seeded(25)
@given(pieces=pieces(), data=st.data())
def test_merged_content_ignores_the_cuts_and_sees_every_row(pieces, data):
    def digest(pieces):
        return pieces.merged(lambda column, rows: Content.build(column, rows.start)).digest

    uncut = pieces.case._replace(files=[[pieces.case.rows]])
    assert digest(pieces) == digest(pieces._replace(case=uncut))
    changed = pieces.x.copy()
    changed[-data.draw(st.integers(1, len(changed)))] = 1000
    assert digest(pieces) != digest(pieces._replace(x=changed))


@seeded(25)
@given(pieces=pieces())
def test_a_merged_sketch_counts_the_distinct_values(pieces):
    sketch = pieces.merged(lambda column, _: Distinct.build(column))
    # So few values are miscounted only where they share a register: about two pairs are expected, at most.
    assert sketch.estimate() == pytest.approx(len(np.unique(pieces.x[pieces.present])), rel=0.03)
    whole = Distinct.build(Column(pieces.x + pieces.case.offset, pieces.present))
    np.testing.assert_array_equal(sketch.registers, whole.registers)


@seeded(25)
@given(pieces=pieces(), step=st.integers(1, 9))
def test_a_merged_sample_holds_the_sampled_rows_in_order(pieces, step):
    positions = np.arange(0, len(pieces.x), step)
    sample = pieces.merged(lambda column, rows: Glimpse.build(column, positions, rows.start))
    np.testing.assert_array_equal(sample.values, pieces.x[positions] + pieces.case.offset)


@seeded(25)
@given(pieces=pieces(), limit=st.sampled_from([4096, 16, 5]))
def test_merged_levels_count_the_rows_within_their_bounds(pieces, limit):
    levels = pieces.merged(lambda column, rows: Levels.build(Slots.fitting(column, limit), rows, limit, True))
    x = pieces.x + pieces.case.offset
    distinct, bounds = np.unique(x[pieces.present]), values_of(levels.bounds)
    assert len(bounds) <= limit
    assert np.isin(bounds, distinct).all()
    assert (bounds[1:, 0] > bounds[:-1, 1]).all()
    if len(distinct) <= limit:
        assert bounds.tolist() == [[value, value] for value in distinct]
    members = np.array([~pieces.present, *((low <= x) & (x <= high) for low, high in bounds)])
    assert (members.sum(axis=0) == 1).all()
    assert levels.counts[:, 0].tolist() == [np.bincount(pieces.label[rows], minlength=3).tolist() for rows in members]
    assert levels.sums[:, 0] == pieces.approx(members @ np.column_stack([pieces.y, pieces.y**2]))


@seeded(25)
@given(pieces=pieces())
def test_a_merged_summary_describes_every_row(pieces):
    needs = ["moments", "classes", "order", "glimpse"]
    setting = Setting(n_labels=2, glimpsed=np.arange(len(pieces.x)))
    summary = pieces.merged(functools.partial(Summary.build, needs=needs, setting=setting, categorical=False))
    x, label = pieces.x[pieces.present], pieces.label[pieces.present]
    assert (summary.n_rows, summary.n_valid, summary.moments.n) == (len(pieces.x), len(x), len(x))
    assert summary.classes.xx / summary.classes.n == pieces.approx([x[label == each].var() for each in (0, 1)])
    assert summary.levels.sizes.tolist() == np.unique(x, return_counts=True)[1].tolist()
    np.testing.assert_array_equal(summary.glimpse.values, pieces.x + pieces.case.offset)
    assert summary.lines is None
