"""The --constants option."""

import re
from collections.abc import Iterable

import click

from ..derive.errors import WhylossError, quoted

constants_option = click.option(
    "--constants", "--constant", multiple=True, metavar="NAME=VALUE", help="The value of a constant. Repeatable."
)


def assignments(options: Iterable[str]) -> dict[str, str]:
    """Each option holds one NAME=VALUE, or several with commas between."""
    values: dict[str, str] = {}
    for pair in (pair for option in options for pair in re.split(r",(?=\s*\w+\s*=)", option)):
        name, _, text = map(str.strip, pair.partition("="))
        if not name or not text:
            raise WhylossError(f"--constants takes NAME=VALUE, such as sigma=1.5; got {quoted(pair)}.")
        if name in values:
            raise WhylossError(f"--constants gives {quoted(name)} twice. Keep one.")
        values[name] = text
    return values
