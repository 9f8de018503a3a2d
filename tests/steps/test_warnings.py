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
    [warning] = [each for each in warnings_of(frame, exclude=exclude) if "key" in each]
    assert "groups='subject_id'" in warning
    assert warnings_of(frame, exclude=exclude, groups="subject_id") == []


@pytest.mark.parametrize("code", [-999999, -999, 9999, -200])
def test_a_code_for_missing(clean, rng, code):
    frame = clean.assign(c=clean["c"].mask(rng.random(ROWS) < 0.05, code))
    assert_warns(frame, [f"missing={{'c': [{code}]}}", f"--missing c={code}"], missing={"c": [code]})


def test_a_code_below_values_that_reach_far_above_it(clean, rng):
    reading = np.exp(rng.normal(4.5, 0.8, ROWS)).round()
    assert_warns(clean.assign(NO2=np.where(rng.random(ROWS) < 0.1, -200, reading)), ["'NO2'"], missing={"NO2": [-200]})


@pytest.mark.parametrize("code", [-200, 999])
def test_a_code_in_the_target(clean, rng, code):
    y = (clean["a"] + clean["b"] + rng.normal(size=ROWS)).mask(rng.random(ROWS) < 0.05, code)
    [warning] = warnings_of(clean.assign(y=y))
    assert f"missing={{'y': [{code}]}}" in warning
    [warning] = warnings_of(clean.assign(y=y), missing={"y": [code]})
    assert "without a target" in warning


@pytest.mark.parametrize("codes", [[-999, -998], [-999, 9999], [-999.9]], ids=str)
def test_several_codes_in_one_column(clean, rng, codes):
    frame = clean.assign(c=(50 + clean["c"]).mask(rng.random(ROWS) < 0.1, rng.choice(codes, ROWS)))
    assert_warns(frame, [f"missing={{'c': {codes}}}"], missing={"c": codes})


def test_a_few_levels_that_decide_the_target_are_a_leak_and_no_key(clean, rng):
    status = clean["y"].astype(str) + rng.integers(6, size=ROWS).astype(str)
    assert_warns(clean.assign(status=status), ["leak", "'status'"], exclude=["status"])


def test_keep_hides_no_leak(clean, rng):
    part = rng.integers(4, size=ROWS)
    [warning] = warnings_of(clean.assign(part=part, total=part + clean["y"]), keep=list("abcd"))
    assert "leak" in warning and "'total'" in warning


def test_a_table_that_was_appended_to_itself(clean):
    [warning] = warnings_of(pd.concat([clean, clean]))
    assert warning.startswith("50% of the sampled rows are repeated")


def test_drift_is_reported_where_no_column_helps(clean, rng):
    warnings = warnings_of(clean.assign(y=4 * clean.index / ROWS + rng.normal(size=ROWS)))
    assert [each.split(":")[0] for each in warnings] == ["The target drifts along the file", "Found no signal"]


def test_a_wild_value_of_the_target_is_named(clean, rng):
    [warning] = warnings_of(clean.assign(y=(100 + clean["a"] + rng.normal(size=ROWS)).mask(clean.index == 7, 12_345)))
    assert "12345" in warning


def test_columns_that_fail_on_the_judging_rows(clean):
    [warning] = warnings_of(clean[:700], validation=clean[700:].assign(y=~clean["y"]))
    assert "worse than chance" in warning


def test_one_far_value_and_a_zero_for_none_are_no_codes(clean, rng):
    pool = np.where(rng.random(ROWS) < 0.9, 0, rng.integers(480, 740, ROWS))
    assert warnings_of(clean.assign(c=clean["c"].mask(clean.index == 3, 500), pool=pool)) == []


@pytest.mark.parametrize(("key", "kind"), [("patient_nbr", int), ("number_7", int), ("p", float)])
def test_only_values_make_a_key(rng, key, kind):
    n = 8000
    patient, ward, gas = rng.integers(2500, size=n), rng.integers(26, size=n), rng.gamma(4, 30, n).astype(int)
    logit = 1.3 * rng.normal(size=2500)[patient] + 0.6 * rng.normal(size=26)[ward] + (gas - 120) / 80
    numbers = rng.choice(10**8, 2500, replace=False)[patient].astype(kind)
    frame = pd.DataFrame({key: numbers, "ward_id": ward, "NO2": gas, "y": logit + rng.logistic(size=n) > 0})
    assert_warns(frame, [f"{key!r} looks like a repeated key"], groups=key)


@pytest.mark.parametrize("validated", [False, True])
def test_a_key_that_spans_the_groups_is_reported(rng, validated):
    visit = rng.integers(3000, size=9000)
    patient = rng.permutation(600)[visit // 5]
    frame = pd.DataFrame({"visit": visit, "patient": patient, "minute": rng.integers(1440, size=3000)[visit]})
    frame["y"] = 2 * rng.normal(size=600)[patient] + rng.normal(size=3000)[visit] + rng.logistic(size=9000) > 0
    given = {"validation": frame.drop(columns="visit")[:500]} if validated else {}
    [warning] = warnings_of(frame, groups="visit", recipe="screen", **given)
    assert "groups='patient' (--groups), in place of 'visit'" in warning
    assert warnings_of(frame, groups="patient", recipe="screen") == []


def test_a_keys_name_is_no_evidence(clean, rng):
    assert warnings_of(clean.assign(customer_id=rng.integers(200, size=ROWS))) == []


def test_a_leak_is_reported_beside_other_warnings(clean, rng):
    parts = rng.integers(4, size=ROWS)
    frame = clean.assign(part=parts, total=parts + clean["y"], c=clean["c"].mask(clean.index < 50, -999))
    warnings = warnings_of(frame.iloc[rng.integers(400, size=ROWS)])
    assert [sum(sign in each for each in warnings) for sign in ("leak", "repeated rows", "code for")] == [1, 1, 1]


def test_rows_that_repeat_in_their_first_columns_only_are_no_repeats(clean, rng):
    shared = pd.DataFrame(rng.normal(size=(100, 110))[rng.integers(100, size=ROWS)]).add_prefix("_")
    assert warnings_of(pd.concat([shared, clean], axis=1)) == []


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
    assert warnings_of(x.copy().assign(y=y), task=task) == []
