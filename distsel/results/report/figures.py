"""The figures of a selection, for `Selection.plot` and for the report.

Margins are worked out here, in points, and names are plain texts: layout engines and ticks would triple the time.
"""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from html import escape
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ...errors import DistselError, few, unknown
from ...redact import printable
from ..labels import ems, shortened
from ..record import Record
from ..terminal import number
from ..wording import counted, metric_name

WIDTH, FONT, ROW, TOP = 340, 9, 15, 36
INK, MUTED, RULE, KEPT, DROPPED = "#1c2430", "#5b6675", "#dde2e8", "#1f66b3", "#a9b2bd"
SIGNED = LinearSegmentedColormap.from_list("signed", ["#b5480f", "#f6f7f9", KEPT], 101)
BARS_SHOWN = 20

SVG_SETTINGS = {
    "svg.fonttype": "none",  # text stays text, so the reader's fonts show any script
    "font.sans-serif": ["DejaVu Sans"],  # it comes with matplotlib, so every machine measures alike
    "savefig.bbox": None,
    "savefig.facecolor": "auto",
    "savefig.transparent": False,
}
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
# Settings and warning filters belong to the process: two threads would restore each other's changes.
_SETTINGS_LOCK = threading.Lock()


class Measure(NamedTuple):
    label: str
    baseline: float = 0.0
    lowest_first: bool = False


MODEL_MEASURES = {
    "importance": Measure("How much the model gains from the column"),
    "importance_mean": Measure("Score lost by shuffling the column"),
    "coefficient": Measure("Lasso coefficient, by magnitude"),
    "model_score": Measure("Score of a model on the column alone"),
}
MEASURES = MODEL_MEASURES | {
    "auc": Measure("AUC of the column alone; bars start at chance, 0.5", 0.5),
    "mi": Measure("Mutual information with the target, in nats"),
    "mi_knn": Measure("Mutual information with the target, in nats"),
    "r": Measure("Correlation with the target, by magnitude"),
    "iv": Measure("Information value"),
    "ks": Measure("Kolmogorov-Smirnov distance between the classes"),
    "effect_size": Measure("Effect size of the column alone"),
    "dependence_effect": Measure("Strength of dependence with the target"),
    "mse": Measure("Squared error of the column alone; lower is better", lowest_first=True),
    "vif": Measure("Variance inflation factor; lower is better", lowest_first=True),
}


class Plot(Figure):
    """A figure that shows in a notebook even where pyplot was never imported."""

    def as_svg(self) -> str:
        """An <svg> element that can share a page with the other figures."""
        title = str(self.get_label())
        written = io.StringIO()
        # With the title as salt, ids repeat from run to run, but not between figures.
        settings: dict[Any, Any] = {**SVG_SETTINGS, "svg.hashsalt": title}
        with _SETTINGS_LOCK, matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            self.savefig(written, format="svg", metadata=NO_METADATA)
        _, _, rest = written.getvalue().partition("<svg ")
        rest = re.sub(r'<g id="[^"]*"', "<g", rest)  # each figure numbers its groups from 1
        rest = re.sub(r"<style.*?</style>", "", rest)  # its one rule would apply to the whole page
        return f'<svg role="img" aria-label="{escape(title)}" stroke-linejoin="round" {rest}'

    def _repr_svg_(self) -> str:
        return self.as_svg()


def _write(on: Any, x: float, y: float, words: str, size: float = FONT, **style: Any) -> None:
    style = {"color": INK, "va": "center", "rotation_mode": "anchor"} | style
    on.text(x, y, printable(words), fontsize=size, parse_math=False, usetex=False, **style)


def _frame(title: str, note: str, height: float, left: float, right: float, bottom: float) -> tuple[Plot, Axes]:
    """A figure with one axes of this height and these margins."""
    total = TOP + height + bottom
    figure = Plot(figsize=(WIDTH / 72, total / 72), dpi=108, facecolor="white")
    figure.set_layout_engine("none")
    figure.set_label(title)
    _write(figure, 2 / WIDTH, 1 - 8 / total, title, 11)
    _write(figure, 2 / WIDTH, 1 - 22 / total, note, 8, color=MUTED)
    box = (left / WIDTH, bottom / total, 1 - (left + right) / WIDTH, height / total)
    return figure, figure.add_axes(box, facecolor="white")


def _bars(
    title: str, note: str, names: Sequence[str], lengths: Any, values: Sequence[str], colours: Any, right: float = 0
) -> tuple[Plot, Axes]:
    names = shortened(list(map(printable, names)), 14, ems)
    left, room = (FONT * max(map(ems, each)) + 6 for each in (names, values))
    figure, axes = _frame(title, note, ROW * len(names), left, room + right, 18)
    longest = max(lengths) or 1
    axes.set(xlim=(0, longest), ylim=(len(names) - 0.5, -0.5))
    axes.set_axis_off()
    axes.barh(range(len(names)), lengths, 0.7, color=colours, linewidth=0)
    for at, (name, length, value) in enumerate(zip(names, lengths, values)):
        _write(axes, -0.025 * longest, at, name, ha="right")
        _write(axes, length + 0.02 * longest, at, value, color=MUTED)
    return figure, axes


def _foot(figure: Figure, words: str, x: float = 2, colour: Any = MUTED) -> None:
    _write(figure, x / WIDTH, 7 / (72 * figure.get_figheight()), words, 8, color=colour)


def _steps(selection: Record) -> Plot | None:
    entries, unsupported = selection.facts["steps"], int((selection.table["dropped_by"] == "Unsupported").sum())
    if unsupported:
        usable = entries[0]["before"] if entries else len(selection.table) - unsupported
        entries = [{"step": "Unsupported", "before": usable + unsupported, "after": usable, "n_rows": 0}, *entries]
    if not entries:
        return None
    removed = [entry["before"] - entry["after"] for entry in entries]
    figure, axes = _bars(
        "Columns removed by each step",
        f"From {counted(entries[0]['before'], 'column')} to {entries[-1]['after']:,}",
        [entry["step"] for entry in entries],
        np.maximum(removed, 0),
        [f"{count:,}" if count >= 0 else f"adds {-count:,}" for count in removed],
        DROPPED,
        right=110,
    )
    place = axes.get_yaxis_transform()
    box = axes.get_position()
    for key, header, edge in (("after", "left", WIDTH - 72), ("n_rows", "rows seen", WIDTH - 2)):
        x = (edge / WIDTH - box.x0) / box.width
        _write(axes, x, -1.4, header, 8, ha="right", color=MUTED, transform=place)
        for at, entry in enumerate(entries):
            _write(axes, x, at, f"{entry[key]:,}" if entry[key] or key == "after" else "", ha="right", transform=place)
    return figure


def _scores(selection: Record) -> Plot | None:
    table = selection.table
    asked = [step["metric"] for step in selection.facts["recipe"]["steps"] if step["step"] == "KeepBest"]
    usable = [name for name in MEASURES if name in table and np.isfinite(table[name].astype(float)).any()]
    column = next((name for name in (*MODEL_MEASURES, *reversed(asked), *MEASURES) if name in usable), None)
    if column is None:
        return None
    measure, values = MEASURES[column], table[column].astype(float)
    values = values[np.isfinite(values)]
    merit = values.abs() if column in ("coefficient", "r") else values
    top = merit.sort_values(ascending=measure.lowest_first, kind="stable").head(BARS_SHOWN)
    if column == "importance" and top.any():
        top = top[top > 0]  # empty bars would be in no real order
    figure, _ = _bars(
        f"The {len(top)} best scores of {len(values):,}" if len(top) < len(values) else "Ranked scores",
        f"{measure.label} (selection-time)",
        list(top.index),
        (top - measure.baseline).clip(lower=0).to_numpy(),
        [f"{value:.3f}" if 0.05 <= top.max() < 100 else number(value) for value in values[top.index]],
        [KEPT if kept else DROPPED for kept in table["kept"][top.index]],
    )
    _foot(figure, "■ kept", colour=KEPT)
    _foot(figure, "■", 40, DROPPED)
    _foot(figure, "dropped", 48)
    return figure


def _curve_axis(selection: Record, step: str, curve: pd.DataFrame) -> tuple[str, str, float, str]:
    """What the curve measures, what it runs along, and the place that was chosen, with its label."""
    if "loss" in curve:
        best = curve["loss"].idxmin()
        return "loss", "penalty", best, f"chosen: {best:.3g}"
    default = {"regression": "r2", "ranking": "ndcg"}.get(str(selection.task), "roc_auc")
    scoring = selection.facts["options"].get("scoring") or default
    name, _, repeat = step.partition(" ")
    size = [entry["after"] for entry in selection.facts["steps"] if entry["step"] == name][int(repeat or 1) - 1]
    if "columns" in (whole := selection.details[f"{step} curve"]):  # a group counts as one
        size = next((each for each, names in whole["columns"].items() if len(names) == size), size)
    return metric_name(scoring) if scoring.isidentifier() else "score", "number of columns", size, f"kept {size:,}"


def _curve(selection: Record) -> Plot | None:
    curves = [(key, table) for key, table in selection.details.items() if key.endswith(" curve")]
    if not curves:
        return None
    step, curve = curves[-1][0].removesuffix(" curve"), curves[-1][1].select_dtypes("number").sort_index()
    curve = curve[np.isfinite(curve.iloc[:, 0])]
    if not len(curve):
        return None
    measure, along, chosen, label = _curve_axis(selection, step, curve)
    x, (y, error) = curve.index.to_numpy(float), curve.fillna(0).to_numpy().T[:2]
    rows = "held-out rows" if "columns" in curves[-1][1] else "selection-time, on the folds that chose"
    note = f"{step}: {rows}; ± 1 standard error"
    figure, axes = _frame(f"{measure[0].upper()}{measure[1:]} against {along}", note, 150, 46, 16, 32)
    axes.fill_between(x, y - error, y + error, color=KEPT, alpha=0.15, linewidth=0)
    axes.plot(x, y, color=KEPT, linewidth=1.4, marker="o" if len(x) <= 40 else "", markersize=2.5)
    if x[0] > 0 and x[-1] >= 15 * x[0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if x[-1] <= 300 * x[0] else (1,), numticks=12))
        along += " (log scale)"
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer="score" in curve, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 12) + 0:,.5g}"))
        axis.set_minor_locator(NullLocator())
    if x[0] <= chosen <= x[-1]:
        axes.axvline(chosen, color=INK, linewidth=0.7)
        side = "right" if chosen > np.median(x) else "left"
        _write(axes, chosen, 0.06, f"  {label}  ", ha=side, transform=axes.get_xaxis_transform())
    axes.spines[:].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(color=RULE, linewidth=0.6)
    axes.tick_params(length=0, labelsize=8, labelcolor=MUTED)
    _write(axes, 0.5, -0.16, along, 8, ha="center", color=MUTED, transform=axes.transAxes)
    return figure


def _clustered(similarity: np.ndarray) -> list[int]:
    """The order of the leaves under average linkage."""
    members, between = [[at] for at in range(len(similarity))], similarity.copy()
    np.fill_diagonal(between, -np.inf)
    for _ in members[1:]:
        a, b = sorted(divmod(int(between.argmax()), len(between)))
        between[a] = between[:, a] = np.average(between[[a, b]], 0, [len(members[a]), len(members[b])])
        between[b] = between[:, b] = -np.inf
        members[a] += members[b]
    return members[0]


def _correlation(selection: Record) -> Plot | None:
    if (table := selection.details.get("Correlations")) is None:
        return None
    values = table.to_numpy(float)
    order = _clustered(np.nan_to_num(np.abs(values)))
    names, values, count = table.index[order], values[np.ix_(order, order)], len(order)
    size = min(FONT, 210 / count)
    labels = shortened(list(map(printable, names)), 13, ems)
    margin = size * max(map(ems, labels)) + 6
    side = min(WIDTH - margin - 4, 36 * count)
    note = f"{count} leading columns, clustered; on sampled rows (selection-time)"
    figure, axes = _frame("Rank correlations", note, side, margin, WIDTH - margin - side, margin + 16)
    axes.set_axis_off()
    axes.pcolormesh(np.ma.masked_invalid(values), cmap=SIGNED, vmin=-1, vmax=1, edgecolors="white", linewidth=0.3)
    axes.set(xlim=(0, count), ylim=(count, 0))
    gap = 3 * count / side
    for at, (label, kept) in enumerate(zip(labels, selection.table["kept"][names])):
        _write(axes, -gap, at + 0.5, label, size, ha="right", color=KEPT if kept else MUTED)
        _write(axes, at + 0.5, count + gap, label, size, ha="right", color=KEPT if kept else MUTED, rotation=90)
    for row, column in np.argwhere((np.abs(values) >= 0.3) & (count <= 12)):
        value = values[row, column]
        _write(axes, column + 0.5, row + 0.5, f"{value:.2f}", 7, ha="center", color="w" if abs(value) > 0.7 else INK)
    for at, value in enumerate((-1, -0.5, 0, 0.5, 1)):
        _foot(figure, "■", 2 + 32 * at, SIGNED((value + 1) / 2))
        _foot(figure, f"{value:g}", 11 + 32 * at)
    _foot(figure, "Names in blue were kept", 180, KEPT)
    return figure


KINDS: dict[str, tuple[Callable[[Record], Plot | None], str]] = {
    "steps": (_steps, "its recipe has no steps"),
    "scores": (_scores, "no step scored a column"),
    "curve": (_curve, "no step compared sets of columns, as recipe='auto' does"),
    "correlation": (_correlation, "its recipe sampled the ranks of fewer than two numeric columns that vary"),
}


def every_figure(selection: Record) -> dict[str, Plot]:
    """The figures that this selection has."""
    return {kind: figure for kind, (draw, _) in KINDS.items() if (figure := draw(selection)) is not None}


def plot(selection: Record, kind: str | None) -> Figure:
    if kind is None:
        return _scores(selection) or plot(selection, "steps")
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown("plot", kind, KINDS)
    draw, lack = KINDS[kind]
    if (figure := draw(selection)) is None:
        others = every_figure(selection)
        remedy = f"; choose from {few(others)}" if others else ""
        raise DistselError(f"This result has no {kind!r} plot, as {lack}{remedy}.")
    return figure
