"""A whole job in one TOML file: data, target, keywords, steps and output."""

from __future__ import annotations

import os
from dataclasses import fields
from typing import Any

from ..errors import require, unknown
from ..options import Options
from .toml import read_toml, step_of

PATHS = ("data", "validation", "cache", "out")
KEYS = [
    "data",
    "out",
    "k",
    "recipe",
    "steps",
    "scheduler",
    *(keyword.name for keyword in fields(Options) if keyword.name != "client"),
]


def is_job_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and os.fspath(value).lower().endswith(".toml")


def _beside(path: Any, file: str) -> Any:
    if isinstance(path, list):
        return [_beside(each, file) for each in path]
    require(isinstance(path, str), f"In {file}, {path!r} is not a path; put it in quotes.")
    return path if "://" in path else os.path.join(os.path.dirname(file), os.path.expanduser(path))


def with_job(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `select`, filled in from the file that `recipe` names. Those that were given win."""
    given = {name: value for name, value in given.items() if value is not None}
    if not is_job_file(given.get("recipe")):
        return given
    file = os.fspath(given.pop("recipe"))
    job = read_toml(file)
    for key in job.keys() - KEYS:
        raise unknown(f"key in {file} named", key, KEYS)
    require(not {"recipe", "steps"} <= job.keys(), f"{file} has both recipe and [[steps]]; keep one.")
    if "steps" in job:
        require(isinstance(job["steps"], list), f"In {file}, write each step under [[steps]], with two brackets.")
        job["recipe"] = list(map(step_of, job.pop("steps")))
    if "scheduler" in job:
        job["client"] = job.pop("scheduler")
    if given.keys() & {"client", "workers"}:
        job = {key: value for key, value in job.items() if key not in ("client", "workers")}
    return job | {key: _beside(job[key], file) for key in PATHS if key in job} | given
