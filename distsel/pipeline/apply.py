"""Writes a selection's columns from a dataset of any size."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..data.access import Readers
from ..data.failures import writing
from ..data.inputs import Inputs
from ..data.naming import match
from ..data.places import Place, as_location
from ..engine.dataset import Dataset
from ..engine.opening import open_dataset
from ..engine.write import write_columns
from ..errors import UnknownNameError
from ..options import Options
from ..results.dataset import SUCCESS, DatasetFolder
from ..results.publishing import publish
from ..results.record import Record


def _open(stack: contextlib.ExitStack, selection: Record, data: Any, more: Sequence[str], options: Options) -> Dataset:
    """Open the columns to write, with text typed as it was when selecting."""
    derived, saved = selection.derived, selection.facts["options"]
    needed = [*(derived[name].source if name in derived else name for name in selection.selected), *more]
    missing = saved["missing"]
    options = replace(
        options,
        target=None,
        weights=None,
        exclude=(),
        feature_groups=None,
        csv=options.csv or saved["csv"],
        categorical=options.categorical or [name for name in saved["categorical"] if name in needed],
        missing=options.missing
        or ({name: missing[name] for name in needed if name in missing} if isinstance(missing, dict) else missing),
    )
    try:
        return stack.enter_context(
            open_dataset(
                data, replace(options, columns=[*needed, *filter(None, [selection.target])]), known=selection.rules
            )
        )
    except UnknownNameError as error:  # data to predict on has no target
        if error.name != selection.target or error.name in needed:
            raise
    return stack.enter_context(open_dataset(data, replace(options, columns=needed), known=selection.rules))


def write_selected(
    selection: Record, data: Any, out: str, passthrough: Sequence[str], overwrite: bool, options: Options
) -> tuple[int, list[str]]:
    derived = {name: column for name, column in selection.derived.items() if name in selection.selected}
    inputs = Inputs.of([data, options.validation], options.storage_options)
    with contextlib.ExitStack() as stack, writing(as_location(out, "out"), storage_options=options.storage_options):
        output = DatasetFolder(Place.of(out, options.storage_options), inputs, overwrite)
        output.check()
        dataset = _open(stack, selection, data, passthrough, options)
        known = list(dataset.source.fields)
        dataset = dataset.with_columns(
            {name: replace(column, source=match(column.source, known)) for name, column in derived.items()}
        )
        target = [
            name for name in dataset.candidates if name.strip().casefold() == str(selection.target).strip().casefold()
        ]
        stored = [
            name if name in derived else match(name, known)
            for name in [*selection.selected, *passthrough, *options.keep]
        ]
        names = list(dict.fromkeys([*stored[: len(selection.selected)], *target, *stored]))

        def write(draft: Place) -> list[str]:
            parts = write_columns(dataset, names, names[len(selection.selected) :], draft, Readers.of_files(inputs))
            (draft / SUCCESS).write(b"")
            return [*parts, SUCCESS]

        publish(output, write, Readers.of_rows(inputs, output.folder.path))
        return dataset.n_rows, names
