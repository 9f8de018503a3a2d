"""`apply` writes the chosen columns as they are, and destroys nothing unasked."""

import decimal
import itertools
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main
from distsel.engine import write as writing
from distsel.results import publishing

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
    with pytest.raises(ds.DistselError, match="never overwritten"):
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


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("library", ["dask", "polars", "arrow"])
def test_an_earlier_output_is_not_replaced_while_a_lazy_frame_reads_it(table, result, tmp_path, library):
    import dask.dataframe as dd
    import polars as pl
    import pyarrow.dataset

    ds.apply(result, table, tmp_path)
    frame = {"dask": dd.read_parquet, "polars": pl.scan_parquet, "arrow": pyarrow.dataset.dataset}[library](tmp_path)
    with pytest.raises(ds.DistselError, match="never overwritten"):
        ds.apply(result, frame, tmp_path, overwrite=True)


def rewrite_with_its_footer(part, to):
    pq.write_table(pq.ParquetFile(part).read()[:3], to)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        *((name, shutil.copy) for name in ("payroll.parquet", "part-000007.parquet", "000000_0", "old/x.parquet")),
        ("part-000000.parquet", rewrite_with_its_footer),
        ("part-000000.parquet", lambda _, to: pq.write_table(pa.table({"pay": [1]}), to)),
        ("part-000001.parquet", lambda _, to: to.write_text("not Parquet")),
        ("linked", lambda part, to: to.symlink_to(part.parent)),
        ("_SUCCESS", lambda _, to: to.write_text("another writer's")),
    ],
)
def test_a_strangers_file_is_neither_removed_nor_mixed_in(table, result, tmp_path, name, make):
    ds.apply(result, table, tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    make(tmp_path / "part-000000.parquet", tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(ds.DistselError, match=f"did not write.*{name}"):
        ds.apply(result, table[:5], tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@pytest.fixture
def many_parts(monkeypatch):
    """A part for each block, and a block for each row group, however small."""
    monkeypatch.setattr(writing, "shared_out", lambda blocks, *_, **__: [[block] for block in blocks])
    monkeypatch.setattr("distsel.data.blocks.BLOCK_ROWS", 1)


@pytest.fixture(params=["swapped", "in place"])
def swapping(request, monkeypatch):
    if request.param == "in place":
        monkeypatch.setattr(publishing, "_exchange", lambda *_: False)


def numbered(write_parquet, first, n_files):
    return write_parquet(pa.table({"x": range(first, first + 2 * n_files)}), [[2]] * n_files)


def rows(folder):
    assert (folder / "_SUCCESS").exists()
    return pq.read_table(folder)["x"].to_pylist()


@pytest.fixture(scope="module")
def only_x():
    return ds.select(pa.table({"x": [1, 2]}), recipe=[])


def test_replacing_keeps_the_rows_in_order(write_parquet, only_x, tmp_path, many_parts, swapping):
    for first, n_files in ((0, 3), (100, 5), (200, 2), (300, 4)):
        ds.apply(only_x, numbered(write_parquet, first, n_files), tmp_path, overwrite=True)
        assert (rows(tmp_path), len(os.listdir(tmp_path))) == (list(range(first, first + 2 * n_files)), n_files + 1)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def fail():
    raise OSError("The disk failed")


@pytest.mark.parametrize("trouble", [press_ctrl_c, fail])
def test_trouble_at_any_step_leaves_one_whole_output(
    write_parquet, only_x, tmp_path, monkeypatch, many_parts, swapping, trouble
):
    old, new = numbered(write_parquet, 0, 3), numbered(write_parquet, 100, 2)
    outcomes = set()
    for fatal in itertools.count():
        ds.apply(only_x, old, out := tmp_path / str(fatal))
        steps = itertools.count()

        def troubled(usual, fatal=fatal, steps=steps):
            def step(*paths, **more):
                if next(steps) == fatal:
                    trouble()
                return usual(*paths, **more)

            return step

        with monkeypatch.context() as patch:
            for owner, name in ((os, "replace"), (os, "remove"), (publishing, "_exchange")):
                patch.setattr(owner, name, troubled(getattr(owner, name)))
            try:
                ds.apply(only_x, new, out, overwrite=True)
                assert rows(out) == [100, 101, 102, 103]
            except ds.DistselError:
                assert rows(out) == [0, 1, 2, 3, 4, 5]
            except KeyboardInterrupt:
                assert trouble is press_ctrl_c
        outcomes.add(tuple(rows(out)))
        if next(steps) <= fatal:
            break
    assert outcomes == {(0, 1, 2, 3, 4, 5), (100, 101, 102, 103)}


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_jobs_at_once_one_wins_whole(write_parquet, only_x, tmp_path, many_parts, swapping, overwrite):
    sources = [numbered(write_parquet, 100 * job, job) for job in (2, 3, 4)]
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(ds.apply, only_x, source, tmp_path / "out", overwrite=overwrite) for source in sources]
    winners = [pq.read_table(source)["x"].to_pylist() for source, job in zip(sources, jobs) if not job.exception()]
    assert all(isinstance(job.exception(), ds.DistselError | None) for job in jobs)
    assert rows(tmp_path / "out") in winners
    assert overwrite or len(winners) == 1
    assert os.listdir(tmp_path) == ["out"]


TEXT, BYTES = pa.string_view(), pa.binary_view()
VIEWS = {
    "text": pa.array(["a", None, "longer than twelve bytes"], TEXT),
    "bytes": pa.array([b"a", None, b"c"], BYTES),
    "list": pa.array([["a"], None, ["b", "c"]], pa.list_(TEXT)),
    "large list": pa.array([[b"a"], None, []], pa.large_list(BYTES)),
    "pair": pa.array([["a", "b"], ["c", "d"], ["e", None]], pa.list_(TEXT, 2)),
    "list view": pa.array([["a"], None, ["b", "c"]], pa.list_view(TEXT)),
    "struct": pa.array([{"s": ["a"]}, None, {"s": []}], pa.struct({"s": pa.list_(TEXT)})),
    "map": pa.array([[("k", b"v")], None, [("l", None)]], pa.map_(TEXT, BYTES)),
    "coded": pa.DictionaryArray.from_arrays([0, None, 1], pa.array(["u", "v"], TEXT)),
}


@pytest.mark.parametrize("where", [None, [("x", "!=", 2)]])
@pytest.mark.parametrize(
    ("name", "saved"), [pair for pair in itertools.product(VIEWS, [False, True]) if pair != ("coded", True)]
)
def test_views_are_written(only_x, write_parquet, tmp_path, name, saved, where):
    table = pa.table({"x": [1, 2, 3], name: VIEWS[name]})
    ds.apply(only_x, write_parquet(table) if saved else table, tmp_path, passthrough=name, where=where)
    assert pq.read_table(tmp_path).to_pylist() == table.to_pylist()[:: 2 if where else 1]
