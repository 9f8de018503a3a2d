"""Tables that Hypothesis draws, with the ways in which they are cut into files, blocks and tasks."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from boundaries import Boundaries
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from scipy import stats

FEATURES = ["smooth", "narrow", "tied", "count", "sparse", "flag", "word"]
SHIFTED = ["smooth", "tied"]
METRICS = {
    "binary": ["auc", "mse", "mi", "test", "r", "iv", "ks"],
    "classes": ["auc", "mi", "test"],
    "regression": ["mse", "mi", "test", "r"],
}

both_paths = pytest.mark.parametrize("exact_rows", [10**7, 10], ids=["exact", "binned"])


def seeded(examples):
    # No shrinking: each attempt writes files, and the drawn cases are small already.
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


class Case(NamedTuple):
    seed: int
    rows: int
    gaps: float
    offset: float
    files: list
    boundaries: Boundaries = Boundaries()

    @property
    def tolerance(self):
        # Doubles near 1e9 are 1e-7 apart, and so are their means. Raw sums of squares would lose every digit.
        return 1e-6 if self.offset else 1e-9

    def frame(self, task):
        """The table before its offset, so that the oracles need no numerical care."""
        rng, n = np.random.default_rng(self.seed), self.rows
        # Sorted signal gives blocks with different means, and blocks that hold a single class.
        signal = np.sort(rng.normal(size=n))

        def noisy():
            return signal + 1.5 * rng.normal(size=n)

        frame = pd.DataFrame(
            {
                "smooth": np.round(noisy() * 4096) / 1024,  # on a grid, so that adding the offset is exact
                "narrow": -noisy().astype("float32"),
                "tied": np.round(noisy()).clip(-3, 3) * 4,
                "count": pd.array(rng.integers(-3, 4, n) * 40, dtype="Int8"),
                "sparse": np.maximum(noisy() - 1, 0),
                "flag": pd.array(noisy() > 0, dtype="boolean"),
                "word": np.array(["low", "mid", "名前", "top"])[np.digitize(noisy(), [-1, 0, 1])],
            }
        )
        for name in FEATURES:
            gaps = rng.random(n) < self.gaps
            if self.gaps:  # a run as well, so that some blocks hold nothing but gaps
                start = rng.integers(n)
                gaps[start : start + n // 8] = True
            frame[name] = frame[name].mask(gaps)
        rank = stats.rankdata(signal + 0.5 * rng.normal(size=n)) / n
        frame["y"] = {
            "binary": (rank > 0.65).astype(int),
            "classes": np.array(["a", "b", "c"])[np.digitize(rank, [0.3, 0.6])],
            "regression": np.floor(rank * 8) ** 2,  # few values, so that MI has an oracle free of binning
        }[task]
        frame["fold"] = frame.groupby("y").cumcount() % 3
        return frame

    def shift(self, frame):
        return frame.assign(**{name: frame[name] + self.offset for name in SHIFTED})


@st.composite
def splits(draw, rows):
    # Repeated cuts give empty row groups, and empty files.
    edges = draw(st.lists(st.integers(0, rows) | st.sampled_from([0, 1, rows // 2, rows]), max_size=7))
    # Hypothesis favours the extremes, which leave all the rows together.
    edges.append(draw(st.integers(rows // 4, 3 * rows // 4)))
    sizes = np.diff([0, *sorted(edges), rows])
    ends = sorted(draw(st.lists(st.integers(0, len(sizes)), max_size=3)))
    return [part.tolist() for part in np.split(sizes, ends)]


def boundaries(rows):
    return st.builds(
        Boundaries,
        block_rows=st.sampled_from([1, rows // 5, rows // 2, rows]),
        frame_rows=st.integers(rows // 6, rows),
        tasks_per_thread=st.sampled_from([1, 0, 3]),
        fan_in=st.integers(2, 4),
        tile_width=st.sampled_from([4, 100]),
        join_pieces=st.booleans(),
    )


@st.composite
def cases(draw):
    rows = draw(st.integers(90, 240))
    return Case(
        seed=draw(st.integers(0, 2**16)),
        rows=rows,
        gaps=draw(st.sampled_from([0.1, 0, 0.3])),
        offset=draw(st.sampled_from([0, 1e9, -1e9])),
        files=draw(splits(rows)),
        boundaries=draw(boundaries(rows)),
    )


def is_text(column):
    return not pd.api.types.is_numeric_dtype(column)


def numbers(column):
    return column.to_numpy(dtype=float, na_value=np.nan)
