"""Plans without runs: a dry run on small files, and the graphs for a terabyte."""

import json

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from distsel.engine.forecast import DryRunner, Planned

import distsel as ds
from distsel.cli import main
from distsel.data.sources.files import File
from distsel.data.sources.parquet import Footer, ParquetPiece, source_of
from distsel.engine import dataset as study
from distsel.engine.executor.runner import Runner
from distsel.options import Options
from distsel.pipeline.dry_run import forecast
from distsel.pipeline.recipes import recipe_of

COLUMNS, FILE_ROWS, FILE_BYTES = 1000, 62_500, 250 * 10**6


@pytest.fixture(scope="module")
def data(write_parquet):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=list("abc"))
    frame = frame.assign(city=["north", "south"] * 300, shop=np.arange(600) % 5, y=frame["a"] > 0)
    return write_parquet(frame, [[300], [300]])


@pytest.fixture
def no_decoding(monkeypatch):
    monkeypatch.delattr(ParquetPiece, "read")
    monkeypatch.delattr(ParquetPiece, "stream")


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({}, "sample for models"),
        ({"target": "b", "groups": "shop"}, "sample for models"),
        ({"cv": "shop", "where": [("c", ">", 0)]}, "sample for models"),
        ({"recipe": "screen", "time": "shop"}, "correlations"),
        ({"recipe": [ds.OneHot(), ds.MRMR(2)]}, "co-moments"),
        ({"recipe": [ds.KeepBest("auc", k=1)], "exact_rows": 0}, "statistics, from bins"),
        ({"recipe": [ds.DropMissing(0.5)], "target": None}, "statistics, exact"),
    ],
)
def test_a_dry_run_decodes_nothing(data, no_decoding, options, last):
    passes = ds.dry_run(data, **{"target": "y"} | options)
    assert passes.index[-1] == last
    assert (passes[["tasks", "file_opens", "bytes"]] > 0).all(axis=None)


def test_a_dry_run_writes_nothing(data, no_decoding, tmp_path):
    arguments = [
        "select",
        str(data),
        "--target",
        "y",
        "--dry-run",
        "--out",
        f"{tmp_path}/o",
        "--cache",
        f"{tmp_path}/c",
    ]
    assert CliRunner().invoke(main, arguments).stdout.startswith("600 rows and 5 candidate columns")
    rows = json.loads(CliRunner().invoke(main, [*arguments, "--format", "json"]).stdout)
    assert [row["file_opens"] for row in rows] == [2, 2, 2]
    assert not list(tmp_path.iterdir())


def test_a_dry_run_counts_the_tasks_of_the_real_one(data, monkeypatch):
    planned, reads, read = ds.dry_run(data, "y", recipe="screen"), [], Runner.reads
    monkeypatch.setattr(Runner, "reads", lambda *given, **more: reads.extend(given[3]) or read(*given, **more))
    ds.select(data, "y", recipe="screen")
    assert planned["tasks"].sum() == len(reads)


def planned(n_files, recipe, monkeypatch):
    """Each pass's figures for files of 250 MB, on 200 workers with 4 GB each."""
    schema = pa.schema([*((f"x{index}", pa.float32()) for index in range(COLUMNS)), ("y", pa.bool_())])
    files = [File(f"/lake/part-{index:05}.parquet", FILE_BYTES, "", (), None) for index in range(n_files)]
    footers = [Footer(file, file.path, None if at else schema, [FILE_ROWS], ()) for at, file in enumerate(files)]
    graphs = []

    def run(_runner, _label, outputs, _steps=()):
        graph = {}
        for output in outputs:
            graph |= output.dask.layers
        graphs.append({"nodes": len(graph), "graph_bytes": len(cloudpickle.dumps(graph)), "fetched": len(outputs)})
        raise Planned

    monkeypatch.setattr(study, "open_source", lambda *_: source_of("lake", footers, "stamp"))
    monkeypatch.setattr(DryRunner, "run", run)
    monkeypatch.setattr(DryRunner, "hold", lambda runner, label, node, _steps: run(runner, label, [node]))
    lake = study.Study(
        None, Options(target="y"), Runner(None, 200, 2700 * 10**6, False, 30), None, None, None, dry=True
    )
    passes = forecast(lake, recipe_of(recipe, None))
    return passes.join(pd.DataFrame(graphs, passes.index))


@pytest.mark.parametrize("recipe", ["screen", "auto"])
def test_the_plan_for_a_terabyte_grows_with_the_data(recipe, monkeypatch):
    quarter, whole = (planned(n_files, recipe, monkeypatch) for n_files in (1000, 4000))
    growth = (whole / quarter)[["tasks", "file_opens", "bytes", "nodes", "graph_bytes"]]
    assert (growth < 4.2).all(axis=None)
    assert whole["bytes"].sum() < 2.1 * 10**12
    assert whole["file_opens"].sum() <= 7 * 4000  # the survey, five groups of columns, and one more pass
    assert whole["memory_per_task"].max() < 2700 * 10**6
    # The client sends the graphs, and fetches a few merged results.
    assert whole["graph_bytes"].sum() < 20 * 10**6
    assert whole["fetched"].sum() < 20
