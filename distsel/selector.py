"""distsel as a scikit-learn transformer."""

from __future__ import annotations

import copy
import inspect
import os
import warnings
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from .api import select
from .engine.opening import open_unsurveyed
from .errors import few, require
from .options import Options

KEYWORDS = {keyword.name: keyword.default for keyword in fields(Options)}
GIVEN_TARGET = "(y)"


def _is_frame(data: Any) -> bool:
    return hasattr(data, "columns") or hasattr(data, "collect_schema")


def _is_location(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) or (
        isinstance(data, list) and bool(data) and all(isinstance(each, str | os.PathLike) for each in data)
    )


def _as_frame(X: Any, estimator: Any) -> Any:
    if _is_frame(X) or _is_location(X):
        return X
    array = check_array(X, ensure_all_finite=False, ensure_min_samples=2, estimator=estimator)
    return pd.DataFrame(array, copy=False).add_prefix("x")


def _with_target(frame: Any, y: Any, name: str) -> Any:
    require(not _is_location(frame), "With a path, y must be the name of the target's column.")
    if not isinstance(frame, pd.DataFrame) and hasattr(frame, "assign"):
        require(hasattr(y, "dask"), "With a Dask frame, y must be a Dask series or the name of the target's column.")
        return frame.assign(**{name: y})
    values = y.array if isinstance(y, pd.Series) else pd.Series(column_or_1d(y, warn=True)).infer_objects().array
    require(
        len(values) == len(frame), f"X has {len(frame):,} rows but y has {len(values):,}; pass one target for each row."
    )
    return (frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()).assign(**{name: values})


def _order_warnings(X: Any, y: Any, whose: str) -> list[str]:
    if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame) or X.index.equals(y.index):
        return []
    if not (X.index.isin(y.index).all() and y.index.isin(X.index).all()):
        return []
    return [
        f"{whose} have the same index in a different order, and their rows were matched by position, as in "
        "scikit-learn. To match them by index, pass y.loc[X.index]."
    ]


def _is_pair(validation: Any) -> bool:
    return isinstance(validation, tuple) and len(validation) == 2 and not _is_location(list(validation))


def _target_in_validation(X: Any, y: Any, options: dict[str, Any]) -> str:
    """The validation data's column for y: the one named in target, or as y is, or else the only one that X lacks."""
    inputs = set(map(str, getattr(X, "column_names", X.columns)))
    if options["target"] and options["target"] not in inputs:
        return str(options["target"])
    reading = {name: options[name] for name in ("client", "timeout", "cache", "storage_options", "csv")}
    with open_unsurveyed(options["validation"], Options.of(**reading), known={}) as dataset:
        extra = [name for name in dataset.candidates if name not in inputs]
    if (name := str(getattr(y, "name", None))) in extra:
        return name
    require(
        len(extra) == 1,
        f"Cannot tell which column of the validation data is y: X lacks {few(extra) or 'none of them'}; "
        "name it in target, or pass validation=(X, y).",
    )
    return extra[0]


class Selector(TransformerMixin, BaseEstimator):
    """Runs `select` in `fit`, and keeps the selected columns in `transform`. It takes every keyword of `select`.

    X is an array, a frame of any kind or a path; y is the target's values, or its column's name. After fitting,
    `result_` is the Selection. A frame stays the kind of frame that it is, and a Dask frame stays lazy.
    """

    def __init__(self, recipe: Any = "auto", k: int | None = None, **options: Any) -> None:
        self.recipe, self.k = recipe, k
        if unexpected := options.keys() - KEYWORDS.keys():
            Options.of(**dict.fromkeys(unexpected))
        self.__dict__.update(KEYWORDS | options)

    # scikit-learn reads the parameters from the signature, and the keywords are defined in Options alone.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            *list(inspect.signature(__init__).parameters.values())[:-1],
            *(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value)
                for name, value in KEYWORDS.items()
            ),
        ]
    )

    def __sklearn_clone__(self) -> Selector:
        parameters = self.get_params(deep=False)
        live = {name: parameters.pop(name) for name in ("client", "validation")}  # a client does not survive a copy
        twin = type(self)(**clone(parameters, safe=False), **live)
        twin.__dict__.update(
            {name: copy.deepcopy(value) for name, value in vars(self).items() if name == "_sklearn_output_config"}
        )
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = isinstance(self.recipe, str)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _named(self, array: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(array, columns=self._inputs, copy=False)

    def fit(self, X: Any, y: Any = None) -> Selector:
        options = {name: getattr(self, name) for name in KEYWORDS}
        if isinstance(y, str):
            options["target"], y = y, None
        require(
            y is not None or options["target"] or not self.__sklearn_tags__().target_tags.required,
            "Selector requires y to be passed, but the target y is None; pass it, or name its column in target.",
        )
        self.__dict__.pop("feature_names_in_", None)
        self._has_names = _is_frame(X) or _is_location(X)
        if isinstance(X, pd.DataFrame):
            self._has_names = all(isinstance(name, str) for name in X.columns)
        X, validation = _as_frame(X, self), options["validation"]
        doubts = _order_warnings(X, y, "X and y")
        if y is not None:
            by_name = validation is not None and not _is_pair(validation) and not _is_location(X)
            options["target"] = _target_in_validation(X, y, options) if by_name else GIVEN_TARGET
            X = _with_target(X, y, options["target"])
        if _is_pair(validation):
            doubts += _order_warnings(validation[0], validation[1], "The validation data's X and y")
            options["validation"] = _with_target(_as_frame(validation[0], self), validation[1], options["target"])
        for doubt in doubts:  # in a pipeline, nobody reads the result
            warnings.warn(doubt, UserWarning, stacklevel=2)
        self.result_ = select(X, recipe=self.recipe, k=self.k, **options)
        self.result_.warnings.extend(doubts)
        self._inputs = [name for name in self.result_.facts["input"]["columns"] if name != options["target"]]
        self.n_features_in_ = len(self._inputs)
        if self._has_names:
            self.feature_names_in_ = np.array(self._inputs, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        if _is_frame(X) and (self._has_names or not isinstance(X, pd.DataFrame)):
            return self.result_.transform(X)
        array = validate_data(
            self, X, reset=False, dtype=None if _is_frame(X) or self._has_names else "numeric", ensure_all_finite=False
        )
        if self.result_.facts["derived"]:
            return self.result_.transform(self._named(array).infer_objects()).to_numpy()
        return array[:, self.get_support()]

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Which input columns are selected, as a mask or as positions."""
        check_is_fitted(self)
        mask = np.isin(self._inputs, self.result_.selected)
        return np.flatnonzero(mask) if indices else mask

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        given = self._inputs if input_features is None else list(input_features)
        require(
            len(given) == self.n_features_in_,
            f"input_features should have length equal to the {self.n_features_in_} inputs.",
        )
        require(not self._has_names or given == self._inputs, "input_features is not equal to feature_names_in_.")
        renamed = dict(zip(self._inputs, given))
        return np.array([renamed.get(name, name) for name in self.result_.selected], dtype=object)
