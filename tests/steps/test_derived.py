"""Steps that add columns: later steps judge them, and `transform` rebuilds them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import distsel as ds

ALL = [ds.MissingIndicators(), ds.DateParts(), ds.OneHot()]
PARTS = ["year", "month", "day", "weekday", "hour"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "x": np.where(rng.random(400) < 0.3, np.nan, rng.standard_normal(400)),
        "full": rng.standard_normal(400),
        "day": pd.Timestamp("2023-06-01") + pd.to_timedelta(rng.integers(20_000, size=400), unit="h"),
        "city": rng.choice(["Lima", "Oslo", "Pune"], 400),
    }
    return pd.DataFrame(columns, index=np.arange(400) * 2 + 10)


def values(column):
    return column.to_numpy(float, na_value=np.nan)


def test_only_columns_with_gaps_get_an_indicator(frame, source):
    result = ds.select(source(frame[["x", "full"]]), recipe=[ds.MissingIndicators()])
    assert set(result.selected) == {"x", "x_missing", "full"}
    assert list(result.transform(frame)["x_missing"]) == list(frame["x"].isna())


def test_an_indicator_covers_infinities_and_stated_missing_values():
    data = pd.DataFrame({"x": [1, np.nan, np.inf, -999, 2]})
    result = ds.select(data, recipe=[ds.MissingIndicators()], missing=[-999])
    assert list(result.transform(data)["x_missing"]) == [False, True, True, True, False]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_date_parts_match_pandas(frame, source, zone):
    data = frame[["day"]].assign(day=frame["day"].dt.tz_localize(zone).mask(frame["x"].isna()))
    result = ds.select(source(data), recipe=[ds.DateParts()])
    assert result.selected == [f"day_{part}" for part in PARTS]
    assert result.table.loc["day", "dropped_by"] == "DateParts"
    rebuilt = result.transform(data)
    for part in PARTS:
        np.testing.assert_array_equal(
            values(rebuilt[f"day_{part}"]), values(getattr(data["day"].dt, part.replace("weekday", "day_of_week")))
        )


def test_one_hot_matches_pandas(frame, source):
    result = ds.select(source(frame[["city"]]), recipe=[ds.OneHot()])
    assert result.table.loc["city", "dropped_by"] == "OneHot"
    pd.testing.assert_frame_equal(result.transform(frame).astype(bool), pd.get_dummies(frame[["city"]]))


def test_rare_and_unseen_levels_are_pooled():
    common = [f"c{number}" for number in range(100)]
    result = ds.select(pd.DataFrame({"city": [*common * 3, "rare", "rarer"]}), recipe=[ds.OneHot()])
    assert set(result.selected) == {f"city_{level}" for level in [*common, "other"]}
    rebuilt = result.transform(pd.DataFrame({"city": ["c7", "rare", "unseen"]})).astype(int)
    assert list(rebuilt.idxmax(axis=1)) == ["city_c7", "city_other", "city_other"]
    assert list(rebuilt.sum(axis=1)) == [1, 1, 1]


def test_a_derived_name_never_replaces_a_stored_column(frame):
    data = frame[["x"]].assign(x_missing=frame["full"])
    rebuilt = ds.select(data, recipe=[ds.MissingIndicators()]).transform(data)
    [added] = rebuilt.columns.difference(data.columns)
    assert list(rebuilt["x_missing"]) == list(frame["full"])
    assert list(rebuilt[added]) == list(frame["x"].isna())


@pytest.mark.parametrize("step", [ds.KeepBest("r", k=3), ds.Sequential(k=3)], ids=repr)
def test_later_steps_judge_derived_columns(frame, source, step):
    y = 2.0 * frame["x"].isna() + 0.5 * frame["day"].dt.day_of_week + 2.0 * (frame["city"] == "Oslo")
    data = frame.assign(y=y)
    # The other rows are spread over several levels, so that none mirrors Oslo.
    data["city"] = data["city"].where(data["city"] == "Oslo", (frame["day"].dt.hour % 5).astype(str))
    result = ds.select(source(data), target="y", recipe=[*ALL, step])
    assert set(result.selected) == {"x_missing", "day_weekday", "city_Oslo"}
    assert list(result.transform(data)) == result.selected


def test_a_saved_result_rebuilds_the_same_columns(frame, tmp_path):
    result = ds.select(frame, recipe=ALL)
    result.save(tmp_path / "result")
    rebuilt = ds.load(tmp_path / "result").transform(frame)
    pd.testing.assert_frame_equal(rebuilt, result.transform(frame))
    pd.testing.assert_index_equal(rebuilt.index, frame.index)


@pytest.mark.parametrize(
    ("convert", "back"),
    [
        (lambda frame: dd.from_pandas(frame, npartitions=3), lambda frame: frame.compute()),
        (pl.from_pandas, lambda frame: frame.to_pandas()),
        (pa.Table.from_pandas, lambda frame: frame.to_pandas()),
    ],
    ids=["dask", "polars", "arrow"],
)
def test_every_kind_of_frame_gets_the_same_columns(frame, convert, back):
    data = frame.reset_index(drop=True)
    result, given = ds.select(data, recipe=ALL), convert(data)
    rebuilt = result.transform(given)
    assert type(rebuilt) is type(given)
    pd.testing.assert_frame_equal(back(rebuilt).astype(float), result.transform(data).astype(float))


@pytest.fixture(scope="module")
def parsed():
    """A result that read the column named 0 from text."""
    return ds.select(pd.DataFrame({0: [f"{at}.5" for at in range(40)]}), recipe=[ds.DropConstant()])


TEXTS = ["1.5", "2.5"]
HOLDING_TEXT = {
    "number as label": lambda: pd.DataFrame({0: TEXTS}),
    "objects": lambda: pd.DataFrame({"0": ["1.5", 2.5]}),
    "ordered categories": lambda: pd.DataFrame({"0": pd.Categorical(TEXTS, ordered=True)}),
    "pandas with a label twice": lambda: pd.DataFrame({"0": TEXTS, "a": 1, "b": 2}).set_axis(["0", "a", "a"], axis=1),
    "dask with a number as label": lambda: dd.from_pandas(pd.DataFrame({0: TEXTS}), npartitions=2),
    "arrow with a label twice": lambda: pa.table([TEXTS, [1, 1], [2, 2]], names=["0", "a", "a"]),
    "arrow categories of numbers": lambda: pa.table({"0": pa.array([1.5, 2.5]).dictionary_encode()}),
    "polars enum": lambda: pl.DataFrame({"0": TEXTS}, {"0": pl.Enum(TEXTS)}),
    "lazy polars": lambda: pl.LazyFrame({"0": TEXTS}),
}


@pytest.mark.parametrize("kind", HOLDING_TEXT)
def test_text_is_parsed_however_a_frame_holds_it(parsed, kind):
    given = HOLDING_TEXT[kind]()
    rebuilt = parsed.transform(given)
    assert type(rebuilt) is type(given)
    if isinstance(rebuilt, pl.LazyFrame):
        rebuilt = rebuilt.collect()
    assert np.asarray(rebuilt).tolist() == [[1.5], [2.5]]


def test_transform_refuses_what_is_no_frame(parsed):
    with pytest.raises(ds.DistselError, match="takes a data frame, not a list"):
        parsed.transform(TEXTS)


def test_transform_names_an_absent_source_column(frame):
    with pytest.raises(ds.DistselError, match="city"):
        ds.select(frame, recipe=ALL).transform(frame.drop(columns="city"))
