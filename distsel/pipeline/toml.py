"""Steps from TOML. Only the steps and estimators listed here can be named, so a file never runs code."""

from __future__ import annotations

import dataclasses
import importlib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.failures import reading
from ..errors import DistselError, require, unknown
from ..steps import boosted, derive, filters, importance, lasso, linear, ranking, redundancy, scores, searches, warnings
from ..steps.base import Step

STEPS = {
    name: value
    for module in (filters, redundancy, scores, ranking, linear, lasso, importance, searches, boosted, warnings, derive)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, Step) and value is not Step and not name.startswith("_")
}
_FAMILIES = {
    "ensemble": "RandomForest ExtraTrees GradientBoosting HistGradientBoosting",
    "tree": "DecisionTree",
    "neighbors": "KNeighbors",
}
ESTIMATORS = {
    **{
        f"{family}{kind}": module
        for module, families in _FAMILIES.items()
        for family in families.split()
        for kind in ("Classifier", "Regressor")
    },
    **dict.fromkeys(
        ["LinearRegression", "LogisticRegression", "Ridge", "RidgeClassifier", "Lasso", "ElasticNet"], "linear_model"
    ),
    **dict.fromkeys(["LinearSVC", "LinearSVR"], "svm"),
    "GaussianNB": "naive_bayes",
}


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    with reading(os.fspath(path), "check the path and the TOML in it"):
        return tomllib.loads(Path(path).read_text("utf-8-sig"))


def _estimator(given: Any) -> Any:
    parameters = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = str(parameters.pop("name", ""))
    if name not in ESTIMATORS:
        raise unknown("estimator", name, ESTIMATORS)
    estimator = getattr(importlib.import_module(f"sklearn.{ESTIMATORS[name]}"), name)()
    for key in parameters.keys() - estimator.get_params().keys():
        raise unknown(f"parameter of {name} named", key, estimator.get_params())
    return estimator.set_params(**parameters)


def step_of(entry: Any) -> Step:
    require(
        isinstance(entry, Mapping) and "step" in entry,
        'Each [[steps]] table must name its step, as in step = "DropMissing".',
    )
    values = dict(entry)
    name = str(values.pop("step"))
    if name not in STEPS:
        raise unknown("step", name, STEPS)
    known = {field.name: field for field in dataclasses.fields(STEPS[name])}  # type: ignore[arg-type]
    for key in values.keys() - known.keys():
        raise (
            unknown(f"field of {name} named", key, known)
            if known
            else DistselError(f"{name} takes no fields; remove {key!r}.")
        )
    for key in (key for key, field in known.items() if field.default is dataclasses.MISSING and key not in values):
        raise DistselError(f"{name} needs {key}; add it to the step's table.")
    if "estimator" in values:
        values["estimator"] = _estimator(values["estimator"])
    if values.get("correction") == "none":  # TOML has no null
        values["correction"] = None
    return STEPS[name](**values)
