"""What a step is told: a description of the data before it is read, and the answers to its requests after."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ..data.derived import Derived
from ..data.schema import Field
from ..data.targets import Target
from ..errors import DistselError
from ..models.auto.request import Report
from ..options import Options
from ..stats.close_pairs import Pairs
from ..stats.column import NUMBERS, Kind
from ..stats.linear.gram import Gram
from ..stats.setting import Setting
from .requests import Models


@dataclass(frozen=True)
class Description:
    """The data, as far as it is known without reading a feature. Every part has a default, for tests of a step.

    Attributes
    ----------
    names : list of str
        The columns that are still in play, in the input's order.
    fields : dict
        The `kind` and Arrow `type` of every column.
    n_rows : int
    target : Target or None
        With its `name`, `task`, `classes` and `positive`.
    options : Options
        The call's keywords, such as `keep` and `random_state`.

    Examples
    --------
    >>> import distsel as ds
    >>> ds.Description(names=["age"], n_rows=100).options.keep
    ()
    """

    names: Sequence[str] = ()
    fields: Mapping[str, Field] = field(default_factory=dict)
    derived: Mapping[str, Derived] = field(default_factory=dict)
    unread: Collection[str] = ()
    n_rows: int = 0
    target: Target | None = None
    options: Options = field(default_factory=Options)
    setting: Setting = field(default_factory=Setting)

    def require_target(self) -> Target:
        if self.target is None:
            raise DistselError("This needs a target; name the column to predict with target= (--target).")
        return self.target

    def kind(self, name: str) -> Kind:
        return self.fields[name].kind

    @property
    def numbers(self) -> list[str]:
        """The numeric and boolean columns in play."""
        return [name for name in self.names if self.kind(name) in NUMBERS]


@dataclass(frozen=True)
class Answers:
    """What a step decides from. A table of statistics is enough to make one.

    Attributes
    ----------
    statistics : DataFrame
        A row for each column in play, with `n_missing`, `missing_rate` and the statistics that were requested.
    data : Description
    warnings : list of str
        Those of the run so far. Add one with `warn`.

    Examples
    --------
    >>> import distsel as ds, pandas as pd
    >>> table = pd.DataFrame({"missing_rate": [0.0, 0.8]}, index=["age", "fax"])
    >>> list(ds.DropMissing(0.5).decide(ds.Answers(table)).dropped)
    ['fax']
    """

    statistics: pd.DataFrame
    data: Description = field(default_factory=Description)
    exact: bool = True  # whether no rank statistic came from bins
    others: pd.DataFrame = field(default_factory=pd.DataFrame)  # the statistics of columns that are not in play
    pairs: Pairs | None = None
    gram: Gram | None = None
    models: Models | None = None
    warnings: list[str] = field(default_factory=list)
    suspects: set[str] = field(default_factory=set)  # columns that a warning has called a leak or a key
    search: Report | None = None

    @property
    def names(self) -> list[str]:
        return self.statistics.index.tolist()

    @property
    def target(self) -> Target:
        return self.data.require_target()

    @property
    def keep(self) -> Sequence[str]:
        return self.data.options.keep

    def require_models(self) -> Models:
        assert self.models, "the step did not request Fits"
        return self.models

    def require_gram(self) -> Gram:
        assert self.gram, "the step did not request CoMoments"
        return self.gram

    def require_search(self) -> Report:
        assert self.search, "the step did not request a Search"
        return self.search

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
