"""`apply` writes the chosen columns as they are, and destroys nothing unasked."""

import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main

ROWS = 60


@pytest.fixture(scope="module")
def table():
    rows = np.arange(ROWS)
    columns = {
        "key": [f"{row:03}" for row in rows],
        "same": [1] * ROWS,
        "small": pa.array(rows % 7, pa.int8(), mask=rows % 5 == 0),
        "money": pa.array([decimal.Decimal(int(row)) / 4 for row in rows], pa.decimal128(9, 2)),
        "level": pa.array(["u", "v", "w"] * 20).dictionary_encode(),
        "day": pa.array(pd.date_range("2026-01-01", periods=ROWS, freq="17D", tz="Europe/Paris", unit="ms")),
        "tags": [[int(row)] for row in rows],
        "y": ["Yes", "No", "No", "No"] * 15,
    }
    return pa.table(columns)


@pytest.fixture
def data(table, write_parquet):
    return write_parquet(table, [[20, 10], [30]])


@pytest.fixture(scope="module")
def result(table):
    return ds.select(table, "y", recipe=[ds.DropIdentifiers(), ds.DropConstant()])


def test_the_command_keeps_rows_and_stored_types(table, data, result, tmp_path):
    result.save(tmp_path / "result")
    flags = ["--out", str(tmp_path / "out"), "--passthrough", "key,tags"]
    done = CliRunner().invoke(main, ["apply", str(tmp_path / "result"), str(data), *flags])
    assert done.stdout.startswith("Wrote 60 rows and 7 columns"), done.output
    written, expected = pq.read_table(tmp_path / "out"), pq.read_table(data)
    assert written.column_names == ["small", "money", "level", "day", "y", "key", "tags"]
    assert written.schema.types == expected.select(written.column_names).schema.types
    assert written.to_pydict() == table.select(written.column_names).to_pydict()


def test_derived_columns_are_rebuilt_on_workers(table, data, tmp_path, client):
    recipe = [ds.MissingIndicators(), ds.DateParts(), ds.OneHot(), ds.DropConstant()]
    derived = ds.select(data, "y", recipe=recipe, exclude=["key"])
    assert {column.source for column in derived.derived.values()} == {"small", "level", "day"}
    ds.apply(derived, data, tmp_path / "out", client=client)
    assert pq.read_table(tmp_path / "out").to_pydict() == derived.transform(table, "y").to_pydict()


def test_new_data_needs_no_target(table, result, tmp_path):
    assert ds.apply(result, table.drop_columns("y"), tmp_path / "out") == (ROWS, result.selected)


def test_new_data_needs_the_selected_columns(table, result, tmp_path):
    with pytest.raises(ds.DistselError, match="'money'"):
        ds.apply(result, table.drop_columns("money"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_where_chooses_the_rows(data, result, tmp_path):
    ds.apply(result, data, tmp_path / "out", where=[("key", "<", "003")])
    assert pq.read_table(tmp_path / "out")["small"].to_pylist() == [None, 1, 2]


def test_a_csv_keeps_its_keys_and_the_spelling_of_its_target(table, result, tmp_path):
    table.drop_columns("tags").to_pandas().to_csv(tmp_path / "data.csv", index=False)
    ds.apply(result, tmp_path / "data.csv", tmp_path / "out", passthrough="key")
    assert pq.read_table(tmp_path / "out", columns=["key", "y"]).to_pydict() == table.select(["key", "y"]).to_pydict()


def test_csv_settings_of_the_selection_do_not_turn_other_data_into_csv(tmp_path):
    (tmp_path / "data.csv").write_text("x;y\n1,5;0\n2,5;1\n")
    chosen = ds.select(tmp_path / "data.csv", "y", recipe=[ds.DropConstant()], csv={"decimal": ","})
    pq.write_table(pa.table({"x": [3.5]}), tmp_path / "000000_0")
    assert ds.apply(chosen, tmp_path / "000000_0", tmp_path / "out") == (1, ["x"])


@pytest.mark.parametrize(("given", "out"), [("", ""), ("", "inner"), ("", ".."), ("*.parquet", ""), ("**", "inner")])
def test_the_input_is_never_written_to(data, result, given, out):
    before = {path: path.read_bytes() for path in data.iterdir()}
    with pytest.raises(ds.DistselError, match="never overwritten"):
        ds.apply(result, data / given, data / out, overwrite=True)
    assert {path: path.read_bytes() for path in data.iterdir()} == before


def test_the_files_behind_a_lazy_frame_are_never_replaced(data, result):
    import dask.dataframe as dd

    before = sorted(data.iterdir())
    with pytest.raises(ds.DistselError, match="did not write"):
        ds.apply(result, dd.read_parquet(data), data, overwrite=True)
    assert sorted(data.iterdir()) == before


def test_output_is_replaced_only_when_told(table, data, result, tmp_path):
    ds.apply(result, data, tmp_path)
    (tmp_path / "_notes.txt").write_text("mine")
    with pytest.raises(ds.DistselError, match="overwrite"):
        ds.apply(result, table[:5], tmp_path)
    with pytest.raises(ds.DistselError, match="'money'"):
        ds.apply(result, table.drop_columns("money"), tmp_path, overwrite=True)
    assert len(pq.read_table(tmp_path)) == ROWS
    ds.apply(result, table[:5], tmp_path, overwrite=True)
    assert len(pq.read_table(tmp_path)) == 5
    assert sorted(path.name for path in tmp_path.glob("_*")) == ["_SUCCESS", "_notes.txt"]
