"""Run a workload's contenders, compare their answers and word the rows of its table."""

from __future__ import annotations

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

HEADER = ("job", "fastest peer", *INTERFACES, "GB, ours / peer's", "answers agree", "target")


@dataclasses.dataclass
class Bench:
    """One workload's measurements. Each is taken once, so jobs can share a peer."""

    workload: str
    data: Dataset
    only: Sequence[str]  # the contenders' names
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
        peers = self._peers(job)
        name = min(peers, key=lambda name: peers[name].seconds, default="")
        peer, ours = peers.get(name), self._measured(list(job.ours.values()))
        cells = {
            interface: _cell(result, peer, interface == COMMAND) if (result := self.taken[contender]) else "FAILED"
            for interface, contender in job.ours.items()
            if contender in self.taken
        }
        first = next(iter(ours.values()), None)
        return (
            job.name,
            f"{name}, {_time(peer)}" if peer else "",
            *(cells.get(interface, "") for interface in INTERFACES),
            " / ".join(f"{each.peak_bytes / 1e9:.2f}" for each in (first, peer) if each),
            self._agreement(job.check, [each.answer for each in (*peers.values(), *ours.values())]),
            _target(job, first, peer, self.taken.get(job.floor)) if first and self.workload == job.target_on else "",
        )

    def _measured(self, contenders: Sequence[Contender]) -> dict[str, Measurement]:
        return {each.name: result for each in contenders if (result := self.taken.get(each))}

    def _peers(self, job: Job) -> dict[str, Measurement]:
        each_part = [self._peers(part).values() for part in job.parts]
        if not each_part or not all(each_part):
            return self._measured(job.peers_on(self.workload))
        parts = [min(peers, key=lambda peer: peer.seconds) for peers in each_part]
        total = Measurement(
            sum(part.seconds for part in parts),
            max(part.peak_bytes for part in parts),
            max(part.start_up for part in parts),
            pd.concat([part.answer for part in parts], axis=1),
        )
        return {"parts added up": total}

    def _agreement(self, check: Check | None, answers: list[pd.DataFrame]) -> str:
        if check is None or len(answers) < 2:
            return ""
        rows = check.rows(self.data)
        wrong = [each for answer in answers[1:] for each in disagreements(check, rows, answer, answers)]
        self.failed |= bool(wrong)
        return f"NO: {'; '.join(wrong[:3])}" if wrong else f"to {check.tolerance:.0e}".replace("e-0", "e-")


def disagreements(check: Check, rows: list[str], answer: pd.DataFrame, references: list[pd.DataFrame]) -> list[str]:
    """Describe the first wrong cell of each field, against the first reference that has that field."""
    if absent := [row for row in rows if row not in answer.index]:
        return [f"no row {absent[0]}"]
    wrong = []
    for field in check.fields or rows:
        if field not in answer:
            wrong.append(f"no field {field}")
            continue
        expected = next(table for table in references if field in table)[field].reindex(rows)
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
    ratio = (peer.seconds + from_cold * peer.start_up) / result.seconds
    stress = "**" if ratio < 0.995 else ""
    return f"{_time(result)}, {stress}{_rounded(ratio)}×{stress}"


def _target(job: Job, result: Measurement, peer: Measurement | None, floor: Measurement | None) -> str:
    rules = []
    if job.most_seconds:
        rules.append((f"≤ {job.most_seconds:g} s", result.seconds <= job.most_seconds))
    if job.most_gigabytes:
        rules.append((f"≤ {job.most_gigabytes:g} GB", result.peak_bytes <= job.most_gigabytes * 1e9))
    if job.floor and floor:
        ratio = result.seconds / floor.seconds
        rule = f"≤ {job.over_floor:g}× {job.floor.name} ({_time(floor)}, so {ratio:.2f}×)"
        rules.append((rule, ratio <= job.over_floor))
    if job.speedup and peer:
        rules.append((f"≥ {job.speedup:,g}×", peer.seconds >= job.speedup * result.seconds))
    if job.memory_share and peer:
        small_enough = result.peak_bytes <= job.memory_share * peer.peak_bytes
        rules.append((f"≤ {job.memory_share:g} of the memory", small_enough))
    return "; ".join(f"{rule}: {'met' if met else 'MISSED'}" for rule, met in rules)
