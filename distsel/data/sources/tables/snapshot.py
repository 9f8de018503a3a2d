"""One version of a table, in the terms that every format comes down to."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from ....errors import DistselError
from ....redact import without_secrets
from ...remote.systems import file_system
from ..files import File
from ..parquet.view import Naming


class Snapshot(NamedTuple):
    record: dict[str, Any]  # which one it is, for the result
    naming: Naming
    files: list[File]
    keys: Mapping[str, pa.Array]  # with a row for each file: the value of a column that the file may not store
    partitions: Collection[str]  # the keys that hold for every row of every file
    deleted: Mapping[str, bytes]  # by path


def refusal(location: str, feature: str) -> DistselError:
    return DistselError(
        f"{without_secrets(location)} uses {feature}, which distsel cannot honour; "
        "rewrite the table without that, or export a snapshot to plain Parquet."
    )


def files_at(
    entries: Iterable[tuple[str, int]], keys: Mapping[str, pa.Array], storage_options: Mapping[str, Any]
) -> list[File]:
    """From each one's location and size. A table never rewrites a file, so none is asked for its version."""
    systems: dict[str, Any] = {}
    files = []
    for at, (location, size) in enumerate(entries):
        scheme = location.partition("://")[0] if "://" in location else ""
        if scheme not in systems:
            systems[scheme] = file_system(location, storage_options)[0]
        system = systems[scheme]
        own = tuple((name, str(values[at])) for name, values in keys.items())
        files.append(
            File(system._strip_protocol(location), size, "", own, None if "file" in system.protocol else system)
        )
    return files


def s3_options(properties: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """For s3fs, from another library's settings. `names` has s3fs's name for each of those."""
    options = {names[name]: value for name, value in properties.items() if name in names}
    if "anon" in options:
        options["anon"] = str(options["anon"]).lower() == "true"
    if region := options.pop("region_name", None):
        options["client_kwargs"] = {"region_name": region}
    return options
