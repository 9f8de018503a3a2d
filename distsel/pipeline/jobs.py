"""A whole job in one TOML file: data, target, keywords, steps and output."""

from __future__ import annotations

import os
from dataclasses import fields
from typing import Any

from ..data.places import as_location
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


def _beside(path: Any, key: str, file: str) -> Any:
    require(isinstance(path, str), f"In {file}, {path!r} is not a path; put it in quotes.")
    as_location(path, f"{key} in {file}")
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
    for key in ("storage_options", "csv"):
        require(isinstance(job.get(key, {}), dict), f"In {file}, {key} must be a table; write it under [{key}].")
    require(not {"recipe", "steps"} <= job.keys(), f"{file} has both recipe and [[steps]]; keep one.")
    if "steps" in job:
        require(isinstance(job["steps"], list), f"In {file}, write each step under [[steps]], with two brackets.")
        job["recipe"] = list(map(step_of, job.pop("steps")))
    elif is_job_file(job.get("recipe")):
        other = _beside(job["recipe"], "recipe", file)
        steps = read_toml(other).get("steps")
        require(isinstance(steps, list), f"{file} takes its recipe from {other}, which has no [[steps]]; add some.")
        job["recipe"] = list(map(step_of, steps or ()))
    if "scheduler" in job:
        job["client"] = job.pop("scheduler")
    if given.keys() & {"client", "workers"}:
        job = {key: value for key, value in job.items() if key not in ("client", "workers")}
    for key in job.keys() & PATHS:
        several = isinstance(job[key], list) and key in ("data", "validation")
        job[key] = [_beside(each, key, file) for each in job[key]] if several else _beside(job[key], key, file)
    return job | given
