"""From whatever a user passes as data to a source."""

from __future__ import annotations

import os
from typing import Any

import pandas as pd
import pyarrow as pa

from ..errors import DistselError, require
from ..options import Options
from ..redact import without_secrets
from .frames import from_pandas
from .kinds import field_of
from .listing import hive_keys, list_files
from .parquet import from_parquet
from .source import Mapper, Source
from .where import Where

NO_MATCH = "No row matches where; loosen its conditions, and check their values' spelling."


def _from_files(locations: list[str], options: Options, mapper: Mapper) -> Source:
    files = list_files(locations, options.storage_options or {})
    keys = hive_keys(files)
    arrays = {name: pa.chunked_array([values]) for name, values in keys.items()}
    fields = {name: field_of(values.type) for name, values in keys.items()}
    wanted = Where.parse(options.where).mask(arrays, fields, len(files))
    require(wanted.any(), NO_MATCH)
    files = [file for file, matches in zip(files, wanted) if matches]
    keys = {name: values.filter(wanted) for name, values in keys.items()}
    name = without_secrets(locations[0]) + (f" and {len(locations) - 1:,} more" if len(locations) > 1 else "")
    return from_parquet(name, files, keys, mapper)


def open_source(data: Any, options: Options, mapper: Mapper) -> Source:
    if isinstance(data, pd.DataFrame):
        return from_pandas(data)
    locations = list(data) if isinstance(data, list | tuple) else [data]
    if locations and all(isinstance(location, str | os.PathLike) for location in locations):
        require(all(map(os.fspath, locations)), "The path to the data is empty; give a file, folder, glob or URL.")
        return _from_files(list(map(os.fspath, locations)), options, mapper)
    raise DistselError(f"Cannot read data from a {type(data).__name__}; pass a path, a list of paths or a data frame.")
