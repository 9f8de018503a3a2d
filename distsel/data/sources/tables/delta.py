"""A Delta Lake table's snapshot, as `deltalake` reads its log."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import deltalake
import numpy as np
import pyarrow as pa

from ....errors import few
from ...remote.systems import S3_SCHEMES, file_system
from ..parquet.view import Naming, packed_positions
from .snapshot import Snapshot, files_at, refusal, s3_options

HONOURED = frozenset(
    {
        "columnMapping",
        "deletionVectors",
        "timestampNtz",
        "typeWidening",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        "variantType",
        "variantType-preview",
    }
)
# deltalake's names, less any "aws_", and s3fs's.
S3_NAMES = {
    "access_key_id": "key",
    "secret_access_key": "secret",
    "session_token": "token",
    "endpoint": "endpoint_url",
    "endpoint_url": "endpoint_url",
    "default_region": "region_name",
    "region": "region_name",
    "profile": "profile",
    "skip_signature": "anon",
}


def _for_deltalake(location: str, storage_options: Mapping[str, Any]) -> dict[str, str]:
    """`storage_options` are fsspec's, whose names the other stores mostly share."""
    if not location.startswith(S3_SCHEMES):
        return {name: value for name, value in storage_options.items() if isinstance(value, str)}
    system = file_system(location, storage_options)[0]
    client, given = system.s3.meta, system.client_kwargs
    is_aws = ".amazonaws.com" in client.endpoint_url
    has_region = client.region_name not in (None, "aws-global")
    options = {
        "aws_access_key_id": system.key or given.get("aws_access_key_id"),
        "aws_secret_access_key": system.secret or given.get("aws_secret_access_key"),
        "aws_session_token": system.token or given.get("aws_session_token"),
        "aws_profile": system.kwargs.get("profile"),
        "aws_skip_signature": system.anon and "true",
        "aws_request_payer": system.req_kw and "true",
        "aws_region": client.region_name if has_region else not is_aws and "us-east-1",
        "aws_endpoint_url": not is_aws and client.endpoint_url,
        "aws_allow_http": client.endpoint_url.startswith("http:") and "true",
    }
    return {name: value for name, value in options.items() if value}


def at_location(location: str, storage_options: Mapping[str, Any]) -> Snapshot:
    system, path = file_system(location, storage_options)
    address = path if "file" in system.protocol else location
    return snapshot_of(
        deltalake.DeltaTable(address, storage_options=_for_deltalake(location, storage_options)), storage_options
    )


def _own_options(table: deltalake.DeltaTable) -> dict[str, Any]:
    given = {name.lower().removeprefix("aws_"): value for name, value in (table._storage_options or {}).items()}
    return s3_options(given, S3_NAMES) if table.table_uri.startswith(S3_SCHEMES) else {}


def _naming(table: deltalake.DeltaTable) -> Naming:
    mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    schema = pa.schema([(field.name, field.type) for field in pa.schema(table.schema().to_arrow())])
    if mode == "none":
        return Naming(schema, {}, {name: name for name in schema.names})
    fields = table.schema().fields
    by_id = {int(field.metadata["delta.columnMapping.id"]): field.name for field in fields if mode == "id"}
    return Naming(schema, by_id, {field.metadata["delta.columnMapping.physicalName"]: field.name for field in fields})


def _deleted(table: deltalake.DeltaTable) -> dict[str, bytes]:
    """By location."""
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for location, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"]):
            deleted[unquote(location)] = packed_positions(np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False)))
    return deleted


def snapshot_of(table: deltalake.DeltaTable, storage_options: Mapping[str, Any]) -> Snapshot:
    root, features = unquote(table.table_uri), set(table.protocol().reader_features or ())
    if features - HONOURED:
        raise refusal(root, f"the Delta feature {few(sorted(features - HONOURED))}")
    options, naming = storage_options or _own_options(table), _naming(table)
    added = pa.table(table.get_add_actions(flatten=True))
    added = added.take(np.argsort(np.array(added["path"].to_pylist(), object)))
    stored_as = {name: stored for stored, name in naming.by_name.items()}
    keys = {}
    for name in table.metadata().partition_columns:
        label = f"partition.{name}" if f"partition.{name}" in added.column_names else f"partition.{stored_as[name]}"
        keys[name] = added[label].combine_chunks().cast(naming.schema.field(name).type)
    # A shallow clone's files lie in another table.
    locations = [
        each if "://" in each else posixpath.join(root, each) for each in map(unquote, added["path"].to_pylist())
    ]
    files = files_at(zip(locations, added["size_bytes"].to_pylist()), keys, options)
    by_location = _deleted(table) if "deletionVectors" in features else {}
    path_of = {location: file.path for location, file in zip(locations, files)}
    deleted = {path_of[location]: rows for location, rows in by_location.items()}
    return Snapshot({"format": "delta", "version": table.version()}, naming, files, keys, list(keys), deleted)
