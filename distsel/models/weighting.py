"""How the weights of rows reach an estimator, and every estimator inside it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from .parts import made_by, names_weights, parts_of
from .scoring import takes_weights

BALANCED = ("balanced", "balanced_subsample")
BALANCING_PARAMETERS = ("is_unbalance", "unbalance", "unbalanced_sets", "auto_class_weights")  # LightGBM, CatBoost


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _flattened(each)
    else:
        yield value


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}


def _children(estimator: Any) -> list[Any]:
    """The estimators among its parameters, with those that a search would try."""
    values = _flattened(_parameters(estimator))
    return [value for value in values if hasattr(value, "fit") and not isinstance(value, type)]


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _is_search(part: Any) -> bool:
    return any(base.__name__ == "BaseSearchCV" for base in type(part).__mro__)


def _routing_of(part: Any) -> Any:
    """None if it does not support metadata routing, as AdaBoost does not."""
    if not hasattr(part, "get_metadata_routing"):
        return None
    with config_context(enable_metadata_routing=True), contextlib.suppress(NotImplementedError):
        return part.get_metadata_routing()
    return None


def _is_meta(estimator: Any) -> bool:
    """Whether it is or holds one of scikit-learn's meta-estimators, other than a pipeline."""
    children = _children(estimator)
    if isinstance(estimator, Pipeline):
        return any(map(_is_meta, children))
    return bool(children) and made_by(estimator, "sklearn")


def _can_route(estimator: Any) -> bool:
    return all(map(_can_route, _children(estimator))) and _routing_of(estimator) is not None


def _is_routed(estimator: Any) -> bool:
    """Only metadata routing reaches all of a meta-estimator: a search over a pipeline would score unweighted."""
    return _is_meta(estimator) and _can_route(estimator)


def _keywords(estimator: Any) -> list[str]:
    """The keywords of `fit` that take weights, without metadata routing."""
    if isinstance(estimator, Pipeline):
        return [f"{name}__{keyword}" for name, step in estimator.steps for keyword in _keywords(step)]
    return ["sample_weight"] if _is_search(estimator) or names_weights(getattr(estimator, "fit", None)) else []


def _refusing(estimator: Any, routed: bool) -> Any:
    if isinstance(estimator, Pipeline):
        # A resampler changes the rows, and leaves their weights behind.
        resamplers = [step for _, step in estimator.steps if hasattr(step, "fit_resample")]
        return resamplers[0] if resamplers else _refusing(estimator.steps[-1][1], routed)
    predictors = [child for child in _children(estimator) if hasattr(child, "predict")]
    for predictor in predictors:
        if not routed and isinstance(predictor, Pipeline):
            return estimator
        if (part := _refusing(predictor, routed)) is not None:
            return part
    if not takes_weights(_parameters(estimator).get("scoring")):
        return estimator
    forwards = routed and predictors and hasattr(_routing_of(estimator), "route_params")
    return None if forwards or _keywords(estimator) else estimator


def refusing_weights(estimator: Any) -> str | None:
    """The name of the part that cannot take weights, if any. A transformer may do without them."""
    part = _refusing(estimator, _is_routed(estimator))
    return None if part is None else type(part).__name__


def balances_by_rows(estimator: Any) -> bool:
    """Whether it evens out the classes by counting their rows, in a way that `fit_weighted` does not correct."""
    last = _last_step(estimator)
    for part in parts_of(estimator):
        parameters = _parameters(part)
        if made_by(part, "imblearn") or any(parameters.get(name) for name in BALANCING_PARAMETERS):
            return True
        others = {name: value for name, value in parameters.items() if part is not last or name != "class_weight"}
        if any(map(_is_balanced, _flattened(others))):
            return True
    return False


def is_slowed_by_weights(estimator: Any) -> bool:
    """scikit-learn's histogram boosting finds weighted bin edges one by one, which can take ten times its fit."""
    return any(type(part).__name__.startswith("HistGradientBoosting") for part in parts_of(estimator))


def _is_balanced(value: Any) -> bool:
    return isinstance(value, str) and value in BALANCED


def _balance_by_weight(estimator: Any, y: np.ndarray, weight: np.ndarray) -> None:
    """Most estimators balance the classes' rows, and the weights would then unbalance them again."""
    if _is_balanced(_parameters(estimator).get("class_weight")):
        totals = {code: total for code, total in enumerate(np.bincount(y, weight).tolist()) if total}
        even = weight.sum() / len(totals)
        estimator.set_params(class_weight={code: even / total for code, total in totals.items()})


@dataclass(frozen=True)
class _Requesting:
    """A scoring function or, for None, the model's own `score`. Routing gives weights only to what asks for them."""

    function: Callable[..., float] | None

    def __call__(self, model: Any, x: Any, y: Any, sample_weight: np.ndarray | None = None) -> float:
        with config_context(enable_metadata_routing=False):
            if self.function is None:
                return model.score(x, y, sample_weight=sample_weight)
            return self.function(model, x, y, sample_weight=sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request


def _requesting(scoring: Any) -> Any:
    if isinstance(scoring, dict):
        return {name: _requesting(each) for name, each in scoring.items()}
    if isinstance(scoring, list | tuple | set):
        return {name: _requesting(name) for name in scoring}
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        return scoring
    scorer = get_scorer(scoring)
    return scorer.set_score_request(sample_weight=True) if hasattr(scorer, "set_score_request") else _Requesting(scorer)


def _request_weights(estimator: Any) -> None:
    for part in list(parts_of(estimator)):
        for method in ("fit", "score"):
            request: Any = getattr(part, f"set_{method}_request", None)
            if names_weights(request) and names_weights(getattr(part, method, None)):
                request(sample_weight=True)
        scoring = _parameters(part).get("scoring")
        if isinstance(part, LogisticRegressionCV) and scoring in (None, "warn"):
            scoring = "accuracy"  # its default scorer asks for no weights
        if scoring is not None or _is_search(part):
            part.set_params(scoring=_requesting(scoring))


def fit_weighted(estimator: Any, x: Any, y: np.ndarray, weight: np.ndarray) -> None:
    """Fit a copy that may be modified. Whether the user has enabled metadata routing makes no difference."""
    _balance_by_weight(_last_step(estimator), y, weight)
    routed = _is_routed(estimator)
    with config_context(enable_metadata_routing=routed):
        if routed:
            _request_weights(estimator)
        keywords = ["sample_weight"] if routed else _keywords(estimator)
        estimator.fit(x, y, **dict.fromkeys(keywords, weight))
