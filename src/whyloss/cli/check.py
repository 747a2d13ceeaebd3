"""`whyloss check`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import click

from whyloss.cli.options import constants_option, given_constants, takes_model
from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted

if TYPE_CHECKING:
    from whyloss.model import Model

_FUNCTION = "FILE.py:FUNCTION"


@click.command()
@takes_model
@click.option("--loss", metavar=_FUNCTION, help="Your loss of each row, called as f(y, eta).")
@click.option("--gradient", metavar=_FUNCTION, help="Its derivative in eta.")
@click.option("--hessian", metavar=_FUNCTION, help="Its second derivative in eta.")
@click.option("--objective", metavar=_FUNCTION, help="A booster's objective, which returns (gradient, Hessian).")
@click.option(
    "--library",
    type=click.Choice(["numpy", "torch", "jax"], case_sensitive=False),
    help="The arrays that your functions take. In torch and JAX, the loss's autodiff is audited too.",
)
@click.option("--within", type=float, metavar="SIZE", help="Try only predictors up to this size.")
@constants_option
def check(
    model: Model, constants: tuple[str, ...], library: str | None, within: float | None, **references: str | None
) -> None:
    """Audit your own loss, gradient, Hessian or objective.

    The verdict is equal, equivalent (a positive multiple) or different, which exits with 1. Your file is run.

    \b
    whyloss check "y ~ Laplace(w @ x, b)" --loss losses.py:absolute --constants b=2
    """
    from whyloss.codegen.documents.typesetting.escaping import printable

    modules: dict[str, ModuleType] = {}
    functions = {name: _function(text, modules) for name, text in references.items() if text is not None}
    numbers = {name: _number(name, text) for name, text in given_constants(constants).items()}
    audit = model.check(**functions, constants=numbers, library=library, within=within)
    click.echo("\n".join(map(printable, str(audit).splitlines())))
    if not audit.ok:
        raise click.exceptions.Exit(1)


def _number(name: str, text: str) -> float:
    from whyloss.derive.symbolic.expressions import read_expression

    if (value := read_expression(text)).free_symbols:
        raise WhylossError(f"The constant {quoted(name)} must be a number, not {quoted(text)}.")
    return float(value)


def _function(reference: str, modules: dict[str, ModuleType]) -> Any:
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise WhylossError(f"{quoted(reference)} names no function. Write {_FUNCTION}, such as losses.py:huber.")
    if source not in modules:
        modules[source] = _module(source)
    try:
        return attrgetter(name)(modules[source])
    except AttributeError:
        hint = did_you_mean(name, vars(modules[source])) or " Check the name."
        raise WhylossError(f"{source} defines no {quoted(name)}.{hint}") from None


def _module(source: str) -> ModuleType:
    """A file is run as Python runs a script, beside the files that it imports. Any other name is imported."""
    path = Path(source).expanduser()
    spec = importlib.util.spec_from_file_location(f"audited_{path.stem}", path)
    if spec is not None and not path.is_file():
        raise WhylossError(f"There is no file {source}. Check the path.")
    sys.path.insert(0, str(path.resolve().parent))
    try:
        if spec is None or spec.loader is None:
            return importlib.import_module(source)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    except (Exception, SystemExit) as error:
        raise WhylossError(
            f"Loading {source} raised {type(error).__name__}: {error}. It must import without an error."
        ) from None
