"""Whether a call's estimators, scorers and metrics say that its target holds classes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..data.targets import Implied
from ..models.scoring import scores_classes
from ..options import Options
from ..stats.metrics.registry import metrics
from ..steps.base import Step


def _is_classifier(estimator: Any) -> bool:
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        return False
    return estimator.__sklearn_tags__().estimator_type == "classifier"


def _needs_classes(step: Step) -> bool:
    names = [getattr(step, "metric", None), *(getattr(step, "metrics", None) or ())]
    known = metrics()
    if any("a number" not in known[name].targets for name in names if name in known):
        return True
    return _is_classifier(getattr(step, "estimator", None)) or scores_classes(getattr(step, "scoring", None))


def with_implied_task(options: Options, steps: Iterable[Step] = (), estimator: Any = None) -> Options:
    if options.task is not None:
        return options
    if options.loss not in (None, "log"):
        return replace(options, task="regression")
    implied = (
        options.loss == "log"
        or _is_classifier(estimator)
        or scores_classes(options.scoring)
        or any(map(_needs_classes, steps))
    )
    return replace(options, task=Implied.CLASSIFICATION) if implied else options
