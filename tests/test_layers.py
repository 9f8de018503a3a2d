"""Imports point down the layers only, and each layer keeps to its job."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "distsel"
# From the top. Modules in one group may import each other.
LAYERS = [
    {"__init__", "__main__", "api", "cli", "selector"},
    {"pipeline"},
    {"steps"},
    {"results"},
    {"engine"},
    {"models"},
    {"data"},
    {"stats"},
    {"build", "errors", "kernel_cache", "keywords", "options", "redact"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
SOURCES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imports(path):
    """The dotted name of everything that a module imports, anywhere in it."""
    for node in ast.walk(ast.parse((PACKAGE / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["distsel", *path.parts][: -node.level] if node.level else []
            yield from ([*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


def layer_of(path):
    return Path(path.parts[0]).stem


def test_imports_point_down():
    upward = [
        f"{path} imports {'.'.join(name)}"
        for path in SOURCES
        for name in imports(path)
        if name[0] == "distsel" and name[1:2] not in ([], ["__version__"]) and DEPTH[name[1]] < DEPTH[layer_of(path)]
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    modules = {("distsel", *path.with_suffix("").parts): path for path in SOURCES if path.stem != "__init__"}
    graph = {
        module: {tuple(each) for name in imports(path) for each in (name, name[:-1])} & modules.keys()
        for module, path in modules.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())  # raises on a circle
    assert order.index(("distsel", "stats", "jit")) < order.index(("distsel", "api"))


@pytest.mark.parametrize(
    ("layer", "forbidden"),
    [
        ("stats", {"dask", "distributed", "fsspec", "os", "pathlib"}),
        ("data", {"dask", "distributed"}),
        ("results", {"dask", "distributed"}),
        ("models", {"dask", "distributed"}),
        ("steps", {"dask", "distributed"}),
        ("pipeline", {"dask", "distributed"}),
    ],
)
def test_only_the_engine_builds_graphs_and_statistics_do_no_io(layer, forbidden):
    used = {name[0] for path in SOURCES if layer_of(path) == layer for name in imports(path)}
    assert used
    assert not used & forbidden


def test_steps_never_touch_the_engine():
    used = {name[1] for path in SOURCES if layer_of(path) == "steps" for name in imports(path) if name[0] == "distsel"}
    assert "stats" in used
    assert "engine" not in used


def test_help_imports_no_numerical_library():
    program = "import sys, distsel.cli; print(*{'numpy', 'pandas', 'dask', 'numba', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"
