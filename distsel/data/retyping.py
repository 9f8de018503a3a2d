"""Columns whose stored type misleads: amounts kept as text, and whole numbers kept as wide decimals.

A few rows clear most columns of suspicion. The others are judged on every row.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ..options import Options
from .schema import TEXT, Field, field_of, is_wide_whole
from .sources.base import Mapper, Opened, Piece, Source
from .text import decisions
from .text.cells import READERS, Rule, Seen, matches, typed_cells
from .text.parsers import parsed

FIRST_ROWS = 2048
BATCH_ROWS = 1 << 16
NUMBER_LIKE = r"[^\d]{0,4}\d[\d.,' ]*([eE][-+]?\d+)?[^\d]{0,6}"
SHORTEST_CODE = 5  # digits; shorter numbers of one length are as often scores or years
LONG_DIGITS = 12  # whole numbers that start below this are trusted to stay within 64 bits


@dataclass(frozen=True)
class Evidence:
    """What a run of a column's values shows."""

    seen: Seen
    has_missing_word: bool  # one that the user named
    low: int | None  # of whole numbers that are written as digits alone
    high: int | None


def _distinct(table: pa.Table, name: str) -> pa.Array:
    return table[name].cast(TEXT).drop_null().unique() if name in table.column_names else pa.array([], TEXT)


def _suspects(pieces: Sequence[Piece], fields: Mapping[str, Field]) -> list[str]:
    """The columns that the first rows of these pieces do not clear. One that has not varied yet says nothing."""
    heads = [next(piece.stream(list(fields), FIRST_ROWS, Opened()), pa.table({})) for piece in pieces]
    suspects = []
    for name, field in fields.items():
        values = pa.concat_arrays([_distinct(head, name) for head in heads]).unique()
        telling = matches(values, NUMBER_LIKE if field.is_text else rf"-?\d{{{LONG_DIGITS},}}")
        if len(values) < 2 or pc.sum(telling).as_py() >= (len(values) / 3 if field.is_text else 1):
            suspects.append(name)
    return suspects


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


def _examine(piece: Piece, rules: Mapping[str, Rule]) -> list[tuple[str, Evidence]]:
    opened = Opened()
    return [
        (name, _evidence(table[name], rule))
        for name, rule in rules.items()
        for table in piece.stream([name], BATCH_ROWS, opened)
        if name in table.column_names
    ]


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


def survey_types(source: Source, names: Iterable[str], options: Options, mapper: Mapper) -> dict[str, str]:
    """For those of the named columns that need another type: the decimal mark of text, and the type of a decimal.

    All the text that is in doubt is one error.
    """
    fields = {name: source.fields[name] for name in names if name not in options.categorical}
    fields = {
        name: field
        for name, field in fields.items()
        if is_wide_whole(field.stored) or (field.is_text and not field.settled and name not in options.key_columns)
    }
    if not fields:
        return {}
    places = sorted({0, len(source.pieces) // 2, len(source.pieces) - 1})
    spread = [source.pieces[place].projected(fields) for place in places]
    [suspects] = mapper("Surveying types", partial(_suspects, fields=fields), [spread])
    rules = {name: Rule(decimal=".", missing=options.missing_words(name)) for name in suspects}
    pieces = [piece.projected(rules) for piece in source.pieces] if rules else []
    runs = defaultdict(list)
    for found in mapper("Surveying types", partial(_examine, rules=rules), pieces):
        for name, evidence in found:
            runs[name].append(evidence)
    texts = {name: [run.seen for run in runs[name]] for name in runs if fields[name].is_text}
    decisions.refuse_doubts({name: seen for name, seen in texts.items() if decisions.kind_of(seen) != "date"}, rules)
    decided = {name: _amounts(runs[name], rules[name]) for name in texts}
    decided |= {name: _whole_numbers(runs[name]) for name, field in fields.items() if not field.is_text}
    return {name: each for name, each in decided.items() if each}


def with_rules(source: Source, rules: Mapping[str, Rule]) -> Source:
    """With the columns that it stores as text read as numbers, dates or booleans, where a rule says so."""
    texts = {name for name, field in source.fields.items() if field.is_text}
    fields = {name: parsed(name, rule) for name, rule in rules.items() if name in texts and rule.kind in READERS}
    return replace(source, fields=source.fields | fields)


def with_types(source: Source, surveyed: Mapping[str, str], options: Options) -> Source:
    """With the types that `survey_types` found, here or in the data that this is to validate."""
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
