"""Statistics by name, the built-in ones among them."""

from __future__ import annotations

from ...errors import unknown
from . import binning, descriptive, scores, suspects  # noqa: F401  # importing them registers their statistics
from .base import STATISTICS, Metric, Statistic


def metrics() -> dict[str, Metric]:
    return {name: statistic for name, statistic in STATISTICS.items() if isinstance(statistic, Metric)}


def metric_named(name: str) -> Metric:
    metric = STATISTICS.get(name)
    if not isinstance(metric, Metric):
        raise unknown("metric", name, metrics())
    return metric


def statistic_named(name: str) -> Statistic:
    if name not in STATISTICS:
        raise unknown("statistic", name, STATISTICS)
    return STATISTICS[name]
