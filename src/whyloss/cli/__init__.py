"""The command line. Each command imports its machinery when it runs, so that `--help` is instant."""

import gc
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import click

from whyloss.cli.check import check
from whyloss.cli.derive import collect, derive
from whyloss.cli.explain import explain
from whyloss.cli.fit import fit
from whyloss.cli.listing import listing
from whyloss.cli.streams import prepared
from whyloss.derive.base.errors import WhylossError


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        gc.set_threshold(50_000)  # SymPy makes many small objects that last, and a command soon ends
        with redirect_stdout(prepared(sys.stdout)), redirect_stderr(prepared(sys.stderr)):
            return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WhylossError as error:
            raise BadInput(str(error)) from None


@click.group(
    cls=Commands,
    commands=[derive, collect, listing, fit, check, explain],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="whyloss")
def main() -> None:
    """Turn probability assumptions into a checked derivation and a verified loss function.

    \b
    whyloss derive "y ~ Normal(w @ x, sigma)" "w ~ Normal(0, sigma_w)" --name ridge
    """
