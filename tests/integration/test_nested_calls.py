"""Calls from a forked child and from a Dask worker's task. Each has a process, which a hang ends."""

import subprocess
import sys
from pathlib import Path

import pytest

SETUP = """
import faulthandler, multiprocessing, os
import numpy as np, pandas as pd
import distsel as ds

faulthandler.dump_traceback_later(100, exit=True)
data = pd.DataFrame(np.random.default_rng(0).standard_normal((400, 4)), columns=list("abcd"))
data["y"] = data["b"] > 0

def cluster():
    from distributed import Client
    return Client(
        n_workers=1, threads_per_worker=1, processes=False,
        host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0",
    )
"""
FORKED = """
import signal
from lightgbm import LGBMClassifier

def choose():
    signal.alarm(90)
    trees = LGBMClassifier(n_estimators=3, n_jobs=2, importance_type="gain", verbose=-1)
    return ds.select(data, "y", recipe=[ds.Recursive(trees), ds.FromModel(trees)], cv=2).selected

def in_a_child():
    if (child := os.fork()) == 0:
        print(choose(), flush=True)
        os._exit(0)
    os.waitpid(child, 0)

print(choose(), flush=True)
in_a_child()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(choose), flush=True)
with cluster():
    in_a_child()
"""
IN_A_TASK = """
import joblib
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

with cluster() as client:
    pipeline = make_pipeline(ds.Selector("screen", k=1), LogisticRegression())
    with joblib.parallel_config("dask"):
        done = cross_validate(pipeline, data[list("abcd")], data["y"], cv=2, n_jobs=2, return_estimator=True)
    for fitted in done["estimator"]:
        print(fitted[0].result_.selected)
    address = client.scheduler.address
    print(client.submit(lambda: ds.select(data, "y", recipe="screen", k=1, client=address).selected).result())
"""


def printed(program):
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", SETUP + program], capture_output=True, text=True, cwd=root)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_call_finishes_in_a_forked_child():
    assert printed(FORKED) == ["['b']"] * 4


def test_a_call_finishes_inside_the_only_thread_of_a_cluster():
    assert printed(IN_A_TASK) == ["['b']"] * 3
