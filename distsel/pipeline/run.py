"""Runs a recipe's steps in order, and gathers their verdicts into a Selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .. import __version__
from ..engine.dataset import Study, as_table
from ..errors import few
from ..results.selection import Selection
from ..steps.base import Outcome, Step
from ..steps.scores import PROFILE, why_unsupported
from .association import likeness_tables
from .recipes import Recipe


class _Ledger:
    """Every column's verdict so far."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.verdicts: dict[str, dict[str, Any]] = {}
        self.scores: dict[str, dict[str, Any]] = {}
        self.details: dict[str, pd.DataFrame] = {}
        self.funnel: list[dict[str, Any]] = []
        self.has_new_columns = True
        self.evidence: dict[str, Any] | None = None
        self.admit(study.candidates)

    def admit(self, names: Sequence[str]) -> None:
        for name in names:
            kind = self.study.kind(name)
            self.verdicts[name] = {
                "kind": kind,
                "kept": True,
                "dropped_by": None,
                "reason": "no step dropped it",
                "replaced_by": None,
            }
            if name in self.study.options.keep:
                self.verdicts[name]["reason"] = "named in keep"
            elif kind == "unsupported":
                self.verdicts[name].update(
                    kept=False, dropped_by="Unsupported", reason=why_unsupported(self.study, name)
                )

    @property
    def in_play(self) -> list[str]:
        return self.study.supported([name for name, verdict in self.verdicts.items() if verdict["kept"]])

    def enter(self, step: Step, outcome: Outcome) -> None:
        forced, before = set(self.study.options.keep), len(self.in_play)
        for name in outcome.kept.keys() - forced:
            self.verdicts[name]["reason"] = outcome.kept[name]
        for name in outcome.dropped.keys() - forced:
            self.verdicts[name].update(outcome.dropped[name]._asdict(), kept=False, dropped_by=step.name)
        if outcome.scores is not None:
            for column, values in outcome.scores.to_dict().items():  # a later step's value is the one that it quotes
                self.scores.setdefault(column, {}).update(values)
        repeats = sum(entry["step"] == step.name for entry in self.funnel)
        label = f"{step.name} {repeats + 1}" if repeats else step.name
        tables = {label: outcome.details, f"{label} curve": outcome.curve}
        self.details |= {key: table for key, table in tables.items() if table is not None}
        self.has_new_columns = bool(outcome.added)
        if outcome.added:  # each goes after its source
            order = dict.fromkeys(each for name in self.verdicts for each in (name, *outcome.added.get(name, ())))
            self.admit([name for name in order if name not in self.verdicts])
            self.verdicts = {name: self.verdicts[name] for name in order}
        self.funnel.append(
            {
                "step": step.name,
                "before": before,
                "after": len(self.in_play),
                "n_rows": self.study.sampled_rows or outcome.n_rows or self.study.n_rows,
            }
        )
        self.evidence = outcome.evidence or (None if outcome.dropped else self.evidence)

    def table(self) -> pd.DataFrame:
        described = as_table(self.study.known(list(self.verdicts), ["counts", "moments", "distinct"]))
        verdicts = pd.DataFrame(list(self.verdicts.values()), described.index, dtype=object).astype({"kept": bool})
        scores = {column: [values.get(name) for name in self.verdicts] for column, values in self.scores.items()}
        return pd.concat([verdicts, pd.DataFrame(scores, described.index), described.filter(PROFILE)], axis=1)


def _warn_of_gaps(study: Study) -> int:
    """Say what was left out or taken as missing. Returns the number of infinities."""
    counts = study.known(study.candidates, ["counts"])
    infinite = {name: count for name, column in counts.items() if (count := column.get("n_infinite"))}
    if total := sum(infinite.values()):
        study.warn(f"Infinite values were taken as missing: {total:,} in {few(infinite)}.")
    if (target := study.plan.target) and target.n_missing:
        study.warn(f"Rows without a target were left out of the scores: {target.n_missing:,} of {study.n_rows:,}.")
    return total


def _facts(study: Study, recipe: Recipe, ledger: _Ledger) -> dict[str, Any]:
    target, options, source = study.plan.target, study.options, study.source
    return {
        "distsel": __version__,
        "recipe": recipe.record(),
        "input": {
            "name": source.name,
            "fingerprint": source.fingerprint,
            "assumed": source.assumed,
            "columns": [name for name in source.fields if name not in source.index_columns],
        },
        "options": options.record(),
        "target": target and target.name,
        "task": target and target.task,
        "positive": target and target.positive,
        "n_rows": study.n_rows,
        "n_without_target": target.n_missing if target else 0,
        "n_infinite": _warn_of_gaps(study),
        "exact": study.exact,
        "derived": {name: vars(column) for name, column in study.plan.catalog.derived.items()},
        "steps": ledger.funnel,
        "evidence": ledger.evidence,
    }


def run_recipe(study: Study, recipe: Recipe) -> Selection:
    for step in recipe.steps:
        step.check(study)
    ledger = _Ledger(study)
    for index, step in enumerate(recipe.steps):
        names, study.sampled_rows = ledger.in_play, 0
        if ledger.has_new_columns:
            study.prepare(
                {name: {need for later in recipe.steps[index:] for need in later.needs(study, name)} for name in names}
            )
        ledger.enter(step, step.apply(study, names) if names else Outcome())
    facts = _facts(study, recipe, ledger)
    table = ledger.table()
    return Selection(table, ledger.details | likeness_tables(study, table), study.warnings, facts, study.inputs)
