"""The longest chain of dependent tasks in `auto`, which bounds what more workers could gain."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import dask.local
import dask.threaded
import pandas as pd

from benchmarks import ours, scaling
from benchmarks.workloads import Dataset


class Clock:
    """Graphs run one after another, so their longest chains add up."""

    def __init__(self) -> None:
        self.chain = self.total = 0.0

    def get(self, scheduler: Callable[..., Any], *arguments: Any, callbacks: list[Any], **keywords: Any) -> Any:
        started: dict[Any, float] = {}
        chains: dict[Any, float] = {}

        def before(key: Any, _graph: Any, _state: Any) -> None:
            started[key] = time.perf_counter()

        def after(key: Any, _result: Any, _graph: Any, state: Any, _worker: Any) -> None:
            seconds = time.perf_counter() - started[key]
            self.total += seconds
            chains[key] = seconds + max((chains.get(each, 0) for each in state["dependencies"][key]), default=0)

        results = scheduler(*arguments, callbacks=[*callbacks, (None, None, before, after, None)], **keywords)
        self.chain += max(chains.values(), default=0)
        return results


def _clocked(data: Dataset) -> Clock:
    clock = Clock()
    with (
        mock.patch("dask.threaded.get", partial(clock.get, dask.threaded.get)),
        mock.patch("dask.local.get_sync", partial(clock.get, dask.local.get_sync)),
    ):
        ours.Select("auto", "y").python(scaling.repeated(data))
    return clock


def share(data: Dataset) -> pd.DataFrame:
    clock = _clocked(data)
    answer = pd.DataFrame(index=data.features)
    answer.attrs = {"chain_share": clock.chain / clock.total}
    return answer
