"""distsel's side of each job, through each interface. Imports are local so that a peer's process never loads it."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.runner import Contender
from benchmarks.workloads import Dataset

THREADS, WORKERS, COMMAND = INTERFACES = "threads", "workers", "command"


def run_command(*arguments: object) -> str:
    program = Path(sysconfig.get_path("scripts"), "distsel")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"distsel exited with {done.returncode}: {done.stderr}")
    return done.stdout


@contextlib.contextmanager
def workers(count: int = 2, memory_limit: int | None = None) -> Iterator[None]:
    """Make one-thread worker processes, as `workers=` would start them, Dask's active client."""
    from distributed import Client

    from distsel.engine.executor.cluster import local_client

    with local_client(count, memory_limit) as started, Client(started.scheduler.address) as client:
        client.run(_load_distsel)
        yield


def _load_distsel() -> None:
    """A tiny warm-up may give one worker no task, so each imports and loads its compiled code here."""
    import sklearn.ensemble  # noqa: F401

    import distsel as ds
    from benchmarks.workloads import Workload, tables

    for recipe in ("screen", "auto"):
        ds.select(next(tables(Workload(6000, 40, 1))), target="y", recipe=recipe)


def interfaces(
    python: Callable[[Dataset], pd.DataFrame], command: Callable[[Dataset], pd.DataFrame] | None = None, **more: Any
) -> dict[str, Contender]:
    found = {
        THREADS: Contender(THREADS, python, warm_ups=1, **more),
        WORKERS: Contender(WORKERS, python, workers, shares_process=True, **more),
    }
    # The run on threads has compiled what a command needs, and nothing else outlives a command.
    if command:
        found[COMMAND] = Contender(COMMAND, command, warm_ups=0, shares_process=True, **more)
    return found


def keywords(data: Dataset, target: str | None, numeric: bool = False, **more: Any) -> dict[str, Any]:
    """The target, and every column that is no feature or, if `numeric`, no number."""
    roles = {"target": target, **({"task": "classification"} if target == "y" else {})} if target else {}
    others = [name for name in data.roles if name not in (target, more.get("cv"))]
    return {**roles, "exclude": [*others, *(data.text if numeric else ())], **more}


@dataclasses.dataclass(frozen=True)
class Table:
    """A call that gives a table: `profile` and `score`, which are commands too, or `correlation` and `vif`."""

    function: str
    target: str | None = None
    metrics: Sequence[str] = ()
    numeric: bool = False

    def python(self, data: Dataset) -> pd.DataFrame:
        import distsel as ds

        metrics = {"metrics": self.metrics} if self.metrics else {}
        given = keywords(data, self.target, self.numeric, **metrics)
        return pd.DataFrame(getattr(ds, self.function)(str(data.path), **given))

    def command(self, data: Dataset) -> pd.DataFrame:
        given = keywords(data, self.target, self.numeric, metric=list(self.metrics))
        flags = [f"--{key}={','.join(each) if isinstance(each, list) else each}" for key, each in given.items() if each]
        printed = run_command(self.function, data.path, *flags, "--format=csv")
        return pd.read_csv(io.StringIO(printed), index_col="feature")

    def interfaces(self) -> dict[str, Contender]:
        return interfaces(self.python, self.command if self.function in ("profile", "score") else None)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@dataclasses.dataclass(frozen=True)
class Select:
    """`select`, with a recipe's name or with steps as a job file spells them."""

    recipe: str | list[dict[str, Any]]
    target: str | None = None
    numeric: bool = False
    options: dict[str, Any] = dataclasses.field(default_factory=dict)

    def result(self, data: Dataset, **more: Any) -> Any:
        import distsel as ds
        from distsel.pipeline.toml import step_of

        recipe = self.recipe if isinstance(self.recipe, str) else list(map(step_of, self.recipe))
        given = keywords(data, self.target, self.numeric, **self.options, **more)
        return ds.select(str(data.path), recipe=recipe, **given)

    def python(self, data: Dataset, **more: Any) -> pd.DataFrame:
        return self.result(data, **more).table

    def command(self, data: Dataset, saving: bool = False) -> pd.DataFrame:
        job = {"data": str(data.path), "recipe" if isinstance(self.recipe, str) else "steps": self.recipe}
        job |= keywords(data, self.target, self.numeric, **self.options)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "job.toml")
            file.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in job.items()))
            printed = run_command("select", file, "--format=csv", *[f"--out={folder}/result"] * saving)
        return pd.read_csv(io.StringIO(printed), index_col="feature")

    def interfaces(self) -> dict[str, Contender]:
        return interfaces(self.python, self.command)


def step(name: str, /, **fields: Any) -> dict[str, Any]:
    return {"step": name, **fields}


SCREEN = Select("screen", "y")
