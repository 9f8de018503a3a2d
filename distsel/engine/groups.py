"""Whether any value of a column repeats: exactly, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from ..data.blocks import Block
from ..data.context import RowContext
from .dataset import Dataset, Read
from .executor.graph import merged
from .executor.sizing import shared_out

KEY_BYTES = 32  # as read, joined and sorted

Keys = np.ndarray | None  # distinct values; None once one has repeated


def _distinct(parts: Sequence[Keys]) -> Keys:
    arrays = [part for part in parts if part is not None]
    if len(arrays) < len(parts):
        return None
    keys = np.sort(np.concatenate(arrays))
    return None if (keys[1:] == keys[:-1]).any() else keys


def _keys(context: RowContext, blocks: Sequence[Block], name: str, bucket: int, n_buckets: int) -> Keys:
    parts = [np.zeros(0, context.catalog.fields[name].held_as)]
    for _, batch in context.reader().batches(blocks, [name], 1):
        column = batch.column(name)
        keys = _distinct([column.values[column.valid] + 0])  # -0.0 must hash as 0.0 does
        if keys is None:
            return None
        parts.append(keys[pd.util.hash_array(keys) % n_buckets == bucket])
    return _distinct(parts)


def any_repeat(dataset: Dataset, name: str) -> bool:
    """Each pass holds the values of one hash bucket. Equal values share a bucket, so the first usually settles it."""
    runner = dataset.runner
    n_buckets = math.ceil(dataset.n_rows * KEY_BYTES / runner.read_bytes)
    runs = shared_out(dataset.blocks, 1, runner.threads, effort=4)
    dataset.note_rescan("so few groups repeat that only all their keys together can show it")
    for bucket in range(n_buckets):
        call = partial(_keys, name=name, bucket=bucket, n_buckets=n_buckets)
        steps = [dataset.task(call, Read(run, [name]), None) for run in runs]
        if runner.run("Looking for repeated groups", [merged(steps, _distinct)], steps)[0] is None:
            return True
    return False
