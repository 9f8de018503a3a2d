"""Folders in which only a log or a marker says which files count: table formats, and jobs that commit."""

from __future__ import annotations

import collections
import itertools
import json
import posixpath
from collections.abc import Collection, Iterable
from typing import Any

from ...errors import DistselError, require
from ...redact import without_secrets
from ..inputs import is_hidden
from ..remote.systems import mapped

DELTA_LOG = "_delta_log"
ICEBERG_METADATA = ".metadata.json"
DELTA = "a Delta Lake table"
MARKERS = {
    DELTA_LOG: DELTA,
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
ICEBERG = "an Iceberg table"
STARTED = "_started_"
COMMITTED = "_committed_"


def _refusal(root: str, what: str) -> DistselError:
    remedy = "export a snapshot to plain Parquet (in Spark: spark.table(...).write.parquet(...)) and pass that"
    if what in (DELTA, ICEBERG):
        remedy = "pass that folder itself, and choose rows with where"
    return DistselError(f"{without_secrets(root)} is {what}, whose files include superseded rows; {remedy}.")


def refuse_tables_among(paths: Iterable[str]) -> None:
    for path in paths:
        folder, name = posixpath.split(path)
        if folder.endswith("/metadata") and ICEBERG_METADATA in name:
            raise _refusal(posixpath.dirname(folder), ICEBERG)
        for marker in MARKERS:
            if f"/{marker}/" in f"{path}/":
                raise _refusal(path.partition(f"/{marker}")[0], MARKERS[marker])


def refuse_tables_around(system: Any, folders: Iterable[str]) -> None:
    """A part of a table, such as one partition, holds superseded rows too."""
    roots: set[str] = set()
    for folder in folders:
        while folder.strip("/") and folder not in roots:
            roots.add(folder)
            if is_hidden(posixpath.basename(folder)):
                break  # tables leave hidden folders alone
            folder = posixpath.dirname(folder)
    possible = sorted(root for root in roots if "=" not in posixpath.basename(root))  # there may be many partitions
    markers = [f"{root}/{marker}" for root in possible for marker in MARKERS]
    refuse_tables_among(itertools.compress(markers, mapped(system, system.exists, markers)))
    for root in possible:
        if f"{root}/data" in roots and system.isdir(f"{root}/metadata"):
            refuse_tables_among(system.ls(f"{root}/metadata", detail=False))


def superseded(system: Any, paths: Collection[str]) -> set[str]:
    """The files that a later commit of Databricks's protocol replaced. A commit that never ended is an error."""
    commits = collections.defaultdict(list)
    for path in paths:
        folder, name = posixpath.split(path)
        if name.startswith(STARTED):
            require(
                f"{folder}/{COMMITTED}{name.removeprefix(STARTED)}" in paths,
                f"{without_secrets(path)} marks a write that was never committed; wait for its job to end, or remove "
                "the marker and that job's files (in Databricks: VACUUM).",
            )
        elif name.startswith(COMMITTED):
            commits[folder].append(path)
    return {
        f"{folder}/{name}"
        for folder, markers in commits.items()
        for marker in markers
        for name in json.loads(system.cat_file(marker) or "{}").get("removed", ())
    }
