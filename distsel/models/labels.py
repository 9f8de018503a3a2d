"""Classes and levels under other names: as the data spells them, as a model learnt them, and as codes from 0."""

from __future__ import annotations

import functools
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import few, require

TRUTH = dict.fromkeys(["false", "no", "n", "f"], 0) | dict.fromkeys(["true", "yes", "y", "t"], 1)
OUTPUTS_BY_CLASS = ("predict_proba", "predict_log_proba", "decision_function")


def meaning(value: Any) -> Any:
    """What is left of a value whichever reader typed it: 1, 1.0, "01", True and "Yes" are all 1."""
    text = str(value).strip().casefold().removesuffix(" 00:00:00")
    if text in TRUTH:
        return TRUTH[text]
    whole = text.removesuffix(".0")
    return int(whole) if whole.removeprefix("-").isdecimal() else text


def places_among(values: Iterable[Any], known: Sequence[Any]) -> list[int | None]:
    """Each value's position in `known`: of the same value, or else of the only unclaimed one with its meaning."""
    values = list(values)
    exact = {each: place for place, each in enumerate(known)}
    claimed = {exact.get(value) for value in values}
    unclaimed = {place: meaning(each) for place, each in enumerate(known) if place not in claimed}
    counts = Counter(unclaimed.values())
    alike = {key: place for place, key in unclaimed.items() if counts[key] == 1}
    return [exact.get(value, alike.get(meaning(value))) for value in values]


def codes_of(values: Iterable[Any], classes: Sequence[Any], what: str) -> list[int | None]:
    """The codes of classes that a user named, by name or else by code. None is a class that is not here."""
    values = list(values)
    places = places_among(values, classes)
    are_codes = all(_is_code(value, len(classes)) for value in values)
    are_names = None not in places and all(value in classes for value in values)
    if are_codes and not are_names:
        return [int(value) for value in values]
    require(
        not values or places.count(None) < len(values),
        f"{what} names {few(values)}, but the classes to score are {few(classes)}; name one of those.",
    )
    return places


def _is_code(value: Any, n_classes: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and 0 <= int(value) < n_classes


def as_learnt(classes: Sequence[Any], learnt: Sequence[Any]) -> list[Any]:
    """The data's classes as a fitted model spells them, and then those that only the model has."""
    places = places_among(classes, learnt)
    unseen = [each for place, each in enumerate(learnt) if place not in places]
    subset = not unseen and all(each in classes for each in learnt)
    require(
        None not in places or subset,
        f"The model predicts the classes {few(learnt)}, but the target holds {few(classes)}; "
        "encode the target as it was when the model was fitted.",
    )
    return [own if place is None else learnt[place] for own, place in zip(classes, places)] + unseen


class Words(np.ndarray):
    """Classes that are words. NumPy would say that none equals 1, and a scorer would give 0 without complaint."""

    def __eq__(self, other: Any) -> Any:
        if self.dtype == object and isinstance(other, numbers.Number):
            raise TypeError(f"the classes are words, and cannot be compared with {other!r}")
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)


def label_array(classes: Sequence[Any]) -> np.ndarray:
    if any(isinstance(each, str) for each in classes):
        return np.array(classes, object).view(Words)
    return np.array(classes)


class Relabelled:
    """A fitted classifier, as if it had been fitted on the classes `new` in place of `old`."""

    def __init__(self, model: Any, old: Sequence[Any], new: Sequence[Any]) -> None:
        self._model, self._old, self._new = model, old, new

    def __getattr__(self, name: str) -> Any:
        found = getattr(vars(self).get("_model"), name)  # a copy is asked for attributes before it has a model
        return self._in_new_order(found) if name in OUTPUTS_BY_CLASS else found

    def __getitem__(self, step: Any) -> Any:
        return self._model[step]

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(_renamed(self._model.classes_, self._old, self._new))

    def predict(self, X: Any) -> np.ndarray:
        return _renamed(self._model.predict(X), self._old, self._new)

    def score(self, X: Any, y: Any, **keywords: Any) -> float:
        return self._model.score(X, _renamed(y, self._new, self._old), **keywords)

    def _in_new_order(self, method: Callable[[Any], np.ndarray]) -> Callable[[Any], np.ndarray]:
        @functools.wraps(method)  # scikit-learn tells the methods apart by name
        def reordered(X: Any) -> np.ndarray:
            order = np.argsort(_renamed(self._model.classes_, self._old, self._new))
            outputs = np.asarray(method(X))
            if outputs.ndim > 1:
                return outputs[:, order]
            return outputs if order[0] == 0 else -outputs  # one margin, in favour of the second class

        return reordered


def _renamed(labels: Any, old: Sequence[Any], new: Sequence[Any]) -> np.ndarray:
    rows, distinct = pd.factorize(np.asarray(labels).ravel())
    return label_array(new)[[old.index(each) for each in distinct]][rows]
