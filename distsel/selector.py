"""distsel as a scikit-learn transformer."""

from __future__ import annotations

import copy
import os
import warnings
from dataclasses import fields
from typing import Any, Unpack

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from .api import Steps, select
from .engine.opening import open_unsurveyed
from .errors import few, require
from .keywords import Keywords, spelt_out
from .options import Options

KEYWORDS = {keyword.name: keyword.default for keyword in fields(Options)}
GIVEN_TARGET = "(y)"
GIVEN_WEIGHTS = "(sample_weight)"
GIVEN_GROUPS = "(groups)"


def _is_frame(data: Any) -> bool:
    kinds = nw.dependencies
    return kinds.is_into_dataframe(data) or kinds.is_polars_lazyframe(data) or kinds.is_dask_dataframe(data)


def _is_location(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) or (
        isinstance(data, list) and bool(data) and all(isinstance(each, str | os.PathLike) for each in data)
    )


def _as_frame(X: Any, estimator: Any) -> Any:
    if _is_frame(X) or _is_location(X):
        return X
    array = check_array(X, ensure_all_finite=False, ensure_min_samples=2, estimator=estimator)
    return pd.DataFrame(array, copy=False).add_prefix("x")


def _assignable(X: Any) -> Any:
    """As a pandas frame, unless it is a Dask frame or a path."""
    if isinstance(X, pd.DataFrame) or nw.dependencies.is_dask_dataframe(X) or _is_location(X):
        return X
    return nw.from_native(X).lazy().collect().to_pandas()


def _with_column(frame: Any, given: Any, name: str, argument: str) -> Any:
    """The frame with an argument of `fit` as one more column, matched by position."""
    require(not _is_location(frame), f"With a path, {argument} must be the name of a column.")
    if nw.dependencies.is_dask_dataframe(frame):
        require(hasattr(given, "dask"), f"With a Dask frame, {argument} must be a Dask series or the name of a column.")
        return frame.assign(**{name: given})
    frame = _assignable(frame)
    if not isinstance(given, pd.Series):
        given = pd.Series(column_or_1d(given, warn=True, input_name=argument)).infer_objects()
    require(
        len(given) == len(frame),
        f"X has {len(frame):,} rows but {argument} has {len(given):,}; pass one value for each row.",
    )
    return frame.assign(**{name: given.array})


def _order_warnings(X: Any, y: Any, whose: str) -> list[str]:
    if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame) or X.index.equals(y.index):
        return []
    if not (X.index.isin(y.index).all() and y.index.isin(X.index).all()):
        return []
    return [
        f"{whose} have the same index in a different order, and their rows were matched by position, as in "
        "scikit-learn. To match them by index, reorder with .loc[X.index]."
    ]


def _is_arrays(validation: Any) -> bool:
    """Whether it is (X, y) or (X, y, sample_weight)."""
    return isinstance(validation, tuple) and len(validation) in (2, 3) and not _is_location(list(validation))


def _validation_frame(arrays: tuple[Any, ...], options: dict[str, Any], estimator: Any) -> Any:
    X, y, *sample_weight = arrays
    frame = _with_column(_as_frame(X, estimator), y, options["target"], "y")
    if sample_weight:
        require(options["weights"], "The validation data has weights but X has none; pass sample_weight to fit.")
        return _with_column(frame, sample_weight[0], options["weights"], "sample_weight")
    return frame.assign(**{GIVEN_WEIGHTS: 1}) if options["weights"] == GIVEN_WEIGHTS else frame


def _target_in_validation(X: Any, y: Any, options: dict[str, Any]) -> str:
    """The validation data's column for y: the one named in target, or as y is, or else the only one that X lacks."""
    inputs = set(map(str, X.columns))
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
    """A scikit-learn transformer that runs `select` in `fit`, and keeps the selected columns in `transform`.

    A frame stays the kind of frame that it is, and a Dask frame stays lazy.

    Parameters
    ----------
    recipe : "auto", "screen", list of Step, or path of a TOML file
    k : int, optional
        How many columns to keep, for a built-in recipe. By default the data decides.
    target : str, optional
        The column of X to predict, in place of y.
    **options
        Any other keyword of `select`. `validation` also takes `(X, y)` or `(X, y, sample_weight)`.

    Attributes
    ----------
    result_ : Selection

    Examples
    --------
    >>> import distsel as ds, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> ds.Selector("screen").fit(X, X[:, 1] > 0, sample_weight=np.linspace(1, 2, 500)).get_support()
    array([False,  True, False])
    """

    @spelt_out  # scikit-learn reads the parameters from the signature
    def __init__(
        self, recipe: Steps = "auto", k: int | None = None, *, target: str | None = None, **options: Unpack[Keywords]
    ) -> None:
        self.recipe = recipe
        self.k = k
        if unexpected := options.keys() - KEYWORDS.keys():
            Options.of(**dict.fromkeys(unexpected))
        self.__dict__.update(KEYWORDS | options, target=target)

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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Selector:
        """Choose the columns.

        Parameters
        ----------
        X : array, frame of any kind, or path
        y, sample_weight, groups : array or str, optional
            A value for each row, or the name of a column of X.

        Returns
        -------
        Selector
        """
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
        by_name = validation is not None and not _is_arrays(validation) and not _is_location(X)
        if y is not None:
            X = _assignable(X)
            options["target"] = _target_in_validation(X, y, options) if by_name else GIVEN_TARGET
            X = _with_column(X, y, options["target"], "y")
        for argument, keyword, given, column in (
            ("sample_weight", "weights", sample_weight, GIVEN_WEIGHTS),
            ("groups", "groups", groups, GIVEN_GROUPS),
        ):
            if given is None:
                continue
            require(options[keyword] is None, f"Give {argument} to fit, or {keyword} to Selector, not both.")
            options[keyword] = given if isinstance(given, str) else column
            if not isinstance(given, str):
                doubts += _order_warnings(X, given, f"X and {argument}")
                X = _with_column(X, given, column, argument)
        require(
            not (by_name and options["weights"] == GIVEN_WEIGHTS),
            "With an array of weights, pass validation=(X, y, sample_weight); or name a column in sample_weight.",
        )
        if _is_arrays(validation):
            doubts += _order_warnings(validation[0], validation[1], "The validation data's X and y")
            options["validation"] = _validation_frame(validation, options, self)
        for doubt in doubts:  # in a pipeline, nobody reads the result
            warnings.warn(doubt, UserWarning, stacklevel=2)
        self.result_ = select(X, recipe=self.recipe, k=self.k, **options)
        self.result_.warnings.extend(doubts)
        added = (options["target"], GIVEN_WEIGHTS, GIVEN_GROUPS)
        self._inputs = [name for name in self.result_.facts["input"]["columns"] if name not in added]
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
