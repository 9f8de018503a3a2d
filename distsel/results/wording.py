"""What the terminal, the report and the notebook all say about a selection."""

from __future__ import annotations

from typing import Any, NamedTuple

import pandas as pd

from .record import Record, strongest_first

METRIC_NAMES = {"roc_auc": "AUC", "r2": "R²", "ndcg": "NDCG"}
JUDGED_ON = {
    "reserved rows": "{:,} reserved rows, which took no part in choosing",
    "outer folds": "{:,} rows in outer folds, each of which judged a search that had not seen it",
    "the latest rows": "{:,} of the latest rows, which took no part in choosing",
    "the validation data": "{:,} rows of the validation data, which took no part in choosing",
}


class Verdict(NamedTuple):
    claim: str
    basis: str


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(selection: Record) -> str:
    aim = f" for {selection.target}" if selection.target else ""
    return f"Kept {len(selection.selected):,} of {counted(len(selection.table), 'column')}{aim}"


def setting(selection: Record) -> str:
    facts = selection.facts
    parts = [
        counted(facts["n_rows"], "row"),
        selection.task,
        selection.positive is not None and f"positive class {selection.positive}",
        f"recipe {facts['recipe']['name']}",
        not selection.exact and "rank statistics from bins",
    ]
    return ", ".join(str(part) for part in parts if part)


def metric_name(name: str) -> str:
    return METRIC_NAMES.get(name, name)


def _score(value: Any) -> str:
    if not isinstance(value, int | float):
        return "undefined"
    return f"{value:,.3f}" if value == 0 or 1e-3 <= abs(value) < 1e4 else f"{value:.4g}"


def verdict(selection: Record) -> Verdict | None:
    """The held-out comparison, and the rows that it was measured on."""
    if not (evidence := selection.evidence):
        return None
    metric, with_all = metric_name(evidence["metric"]), _score(evidence["score_all"])
    filtered = " that passed the filters" if evidence["n_all"] < len(selection.table) else ""
    everything = f"all {evidence['n_all']:,}{filtered}"
    rows = JUDGED_ON.get(evidence["judged_on"], "{:,} held-out rows").format(evidence["n_judged_rows"])
    if not evidence["signal"]:
        return Verdict(
            "No signal: no set of columns predicts the target better than chance.",
            f"Held-out {metric} is {with_all} with {everything}, measured on {rows}.",
        )
    chosen = _score(evidence["score_chosen"])
    if bounds := evidence.get("score_interval"):
        chosen += f" (95% interval {_score(bounds[0])} to {_score(bounds[1])})"
    count = f"{evidence['n_chosen']:,}"
    # Outer folds judge the procedure, since each repeats it and may choose other columns.
    which = f"{count} chosen in this way" if evidence["judged_on"] == "outer folds" else f"the {count} chosen"
    basis = [f"Measured on {rows}."]
    if error := evidence["difference_se"]:
        basis.append(f"The difference has a standard error of {_score(error)}.")
    if loss := evidence.get("loss"):
        basis.append(f"Chosen by {loss} loss.")
    if doubtful := evidence.get("n_doubtful"):
        basis.append(f"The rows cannot tell whether {doubtful:,} of the kept columns add anything.")
    return Verdict(f"Held-out {metric} is {chosen} with {which}, and {with_all} with {everything}.", " ".join(basis))


def kept(selection: Record) -> pd.DataFrame:
    return strongest_first(selection.table[selection.table["kept"]])


def dropped(selection: Record) -> dict[str, pd.DataFrame]:
    """The columns that each step dropped, in the recipe's order."""
    table = selection.table
    steps = dict.fromkeys(["Unsupported", *(entry["step"] for entry in selection.facts["steps"])])
    return {step: strongest_first(group) for step in steps if len(group := table[table["dropped_by"] == step])}
