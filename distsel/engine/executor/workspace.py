"""What the engine lends to a source while it opens: tasks, and a temporary folder that all of them can reach."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask

from ...data.failures import writing
from ...data.places import Place
from ...data.sources.staging import Scratch
from ...errors import DistselError, require
from .cluster import SCRATCH, temporary_root
from .graph import task
from .runner import Runner
from .temporary import sweep, temporary_folder


def _call(*partition: Any, call: Callable[..., Any]) -> Any:
    return call(*partition)


def sweep_scratch(cache: Place | None) -> None:
    """Remove the scratch folders of killed runs. A folder that cannot be listed is no reason to fail this one."""
    with contextlib.suppress(Exception):
        sweep(temporary_root(), SCRATCH)
    if cache:
        with contextlib.suppress(Exception):
            sweep(cache, SCRATCH)


class TemporaryWorkspace:
    def __init__(self, runner: Runner, cache: Place | None, dry: bool) -> None:
        self._runner = runner
        self._cache = cache
        self._dry = dry
        self._scratch: Scratch | None = None
        self._stack = contextlib.ExitStack()

    @property
    def task_bytes(self) -> int:
        return self._runner.read_bytes

    def map(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self._runner.run(label, [task(_call, call=partial(function, item)) for item in items])

    def map_partitions(self, label: str, function: Callable[[Any], Any], frame: Any) -> list[Any]:
        with dask.config.set({"optimization.tune.active": False}):  # or it would join partitions past their size
            partitions = frame.to_delayed()
        return self._runner.run(label, [task(_call, partition, call=function) for partition in partitions])

    def has_scratch(self) -> bool:
        try:
            return bool(self.scratch("the data"))
        except DistselError:
            return False

    def _made(self) -> Scratch:
        root = self._cache or temporary_root()
        with writing(str(root), "point cache or Dask's temporary-directory elsewhere", root.system.storage_options):
            folder = self._stack.enter_context(temporary_folder(root, SCRATCH))
        return Scratch(folder.path, None if folder.local else folder.system)

    def scratch(self, purpose: str) -> Scratch:
        require(not self._dry, "A dry run works from Parquet's footers, and this data has none; run it for real.")
        self._scratch, client = self._scratch or self._made(), self._runner.client
        local = self._scratch.system is None
        require(
            client is None or not local or all(client.run(os.path.isdir, self._scratch.path).values()),
            f"Reading {purpose} takes a temporary folder that the workers share with this process; set cache to a "
            "shared folder or a URL, or save the data as Parquet first.",
        )
        return self._scratch

    def close(self) -> None:
        self._stack.close()
