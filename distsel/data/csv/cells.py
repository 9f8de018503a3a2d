"""From a run of one column's cells, as text, to typed values, with what a decision on the whole column needs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

MISSING = [
    "",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "NULL",
    "null",
    "<NA>",
    "NaT",
    "\\N",
    "#N/A",
    "#DIV/0!",
    "#VALUE!",
    "#NUM!",
    "#REF!",
    "#NAME?",
]
# Among words these are words, but among numbers, dates and booleans they are gaps.
MISSING_UNLESS_TEXT = ["none", "na", "n.a.", "n/a", "nan", "null", "missing", "-", "--", "–", "—", "?", "."]
MISSING_UNLESS_TEXT += ["0000-00-00", "0000-00-00 00:00:00"]  # MySQL's
BOOLEANS = [("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t")]
TASTE = 16  # cells tried first, because a cast that fails on many is slow
CODE = "[A-Z]{2}"
IDENTIFIER = r"0\d+|[-+]?\d{19,}|0[xX].*"  # a number would lose its zeros, or its last digits
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
DATE_SHAPES = {
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%y", "%m/%d/%y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d\d?-[A-Za-z]+-\d{4}": ["%d-%b-%Y"],
    r"\d\d?-[A-Za-z]+-\d\d": ["%d-%b-%y"],
    r"\d\d? [A-Za-z]+ \d{4}": ["%d %b %Y"],
    r"[A-Za-z]+ \d\d?, \d{4}": ["%b %d, %Y"],
}
DATED = [rf"{shape}(?:[ T]\d.*)?" for shape in (r"\d{4}-\d\d-\d\d", *DATE_SHAPES)]


@dataclass(frozen=True)
class Rule:
    """What is settled for a column, or guessed until every cell has been seen."""

    decimal: str | None = None
    day_first: bool | None = None
    text: bool = False
    na_is_level: bool = False
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Seen:
    kind: str  # empty, dashes (gaps unless the column is text), number, boolean, date or text
    readings: tuple[str, ...] = ()  # the decimal marks or date formats that fit, the one used first; none if it is moot
    example: str = ""
    spelling: tuple[str | None, str | None] = (None, None)  # of false and true
    has_na: bool = False
    only_codes: bool = True
    n_numbers: int = 0  # cells, with dates
    n_words: int = 0
    distinct_numbers: int = 0
    words: tuple[str, ...] = ()  # a few of them


def _matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def _all(mask: pa.Array) -> bool:
    return pc.all(mask).as_py() is not False


def _without(values: pa.Array, gaps: pa.Array) -> pa.Array:
    return pc.if_else(gaps, None, values) if pc.any(gaps).as_py() else values


def _cast(values: pa.Array, *candidates: pa.DataType) -> pa.Array | None:
    for candidate in candidates:
        with contextlib.suppress(pa.ArrowInvalid):
            values[:TASTE].cast(candidate)
            return values.cast(candidate)
    return None


def _plain_numbers(values: pa.Array) -> pa.Array | None:
    numbers = _cast(values, pa.int64(), pa.float64())
    if numbers is None:
        return None
    if pa.types.is_integer(numbers.type):
        suspect = pc.and_(pc.starts_with(values, "0"), pc.greater(pc.binary_length(values), 1))
    else:
        suspect = pc.greater(pc.abs(numbers), 9e18)
    return None if pc.any(suspect).as_py() and pc.any(_matches(values.filter(suspect), IDENTIFIER)).as_py() else numbers


def _number_pattern(mark: str) -> str:
    separator = "[, ']" if mark == "." else "[. ']"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|\d+)"
    return rf"[-+]?(?:{whole}(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)"


def _bare(values: pa.Array) -> pa.Array:
    """Numbers without currency signs, percent signs, odd spaces, and the accountant's ways to write a minus."""
    for pattern, replacement in ((r" ?[$€£¥] ?| ?%$", ""), (r"^\((.+)\)$|^([^-]+)-$|^−(.+)", r"-\1\2\3"), (r"^\+", "")):
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _numbers(values: pa.Array, rule: Rule) -> tuple[pa.Array, tuple[str, ...]] | None:
    bare = _bare(values)
    marks = [mark for mark in rule.decimal or ".," if _all(_matches(bare, _number_pattern(mark)))]
    marks = marks or [mark for mark in ".," if _all(_matches(bare, _number_pattern(mark)))]
    if not marks:
        return None
    digits = pc.replace_substring_regex(bare, "[, ']" if marks[0] == "." else "[. ']", "")
    numbers = _plain_numbers(pc.replace_substring(digits, ",", "."))
    marked = pc.any(pc.match_substring_regex(bare, "[.,]")).as_py()
    return None if numbers is None else (numbers, tuple(marks) if marked else ())


def _dates(values: pa.Array, example: str, rule: Rule) -> tuple[pa.Array, tuple[str, ...]] | None:
    if re.match(r"\d{4}-\d\d-\d\d", example):
        values = pc.replace_substring_regex(values, r" ?UTC$", "Z")
        dates = _cast(
            values, pa.date32(), *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC"))
        )
        return None if dates is None else (dates, ())
    days = next((forms for shape, forms in DATE_SHAPES.items() if re.fullmatch(rf"{shape}( .*)?", example)), [])
    fitting = {}
    for day in days[::-1] if rule.day_first is False else days:
        times = pc.coalesce(*(pc.strptime(values, day + clock, "s", error_is_null=True) for clock in CLOCKS))
        if times.null_count == values.null_count:
            fitting[day] = times.cast(
                pa.timestamp("us") if ":" in example or pc.any(pc.match_substring(values, ":")).as_py() else pa.date32()
            )
    return (next(iter(fitting.values())), tuple(fitting)) if fitting else None


def _booleans(values: pa.Array) -> tuple[pa.Array, tuple[str | None, str | None]] | None:
    lower = pc.utf8_lower(values)
    for no, yes in BOOLEANS:
        if _all(pc.or_(pc.equal(lower, no), pc.equal(lower, yes))):
            written = [min(values.filter(pc.equal(lower, word)).to_pylist(), default=None) for word in (no, yes)]
            return pc.equal(lower, yes), (written[0], written[1])
    return None


def _typed_values(values: pa.Array, rule: Rule) -> tuple[pa.Array, Seen] | None:
    example = values.drop_null()[0].as_py()
    if booleans := _booleans(values):
        return booleans[0], Seen("boolean", spelling=booleans[1])
    if dates := _dates(values, example, rule):
        return dates[0], Seen("date", dates[1], example)
    if numbers := _numbers(values, rule):
        marked = values.filter(pc.match_substring_regex(values, "[.,]"))
        return numbers[0], Seen("number", numbers[1], marked[0].as_py() if len(marked) else example)
    return None


def _text_seen(values: pa.Array, candidates: pa.Array, indices: pa.Array, rule: Rule) -> Seen:
    is_number = _matches(candidates, "|".join([_number_pattern(rule.decimal or "."), *DATED]))
    by_cell = is_number.take(indices)
    return Seen(
        "text",
        only_codes=_all(_matches(values, CODE)),
        n_numbers=pc.sum(by_cell).as_py() or 0,
        n_words=pc.sum(pc.invert(by_cell)).as_py() or 0,
        distinct_numbers=pc.sum(is_number).as_py() or 0,
        words=tuple(candidates.filter(pc.invert(is_number))[:12].to_pylist()),
    )


def _quick_numbers(cells: pa.ChunkedArray, rule: Rule) -> tuple[pa.Array, Seen] | None:
    """The common case, with no look at each distinct value: plain numbers, with gaps left empty."""
    if rule.text or rule.missing or rule.decimal is None:
        return None
    if rule.decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    numbers = _plain_numbers(cells)
    if numbers is None:
        return None
    marks = (rule.decimal,) if pa.types.is_floating(numbers.type) else ()
    return numbers, Seen(
        "number",
        marks,
        only_codes=False,
        n_numbers=len(cells) - cells.null_count,
        distinct_numbers=len(pc.unique(numbers[:100])),
    )


def typed_cells(cells: pa.ChunkedArray, rule: Rule) -> tuple[pa.Array, Seen]:
    """`cells` has nulls where they were empty."""
    if cells.null_count == len(cells):
        return pa.nulls(len(cells)), Seen("empty")
    if quick := _quick_numbers(cells, rule):
        return quick
    coded = cells.dictionary_encode().combine_chunks()
    values = pc.replace_substring_regex(coded.dictionary, r'^\s+"(.*)"\s*$', r"\1")
    values = pc.utf8_trim_whitespace(pc.replace_substring_regex(values, "[\u00a0\u202f]", " "))
    gaps = [word for word in (*MISSING, *rule.missing) if word != "NA" or not rule.na_is_level or word in rule.missing]
    has_na = bool(pc.any(pc.equal(values, "NA")).as_py())
    values = _without(values, pc.is_in(values, pa.array(gaps)))
    candidates = _without(values, pc.is_in(pc.utf8_lower(values), pa.array(MISSING_UNLESS_TEXT)))
    if values.null_count == len(values) or (candidates.null_count == len(values) and not rule.text):
        return pa.nulls(len(cells)), Seen("empty" if values.null_count == len(values) else "dashes", has_na=has_na)
    if (
        not rule.text
        and _typed_values(candidates.drop_null()[:TASTE], rule)
        and (found := _typed_values(candidates, rule))
    ):
        typed, n_cells = found[0].take(coded.indices), len(cells) - cells.null_count
        seen = replace(found[1], has_na=has_na, only_codes=_all(_matches(values, CODE)))
        if seen.kind == "boolean":
            return typed, replace(seen, n_words=n_cells)
        return typed, replace(seen, n_numbers=n_cells, distinct_numbers=len(values))
    return values.take(coded.indices), replace(_text_seen(values, candidates, coded.indices, rule), has_na=has_na)


def are_codes(cells: Sequence[str]) -> bool:
    """Whether NA stands among two-letter capital codes, as Namibia does."""
    others = {cell.strip() for cell in cells}.difference(MISSING)
    return bool(others) and all(re.fullmatch(CODE, cell) for cell in others)
