"""What every statistic is computed from: a column's values, and which of them are present."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from .jit import kernel, order_key
from .memory import cached_property, joined
from .moments import Moments

Kind = Literal["numeric", "boolean", "categorical", "datetime", "unsupported"]
NUMBERS = ("numeric", "boolean")


class Column:
    """Values of one of four types: float32, float64, int64 or uint64. Text is held as 64-bit hashes.

    Where `valid` is false the value is missing, and its slot may hold anything. `names` gives the text behind
    the commonest hashes, when that was asked for.
    """

    def __init__(
        self, values: np.ndarray, valid: np.ndarray, n_infinite: int = 0, names: dict[int, str] | None = None
    ) -> None:
        # numba compiles read-only and writable arrays separately, and Arrow's are read-only
        values.setflags(write=False)
        valid.setflags(write=False)
        self.values, self.valid, self.n_infinite, self.names = values, valid, n_infinite, names or {}

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def moments(self) -> Moments:
        return Moments.build(self.values, self.valid)

    @cached_property
    def n_valid(self) -> int:
        return self.moments.n if "moments" in vars(self) else int(np.count_nonzero(self.valid))

    def finite(self) -> Column:
        """With NaN and infinities as missing. They spoil the moments, so finding them takes no pass of its own."""
        if math.isfinite(self.moments.squares):
            return self
        infinite = int(np.count_nonzero(np.isinf(self.values) & self.valid))
        return Column(self.values, np.isfinite(self.values) & self.valid, infinite)

    def take(self, rows: np.ndarray | slice) -> Column:
        return Column(self.values[rows], self.valid[rows], names=self.names)

    def as_floats(self) -> np.ndarray:
        return np.where(self.valid, self.values, np.float64("nan"))

    @staticmethod
    def concat(parts: Sequence[Column]) -> Column:
        if len(parts) == 1:
            return parts[0]
        values, valid = joined([part.values for part in parts]), joined([part.valid for part in parts])
        names = {key: name for part in parts for key, name in part.names.items()}
        return Column(values, valid, sum(part.n_infinite for part in parts), names)


@kernel
def order_keys(values: np.ndarray) -> np.ndarray:
    keys = np.empty(len(values), np.int64)
    for i in range(len(values)):
        keys[i] = order_key(values[i])
    return keys
