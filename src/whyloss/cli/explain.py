"""`whyloss explain`."""

from pathlib import Path

import click

from whyloss.cli.options import constants_option, distributions_option, given_constants


# A loss such as -log(sigmoid(r)) starts as an option does.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("loss")
@distributions_option
@constants_option
@click.option("--support", default="real", metavar="DOMAIN", help="Where r lies, such as [0, inf). Default: real.")
@click.option("--out", type=Path, metavar="FILE", help="Also write the derivation as .tex, .pdf or .md.")
@click.option("--force", is_flag=True, help="Overwrite a file that whyloss did not write.")
def explain(
    loss: str, distributions: tuple[str, ...], constants: tuple[str, ...], support: str, out: Path | None, force: bool
) -> None:
    """Find the noise that a loss of the residual r assumes.

    \b
    whyloss explain "log(cosh(r))"
    """
    if loss == "-h":  # as an option, it would also claim the h of -log(cosh(r))
        click.echo(click.get_current_context().get_help())
        return
    import rich

    from whyloss.codegen.output_files import write_files
    from whyloss.explanation import explain as explained

    explanation = explained(loss, distributions, given_constants(constants), support)
    rich.print(explanation)
    if out is not None:
        files, notice = explanation.document_files(out)
        write_files(files, force)
        click.echo(notice or f"Wrote {out}", err=True)
