"""A column means the same however it was saved: amounts as text, codes as numbers, times as text, text as bytes."""

import decimal
import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import distsel as ds

ROWS = 400
AMOUNTS = np.random.default_rng(0).lognormal(4, 1, ROWS).round(2)
Y = np.median(AMOUNTS) < AMOUNTS


@pytest.fixture(params=["pandas", "parquet", "csv"])
def saved(request, tmp_path):
    def save(frame):
        if request.param == "pandas":
            return frame
        path = tmp_path / f"data.{request.param}"
        getattr(frame.astype({name: str for name in frame if frame[name].dtype == object}), f"to_{request.param}")(
            path, index=False
        )
        return path

    return save


def with_words(words, every):
    cells = AMOUNTS.astype(str).astype(object)
    cells[::every] = np.resize(words, len(cells[::every]))
    return cells


@pytest.mark.parametrize("spelling", ["{}", "${:,.2f}", " {:.3f} "])
def test_amounts_as_text_are_scored_as_numbers(saved, spelling):
    data = saved(pd.DataFrame({"amount": list(map(spelling.format, AMOUNTS)), "y": Y}))
    result = ds.select(data, "y", recipe="screen")
    assert result.table.loc["amount", ["kind", "kept", "auc"]].tolist() == ["numeric", True, 1]


def test_one_error_names_every_column_and_word_and_its_remedy_works(saved):
    limits = [f"<0.{digits}" for digits in range(11, 26)]
    frame = pd.DataFrame(
        {"a": with_words(["unknown"], 8), "b": with_words(limits, 10), "c": with_words(["refused", "n/k"], 2), "y": Y}
    )
    with pytest.raises(ds.DistselError) as raised:
        ds.select(saved(frame), "y", recipe="screen")
    words = ["unknown", *limits, "refused", "n/k"]
    assert all(repr(each) in str(raised.value) for each in [*"abc", *words])
    table = ds.profile(saved(frame), missing=words)
    assert table.loc[list("abc"), "n_missing"].tolist() == [50, 40, 200]
    assert table.loc["c", "mean"] == pytest.approx(AMOUNTS[1::2].mean())


def test_one_error_covers_words_dates_and_decimal_marks(tmp_path):
    columns = {"a": with_words(["unknown"], 8).astype(str), "b": "01/02/2026", "c": "1,250"}
    pd.DataFrame(columns).replace(r"\.\d+", "", regex=True).to_csv(tmp_path / "t.csv", sep=";", index=False)
    with pytest.raises(ds.DistselError, match=r"'a'.*'unknown'.*'b'.*'c'.*missing.*day_first.*decimal"):
        ds.profile(tmp_path / "t.csv")


@pytest.mark.parametrize("gap", ["#NULL!", " ", "?"])
def test_usual_marks_for_gaps_need_no_option(saved, gap):
    row = ds.profile(saved(pd.DataFrame({"x": with_words([gap], 8), "y": Y}))).loc["x"]
    assert row[["kind", "n_missing"]].tolist() == ["numeric", 50]


@pytest.mark.parametrize("values", [AMOUNTS.tolist(), [1.0, 2.0] * 200], ids=["many", "few"])
def test_floats_mixed_with_a_named_code(saved, values):
    frame = pd.DataFrame({"x": pd.Series(["?", *values[1:]], dtype=object), "y": Y})
    row = ds.profile(saved(frame), missing=["?"]).loc["x"]
    assert row[["kind", "n_missing", "mean"]].tolist() == ["numeric", 1, pytest.approx(np.mean(values[1:]))]


def test_amounts_with_units_are_named(saved):
    with pytest.raises(ds.DistselError, match=r"'x'.* kg'"):
        ds.profile(saved(pd.DataFrame({"x": [f"{amount} kg" for amount in AMOUNTS], "y": Y})))


def test_text_amounts_that_start_late_and_in_validation_data(write_parquet):
    frame = pd.DataFrame({"x": [None] * 3000 + list(AMOUNTS.astype(str)), "y": [0, 1] * 1500 + list(Y * 1)})
    assert ds.profile(write_parquet(frame)).loc["x", "mean"] == pytest.approx(AMOUNTS.mean())
    numbers = frame.astype({"x": float})
    expected = ds.score(numbers, "y", "mse", validation=numbers[3000:])
    for data, held_out in ((frame, numbers), (numbers, frame), (frame, frame)):
        pd.testing.assert_frame_equal(ds.score(data, "y", "mse", validation=held_out[3000:]), expected)


def test_codes_stay_levels(saved):
    rng = np.random.default_rng(0)
    numbers = rng.integers(100, 300, ROWS)
    frame = pd.DataFrame(
        {
            "postcode": [f"{number * 37:05}" for number in numbers],
            "diagnosis": [f"V{number}" if number % 5 == 0 else f"{number}.1" for number in numbers],
            "children": rng.choice(["0", "1", "2", "3+"], ROWS),
        }
    )
    assert set(ds.profile(saved(frame))["kind"]) == {"categorical"}


def test_digits_that_a_frame_holds_as_codes_stay_levels():
    numbers = np.random.default_rng(0).integers(50, size=ROWS)
    frame = pd.DataFrame({"shop": numbers, "postcode": 90_000 + 7 * numbers, "declared": AMOUNTS}).astype(str)
    assert set(ds.profile(frame.astype({"declared": "category"}))["kind"]) == {"categorical"}


def test_codes_named_in_categorical_keep_their_spelling(saved):
    frame = pd.DataFrame({"code": ["250.1", "250.10", "250", "250.0"] * 10, "n": 1})
    assert ds.profile(saved(frame), categorical=["code"]).loc["code", "n_distinct"] == 4


@pytest.mark.parametrize("first", [10**18, 95 * 10**17, 10**30])
@pytest.mark.parametrize("options", [{}, {"categorical": ["key"]}])
def test_long_keys_in_wide_decimals_stay_apart(write_parquet, first, options):
    keys = pa.array([decimal.Decimal(first + row // 2) for row in range(ROWS)], pa.decimal128(38, 0))
    table = pa.table({"key": keys, "count": pa.array(range(ROWS)).cast(pa.decimal128(38, 0)), "y": Y})
    for data in (table, write_parquet(table, [[100], [300]])):
        profile = ds.profile(data, **options)
        assert (profile.loc["key", "n_distinct"], profile.loc["count", "mean"]) == (ROWS // 2, 199.5)
    assert ds.score(table, "y", "auc", groups="key").loc["count", "auc"] > 0.5


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m", "%Y-%m-%dT%H:%M:%S+02:00"])
def test_iso_text_serves_as_time(saved, form):
    months = pd.Series(pd.date_range("2025-01-01", periods=20, freq="MS")).sample(ROWS, replace=True, random_state=0)
    frame = pd.DataFrame({"x": np.log(AMOUNTS), "at": months.to_numpy(), "y": AMOUNTS})
    expected = ds.score(frame, "y", "mse", time="at", where=[("at", ">=", "2025-03-01")])
    data = saved(frame.assign(at=frame["at"].dt.strftime(form)))
    found = ds.score(data, "y", "mse", time="at", where=[("at", ">=", "2025-02-15")])
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("form", ["2026-{:02}", "{:02}"])
def test_folders_serve_as_time(tmp_path, form):
    frame = pd.DataFrame({"x": np.log(AMOUNTS), "month": np.arange(ROWS) % 12 + 1, "y": AMOUNTS})
    frame.assign(month=frame["month"].map(form.format)).to_parquet(tmp_path, partition_cols=["month"])
    found, expected = (ds.score(data, "y", "mse", time="month") for data in (tmp_path, frame))
    pd.testing.assert_frame_equal(found, expected)


def test_other_text_as_time_is_refused():
    with pytest.raises(ds.DistselError, match="'March'"):
        ds.score(pd.DataFrame({"x": AMOUNTS, "at": ["March", "April"] * 200, "y": Y}), "y", time="at")


@pytest.mark.parametrize(
    "levels",
    [
        pa.array([b"low", b"high"]),
        pa.array([b"\xff", b"\xfe"]),
        pa.array([uuid.UUID(int=n).bytes for n in (1, 255)], pa.uuid()),
    ],
    ids=["text", "bytes", "uuid"],
)
def test_bytes_named_in_categorical_are_scored(write_parquet, levels):
    table = pa.table({"level": levels.take(Y * 1), "y": Y})
    data = write_parquet(table)
    assert ds.score(data, "y", "auc", categorical=["level"]).loc["level", "auc"] == 1
    result = ds.select(data, "y", recipe=[ds.OneHot()], categorical=["level"])
    assert sorted(column.to_pylist() for column in result.transform(table).columns) == sorted([list(Y), list(~Y)])


ODD = {
    "decimal32": lambda n: pa.table({"odd": pa.array(map(decimal.Decimal, n.tolist()), pa.decimal32(5, 0))}),
    "decimal64": lambda n: pa.table({"odd": pa.array(map(decimal.Decimal, n.tolist()), pa.decimal64(12, 2))}),
    "Int128": lambda n: pl.DataFrame({"odd": pl.Series(n).cast(pl.Int128)}),
    "lazy Int128": lambda n: pl.LazyFrame({"odd": pl.Series(n).cast(pl.Int128)}),
    "big-endian integers": lambda n: pd.DataFrame({"odd": n.astype(">i4")}),
    "big-endian floats": lambda n: pd.DataFrame({"odd": n.astype(">f8")}),
    "long double": lambda n: pd.DataFrame({"odd": n.astype(np.longdouble)}),
}


@pytest.mark.parametrize("kind", ODD)
def test_numbers_of_odd_types(kind):
    assert ds.profile(ODD[kind](np.arange(5))).loc["odd", ["kind", "mean"]].tolist() == ["numeric", 2]


def test_a_column_of_over_two_gibibytes():
    size = 2**31 // 60
    text = pa.LargeStringArray.from_buffers(
        64, pa.py_buffer(np.arange(65) * size), pa.py_buffer(np.zeros(64 * size, "u1"))
    )
    table = ds.profile(pa.table({"text": text, "x": np.arange(64)}))
    assert (table.loc["text", "n_distinct"], table.loc["x", "mean"]) == (1, 31.5)


@pytest.fixture
def survey(tmp_path):
    frame = pd.DataFrame(
        {
            "id": [str(123456789012345001 + row) if row != 7 else "NaN" for row in range(ROWS)],
            "amount": with_words(["?", "refused"], 9),
            "price": [f"${amount * 10:,.2f}" for amount in AMOUNTS],
            "member": np.resize(["Yes", "No", "No", "?"], ROWS),
            "town": np.resize(["Oslo", " Lima", "#REF!", "?", "refused"], ROWS),
            "day": np.resize(["13/01/2026", "02/03/2026"], ROWS),
            "y": np.where(Y, "Yes", "No"),
        }
    )
    frame.to_csv(tmp_path / "survey.csv", index=False)
    return tmp_path / "survey.csv"


def test_apply_passes_an_excluded_long_key_through_unchanged(survey, tmp_path):
    options = {"exclude": ["id"], "missing": ["refused"]}
    ds.apply(ds.select(survey, "y", recipe=[], **options), survey, tmp_path / "out", passthrough="id", **options)
    expected = [123456789012345001 + row if row != 7 else None for row in range(ROWS)]
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == expected


FRAMES = {
    "pandas": lambda result, path: result.transform(pd.read_csv(path)),
    "dask": lambda result, path: result.transform(dd.read_csv(path, dtype=str)).compute(),
    "polars": lambda result, path: result.transform(pl.scan_csv(path, infer_schema=False)).collect().to_pandas(),
    "arrow": lambda result, path: result.transform(pa.table(pd.read_csv(path))).to_pandas(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_apply_and_transform_give_a_csv_the_same_values(survey, tmp_path, kind):
    result = ds.select(survey, "y", recipe=[ds.MissingIndicators()], exclude=["id"], missing=["refused"])
    result.save(tmp_path / "result")
    ds.apply(result, survey, tmp_path / "out")
    written = pq.read_table(tmp_path / "out", columns=result.selected)
    transformed = pa.Table.from_pandas(FRAMES[kind](ds.load(tmp_path / "result"), survey), preserve_index=False)
    assert transformed.cast(written.schema).to_pydict() == written.to_pydict()
    first = written[:5].to_pydict()
    assert (first["amount"][:2], first["member"]) == ([None, AMOUNTS[1]], [True, False, False, None, True])
    assert first["town"] == ["Oslo", "Lima", None, "?", "refused"]


def test_a_new_batch_is_read_as_the_selection_read_its_data(tmp_path):
    (tmp_path / "old.csv").write_text("sex,code,day,x,y\nF,007,13/01/2026,1.5,Yes\nM,120,02/03/2026,2.5,No\n")
    result = ds.select(tmp_path / "old.csv", "y", recipe=[])
    (tmp_path / "new.csv").write_text("sex,code,day,x,y\nF,120,02/03/2026,?,No\n")
    ds.apply(result, tmp_path / "new.csv", tmp_path / "out")
    [row] = pq.read_table(tmp_path / "out").to_pylist()
    assert list(map(str, row.values())) == ["F", "120", "2026-03-02", "None", "No"]
    (tmp_path / "new.csv").write_text("sex,code,day,x,y\nF,120,02/03/2026,lots,No\n")
    with pytest.raises(ds.DistselError, match=r"'x'.*'lots'"):
        ds.apply(result, tmp_path / "new.csv", tmp_path / "again")


def test_amounts_as_text_leave_as_the_numbers_that_were_scored(tmp_path):
    frame = pd.DataFrame({"x": with_words([" "], 8).astype(str), "y": Y})
    result = ds.select(frame, "y", recipe="screen")
    ds.apply(result, frame, tmp_path / "out")
    expected = pd.to_numeric(frame["x"], errors="coerce")
    for found in (result.transform(frame), pd.read_parquet(tmp_path / "out")):
        pd.testing.assert_series_equal(found["x"], expected)
