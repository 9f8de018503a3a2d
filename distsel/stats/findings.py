"""The statistics of one column: what each needs from a reading, and how it is finished.

To add one, write a function of `Evidence` and give it a row in `STATISTICS`.
Outputs whose names start with an underscore are for steps, and stay out of users' tables.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from .column import NUMBERS, Kind
from .jit import values_of
from .memory import cached_property
from .metrics import classical, heldout, information
from .metrics.dependence import dependence, likeness_in_groups
from .pairs import PairMoments, share
from .sampling import midranks
from .summary import Need, Setting, Summary
from .values import ValueTable

Findings = dict[str, Any]
NAMED_LEVELS = 100
CROWDED = 0.01
NINES = re.compile(r"-9{2,}|9{3,}")


@dataclass(frozen=True)
class Evidence:
    """A column's finished summary, with the views of it that statistics share."""

    summary: Summary
    kind: Kind
    setting: Setting

    @property
    def categorical(self) -> bool:
        return self.kind == "categorical"

    def state(self, name: str) -> Any:
        return getattr(self.summary, name)

    def of_data(self, by_part: np.ndarray) -> np.ndarray:
        """Add up the parts, leaving out a validation dataset."""
        return by_part[:, 0] if by_part.shape[1] == 1 else by_part[:, self.setting.splits.own].sum(axis=1)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.of_data(self.state("levels").counts)

    @cached_property
    def values(self) -> ValueTable:
        return self.summary.ordered or ValueTable.from_counts(self.counts)

    @cached_property
    def ranked(self) -> ValueTable:
        return self.values.with_target()

    @cached_property
    def table(self) -> np.ndarray:
        """Histogram or quantile bins × labels, with missing values in row 0."""
        return (self.counts[:, :-1] if self.categorical else self.ranked.bins()).astype(float)

    @cached_property
    def mixed_shares(self) -> np.ndarray:
        """Each class's share of its rows in every fine bin that holds more than one value."""
        counts = self.counts[1:, :-1]
        return counts[self.state("levels").mixed] / np.maximum(counts.sum(axis=0), 1)

    @property
    def binned(self) -> bool:
        return bool(self.summary.levels and self.summary.levels.shift)

    @cached_property
    def line(self) -> PairMoments:
        return self.state("lines")[:, 0].pooled(self.setting.splits.own[None, : len(self.state("lines").n)])[0]

    @cached_property
    def ranks(self) -> np.ndarray:
        return midranks(self.state("glimpse").values).astype(np.float32)


def _counts(column: Evidence) -> Findings:
    summary = column.summary
    missing = summary.n_rows - summary.n_valid
    return {"n_missing": missing, "missing_rate": missing / summary.n_rows, "n_infinite": summary.n_infinite}


def _moments(column: Evidence) -> Findings:
    moments = column.state("moments")
    found = dict.fromkeys(["mean", "variance", "min", "max"], math.nan)
    if moments.n and column.kind in NUMBERS:
        low, high = values_of(np.array([moments.low, moments.high]), column.summary.dtype).astype(float)
        found = {
            "mean": moments.origin + moments.mean,
            "variance": max(moments.squares, 0) / moments.n,
            "min": low,
            "max": high,
        }
    return found | {
        "_one_value": moments.low >= moments.high,
        "_squares": moments.squares,
        "_centre": moments.origin + moments.mean,
    }


def _distinct(column: Evidence) -> Findings:
    summary, values = column.summary, column.values
    distinct, top = values.n_distinct, values.top_count
    if summary.distinct and column.binned and not summary.ordered:
        mixed = column.state("levels").mixed & column.counts[1:].any(axis=1)
        distinct = int(np.clip(summary.distinct.estimate(), distinct, summary.n_valid))
        # The top value of a mixed bin is unknown. A bin far fuller than the others is taken to be one value.
        sizes = column.counts[1:].sum(axis=1)
        crowded = ~mixed | (sizes > max(0.01 * summary.n_valid, 8 * np.median(sizes)))
        top = max(sizes[crowded].max(initial=0), summary.n_valid / distinct)
    return {"n_distinct": distinct, "top_share": max(top, summary.n_rows - summary.n_valid) / summary.n_rows}


def _auc(column: Evidence) -> Findings:
    scored = column.setting.scored
    if column.categorical:
        score = heldout.level_auc(column.state("levels").counts[:, :, :-1], column.setting.splits, scored)
        return {"auc": score, "direction": math.nan, "auc_error": 0.0}
    by_class, error = column.ranked.auc(), 0.0
    if column.binned:  # two rows in one bin count as a tie, which is wrong by a half at most
        sizes, shares = column.ranked.present, column.mixed_shares
        rest = share((shares @ sizes)[:, None] - shares * sizes, sizes.sum() - sizes)
        error = float((shares * rest).sum(axis=0)[scored].mean() / 2)
    direction = float(np.sign(by_class[1] - 0.5)) if len(by_class) == 2 else math.nan
    two_sided = np.maximum(by_class, 1 - by_class)
    return {"auc": float(two_sided[scored].mean()), "direction": direction, "auc_error": error}


def _ks(column: Evidence) -> Findings:
    if column.categorical:
        return {"ks": math.nan, "ks_error": 0.0}
    return {"ks": column.ranked.ks(), "ks_error": float(column.mixed_shares.max(initial=0)) if column.binned else 0.0}


def _mse(column: Evidence) -> Findings:
    if not column.categorical:
        return {"mse": heldout.line_error(column.state("lines"), column.setting.splits)}
    levels = column.state("levels")
    return {"mse": heldout.level_error(levels.counts[:, :, :-1].sum(axis=2), levels.sums, column.setting.splits)}


def _mi(column: Evidence) -> Findings:
    raw, corrected = information.mutual_information(column.table)
    return {"mi": corrected, "mi_raw": raw}


def _mi_knn(column: Evidence) -> Findings:
    from .metrics.neighbours import knn_information

    pairs = column.state("paired").values
    x, y = (np.ascontiguousarray(side) for side in pairs[~np.isnan(pairs[:, 1])].T)
    regression = column.setting.regression
    found = knn_information(
        x, y if regression else y.astype(int), _has_levels(column.kind), not regression, column.setting.seed
    )
    return {"mi_knn": found} | ({"_binned": True} if len(pairs) < column.summary.n_rows else {})


def _median(column: Evidence) -> Findings:
    """What fills a column's gaps. Past `exact_rows` it comes from the glimpse."""
    summary = column.summary
    if summary.median is not None or column.categorical or summary.n_valid in (0, summary.n_rows):
        return {"_median": summary.median or 0.0}
    seen = column.state("glimpse").values
    seen = seen[~np.isnan(seen)]
    return {"_median": float(np.median(seen)) if len(seen) else column.state("moments").origin, "_binned": True}


def _iv(column: Evidence) -> Findings:
    return {"iv": information.information_value(column.table[column.table.any(axis=1)])}


def _r(column: Evidence) -> Findings:
    return {"r": math.nan if column.categorical else float(column.line.correlation())}


def _has_levels(kind: Kind) -> bool:
    return kind in ("categorical", "boolean")


def _test(column: Evidence) -> Findings:
    if not _has_levels(column.kind) and column.setting.regression:
        test = classical.f_regression(column.line)
    elif not _has_levels(column.kind):
        classes = column.state("classes")
        if column.setting.unscored:
            classes = classes[column.setting.scored]
        test = classical.anova(classes.n, classes.centres_x(), classes.xx.sum())
    elif column.setting.regression:
        sizes, (y, yy) = column.counts[1:, :-1].sum(axis=1), column.of_data(column.state("levels").sums)[1:].T
        means = share(y, sizes)
        test = classical.anova(sizes, means, (yy - y * means).sum())
    else:
        test = classical.chi_square(column.table[1:, column.setting.scored])
    return {
        "test": test.name,
        "statistic": test.statistic,
        "p_value": math.exp(test.log_p),
        "log10_p": min(test.log_p / math.log(10), 0.0),
        "effect_size": test.effect_size,
        "_per_degree": test.statistic / test.dof,
    }


def _dependence(column: Evidence) -> Findings:
    setting = column.setting
    inflation = trend_inflation = setting.inflation
    if setting.glimpsed_groups is not None and not column.categorical:
        trend_inflation = 1 + (inflation - 1) * likeness_in_groups(column.ranks, setting.glimpsed_groups)
    log_p, effect = dependence(column.table, not column.categorical, setting.regression, inflation, trend_inflation)
    return {"dependence_p": math.exp(log_p), "dependence_log10_p": log_p / math.log(10), "dependence_effect": effect}


def _code(column: Evidence) -> Findings:
    """An extreme of nines, such as -999, that lies further from the other values than they do from each other."""
    found, seen = _moments(column), column.state("glimpse").values
    for code in (found["min"], found["max"]):
        if NINES.fullmatch(f"{code:.15g}"):
            others = seen[np.isfinite(seen) & (seen != code)]
            one_sided = code < 0 <= others.min(initial=0) and code != -99
            if len(others) and (one_sided or np.abs(others - code).min() > np.ptp(others)):
                return {"_code": code}
    return {"_code": math.nan}


def _levels(column: Evidence) -> Findings:
    """The commonest levels as (name, value as held, count), commonest first."""
    if not column.categorical:
        return {"_levels": []}
    keys, sizes, names = column.state("levels").bounds[:, 0], column.counts[1:].sum(axis=1), column.summary.names
    top = [(int(keys[at]), int(sizes[at])) for at in np.argsort(-sizes, kind="stable")[:NAMED_LEVELS]]
    if names:
        return {"_levels": [(names[key], key, size) for key, size in top if size and key in names]}
    values = values_of(np.array([key for key, _ in top], np.int64), column.summary.dtype).tolist()
    return {"_levels": [(value, value, size) for value, (_, size) in zip(values, top) if size]}


def _test_needs(kind: Kind, setting: Setting) -> Collection[Need]:
    if _has_levels(kind):
        return ["order", "sums"] if setting.regression else ["order"]
    return ["lines"] if setting.regression else ["classes"]


@dataclass(frozen=True)
class Statistic:
    """`needs` is a list, or a function of the column's kind and the setting."""

    finish: Callable[[Evidence], Findings]
    needs: Collection[Need] | Callable[[Kind, Setting], Collection[Need]]


def _by_kind(categories: Collection[Need], numbers: Collection[Need]) -> Callable[[Kind, Setting], Collection[Need]]:
    return lambda kind, _: categories if kind == "categorical" else numbers


STATISTICS = {
    "counts": Statistic(_counts, []),
    "moments": Statistic(_moments, ["moments"]),
    "content": Statistic(lambda column: {"_content": f"{column.state('content').digest:x}"}, ["content"]),
    "distinct": Statistic(_distinct, ["order", "distinct"]),
    "ranks": Statistic(lambda column: {"_ranks": column.ranks}, ["glimpse"]),
    "code": Statistic(_code, ["moments", "glimpse"]),
    "levels": Statistic(_levels, _by_kind(["order", "names"], [])),
    "auc": Statistic(_auc, _by_kind(["order", "folds"], ["order"])),
    "ks": Statistic(_ks, _by_kind([], ["order"])),
    "mse": Statistic(_mse, _by_kind(["order", "folds", "sums"], ["lines", "folds"])),
    "mi": Statistic(_mi, ["order"]),
    "mi_knn": Statistic(_mi_knn, ["paired"]),
    "median": Statistic(_median, _by_kind([], ["median", "glimpse", "moments"])),
    "by fold": Statistic(lambda _: {}, []),  # marks the columns whose co-moments some step will want by fold
    "iv": Statistic(_iv, ["order"]),
    "r": Statistic(_r, _by_kind([], ["lines"])),
    "test": Statistic(_test, _test_needs),
    "dependence": Statistic(
        _dependence, lambda _, setting: ["order"] if setting.glimpsed_groups is None else ["order", "glimpse"]
    ),
}


def needs_of(statistics: Collection[str], kind: Kind, setting: Setting) -> frozenset[Need]:
    asked = (STATISTICS[name].needs for name in statistics)
    return frozenset(need for needs in asked for need in (needs(kind, setting) if callable(needs) else needs))


def better_edges(summary: Summary) -> np.ndarray | None:
    """The glimpsed values, if one bin is so crowded that edges at those would tell the values apart far better."""
    levels, glimpse = summary.levels, summary.glimpse
    if not levels or not glimpse or levels.sizes[levels.mixed].max(initial=0) <= CROWDED * summary.n_valid:
        return None
    edges = np.unique(glimpse.values[~np.isnan(glimpse.values)])
    return edges if len(edges) > 1 / CROWDED else None


def finish(summary: Summary, kind: Kind, statistics: Collection[str], setting: Setting) -> dict[str, Findings]:
    """Each statistic's outputs, and whether it came from bins."""
    column = Evidence(summary, kind, setting)
    found = {name: STATISTICS[name].finish(column) for name in statistics}
    for name, outputs in found.items():
        counted_exactly = name == "distinct" and summary.ordered is not None
        if column.binned and not counted_exactly and "order" in needs_of([name], kind, setting):
            outputs["_binned"] = True
    return found
