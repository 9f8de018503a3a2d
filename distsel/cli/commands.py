"""The command line. Results go to stdout; progress and errors go to stderr."""

from __future__ import annotations

import logging
import os
from typing import Any

import click

import distsel as ds

from ..errors import require
from ..redact import printable, without_secrets
from .exits import GATE_FAILED, Commands, complain
from .flags import log_format_flag, names_in, shared_flags, storage_flag, with_defaults

data_argument = click.argument("data", nargs=-1, required=True)
format_flag = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", help="How to print the result."
)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(ds.__version__)
def main() -> None:
    """Say which columns of a table to keep for a model, and why.

    DATA is a Parquet or CSV file, folder, glob or URL. To see it work, run: distsel demo
    """


def _show(table: Any, form: str) -> None:
    from ..results.terminal import print_table

    for warning in table.attrs.get("warnings", ()):
        if click.get_current_context().meta.get("json_logs"):
            logging.getLogger("distsel").warning(warning)
        else:
            complain(warning, lead="Warning: ")
    print_table(table, form)


def _check_out(out: str | None, data: Any, keywords: dict[str, Any]) -> None:
    """Fail before the work, not after it."""
    from ..data.inputs import Inputs
    from ..results.storage import result_folder

    if out is not None:
        storage_options = keywords.get("storage_options")
        result_folder(out, Inputs.of([data, keywords.get("validation")], storage_options), storage_options)


def _select(data: Any, out: str | None, form: str, **keywords: Any) -> None:
    from ..results import summary, terminal

    selection = ds.select(data, **keywords)
    for warning in selection.warnings if click.get_current_context().meta.get("json_logs") else ():
        logging.getLogger("distsel").warning(warning)
    if out:
        selection.save(out, keywords.get("storage_options"))
    if form == "json":
        terminal.print_json(selection.to_json())
    elif form == "csv":
        _show(selection.table, form)
    else:
        files = (
            f"Saved in {without_secrets(out)}: report.html, table.parquet, selection.json"
            if out
            else "Add --out DIR to save every column's verdict."
        )
        terminal.console().print(summary.Summary(selection), "", terminal.text(files), sep="\n")


@main.command()
@click.argument("data", nargs=-1)
@click.option("--k", type=int, help="How many columns to keep; by default the data decides.")
@click.option("--recipe", help="auto (the default), screen, or a TOML file of steps or of a whole job.")
@click.option("--out", metavar="DIR", help="Save the result in this folder.")
@click.option(
    "--dry-run", is_flag=True, help="Print the passes, tasks, requests, bytes and memory, from the footers alone."
)
@format_flag
@shared_flags
def select(data: tuple[str, ...], dry_run: bool, form: str, **keywords: Any) -> None:
    """Choose columns, and give each a verdict with a reason.

    DATA may also be a job's TOML file, which flags override.
    """
    from ..pipeline.jobs import is_job_file, with_job

    if len(data) == 1 and is_job_file(data[0]):
        keywords = with_job(keywords | {"recipe": data[0]}) | (
            {"recipe": keywords["recipe"]} if keywords["recipe"] is not None else {}
        )
    else:
        keywords = with_job(keywords | {"data": data or None})
    keywords = with_defaults(keywords)
    source, out = keywords.pop("data", None), keywords.pop("out", None)
    _check_out(out, source, keywords)
    if not dry_run:
        _select(source, out, form, **keywords)
        return
    passes = ds.dry_run(source, **keywords)
    if form == "table":
        from dask.utils import format_bytes

        click.echo(
            "{n_rows:,} rows and {n_candidates:,} candidate columns, on {threads:,} threads. Estimates:\n".format(
                **passes.attrs
            )
        )
        passes = passes.assign(**{name: passes[name].map(format_bytes) for name in ("bytes", "memory_per_task")})
    _show(passes, form)


@main.command()
@click.argument("old")
@click.argument("new")
@click.option(
    "--max-changed",
    type=click.IntRange(0),
    help="Exit with 3 if more columns than this were gained or lost. Swaps do not count.",
)
@click.option(
    "--max-shift",
    type=click.FloatRange(0),
    help="Exit with 3 if a kept column's auc, mi, effect size or model score moved by more.",
)
@format_flag
@storage_flag
@log_format_flag
def diff(old: str, new: str, max_changed: int | None, max_shift: float | None, form: str, storage_options: Any) -> None:
    """Compare two saved results: columns shared, gained, lost and swapped, and scores moved."""
    from ..results.diff import shifts

    table = ds.diff(ds.load(old, storage_options), ds.load(new, storage_options))
    require(
        max_shift is None or len(shifts(table).columns),
        "The two results share no score, so --max-shift could never fail; leave it out, or score both alike.",
    )
    count, moved = table["change"].value_counts().get, shifts(table).abs().to_numpy()
    changed, shift = count("gained", 0) + count("lost", 0), moved[moved >= 0].max(initial=0)
    if form == "table":
        counts = ", ".join(f"{count(change, 0):,} {change}" for change in ("shared", "gained", "lost"))
        click.echo(
            f"{counts}, {count('swapped in', 0):,} swapped for a near-copy; scores moved by {shift:.3g} at most\n"
        )
    _show(table.sort_values("change", key=lambda change: change == "shared", kind="stable"), form)
    for value, limit, what in (
        (changed, max_changed, "columns were gained or lost"),
        (shift, max_shift, "is how far a score moved"),
    ):
        if limit is not None and value > limit:
            complain(f"Gate failed: {value:.4g} {what}, and the limit is {limit:g}.", lead="")
            click.get_current_context().exit(GATE_FAILED)


@main.command()
@data_argument
@format_flag
@shared_flags
def profile(data: tuple[str, ...], form: str, **keywords: Any) -> None:
    """Describe each column: gaps, spread, distinct values and copies."""
    _show(ds.profile(data, **with_defaults(keywords)), form)


@main.command()
@data_argument
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    help="auc, mse, mi, mi_knn, test, dependence, r, iv or ks; repeat it for more.",
)
@format_flag
@shared_flags
def score(data: tuple[str, ...], metrics: tuple[str, ...], form: str, **keywords: Any) -> None:
    """Score each column alone against the target."""
    _show(
        ds.score(
            data,
            keywords.pop("target"),
            metrics=[name for listed in metrics for name in listed.split(",")] or None,
            **with_defaults(keywords),
        ),
        form,
    )


@main.command()
@click.argument("result")
@data_argument
@click.option("--out", metavar="DIR", required=True, help="The folder for the Parquet files.")
@click.option("--k", type=int, help="Write the best so many of the ranking, in place of the selected columns.")
@click.option("--passthrough", metavar="A,B", multiple=True, help="More columns to write, such as a key.")
@click.option("--overwrite", is_flag=True, help="Replace the files that an earlier apply wrote there.")
@shared_flags
def apply(
    result: str,
    data: tuple[str, ...],
    out: str,
    k: int | None,
    passthrough: tuple[str, ...],
    overwrite: bool,
    **keywords: Any,
) -> None:
    """Write the selected and derived columns of DATA, and the target, as Parquet."""
    selection = ds.load(result, keywords["storage_options"])
    if k is not None:
        selection = selection.top(k)
    n_rows, names = ds.apply(
        selection, data, out, passthrough=names_in(passthrough), overwrite=overwrite, **with_defaults(keywords)
    )
    click.echo(f"Wrote {n_rows:,} rows and {len(names):,} columns to {printable(without_secrets(out))}")


@main.command()
@click.option(
    "--out", metavar="DIR", default="distsel-demo", show_default=True, help="Where the data and the result go."
)
def demo(out: str) -> None:
    """Write a dataset with planted signal, noise, copies and gaps, and select from it."""
    from ..data.places import as_location
    from .demo import TARGET, write_demo

    data = os.path.join(as_location(out, "--out"), "data")
    result = os.path.join(out, "result")
    _check_out(result, data, {})
    write_demo(data)
    click.echo(printable(f"Running: distsel select {data} --target {TARGET} --out {result}"), err=True)
    _select(data, result, "table", target=TARGET, progress=True)
