"""Make a small table take the paths of a large one: several blocks, several tasks, and so every merge."""

import contextlib
from typing import NamedTuple

import pytest

from distsel.data import blocks
from distsel.data.sources import frames
from distsel.data.sources.parquet import source as parquet
from distsel.engine import pairwise
from distsel.engine.executor import graph, sizing
from distsel.stats.states import base


class Boundaries(NamedTuple):
    """The defaults read each row group as a block of its own, and share the blocks among tasks."""

    block_rows: int = 1  # row groups are joined up to this many rows, and never cut
    frame_rows: int = frames.PIECE_ROWS  # a frame in memory is cut into pieces of this many rows
    tasks_per_thread: int = 2  # 0 gives one task, which merges all the blocks itself
    fan_in: int = 2
    tile_width: int = 4
    join_pieces: bool = False  # of a column that is read whole

    @contextlib.contextmanager
    def applied(self):
        """In this process alone, which is where all the limits but `join_pieces` are read."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(blocks, "BLOCK_ROWS", self.block_rows)
            patch.setattr(parquet, "PIECE_ROWS", self.block_rows)
            patch.setattr(frames, "PIECE_ROWS", self.frame_rows)
            patch.setattr(sizing, "FEWEST_CELLS", 1)
            patch.setattr(sizing, "TASKS_PER_THREAD", self.tasks_per_thread)
            patch.setattr(graph, "FAN_IN", self.fan_in)
            patch.setattr(pairwise, "WIDEST_TILE", self.tile_width)
            if not self.join_pieces:
                patch.setattr(base, "SMALL_CHUNK", 0)
            yield
