"""Checks the names that a user gave against the data, and says which columns are candidates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from ..errors import few, require
from ..options import Options
from ..stats.column import NUMBERS
from .convert import missing_codes
from .filter import Where
from .reading import Catalog
from .schema import Field, as_levels, unify
from .sources.base import Source
from .text.parsers import as_time


def candidates_of(source: Source, options: Options) -> list[str]:
    """The candidates, in the input's order."""
    require(source.pieces, f"There are no rows in {source.name}; pass data that has some.")
    left_out = {*options.exclude, *options.roles.values()}
    clash = [name for name in options.keep if name in left_out]
    require(not clash, f"Cannot keep {few(clash)}: excluded columns, the target and fold columns are not candidates.")
    offered = set(source.fields) - set(source.index_columns) if options.columns is None else set(options.columns)
    chosen = offered.union(options.keep) - left_out
    require(chosen, "No candidate columns are left; check columns and exclude.")
    return [name for name in source.fields if name in chosen]


def _check_roles(fields: Mapping[str, Field], options: Options) -> None:
    for role, name in [*options.roles.items(), *(("where", name) for name in Where.parse(options.where).columns)]:
        field = fields[name]
        require(role != "weights" or field.kind in NUMBERS, f"The weights column {name!r} is not numbers; convert it.")
        unfit = field.kind == "unsupported" or (role, field.kind) == ("target", "datetime")
        require(
            not unfit,
            f"The {role} column {name!r} cannot be of type {field.type}; "
            f"convert it to {'dates or numbers' if role == 'time' else 'numbers or text'}.",
        )


def _with_validation(source: Source, validation: Source, used: list[str]) -> dict[str, Field]:
    absent = [name for name in used if name not in validation.fields]
    require(not absent, f"The validation data lacks {few(absent)}; add or exclude them.")
    require(validation.pieces, "There are no rows in the validation data; check its path.")
    sides = (("the data", source), ("the validation data", validation))
    both = unify((label, pa.schema([(name, side.fields[name].type) for name in used])) for label, side in sides)
    return source.fields | {
        name: replace(
            source.fields[name],
            type=field.type,
            kind=field.kind if pa.types.is_null(source.fields[name].type) else source.fields[name].kind,
            parser=source.fields[name].parser or validation.fields[name].parser,
        )
        for name, field in both.items()
    }


def catalog_of(source: Source, validation: Source | None, candidates: list[str], options: Options) -> Catalog:
    where = Where.parse(options.where)
    fields = dict(source.fields)
    if validation:
        roles = [options.target, options.weights, options.queries]
        fields = _with_validation(source, validation, list({*candidates, *where.columns, *filter(None, roles)}))
    for name in [*options.roles.values(), *where.columns]:
        if fields[name].kind == "unsupported":
            fields[name] = as_levels(fields[name])
    for name in options.categorical:
        field = as_levels(fields[name])
        require(field.kind != "unsupported", f"Column {name!r} is {field.type}, which cannot be a category.")
        fields[name] = replace(field, kind="categorical")
    if options.time is not None and fields[options.time].is_text:
        fields[options.time] = as_time(options.time, fields[options.time], options.missing_words(options.time))
    _check_roles(fields, options)
    codes = {
        name: missing_codes(values, field) for name, field in fields.items() if (values := options.missing_in(name))
    }
    widths = {**(validation.widths if validation else {}), **source.widths}
    codes_held = {name: values for name, values in codes.items() if values is not None}
    return Catalog(fields, where, codes_held, unread=source.unread, weights=options.weights, widths=widths)
