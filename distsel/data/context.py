"""What every task of a run is told, and the walk through a block that they all make."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..stats.rows import Rows, Splits
from ..stats.sampling import deal_folds
from ..stats.summary import Need, Setting
from .folds import Folds
from .reading import Batch, Block, Catalog, Reader
from .targets import Target


@dataclass(frozen=True)
class Plan:
    catalog: Catalog
    task_bytes: int
    seed: int = 0
    target: Target | None = None
    folds: Folds = field(default_factory=lambda: Folds(Splits.none(), "none"))
    setting: Setting = field(default_factory=Setting)

    def reader(self) -> Reader:
        return Reader(self.catalog, self.task_bytes)

    def with_roles(self, names: Sequence[str]) -> list[str]:
        """These columns, and those that give their rows' labels and parts."""
        roles = [self.target and self.target.name, self.folds.column]
        return list(dict.fromkeys([*names, *(name for name in roles if isinstance(name, str))]))

    def projected(self, names: Sequence[str]) -> Plan:
        """What a task must be sent in order to read these columns."""
        return replace(self, catalog=self.catalog.projected(self.with_roles(names)))

    def walk(
        self, reader: Reader, block: Block, names: Sequence[str], at_once: int, needs: Collection[Need]
    ) -> Iterator[tuple[Batch, Rows]]:
        """The block's batches, each with as much about its rows as the needs call for."""
        target = self.target if {"order", "classes", "lines", "folds", "paired"} & set(needs) else None
        start, before = block.start, block.before
        for batch in reader.batches(block, self.with_roles(names) if target else names, at_once):
            if not batch.n_rows:
                continue
            if target is None:
                yield batch, Rows.plain(start, batch.n_rows)
            else:
                column = batch.columns([target.name])[target.name]
                label = target.coding(column)
                y = target.centred(column, label) if {"lines", "sums", "paired"} & set(needs) else np.zeros(0)
                part, n_folds = np.zeros(batch.n_rows, np.uint16), 1
                if "folds" in needs:
                    part, before = self._parts(batch, block.held_out, target.stratum(label), before)
                    n_folds = self.folds.splits.n_folds
                yield batch, Rows(start, label, part, y, target.n_labels, n_folds)
            start += batch.n_rows

    def _parts(
        self, batch: Batch, held_out: bool, stratum: np.ndarray, before: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's part, and the rows of each stratum so far."""
        folds = self.folds
        if folds.column is not None and folds.coding:
            return folds.coding(batch.columns([folds.column])[folds.column]), before
        if folds.method == "validation" or before is None:
            return np.full(batch.n_rows, held_out, np.uint16), before
        assert self.target
        after, sizes = before.copy(), np.append(self.target.strata, self.target.n_missing)
        return deal_folds(stratum, after, sizes, len(folds.splits.test), self.seed), after
