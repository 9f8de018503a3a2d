"""Compiled kernels are kept, and the code that is loaded is the right one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import distsel as ds

HELPER = """
from .jit import scalar

@scalar
def step():
    return {}
"""
KERNEL = """
from .helper import step
from .jit import kernel

@kernel
def total(values):
    return values.sum() + step()
"""
CALL = """
import numpy as np, sys
from distsel.stats.example import total
print(*(int(total(np.ones(3, dtype))) for dtype in sys.argv[1:]), sum(total.stats.cache_misses.values()))
"""
DTYPES = ["float32", "float64", "int64", "uint8"]


@pytest.fixture
def package(tmp_path):
    copy = shutil.copytree(Path(ds.__file__).parent, tmp_path / "distsel", ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "stats" / "helper.py").write_text(HELPER.format(1))
    (copy / "stats" / "example.py").write_text(KERNEL)
    return copy


def start(package, *dtypes, **environment):
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | environment
    return subprocess.Popen(
        [sys.executable, "-c", CALL, *dtypes], cwd=package.parent, env=variables, stdout=subprocess.PIPE
    )


def printed(process):
    """Each total, and then how many kernels were compiled."""
    return list(map(int, process.communicate()[0].split()))


def test_processes_that_compile_different_types_at_once(package):
    assert list(map(printed, [start(package, dtype) for dtype in DTYPES])) == [[4, 1]] * 4
    assert printed(start(package, *DTYPES)) == [4, 4, 4, 4, 0]


def test_an_upgrade_that_changes_only_an_inlined_helper(package):
    assert printed(start(package, "float64")) == [4, 1]
    (package / "stats" / "helper.py").write_text(HELPER.format(10))
    assert printed(start(package, "float64")) == [13, 1]
    assert len(list(package.rglob("*.kernel"))) == 1


def test_kernels_that_came_with_the_package_are_used_beside_another_folder(package, tmp_path):
    assert printed(start(package, "float64")) == [4, 1]
    assert printed(start(package, "float64", "int64", NUMBA_CACHE_DIR=str(tmp_path / "own"))) == [4, 4, 1]
    assert [len(list(folder.rglob("*.kernel"))) for folder in (package, tmp_path / "own")] == [1, 1]
