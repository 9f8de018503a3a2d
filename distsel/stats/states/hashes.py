"""Hashes of text and of whole columns, and the sketch that counts distinct values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..column import Column
from ..jit import GOLDEN, identity, kernel, mix, order_key
from ..rows import Rows
from .base import Scan, State

SKETCH_BITS = 14  # 16 kB, with a standard error of 0.8%


@kernel
def hash_texts(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each string in an Arrow layout, the same in every process."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for i in range(len(hashes)):
        start, stop = offsets[i], offsets[i + 1]
        state = mix(np.uint64(stop - start) + GOLDEN)
        for word_start in range(start, stop, 8):
            word = np.uint64(0)
            for at in range(word_start, min(word_start + 8, stop)):
                word = (word << np.uint64(8)) | np.uint64(data[at])
            state = mix(state ^ word)
        hashes[i] = np.int64(state)
    return hashes


@kernel
def _hash_rows(values: np.ndarray, valid: np.ndarray, start: int) -> np.uint64:
    total = np.uint64(0)
    for i in range(len(values)):
        hashed = mix(identity(values[i]) ^ (np.uint64(start + i + 1) * GOLDEN))
        total += hashed & (np.uint64(0) - np.uint64(valid[i]))
    return total


@dataclass(frozen=True)
class Fingerprint(State):
    """A hash of every value with its position. Equal numbers hash alike in any type."""

    digest: int

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> Fingerprint:
        return Fingerprint(int(_hash_rows(column.values, column.valid, rows.start)))

    def merge(self, other: Fingerprint) -> Fingerprint:
        return Fingerprint((self.digest + other.digest) % 2**64)


@kernel
def _smallest_hashes(values: np.ndarray, valid: np.ndarray, smallest: np.ndarray) -> None:
    for i in range(len(values)):
        if valid[i]:
            bits = mix(np.uint64(order_key(values[i])) + GOLDEN)
            bucket = bits & np.uint64(len(smallest) - 1)
            smallest[bucket] = min(smallest[bucket], bits)


@dataclass(frozen=True)
class DistinctSketch(State):
    """A HyperLogLog sketch of the number of distinct values."""

    registers: np.ndarray

    @classmethod
    def build(cls, column: Column, rows: Rows, scan: Scan) -> DistinctSketch:
        empty = np.iinfo(np.uint64).max
        smallest = np.full(1 << SKETCH_BITS, empty)
        _smallest_hashes(column.values, column.valid, smallest)
        leading_zeros = 64 - SKETCH_BITS - np.frexp(smallest >> np.uint64(SKETCH_BITS))[1]
        return DistinctSketch(np.where(smallest == empty, 0, leading_zeros + 1).astype(np.uint8))

    @classmethod
    def of_column(cls, chunks: Sequence[tuple[Column, Rows]], rows: Rows, scan: Scan) -> DistinctSketch:
        """Empty: a whole column's values are counted exactly."""
        return DistinctSketch(np.zeros(0, np.uint8))

    def merge(self, other: DistinctSketch) -> DistinctSketch:
        return DistinctSketch(np.maximum(self.registers, other.registers))

    def estimate(self) -> int:
        size, unused = len(self.registers), np.count_nonzero(self.registers == 0)
        raw = 0.7213 * size * size / np.exp2(-self.registers.astype(float)).sum()
        return round(size * np.log(size / unused) if raw < 3 * size and unused else raw)
