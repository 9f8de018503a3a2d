"""Each warning names its option and goes once the option is used. Clean data gets none."""

import numpy as np
import pandas as pd
import pytest

import distsel as ds
from benchmarks.quality_data import CASES

ROWS = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def clean(rng):
    """A model of it reaches an AUC of about 0.80."""
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcd"))
    return frame.assign(y=frame["a"] + frame["b"] + rng.logistic(size=ROWS) > 0)


def warnings_of(frame, **options):
    return ds.select(frame, target="y", **options).warnings


def assert_warns(frame, words, **remedy):
    [warning] = warnings_of(frame)
    for word in (*words, *(f"{option}=" for option in remedy)):
        assert word in warning
    assert warnings_of(frame, **remedy) == []


def test_a_column_that_gives_the_target_away(clean, rng):
    frame = clean.assign(refund=clean["y"] + 0.2 * rng.normal(size=ROWS))
    assert_warns(frame, ["leak", "'refund'"], exclude=["refund"])


def test_a_leak_of_a_numeric_target(clean, rng):
    y = clean["a"] + clean["b"] + rng.normal(size=ROWS)
    assert_warns(clean.assign(y=y, tax=np.exp(y)), ["leak", "'tax'"], exclude=["tax"])


def test_a_leak_through_being_missing(clean, rng):
    frame = clean.assign(closed=np.where(clean["y"], rng.normal(size=ROWS), np.nan))
    assert_warns(frame, ["leak", "'closed'"], exclude=["closed"])


@pytest.mark.parametrize("count", [2, 3])
def test_a_leak_by_a_few_columns_together(clean, rng, count):
    parts = {f"part{at}": rng.integers(4, size=ROWS) for at in range(count - 1)}
    parts["total"] = sum(parts.values()) + clean["y"]
    assert_warns(clean.assign(**parts), ["leak", *map(repr, parts)], exclude=list(parts))


def test_a_score_that_collapses_without_the_top_column(clean, rng):
    frame = clean.assign(duration=2 * clean["y"] + rng.normal(size=ROWS))
    assert ds.select(frame, target="y").evidence["score_all"] == pytest.approx(0.95, abs=0.02)
    assert_warns(frame, ["leak", "'duration'", "falls from"], exclude=["duration"])


def test_a_target_that_drifts_along_the_file(clean, rng):
    level = np.repeat(rng.normal(size=20), ROWS // 20)
    frame = clean.assign(
        rate=np.arange(ROWS) / ROWS + 0.003 * rng.normal(size=ROWS),
        day=pd.date_range("2020-01-01", periods=ROWS),
        y=1.5 * level + 0.8 * clean["a"] + rng.logistic(size=ROWS) > 0,
    )
    assert_warns(frame, ["drifts"], time="day")


def test_rows_sorted_by_the_target_are_not_drift(clean):
    assert warnings_of(clean.sort_values("y")) == []


def test_repeated_rows(clean):
    frame = clean.iloc[np.arange(ROWS) % 400].rename_axis("origin").reset_index().sample(frac=1, random_state=0)
    [warning] = warnings_of(frame.drop(columns="origin"))
    assert "repeated rows" in warning
    assert "groups=" in warning
    assert warnings_of(frame, groups="origin") == []


def test_a_few_flags_repeat_by_chance_alone(clean):
    assert warnings_of(clean > 0) == []


@pytest.mark.parametrize("exclude", [[], ["subject_id"]])
@pytest.mark.parametrize("text", [False, True])
def test_a_repeated_key(rng, exclude, text):
    subject, traits = rng.integers(100, size=ROWS), rng.normal(size=(100, 3))
    frame = pd.DataFrame(traits[subject] + 0.05 * rng.normal(size=(ROWS, 3)), columns=list("abc")).assign(
        subject_id=np.char.add("s", subject.astype(str)) if text else subject,
        y=(traits[:, 0] + traits[:, 1] + rng.logistic(size=100) > 0)[subject],
    )
    [warning] = warnings_of(frame, exclude=exclude)
    assert "groups='subject_id'" in warning
    assert warnings_of(frame, exclude=exclude, groups="subject_id") == []


@pytest.mark.parametrize("code", [-999999, -999, 9999])
def test_a_code_for_missing(clean, rng, code):
    frame = clean.assign(c=clean["c"].mask(rng.random(ROWS) < 0.05, code))
    assert_warns(frame, ["'c'", f"missing=[{code}]"], missing=[code])


def test_an_ordinary_999_is_not_a_code(clean, rng):
    assert warnings_of(clean.assign(c=np.append(rng.integers(999, size=ROWS - 1), 999) // 3 * 3.0)) == []


@pytest.mark.parametrize(("file", "target"), [("telco.csv", "Churn"), ("ames.csv", "SalePrice")])
def test_real_files_get_none(shared_data, file, target):
    assert ds.select(shared_data / file, target=target).warnings == []


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.file and name != "noise"])
def test_bundled_and_generated_tables_get_none(name):
    case = CASES[name]
    x, y = case.split(0)[0] if case.rows else case.make()
    # Numbered classes would be taken as a number, which is a warning.
    task = "classification" if len(np.unique(y)) <= 10 else None
    assert warnings_of(x.assign(y=y), task=task) == []
