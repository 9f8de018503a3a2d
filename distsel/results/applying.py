"""Writes a selection's columns from a dataset of any size."""

from __future__ import annotations

import contextlib
import os
import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import fsspec
import pandas as pd
import pyarrow as pa

from ..data.failures import writing
from ..data.listing import list_files
from ..data.naming import match
from ..engine.study import Study, open_study
from ..engine.writing import write_columns
from ..errors import UnknownNameError, require
from ..options import Options
from ..redact import without_secrets
from .record import Record
from .storage import MANIFEST, check_writable

OWN_FILE = re.compile(r"/(part-\d{6}\.parquet|_SUCCESS)")


def _real(system: Any, path: str) -> str:
    return (os.path.realpath(path) if system is None or "file" in system.protocol else path.rstrip("/")) + "/"


def _check_apart(data: Any, system: Any, folder: str, options: Options) -> None:
    given = data if isinstance(data, list | tuple) else [data]
    locations = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
    out, storage = _real(system, folder), options.storage_options or {}
    holds_input = any(
        _real(file.system, file.path).startswith(out) for file in (list_files(locations, storage) if locations else ())
    )
    roots = (fsspec.core.url_to_fs(location.partition("**")[0] or ".", **storage) for location in locations)
    require(
        not holds_input and not any(out.startswith(_real(*root)) for root in roots),
        "The output folder and the data overlap, and the data is never overwritten; choose a folder elsewhere.",
    )


def _replaced(system: Any, folder: str, shown: str, overwrite: bool, lazy: bool) -> list[str]:
    """The files of an earlier output. Any others stay."""
    system.invalidate_cache()
    present = system.find(folder) if system.exists(folder) else []
    require(f"{folder}/{MANIFEST}" not in present, f"{shown} holds a saved result; choose another folder.")
    require(
        overwrite or not present, f"{shown} is not empty; choose another folder, or pass overwrite=True (--overwrite)."
    )
    earlier = [path for path in present if path.endswith((".parquet", "/_SUCCESS"))]
    nested = [path for path in earlier if "/" in path[len(folder) + 1 :] and "/_temporary-" not in path[len(folder) :]]
    require(
        not nested, f"{shown} has Parquet files in folders below it, which are never removed; choose another folder."
    )
    # A lazy frame does not say which files it reads.
    require(
        not lazy or all(OWN_FILE.fullmatch(path[len(folder) :]) for path in earlier),
        f"{shown} holds files that apply did not write, which may be the frame's own; choose another folder.",
    )
    return earlier


def _open(stack: contextlib.ExitStack, selection: Record, data: Any, more: Sequence[str], options: Options) -> Study:
    """Open the columns to write, with text typed as it was when selecting."""
    derived, saved = selection.derived, selection.facts["options"]
    needed = [*(derived[name].source if name in derived else name for name in selection.selected), *more]
    missing = saved["missing"]
    options = replace(
        options,
        target=None,
        cache=None,
        csv=options.csv or saved["csv"],
        categorical=options.categorical or [name for name in saved["categorical"] if name in needed],
        missing=options.missing
        or ({name: missing[name] for name in needed if name in missing} if isinstance(missing, dict) else missing),
    )
    try:
        return stack.enter_context(
            open_study(data, replace(options, columns=[*needed, *filter(None, [selection.target])]))
        )
    except UnknownNameError as error:  # data to predict on has no target
        if error.name != selection.target or error.name in needed:
            raise
    return stack.enter_context(open_study(data, replace(options, columns=needed)))


def write_selected(
    selection: Record, data: Any, out: str, passthrough: Sequence[str], overwrite: bool, options: Options
) -> tuple[int, list[str]]:
    derived = {name: column for name, column in selection.derived.items() if name in selection.selected}
    with contextlib.ExitStack() as stack, writing(out, storage_options=options.storage_options):
        system, folder = fsspec.core.url_to_fs(out, **options.storage_options or {})
        if "file" in system.protocol:
            check_writable(out, options.storage_options)
        _check_apart(data, system, folder, options)
        lazy = not isinstance(data, str | os.PathLike | list | tuple | pd.DataFrame | pa.Table)
        earlier = _replaced(system, folder, without_secrets(out), overwrite, lazy)
        study = _open(stack, selection, data, passthrough, options)
        known = list(study.source.fields)
        for name, column in derived.items():
            study.add(name, replace(column, source=match(column.source, known)))
        target = [
            name for name in study.candidates if name.strip().casefold() == str(selection.target).strip().casefold()
        ]
        stored = [
            name if name in derived else match(name, known)
            for name in [*selection.selected, *passthrough, *options.keep]
        ]
        names = list(dict.fromkeys([*stored[: len(selection.selected)], *target, *stored]))
        draft = f"{folder}/_temporary-{uuid.uuid4().hex}"
        system.makedirs(draft, exist_ok=True)
        try:
            files = write_columns(study, names, target, system, draft)
            for path in earlier:
                system.rm_file(path)
            for file in files:
                system.mv(f"{draft}/{file}", f"{folder}/{file}")
            system.pipe_file(f"{folder}/_SUCCESS", b"")
        finally:
            with contextlib.suppress(OSError):
                system.rm(draft, recursive=True)
        return study.n_rows, names
