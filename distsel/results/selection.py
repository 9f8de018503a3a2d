"""The result of `select`."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import DistselError, require
from ..options import as_names
from . import storage
from .encoding import table_from_json, table_to_json
from .record import Record
from .top import top
from .transform import transform

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1


class Selection(Record):
    """Which columns to keep, and why.

    Attributes
    ----------
    selected : list of str
        The columns to keep, in the input's order.
    table : DataFrame
        A row for each candidate: `kind`, `kept`, `dropped_by`, `reason`, `replaced_by` and its scores.
    details : dict of str to DataFrame
        Each step's own table.
    warnings : list of str
    facts : dict
        The recipe, the input, the options, the passes and the counts of rows.

    Examples
    --------
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> result = ds.select(frame, "price", recipe=[ds.KeepBest("mse", k=2)])
    >>> result.table.loc["noise", "dropped_by"]
    'KeepBest'
    >>> list(result.transform(frame))
    ['rooms', 'area']
    """

    def transform(self, frame: Any, passthrough: str | Sequence[str] = ()) -> Any:
        """The selected columns, then `passthrough`, in the same kind of frame with the same index. Dask stays lazy.

        Text that was read as numbers, dates or booleans while selecting is read so again, as in `apply`.

        Parameters
        ----------
        frame : pandas, Dask, Polars or Arrow frame
        passthrough : str or list of str, optional
            More columns to keep, such as keys.
        """
        return transform(frame, as_names([*self.selected, *as_names(passthrough or ())]), self.derived, self.rules)

    def top(self, k: int) -> Selection:
        """The best `k` by the ranking that this result holds. Nothing is read, and a smaller set lies within a larger.

        Parameters
        ----------
        k : int
            Columns in `keep` count toward it, and each of `feature_groups` counts as one.
        """
        return top(self, k)

    def save(self, folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> None:
        """Write selection.json, table.parquet and report.html, in place of any result that the folder holds.

        A folder inside the data is refused, as is one with a file of these names that distsel did not write.

        Parameters
        ----------
        folder : path or URL
        storage_options : dict, optional
            Passed to the file system.
        """
        output = storage.result_folder(folder, self.inputs, storage_options)
        storage.save_result(output, self.table, self.to_html(), self.to_json())

    def to_json(self) -> str:
        """The whole result, one entry to a line."""
        entries = {
            "format_version": FORMAT_VERSION,
            "selected": self.selected,
            "warnings": self.warnings,
            **self.facts,
            "table": table_to_json(self.table),
            "details": {name: table_to_json(table) for name, table in self.details.items()},
        }
        lines = (
            f' "{key}": {json.dumps(value, ensure_ascii=False, allow_nan=False)}' for key, value in entries.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def to_html(self) -> str:
        """The report: one page that works offline."""
        from .report.page import report

        return report(self)

    def plot(self, kind: str | None = None) -> Figure:
        """One of the report's figures: "steps", "scores", "curve" or "correlation".

        By default the scores or, if the recipe gave none, the steps. The figure is not registered with pyplot.
        """
        from .report.figures import plot

        return plot(self, kind)

    def _repr_html_(self) -> str:
        from .report.page import notebook_view

        return notebook_view(self)

    def __repr__(self) -> str:
        from .summary import as_text

        return as_text(self)


def load(folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Selection:
    """Open a result that `save` or `--out` wrote.

    Parameters
    ----------
    folder : path or URL
    storage_options : dict, optional
        Passed to the file system.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import tempfile
    >>> import distsel as ds, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["rooms", "area", "noise"])
    >>> frame["price"] = frame["rooms"] + 2 * frame["area"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.select(frame, "price", recipe=[ds.MRMR(1)]).save(folder)
    ...     ds.load(folder).selected
    ['area']
    """
    text, shown = storage.read_manifest(folder, storage_options)
    try:
        entries = json.loads(text)
        version = entries.pop("format_version")
        require(
            version <= FORMAT_VERSION, f"{shown} has format version {version}, from a later distsel; upgrade distsel."
        )
        del entries["selected"]
        details = {name: table_from_json(table) for name, table in entries.pop("details").items()}
        return Selection(table_from_json(entries.pop("table")), details, entries.pop("warnings"), entries)
    except DistselError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DistselError(f"{shown} is damaged, or is not a distsel result; run the selection again.") from None
