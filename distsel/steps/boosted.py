"""The step behind `auto`: boosted trees choose, and rows that they never saw judge the choice."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..models.sample import SampleSize
from ..models.scoring import Scorer
from ..models.search import Curve, standard_error
from ..stats.metrics.tails import corrected
from .answers import Answers, Description
from .base import Drop, Outcome, Step, best_k, by_feature
from .diagnostics import diagnose
from .learning import scorer_for, scorer_of, scores_weighted
from .ranking import KeepBest
from .requests import Fits, Request, Statistics
from .searches import curve_table

if TYPE_CHECKING:
    from ..models.elimination import Path
    from ..models.nested_cv import NestedSplits, Split

FEWEST_ROWS = 30
FEWEST_ROWS_FOR_NO_SIGNAL = 100
SIGNAL_Z = 3.5
SAMPLE_CELLS = 2 * 10**7
CELL_BYTES = 16


class _NestedSearch:
    """The eliminations of one run, and the choices that follow from them. A choice is a place in a path's subsets."""

    def __init__(self, answers: Answers, names: Sequence[str], k: int | None, runs: Any, nested: NestedSplits) -> None:
        from ..models.elimination import sizes_from

        self.answers, self.names, self.k, self.runs, self.nested = answers, names, k, runs, nested
        self.sizes = sizes_from(len(names), max(k or 1, len(runs.eliminator.forced)))
        self._given = {"features": np.arange(len(names)), "with_baselines": k is not None}
        inner = [split for outer in nested.outers for split in outer.inner]
        self.paths = runs.paths([*nested.choosing, *inner], self._given | {"sizes": self.sizes})
        self.choice = self.choose(nested.choosing)

    def scores(self, splits: Sequence[Split]) -> np.ndarray:
        return np.hstack([self.paths[split].scores for split in splits])

    def choose(self, splits: Sequence[Split]) -> int:
        from ..models import elimination

        last = len(self.sizes) - 1
        if not splits:
            return last if self.k else 0
        scores = self.scores(splits)
        if self.k:
            return last + int(scores[last:].mean(axis=1).argmax())
        bounded = self.runs.eliminator.scorer.name in ("r2", "roc_auc")
        related = int(np.mean([self.paths[split].n_related for split in splits]))
        tested = self.nested.effective[[split.test for split in splits]].sum(axis=0)
        unit = 1.0 if bounded else abs(scores[0].mean())
        return elimination.smallest_without_loss(self.sizes, scores, unit, related, int(np.sort(tested)[-2:][0]))

    def conclude(self) -> tuple[np.ndarray, Path]:
        """Each outer split's score with all columns and with the choice of its own training rows; the final path."""
        outers = self.nested.outers
        choices = [self.choose(outer.inner) for outer in outers]
        waiting = [outer.split for outer in outers if outer.split not in self.paths]
        self.paths |= self.runs.paths(waiting, self._given | {"sizes": self.sizes[: max(choices) + 1]}, self._final())
        judged = [self.paths[outer.split].scores[[0, choice], 0] for outer, choice in zip(outers, choices)]
        return np.array(judged), self.paths[None]

    def _final(self) -> dict[str, Any]:
        """Eliminate on every sampled row, from the columns that any fold or the scores on all rows favour."""
        size = self.sizes[min(self.choice, len(self.sizes) - 1)]
        roomy = max((at for at, each in enumerate(self.sizes) if each >= 1.5 * size), default=0)
        log_p = self.answers.statistics["dependence_log10_p"].fillna(0).to_numpy()
        favoured = [np.argsort(log_p, kind="stable")[:size]]
        for path in self.paths.values():
            favoured += [path.subsets[roomy], *path.subsets[len(self.sizes) :]]
        pool = np.unique(np.concatenate(favoured))
        sampled = self.nested.counts.sum() < self.answers.target.counts.sum()
        return self._given | {
            "train": self.nested.own,
            "features": pool,
            "sizes": [len(pool), *(each for each in self.sizes if size <= each < len(pool))],
            "all_rows": np.sqrt(-2 * math.log(10) * log_p[pool]) if sampled else None,
        }

    def association(self) -> np.ndarray:
        return np.nanmean(np.hstack([self.paths[split].association for split in self.nested.choosing]), axis=1)

    def beats_chance(self) -> bool:
        from ..models.elimination import chance_association

        tested = self.nested.effective[[split.test for split in self.nested.choosing]].sum(axis=0)
        noise = chance_association(tested) * math.sqrt(self.answers.data.setting.design_effect)
        return bool(self.association().max() > SIGNAL_Z * noise)

    def has_signal(self) -> bool:
        p_values = self.answers.statistics["dependence_p"].to_numpy(float)
        return self.beats_chance() or bool((corrected(p_values, "fdr_bh") < 0.005).any())


@dataclass(frozen=True)
class BoostedTrees(Step):
    """Eliminate by boosted trees over shrinking subsets of columns, on the sample.

    With `k`, keep the best k together. Without it, keep the smallest set that loses nothing against all columns,
    and more where the rows are too few to tell. The result's `evidence` is measured on rows that did not choose.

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
        scorer_for(data)

    def requests(self, data: Description) -> Sequence[Request]:
        """Fewer rows as the table widens, since the first rounds cost rows times columns."""
        size = SampleSize(data.options.max_rows, "fitting" if scores_weighted(data) else "", CELL_BYTES, SAMPLE_CELLS)
        return [Statistics("dependence"), Fits(size)]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        enough = answers.target.counts.sum() >= FEWEST_ROWS
        runs = answers.require_models().eliminations(scorer_of(answers), names) if enough else None
        if runs is None or runs.overview.nested is None:
            rest = "the columns were ranked by their own scores" if self.k else "none was dropped on that ground"
            answers.warn(f"There are too few rows, or too few of a class, to compare sets of columns, so {rest}.")
            return KeepBest("dependence", k=self.k).decide(answers) if self.k else Outcome()
        search = _NestedSearch(answers, names, self.k, runs, runs.overview.nested)
        (judged, final), signal = search.conclude(), search.has_signal()
        details = _details(search, final)
        if signal:
            diagnose(answers, search.runs, search.nested, details, search.sizes, search.association())
        as_classes = self._as_classes(answers, names) if answers.target.may_be_classes else None
        if as_classes is not None:
            details = self._under_either(answers, details, as_classes) if search.beats_chance() else as_classes
            signal = True
        dropped, kept = self._verdicts(search, details, signal)
        curve = Curve(np.array(search.sizes), search.scores(search.nested.choosing)[: len(search.sizes)])
        evidence = _evidence(search, judged, signal, len(names) - len(dropped.keys() - set(answers.keep)))
        scores = details[["rank", "importance", "chosen_share"]]
        return Outcome(
            dropped, kept, scores, scores, curve_table(curve), evidence=evidence, n_rows=evidence["n_sample_rows"]
        )

    def _as_classes(self, answers: Answers, names: Sequence[str]) -> pd.DataFrame | None:
        """The details of a choice for the target's values as classes; None if that finds no signal.

        A column that marks only the middle one of three values does not move their mean.
        """
        runs = answers.require_models().eliminations(Scorer(None, regression=False), names)
        if runs.overview.nested is None:
            return None
        search = _NestedSearch(answers, names, self.k, runs, runs.overview.nested)
        _, final = search.conclude()
        return _details(search, final) if search.has_signal() else None

    def _under_either(self, answers: Answers, as_number: pd.DataFrame, as_classes: pd.DataFrame) -> pd.DataFrame:
        """Both choices together; with `k`, the most important of them."""
        details = as_number.where(as_number >= as_classes, as_classes)
        order = np.lexsort((as_number["rank"], -details["importance"], ~details["chosen"]))
        details["rank"] = np.argsort(order) + 1
        if self.k:
            names = list(details.index)
            details["chosen"] = details.index.isin(best_k(answers, [names[at] for at in order], self.k))
        return details

    def _verdicts(
        self, search: _NestedSearch, details: pd.DataFrame, signal: bool
    ) -> tuple[dict[str, Drop], dict[str, str]]:
        answers, folds, size = search.answers, search.nested.n_folds, int(details["chosen"].sum())
        if not signal:
            scarce = search.nested.counts.sum() < FEWEST_ROWS_FOR_NO_SIGNAL
            then = (
                "the choice is arbitrary"
                if self.k
                else "so few rows cannot rule any out"
                if scarce
                else "none was kept"
            )
            answers.warn(
                f"Found no signal: no set of columns predicts {answers.target.name!r} better than chance, and {then}."
            )
            if not self.k:
                return {} if scarce else dict.fromkeys(
                    details.index, Drop("no set of columns does better than chance")
                ), {}
        places = {
            row.Index: f"ranks {row.rank:,} of {len(details):,}, "
            f"chosen in {round(row.chosen_share * folds)} of {folds} folds"
            for row in details.itertuples()
        }
        why = f"outside the best {size:,}" if self.k else f"adds nothing to the best {size:,}"
        return {name: Drop(f"{why}: {places[name]}") for name in details.index[~details["chosen"]]}, places


def _details(search: _NestedSearch, final: Path) -> pd.DataFrame:
    chosen = final.subsets[search.choice - len(search.sizes) - 2 if search.k else -1]
    features = np.arange(len(search.names))
    paths = [search.paths[split] for split in search.nested.choosing]
    lasted = np.mean([np.log(path.last_size) for path in paths], axis=0)
    is_chosen = np.isin(features, chosen)
    order = np.lexsort((lasted, -final.gains, np.where(final.last_size > 0, final.last_size, np.inf) * ~is_chosen))
    share = np.mean([np.isin(features, path.subsets[search.choice]) for path in paths], axis=0)
    return by_feature(
        search.names, rank=np.argsort(order) + 1, importance=final.gains, chosen_share=share, chosen=is_chosen
    )


def _evidence(search: _NestedSearch, judged: np.ndarray, signal: bool, n_chosen: int) -> dict[str, Any]:
    nested = search.nested
    return {
        "metric": search.runs.eliminator.scorer.name,
        "score_all": judged[:, 0].mean(),
        "score_chosen": judged[:, 1].mean(),
        "difference_se": standard_error(judged[:, 1] - judged[:, 0]) if len(judged) > 1 else None,
        "n_all": len(search.names),
        "n_chosen": n_chosen,
        "judged_on": nested.judged_on,
        "n_judged_rows": nested.counts[[outer.split.test for outer in nested.outers]].sum(),
        "n_sample_rows": nested.counts[list(nested.own)].sum(),
        "n_folds": nested.n_folds,
        "signal": signal,
        "learner": search.runs.overview.learner,
    }
