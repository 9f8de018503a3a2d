"""What a step can ask for. It declares these before any is read, so that a planner can decide the passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..models.auto.request import Search
from ..models.sample import Form, SampleSize
from ..options import as_names

if TYPE_CHECKING:
    from ..models.estimators import Learner, Trial


@dataclass(frozen=True)
class Statistics:
    """Statistics of single columns, which come as `answers.statistics`.

    Parameters
    ----------
    names : str or list of str
        Any metric, or "moments", "distinct", "median", "levels" or "fingerprint". Counts of missing values always come.
    columns : list of str, optional
        By default, every column that is still in play.

    Examples
    --------
    >>> import distsel as ds
    >>> ds.Statistics("auc").names
    ('auc',)
    """

    names: Sequence[str] | str = ()
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", as_names(self.names))
        if self.columns is not None:
            object.__setattr__(self, "columns", as_names(self.columns))


@dataclass(frozen=True)
class ClosePairs:
    """The pairs of numeric columns with |r| above the threshold, as `answers.pairs`, by position among the names."""

    threshold: float


@dataclass(frozen=True)
class CoMoments:
    """The co-moments of all columns, as `answers.gram`; if `by_fold`, those of each fold, and with the target."""

    by_fold: bool = False


@dataclass(frozen=True)
class Fits:
    """A sample on which to fit estimators, through `answers.models`."""

    size: SampleSize


Request = Statistics | ClosePairs | CoMoments | Fits | Search


class Models(Protocol):
    """Runs fits on a sample, wherever that is held. Features are positions among the sample's columns."""

    n_rows: int

    @property
    def splits(self) -> list[int]:
        """Those on which a model can be fitted and scored."""

    def features(self, names: Sequence[str]) -> list[int]: ...

    def encoded(self, form: Form) -> Any:
        """A handle on the sample as numbers, for `each`."""

    def each(self, label: str, inputs: Any, method: Callable[..., Any], jobs: Sequence[dict[str, Any]]) -> list[Any]:
        """Call `method(inputs, **job)` for each job."""

    def fits(self, label: str, learner: Learner, method: str, jobs: Sequence[dict[str, Any]]) -> list[Any]:
        """The same for a method of the learner."""

    def trials(self, label: str, learner: Learner, subsets: Sequence[Sequence[int]]) -> list[list[Trial]]:
        """Fit and score each subset on each split."""

    def losses(
        self, learner: Learner, features: Sequence[int], shuffled: Sequence[Sequence[int]], n_repeats: int
    ) -> np.ndarray:
        """What shuffling costs: sets of features × (splits × repeats)."""
