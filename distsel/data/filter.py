"""The `where` keyword: which rows to use."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DistselError, require, unknown
from .convert import is_number, to_column, typed
from .schema import Field, conform, field_of

EQUALITIES = {"==": "equal", "=": "equal", "!=": "not_equal"}
ORDERS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
COMPARISONS = EQUALITIES | ORDERS
MEMBERSHIPS = ("in", "not in")
MOST_BOUNDED = 100  # values of a list, each of which is compared with every row group's bounds
FLOATS = field_of(pa.float64())
TIMES = field_of(pa.timestamp("us"))


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    value: Any

    @property
    def values(self) -> tuple[Any, ...]:
        return self.value if self.operator in MEMBERSHIPS else (self.value,)

    def _operand(self, value: Any, field: Field) -> pa.Scalar:
        scalar = typed(value, field)
        if scalar is None and field.kind in ("numeric", "datetime"):  # as 2.5 is to integers, or noon to days
            scalar = typed(value, FLOATS if field.kind == "numeric" else TIMES)
        if scalar is None or (is_number(value) and not self._takes(value, field)):
            kind = "text, in quotes" if field.is_text else f"a value of its type, {field.type}"
            raise DistselError(f"where compares {self.column!r} with {value!r}; give {kind}.")
        return scalar

    def _takes(self, number: Any, field: Field) -> bool:
        """Arrow would turn any number into text, true or a time, none of which keeps its order."""
        if field.is_text:
            return self.operator not in ORDERS
        if field.kind == "boolean":
            return number in (0, 1)
        return not pa.types.is_temporal(field.type)

    def _refuse_padded(self, texts: pa.ChunkedArray) -> None:
        whole = [str(value) for value in self.values if isinstance(value, numbers.Integral) and is_number(value)]
        padded = texts.filter(pc.match_substring_regex(texts, f"^0+(?:{'|'.join(whole)})$")) if whole else []
        if len(padded):
            raise DistselError(
                f"where compares {self.column!r} with a number, but it is text such as {padded[0].as_py()!r}; "
                "give the value as it is written there, in quotes."
            )

    def holds(self, array: pa.ChunkedArray, field: Field, codes: np.ndarray | None) -> np.ndarray:
        """A missing value meets no condition but "not in", as a null does in pyarrow's filters."""
        if pa.types.is_null(field.type):
            return np.full(len(array), self.operator == "not in")
        present = True if codes is None else to_column(array, field, codes).valid
        field = FLOATS if field.numerals else field
        array = array.cast(field.type)
        operands = [self._operand(value, field) for value in self.values]
        if field.is_text:
            self._refuse_padded(array)
        if pa.types.is_floating(field.type):
            array = pc.if_else(pc.is_nan(array), None, array)
        if self.operator in COMPARISONS:
            result = pc.call_function(COMPARISONS[self.operator], [array, *operands])
        else:
            result = pc.is_in(array, pa.array([one for one in operands if one.type == field.type], field.type))
        return (result.fill_null(False).to_numpy() & present) ^ (self.operator == "not in")

    def may_hold(self, lows: pa.ChunkedArray, highs: pa.ChunkedArray, field: Field) -> np.ndarray:
        """For runs of rows with these least and greatest values, which are null where they are not known."""

        def reaches(operator: str, value: Any) -> np.ndarray:
            bounds = lows if operator.startswith("<") else highs
            return (
                replace(self, operator=operator, value=value).holds(bounds, field, None) | bounds.is_null().to_numpy()
            )

        is_ordered = not field.is_text or all(isinstance(value, str) for value in self.values)
        if not is_ordered or self.operator in ("!=", "not in"):
            return np.ones(len(lows), bool)
        if self.operator in ORDERS:
            return reaches(self.operator, self.value)
        if len(self.values) > MOST_BOUNDED:
            return np.ones(len(lows), bool)
        return np.any(
            [np.zeros(len(lows), bool), *(reaches("<=", each) & reaches(">=", each) for each in self.values)], axis=0
        )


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

    def within_files(self, partitions: Collection[str]) -> Where:
        """What is left to test in a file that its partitions' values have let through."""
        left = tuple(
            tuple(each for each in conditions if each.column not in partitions) for conditions in self.alternatives
        )
        return Where(left) if len(left) == 1 or not any(left) else self

    def mask(
        self,
        arrays: Mapping[str, pa.ChunkedArray],
        fields: Mapping[str, Field],
        codes: Mapping[str, np.ndarray],
        n_rows: int,
    ) -> np.ndarray:
        """The rows that can match. A condition on a column that is not among `arrays` rules nothing out."""
        matches = np.zeros(n_rows, bool)
        for alternative in self.alternatives:
            tests = [
                each.holds(arrays[each.column], fields[each.column], codes.get(each.column))
                for each in alternative
                if each.column in arrays
            ]
            matches |= np.all(tests, axis=0)
        return matches

    def may_match(self, bounds: Mapping[str, pa.Array], fields: Mapping[str, Field]) -> np.ndarray:
        """By row group. A column's `bounds` are each row group's least value, and then each one's greatest."""
        n_groups = len(next(iter(bounds.values()))) // 2
        # Text that is read as numbers or times is not stored in their order.
        usable = {
            name: conform(pa.chunked_array([own]), fields[name])
            for name, own in bounds.items()
            if not (fields[name].parser or fields[name].numerals) and fields[name].is_text == field_of(own.type).is_text
        }
        matches = np.zeros(n_groups, bool)
        for alternative in self.alternatives:
            tests = [
                each.may_hold(usable[each.column][:n_groups], usable[each.column][n_groups:], fields[each.column])
                for each in alternative
                if each.column in usable
            ]
            matches |= np.all(tests, axis=0)
        return matches
