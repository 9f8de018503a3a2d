"""Every example in the manual runs, page by page, in a folder where the demo has been run."""

import dataclasses
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import distsel as ds
from distsel.options import Options
from distsel.pipeline.toml import ESTIMATORS, STEPS
from distsel.stats.metrics.registry import metrics

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These install or test the project itself, which .ci/run does.
SETUP = re.compile(r"-m venv|-m benchmarks|\.ci/run")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, "-m", "distsel", "demo"], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
    names = {}
    for language, code in FENCE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif not SETUP.search(code):
            done = subprocess.run(["bash", "-euc", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_the_reference_names_everything():
    text = (ROOT / "docs" / "reference.md").read_text()
    families = {name.removesuffix("Classifier").removesuffix("Regressor") for name in ESTIMATORS}
    names = {*ds.__all__, *STEPS, *metrics(), *families, *(keyword.name for keyword in dataclasses.fields(Options))}
    assert [name for name in sorted(names) if not re.search(rf"`(ds\.)?{name}", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
