"""A selection as HTML: the offline report, and the view for notebooks."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from ...redact import printable, without_secrets
from .. import wording
from ..encoding import plain
from ..record import Record
from ..terminal import number

NAMES_SHOWN = 24
NOTEBOOK_ROWS = 15

# The table's numeric columns: header, meaning, and whether the value is a share.
NUMBERS = {
    "rank": ("rank", "Place in the ranking; 1 is best", False),
    "chosen_share": ("chosen in", "The share of the searches that chose the column", True),
    "importance": ("importance", "How much the model that ranked the columns gains from this one", False),
    "importance_mean": ("shuffling loss", "Score lost by shuffling the column", False),
    "coefficient": ("coefficient", "Lasso coefficient", False),
    "model_score": ("model score", "Score of a model on the column alone", False),
    "auc": ("AUC", "AUC of the column alone; 0.5 is chance", False),
    "mse": ("MSE", "Squared error of the column alone", False),
    "mi": ("MI", "Mutual information with the target, in nats", False),
    "mi_knn": ("MI (kNN)", "Mutual information from nearest neighbours, in nats", False),
    "r": ("r", "Correlation with the target", False),
    "iv": ("IV", "Information value", False),
    "ks": ("KS", "Kolmogorov-Smirnov distance between the classes", False),
    "effect_size": ("effect", "Effect size: |r|, eta or Cramér's V", False),
    "vif": ("VIF", "Variance inflation factor", False),
    "missing_rate": ("missing", "The share of rows without a value", True),
    "n_distinct": ("distinct", "The number of distinct values, where a step counted them", False),
}


def _asset(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _digest(content: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()


def _visible(value: Any) -> Any:
    return printable(value) if type(value) is str and not value.isprintable() else value


def _render(template: str, selection: Record, **given: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["number"] = number
    return environment.get_template(template).render(
        warnings=selection.warnings,
        headline=wording.headline(selection),
        setting=wording.setting(selection),
        verdict=wording.verdict(selection),
        kept=wording.kept(selection),
        **given,
    )


def _columns(selection: Record) -> list[dict[str, Any]]:
    """The table of every column, for the page's script: the kept first, then those that lasted longest."""
    table = pd.concat([wording.kept(selection), *reversed(wording.dropped(selection).values())])
    verdicts = ["kept" if kept else step for kept, step in zip(table["kept"], table["dropped_by"])]

    def words(label: str, values: Any) -> dict[str, Any]:
        return {"label": label, "type": "text", "values": list(map(_visible, values))}

    numbers = [
        {
            "label": label,
            "type": "share" if share else "number",
            "meaning": meaning,
            "values": plain([float(f"{value:.7g}") if value % 1 else value for value in table[name].astype(float)]),
        }
        for name, (label, meaning, share) in NUMBERS.items()
        if name in table and table[name].notna().any()
    ]
    leading = [words("column", table.index), words("kept, or dropped by", verdicts), words("why", table["reason"])]
    return [*leading, *numbers, words("kind", table["kind"])]


def _figures(selection: Record) -> dict[str, Markup] | None:
    try:
        from .figures import every_figure
    except OSError:  # matplotlib needs a writable folder, and the result must not be lost for want of one
        return None
    return {kind: Markup(figure.as_svg()) for kind, figure in every_figure(selection).items()}


def report(selection: Record) -> str:
    style, script = _asset("report.css"), _asset("report.js")
    policy = (
        f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; img-src data:; "
        "style-src-attr 'unsafe-inline'; "  # matplotlib styles each shape by an attribute
        "base-uri 'none'; form-action 'none'"
    )
    return _render(
        "report.html.j2",
        selection,
        policy=Markup(policy),
        style=Markup(style),
        script=Markup(script),
        figures=_figures(selection),
        columns=_columns(selection),
        source=without_secrets(str(selection.facts["input"]["name"])),
        version=selection.facts["distsel"],
        most=NAMES_SHOWN,
    )


def notebook_view(selection: Record) -> str:
    scores = {name: NUMBERS[name][0] for name in ("auc", "mse", "mi") if name in selection.table}
    return _render("notebook.html.j2", selection, scores=scores, dropped=wording.dropped(selection), most=NOTEBOOK_ROWS)
