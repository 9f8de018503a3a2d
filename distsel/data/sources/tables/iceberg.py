"""An Iceberg table's snapshot, as `pyiceberg` plans a scan of it."""

from __future__ import annotations

import collections
import functools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import expressions
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO
from pyiceberg.io.fsspec import FsspecInputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan, FileScanTask, StaticTable
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform

from ....errors import require
from ....redact import without_secrets
from ...convert import is_number, typed
from ...filter import Condition, Where
from ...remote.systems import S3_SCHEMES, concurrently, file_system
from ...schema import field_of
from ..commits import ICEBERG_METADATA
from ..parquet.view import Naming, packed_positions
from .snapshot import Snapshot, files_at, refusal, s3_options

HINT = "version-hint.text"
VERSION = re.compile(r"v?(\d+)[-.]")
S3_NAMES = {
    f"{prefix}.{theirs}": ours
    for prefix in ("client", "s3")
    for theirs, ours in {
        "access-key-id": "key",
        "secret-access-key": "secret",
        "session-token": "token",
        "endpoint": "endpoint_url",
        "region": "region_name",
        "profile-name": "profile",
        "anonymous": "anon",
    }.items()
}
PREDICATES: Mapping[str, Any] = {
    "==": expressions.EqualTo,
    "=": expressions.EqualTo,
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
    "in": expressions.In,
}


class _ThroughFsspec(FileIO):
    """So that `storage_options` mean for the table's metadata what they do for its files."""

    def __init__(self, storage_options: Mapping[str, Any]) -> None:
        super().__init__()
        self._storage_options = storage_options

    def new_input(self, location: str) -> FsspecInputFile:
        return FsspecInputFile(location, file_system(location, self._storage_options)[0])

    def new_output(self, location: str) -> Any:
        raise PermissionError("distsel only reads tables")

    def delete(self, location: Any) -> None:
        raise PermissionError("distsel only reads tables")


def _latest_metadata(location: str, storage_options: Mapping[str, Any]) -> str:
    """Only a catalog knows for sure. Without one it is the hinted version, or else the highest."""
    folder = posixpath.join(location, "metadata")
    system, path = file_system(folder, storage_options)
    names = list(map(posixpath.basename, system.ls(path, detail=False)))
    by_version = collections.defaultdict(list)
    for name in names:
        if ICEBERG_METADATA in name and (number := VERSION.match(name)):
            by_version[int(number[1])].append(name)
    hint = system.cat_file(f"{path}/{HINT}").decode().strip() if HINT in names else ""
    latest = by_version[max(by_version, default=0)]
    if hint:
        latest = by_version[int(hint)] if hint.isdigit() else [name for name in names if name.startswith(hint)]
    require(
        len(latest) == 1 and (hint or len(by_version[0]) < 2),  # each table that was created here has a version 0
        f"The folder {without_secrets(location)} does not show which of its Iceberg versions is current; "
        "pass the table from its catalog, or the path of a .metadata.json file.",
    )
    return posixpath.join(folder, latest[0])


def at_location(location: str, storage_options: Mapping[str, Any], where: Where) -> Snapshot:
    if ICEBERG_METADATA not in posixpath.basename(location):
        location = _latest_metadata(location, storage_options)
    io = _ThroughFsspec(storage_options)
    metadata = FromInputFile.table_metadata(io.new_input(location))
    table = StaticTable(("table",), metadata, location, io, NoopCatalog("none"))
    return snapshot_of(table.scan(), storage_options, where)


def _predicate(condition: Condition, schema: pa.Schema) -> expressions.BooleanExpression:
    """One that holds wherever the condition does. Only whole numbers and times compare alike in both libraries."""
    if condition.column not in schema.names or condition.operator not in PREDICATES:
        return expressions.AlwaysTrue()
    field = field_of(schema.field(condition.column).type)
    is_time = pa.types.is_date(field.type) or (pa.types.is_timestamp(field.type) and field.type.unit == "us")
    is_whole = pa.types.is_integer(schema.field(condition.column).type)
    scalars = [None if is_time and is_number(value) else typed(value, field) for value in condition.values]
    if not (is_time or is_whole) or not all(each is not None and each.is_valid for each in scalars):
        return expressions.AlwaysTrue()
    values = [each.as_py() for each in scalars if each is not None]
    return PREDICATES[condition.operator](condition.column, values if condition.operator == "in" else values[0])


def _tasks(scan: DataScan, schema: pa.Schema, where: Where) -> list[FileScanTask]:
    """pyiceberg prunes by hidden partitions too, but takes a filter's names from the newest schema."""
    location = scan.table_metadata.location
    newest = {(each.field_id, each.name) for each in scan.table_metadata.schema().fields}
    unchanged = pa.schema(
        [schema.field(each.name) for each in scan.projection().fields if (each.field_id, each.name) in newest]
    )
    alternatives = (
        functools.reduce(expressions.And, (_predicate(each, unchanged) for each in own), expressions.AlwaysTrue())
        for own in where.alternatives
    )
    try:
        tasks = list(scan.filter(functools.reduce(expressions.Or, alternatives)).plan_files())
    except (ValueError, NotImplementedError) as error:
        if "equality deletes" in str(error):
            raise refusal(location, "Iceberg's equality deletes") from None
        raise
    for task in tasks:
        if task.file.file_format != FileFormat.PARQUET:
            raise refusal(location, f"data files in {task.file.file_format.name}")
        if task.file.key_metadata:
            raise refusal(location, "encrypted files")
    return sorted(tasks, key=lambda task: task.file.file_path)


def _naming(scan: DataScan, schema: pa.Schema) -> Naming:
    by_id = {each.field_id: each.name for each in scan.projection().fields}
    mapping = scan.table_metadata.name_mapping()  # for files that were added as they were, with no ids
    if mapping is None:
        return Naming(schema, by_id, {name: name for name in schema.names})
    return Naming(
        schema, by_id, {name: by_id[each.field_id] for each in mapping if each.field_id in by_id for name in each.names}
    )


def _keys(scan: DataScan, schema: pa.Schema, files: Sequence[DataFile]) -> tuple[dict[str, pa.Array], list[str]]:
    """What a file gives for a column that it lacks: its partition's value, or the default. And the partitions."""
    places = {
        number: {
            each.source_id: at for at, each in enumerate(spec.fields) if isinstance(each.transform, IdentityTransform)
        }
        for number, spec in scan.table_metadata.specs().items()
    }
    used = [places[number] for number in {file.spec_id for file in files}]
    keys, partitions = {}, []
    for column in scan.projection().fields:
        number, default = column.field_id, column.initial_default
        if default is None and not any(number in own for own in used):
            continue
        values = [file.partition[own[number]] if number in (own := places[file.spec_id]) else default for file in files]
        keys[column.name] = pa.array(values, schema.field(column.name).type)
        if all(number in own for own in used):
            partitions.append(column.name)
    return keys, partitions


def _positions(scan: DataScan, deletes: DataFile) -> Iterator[tuple[str, np.ndarray]]:
    """By the location of a data file."""
    with scan.io.new_input(deletes.file_path).open() as stream:
        content = stream.read()
    if deletes.file_format == FileFormat.PUFFIN:
        for vector in deletion_vectors_from_puffin_file(PuffinFile(content)):
            yield vector.referenced_data_file, vector.to_vector().to_numpy()
    elif deletes.file_format == FileFormat.PARQUET:
        table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=["file_path"]).read(["file_path", "pos"])
        for location in table["file_path"].unique().to_pylist():
            yield location, table["pos"].filter(pc.equal(table["file_path"], location)).to_numpy()
    else:
        raise refusal(scan.table_metadata.location, f"delete files in {deletes.file_format.name}")


def _deleted(scan: DataScan, tasks: Sequence[FileScanTask]) -> list[bytes]:
    """For each task."""
    files = {each.file_path: each for task in tasks for each in task.delete_files}
    read = dict(zip(files, concurrently(lambda each: dict(_positions(scan, each)), files.values())))
    none = np.zeros(0, np.int64)
    return [
        packed_positions(
            np.concatenate([none, *(read[each.file_path].get(task.file.file_path, none) for each in task.delete_files)])
        )
        for task in tasks
    ]


def snapshot_of(scan: DataScan, storage_options: Mapping[str, Any], where: Where) -> Snapshot:
    require(
        scan.row_filter == expressions.AlwaysTrue() and scan.limit is None,
        "The Iceberg scan has a row_filter or a limit; leave those out, and choose rows with where.",
    )
    if not storage_options and scan.table_metadata.location.startswith(S3_SCHEMES):
        storage_options = s3_options(dict(sorted(scan.io.properties.items())), S3_NAMES)
    schema = pa.schema(
        [(each.name, each.type) for each in schema_to_pyarrow(scan.projection(), include_field_ids=False)]
    )
    tasks = _tasks(scan, schema, where)
    keys, partitions = _keys(scan, schema, [task.file for task in tasks])
    files = files_at(((task.file.file_path, task.file.file_size_in_bytes) for task in tasks), keys, storage_options)
    deleted = {file.path: rows for file, rows in zip(files, _deleted(scan, tasks)) if rows}
    snapshot = scan.snapshot()
    record = {"format": "iceberg", "snapshot_id": snapshot and snapshot.snapshot_id}
    return Snapshot(record, _naming(scan, schema), files, keys, partitions, deleted)
