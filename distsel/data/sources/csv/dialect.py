"""A CSV file's delimiter, quote and escape, which CleverCSV chooses from its first lines."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .options import CsvOptions

DELIMITERS = "\t;|,"  # in order of preference, since commas also stand in numbers and prose
SAMPLE_CELLS = 2000
LONGEST_CELL = 2**31 - 1


class Dialect(NamedTuple):
    delimiter: str
    quote: str
    escape: str
    aligned: bool = False  # any run of spaces is one delimiter

    def reader(self, lines: Iterable[str]) -> Any:
        csv.field_size_limit(LONGEST_CELL)
        return csv.reader(
            map(str.strip, lines) if self.aligned else lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=self.aligned,
        )


def sniff(lines: Sequence[str], options: CsvOptions) -> Dialect:
    """The dialect that gives the most regular rows and the most plausible cells. A tie goes to the usual one."""
    widest = max(line.count(delimiter) for line in lines for delimiter in DELIMITERS)
    sample = "".join(lines[: max(SAMPLE_CELLS // (widest + 1), 10)])
    delimiters = options.delimiter or [each for each in DELIMITERS if each in sample] or ","
    quotes = ['"', *[""] * ('"' in sample), *["'"] * any(f"{each}'" in sample for each in delimiters)]
    escapes = ["", *["\\"] * any(f"\\{each}" in sample for each in [*delimiters, "'", '"'])]
    quotes = quotes if options.quote is None else [options.quote]
    escapes = escapes if options.escape is None else [options.escape]
    candidates = list(itertools.starmap(Dialect, itertools.product(delimiters, quotes, escapes)))
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import consistency, dialect, field_size_limit  # slow to import, and most files need no choice

    field_size_limit(LONGEST_CELL)
    theirs = {each: dialect.SimpleDialect(*each[:3]) for each in candidates}
    scores = consistency.ConsistencyDetector().compute_consistency_scores(sample, list(theirs.values()))
    return max(candidates, key=lambda each: scores[theirs[each]].Q or 0)


def alternatives(dialect: Dialect, head: str, options: CsvOptions) -> list[Dialect]:
    """What the dialect may yet prove to be, as quotes and escapes can first appear far down a file."""
    escaped = dialect._replace(escape="\\" if options.escape is None and dialect.quote else dialect.escape)
    may_be_unquoted = options.quote is None and (dialect.quote not in head or dialect.delimiter in "\t|")
    unquoted = dialect._replace(quote="" if may_be_unquoted else dialect.quote)
    return [each for each in (escaped, unquoted) if each != dialect]
