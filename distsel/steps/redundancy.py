"""Steps that drop a column because another says the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..stats.close_pairs import Pairs
from ..stats.ordering import TIE, best_first
from ..stats.ranks import rank_correlation
from .answers import Answers, Description
from .base import Drop, Outcome, Step
from .requests import ClosePairs, Request, Statistics

PRESENT_SHARE = 0.9
FEWEST_SHARED_ROWS = 3
SUREST_RANK_CHECK = 0.999999


class Precedence:
    """Which of two redundant columns stays: the one closer to the target, then with fewer gaps, then the earlier."""

    def __init__(self, answers: Answers) -> None:
        table, names = answers.statistics, answers.names
        self.gaps = table["missing_rate"].to_numpy()
        self.relation = table["effect_size"].fillna(-1).to_numpy() if answers.data.target else np.zeros(len(names))
        self.forced = np.isin(names, list(answers.keep))
        order = best_first(self.relation, self.gaps, floor=1e-12)
        self.order = order[np.argsort(~self.forced[order], kind="stable")]

    @staticmethod
    def request(data: Description, columns: Sequence[str] | None = None) -> Statistics:
        return Statistics(["test"] if data.target else [], columns)

    def why(self, stays: int, goes: int) -> str:
        if self.forced[stays]:
            return "which is named in keep"
        if self.relation[stays] - self.relation[goes] > max(TIE * self.relation[stays], 1e-12):
            return "which is closer to the target"
        return "which has fewer gaps" if self.gaps[stays] < self.gaps[goes] else "which comes first"


@dataclass(frozen=True)
class DropCorrelated(Step):
    """Drop numeric and boolean columns whose |r| with one that stays is above `threshold`.

    The one that stays must be present on 90% of the other's rows, and their rank correlation on a sample must be
    at least half their r: one outlier, or a shared code such as -999, gives unrelated columns an r near 1.

    "greedy" goes through the columns best first. "cluster" keeps the best of each complete-linkage cluster.

    Parameters
    ----------
    threshold : float, default 0.95
    method : {"greedy", "cluster"}, default "greedy"

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> frame = pd.DataFrame({"celsius": [0, 10, 30], "fahrenheit": [32, 50, 86], "rain": [2, 9, 1]})
    >>> ds.select(frame, recipe=[ds.DropCorrelated()]).selected
    ['celsius', 'rain']
    """

    threshold: float = 0.95
    method: str = "greedy"

    def __post_init__(self) -> None:
        self.require_range("threshold", 0, 1)
        self.require_choice("method", ["greedy", "cluster"])

    def requests(self, data: Description) -> Sequence[Request]:
        return [ClosePairs(self.threshold), Statistics("ranks", data.numbers), Precedence.request(data, data.numbers)]

    def decide(self, answers: Answers) -> Outcome:
        names = answers.names
        pairs = answers.pairs
        if pairs is None:
            return Outcome()
        ranks = answers.statistics["sampled_ranks"].tolist()
        present = answers.statistics["present_weight"].to_numpy()
        fewest_shared = FEWEST_SHARED_ROWS * answers.data.setting.row_weight
        precedence = Precedence(answers)
        if self.method == "cluster":
            pairs = _within_clusters(pairs, len(names))
        stand_ins: dict[int, list[tuple[float, int]]] = defaultdict(list)
        for a, b, n, r in zip(
            pairs.first.tolist(), pairs.second.tolist(), pairs.moments.n, pairs.moments.correlation()
        ):
            for goes, stays in ((a, b), (b, a)):
                if n >= max(PRESENT_SHARE * present[goes], fewest_shared) * (1 - TIE):
                    stand_ins[goes].append((r, stays))

        kept: set[int] = set()
        dropped, rows = {}, []
        for column in precedence.order.tolist():
            options = [] if precedence.forced[column] else [pair for pair in stand_ins[column] if pair[1] in kept]
            options.sort(key=lambda pair: (-round(abs(pair[0]), 9), pair[1]))
            match = next((pair for pair in options if _ranks_agree(ranks[column], ranks[pair[1]], pair[0])), None)
            if match is None:
                kept.add(column)
                continue
            r, partner = match
            reason = f"r = {_shown(r, self.threshold)} with {names[partner]}, {precedence.why(partner, column)}"
            dropped[names[column]] = Drop(reason, names[partner])
            rows.append((names[column], names[partner], r))
        return Outcome(
            dropped, details=pd.DataFrame(rows, columns=["feature", "replaced_by", "r"]).set_index("feature")
        )


def _within_clusters(pairs: Pairs, n_columns: int) -> Pairs:
    """The pairs inside complete-linkage clusters, in which every two columns are above the threshold."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    family, distance = pairs.families(n_columns), np.round(1 - np.abs(pairs.moments.correlation()), 9)
    together = np.zeros(len(distance), bool)
    for links in pd.Series(distance).groupby(family[pairs.first]).indices.values():
        members, (a, b) = np.unique([pairs.first[links], pairs.second[links]], return_inverse=True)
        distances = 2 * (1 - np.eye(len(members)))
        distances[a, b] = distances[b, a] = distance[links]
        cluster = fcluster(linkage(squareform(distances), "complete"), 1.5, "distance")
        together[links] = cluster[a] == cluster[b]
    return pairs[together]


def _ranks_agree(a: np.ndarray, b: np.ndarray, r: float) -> bool:
    """Columns too sparse to vary in the sample can only be judged by r, and must then be copies."""
    ranked = rank_correlation(a, b)
    return abs(r) > SUREST_RANK_CHECK if np.isnan(ranked) else bool(ranked * np.sign(r) >= abs(r) / 2)


def _shown(r: float, threshold: float) -> str:
    """Enough digits to tell r from the threshold."""
    return f"{r:.{next((digits for digits in range(2, 9) if round(abs(r), digits) > threshold), 9)}f}"
