"""The runs of rows that tasks read, and which files they come from."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from .remote.requests import SHORT_BYTES
from .schema import Field
from .sources.base import Fragment, Piece, Source, rows_to_join

Item = TypeVar("Item")
BLOCK_ROWS = 1 << 18
STREAM_BYTES = 4 << 20  # what a column takes while it is streamed, however small the batches: its pages and dictionary


@dataclass(frozen=True)
class FileRows:
    """The rows of one file that count, as the survey found them."""

    fragment: Fragment
    strata: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))  # rows by stratum
    n_sampled: int = 0
    n_widely_sampled: int = 0
    period: int | None = None  # if all its rows lie in one

    @property
    def n_rows(self) -> int:
        return int(self.strata.sum())


class Span(NamedTuple):
    """Consecutive rows of one file."""

    file: FileRows
    n_rows: int
    before: np.ndarray  # the file's rows of each stratum that come before these


@dataclass(frozen=True)
class Block:
    """Consecutive pieces that are read together. Once the data has been surveyed, counts are of the rows that match."""

    pieces: tuple[Piece, ...]
    spans: tuple[Span, ...]
    start: int = 0
    held_out: bool = False  # from the validation dataset
    n_rows: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_rows", sum(span.n_rows for span in self.spans))

    def projected(self, names: Sequence[str]) -> Block:
        return replace(self, pieces=tuple(piece.projected(names) for piece in self.pieces))


def column_bytes(blocks: Iterable[Block], fields: Sequence[Field]) -> int:
    """The least memory that such a column takes, on average, while many are read side by side."""
    cell = 1 + sum(np.dtype(field.held_as).itemsize for field in fields) / max(len(fields), 1)
    longest = max((piece for block in blocks for piece in block.pieces), key=lambda piece: piece.n_rows)
    return min(int(cell * longest.n_rows), STREAM_BYTES + 2 * SHORT_BYTES * longest.remote)


def _packed(items: Sequence[Item], sizes: Iterable[int], most: int) -> list[list[Item]]:
    runs: list[list[Item]] = []
    filled = 0
    for item, size in zip(items, sizes):
        if not runs or filled + size > most:
            runs.append([])
            filled = 0
        runs[-1].append(item)
        filled += size
    return runs


def overlaps(lengths: Iterable[int], cuts: Iterable[int]) -> Iterator[list[tuple[int, int, int]]]:
    """Two ways to cut one sequence. For each of `cuts`: the index in `lengths`, offset and length of what it covers."""
    waiting = enumerate(lengths)
    index = offset = left = 0
    for wanted in cuts:
        covered = []
        while wanted:
            if not left:
                index, left = next(waiting)
                offset = 0
            taken = min(wanted, left)
            covered.append((index, offset, taken))
            offset += taken
            left -= taken
            wanted -= taken
        yield [each for each in covered if each[2]]


def pieces_by_file(source: Source) -> list[list[Piece]]:
    """For a source that is read in place, where no piece holds rows of two files."""
    lengths = (piece.n_rows for piece in source.pieces)
    by_file = overlaps(lengths, (fragment.n_rows for fragment in source.fragments))
    return [[source.pieces[index] for index, _, _ in covered] for covered in by_file]


def blocks_of(source: Source, n_runs: int, by_file: bool = False, held_out: bool = False) -> list[Block]:
    """If `by_file`, each file is one block."""
    if by_file:
        runs = pieces_by_file(source)
    else:
        most = rows_to_join(source.n_rows, len(source.fields), BLOCK_ROWS, n_runs)
        runs = _packed(source.pieces, (piece.n_rows for piece in source.pieces), most)
    sizes = [sum(piece.n_rows for piece in run) for run in runs]
    files = [FileRows(fragment, np.array([fragment.n_rows])) for fragment in source.fragments]
    covering = overlaps((file.n_rows for file in files), sizes)
    return [
        Block(
            tuple(run),
            tuple(Span(files[at], n_rows, np.array([offset])) for at, offset, n_rows in covered),
            start,
            held_out,
        )
        for run, covered, start in zip(runs, covering, itertools.accumulate(sizes, initial=0))
    ]


def coalesced(blocks: Sequence[Block]) -> list[Block]:
    """Neighbours joined, for passes that share out columns, and pay for each column of each block."""
    joined = []
    rows_before = itertools.accumulate((block.n_rows for block in blocks), initial=0)
    # Blocks whose positions follow on from each other have the same offset.
    keyed = [((block.held_out, block.start - before), block) for block, before in zip(blocks, rows_before)]
    for _, side in itertools.groupby(keyed, lambda pair: pair[0]):
        alike = [block for _, block in side]
        for run in _packed(alike, (sum(piece.n_rows for piece in block.pieces) for block in alike), BLOCK_ROWS):
            pieces = tuple(piece for block in run for piece in block.pieces)
            joined.append(replace(run[0], pieces=pieces, spans=tuple(span for block in run for span in block.spans)))
    return joined
