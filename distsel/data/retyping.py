"""Columns whose stored type misleads: amounts kept as text, and whole numbers kept as wide decimals.

A few rows clear most columns of suspicion. The others are judged on every row.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from ..options import Options
from ..stats.sampling import key_of
from ..stats.serialising import Serialisable
from .schema import TEXT, Field, field_of, is_wide_whole
from .sources.base import Piece, Source
from .sources.opened import Opened
from .text import decisions
from .text.cells import READERS, Rule, Seen, matches, typed_cells
from .text.parsers import parsed

FIRST_ROWS = 2048
BATCH_ROWS = 1 << 16
COLUMNS_AT_ONCE = 8
NUMBER_LIKE = r"[^\d]{0,4}\d[\d.,' ]*([eE][-+]?\d+)?[^\d]{0,6}"
SHORTEST_CODE = 5  # digits; shorter numbers of one length are as often scores or years
LONG_DIGITS = 12  # whole numbers that start below this are trusted to stay within 64 bits


@dataclass(frozen=True)
class Head(Serialisable):
    """What a column's first rows show."""

    n_distinct: int
    n_telling: int  # that look like amounts, or are long
    first_keys: list[int]  # hashes of up to two of them


@dataclass(frozen=True)
class Evidence(Serialisable):
    """What a run of a column's values shows."""

    seen: Seen
    has_missing_word: bool  # one that the user named
    low: int | None  # of whole numbers that are written as digits alone
    high: int | None


def _distinct(table: pa.Table, name: str) -> pa.Array:
    return table[name].cast(TEXT).drop_null().unique() if name in table.column_names else pa.array([], TEXT)


def first_values(pieces: Sequence[Piece], fields: Mapping[str, Field]) -> dict[str, Head]:
    table = next(pieces[0].stream(list(fields), FIRST_ROWS, Opened()), pa.table({}))
    heads = {}
    for name, field in fields.items():
        values = _distinct(table, name)
        telling = matches(values, NUMBER_LIKE if field.is_text else rf"-?\d{{{LONG_DIGITS},}}")
        heads[name] = Head(
            len(values), pc.sum(telling).as_py() or 0, [int(key_of(each)) for each in values[:2].to_pylist()]
        )
    return heads


def is_suspect(field: Field, heads: Sequence[Head]) -> bool:
    """A column that has not varied yet says nothing, and so is not cleared."""
    if len({key for head in heads for key in head.first_keys}) < 2:
        return True
    n_telling = sum(head.n_telling for head in heads)
    return n_telling >= (sum(head.n_distinct for head in heads) / 3 if field.is_text else 1)


def _evidence(cells: pa.ChunkedArray, rule: Rule) -> Evidence:
    texts = cells.cast(TEXT)
    values, seen = typed_cells(texts, rule)
    seen = replace(seen, n_measures=pc.count_distinct(values).as_py()) if seen.kind == "number" else seen
    has_missing_word = pc.any(pc.is_in(texts, pa.array(rule.missing, TEXT))).as_py()
    written = texts.filter(values.is_valid())
    if not pc.all(matches(written, r"-?\d{1,76}")).as_py():
        return Evidence(seen, has_missing_word, None, None)
    extremes = pc.min_max(written.cast(pa.decimal256(76, 0))).as_py()
    return Evidence(seen, has_missing_word, int(extremes["min"]), int(extremes["max"]))


def examine(pieces: Sequence[Piece], rules: Mapping[str, Rule]) -> dict[str, list[Evidence]]:
    opened, names = Opened(), list(rules)
    found: dict[str, list[Evidence]] = {name: [] for name in names}
    for piece, start in itertools.product(pieces, range(0, len(names), COLUMNS_AT_ONCE)):
        for table in piece.stream(names[start : start + COLUMNS_AT_ONCE], BATCH_ROWS, opened):
            for name in table.column_names:
                found[name].append(_evidence(table[name], rules[name]))
    return found


def _span(runs: Sequence[Evidence]) -> range | None:
    """From the least whole number to the greatest; None if any value is something else."""
    filled = [run for run in runs if run.seen.kind not in ("empty", "dashes")]
    ends = [end for run in filled for end in (run.low, run.high) if end is not None]
    return range(min(ends), max(ends) + 1) if filled and len(ends) == 2 * len(filled) else None


def _are_codes(span: range, n_distinct: int) -> bool:
    """Keys and postcodes have one length, and labels count up from the start."""
    one_length = len(str(span.start)) == len(str(span.stop - 1)) >= SHORTEST_CODE
    return one_length or (span.start in (0, 1) and span.stop <= 2 * n_distinct)


def _whole_numbers(runs: Sequence[Evidence]) -> str:
    span = _span(runs) or range(1)
    if span.start >= -(2**63) and span.stop <= 2**63:
        return "int64"
    if span.start >= 0 and span.stop <= 2**64:
        return "uint64"
    return "large_string" if _are_codes(span, 0) else "float64"


def _amounts(runs: Sequence[Evidence], rule: Rule) -> str | None:
    """The decimal mark, if the text stands for amounts."""
    seen = [run.seen for run in runs]
    if decisions.kind_of(seen) != "number":
        return None
    span = _span(runs)
    are_levels = not decisions.are_measures(seen) or (span and _are_codes(span, sum(run.n_measures for run in seen)))
    if are_levels and not any(
        run.has_missing_word for run in runs
    ):  # a word that the user calls missing explains the text
        return None
    return decisions.settled(seen, rule).decimal


def doubtful_fields(source: Source, names: Iterable[str], options: Options) -> dict[str, Field]:
    fields = {name: source.fields[name] for name in names if name not in options.categorical}
    return {
        name: field
        for name, field in fields.items()
        if is_wide_whole(field.stored) or (field.is_text and not field.settled and name not in options.key_columns)
    }


def decide_types(
    fields: Mapping[str, Field], runs: Mapping[str, Sequence[Evidence]], rules: Mapping[str, Rule]
) -> dict[str, str]:
    """For the columns that need another type: the decimal mark of text, and the type of a decimal.

    All the text that is in doubt is one error.
    """
    texts = {name: [run.seen for run in runs[name]] for name in runs if fields[name].is_text and runs[name]}
    decisions.refuse_doubts({name: seen for name, seen in texts.items() if decisions.kind_of(seen) != "date"}, rules)
    decided = {name: _amounts(runs[name], rules[name]) for name in texts}
    decided |= {name: _whole_numbers(runs.get(name, [])) for name, field in fields.items() if not field.is_text}
    return {name: each for name, each in decided.items() if each}


def with_rules(source: Source, rules: Mapping[str, Rule]) -> Source:
    """With the columns that it stores as text read as numbers, dates or booleans, where a rule says so."""
    texts = {name for name, field in source.fields.items() if field.is_text}
    fields = {name: parsed(name, rule) for name, rule in rules.items() if name in texts and rule.kind in READERS}
    return replace(source, fields=source.fields | fields)


def with_types(source: Source, surveyed: Mapping[str, str], options: Options) -> Source:
    """With the types that `decide_types` found, here or in the data that this is to validate."""
    marks = {name: mark for name, mark in surveyed.items() if mark in ".,"}
    whole = {
        name: replace(field_of(pa.type_for_alias(surveyed[name])), stored=field.stored)
        for name, field in source.fields.items()
        if name in surveyed and name not in marks and is_wide_whole(field.stored)
    }
    source = replace(source, fields=source.fields | whole)
    if not marks:
        return source
    assumed = {"decimal": min(marks.values()), "types": dict.fromkeys(marks, "number"), "date_formats": {}}
    rules = {name: Rule("number", mark, missing=options.missing_words(name)) for name, mark in marks.items()}
    return with_rules(replace(source, assumed=source.assumed or assumed), rules)
