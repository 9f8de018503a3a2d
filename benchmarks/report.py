"""Run a workload's contenders, compare their answers and word the rows of its table."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.job import Check, Job
from benchmarks.ours import COMMAND, INTERFACES
from benchmarks.runner import Contender, ContenderError, Measurement, measure
from benchmarks.workloads import Dataset

HEADER = ("job", "fastest peer", *INTERFACES, "library", "GB, ours / peer's", "answers agree", "target")


@dataclasses.dataclass
class Bench:
    """One workload's measurements. Each is taken once, so jobs can share a peer."""

    workload: str
    data: Dataset
    only: Sequence[str]  # the contenders' names
    full_size: bool = True  # targets apply only then
    failed: bool = False
    taken: dict[Contender, Measurement | None] = dataclasses.field(default_factory=dict)

    def run(self, jobs: Sequence[Job], warm_up: Dataset, repeat: int) -> None:
        labels = {each: job.name for job in jobs for each in job.contenders(self.workload) if each.name in self.only}
        sharing = sorted((each for each in labels if each.shares_process), key=lambda each: each.name)
        groups = [[each] for each in labels if not each.shares_process]
        groups += [list(group) for _, group in itertools.groupby(sharing, lambda each: each.name)]
        for group in groups:
            for result, contender in zip(measure(group, self.data, warm_up, repeat), group):
                broke = isinstance(result, ContenderError)
                outcome = result if broke else _seconds(result.seconds)
                print(f"{self.workload}: {labels[contender]}: {contender.name}: {outcome}", file=sys.stderr)
                self.taken[contender], self.failed = None if broke else result, self.failed or broke

    def row(self, job: Job) -> tuple[str, ...]:
        running = job.contenders(self.workload)
        libraries = self._added_up(job) | self._measured(job.libraries)
        peers = self._measured(job.peers) | libraries
        name = min(peers, key=lambda name: peers[name].seconds, default="")
        peer = peers.get(name)
        ours = self._measured([each for each in job.ours.values() if each in running])
        cells = {
            interface: _cell(result, peer, interface == COMMAND) if (result := self.taken[contender]) else "FAILED"
            for interface, contender in job.ours.items()
            if contender in running and contender in self.taken
        }
        first = next(iter(ours.values()), None)
        floor = self.taken.get(job.floor)
        has_target = first and self.full_size and self.workload == job.target_on
        return (
            job.name,
            f"{name}, {_time(peer)}" if peer else "",
            *(cells.get(interface, "") for interface in INTERFACES),
            "; ".join(_beside(other, each, first) for other, each in libraries.items() if other != name),
            " / ".join(f"{each.peak_bytes / 1e9:.2f}" for each in (first, peer) if each),
            self._agreement(job.check, list(ours.values()), peers, floor),
            _target(job, first, peer, floor) if has_target else "",
        )

    def _measured(self, contenders: Sequence[Contender]) -> dict[str, Measurement]:
        return {each.name: result for each in contenders if (result := self.taken.get(each))}

    def _added_up(self, job: Job) -> dict[str, Measurement]:
        parts = [self.taken.get(part) for part in job.parts_on(self.workload)]
        if not parts or not all(parts):
            return {}
        total = Measurement(
            sum(part.seconds for part in parts),
            max(part.peak_bytes for part in parts),
            max(part.start_up for part in parts),
            pd.concat([part.answer for part in parts], axis=1),
        )
        return {f"{len(parts)} separate reads, added up": total}

    def _agreement(
        self, check: Check | None, ours: list[Measurement], peers: dict[str, Measurement], floor: Measurement | None
    ) -> str:
        """What was compared with the peers. distsel must also agree with itself, but that earns no mention."""
        if check is None or not ours:
            return ""
        rows = check.rows(self.data)
        answers = [each.answer for each in ours]
        if floor and not floor.answer.empty:
            answers.append(floor.answer)
        wrong = [each for answer in answers for each in disagreements(check, rows, answer, answers[0])]
        agreeing = collections.defaultdict(list)
        for name, peer in peers.items():
            if rows and (shared := _shared(check, peer.answer)):
                wrong += [each for answer in answers for each in disagreements(shared, rows, answer, peer.answer)]
                agreeing[_compared(shared, rows)].append(name)
        self.failed |= bool(wrong)
        if wrong:
            return f"NO: {'; '.join(list(dict.fromkeys(wrong))[:3])}"
        if list(agreeing.values()) == [list(peers)]:
            return next(iter(agreeing))
        return "; ".join(f"{what} ({'; '.join(names)})" for what, names in agreeing.items())


def _shared(check: Check, answer: pd.DataFrame) -> Check | None:
    """The part of a check that a peer's answer can take."""
    fields = check.fields and tuple(field for field in check.fields if field in answer)
    if fields == ():
        return None
    return dataclasses.replace(check, fields=fields, tolerance=answer.attrs.get("tolerance", check.tolerance))


def _compared(check: Check, rows: list[str]) -> str:
    what = f"{', '.join(check.fields or ['r'])} of {len(rows):,}"
    if check.fields == ("kept",):
        return what
    return f"{what}, to " + f"{check.tolerance:.0e}".replace("e-0", "e-")


def disagreements(check: Check, rows: list[str], answer: pd.DataFrame, reference: pd.DataFrame) -> list[str]:
    """Describe the first wrong cell of each field."""
    if absent := [row for row in rows if row not in answer.index]:
        return [f"no row {absent[0]}"]
    wrong = []
    for field in check.fields or rows:
        if field not in answer or field not in reference:
            wrong.append(f"no field {field}")
            continue
        expected = reference[field].reindex(rows)
        got = answer[field].reindex(rows)
        if not (same := _same(got, expected, check.tolerance)).all():
            row = rows[same.argmin()]
            wrong.append(f"{field} of {row} is {got[row]}, not {expected[row]}")
    return wrong


def _same(got: pd.Series, expected: pd.Series, tolerance: float) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(expected):
        return np.asarray(got.astype(object).fillna("") == expected.astype(object).fillna(""))
    a, b = (pd.to_numeric(side, errors="coerce").to_numpy(float, na_value=np.nan) for side in (got, expected))
    return np.asarray((np.abs(a - b) <= tolerance * np.maximum(1, np.abs(b))) | (got.isna() & expected.isna()))


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:#.2g}"


def _seconds(value: float) -> str:
    return f"{_rounded(value)} s" if value >= 0.0995 else f"{_rounded(1000 * value)} ms"


def _time(result: Measurement) -> str:
    part = result.answer.attrs.get("scaled")
    return _seconds(result.seconds) + (f" (scaled from {part})" if part else "")


def _cell(result: Measurement, peer: Measurement | None, from_cold: bool) -> str:
    if peer is None:
        return _time(result)
    return f"{_time(result)}, {_ratio(peer.seconds + from_cold * peer.start_up, result)}"


def _beside(name: str, library: Measurement, result: Measurement | None) -> str:
    cell = f"{name}, {_time(library)}"
    return f"{cell}, {_ratio(library.seconds, result)}" if result else cell


def _ratio(theirs: float, result: Measurement) -> str:
    ratio = theirs / result.seconds
    stress = "**" if ratio < 0.995 else ""
    return f"{stress}{_rounded(ratio)}×{stress}"


def _target(job: Job, result: Measurement, peer: Measurement | None, floor: Measurement | None) -> str:
    rules = []
    if job.most_seconds:
        rules.append((f"≤ {job.most_seconds:g} s", result.seconds <= job.most_seconds))
    if job.most_gigabytes:
        rules.append((f"≤ {job.most_gigabytes:g} GB", result.peak_bytes <= job.most_gigabytes * 1e9))
    if job.most_cache_share:
        share = result.answer.attrs["cache_share"]
        rules.append(
            (f"a cache of ≤ {job.most_cache_share:.0%} of the data ({share:.1%})", share <= job.most_cache_share)
        )
    if job.most_chain_share:
        share = result.answer.attrs["chain_share"]
        rule = f"a longest chain of ≤ {job.most_chain_share:.0%} of all task time ({share:.1%})"
        rules.append((rule, share <= job.most_chain_share))
    if job.floor and floor:
        ratio = result.seconds / floor.seconds
        rule = f"≤ {job.over_floor:.3g}× {job.floor.name} ({_time(floor)}, so {ratio:.2f}×)"
        rules.append((rule, ratio <= job.over_floor))
    if peer:
        rules.append((f"≥ {job.speedup:,g}×", peer.seconds >= job.speedup * result.seconds))
    if job.memory_share and peer:
        small_enough = result.peak_bytes <= job.memory_share * peer.peak_bytes
        rules.append((f"≤ {job.memory_share:g} of the memory", small_enough))
    return "; ".join(f"{rule}: {'met' if met else 'MISSED'}" for rule, met in rules)
