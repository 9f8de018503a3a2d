"""What the engine lends to a source while it opens: tasks, and a temporary folder that all of them can reach."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import fsspec

from ..data.failures import writing
from ..data.staging import Scratch
from ..errors import DistselError, require
from ..options import Options
from .cluster import temporary_folder
from .graph import task
from .runner import Runner


def _call(*partition: Any, call: Callable[..., Any]) -> Any:
    return call(*partition)


class TemporaryWorkspace:
    def __init__(self, runner: Runner, options: Options, dry: bool) -> None:
        self._runner, self._options, self._dry = runner, options, dry
        self._scratch: Scratch | None = None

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
        root = os.fspath(self._options.cache or temporary_folder())
        storage = self._options.storage_options or {}
        with writing(root, "point cache or Dask's temporary-directory elsewhere", storage):
            system, path = fsspec.core.url_to_fs(root, **storage)
            if "file" not in system.protocol:
                return Scratch(f"{path}/distsel-{uuid.uuid4().hex}", system)
            os.makedirs(path, exist_ok=True)
            return Scratch(tempfile.mkdtemp(prefix="distsel-", dir=path))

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
        if self._scratch is None:
            return
        path, system = self._scratch.path, self._scratch.system
        with contextlib.suppress(OSError):
            if system is None:
                # After an error other tasks may still be running, and under a new name they cannot add to it.
                os.rename(path, ended := f"{path}-ended")
                shutil.rmtree(ended)
            else:
                system.invalidate_cache()
                system.rm(path, recursive=True)
