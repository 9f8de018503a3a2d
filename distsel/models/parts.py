"""The estimators inside an estimator, and the threads that they take."""

from __future__ import annotations

import copy
import inspect
import numbers
from collections.abc import Iterator
from typing import Any

THREAD_PARAMETERS = ("n_jobs", "nthread", "nthreads", "num_thread", "num_threads", "thread_count")


def made_by(part: Any, library: str) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in type(part).__mro__)


def names_weights(function: Any) -> bool:
    """Whether it has a parameter `sample_weight`. One that only has `**keywords` might ignore them."""
    try:
        return "sample_weight" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def parts_of(model: Any) -> Iterator[Any]:
    """The model and every estimator in it. `get_params` would miss the copies that fitting makes."""
    waiting, seen = [model], set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, type):
            continue
        seen.add(id(value))
        if isinstance(value, list | tuple):
            waiting.extend(value)
        elif isinstance(value, dict):
            waiting.extend(value.values())
        elif hasattr(value, "get_params"):
            yield value
            waiting.extend(vars(value).values())
        elif made_by(value, "sklearn"):
            waiting.extend(getattr(value, "__dict__", {}).values())


def _set_to_every_core(part: Any) -> list[str]:
    """The parameters that leave the number of threads to the machine."""
    boosted = made_by(part, "lightgbm") or made_by(part, "xgboost")
    given = part.get_params(deep=False) if boosted else vars(part)
    counts = {name: given[name] for name in THREAD_PARAMETERS if name in given}
    greedy = [name for name, count in counts.items() if isinstance(count, numbers.Integral) and int(count) < 1]
    # None is one thread in scikit-learn, but every core in LightGBM and XGBoost.
    if boosted and all(count is None for count in counts.values()):
        return list(counts)
    return greedy


def on_one_thread(model: Any) -> Any:
    """The model or, if any part would take every core, a copy that takes one. A positive count is left as given."""
    if not any(map(_set_to_every_core, parts_of(model))):
        return model
    model = copy.deepcopy(model)
    for part in list(parts_of(model)):
        if names := _set_to_every_core(part):
            part.set_params(**dict.fromkeys(names, 1))
    return model
