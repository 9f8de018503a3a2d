"""Runs a recipe's steps in order, and gathers their verdicts into a Selection."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from .. import __version__
from ..engine.dataset import Dataset
from ..errors import few, require, unknown
from ..options import SplitterFolds
from ..results.selection import Selection
from ..steps.base import Drop, Outcome, Step
from ..steps.scores import check_requests
from .association import association_tables
from .passes import Passes, describe, supported
from .planner import plan
from .recipes import Recipe
from .tables import PROFILE, why_unsupported

VERDICT = ("kind", "kept", "dropped_by", "reason", "replaced_by")


class _Verdicts:
    """Every column's verdict so far."""

    def __init__(self, passes: Passes) -> None:
        self._passes = passes
        self.verdicts: dict[str, dict[str, Any]] = {}
        self.scores: dict[str, dict[str, Any]] = {}
        self.details: dict[str, pd.DataFrame] = {}
        self.funnel: list[dict[str, Any]] = []
        self.evidence: dict[str, Any] | None = None
        self.admit(passes.dataset.candidates)

    def admit(self, names: Sequence[str]) -> None:
        dataset = self._passes.dataset
        for name in names:
            kind = dataset.context.catalog.fields[name].kind
            self.verdicts[name] = {
                "kind": kind,
                "kept": True,
                "dropped_by": None,
                "reason": "no step dropped it",
                "replaced_by": None,
            }
            if name in dataset.options.keep:
                self.verdicts[name]["reason"] = "named in keep"
            elif kind == "unsupported":
                self.verdicts[name].update(kept=False, dropped_by="Unsupported", reason=why_unsupported(dataset, name))

    @property
    def in_play(self) -> list[str]:
        return supported(self._passes.dataset, (name for name, verdict in self.verdicts.items() if verdict["kept"]))

    def enter(self, step: Step, outcome: Outcome, n_rows: int) -> None:
        before = self.in_play
        for name in {*outcome.kept, *outcome.dropped}.difference(self.verdicts):
            raise unknown(f"column (in {step.name}'s outcome)", name, self.verdicts)
        judged = set(before).difference(self._passes.dataset.options.keep)
        for name in judged.intersection(outcome.kept):
            self.verdicts[name]["reason"] = outcome.kept[name]
        dropped = judged.intersection(outcome.dropped)
        for label, members in self._passes.dataset.options.feature_groups.items():
            if set(before).intersection(members) - dropped:
                for name in dropped.intersection(members):
                    self.verdicts[name]["reason"] = f"stays with its group {label}"
                dropped.difference_update(members)
        for name in dropped:
            drop = outcome.dropped[name]
            drop = drop if isinstance(drop, Drop) else Drop(str(drop))
            self.verdicts[name].update(drop._asdict(), kept=False, dropped_by=step.name)
        if outcome.scores is not None:
            scores = outcome.scores.drop(columns=[*VERDICT, *PROFILE], errors="ignore")  # the table has those anyway
            for column, values in scores.to_dict().items():  # a later step's value is the one that it quotes
                self.scores.setdefault(column, {}).update(values)
        repeats = sum(entry["step"] == step.name for entry in self.funnel)
        label = f"{step.name} {repeats + 1}" if repeats else step.name
        tables = {label: outcome.details, f"{label} curve": outcome.curve}
        self.details |= {key: table for key, table in tables.items() if table is not None}
        if outcome.added:  # each goes after its source
            by_source = defaultdict(list)
            for name, column in outcome.added.items():
                by_source[column.source].append(name)
            order = dict.fromkeys(each for name in self.verdicts for each in (name, *by_source[name]))
            self.admit([name for name in order if name not in self.verdicts])
            self.verdicts = {name: self.verdicts[name] for name in order}
        self.funnel.append(
            {
                "step": step.name,
                "before": len(before),
                "after": len(self.in_play),
                "n_rows": outcome.n_rows or n_rows,
            }
        )
        self.evidence = outcome.evidence or (None if outcome.dropped else self.evidence)

    def table(self) -> pd.DataFrame:
        described = self._passes.table(list(self.verdicts))
        verdicts = pd.DataFrame(list(self.verdicts.values()), described.index, dtype=object).astype({"kept": bool})
        scores = {column: [values.get(name) for name in self.verdicts] for column, values in self.scores.items()}
        return pd.concat([verdicts, pd.DataFrame(scores, described.index), described.filter(PROFILE)], axis=1)


def _warn_of_gaps(passes: Passes) -> int:
    """Say what was left out or taken as missing. Returns the number of infinities."""
    dataset = passes.dataset
    counts = passes.table(dataset.candidates).get("n_infinite", pd.Series())
    infinite = counts[counts > 0]
    if total := int(infinite.sum()):
        passes.warn(f"Infinite values were taken as missing: {total:,} in {few(infinite.index)}.")
    if (target := dataset.context.target) and target.n_missing:
        passes.warn(f"Rows without a target were left out of the scores: {target.n_missing:,} of {dataset.n_rows:,}.")
    return total


def _facts(passes: Passes, recipe: Recipe, verdicts: _Verdicts) -> dict[str, Any]:
    dataset = passes.dataset
    target, source = dataset.context.target, dataset.source
    not_inputs = {*source.index_columns, SplitterFolds.column}
    return {
        "distsel": __version__,
        "recipe": recipe.record(),
        "input": {
            "name": source.name,
            "fingerprint": source.fingerprint,
            "assumed": source.assumed,
            "snapshot": source.snapshot,
            "columns": [name for name in source.fields if name not in not_inputs],
        },
        "options": dataset.options.record(),
        "target": target and target.name,
        "task": target and target.task,
        "positive": target and target.positive,
        "n_rows": dataset.n_rows,
        "n_without_target": target.n_missing if target else 0,
        "n_infinite": _warn_of_gaps(passes),
        "exact": passes.exact,
        "derived": {name: vars(column) for name, column in dataset.context.catalog.derived.items()},
        "passes": passes.made,
        "steps": verdicts.funnel,
        "evidence": verdicts.evidence,
    }


def _check_groups(groups: Mapping[str, Sequence[str]]) -> None:
    counts = Counter(name for members in groups.values() for name in members)
    shared = [name for name, count in counts.items() if count > 1]
    require(not shared, f"Two of feature_groups hold {few(shared)}; put each column in one group.")


def run_recipe(dataset: Dataset, recipe: Recipe) -> Selection:
    passes = Passes(dataset)
    verdicts = _Verdicts(passes)
    data = describe(dataset, verdicts.in_play)
    _check_groups(dataset.options.feature_groups)
    for step in recipe.steps:
        step.check(data)
        check_requests(data, step.requests(data))
    for before, step in plan(recipe.steps, data):
        names = verdicts.in_play
        if not names:
            verdicts.enter(step, Outcome(), dataset.n_rows)
            continue
        for each in before:
            passes.make(each, names)
        requests = step.requests(describe(passes.dataset, names))
        passes.make_up(requests, names)
        answers = passes.answers(requests, names)
        outcome = step.decide(answers)
        require(isinstance(outcome, Outcome), f"{step.name}.decide gave {outcome!r}; return a ds.Outcome.")
        passes.add_columns(outcome.added)
        verdicts.enter(step, outcome, answers.models.n_rows if answers.models else dataset.n_rows)
    passes.report_rescans()
    facts = _facts(passes, recipe, verdicts)
    table = verdicts.table()
    details = verdicts.details | association_tables(passes, table)
    return Selection(table, details, passes.warnings, facts, dataset.inputs)
