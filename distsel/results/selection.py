"""The result of `select`."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..data.derived import Derived
from ..errors import DistselError, require
from ..options import as_names
from . import storage
from .encoding import plain, table_from_json, table_to_json
from .transform import transform

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    key = next((name for name in ("rank", "dependence_log10_p", "log10_p") if name in table), None)
    return table.sort_values(key, kind="stable") if key else table


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """Which columns to keep, and why."""

    table: pd.DataFrame  # a row for each candidate: kind, kept, dropped_by, reason, replaced_by and its scores
    details: dict[str, pd.DataFrame]  # each step's own table
    warnings: list[str]
    facts: dict[str, Any]  # the recipe, the input, the options and the counts of rows

    def __post_init__(self) -> None:
        # A result is the same before it is saved and after it is loaded.
        object.__setattr__(self, "facts", plain(self.facts))

    @property
    def selected(self) -> list[str]:
        """The columns to keep, in the input's order."""
        return list(self.table.index[self.table["kept"]])

    @property
    def target(self) -> str | None:
        return self.facts["target"]

    @property
    def task(self) -> str | None:
        return self.facts["task"]

    @property
    def positive(self) -> Any:
        return self.facts["positive"]

    @property
    def exact(self) -> bool:
        """False if any rank statistic came from bins."""
        return self.facts["exact"]

    @property
    def evidence(self) -> dict[str, Any] | None:
        """From `auto`: `score_all` and `score_chosen`, on rows that took no part in choosing, and more."""
        return self.facts["evidence"]

    @property
    def derived(self) -> dict[str, Derived]:
        """How each derived column is computed."""
        return {name: Derived(**column) for name, column in self.facts["derived"].items()}

    def transform(self, frame: Any, passthrough: str | Sequence[str] = ()) -> Any:
        """The selected columns, then `passthrough`, in the same kind of frame with the same index. Dask stays lazy."""
        return transform(frame, as_names([*self.selected, *as_names(passthrough or ())]), self.derived)

    def save(self, folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> None:
        """Write selection.json, table.parquet and report.html, in place of any result that the folder holds."""
        parquet = io.BytesIO()
        self.table.to_parquet(parquet)
        files = {
            "table.parquet": parquet.getvalue(),
            "report.html": self.to_html().encode(),
            storage.MANIFEST: self.to_json().encode(),
        }
        storage.publish(files, os.fspath(folder), storage_options)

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
        from .report import report

        return report(self)

    def plot(self, kind: str | None = None) -> Figure:
        """One of the report's figures: "steps", "scores", "curve" or "correlation".

        By default the scores or, if the recipe gave none, the steps. The figure is not registered with pyplot.
        """
        from .figures import plot

        return plot(self, kind)

    def _repr_html_(self) -> str:
        from .report import notebook_view

        return notebook_view(self)

    def __repr__(self) -> str:
        from .summary import as_text

        return as_text(self)


def load(folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Selection:
    """Open a result that `save` or `--out` wrote."""
    text, shown = storage.read_manifest(os.fspath(folder), storage_options)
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
