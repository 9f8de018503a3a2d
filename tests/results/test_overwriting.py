"""distsel replaces only what it can tell it wrote, and writes neither over its inputs nor among them."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main

FRAME = pd.DataFrame({"a": [1.0, 2.0, 4.0, 3.0], "y": [0, 1, 0, 1]})
SAVED = Path(__file__).parent / "saved" / "1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder: data in d/, a link to that, and a recipe."""
    monkeypatch.chdir(tmp_path)
    Path("d").mkdir()
    FRAME.to_parquet("d/x.parquet")
    FRAME.to_csv("x.csv", index=False)
    Path("link").symlink_to("d")
    Path("steps.toml").write_text('[[steps]]\nstep = "DropConstant"')
    return tmp_path


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def select(*arguments):
    return CliRunner().invoke(main, ["select", *arguments, "--recipe", "steps.toml"])


def assert_refused(cause, *arguments):
    before = contents()
    ended = CliRunner().invoke(main, arguments)
    assert (ended.exit_code, cause in ended.stderr) == (2, True), ended.output
    assert ended.stderr.startswith("Error"), "it came before any work"
    assert contents() == before


@pytest.mark.parametrize(
    ("data", "out"),
    [
        ("r/table.parquet", "r"),
        ("r/*.parquet", "r/"),
        ("file://{}/r/table.parquet", "d/../r"),
        ("soft.parquet", "file://{}/r"),
        ("hard.parquet", "{}/r"),
        ("farm", "r"),
    ],
)
def test_an_input_is_never_replaced_though_distsel_wrote_it(folder, data, out):
    ds.select(FRAME, recipe=[]).save("r")
    Path("soft.parquet").symlink_to("r/table.parquet")
    os.link("r/table.parquet", "hard.parquet")
    Path("farm").mkdir()
    Path("farm/0.parquet").symlink_to("../r/table.parquet")
    assert_refused("overlaps the data", "select", data.format(folder), "--out", out.format(folder))
    assert_refused("overlaps the data", "select", "d", "--validation", data.format(folder), "--out", "r")


@pytest.mark.parametrize("flag", ["--out", "--cache"])
@pytest.mark.parametrize(
    ("data", "place"),
    [("d", "d"), ("d/", "d/new/er"), ("link", "d/new"), ("d", "link/new"), ("d/*", "d/new"), ("d", "d/more/new")],
)
def test_nothing_is_written_where_a_listing_would_take_it_for_data(flag, data, place):
    Path("elsewhere").mkdir()
    Path("d/more").symlink_to("../elsewhere")
    assert_refused("overlaps the data", "select", data, flag, place)


@pytest.mark.parametrize(
    ("data", "out", "cache"),
    [
        ("d/x.parquet", "d/result", "d/cache"),
        ("x.csv", "result", "cache"),
        ("x.csv", ".", "."),
        ("d/*.parquet", "d/result", "d/cache"),
        ("d", "d/_result", "d/.cache"),
        ("d", "d2", "d3"),
    ],
)
def test_places_beside_the_data_work_again_and_again(data, out, cache):
    for _ in range(2):
        assert select(data, "--out", out, "--cache", cache).exit_code == 0
        assert ds.load(out).facts["n_rows"] == len(FRAME)


def test_a_result_knows_its_inputs_wherever_the_program_goes(folder, monkeypatch):
    result = ds.select("d/**/*.parquet", recipe=[])
    monkeypatch.chdir("d")
    with pytest.raises(ds.DistselError, match="overlaps the data"):
        result.save("result")
    assert os.listdir() == ["x.parquet"]


@pytest.mark.parametrize("beside_a_result", [False, True])
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("table.parquet", FRAME.to_parquet),
        ("table.parquet", lambda path: ds.select(FRAME, recipe=[]).table.assign(note="mine").to_parquet(path)),
        ("table.parquet", Path.mkdir),
        ("report.html", lambda path: path.write_text("<p>What distsel found</p>")),
        ("report.html", lambda path: path.symlink_to("gone")),
        ("selection.json", lambda path: path.write_text('{"format_version": 1, "selected": ["a"]}')),
    ],
)
def test_a_strangers_file_is_never_replaced(name, make, beside_a_result):
    Path("r").mkdir()
    if beside_a_result:
        ds.select(FRAME, recipe=[]).save("r")
        Path("r", name).unlink()
    make(Path("r", name))
    assert_refused(f"holds a {name} that distsel did not write", "select", "d", "--out", "r")
    with pytest.raises(ds.DistselError, match="did not write"):
        ds.select(FRAME, recipe=[]).save("r")


def test_a_result_whose_table_has_no_signature_is_replaced():
    shutil.copytree(SAVED, "r")
    ds.load("r").table.to_parquet("r/table.parquet")
    assert select("d", "--out", "r").exit_code == 0
    assert list(pd.read_parquet("r/table.parquet").index) == ["a", "y"]


def test_a_truncated_manifest_is_replaced():
    assert select("d", "--out", "r").exit_code == 0
    Path("r/selection.json").write_text(Path("r/selection.json").read_text()[:-100])
    assert select("d", "--out", "r").exit_code == 0
    assert ds.load("r").selected == ["a", "y"]


@pytest.mark.parametrize("blank", ["", " ", "file://"])
@pytest.mark.parametrize(
    "command", ["select d --out", "select d --cache", "apply r d --overwrite --out", "demo --out", "diff r"]
)
def test_a_blank_path_is_an_error(command, blank):
    shutil.copytree(SAVED, "r")
    assert_refused("is empty", *command.split(), blank)


def test_save_takes_no_blank_path():
    with pytest.raises(ds.DistselError, match="is empty"):
        ds.select(FRAME, recipe=[]).save("")


@pytest.mark.parametrize("name", ["data/demo-0.parquet", "data/mine.parquet", "result/table.parquet"])
def test_the_demo_replaces_no_strangers_file(name):
    Path("demo", name).parent.mkdir(parents=True)
    FRAME.to_parquet(Path("demo", name))
    assert_refused("did not write", "demo", "--out", "demo")


def test_the_demo_replaces_its_own_data():
    from distsel.cli.demo import write_demo

    for _ in range(2):
        write_demo("demo")
    assert len(pd.read_parquet("demo")) == 40_000
