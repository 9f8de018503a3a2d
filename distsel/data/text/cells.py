"""From a run of one column's cells, as text, to typed values, with what a decision on the whole column needs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from ...stats.serialising import Serialisable

SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!"]
MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N", *SPREADSHEET_ERRORS]
# Among words these are words, but among numbers, dates and booleans they are gaps. The last two are MySQL's.
PLACEHOLDER = r"(?i:none|na|n\.a\.|n/a|nan|null|missing)|--?|[–—?.]|0000-00-00( 00:00:00)?"
GAP = re.compile("|".join([*map(re.escape, MISSING), PLACEHOLDER]))
BOOLEANS = [("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t")]
TASTE = 16  # cells tried first, because a cast that fails on many is slow
WORDS_KEPT = 50
COUNTRY = "[A-Z]{2}"
DIGITS_LOST = r"0\d+|0[xX].*|[-+]?\d{16,}"  # a number would lose its zeros, and a float its last digits
THOUSANDS = {".": "[, ']", ",": "[. ']"}  # by decimal mark
NUMBER = {
    mark: rf"[-+]?((([1-9]\d{{0,2}}({gap}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
    for mark, gap in THOUSANDS.items()
}
QUALIFIED = r"[<>≤≥~]=? ?[-\d.,]+|-?[\d,]*\d\.\d+ ?[^\d.]{1,6}|[A-Z]{3} -?[\d,]+\.\d\d"  # <0.25, 1.5 kg, USD 3.50
ALPHANUMERIC = r"\pL.*\d.*|\d+\p{Lu}+"  # V57 and 85123A
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d"]
DAYS += ["%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%b %d, %Y"]
DIRECTIVES = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[A-Za-z]+", ".": r"\."}
SHAPES = {day: re.sub(r"%.|\.", lambda part: DIRECTIVES[part[0]], day) + r"([ T]\d.*)?" for day in ["%Y-%m-%d", *DAYS]}


@dataclass(frozen=True)
class Rule:
    """What is settled for a column, or guessed until every cell has been seen."""

    kind: str | None = None  # number, boolean, date, text, or code: text, unless all are plain whole numbers
    decimal: str | None = None
    day_first: bool | None = None
    na_is_level: bool = False
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Seen(Serialisable):
    kind: str  # empty, dashes (gaps unless the column is text), number, boolean, date or text
    readings: tuple[str, ...] = ()  # the decimal marks or date formats that fit, the one used first; none if it is moot
    example: str = ""
    spelling: tuple[str, ...] = ()  # of false and true
    has_na: bool = False
    only_countries: bool = False
    has_key: bool = False  # a whole number that a float would change
    n_cells: int = 0
    n_measures: int = 0  # distinct numbers and dates
    n_words: int = 0  # distinct other values
    n_alphanumeric: int = 0  # of those
    strays: tuple[str, ...] = ()  # a few of the values that stop it being numbers or dates


def matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def _count(mask: pa.Array) -> int:
    return pc.sum(mask).as_py() or 0


def _all(mask: pa.Array) -> bool:
    return pc.all(mask).as_py() is not False


def _cast(values: pa.Array, *candidates: pa.DataType) -> pa.Array | None:
    for candidate in candidates:
        with contextlib.suppress(pa.ArrowInvalid):
            values[:TASTE].cast(candidate)
            return values.cast(candidate)
    return None


def _plain_numbers(values: pa.Array, rule: Rule) -> tuple[pa.Array, Seen] | None:
    """Digits with at most a point, and nulls for gaps."""
    numbers = _cast(values, pa.int64(), *[pa.float64()] * (rule.kind != "code"))
    if numbers is None:
        return None
    whole = pa.types.is_integer(numbers.type)
    if not whole and _count(pc.is_nan(numbers)):  # the others may be whole
        return _plain_numbers(pc.if_else(pc.is_nan(numbers), None, values), rule)
    large = pc.greater(pc.abs(numbers), 2**53)
    padded = pc.and_(pc.starts_with(values, "0"), pc.greater(pc.binary_length(values), 1)) if whole else large
    if _count(padded) and _count(matches(values.filter(padded), DIGITS_LOST)):
        return None
    seen = Seen("number", () if whole else (rule.decimal or ".",), has_key=whole and _count(large) > 0)
    return numbers, replace(seen, n_cells=len(values) - values.null_count, n_measures=len(pc.unique(numbers[:100])))


def bare(values: pa.Array) -> pa.Array:
    """Numbers without currency signs, percent signs, and the accountant's ways to write a minus."""
    for pattern, replacement in ((r" ?[$€£¥] ?| ?%$", ""), (r"^\((.+)\)$|^([^-]+)-$|^−(.+)", r"-\1\2\3"), (r"^\+", "")):
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _numbers(values: pa.Array, rule: Rule) -> tuple[pa.Array, Seen] | None:
    written = values if rule.kind == "code" else bare(values)
    marks = [mark for mark in ".," if _all(matches(written, NUMBER[mark]))]
    if not marks:
        return None
    marks = [rule.decimal] if rule.decimal in marks else marks
    digits = pc.replace_substring(pc.replace_substring_regex(written, THOUSANDS[marks[0]], ""), ",", ".")
    found = _plain_numbers(values if rule.kind == "code" else digits, replace(rule, decimal=marks[0]))
    marked = values.filter(pc.match_substring_regex(values, "[.,]"))
    if found and len(marked):
        return found[0], replace(found[1], readings=tuple(marks), example=marked[0].as_py())
    return found and (found[0], replace(found[1], readings=()))


def _dates(values: pa.Array, rule: Rule) -> tuple[pa.Array, Seen] | None:
    example = values.drop_null()[0].as_py()
    days = [day for day, shape in SHAPES.items() if re.fullmatch(shape, example)]
    if days == ["%Y-%m-%d"]:
        times = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
        dates = _cast(pc.replace_substring_regex(values, r" ?UTC$", "Z"), pa.date32(), *times)
        return None if dates is None else (dates, Seen("date"))
    fitting = {}
    for day in days[::-1] if rule.day_first is False else days:
        dates = pc.coalesce(*(pc.strptime(values, day + clock, "s", error_is_null=True) for clock in CLOCKS))
        if dates.null_count == values.null_count:
            fitting[day] = dates.cast(pa.timestamp("us") if _count(pc.match_substring(values, ":")) else pa.date32())
    return (next(iter(fitting.values())), Seen("date", tuple(fitting), example)) if fitting else None


def _booleans(values: pa.Array, _rule: Rule) -> tuple[pa.Array, Seen] | None:
    lower = pc.utf8_lower(values)
    for no, yes in BOOLEANS:
        if _all(matches(lower, f"{no}|{yes}")):
            written = tuple(min(values.filter(pc.equal(lower, word)).to_pylist(), default=word) for word in (no, yes))
            return pc.equal(lower, yes), Seen("boolean", spelling=written)
    return None


READERS: dict[str, Callable[[pa.Array, Rule], tuple[pa.Array, Seen] | None]]
READERS = {"boolean": _booleans, "date": _dates, "number": _numbers}


def _as_text(values: pa.Array) -> Seen:
    """`values` are distinct, and without gaps."""
    readable = matches(bare(values), "|".join([*NUMBER.values(), *SHAPES.values()]))
    words = values.filter(pc.invert(pc.or_(readable, matches(values, QUALIFIED))))
    strays = values.filter(pc.invert(readable))
    mixed = not len(strays) and not _count(matches(values, "|".join([DIGITS_LOST, *SHAPES.values()])))
    return Seen(
        "text",
        n_measures=len(values) - len(words),
        n_words=len(words),
        n_alphanumeric=_count(matches(words, ALPHANUMERIC)),
        strays=tuple((values.filter(pc.match_substring(values, ",")) if mixed else strays)[:WORDS_KEPT].to_pylist()),
    )


def typed_cells(cells: pa.ChunkedArray, rule: Rule) -> tuple[pa.Array, Seen]:
    """The values of the first kind that fits them all."""
    n_cells = len(cells) - cells.null_count
    # The common case needs no look at each distinct value: plain numbers, with gaps left empty.
    if n_cells and rule.kind != "text" and rule.decimal and not rule.missing:
        plain = cells if rule.decimal == "." else pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        if found := _plain_numbers(plain, rule):
            return found
    coded = cells.dictionary_encode().combine_chunks()
    values = pc.replace_substring_regex(coded.dictionary, r'^\s+"(.*)"\s*$', r"\1")
    values = pc.utf8_trim_whitespace(pc.replace_substring_regex(values, "[\u00a0\u202f]", " "))
    has_na = _count(pc.equal(values, "NA")) > 0
    gaps = [word for word in MISSING if word != "NA" or not rule.na_is_level]
    values = pc.if_else(pc.is_in(values, pa.array(gaps, values.type)), None, values)
    shared = {"has_na": has_na, "only_countries": _all(matches(values, COUNTRY)), "n_cells": n_cells}
    unfilled = pc.or_(matches(values, PLACEHOLDER), pc.is_in(values, pa.array(rule.missing, values.type)))
    filled = pc.if_else(unfilled, None, values)
    if values.null_count == len(values) or (filled.null_count == len(values) and rule.kind != "text"):
        return pa.nulls(len(cells)), Seen("empty" if values.null_count == len(values) else "dashes", **shared)
    for read in READERS.values() if rule.kind != "text" else ():
        if read(filled.drop_null()[:TASTE], rule) and (found := read(filled, rule)):
            return found[0].take(coded.indices), replace(found[1], n_measures=len(values), **shared)
    return values.take(coded.indices), replace(_as_text(filled.drop_null()), **shared)
