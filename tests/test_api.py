"""What editors, type checkers and `help` make of the public names."""

import dataclasses
import doctest
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import distsel as ds
from distsel.keywords import Keywords
from distsel.options import Options

CALLS = ["select", "dry_run", "profile", "correlation", "score", "vif", "permutation_importance", "compare", "apply"]
KEYWORDS = {keyword.name for keyword in dataclasses.fields(Options)}


def test_every_keyword_has_a_type():
    assert {"target", *Keywords.__annotations__} == KEYWORDS


@pytest.mark.parametrize("name", [*CALLS, "Selector"])
def test_signatures_show_every_keyword(name):
    parameters = inspect.signature(getattr(ds, name)).parameters
    assert parameters.keys() >= KEYWORDS
    assert parameters["max_rows"].default == Options().max_rows


@pytest.mark.parametrize("name", sorted(set(ds.__all__) - {"DistselError"}))
def test_a_docstring_describes_each_parameter_and_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(ds, name)
    parameters = set(inspect.signature(public).parameters)
    if name == "Selector":
        parameters -= Keywords.__annotations__.keys()
    if name not in ("Selection", "Answers", "Description", "Outcome"):  # records, which list their attributes
        lines = [line.partition(" : ")[0] for line in inspect.getdoc(public).splitlines() if " : " in line]
        assert parameters <= {each for line in lines for each in line.split(", ")}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in doctest.DocTestFinder().find(public, name, globs={})]
    assert sum(result.attempted for result in results)
    assert not sum(result.failed for result in results)


PROGRAM = """import distsel as ds
from sklearn.model_selection import KFold
names: list[str] = ds.select("t.parquet", "y", weights="w", cv=KFold(), keep=["a"], max_rows=10).selected
ds.Selector([ds.DropMissing(0.5)], task="regression", groups="shop")
ds.select("t.parquet", "y", wieghts="w")  # wrong
ds.score("t.parquet", "y", max_rows="many")  # wrong
ds.Selector(task="ranked")  # wrong
ds.DropMissing("half")  # wrong
ds.selct  # wrong
"""


def test_mypy_checks_a_users_keywords(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    root = Path(ds.__file__).parents[1]
    settings = ["--strict", "--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *settings, "program.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(root)},
        capture_output=True,
        text=True,
    )
    flagged = {int(line.split(":")[1]) for line in checked.stdout.splitlines() if ": error:" in line}
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, checked.stdout
