"""Conditions as they are typed after --where."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Sequence
from typing import Any

from ..errors import require

QUOTED = r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`]*`)(?!\w)"""
# A symbol wins over a word, so that a column can be called "time in days".
CONDITIONS = [
    re.compile(rf"\s*({QUOTED}|.+?)\s*({operators})\s*([^=<>\s].*?)\s*", re.DOTALL | re.IGNORECASE)
    for operators in ("==|!=|<=|>=|=|<|>", r"\snot\s+in\b|\sin\b")
]
MORE_THAN_A_VALUE = re.compile(r"[=<>&|,]|\s(and|or)\s", re.IGNORECASE)
ORDERS = ("<", "<=", ">", ">=")

Condition = tuple[str, str, Any]


def _masked(text: str) -> str:
    """The text, with nothing inside its quotes that could be taken for syntax."""
    return re.sub(QUOTED, lambda quoted: quoted[0][0] + "_" * (len(quoted[0]) - 2) + quoted[0][0], text)


def _split(text: str, separator: str) -> list[str]:
    cuts = [found.span() for found in re.finditer(separator, _masked(text), re.IGNORECASE)]
    starts = [0, *(stop for _, stop in cuts)]
    stops = [*(start for start, _ in cuts), len(text)]
    return [text[start:stop] for start, stop in zip(starts, stops)]


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(QUOTED, text) else text


def _value(text: str, operator: str) -> Any:
    """A number only where that loses nothing: the codes 007 and 250.10 equal only themselves."""
    if re.fullmatch(r"0|-?[1-9]\d*", text):
        return int(text)
    if operator in ORDERS:
        with contextlib.suppress(ValueError):
            return float(text)
    return _unquoted(text)


def _condition(text: str) -> Condition | None:
    match = next(filter(None, (form.fullmatch(_masked(text)) for form in CONDITIONS)), None)
    if match is None:
        return None
    column, operator, value = (text[slice(*match.span(group))].strip() for group in (1, 2, 3))
    operator = " ".join(operator.lower().split())
    listed = operator.endswith("in")
    if listed and value[0] + value[-1] in ("[]", "()"):
        value = value[1:-1]
    texts = [each.strip() for each in _split(value, ",") if each.strip()] if listed else [value]
    # An equality that is misread matches no row, which is an error. Any other would match the wrong ones.
    if operator not in ("=", "==") and any(MORE_THAN_A_VALUE.search(_masked(each)) for each in texts):
        return None
    values = [_value(each, operator) for each in texts]
    return _unquoted(column), operator, values if listed else values[0]


def _alternatives(text: str) -> list[list[Condition]]:
    parts = [_split(alternative, r"\s+and\s+") for alternative in _split(text, r"\s+or\s+")]
    if not all(_condition(part) for alternative in parts for part in alternative):
        parts = [[text]]  # as in: country == Trinidad and Tobago
        is_one = len(re.findall("[=<>]+", _masked(text))) == 1
        require(
            is_one and _condition(text),
            f"Cannot read --where {text!r}; write it like 'day >= 2026-10-01 and region in north,south or age < 30', "
            "with no parentheses, and with quotes around a value that holds and, or, a comma or a symbol.",
        )
    return [list(filter(None, map(_condition, alternative))) for alternative in parts]


def conditions_in(texts: Sequence[str]) -> list[Any]:
    """As pyarrow's filters. "and" binds before "or", and a row must meet every text."""
    alternatives = [list(itertools.chain(*each)) for each in itertools.product(*map(_alternatives, texts))]
    return alternatives if len(alternatives) > 1 else alternatives[0]
