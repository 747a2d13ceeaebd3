"""The options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from whyloss.derive.base.errors import WhylossError, quoted

if TYPE_CHECKING:
    from whyloss.model import Model

distributions_option = click.option(
    "--distributions", multiple=True, metavar="FILE", help="A TOML file of your own distributions. Repeatable."
)
constants_option = click.option(
    "--constants", "--constant", multiple=True, metavar="NAME=VALUE", help="The value of a constant. Repeatable."
)
_LISTS = ("estimate", "per_row", "known", "latent", "distributions")
_MODEL_OPTIONS = (
    click.argument("statements", nargs=-1, required=True, metavar="MODEL..."),
    click.option("--estimate", multiple=True, metavar="NAMES", help="Scalar unknowns, such as b1,b2."),
    click.option("--per-row", multiple=True, metavar="NAMES", help="Constants that differ from row to row."),
    click.option("--known", multiple=True, metavar="NAMES", help="Constants that all rows share."),
    click.option("--latent", multiple=True, metavar="NAMES", help="Random variables to sum or integrate out."),
    click.option("--no-conventions", is_flag=True, help="Give no name a role by its spelling, as version 0.1.0 did."),
    distributions_option,
    click.option("--scale", metavar="SCALE", help="sum (the default), half, mean or half-mean."),
    click.option("--name", help="The model's name, which also names its files."),
)


def assignments(flag: str, entries: Iterable[str], remedy: str = "Keep one.") -> dict[str, str]:
    """The text after each NAME=, by name."""
    found: dict[str, str] = {}
    for entry in entries:
        name, equals, text = map(str.strip, entry.partition("="))
        if not (name and equals):
            raise WhylossError(f"{flag} takes NAME=VALUE; got {quoted(entry)}.")
        if name in found:
            raise WhylossError(f"{flag} gives {quoted(name)} twice. {remedy}")
        found[name] = text
    return found


def given_constants(options: Iterable[str]) -> dict[str, str]:
    """Each option holds one NAME=VALUE, or several with commas between."""
    found = assignments("--constants", (pair for option in options for pair in re.split(r",(?=\s*\w+\s*=)", option)))
    if empty := [name for name, text in found.items() if not text]:
        raise WhylossError(f"--constants takes NAME=VALUE, such as sigma=1.5; {quoted(empty[0])} has no value.")
    return found


def takes_model(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the model options, and pass it the Model as its first argument."""

    @wraps(command)
    def with_model(statements: tuple[str, ...], **options: Any) -> None:
        given = {key: value for key in (*_LISTS, "scale", "name") if (value := options.pop(key))}
        if options.pop("no_conventions"):
            given["conventions"] = False
        command(stated_model(statements, given), **options)

    decorated: Callable[..., None] = with_model
    for option in reversed(_MODEL_OPTIONS):
        decorated = option(decorated)
    return decorated


def stated_model(statements: tuple[str, ...], given: dict[str, Any]) -> Model:
    """MODEL is statements, or a named model or a model file followed by any further statements."""
    from whyloss.model import Model
    from whyloss.model_files import is_statement, model_arguments

    first = statements[0]
    if is_statement(first):
        return Model(*statements, **given)
    stored = model_arguments(first)
    for key in _LISTS:
        given[key] = [*stored.get(key, ()), *given.get(key, ())]
    return Model(*stored.pop("statements"), *statements[1:], **(stored | given))
