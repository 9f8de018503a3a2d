"""The warnings that take a sample or fitted trees. Each is checked whatever the others found."""

from __future__ import annotations

import math
from typing import Any

from ..models.auto.diagnostics import Diagnosis
from ..models.auto.request import Report
from ..models.auto.search import Findings
from .answers import Answers
from .base import percent
from .warnings import FEWEST_ROWS, could_show_a_leak, warn_of_leak

CHANCE = {"roc_auc": 0.5, "r2": 0.0}


def warn_of_repeats(answers: Answers, report: Report) -> None:
    repeated, by_chance = report.repeated
    if report.n_sampled >= FEWEST_ROWS and repeated > max(0.1, 5 * by_chance) and not answers.data.options.groups:
        answers.warn(
            f"{percent(repeated)} of the sampled rows are repeated rows, so held-out rows are not new and scores "
            "may be too high. If they are copies, remove them, or name a column that ties them in groups= (--groups)."
        )


def _drift(answers: Answers, found: Diagnosis) -> None:
    if found.shuffled - found.forward > max(0.15, 4 * found.chance):
        sign = "a model of the first rows does far worse on the last ones"
    elif found.stretch_log_p < math.log(1e-20) and found.stretch_effect > 0.17:
        sign = "it differs from one stretch to the next"
    else:
        return
    answers.warn(
        f"The target drifts along the file: {sign}, so shuffled folds may flatter. "
        "If rows are in order of time, name the column of times in time= (--time)."
    )


def _leaks(answers: Answers, report: Report, found: Findings) -> None:
    def names_of(units: list[int]) -> list[str]:
        return [name for unit in units for name, own in zip(report.names, report.unit_of) if own == unit]

    with_top, without = found.diagnosis.shuffled, found.diagnosis.without_top
    if perfect := names_of(list(found.diagnosis.perfect)):
        warn_of_leak(answers, perfect, f"predict{'s' * (len(perfect) == 1)} the target almost perfectly")
    elif with_top >= 0.8 and 1 - without >= max(2.5 * (1 - with_top), 1.15 - with_top):
        scale = "rank correlation"
        if not answers.target.regression:
            scale, with_top, without = "AUC", (1 + with_top) / 2, (1 + without) / 2
        sign = f"carries the model: without it, the {scale} falls from {with_top:.2f} to {without:.2f}"
        warn_of_leak(answers, names_of([found.diagnosis.top]), sign, "A strong column, or a leak")


def warn_of_findings(answers: Answers, report: Report, found: Findings) -> None:
    if report.n_sampled >= FEWEST_ROWS:
        _drift(answers, found.diagnosis)
    if could_show_a_leak(answers.target):
        _leaks(answers, report, found)


def warn_of_evidence(answers: Answers, evidence: dict[str, Any]) -> None:
    target, bounds = answers.target, evidence["score_interval"]
    if evidence["metric"] == "r2" and not math.isnan(target.wild):
        answers.warn(
            f"One value of {target.name!r}, {target.wild:g}, holds nearly all its variance, so R² says little. "
            "If it is a mistake, correct it; or pass scoring='neg_mean_absolute_error' (--scoring)."
        )
    elif (
        evidence["signal"]
        and bounds
        and bounds[1] < min(CHANCE.get(evidence["metric"], -math.inf), evidence["score_none"])
    ):
        answers.warn(
            "On the rows that judged them, the kept columns predict worse than chance, so what the other rows "
            "showed does not hold there. Look for trends in time, or for a difference between the two sets of rows."
        )
