"""Writes a result's files and reads them back."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from ..data.failures import reading, writing
from ..data.inputs import Inputs
from ..data.places import Place, as_location
from ..data.remote.systems import file_system
from ..data.signing import is_signed, signed_writer
from ..errors import require
from ..redact import secrets_in, without_secrets
from .encoding import table_to_json
from .publishing import Output, publish_bytes

TABLE = "table.parquet"
REPORT = "report.html"
MANIFEST = "selection.json"
FILES = (TABLE, REPORT, MANIFEST)
# The manifest's opening, which a truncated one still has, or the report's last line.
SIGNATURE = re.compile(
    rb'\A\{\s*"format_version": \d+,\s*"selected": .*"distsel": "|<p class="note">Made by distsel [^<]+</p>\s*</main>',
    re.DOTALL,
)


def _cells(table: Mapping[str, Any]) -> list[tuple[str, list[Any]]]:
    return [(column["name"], column["values"]) for column in (table["index"], *table["columns"])]


def _repeats_manifest(table: Place) -> bool:
    """A table without a signature is still a result's if the manifest beside it holds the same cells."""
    try:
        recorded = json.loads((table.parent / MANIFEST).read())["table"]
        return _cells(table_to_json(pd.read_parquet(io.BytesIO(table.read())))) == _cells(recorded)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        return False


def _is_own(file: Place) -> bool:
    if file.is_link() or not file.system.isfile(file.path):
        return False
    if file.name == TABLE:
        return is_signed(file, TABLE) or _repeats_manifest(file)
    return bool(SIGNATURE.search(file.read()))


class ResultFolder(Output):
    def is_own_name(self, name: str) -> bool:
        return name in FILES

    def earlier(self) -> list[str]:
        self.inputs.check_apart(self.folder, FILES)
        present = [name for name in FILES if (self.folder / name).exists()]
        for name in present:
            require(
                _is_own(self.folder / name),
                f"{self.folder} holds a {name} that distsel did not write, and never replaces; "
                "move it, or choose another folder.",
            )
        return present


def result_folder(folder: Any, inputs: Inputs, storage_options: Mapping[str, Any] | None) -> ResultFolder:
    """The folder, once it is known that a result can be saved there."""
    location = as_location(folder, "the result")
    with writing(location, storage_options=storage_options):
        output = ResultFolder(Place.of(location, storage_options), inputs)
        output.check()
    return output


def save_result(output: ResultFolder, table: pd.DataFrame, report: str, manifest: str) -> None:
    parquet = io.BytesIO()
    rows = pa.Table.from_pandas(table)
    with signed_writer(parquet, rows.schema, TABLE) as writer:
        writer.write_table(rows)
    with writing(str(output.folder), storage_options=output.folder.system.storage_options):
        publish_bytes(output, {TABLE: parquet.getvalue(), REPORT: report.encode(), MANIFEST: manifest.encode()})


def read_manifest(folder: Any, storage_options: Mapping[str, Any] | None) -> tuple[bytes, str]:
    """The manifest's content, and its name for messages."""
    location = as_location(folder, "the result")
    if not location.endswith(MANIFEST):
        location = f"{location.rstrip('/')}/{MANIFEST}"
    shown = without_secrets(location)
    with reading(
        shown, "give the folder that select wrote with --out or save()", secrets_in(location, storage_options or {})
    ):
        system, path = file_system(location, storage_options)
        return system.cat_file(path), shown
