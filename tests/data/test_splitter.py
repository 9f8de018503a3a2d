"""`cv` as a scikit-learn splitter gives the folds that scikit-learn would use."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import model_selection as ms
from sklearn.linear_model import LinearRegression

import distsel as ds


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 2)), rng.permutation(240), ["a", "b"])
    return frame.assign(shop=rng.choice(list("pqrstu"), 240), y=(frame["a"] + rng.normal(size=240) > 0) * 1)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    "cv",
    [
        ms.KFold(4, shuffle=True, random_state=1),
        ms.StratifiedKFold(3),
        ms.GroupKFold(3),
        ms.LeaveOneGroupOut(),
        ms.TimeSeriesSplit(4),
        ms.ShuffleSplit(1, train_size=0.5, test_size=0.2, random_state=0),
        ms.PredefinedSplit(np.arange(240) % 4 - 1),
        list(ms.KFold(2).split(range(240))),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_held_out_scores_are_those_of_cross_val_score(frame, cv):
    scores = ms.cross_val_score(
        LinearRegression(), frame[["a"]], frame["y"], groups=frame["shop"], cv=cv, scoring="neg_mean_squared_error"
    )
    table = ds.score(frame, "y", "mse", cv=cv, groups="shop")
    assert list(table.index) == ["a", "b"]
    assert table.loc["a", "mse"] == pytest.approx(-scores.mean(), rel=1e-9)


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda frame: pa.table(frame.reset_index(drop=True))])
def test_other_frames_in_memory_take_one_too(frame, convert):
    tables = [ds.score(data, "y", "mse", cv=ms.StratifiedKFold(3)) for data in (frame, convert(frame))]
    pd.testing.assert_frame_equal(*tables)


def test_a_result_names_the_splitter_and_not_its_column(frame, tmp_path):
    ds.select(frame, "y", recipe="screen", cv=ms.KFold(3)).save(tmp_path / "result")
    facts = ds.load(tmp_path / "result").facts
    assert facts["options"]["cv"].startswith("KFold(n_splits=3")
    assert facts["input"]["columns"] == list(frame)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (ms.RepeatedKFold(n_repeats=2), "more than once"),
        (ms.TimeSeriesSplit(gap=5), "gap and max_train_size"),
        (ms.LeaveOneOut(), "from 1 to 100 splits"),
        (ms.GroupKFold(), "groups"),
        (ms.KFold, "a splitter, not"),
    ],
)
def test_splits_that_are_not_folds_are_refused(frame, cv, message):
    with pytest.raises(ds.DistselError, match=message):
        ds.score(frame, "y", "mse", cv=cv)


def test_files_take_no_splitter(frame, write_parquet):
    with pytest.raises(ds.DistselError, match="needs a frame in memory"):
        ds.score(write_parquet(frame), "y", "mse", cv=ms.KFold())


def test_the_groups_and_the_target_can_be_in_the_index(frame):
    tables = [
        ds.score(data, "Y", "mse", cv=ms.StratifiedGroupKFold(3), groups="shop")
        for data in (frame, frame.set_index(["shop", "y"]))
    ]
    pd.testing.assert_frame_equal(*tables)
