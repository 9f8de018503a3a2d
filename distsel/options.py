"""The keywords that every call shares, defined once. The command line makes its flags from them."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import require, unknown

TASKS = ("classification", "regression", "ranking")
LOSSES = ("log", "squared", "huber", "poisson", "tweedie")
MOST_FOLDS = 100
RECORDED = (
    *("columns", "exclude", "keep", "where", "missing", "categorical", "scoring", "weights"),
    *("cv", "groups", "time", "random_state", "max_rows", "exact_rows", "csv", "loss", "feature_groups"),
)


def _keyword(meaning: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": meaning})


def is_count(value: object, least: int = 1) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least


def as_names(names: Any) -> tuple[str, ...]:
    """One name or several, as text."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(dict.fromkeys(map(str, names))) if several else (str(names),)


@dataclass(frozen=True)
class SplitterFolds:
    """What `cv` becomes once a splitter's folds are a column of the frame."""

    forward: bool  # whether each fold trains on the earlier ones only
    described: str
    column: str = "(fold)"


@dataclass(frozen=True)
class Options:
    target: str | None = _keyword("The column to predict.")
    columns: Sequence[str] | None = _keyword("The candidates; by default every other column.")
    exclude: Sequence[str] = _keyword("Columns to ignore.", ())
    keep: Sequence[str] = _keyword("Columns that no step may drop. They count toward k.", ())
    feature_groups: Any = _keyword("Named sets of columns that stay or go whole, and count as one toward k.")
    where: Sequence[Any] | None = _keyword("The rows to use, such as 'day >= 2026-10-01'.")
    missing: Sequence[Any] | Mapping[str, Any] = _keyword("Values that stand for missing: -999, or income=-999.", ())
    categorical: Sequence[str] = _keyword("Numeric columns to treat as categories.", ())
    task: str | None = _keyword(
        "classification, regression, or ranking within groups; by default decided by the target."
    )
    loss: str | None = _keyword("What auto minimises; by default decided by the target's shape.")
    positive: Any = _keyword("The positive class; by default the rarer one.")
    scoring: Any = _keyword("A scikit-learn scorer for models; by default AUC or R².")
    weights: str | None = _keyword("A column of weights: a row of weight 2 counts twice, and one of 0 not at all.")
    cv: Any = _keyword("The number of folds, the name of a fold column or, for a frame, a scikit-learn splitter.", 5)
    groups: str | None = _keyword("A column whose groups stay whole in folds, such as a customer's key.")
    time: str | None = _keyword("A column of times: train on the past only.")
    validation: Any = _keyword("A second dataset to score on, in place of folds.")
    random_state: int = _keyword("The seed of folds, samples and models.", 0)
    max_rows: int = _keyword("The most rows that an estimator, or auto's trees, are fitted on.", 100_000)
    exact_rows: int = _keyword("Up to this many rows rank statistics are exact; past it they come from bins.", 10**7)
    client: Any = _keyword("An existing Dask client, or a scheduler's address.")
    timeout: float = _keyword("Seconds to wait for a scheduler, and for its first worker.", 30)
    workers: int | None = _keyword("Start this many local worker processes.")
    memory_limit: int | str | None = _keyword("Memory for each worker, such as 4GB.")
    cache: str | os.PathLike[str] | None = _keyword("A folder of finished work to reuse.")
    progress: bool = _keyword("Show progress: bars on a terminal, plain lines elsewhere.", False)
    storage_options: Mapping[str, Any] | None = _keyword("Passed to the file system.")
    csv: Mapping[str, Any] | None = _keyword(
        "delimiter, quote, escape, decimal, encoding, header, header_rows, names, skip_rows or day_first."
    )

    def __post_init__(self) -> None:
        for name in ("columns", "exclude", "keep", "categorical"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, as_names(getattr(self, name)))
        for name in ("target", "groups", "time", "weights"):
            value = getattr(self, name)
            require(
                isinstance(value, str | int | None), f"{name} must be a column's name, not a {type(value).__name__}."
            )
            object.__setattr__(self, name, None if value is None else str(value))
        groups = {} if self.feature_groups is None else self.feature_groups
        require(isinstance(groups, Mapping), "feature_groups must be a dict from a name to a list of columns.")
        object.__setattr__(self, "feature_groups", {str(label): as_names(own) for label, own in groups.items()})
        for label, own in self.feature_groups.items():
            require(own, f"{label!r} in feature_groups has no columns; give it some, or leave it out.")
        for name, choices in (("task", TASKS), ("loss", LOSSES)):
            value = getattr(self, name)
            require(value in (None, *choices), f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
        if self.task == "ranking":
            require(self.groups, "task='ranking' needs the column of queries; name it in groups= (--groups).")
            require(self.scoring in (None, "ndcg"), "task='ranking' is scored by NDCG; leave scoring out.")
        require(
            self.fold_column is not None or self.has_splitter or (is_count(self.cv, 2) and self.cv <= MOST_FOLDS),
            f"cv must be from 2 to {MOST_FOLDS} folds, the name of a fold column or a splitter, not {self.cv!r}.",
        )
        for name, least in (("random_state", 0), ("max_rows", 10), ("exact_rows", 0)):
            value = getattr(self, name)
            require(is_count(value, least), f"{name} must be a whole number of at least {least}, not {value!r}.")
        require(self.workers is None or is_count(self.workers), f"workers must be 1 or more, not {self.workers!r}.")
        require(
            isinstance(self.timeout, numbers.Real) and self.timeout > 0,
            f"timeout must be seconds, not {self.timeout!r}.",
        )
        require(self.client is None or self.workers is None, "Give either client (--scheduler) or workers, not both.")
        require(
            not (isinstance(self.cv, str) and (self.time or self.groups or self.validation is not None)),
            "A fold column in cv fixes the folds, so leave out groups, time and validation.",
        )
        require(
            not (self.has_splitter and (self.time or self.validation is not None)),
            "A splitter in cv fixes the folds, so leave out time and validation.",
        )

    @staticmethod
    def of(**keywords: Any) -> Options:
        """From a caller's keywords, where None means the default."""
        known = [keyword.name for keyword in fields(Options)]
        for name in keywords.keys() - known:
            raise unknown("keyword", name, known)
        return Options(**{name: value for name, value in keywords.items() if value is not None})

    @property
    def has_splitter(self) -> bool:
        """Or a list of training and test rows, as scikit-learn also takes."""
        return not isinstance(self.cv, str | type) and (hasattr(self.cv, "split") or isinstance(self.cv, Iterable))

    @property
    def fold_column(self) -> str | None:
        if isinstance(self.cv, SplitterFolds):
            return self.cv.column
        return self.cv if isinstance(self.cv, str) else None

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are not features, by what they are for."""
        named = {
            "target": self.target,
            "cv": self.fold_column,
            "groups": self.groups,
            "time": self.time,
            "weights": self.weights,
        }
        return {role: name for role, name in named.items() if name is not None}

    @property
    def queries(self) -> str | None:
        """The groups of a ranking. Unlike others, they are needed in validation data too."""
        return self.groups if self.task == "ranking" else None

    @property
    def group_of(self) -> dict[str, str]:
        """For each column that is in one of `feature_groups`, that group's name."""
        return {name: label for label, members in self.feature_groups.items() for name in members}

    @property
    def key_columns(self) -> list[str]:
        """Those whose values only name or order things, so that text is never read as amounts."""
        return [name for role, name in self.roles.items() if role != "target" or self.task == "classification"]

    def record(self) -> dict[str, Any]:
        """The keywords that shape a result. Those that say where it ran, or hold credentials, are left out."""
        record = {name: getattr(self, name) for name in RECORDED}
        if isinstance(self.cv, SplitterFolds):
            record["cv"] = self.cv.described
        return record | {"validation": self.validation is not None}

    def missing_in(self, column: str) -> list[Any]:
        values = self.missing
        if isinstance(values, Mapping):
            values = {str(name): listed for name, listed in values.items()}.get(column, ())
        return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]

    def missing_words(self, column: str | None = None) -> tuple[str, ...]:
        """The text among a column's codes for missing or, with no column, among any's."""
        by_column = isinstance(self.missing, Mapping) and column is None
        columns = map(str, self.missing) if by_column else [column or ""]
        return tuple(code for each in columns for code in self.missing_in(each) if isinstance(code, str))
