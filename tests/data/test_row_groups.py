"""`where` skips row groups by their statistics, and never one that holds a match."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distsel as ds
from distsel.data.sources.parquet.piece import ParquetPiece

ROW = np.arange(120)
START = datetime.datetime(2026, 1, 1)
TABLE = pa.table(
    {
        "row": ROW,
        "huge": pa.array(ROW.astype(np.uint64) * np.uint64(2**57)),
        "real": pa.array(np.where(ROW % 7, ROW / 10 - 3, np.nan), pa.float32(), mask=ROW >= 100),
        "money": [decimal.Decimal(int(each)) / 4 for each in ROW],
        "day": [START.date() + datetime.timedelta(int(each)) for each in ROW],
        "time": pa.array(
            [START + datetime.timedelta(hours=int(each)) for each in ROW], pa.timestamp("ns", "Asia/Tokyo")
        ),
        "word": [f"é{each // 30}" if each > 50 else f"a{each // 30}" for each in ROW],
        "level": pa.array(["abcdef"[each // 20] for each in ROW]).dictionary_encode(),
        "flag": ROW >= 90,
    }
)


@pytest.fixture(scope="module")
def data(write_parquet):
    return write_parquet(TABLE, [[20] * 4, [20] * 2])


@pytest.mark.parametrize(
    ("where", "n_groups"),
    [
        ([("row", "<", 20)], 1),
        ([("ROW", "<=", 20)], 2),
        ([("row", ">", 39.5), ("row", "<", 60)], 1),
        ([[("row", "==", 3)], [("row", "in", [61, 119])]], 3),
        ([[("row", "==", 3)], [("word", "!=", "a0")]], 6),
        ([("row", "not in", list(range(20)))], 6),
        ([("huge", ">", 2**62)], 5),
        ([("real", ">=", 4.9)], 3),
        ([("money", "==", 5.25)], 1),
        ([("day", ">=", "2026-04-11")], 1),
        ([("time", "<", "2026-01-02 05:00")], 1),
        ([("word", "==", "é2")], 2),
        ([("level", "in", ["b", "f"])], 2),
        ([("flag", "==", True)], 2),
    ],
    ids=str,
)
def test_the_rows_are_those_of_the_same_table_in_memory(data, monkeypatch, where, n_groups):
    read, usual = set(), ParquetPiece.read

    def noted(piece, *given):
        read.update((piece.file.path, group) for group in piece.groups)
        return usual(piece, *given)

    monkeypatch.setattr(ParquetPiece, "read", noted)
    pd.testing.assert_frame_equal(ds.profile(data, where=where), ds.profile(TABLE, where=where))
    assert len(read) == n_groups


def test_the_bounds_of_numbers_stored_as_text_skip_nothing(write_parquet):
    data = write_parquet(pd.DataFrame({"amount": (ROW * 1.5).astype(str)}), [[40] * 3])
    assert ds.profile(data, where=[("amount", ">", "95")]).loc["amount", "n_distinct"] == (ROW * 1.5 > 95).sum()


@pytest.mark.parametrize(
    "noon", ["2026-01-21T12:00", datetime.datetime(2026, 1, 21, 12), pd.Timestamp("2026-01-21 12:00")]
)
def test_a_time_of_day_is_not_cut_off_against_dates(data, noon):
    assert ds.profile(data, where=[("day", "<", noon)]).loc["row", "max"] == 20
    assert ds.profile(data, where=[("day", ">=", noon)]).loc["row", "min"] == 21


def test_the_cache_tells_a_files_row_groups_from_the_whole(data, tmp_path):
    for first in (0, 20, 40, 0):
        table = ds.profile(data, where=[("row", ">=", first)], cache=tmp_path, exact_rows=0)
        assert table.loc["row", "mean"] == ROW[first:].mean()


def test_no_row_group_can_match(data):
    with pytest.raises(ds.DistselError, match="No row matches"):
        ds.profile(data, where=[("row", ">", 500)])
