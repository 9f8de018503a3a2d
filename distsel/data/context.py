"""What every task of a run is told, and how it gives each row its target, weight, fold and place in the samples."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..stats.column import Column
from ..stats.rows import NONE_DRAWN, Drawn, Rows
from ..stats.sampling import draw_positions, key_of, shuffle_places
from ..stats.setting import Setting
from ..stats.states.base import Context, Need
from .blocks import Block, FileRows, Span
from .folds import Folds
from .reader import Reader
from .reading import Batch, Catalog
from .sources.opened import AHEAD_BYTES
from .targets import Target

OF_THE_TARGET = frozenset({Context.LABEL, Context.Y, Context.FOLD})


@dataclass(frozen=True)
class Weights:
    column: str
    divisor: float | None = None  # that makes every weight a whole number, if one does

    def __call__(self, column: Column, held_out: bool = False) -> np.ndarray:
        weights = column.values.astype(np.float64)
        if self.divisor is None:
            return weights
        weights /= self.divisor
        return weights if held_out else np.round(weights)  # validation data had no say in the divisor


class _Cursor:
    """Follows a block's rows through its files."""

    def __init__(self, spans: Sequence[Span], seed: int) -> None:
        self._spans = iter(spans)
        self._seed = seed
        self._left = 0
        self._drawn: dict[tuple[int, int], Drawn] = {}
        self.covered: list[tuple[FileRows, int, slice, np.ndarray]] = []

    def advance(self, n_rows: int) -> None:
        """Cover the next rows: for each file among them, where they start in it and in the batch, and its ranks."""
        self.covered = []
        done = 0
        while done < n_rows:
            if not self._left:
                self._span = next(self._spans)
                self._left = self._span.n_rows
                self._ranks = self._span.before.copy()
                continue
            taken = min(self._left, n_rows - done)
            in_file = int(self._span.before.sum()) + self._span.n_rows - self._left
            self.covered.append((self._span.file, in_file, slice(done, done + taken), self._ranks))
            self._left -= taken
            done += taken

    def places(self, stratum: np.ndarray) -> np.ndarray:
        """Each row's place in the shuffle of its stratum of its file. Call it once for each batch."""
        places = [
            shuffle_places(stratum[rows], ranks, file.strata, key_of("places", self._seed, file.strata.tolist()))
            for file, _, rows, ranks in self.covered
        ]
        return np.concatenate(places)

    def _of_file(self, n_rows: int, count: int) -> Drawn:
        if (n_rows, count) not in self._drawn:
            positions = draw_positions(n_rows, count, key_of("sample", self._seed, n_rows))
            turns = np.argsort(positions)
            self._drawn[n_rows, count] = Drawn(positions[turns], turns)
        return self._drawn[n_rows, count]

    def sampled(self, widely: bool) -> Drawn:
        lengths = [rows.stop - rows.start for _, _, rows, _ in self.covered]
        runs = [
            self._of_file(file.n_rows, file.n_widely_sampled if widely else file.n_sampled).within(
                start, start + length
            )
            for (file, start, _, _), length in zip(self.covered, lengths)
        ]
        return Drawn.concat(runs, lengths)


@dataclass(frozen=True)
class RowContext:
    catalog: Catalog
    task_bytes: int
    target: Target | None = None
    weights: Weights | None = None
    folds: Folds = field(default_factory=Folds.none)
    setting: Setting = field(default_factory=Setting)
    ahead_bytes: int = AHEAD_BYTES  # of remote data, fetched before it is decoded

    def reader(self) -> Reader:
        return Reader(self.catalog, self.task_bytes, self.ahead_bytes)

    def with_roles(self, names: Sequence[str]) -> list[str]:
        """These columns, and those that give their rows' context."""
        roles = [self.target and self.target.name, self.weights and self.weights.column, self.folds.column]
        return list(dict.fromkeys([*names, *(name for name in roles if isinstance(name, str))]))

    def projected(self, names: Sequence[str]) -> RowContext:
        """What a task must be sent in order to read these columns."""
        return replace(self, catalog=self.catalog.projected(self.with_roles(names)))

    def walk(
        self,
        blocks: Sequence[Block],
        names: Sequence[str],
        at_once: int,
        needs: Collection[Need],
        early: Sequence[str] = (),
        reader: Reader | None = None,
    ) -> Iterator[tuple[Block, Batch, Rows]]:
        """As `Reader.batches`, with as much about the rows as the needs call for."""
        target = self.target if OF_THE_TARGET.intersection(needs) else None
        early = self.with_roles(early) if target or self.weights else early
        last = None
        for block, batch in (reader or self.reader()).batches(blocks, names, at_once, early):
            if block is not last:
                last, cursor, start = block, _Cursor(block.spans, self.setting.seed), block.start
            if not batch.n_rows:
                continue
            cursor.advance(batch.n_rows)
            weight = self.weights(batch.column(self.weights.column), block.held_out) if self.weights else None
            rows = replace(
                Rows.plain(start, batch.n_rows, weight),
                sampled=cursor.sampled(widely=False) if Context.SAMPLE in needs else NONE_DRAWN,
                widely_sampled=cursor.sampled(widely=True) if Context.LARGE_SAMPLE in needs else NONE_DRAWN,
            )
            if target:
                column = batch.column(target.name)
                label = target.coding(column)
                y = target.centred(column, label) if Context.Y in needs else rows.y
                rows = replace(rows, label=label, y=y, n_labels=target.n_labels)
                if Context.FOLD in needs:
                    rows = self._with_folds(rows, batch, block, cursor, target.stratum(label), needs)
            yield block, batch, rows
            start += batch.n_rows

    def _with_folds(
        self, rows: Rows, batch: Batch, block: Block, cursor: _Cursor, stratum: np.ndarray, needs: Collection[Need]
    ) -> Rows:
        folds, seed = self.folds, self.setting.seed
        shuffled = folds.method == "stratified"
        places = cursor.places(stratum) if shuffled or Context.TURN in needs else np.zeros(0, np.int64)
        if folds.column is not None:
            fold = folds.of_column(batch.column(folds.column), seed)
        elif shuffled:
            first = np.concatenate([folds.first_folds(file, seed)[stratum[own]] for file, _, own, _ in cursor.covered])
            fold = ((places + first) % folds.count).astype(np.uint16)
        else:
            fold = np.full(batch.n_rows, block.held_out, np.uint16)
        return replace(rows, fold=fold, n_folds=folds.splits.n_folds, turn=places if Context.TURN in needs else None)
