"""Whether any value of a column repeats: exactly, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from ..data.context import Plan
from ..data.reading import Block
from .executor.graph import merged
from .executor.runner import Runner
from .executor.sizing import shared_out

KEY_BYTES = 32  # as read, joined and sorted

Keys = np.ndarray | None  # distinct values; None once one has repeated


def _distinct(*parts: Keys) -> Keys:
    arrays = [part for part in parts if part is not None]
    if len(arrays) < len(parts):
        return None
    keys = np.sort(np.concatenate(arrays))
    return None if (keys[1:] == keys[:-1]).any() else keys


def _keys(plan: Plan, blocks: Sequence[Block], name: str, bucket: int, n_buckets: int) -> Keys:
    reader = plan.reader()
    parts = [np.zeros(0, plan.catalog.fields[name].held_as)]
    for block in blocks:
        for batch in reader.batches(block, [name], 1):
            column = batch.columns([name])[name]
            keys = _distinct(column.values[column.valid] + 0)  # -0.0 must hash as 0.0 does
            if keys is None:
                return None
            parts.append(keys[pd.util.hash_array(keys) % n_buckets == bucket])
    return _distinct(*parts)


def any_repeat(runner: Runner, plan: Plan, blocks: Sequence[Block], name: str) -> bool:
    """Each pass holds the values of one hash bucket. Equal values share a bucket, so the first usually settles it."""
    n_buckets = math.ceil(sum(block.n_rows for block in blocks) * KEY_BYTES / runner.read_bytes)
    runs = shared_out(blocks, 1, runner.threads, effort=4)
    for bucket in range(n_buckets):
        read = partial(_keys, name=name, bucket=bucket, n_buckets=n_buckets)
        steps = runner.reads(read, plan, runs, [name], cached_in=None)
        if runner.run("Looking for repeated groups", [merged(steps, _distinct)], steps)[0] is None:
            return True
    return False
