"""The arguments that state a model, shared by every command that takes one."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..model import Model

distributions_option = click.option(
    "--distributions", multiple=True, metavar="FILE", help="A TOML file of your own distributions. Repeatable."
)
_MODEL_OPTIONS = (
    click.argument("statements", nargs=-1, required=True, metavar="MODEL..."),
    click.option("--estimate", multiple=True, metavar="NAMES", help="Scalar unknowns, such as b1,b2."),
    click.option("--per-row", multiple=True, metavar="NAMES", help="Constants that differ from row to row."),
    distributions_option,
    click.option("--scale", metavar="SCALE", help="sum (the default), half, mean or half-mean."),
    click.option("--name", help="The model's name, which also names its files."),
)


def takes_model(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the model options, and pass it the Model as its first argument."""

    @wraps(command)
    def with_model(statements: tuple[str, ...], **options: Any) -> None:
        given = {key: options.pop(key) for key in ("estimate", "per_row", "distributions", "scale", "name")}
        command(_model(statements, {key: value for key, value in given.items() if value}), **options)

    decorated: Callable[..., None] = with_model
    for option in reversed(_MODEL_OPTIONS):
        decorated = option(decorated)
    return decorated


def _model(statements: tuple[str, ...], given: dict[str, Any]) -> Model:
    """MODEL is statements, or a named model or a model file followed by any further statements."""
    from ..model import Model
    from ..model_files import model_arguments

    first = statements[0]
    if set(first) & set("~∼=(") and not first.lower().endswith(".toml"):
        return Model(*statements, **given)
    stored = model_arguments(first)
    for key in ("estimate", "per_row", "distributions"):
        given[key] = [*stored.get(key, ()), *given.get(key, ())]
    return Model(*stored.pop("statements"), *statements[1:], **(stored | given))
