"""Makes the planned passes, keeps what they give, and hands each step the answers to its requests."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ..data.derived import Derived
from ..engine import close_pairs, gram, sample, search
from ..engine.dataset import Dataset, Read
from ..engine.executor.progress import say
from ..engine.fits import SampledModels, sampled_models
from ..engine.statistics import ColumnStatistics, StatisticsPass
from ..models.auto.request import Report
from ..stats.close_pairs import Pairs
from ..stats.linear.gram import Encoding, Gram
from ..stats.metrics.registry import statistic_named
from ..steps.answers import Answers, Description
from ..steps.requests import ClosePairs, CoMoments, Fits, Request, Search, Statistics
from .planner import Pass, Scan, wanted_statistics

SURVEY = "survey of the target and where"


def describe(dataset: Dataset, names: Sequence[str]) -> Description:
    context = dataset.context
    catalog = context.catalog
    return Description(
        names,
        catalog.fields,
        catalog.derived,
        catalog.unread,
        dataset.n_rows,
        context.target,
        dataset.options,
        context.setting,
    )


def supported(dataset: Dataset, names: Iterable[str]) -> list[str]:
    return [name for name in names if dataset.context.catalog.fields[name].kind != "unsupported"]


def label_of(each: Pass, dataset: Dataset) -> str:
    if isinstance(each, Scan):
        return f"statistics, {'exact' if dataset.sortable else 'from bins'}"
    return {ClosePairs: "correlations", CoMoments: "co-moments", Fits: "sample for models"}[type(each)]


def _encoding(column: Mapping[str, Any], categorical: bool) -> Encoding:
    has_gaps = column["n_missing"] > 0
    if categorical:
        return Encoding(levels=tuple(column["level_keys"]), pooled=column["has_other_levels"], gaps=has_gaps)
    origin = column["centre"]
    if column["is_constant"]:
        return Encoding(origin, filled=has_gaps)
    mean = column["mean"]
    is_flag = (column["min"], column["max"]) == (0, 1) and abs(column["variance"] - mean * (1 - mean)) < 1e-12
    return Encoding(origin, column["median"] - origin, standardised=not is_flag, filled=has_gaps)


class Passes:
    """The results of a run's passes so far."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.made = [SURVEY] if dataset.surveyed else []
        self.warnings = list(dataset.warnings)
        self._suspects: set[str] = set()
        self._found: ColumnStatistics = {}
        self._table = pd.DataFrame()
        self.exact = True
        self._pairs: Pairs | None = None
        self._gram: tuple[pd.Index, Gram] | None = None
        self._models: SampledModels | None = None
        self._search: Report | None = None

    def add_columns(self, derived: Mapping[str, Derived]) -> None:
        self.dataset = self.dataset.with_columns(derived)

    def values_of(self, name: str) -> dict[str, Any]:
        """Whichever statistics of the column have been computed."""
        return {key: value for own in self._found.get(name, {}).values() for key, value in own.values.items()}

    def statistics_pass(self, requests: Iterable[Request], names: Sequence[str]) -> StatisticsPass:
        wanted = wanted_statistics(requests, describe(self.dataset, names))
        lacking = {name: own.difference(self._found.get(name, ())) for name, own in wanted.items()}
        return StatisticsPass(
            self.dataset, {name: list(map(statistic_named, own)) for name, own in lacking.items() if own}
        )

    def _requests(self, scan: Scan, names: Sequence[str]) -> list[Request]:
        data = describe(self.dataset, names)
        return [request for step in scan.steps for request in step.requests(data)]

    def reads(self, each: Pass, names: Sequence[str]) -> dict[str, list[Read]]:
        """What `make` would decode, by the label of each reading."""
        if isinstance(each, Search):
            return search.search_reads(self.dataset, names)
        return {label_of(each, self.dataset): self._reads(each, names)}

    def _reads(self, each: Pass, names: Sequence[str]) -> list[Read]:
        if isinstance(each, Scan):
            return self.statistics_pass(self._requests(each, names), names).reads()
        if isinstance(each, ClosePairs):
            return close_pairs.close_pair_reads(
                self.dataset, describe(self.dataset, names).numbers or names, each.threshold
            )
        if isinstance(each, CoMoments):
            return gram.gram_reads(self.dataset, names, each.by_fold)
        return sample.sample_reads(self.dataset, names)

    def make(self, each: Pass, names: Sequence[str]) -> None:
        if isinstance(each, Search):
            codings = {name: self.values_of(name)["coding"] for name in names}
            self._search = search.run_search(self.dataset, each, names, codings)
            self.made += self._search.passes
            return
        self.made.append(label_of(each, self.dataset))
        if isinstance(each, Scan):
            self.scan(self._requests(each, names), names)
        elif isinstance(each, ClosePairs):
            self._pairs = self._close_pairs(names, each.threshold)
        elif isinstance(each, CoMoments):
            fields = self.dataset.context.catalog.fields
            encodings = [_encoding(self.values_of(name), fields[name].kind == "categorical") for name in names]
            self._gram = pd.Index(names), gram.gram(self.dataset, names, encodings, each.by_fold)
        else:
            self._models = None  # so that two samples are never held at once
            self._models = sampled_models(self.dataset, names, each.size)

    def make_up(self, requests: Sequence[Request], names: Sequence[str]) -> None:
        """A step that chooses its columns by which are still in play can ask for some that no plan foresaw."""
        chosen = [each for each in requests if isinstance(each, Statistics) and each.columns]
        if any(
            not self._found.get(name, {}).keys() >= set(each.names) for each in chosen for name in each.columns or ()
        ):
            self.made.append(label_of(Scan([]), self.dataset))
            self.scan(chosen, names)

    def scan(self, requests: Iterable[Request], names: Sequence[str]) -> None:
        dataset = self.dataset
        for name, found in self.statistics_pass(requests, names).run().items():
            self._found.setdefault(name, {}).update(found)
        rows = {name: self.values_of(name) for name in self._found}
        self._table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="feature", dtype=str))
        self.exact = all(each.exact for found in self._found.values() for each in found.values())
        if dataset.n_rows <= dataset.options.exact_rows and not dataset.sortable and not self.exact:
            self.warn(
                f"Rank statistics come from bins, because sorting {dataset.n_rows:,} rows does not fit in a worker's "
                "memory; raise memory_limit to make them exact."
            )

    def _close_pairs(self, names: Sequence[str], threshold: float) -> Pairs | None:
        numbers = describe(self.dataset, names).numbers
        varied = [name for name in numbers if not self._table.at[name, "is_constant"]]
        if len(varied) < 2:
            return None
        squares = self._table.loc[varied, "sum_of_squares"].to_numpy(float)
        pairs = close_pairs.close_pairs(self.dataset, varied, squares, threshold)
        return pairs.among(pd.Index(names).get_indexer(varied), threshold)

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        """The statistics of these columns, with NaN for any that have not been computed."""
        return self._table.reindex(pd.Index(names, name="feature", dtype=str))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def answers(self, requests: Sequence[Request], names: Sequence[str]) -> Answers:
        kinds = set(map(type, requests))
        asked = {name for each in requests if isinstance(each, Statistics) for name in each.columns or ()}
        others = sorted(asked.difference(names))
        co_moments = None
        if CoMoments in kinds and self._gram:
            known, whole = self._gram
            co_moments = whole if len(known) == len(names) else whole.only(known.get_indexer(names))
        return Answers(
            self.table(names),
            describe(self.dataset, names),
            self.exact,
            self.table(others) if others else self._table,
            self._pairs if ClosePairs in kinds else None,
            co_moments,
            self._models if Fits in kinds else None,
            self.warnings,
            self._suspects,
            self._search if Search in kinds else None,
        )

    def report_rescans(self) -> None:
        """Log what made cached files be read again. The result itself is the same with a cache and without."""
        tally = self.dataset.tally
        if not tally.is_new:
            return
        n_new = sum(tally.is_new.values())
        n_known = len(tally.is_new) - n_new
        say(f"The cache by file: {n_known:,} known, {n_new:,} new or changed", self.dataset.runner.progress)
        for sentence in tally.rescans():
            logging.getLogger("distsel").warning(sentence)
