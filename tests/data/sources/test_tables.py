"""Delta and Iceberg tables give the rows that their own libraries read."""

import datetime
import json
import logging
import uuid

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from pyiceberg import types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.typedef import Record

import distsel as ds
from distsel.data.sources.parquet import footer
from distsel.data.sources.parquet.piece import ParquetPiece

REGIONS = ["north", "a b/c%20", None]


def rows(start, n_rows=600):
    rng = np.random.default_rng(start)
    a, b = rng.normal(size=(2, n_rows))
    number = np.arange(start, start + n_rows)
    return pa.table(
        {
            "id": number,
            "a": a,
            "b": pa.array(b, mask=b > 1.5),
            "small": pa.array(number % 7, pa.int32()),
            "region": [REGIONS[each % 3] for each in number],
            "at": pa.array(number * 288_000_000 + 1_767_225_600_000_000, pa.timestamp("us")),
            "y": a + rng.normal(size=n_rows) > 0,
        }
    )


def everything(data, tmp_path, **options):
    out = tmp_path / uuid.uuid4().hex
    ds.apply(ds.select(data, recipe=[], **options), data, out, **options)
    return pq.read_table(out)


def assert_reads(data, expected, tmp_path, **options):
    found = everything(data, tmp_path, **options)
    assert found.column_names == expected.column_names
    assert found.sort_by("id").to_pylist() == expected.cast(found.schema).sort_by("id").to_pylist()
    shown = ["n_missing", "mean", "n_distinct"]
    for exact_rows in (0, 10**6):
        profile = ds.profile(data, exact_rows=exact_rows, **options)
        pd.testing.assert_frame_equal(profile[shown], ds.profile(found, exact_rows=exact_rows)[shown], rtol=0.03)


def of_delta(table):
    return pa.table(deltalake.QueryBuilder().register("t", table).execute("select * from t").read_all())


@pytest.fixture
def opened_files(monkeypatch):
    paths, usual = [], footer._readers
    monkeypatch.setattr(footer, "_readers", lambda files: paths.extend(file.path for file in files) or usual(files))
    return paths


MODES = {
    "plain": {},
    "names": {"delta.columnMapping.mode": "name"},
    "ids": {"delta.columnMapping.mode": "id"},
}


@pytest.mark.parametrize("mode", MODES)
def test_the_life_of_a_delta_table(tmp_path, mode):
    path = tmp_path / "a table"
    deltalake.write_deltalake(path, rows(5000), partition_by="region", configuration=MODES[mode])
    deltalake.write_deltalake(path, rows(0), mode="overwrite")
    deltalake.write_deltalake(path, rows(600), mode="append")
    table = deltalake.DeltaTable(path)
    assert_reads(path, of_delta(table), tmp_path)
    table.delete("a > 1")
    assert_reads(path, of_delta(table), tmp_path)
    deltalake.write_deltalake(
        table, rows(1200).append_column("new", [np.arange(600.0)]), mode="append", schema_mode="merge"
    )
    assert_reads([str(path)], of_delta(deltalake.DeltaTable(path)), tmp_path)
    table = deltalake.DeltaTable(path)
    table.optimize.compact()
    table.create_checkpoint()
    assert_reads(table, of_delta(table), tmp_path)
    assert ds.select(path, "y", recipe="screen").facts["input"]["snapshot"] == {
        "format": "delta",
        "version": table.version(),
    }
    assert_reads(deltalake.DeltaTable(path, version=0), rows(5000), tmp_path)


def commit(path, *actions):
    """As another engine would write it."""
    version = deltalake.DeltaTable(path).version() + 1
    (path / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def action(path, kind):
    lines = (path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(each[kind] for each in map(json.loads, lines) if kind in each)


@pytest.mark.parametrize("mode", ["names", "ids"])
def test_delta_columns_that_swap_names_or_are_dropped_and_added_again(tmp_path, mode):
    deltalake.write_deltalake(path := tmp_path / "t", rows(0), partition_by="region", configuration=MODES[mode])
    metadata = action(path, "metaData")
    schema = json.loads(metadata["schemaString"])
    for field in schema["fields"]:
        field["name"] = {"a": "b", "b": "a", "region": "area"}.get(field["name"], field["name"])
        if field["name"] == "small":
            field["metadata"] = {"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "col-99"}
    metadata["configuration"]["delta.columnMapping.maxColumnId"] = "99"
    commit(path, {"metaData": metadata | {"schemaString": json.dumps(schema), "partitionColumns": ["area"]}})
    expected = rows(0).rename_columns({"a": "b", "b": "a", "region": "area"})
    assert_reads(path, expected.set_column(3, "small", pa.nulls(600, pa.int32())), tmp_path)


def protocol(*features):
    listed = ["timestampNtz", *features]
    return {
        "protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": listed, "writerFeatures": listed}
    }


def inline_vector(positions):
    """A RoaringBitmapArray in its portable form, in Z85."""
    import base64

    import pyroaring

    content = (1681511377).to_bytes(4, "little") + pyroaring.BitMap64(positions).serialize()
    base85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
    z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    text = base64.b85encode(content, pad=True).decode().translate(str.maketrans(base85, z85))
    return {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(content), "cardinality": len(positions)}


@pytest.mark.parametrize("streamed", [False, True])
def test_a_deletion_vector_leaves_its_rows_out(tmp_path, monkeypatch, streamed):
    properties = deltalake.WriterProperties(max_row_group_size=100)
    whole = rows(0).set_column(4, "region", [["a b/c%20"] * 600])
    deltalake.write_deltalake(path := tmp_path / "a t", whole, partition_by="region", writer_properties=properties)
    ds.profile(path, cache=tmp_path / "cache")
    added, gone = action(path, "add"), [0, 5, *range(100, 200), 450]
    removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}
    commit(
        path, protocol("deletionVectors"), {"remove": removed}, {"add": added | {"deletionVector": inline_vector(gone)}}
    )
    if streamed:
        monkeypatch.setattr("distsel.data.reader.LARGEST_BATCH", 1)
        monkeypatch.setattr("distsel.data.reader.STREAM_BYTES", 1)
        monkeypatch.setattr("distsel.data.reader.STREAMED_ROWS", 64)
    expected = of_delta(deltalake.DeltaTable(path))
    assert len(expected) == 600 - len(gone)
    assert_reads(path, expected, tmp_path)
    assert ds.profile(path, cache=tmp_path / "cache").loc["id", "n_distinct"] == len(expected)
    assert everything(path, tmp_path, where=[("id", ">", 448)], columns=["id"])["id"].to_pylist()[:2] == [449, 451]
    assert ds.select(path, recipe=[], columns=["region"]).facts["n_rows"] == len(expected)


def test_a_delta_feature_that_is_not_honoured_is_refused_by_name(tmp_path):
    deltalake.write_deltalake(path := tmp_path / "t", rows(0))
    commit(path, protocol("futureEncryption"))
    with pytest.raises(ds.DistselError, match="futureEncryption"):
        ds.profile(path)


def test_delta_partitions_are_pruned(tmp_path, opened_files):
    deltalake.write_deltalake(path := tmp_path / "t", rows(0), partition_by=["region", "small"])
    table = ds.profile(path, where=[("region", "==", REGIONS[1]), ("small", "<", 2)])
    assert len(opened_files) == 2
    assert table.loc["id", "n_distinct"] == sum(each % 3 == 1 and each % 7 < 2 for each in range(600))


def test_a_partition_that_is_declared_as_text_is_compared_as_text(tmp_path):
    deltalake.write_deltalake(
        path := tmp_path / "t", pa.table({"id": [1, 2, 3], "p": ["1.1", "9", "10"]}), partition_by="p"
    )
    for condition, n_rows in [(("p", "!=", "1.10"), 3), (("p", ">=", "9"), 1), (("p", "in", ["9", "beta"]), 1)]:
        assert ds.profile(path, where=[condition]).loc["id", "n_distinct"] == n_rows


def test_nothing_is_written_into_a_table_that_is_read(tmp_path):
    deltalake.write_deltalake(path := tmp_path / "t", rows(0))
    with pytest.raises(ds.DistselError, match="overlaps the data"):
        ds.select(deltalake.DeltaTable(path), recipe=[]).save(path / "result")


def new_iceberg(folder, warehouse=None, **properties):
    catalog = SqlCatalog(
        "test", uri=f"sqlite:///{folder}/catalog.db", warehouse=warehouse or f"file://{folder}", **properties
    )
    catalog.create_namespace("db")
    return catalog.create_table("db.t", rows(0).schema)


@pytest.fixture
def iceberg(tmp_path):
    return new_iceberg(tmp_path)


def test_the_life_of_an_iceberg_table(iceberg, tmp_path):
    folder = tmp_path / "db" / "t"
    iceberg.append(rows(5000))
    first = iceberg.current_snapshot().snapshot_id
    with iceberg.update_spec() as spec:
        spec.add_identity("region")
    iceberg.overwrite(rows(0))
    iceberg.delete("a > 1")
    assert_reads(folder, iceberg.scan().to_arrow(), tmp_path)
    for change in (
        lambda schema: schema.rename_column("a", "c").update_column("small", types.LongType()),
        lambda schema: schema.rename_column("b", "a").delete_column("at"),
        lambda schema: schema.add_column("at", types.DoubleType()),
    ):
        with iceberg.update_schema() as schema:
            change(schema)
    assert_reads(iceberg, iceberg.scan().to_arrow(), tmp_path)
    later = rows(600).rename_columns({"a": "c", "b": "a"}).drop_columns("at").append_column("at", [np.arange(600.0)])
    iceberg.append(later)
    assert_reads(iceberg.metadata_location, iceberg.scan().to_arrow(), tmp_path)
    iceberg.overwrite(iceberg.scan().to_arrow())  # as compaction does
    assert_reads(folder, iceberg.scan().to_arrow(), tmp_path)
    assert_reads(iceberg.scan(snapshot_id=first), rows(5000), tmp_path)
    assert ds.profile(iceberg.scan(snapshot_id=first), where=[("small", "==", 3)]).loc["small", "mean"] == 3
    result = ds.select(iceberg, "y", recipe="screen")
    result.save(tmp_path / "result")
    recorded = {"format": "iceberg", "snapshot_id": iceberg.current_snapshot().snapshot_id}
    assert ds.load(tmp_path / "result").facts["input"]["snapshot"] == recorded


def test_a_metadata_file_guards_its_table_from_outputs(iceberg, tmp_path):
    iceberg.append(rows(0))
    with pytest.raises(ds.DistselError, match="overlaps the data"):
        ds.apply(ds.select(iceberg, recipe=[]), iceberg.metadata_location, tmp_path / "db" / "t" / "data" / "out")


def test_files_that_were_added_to_iceberg_without_ids(iceberg, tmp_path):
    pq.write_table(rows(0), tmp_path / "plain.parquet")
    iceberg.add_files([str(tmp_path / "plain.parquet")])
    with iceberg.update_schema() as schema:
        schema.rename_column("a", "c")
    assert_reads(iceberg, rows(0).rename_columns({"a": "c"}), tmp_path)


@pytest.mark.parametrize(
    ("where", "n_files", "ids"),
    [
        ([("at", ">=", "2026-01-02")], 4, range(300, 600)),
        ([("at", "<", datetime.date(2026, 1, 2)), ("id", "in", [7, 301])], 2, [7]),
    ],
)
def test_hidden_iceberg_partitions_are_pruned(iceberg, tmp_path, opened_files, where, n_files, ids):
    with iceberg.update_spec() as spec:
        spec.add_field("at", DayTransform()).add_field("id", BucketTransform(4))
    iceberg.append(rows(0))
    assert ds.profile(iceberg, where=where).loc["id", "mean"] == np.mean(ids)
    assert len(opened_files) == n_files


def with_deletes(table, tmp_path, monkeypatch, content, deletes):
    """pyiceberg reads delete files, but writes none."""
    pq.write_table(deletes, path := tmp_path / "deletes.parquet")
    file = DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(deletes),
        file_size_in_bytes=path.stat().st_size,
    )
    with monkeypatch.context() as patch:
        patch.setattr(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES)
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)


def test_icebergs_position_deletes_leave_their_rows_out(iceberg, tmp_path, monkeypatch):
    iceberg.append(rows(0))
    [task] = iceberg.scan().plan_files()
    deletes = pa.table({"file_path": [task.file.file_path] * 3, "pos": [0, 7, 599]})
    with_deletes(iceberg, tmp_path, monkeypatch, DataFileContent.POSITION_DELETES, deletes)
    assert len(iceberg.scan().to_arrow()) == 597
    assert_reads(iceberg, iceberg.scan().to_arrow(), tmp_path)


def test_what_cannot_be_honoured_of_iceberg_is_refused_by_name(iceberg, tmp_path, monkeypatch):
    iceberg.append(rows(0))
    with pytest.raises(ds.DistselError, match="row_filter"):
        ds.profile(iceberg.scan(row_filter="a > 0"))
    latest = tmp_path / iceberg.metadata_location.removeprefix("file://")
    latest.with_name(f"{latest.name[:6]}rival.metadata.json").write_bytes(latest.read_bytes())
    with pytest.raises(ds.DistselError, match="which of its Iceberg versions"):
        ds.profile(tmp_path / "db" / "t")
    with_deletes(iceberg, tmp_path, monkeypatch, DataFileContent.EQUALITY_DELETES, pa.table({"id": [3]}))
    with pytest.raises(ds.DistselError, match="equality deletes, which distsel cannot"):
        ds.profile(iceberg)


def test_renamed_inner_fields_are_refused_only_if_they_are_read(iceberg, tmp_path):
    nested = rows(0).append_column("place", [[{"x": 1.0}] * 600])
    with iceberg.update_schema() as schema:
        schema.union_by_name(nested.schema)
    iceberg.append(nested)
    assert everything(iceberg, tmp_path, keep=["place"])["place"][0].as_py() == {"x": 1.0}
    with iceberg.update_schema() as schema:
        schema.rename_column("place.x", "east")
    result = ds.select(iceberg, "y", recipe="screen")
    with pytest.raises(ds.DistselError, match="inside 'place' were renamed"):
        ds.apply(result, iceberg, tmp_path / "out", passthrough=["place"])


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_the_cache_by_file_works_across_commits(iceberg, tmp_path, monkeypatch, caplog, kind):
    path, decoded, usual = tmp_path / "delta", set(), ParquetPiece.read
    append = iceberg.append if kind == "iceberg" else lambda new: deltalake.write_deltalake(path, new, mode="append")
    given = {"data": iceberg if kind == "iceberg" else path, "target": "y", "exact_rows": 0, "positive": True}
    given |= {"recipe": [ds.KeepBest("auc", k=1)], "columns": ["a", "b"]}
    for start in (0, 600, 1200):
        append(rows(start))
    ds.select(cache=tmp_path / "cache", **given)
    append(rows(1800))
    fresh = ds.select(**given).table
    monkeypatch.setattr(ParquetPiece, "read", lambda piece, *more: decoded.add(piece.file.path) or usual(piece, *more))
    with caplog.at_level(logging.INFO, "distsel"):
        pd.testing.assert_frame_equal(ds.select(cache=tmp_path / "cache", **given).table, fresh)
    assert len(decoded) == 1
    if kind == "iceberg":  # the same files, under swapped names
        for old, new in ("ac", "ba", "cb"):
            with iceberg.update_schema() as schema:
                schema.rename_column(old, new)
        assert ds.select(cache=tmp_path / "cache", **given).selected == ["b"]


def test_tables_in_a_bucket(storage, tmp_path, client):
    s3fs.S3FileSystem(**storage).mkdir("tables")
    theirs = {
        "AWS_ACCESS_KEY_ID": storage["key"],
        "AWS_SECRET_ACCESS_KEY": storage["secret"],
        "AWS_REGION": "eu-west-1",
    }
    theirs |= {"AWS_ENDPOINT_URL": storage["endpoint_url"], "AWS_ALLOW_HTTP": "true"}
    deltalake.write_deltalake("s3://tables/delta", rows(0), partition_by="region", storage_options=theirs)
    properties = {
        "s3.access-key-id": storage["key"],
        "s3.secret-access-key": storage["secret"],
        "s3.region": "eu-west-1",
    }
    properties |= {"s3.endpoint": storage["endpoint_url"], "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    iceberg = new_iceberg(tmp_path, "s3://tables", **properties)
    iceberg.append(rows(0))
    expected = ds.profile(rows(0))
    for data, options in [
        ("s3://tables/delta", storage),
        ("s3://tables/db/t", storage),
        (deltalake.DeltaTable("s3://tables/delta", storage_options=theirs), None),
        (iceberg, None),
    ]:
        pd.testing.assert_frame_equal(ds.profile(data, storage_options=options, client=client), expected)
