"""`whyloss derive`: show the derivation, verify the module, and write both."""

from __future__ import annotations

import keyword
import re
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyloss.cli.options import stated_model, takes_model
from whyloss.derive.base.errors import WhylossError, quoted

if TYPE_CHECKING:
    from whyloss.documents import Files, Writing
    from whyloss.model import Model

_FORMATS = ("tex", "pdf", "md", "slides")
_LONGEST_NAME = 100
# A module of one of these names would hide the library that it imports, or that its user does.
_LIBRARIES = {"numpy", "scipy", "numba", "jax", "torch", "xgboost", "lightgbm", "sympy", "sklearn", "pandas", "whyloss"}
_DOCUMENT_OPTIONS = (
    click.option("--out", type=click.Path(path_type=Path), default=".", help="The folder to write to. Default: here."),
    click.option("--format", "formats", multiple=True, metavar="tex|pdf|md|slides", help="Repeatable. Default: tex."),
    click.option(
        "--sections",
        multiple=True,
        metavar="NAMES",
        callback=lambda context, parameter, names: names or None,
        help="The parts to show, with commas between: result, assumptions, derivation, derivatives, solution, "
        "posterior, properties, updates, scikit-learn, checks; or default, or all.",
    ),
    click.option("--symbols", "--symbol", multiple=True, metavar="NAME=LATEX", help="Your own symbol. Repeatable."),
    click.option("--index", metavar="STYLE", help="subscript (the default) or superscript, as in x^(i) with m rows."),
    click.option("--goal", metavar="GOAL", help="minimise -log L (the default), or maximise the log-likelihood."),
    click.option(
        "--halves", is_flag=True, help="Put 1/2 before a squared error, and lambda/2 before a squared penalty."
    ),
    click.option("--headings/--no-headings", default=True, help="Show the title and the headings. Default: show them."),
    click.option("--title", help="The document's title."),
    click.option("--fragment", is_flag=True, help="LaTeX for \\input, with no preamble."),
    click.option("--prefix", help="The prefix of a fragment's labels. Default: the name."),
    click.option("--width", type=float, metavar="EM", help="The width of a line of LaTeX."),
    click.option("--force", is_flag=True, help="Overwrite files that whyloss did not write, or that were edited."),
)


def _document_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_DOCUMENT_OPTIONS):
        command = option(command)
    return command


def file_stem(name: str) -> str:
    """A model's name as the stem of its files, such that Python can import the module."""
    if re.search(r"/|^[.~]|^[A-Za-z]:\\|^[\w-]+(\\[\w.-]+)+$", name):
        raise WhylossError(f"The name {quoted(name)} is a path. Give a plain name, and choose the folder with --out.")
    letters = (char if f"_{char}".isidentifier() else " " for char in unicodedata.normalize("NFKC", name))
    stem = "_".join("".join(letters).split())
    if not stem.strip("_") or len(stem.encode()) > _LONGEST_NAME:
        raise WhylossError(
            f"The name {quoted(name)} gives no usable file name. Use 1 to {_LONGEST_NAME} letters or digits; "
            "--title sets the document's title."
        )
    if keyword.iskeyword(stem) or stem.lower() in sys.stdlib_module_names | _LIBRARIES or stem.startswith("__"):
        return f"{stem.strip('_')}_model"
    return stem if stem.isidentifier() else f"model_{stem}"


def _listed(values: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(item.lower() for value in values for item in value.replace(",", " ").split()))


def _documents(writing: Writing, base: Path, formats: tuple[str, ...], options: dict[str, Any]) -> tuple[Files, str]:
    """The files of each format, and any notice. A PDF comes with its source."""
    wanted = _listed(formats) or ["tex"]
    if strays := [name for name in wanted if name not in _FORMATS]:
        raise WhylossError(f"--format takes {', '.join(_FORMATS)}; got {quoted(strays[0])}.")
    # With pdf, each LaTeX document that was asked for is typeset.
    typeset = [".tex", ".pdf"] if "pdf" in wanted else [".tex"]
    requests = [(".md", options)] if "md" in wanted else []
    if "tex" in wanted or ("pdf" in wanted and "slides" not in wanted):
        requests += [(suffix, options) for suffix in typeset]
    if "slides" in wanted:
        requests += [(f"-slides{suffix}", options | {"slides": True}) for suffix in typeset]
    files: Files = {}
    notice = ""
    for ending, chosen in requests:
        found, own = writing.document_files(base.with_name(base.name + ending), **chosen)
        files, notice = files | found, notice or own
    return files, notice


def _symbols(given: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if strays := [name for name, sign, _ in pairs if not sign]:
        raise WhylossError(rf"--symbols takes NAME=LATEX, such as 'w=\theta'; got {quoted(strays[0])}.")
    return {name.strip(): tex for name, _, tex in pairs}


def _write(files: Files, force: bool, notice: str) -> None:
    from whyloss.codegen.output_files import write_files

    write_files(files, force)
    click.echo(f"Wrote {', '.join(map(str, files))}")
    if notice:
        click.echo(notice, err=True)


@click.command()
@takes_model
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="TARGET",
    help="numpy (the default), numba, jax, torch, xgboost or lightgbm. Repeatable.",
)
@click.option(
    "--functions",
    multiple=True,
    metavar="NAMES",
    help="Write only these functions, with commas between, and what they need. Default: all.",
)
@click.option("--tests", is_flag=True, help="Also write test_NAME.py: pytest cases that hold mpmath's values.")
@click.option("--figure", is_flag=True, help="Add a figure of the density beside its loss (needs matplotlib).")
@click.option("--report", is_flag=True, help="Also save each verification report, as NAME.verification.txt.")
@click.option("--quiet", "-q", is_flag=True, help="Do not show the derivation.")
@_document_options
def derive(
    model: Model,
    targets: tuple[str, ...],
    functions: tuple[str, ...],
    tests: bool,
    figure: bool,
    report: bool,
    quiet: bool,
    out: Path,
    formats: tuple[str, ...],
    force: bool,
    **options: Any,
) -> None:
    """Derive a model's objective, verify its module, and write NAME.tex and NAME.py.

    MODEL is statements, a named model or a model file. A target other than numpy writes NAME_TARGET.py.

    \b
    whyloss derive "y ~ Normal(w @ x, sigma)" "w ~ Normal(0, sigma_w)" --name ridge
    whyloss derive logistic --format pdf --out derived
    """
    from rich.console import Console
    from rich.text import Text

    stem = file_stem("model" if model.name is None else model.name)
    options["symbols"] = _symbols(options["symbols"])
    files, notice = _documents(model, out / stem, formats, options | {"figure": figure})
    modules = {target: stem if target == "numpy" else f"{stem}_{target}" for target in _listed(targets) or ["numpy"]}
    chosen = " ".join(functions).replace(",", " ").split() if functions else None
    for target in modules:  # one that cannot serve this model says so before anything is shown
        model.modules.drafted(target, chosen)
    if not quiet:
        console = Console(soft_wrap=True)
        lines = model.styled_lines(min(console.width, 120), **options)
        console.print(Text("\n").join(Text(line, style) for line, style in lines), end="\n\n")
    for target, module in modules.items():
        verification = model.verify(target, chosen)
        if not verification.ok:
            click.echo(
                f"{verification}\nThe {target} module failed its verification, so nothing was written.", err=True
            )
            raise SystemExit(1)
        click.echo(verification.summary)
        files[out / f"{module}.py"] = model.source(target, chosen)
        if tests:
            files[out / f"test_{module}.py"] = model.tests(module, target, chosen)
        if report:
            files[out / f"{module}.verification.txt"] = verification.full_text
    _write(files, force, notice)


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--name", default="models", help="The name of the document's files. Default: models.")
@_document_options
def collect(
    models: tuple[str, ...], name: str, out: Path, formats: tuple[str, ...], force: bool, **options: Any
) -> None:
    """Write several models as one document, with a table of contents.

    Each MODEL is a named model, a model file, or one model's statements with ; between them.

    \b
    whyloss collect ridge lasso "y ~ Cauchy(w @ x, s); w ~ Normal(0, t)" --format pdf
    """
    from whyloss.collection import Collection

    stem, collection = file_stem(name), Collection(stated_model((model,), {}) for model in models)
    options["symbols"] = _symbols(options["symbols"])
    files, notice = _documents(collection, out / stem, formats, options)
    _write(files, force, notice)
