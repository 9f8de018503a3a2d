"""The metrics that score one column against the target."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..column import Kind
from ..pairs import share
from ..setting import Setting
from ..states.base import Context, Need
from ..states.counts import Counts, WeightSums
from ..states.distribution import Distribution
from ..states.samples import PairedSample, RowSample
from ..states.spread import ClassMoments, TargetMoments
from ..weights import thinned
from . import classical, heldout, information
from .base import Metric, by_kind, register
from .dependence import dependence, intraclass_correlation
from .view import ColumnView

LOG_10 = math.log(10)
LEVEL_SUMS = [Context.Y, Context.LEVEL_SUMS]


def _has_levels(kind: Kind) -> bool:
    return kind in ("categorical", "boolean")


class Auc(NamedTuple):
    auc: float
    direction: float = math.nan
    auc_error: float = 0.0


def _auc(column: ColumnView) -> Auc:
    scored = column.setting.scored
    if column.categorical:
        return Auc(heldout.level_auc(column.histogram.counts[:, :, :-1], column.setting.splits, scored))
    by_class = column.ranked.auc()
    error = 0.0
    if column.binned:  # two rows in one bin count as a tie, which is wrong by a half at most
        sizes = column.ranked.present
        shares = column.mixed_shares
        rest = share((shares @ sizes)[:, None] - shares * sizes, sizes.sum() - sizes)
        error = float((shares * rest).sum(axis=0)[scored].mean() / 2)
    direction = float(np.sign(by_class[1] - 0.5)) if len(by_class) == 2 else math.nan
    return Auc(float(np.maximum(by_class, 1 - by_class)[scored].mean()), direction, error)


class Ks(NamedTuple):
    ks: float
    ks_error: float = 0.0


def _ks(column: ColumnView) -> Ks:
    if column.categorical:
        return Ks(math.nan)
    return Ks(column.ranked.ks(), float(column.mixed_shares.max(initial=0)) if column.binned else 0.0)


class Mse(NamedTuple):
    mse: float


def _mse(column: ColumnView) -> Mse:
    if not column.categorical:
        return Mse(heldout.line_error(column[TargetMoments].moments, column.setting.splits))
    sizes = column.histogram.counts[:, :, :-1].sum(axis=2)
    return Mse(heldout.level_error(sizes, column.histogram.sums, column.setting.splits))


class Mi(NamedTuple):
    mi: float
    mi_raw: float


def _mi(column: ColumnView) -> Mi:
    effective = column.effective_table if column.setting.weighted else None
    raw, corrected = information.mutual_information(column.table, effective)
    return Mi(corrected, raw)


class MiKnn(NamedTuple):
    mi_knn: float


def _mi_knn(column: ColumnView) -> MiKnn:
    from .neighbours import knn_information

    sample = column[PairedSample]
    setting = column.setting
    used = ~np.isnan(sample.values[:, 1])
    if setting.weighted:  # copies of a row would be each other's neighbours, so light rows are left out instead
        used &= thinned(sample.weight, setting.seed)
    x, y = (np.ascontiguousarray(side) for side in sample.values[used].T)
    y = y if setting.regression else y.astype(int)
    return MiKnn(knn_information(x, y, _has_levels(column.kind), not setting.regression, setting.seed))


class Iv(NamedTuple):
    iv: float


def _iv(column: ColumnView) -> Iv:
    return Iv(information.information_value(column.table[column.table.any(axis=1)], column.setting.row_weight))


class PearsonR(NamedTuple):
    r: float


def _r(column: ColumnView) -> PearsonR:
    return PearsonR(math.nan if column.categorical else float(column.line.correlation()))


class TestResult(NamedTuple):
    test: str
    statistic: float
    p_value: float
    log10_p: float
    effect_size: float
    statistic_per_dof: float


def _classical_test(column: ColumnView) -> classical.Test:
    setting = column.setting
    scale = column[WeightSums].rows_per_weight if setting.weighted else 1.0
    if not _has_levels(column.kind) and setting.regression:
        return classical.f_regression(float(column.line.correlation()), scale * float(column.line.n))
    if not _has_levels(column.kind):
        classes = column[ClassMoments].by_class
        classes = classes[setting.scored] if setting.unscored else classes
        return classical.anova(scale * classes.n, classes.centres_x(), scale * classes.xx.sum())
    if setting.regression:
        sizes = column.counts[1:, :-1].sum(axis=1)
        y, yy = column.of_data(column.histogram.sums)[1:].T
        means = share(y, sizes)
        return classical.anova(scale * sizes, means, scale * (yy - y * means).sum())
    return classical.chi_square(scale * column.table[1:, setting.scored])


def _test(column: ColumnView) -> TestResult:
    test = _classical_test(column)
    log10_p = min(test.log_p / LOG_10, 0.0)
    return TestResult(
        test.name, test.statistic, math.exp(test.log_p), log10_p, test.effect_size, test.statistic / test.dof
    )


def _test_needs(kind: Kind, setting: Setting) -> Collection[Need]:
    needs: list[Need] = [WeightSums] if setting.weighted else []
    if _has_levels(kind):
        return [*needs, Distribution, *(LEVEL_SUMS if setting.regression else [])]
    return [*needs, TargetMoments if setting.regression else ClassMoments]


class Dependence(NamedTuple):
    dependence_p: float
    dependence_log10_p: float
    dependence_effect: float


def _dependence(column: ColumnView) -> Dependence:
    setting = column.setting
    of_trend = setting.design_effect
    if setting.sampled_groups is not None and not column.categorical:
        of_trend = 1 + (of_trend - 1) * intraclass_correlation(column.sampled_ranks, setting.sampled_groups)
    ordered = not column.categorical
    log_p, effect = dependence(column.effective_table, ordered, setting.regression, setting.design_effect, of_trend)
    return Dependence(math.exp(log_p), log_p / LOG_10, effect)


def _dependence_needs(_kind: Kind, setting: Setting) -> Collection[Need]:
    return [Distribution] if setting.sampled_groups is None else [Distribution, RowSample]


register(
    Metric(
        "auc",
        _auc,
        by_kind([Distribution, Context.FOLD], [Distribution]),
        outputs=Auc._fields,
        targets=("two classes", "many classes"),
        undefined="no fold holds two classes",
    )
)
register(
    Metric(
        "mse",
        _mse,
        by_kind([Distribution, *LEVEL_SUMS, Context.FOLD], [TargetMoments, Context.FOLD]),
        outputs=Mse._fields,
        targets=("two classes", "a number"),
        merit=np.negative,
    )
)
register(Metric("mi", _mi, [Distribution], outputs=Mi._fields))
register(
    Metric(
        "mi_knn",
        _mi_knn,
        [PairedSample],
        lambda column: len(column[PairedSample].values) == column[Counts].n_rows,
        outputs=MiKnn._fields,
    )
)
register(
    Metric(
        "test",
        _test,
        _test_needs,
        outputs=("p_value", "test", "statistic", "log10_p", "q_value", "effect_size"),
        merit=np.negative,
        ranked_by="log10_p",
        q_value="q_value",
        undefined="it or the target does not vary on the rows that have both, or those are too few",
    )
)
register(
    Metric(
        "dependence",
        _dependence,
        _dependence_needs,
        outputs=("dependence_p", "dependence_log10_p", "dependence_q", "dependence_effect"),
        merit=np.negative,
        ranked_by="dependence_log10_p",
        q_value="dependence_q",
        undefined="it does not vary",
    )
)
register(
    Metric(
        "r",
        _r,
        by_kind([], [TargetMoments]),
        outputs=PearsonR._fields,
        targets=("two classes", "a number"),
        merit=np.abs,
        undefined="it is a category, or does not vary",
    )
)
register(Metric("iv", _iv, [Distribution], outputs=Iv._fields, targets=("two classes",)))
register(
    Metric(
        "ks",
        _ks,
        by_kind([], [Distribution]),
        outputs=Ks._fields,
        targets=("two classes",),
        undefined="it is a category, or one class has no values",
    )
)
