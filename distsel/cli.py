"""The command line. Results go to stdout; progress and errors go to stderr."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import distsel as ds

from .errors import ClusterError
from .flags import names_in, shared_flags
from .redact import printable, without_secrets

FAILED, BAD_INPUT = 1, 2

data_argument = click.argument("data", nargs=-1, required=True)
format_flag = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", help="How to print the result."
)


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except ds.DistselError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            context.exit(FAILED if isinstance(error, ClusterError) else BAD_INPUT)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(ds.__version__)
def main() -> None:
    """Say which columns of a table to keep for a model, and why.

    DATA is a Parquet or CSV file, folder, glob or URL. To see it work, run: distsel demo
    """


def _show(table: Any, form: str) -> None:
    from .results.terminal import print_table

    print_table(table, form)


def _select(data: Any, out: str | None, form: str, **keywords: Any) -> None:
    from .results import storage, summary, terminal

    if out:
        storage.check_writable(out, keywords.get("storage_options"))
    selection = ds.select(data, **keywords)
    if out:
        selection.save(out, keywords.get("storage_options"))
    if form == "json":
        click.echo(selection.to_json(), nl=False)
    elif form == "csv":
        _show(selection.table, form)
    else:
        files = (
            f"Saved in {without_secrets(out)}: report.html, table.parquet, selection.json"
            if out
            else "Add --out DIR to save every column's verdict."
        )
        terminal.console().print(summary.summary(selection), "", terminal.text(files), sep="\n")


@main.command()
@data_argument
@click.option("--k", type=int, help="How many columns to keep; by default the data decides.")
@click.option("--recipe", default="auto", show_default=True, help="auto, screen, or a TOML file of steps.")
@click.option("--out", metavar="DIR", help="Save the result in this folder.")
@format_flag
@shared_flags
def select(data: tuple[str, ...], out: str | None, form: str, **keywords: Any) -> None:
    """Choose columns, and give each a verdict with a reason."""
    _select(data, out, form, **keywords)


@main.command()
@data_argument
@format_flag
@shared_flags
def profile(data: tuple[str, ...], form: str, **keywords: Any) -> None:
    """Describe each column: gaps, spread, distinct values and copies."""
    _show(ds.profile(data, **keywords), form)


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
    _show(ds.score(data, metrics=[name for listed in metrics for name in listed.split(",")] or None, **keywords), form)


@main.command()
@click.argument("result")
@data_argument
@click.option("--out", metavar="DIR", required=True, help="The folder for the Parquet files.")
@click.option("--passthrough", metavar="A,B", multiple=True, help="More columns to write, such as a key.")
@click.option("--overwrite", is_flag=True, help="Replace the Parquet files that the folder holds.")
@shared_flags
def apply(
    result: str, data: tuple[str, ...], out: str, passthrough: tuple[str, ...], overwrite: bool, **keywords: Any
) -> None:
    """Write the selected and derived columns of DATA, and the target, as Parquet."""
    selection = ds.load(result, keywords["storage_options"])
    n_rows, names = ds.apply(selection, data, out, passthrough=names_in(passthrough), overwrite=overwrite, **keywords)
    click.echo(f"Wrote {n_rows:,} rows and {len(names):,} columns to {printable(without_secrets(out))}")


@main.command()
@click.option(
    "--out", metavar="DIR", default="distsel-demo", show_default=True, help="Where the data and the result go."
)
def demo(out: str) -> None:
    """Write a dataset with planted signal, noise, copies and gaps, and select from it."""
    from .data.listing import writing
    from .demo import TARGET, write_demo

    data, result = Path(out, "data"), Path(out, "result")
    with writing(out):
        write_demo(data)
    click.echo(f"Running: distsel select {data} --target {TARGET} --out {result}", err=True)
    _select(data, str(result), "table", target=TARGET, progress=True)
