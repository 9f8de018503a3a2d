"""Each state, built on chunks and merged in a drawn order, against an oracle on the whole column."""

import dataclasses
import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from drawn import SHIFTED, Case, cases, numbers, seeded
from hypothesis import given
from hypothesis import strategies as st

from distsel.engine import codec
from distsel.stats.column import Column
from distsel.stats.histogram import Histogram, Slots
from distsel.stats.moments import Moments
from distsel.stats.pairs import PairMoments
from distsel.stats.rows import Drawn, Rows
from distsel.stats.serialising import CLASSES
from distsel.stats.setting import Setting
from distsel.stats.states.base import Scan, State, merge_summaries, summarise, with_context
from distsel.stats.states.counts import Counts
from distsel.stats.states.distribution import Distribution
from distsel.stats.states.hashes import DistinctSketch, Fingerprint
from distsel.stats.states.samples import RowSample
from distsel.stats.states.spread import ClassMoments, Spread


class Pieces(NamedTuple):
    """A column with gaps, two classes and a numeric target, cut into runs of rows."""

    case: Case
    x: np.ndarray  # before the offset; NaN where missing
    label: np.ndarray
    y: np.ndarray
    joins: list  # which neighbours to merge at each turn

    @property
    def present(self):
        return ~np.isnan(self.x)

    def merged(self, build, merge=lambda first, second: first.merge(second)):
        states, start = [], 0
        for size in (size for file in self.case.files for size in file if size):
            run = slice(start, start + size)
            column = Column(self.x[run] + self.case.offset, self.present[run])
            rows = Rows(start, self.label[run], np.zeros(size, np.uint16), self.y[run], 2)
            states.append(build(column, rows))
            start += size
        for join in self.joins[: len(states) - 1]:
            at = join % (len(states) - 1)
            states[at : at + 2] = [merge(states[at], states[at + 1])]
        [state] = states
        return state

    def approx(self, expected):
        return pytest.approx(expected, rel=self.case.tolerance, abs=self.case.tolerance)


@st.composite
def pieces(draw):
    case = draw(cases())
    frame = case.frame("binary")
    joins = draw(st.lists(st.integers(0, 7), min_size=8, max_size=8))
    label = frame["y"].to_numpy(np.uint16)
    y = label + np.random.default_rng(case.seed).normal(size=case.rows)
    return Pieces(case, numbers(frame[draw(st.sampled_from(SHIFTED))]), label, y, joins)


def values_of(keys):
    """An order key is a double's magnitude, read as an integer, with its sign."""
    return np.sign(keys) * np.abs(keys).view(float)


@seeded(25)
@given(pieces=pieces())
def test_merged_moments_match_numpy(pieces):
    moments = pieces.merged(lambda column, _: Moments.build(column.values, column.valid))
    x, offset = pieces.x[pieces.present], pieces.case.offset
    assert moments.n == len(x)
    assert (moments.origin - offset) + moments.mean == pieces.approx(x.mean())
    assert moments.squares / len(x) == pieces.approx(x.var())
    stored = x + offset
    extremes = values_of(np.array([moments.low, moments.high, moments.nearest]))
    assert extremes.tolist() == [stored.min(), stored.max(), np.abs(stored[stored != 0]).min()]


@seeded(25)
@given(pieces=pieces())
def test_merged_pair_moments_match_numpy(pieces):
    moments = pieces.merged(lambda column, rows: PairMoments.by_cell(column, rows.by_fold))
    x, y = pieces.x[pieces.present], pieces.y[pieces.present]
    assert moments.n.tolist() == [[len(x), len(pieces.x) - len(x)]]
    shared = moments[0, 0]
    assert (shared.origin_x - pieces.case.offset) + shared.mean_x == pieces.approx(x.mean())
    assert shared.origin_y + shared.mean_y == pieces.approx(y.mean())
    covariance = np.array([[shared.xx, shared.xy], [shared.xy, shared.yy]]) / len(x)
    assert covariance == pieces.approx(np.cov(x, y, bias=True))


@seeded(25)
@given(pieces=pieces(), data=st.data())
def test_a_merged_fingerprint_ignores_the_cuts_and_sees_every_row(pieces, data):
    def digest(pieces):
        return pieces.merged(lambda column, rows: Fingerprint.build(column, rows, None)).digest

    uncut = pieces.case._replace(files=[[pieces.case.rows]])
    assert digest(pieces) == digest(pieces._replace(case=uncut))
    changed = pieces.x.copy()
    changed[-data.draw(st.integers(1, len(changed)))] = 1000
    assert digest(pieces) != digest(pieces._replace(x=changed))


@seeded(25)
@given(pieces=pieces())
def test_a_merged_sketch_counts_the_distinct_values(pieces):
    sketch = pieces.merged(lambda column, _: DistinctSketch.build(column, None, None))
    # So few values are miscounted only where they share a register: about two pairs are expected, at most.
    assert sketch.estimate() == pytest.approx(len(np.unique(pieces.x[pieces.present])), rel=0.03)
    whole = DistinctSketch.build(Column(pieces.x + pieces.case.offset, pieces.present), None, None)
    np.testing.assert_array_equal(sketch.registers, whole.registers)


@seeded(25)
@given(pieces=pieces(), step=st.integers(1, 9))
def test_a_merged_sample_holds_the_sampled_rows_in_order(pieces, step):
    positions = np.arange(0, len(pieces.x), step)
    drawn = Drawn(positions, positions)

    def build(column, rows):
        return RowSample.build(column, replace(rows, sampled=drawn.within(rows.start, rows.start + len(rows))), None)

    sample = pieces.merged(build)
    np.testing.assert_array_equal(sample.values, pieces.x[positions] + pieces.case.offset)


@seeded(25)
@given(pieces=pieces(), limit=st.sampled_from([4096, 16, 5]))
def test_a_merged_histogram_counts_the_rows_within_their_bounds(pieces, limit):
    levels = pieces.merged(
        lambda column, rows: Histogram.build(Slots.fitting(column, limit), rows, limit, True),
        lambda *two: Histogram.merge_all(two),
    )
    x = pieces.x + pieces.case.offset
    distinct, bounds = np.unique(x[pieces.present]), values_of(levels.bounds)
    assert len(bounds) <= limit
    assert np.isin(bounds, distinct).all()
    assert (bounds[1:, 0] > bounds[:-1, 1]).all()
    if len(distinct) <= limit:
        assert bounds.tolist() == [[value, value] for value in distinct]
    members = np.array([~pieces.present, *((low <= x) & (x <= high) for low, high in bounds)])
    assert (members.sum(axis=0) == 1).all()
    assert levels.counts[:, 0].tolist() == [np.bincount(pieces.label[rows], minlength=3).tolist() for rows in members]
    assert levels.sums[:, 0] == pieces.approx(members @ np.column_stack([pieces.y, pieces.y**2]))


@seeded(25)
@given(pieces=pieces())
def test_a_merged_summary_describes_every_row(pieces):
    scan = Scan(with_context([Counts, Spread, ClassMoments, Distribution]), Setting(n_labels=2), categorical=False)
    summary = pieces.merged(functools.partial(summarise, scan=scan), lambda *two: merge_summaries(two))
    counts, spread, classes, distribution = (
        summary.pop(state.tag()) for state in (Counts, Spread, ClassMoments, Distribution)
    )
    x, label = pieces.x[pieces.present], pieces.label[pieces.present]
    assert (counts.n_rows, counts.n_valid, spread.moments.n) == (len(pieces.x), len(x), len(x))
    assert classes.by_class.xx / classes.by_class.n == pieces.approx([x[label == each].var() for each in (0, 1)])
    assert distribution.histogram.sizes.tolist() == np.unique(x, return_counts=True)[1].tolist()
    assert summary == {}


@seeded(10)
@given(pieces=pieces())
def test_every_state_survives_being_stored(pieces):
    states = [state for state in CLASSES.values() if issubclass(state, State) and dataclasses.is_dataclass(state)]
    scan = Scan(with_context(states), Setting(n_labels=2), categorical=False)

    def build(column, rows):
        drawn = Drawn(np.arange(len(rows)), np.arange(len(rows)))
        return summarise(column, replace(rows, weight=np.abs(rows.y), sampled=drawn, widely_sampled=drawn), scan)

    summary = pieces.merged(build, lambda *two: merge_summaries(two))
    assert len(summary) > 10
    restored = codec.decode(codec.encode(summary))
    np.testing.assert_equal(
        *({tag: dataclasses.astuple(state) for tag, state in each.items()} for each in (restored, summary))
    )
