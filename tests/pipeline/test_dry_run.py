"""Plans without runs: a dry run on small files, and the graphs for a terabyte."""

import contextlib
import copy
import json
from dataclasses import replace

import cloudpickle
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from boundaries import Boundaries
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression, Ridge

import distsel as ds
from distsel.cli import main
from distsel.data.remote.requests import Range
from distsel.data.sources.base import Fragment
from distsel.data.sources.files import File
from distsel.data.sources.parquet.footer import Footer
from distsel.data.sources.parquet.piece import ParquetPiece
from distsel.data.sources.parquet.source import source_of
from distsel.engine import opening, survey
from distsel.engine.close_pairs import close_pairs
from distsel.engine.dataset import Dataset
from distsel.engine.executor.runner import Runner
from distsel.options import Options
from distsel.pipeline import dry_run
from distsel.pipeline.passes import Passes
from distsel.pipeline.recipes import recipe_of
from distsel.stats.coding import Coding
from distsel.steps.requests import ClosePairs

COLUMNS, FILE_ROWS, FILE_BYTES = 1000, 62_500, 250 * 10**6
PASS_OF = {
    "Surveying rows": "survey of the target and where",
    "Reading columns": "statistics",
    "Correlating": "correlations",
    "Multiplying columns": "co-moments",
    "Sampling rows": "sample for models",
    "Binning a sample": "binned sample",
    "Testing columns on every row": "gradients of every row",
}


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
        ({}, "binned sample"),
        ({"target": "b", "groups": "shop"}, "binned sample"),
        ({"cv": "shop", "where": [("c", ">", 0)]}, "binned sample"),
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


@pytest.mark.parametrize("options", [{}, {"groups": "shop"}, {"exact_rows": 0}, {"weights": "shop"}], ids=str)
def test_a_dry_run_counts_the_tasks_of_the_real_one(data, monkeypatch, options):
    reads, task = [], Dataset.task
    with Boundaries(tile_width=100).applied():
        planned = ds.dry_run(data, "y", recipe="screen", **options)
        monkeypatch.setattr(Dataset, "task", lambda *given, **more: reads.append(given[2]) or task(*given, **more))
        ds.select(data, "y", recipe="screen", **options)
    assert planned["tasks"].sum() == len(reads)


@pytest.fixture(scope="module")
def long_data(write_parquet):
    """Too long to sort in the least memory that a task is given."""
    n_rows = 700_000
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)).astype("float32"), columns=list("abc"))
    frame["city"] = pd.Categorical.from_codes(rng.integers(3, size=n_rows), ["north", "south", "west"])
    frame["amount"] = frame["a"] + frame["b"] + rng.normal(size=n_rows)
    frame["grade"] = np.round(frame["amount"]).clip(-1, 1)
    return write_parquet(frame.assign(y=frame["amount"] > 0), [[n_rows // 2]] * 2)


RECIPES = {
    "screen": ("y", "screen"),
    "auto": ("y", "auto"),
    "filters": (None, [ds.DropMissing(0.5), ds.DropCorrelated(0.9), ds.DropCorrelated(0.5), ds.DropCollinear()]),
    "derived": ("y", [ds.KeepBest("auc", k=4), ds.OneHot(), ds.MRMR(3), ds.DropCorrelated(0.9)]),
    "nothing to derive": ("y", [ds.DateParts(), ds.KeepBest("mi", k=2)]),
    "lasso, a number": ("amount", [ds.DropCollinear(), ds.MRMR(3), ds.Lasso()]),
    "lasso, classes stored as floats": ("grade", [ds.Lasso()]),
    "one sample": ("y", [ds.FromModel(LogisticRegression()), ds.Recursive(LogisticRegression(), k=2)]),
    "least squares": ("amount", [ds.Sequential(Ridge(), k=2)]),
}


@pytest.mark.parametrize("memory_limit", [None, "350MB"])
@pytest.mark.parametrize("name", RECIPES)
def test_a_dry_run_lists_the_passes_of_the_real_one(long_data, monkeypatch, name, memory_limit):
    target, recipe = RECIPES[name]
    options = {"recipe": recipe, "columns": ["a", "b", "c", "city"], "memory_limit": memory_limit, "max_rows": 500}
    planned = list(ds.dry_run(long_data, target, **options).index)
    # Observed where graphs run, apart from the planner's own record.
    readings, run = [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda *given: readings.append(given[1]) or run(*given))
    result = ds.select(long_data, target, **options)
    if name == "auto":  # these rows give it no cause
        planned.remove("gradients again, if a column was admitted")
    assert planned == result.facts["passes"]
    assert [PASS_OF[label] for label in readings if label in PASS_OF] == [each.split(",")[0] for each in planned]
    if name == "screen":
        assert ("statistics, exact" in planned) == result.exact == (memory_limit is None)


class Planned(Exception):
    """Stops a pass once its graph is built."""


def planned(n_files, recipe, monkeypatch):
    """Each pass's figures for files of 250 MB, on 200 workers with 4 GB each."""
    schema = pa.schema([*((f"x{index}", pa.float32()) for index in range(COLUMNS)), ("y", pa.bool_())])
    files = [
        File(f"lake/part-{index:05}.parquet", FILE_BYTES, "", (), fsspec.filesystem("memory"))
        for index in range(n_files)
    ]
    footers = [
        Footer(file, file.path, None if at else schema, [FILE_ROWS], (), [Fragment(file.path, FILE_ROWS)])
        for at, file in enumerate(files)
    ]
    graphs = []

    size = FILE_BYTES // COLUMNS
    chunks = {name: [Range(files[0], at * size, (at + 1) * size)] for at, name in enumerate(schema.names)}

    def run(_runner, label, outputs, _steps=()):
        if label == "Reading footers":
            return [chunks]
        graph = {}
        for output in outputs:
            graph |= output.dask.layers
        graphs.append({"nodes": len(graph), "graph_bytes": len(cloudpickle.dumps(graph)), "fetched": len(outputs)})
        raise Planned

    runner = Runner(None, 200, 2700 * 10**6, False, 30)
    monkeypatch.setattr(opening, "open_source", lambda *_: source_of("lake", footers, "stamp"))
    monkeypatch.setattr(opening, "open_runner", lambda *_: contextlib.nullcontext(runner))
    monkeypatch.setattr(Runner, "run", run)
    coding = Coding.of(np.arange(63), 1 + np.arange(63), 0)
    monkeypatch.setattr(Passes, "values_of", lambda *_: {"coding": copy.deepcopy(coding)})
    recipe = recipe_of(recipe, None)
    with opening.open_unsurveyed(None, Options(target="y"), dry=True) as lake:
        passes = dry_run.planned_passes(lake, recipe)
        with pytest.raises(Planned):
            survey.survey(lake)
        lake = dry_run._described(lake, recipe)
        halves = [np.array([FILE_ROWS // 2, FILE_ROWS // 2, 0])] * n_files
        lake = replace(lake, blocks=survey.placed(lake, lake.blocks, halves))
        for each in dry_run._passes(lake, recipe):
            with pytest.raises(Planned):
                if isinstance(each, ClosePairs):
                    close_pairs(lake, lake.candidates, np.ones(COLUMNS), each.threshold)
                Passes(lake).make(each, lake.candidates)
    graphs += graphs[-1:] * (len(passes) - len(graphs))  # auto's later passes have the tasks of its sample
    return passes.join(pd.DataFrame(graphs, passes.index))


@pytest.mark.parametrize("recipe", ["screen", "auto"])
def test_the_plan_for_a_terabyte_grows_with_the_data(recipe, monkeypatch):
    quarter, whole = (planned(n_files, recipe, monkeypatch) for n_files in (1000, 4000))
    growth = (whole / quarter)[["tasks", "file_opens", "requests", "bytes", "nodes", "graph_bytes"]]
    assert (growth < 4.2).all(axis=None)
    later = {"screen": 1, "auto": 3}[recipe]
    assert whole["bytes"].sum() < (1.1 + later) * 10**12
    assert whole["file_opens"].sum() <= (6 + later) * 4000  # the survey, five groups of columns, and the later passes
    assert whole["bytes"].sum() / whole["requests"].sum() > 5 * 10**6
    assert whole["memory_per_task"].max() < 2700 * 10**6
    # The client sends the graphs, and fetches a few merged results.
    assert whole["graph_bytes"].sum() < 20 * 10**6
    assert whole["fetched"].sum() < 20
