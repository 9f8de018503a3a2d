"""The step behind `auto`: forward-backward selection, with boosted trees as the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import require
from ..models.auto.forward import RELATED
from ..models.auto.request import Report, Search
from ..models.auto.search import Findings
from ..results.nested import n_doubtful, verdicts
from ..stats.metrics.tails import corrected
from .answers import Answers, Description
from .base import Drop, Outcome, Step, by_feature
from .diagnostics import warn_of_evidence, warn_of_findings, warn_of_repeats
from .learning import scorer_for, scorer_of, scores_weighted
from .ranking import KeepBest
from .requests import Request, Statistics

OVERLAPS = 0.3  # the correlation of two effects, from which a related column is said to be covered
NEAR_COPY = 0.8  # and from which any is


@dataclass(frozen=True)
class BoostedTrees(Step):
    """Rank the columns by what each adds to boosted trees, on every row.

    With `k`, keep the best k together. Without it, keep those that are shown to add something, and more where the
    rows are too few to tell. The result's `evidence` is measured on rows that did not choose.

    Parameters
    ----------
    k : int, optional

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> ds.select(frame, "price", recipe=[ds.BoostedTrees(2)]).selected
    ['rooms', 'area']
    """

    k: int | None = None

    def __post_init__(self) -> None:
        self.require_count("k", optional=True)

    def check(self, data: Description) -> None:
        target, loss = data.require_target(), data.options.loss
        require(
            loss is None or (loss == "log") == (target.task != "regression"),
            f"loss={loss!r} does not suit the task, {target.task}; leave it out, or set task.",
        )
        require(
            loss not in ("poisson", "tweedie") or target.lowest >= 0,
            f"loss={loss!r} needs a target of 0 or more, and {target.name!r} has {target.lowest:g}; use loss='huber'.",
        )

    def requests(self, data: Description) -> Sequence[Request]:
        is_ranking = data.require_target().task == "ranking"
        search = Search(self.k, None, False) if is_ranking else Search(self.k, scorer_for(data), scores_weighted(data))
        return [Statistics("dependence"), search]

    def decide(self, answers: Answers) -> Outcome:
        report = answers.require_search()
        found = report.findings
        if found is None:
            rest = "the columns were ranked by their own scores" if self.k else "none was dropped on that ground"
            answers.warn(f"There are too few rows, or too few of a class, to compare sets of columns, so {rest}.")
            return KeepBest("dependence", k=self.k).decide(answers) if self.k else Outcome()
        warn_of_repeats(answers, report)
        warn_of_findings(answers, report, found)
        details = _details(answers, report, found)
        if not found.signal:
            answers.warn(
                f"Found no signal: no set of columns predicts {answers.target.name!r} better than chance, "
                "so any choice among them is doubtful."
            )
        decided = verdicts(details, self.k)
        dropped = {each.Index: Drop(each.reason, each.replaced_by) for each in decided[~decided["kept"]].itertuples()}
        evidence = _evidence(answers, report, found, details[decided["kept"]])
        warn_of_evidence(answers, evidence)
        return Outcome(
            dropped,
            decided["reason"][decided["kept"]].to_dict(),
            details[["rank", "importance", "chosen_share"]],
            details,
            _curve(found, details),
            evidence=evidence,
        )


def _details(answers: Answers, report: Report, found: Findings) -> pd.DataFrame:
    ranking, unit_of, names = found.ranking, report.unit_of, np.array(report.names, object)
    ranks = np.zeros(len(names), int)
    ranks[ranking.units] = 1 + np.arange(len(ranking.units))
    ranks = ranks[unit_of]
    related = ranking.related | (ranks <= ranking.n_needed)
    if answers.target.task != "ranking":  # it must not be called unrelated beside a q-value that says otherwise
        related |= corrected(answers.statistics["dependence_p"].loc[report.names].to_numpy(float), "fdr_bh") < RELATED
    has_partner = found.likeness >= np.where(related, OVERLAPS, NEAR_COPY)
    has_partner &= unit_of[found.partners] != unit_of
    mates = np.full(len(names), None)  # for the first of a pair, the column that it waits for
    for pair in reversed(ranking.head.pairs):
        first, second = sorted(pair, key=ranks.__getitem__)
        if ranks[first] < ranks[second] <= ranking.n_needed and first not in ranking.head.alone.admitted:
            mates[first] = names[second]
    group_of = answers.data.options.group_of
    details = by_feature(
        report.names,
        rank=ranks,
        importance=ranking.gains[unit_of] / ranking.head.null_loss,
        chosen_share=found.chosen_shares[unit_of],
        chosen=ranks <= found.size,
        needed=(ranks <= ranking.n_needed) & (ranking.gains[unit_of] > 0) & found.signal,
        helps_with_others=(ranks <= found.size) & found.grew,
        related=related,
        forced=np.isin(unit_of, unit_of[np.isin(names, answers.keep)]),
        partner=np.where(has_partner, names[found.partners], None),
        partner_r=np.where(has_partner, found.likeness.round(3), np.nan),
        mate=mates,
        group=np.array([group_of.get(name) for name in report.names], object),
    )
    return details.astype({"partner": object, "mate": object, "group": object}).loc[answers.names]


def _curve(found: Findings, details: pd.DataFrame) -> pd.DataFrame:
    sizes, scores, errors = found.curve.T
    ranks = details["rank"].sort_values(kind="stable")
    columns = [ranks.index[ranks <= size].tolist() for size in sizes]
    index = pd.Index(sizes.astype(int), name="n_features")
    return pd.DataFrame({"score": scores, "score_se": errors, "columns": columns}, index)


def _judged_on(answers: Answers, found: Findings) -> str:
    options = answers.data.options
    if options.validation is not None:
        return "the validation data"
    if found.evidence["judged_on"] == "reserved rows" and options.time is not None:
        return "the latest rows"
    return found.evidence["judged_on"]


def _evidence(answers: Answers, report: Report, found: Findings, kept: pd.DataFrame) -> dict[str, Any]:
    is_ranking = answers.target.task == "ranking"
    return {
        "metric": "ndcg" if is_ranking else scorer_of(answers).name,
        **found.evidence,
        "judged_on": _judged_on(answers, found),
        "n_all": len(report.names),
        "n_chosen": len(kept),
        "n_doubtful": n_doubtful(kept),
        "n_sample_rows": report.n_tree_rows,
        "signal": found.signal,
        "learner": "oblivious trees",
    }
