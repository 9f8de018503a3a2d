"""Run a job's contenders, compare their answers and word the rows of the table."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.jobs import Check, Job
from benchmarks.runner import Contender, ContenderError, Measurement, measure
from benchmarks.workloads import Dataset

HEADER = ("job", "contender", "time", "peak memory", "fastest peer ÷ time", "target", "answers agree")
LEGEND = """\
Answers are compared with the first peer's, or with distsel's first for a field that no peer gives; the tolerance is
relative above 1 and absolute below. "parts added up" sums the fastest peer of each part, and shows their largest peak.
distsel-command includes starting Python and saving the result. A time marked "scaled" is an estimate from the
part that it names. Permutation, Lasso and mRMR agree only as far as different shuffles, folds and noise allow."""


@dataclasses.dataclass
class Bench:
    """One workload's measurements. Each is taken once, so a job made of parts reuses theirs."""

    workload: str
    data: Dataset
    warm_up: Dataset
    repeat: int
    only: list[str]
    failed: bool = False
    taken: dict[Contender, Measurement | None] = dataclasses.field(default_factory=dict)

    def rows(self, job: Job) -> Iterator[tuple[str, ...]]:
        peers = self._run(job, job.peers) | self._added_up(job)
        floors = self._run(job, (job.floor,) if job.floor else ())
        ours = self._run(job, job.ours)
        fastest, floor = _fastest(peers), _fastest(floors)
        answers = [result.answer for result in (peers | ours).values() if result]
        targeted = [each.name for each in job.ours if each.has_target and self.workload in job.target_workloads]
        for name, result in (floors | peers | ours).items():
            if result is None:
                yield job.name, name, "FAILED", "", "", "", ""
                continue
            yield (
                job.name,
                f"{name} (the floor)" if name in floors else name,
                _time(result),
                f"{result.peak_bytes / 1e9:.2f} GB",
                f"{fastest.seconds / result.seconds:.2f}×" if fastest else "",
                _target(job, result, fastest, floor) if name in targeted else "",
                "" if name in floors else self._agreement(job.check, result.answer, answers),
            )

    def _run(self, job: Job, contenders: tuple[Contender, ...]) -> dict[str, Measurement | None]:
        chosen = [each for each in contenders if not self.only or each.name in self.only]
        for contender in chosen:
            if contender in self.taken:
                continue
            print(f"{self.workload}: {job.name}: {contender.name}", file=sys.stderr)
            try:
                self.taken[contender] = measure(contender, self.data, self.warm_up, self.repeat)
            except ContenderError as error:
                print(error, file=sys.stderr)
                self.taken[contender], self.failed = None, True
        return {each.name: self.taken[each] for each in chosen}

    def _added_up(self, job: Job) -> dict[str, Measurement | None]:
        parts = [best for part in job.parts if (best := _fastest(self._run(part, part.peers)))]
        if not parts or len(parts) < len(job.parts):
            return {}
        answer = pd.concat([part.answer for part in parts], axis=1)
        total = Measurement(sum(part.seconds for part in parts), max(part.peak_bytes for part in parts), answer)
        return {"parts added up": total}

    def _agreement(self, check: Check, answer: pd.DataFrame, answers: list[pd.DataFrame]) -> str:
        if check.fields == ():
            return "not compared"
        if answer is answers[0]:
            return "reference" if len(answers) > 1 else "not compared"
        wrong = disagreements(check, check.rows(self.data), answer, answers)
        self.failed |= bool(wrong)
        return f"NO: {'; '.join(wrong[:3])}" if wrong else f"yes, to {check.tolerance:.0e}"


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


def _fastest(results: dict[str, Measurement | None]) -> Measurement | None:
    return min(filter(None, results.values()), key=lambda result: result.seconds, default=None)


def _time(result: Measurement) -> str:
    part = result.answer.attrs.get("scaled")
    return f"about {result.seconds:,.0f} s (scaled from {part})" if part else f"{result.seconds:.3f} s"


def _target(job: Job, result: Measurement, peer: Measurement | None, floor: Measurement | None) -> str:
    if job.most_seconds:
        return f"≤ {job.most_seconds:g} s: {'met' if result.seconds <= job.most_seconds else 'MISSED'}"
    if job.over_floor and floor:
        ratio = result.seconds / floor.seconds
        return f"≤ {job.over_floor:g}× the floor: {'met' if ratio <= job.over_floor else 'MISSED'} ({ratio:.2f}×)"
    if job.speedup and peer:
        verdict = f"≥ {job.speedup:g}×: {'met' if peer.seconds / result.seconds >= job.speedup else 'MISSED'}"
        if job.memory_share:
            share = result.peak_bytes / peer.peak_bytes
            verdict += f"; ≤ {job.memory_share:g} of its memory: {'met' if share <= job.memory_share else 'MISSED'}"
        return verdict
    return ""
