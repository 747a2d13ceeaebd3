"""`whyloss fit`."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyloss.cli.options import assignments, takes_model

if TYPE_CHECKING:
    from whyloss.model import Model

_ONE_ENTRY = "Keep one, with commas between several values."


@click.command(short_help="Fit a model to a table.")
@takes_model
@click.option(
    "--data", metavar="FILE", help="A CSV, TSV or Parquet file, which may be compressed; - is standard input."
)
@click.option("--bind", multiple=True, metavar="SYMBOL=VALUE", help="A number, a column, or columns: x=age,power.")
@click.option("--start", multiple=True, metavar="UNKNOWN=VALUE", help="A starting value, such as b1=500.")
@click.option("--sizes", multiple=True, metavar="NAME=LENGTH", help="A length that the data does not give: U=2.")
@click.option("--weights", metavar="COLUMN", help="How many times each row counts.")
@click.option("--intercept/--no-intercept", default=True, help="Begin each weight vector with an intercept.")
@click.option("--lam", metavar="NUMBER|cv", help="The penalty weight; one for each, with commas, if there are several.")
@click.option("--folds", type=int, default=5, show_default=True, help="The folds of --lam cv.")
@click.option("--seed", type=int, default=0, show_default=True, help="Shuffles the rows into folds and resamples.")
@click.option("--robust", is_flag=True, help="Sandwich standard errors (HC0), which survive a wrong variance.")
@click.option("--cluster", metavar="COLUMN", help="Allow for dependence between the rows that share a label.")
@click.option("--bootstrap", type=int, metavar="N", help="Standard errors and intervals from N resamples.")
@click.option("--drop-missing", is_flag=True, help="Leave out rows with missing values, and say how many.")
@click.option("--categorical", multiple=True, metavar="COLUMN[=LEVELS]", help="Read a column as labels, base first.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where a file is ambiguous.")
@click.option("--level", type=click.FloatRange(0, 1, True, True), default=0.95, help="The intervals' coverage.")
@click.option(
    "--intervals", type=click.Choice(["profile", "wald", "percentile", "none"]), help="Default: profile, unless slow."
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option(
    "--report",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Write the derivation and the results as .tex, .md or .pdf. Default: NAME_fit.tex.",
)
@click.option("--force", is_flag=True, help="Let --report overwrite a file that whyloss did not write.")
def fit(model: Model, data: str | None, as_json: bool, report: str | None, force: bool, **options: Any) -> None:
    """Estimate a model's unknowns from a table.

    \b
    whyloss fit "y ~ Poisson(exp(w @ x))" --data claims.csv --bind y=claims --bind x=age,power
    whyloss fit coin --bind k=3 --bind n=5
    """
    from whyloss.codegen.output_files import refuse_to_overwrite, write_files
    from whyloss.fitting.data.binding import several_columns
    from whyloss.tables import open_table

    path = None if report is None else Path(report or f"{model.name or 'model'}_fit.tex")
    refuse_to_overwrite([path] if path else [], force)
    table = open_table(sys.stdin.buffer if data == "-" else data, options["decimal"])
    level, intervals = options.pop("level"), options.pop("intervals")
    rows = {*several_columns(model.assumptions), "X"}
    options["bind"] = {
        name: _columns(text, table.names) if name in rows else _value(text, table.names)
        for name, text in assignments("--bind", options["bind"], _ONE_ENTRY).items()
    }
    starts = assignments("--start", options["start"], _ONE_ENTRY)
    options["start"] = {name: _value(text) for name, text in starts.items()}
    sizes = assignments("--sizes", options["sizes"], "Keep one.")
    options["sizes"] = {name: int(text) if text.isdecimal() else text for name, text in sizes.items()}
    levels = (entry.partition("=") if entry not in table.names else (entry, "", "") for entry in options["categorical"])
    options["categorical"] = {
        column: _items(listed) for names, _, listed in levels for column in _columns(names, table.names)
    }
    if options["lam"] is not None:
        lams = [_value(item) for item in _items(options["lam"].lower())]
        options["lam"] = lams[0] if len(lams) == 1 else lams
    fitted = model.fit(table, **options)
    summary = fitted.summarised(level, intervals)
    if path:
        files, notice = summary.derived.document_files(path, **fitted.report_parts(summary, path))
        write_files(files, force)
        click.echo(notice or f"Wrote {', '.join(map(str, files))}", err=True)
    click.echo(json.dumps(summary.data(), indent=2) if as_json else summary.text())


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _columns(text: str, known: Collection[str]) -> list[str]:
    """Names with commas between them. A known name may hold commas of its own."""
    pieces, names = text.split(","), []
    while pieces:
        count = next((count for count in range(len(pieces), 1, -1) if ",".join(pieces[:count]).strip() in known), 1)
        names.append(",".join(pieces[:count]).strip())
        pieces = pieces[count:]
    return [name for name in names if name]


def _value(text: str, known: Collection[str] = ()) -> Any:
    """A column's name, a number or a fraction, numbers with commas between them, or rows of those with semicolons."""

    def number(item: str) -> float:
        top, slash, bottom = item.partition("/")
        return float(top) / float(bottom) if slash else float(top)

    if text in known:
        return text
    try:
        rows = [[number(item) for item in row.split(",")] for row in text.split(";")]
    except (ValueError, ZeroDivisionError):
        return text
    return rows if len(rows) > 1 else rows[0] if len(rows[0]) > 1 else rows[0][0]
