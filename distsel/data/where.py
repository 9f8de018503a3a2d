"""The `where` keyword: which rows to use."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DistselError, require, unknown
from .convert import typed
from .kinds import Field

COMPARISONS = {
    "==": "equal",
    "=": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
MEMBERSHIPS = ("in", "not in")


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    value: Any

    def _operand(self, value: Any, field: Field) -> pa.Scalar:
        scalar = typed(value, field)
        if scalar is None and field.kind == "numeric":
            scalar = typed(value, Field("numeric", pa.float64()))
        if scalar is None and field.kind == "datetime":
            scalar = typed(value, Field("datetime", pa.timestamp("us")))
        if scalar is None:
            raise DistselError(
                f"where compares {self.column!r} with {value!r}; give a value of its type, {field.type}."
            )
        return scalar

    def holds(self, array: pa.ChunkedArray, field: Field) -> np.ndarray:
        if pa.types.is_null(field.type):
            return np.full(len(array), self.operator == "not in")
        array = array.cast(field.type)
        if self.operator in COMPARISONS:
            result = pc.call_function(COMPARISONS[self.operator], [array, self._operand(self.value, field)])
        else:
            operands = [self._operand(value, field) for value in self.value]
            result = pc.is_in(array, pa.array([one for one in operands if one.type == field.type], field.type))
        return result.fill_null(False).to_numpy() ^ (self.operator == "not in")


def _condition(given: Any) -> Condition:
    require(
        isinstance(given, Sequence) and not isinstance(given, str) and len(given) == 3,
        f"where takes a list of conditions such as [('day', '>=', '2026-10-01')], not {given!r}.",
    )
    column, operator, value = given
    if operator not in (*COMPARISONS, *MEMBERSHIPS):
        raise unknown("operator", operator, [*COMPARISONS, *MEMBERSHIPS])
    listed = isinstance(value, Collection) and not isinstance(value, str)
    require(listed == (operator in MEMBERSHIPS), f"In where, {operator!r} takes {'one value' if listed else 'a list'}.")
    return Condition(str(column), operator, tuple(value) if listed else value)


@dataclass(frozen=True)
class Where:
    """A row is used if it meets every condition of any one alternative."""

    alternatives: tuple[tuple[Condition, ...], ...] = ((),)

    @staticmethod
    def parse(filters: Sequence[Any] | None) -> Where:
        if not filters:
            return Where()
        first = filters[0] if isinstance(filters, Sequence) else None
        nested = isinstance(first, list | tuple) and first and isinstance(first[0], list | tuple)
        if not isinstance(first, list | tuple):
            filters = [filters]
        return Where(tuple(tuple(map(_condition, alternative)) for alternative in (filters if nested else [filters])))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(each.column for alternative in self.alternatives for each in alternative))

    def mask(self, arrays: Mapping[str, pa.ChunkedArray], fields: Mapping[str, Field], n_rows: int) -> np.ndarray:
        """The rows that can match. A condition on a column that is not among `arrays` rules nothing out."""
        matches = np.zeros(n_rows, bool)
        for alternative in self.alternatives:
            tests = (
                each.holds(arrays[each.column], fields[each.column]) for each in alternative if each.column in arrays
            )
            matches |= np.all(list(tests), axis=0)
        return matches
