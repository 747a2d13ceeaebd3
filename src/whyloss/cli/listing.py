"""`whyloss list`: what a model can be made of."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from whyloss.cli.options import distributions_option
from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted

if TYPE_CHECKING:
    from whyloss.derive.distributions.distribution import Distribution

Entry = tuple[str, Sequence[str]]  # a name, and the lines under it


def _distribution(entry: Distribution) -> Entry:
    """In the notation of the files, so that a line can be copied into one's own."""
    from whyloss.derive.distributions.distribution import FORMULA_KEYS

    definition = entry.definition
    key = next(key for key in FORMULA_KEYS if key in definition.formulas)
    formula = f"{key}{'' if entry.normalized else ', up to a factor'}: {getattr(entry, key)}"
    formula += "".join(f", where {name} = {value}" for name, value in entry.let.items())
    domains = [(definition.variable, definition.support), *definition.parameters.items()]
    lines = [
        " ".join(formula.split()),
        "; ".join(f"{name} {'' if str(domain).isalpha() else 'in '}{domain}" for name, domain in domains),
        f"gives: {entry.description or _loss(entry)}",
    ]
    others = [*entry.aliases, *(f"{keyword}=" for keyword in entry.alternatives)]
    return f"{entry.name}({', '.join(entry.parameters)})", lines + [f"also: {', '.join(others)}"] * bool(others)


def _loss(entry: Distribution) -> str:
    """The negative log-density, less what is free of the parameters. This also runs the definition's checks."""
    from whyloss.codegen.documents.typesetting.printer import formula
    from whyloss.derive.steps.algebra import Algebra
    from whyloss.derive.symbolic.knowledge import Knowledge

    definition = entry.definition
    knowledge = Knowledge({**definition.parameters, definition.variable: definition.support})
    algebra = Algebra(knowledge, frozenset(definition.parameters), frozenset({definition.variable}))
    nll = algebra.negative_log(entry.checked_density)
    return f"the loss {formula(algebra.drop_constants(nll)[0] or nll).text}"


def _groups(files: tuple[str, ...]) -> dict[str, list[Entry]]:
    from whyloss.derive.distributions.catalogue import built_in, by_name, load
    from whyloss.derive.distributions.combinators import COMBINATORS
    from whyloss.derive.distributions.vector_laws import VECTOR_LAWS
    from whyloss.model_files import named_models

    own = load(files)
    in_force = by_name(own)
    for entry in own:
        entry.check()

    def in_code(table: Iterable[tuple[str, tuple[type, tuple[str, ...], int, str]]]) -> list[Entry]:
        return [
            (f"{name}({', '.join([*names[:needed], *(f'{key}=' for key in names[needed:])])})", [words])
            for name, (_, names, needed, words) in table
        ]

    models = [
        (
            name,
            [
                "; ".join(arguments["statements"])
                + "".join(f"  (scale {value})" for key, value in arguments.items() if key == "scale")
            ],
        )
        for name, arguments in named_models().items()
    ]
    return {
        "Your distributions": [_distribution(entry) for entry in own],
        "Distributions": [_distribution(entry) for entry in built_in() if in_force[entry.name.lower()] is entry],
        "Vector-valued distributions": in_code(VECTOR_LAWS.items()),
        "Built from any distribution D": in_code(COMBINATORS.items()),
        "Named models": list(models),
    }


@click.command("list")
@click.argument("word", required=False)
@distributions_option
def listing(word: str | None, distributions: tuple[str, ...]) -> None:
    """Show the distributions, with their densities, domains and losses, and the named models.

    With WORD, show only the entries that mention it.
    """
    from rich.console import Console
    from rich.text import Text

    from whyloss.codegen.documents.typesetting.escaping import printable

    groups = _groups(distributions)
    wanted = {
        title: [entry for entry in entries if (word or "").lower() in " ".join([entry[0], *entry[1]]).lower()]
        for title, entries in groups.items()
    }
    if not any(wanted.values()):
        names = [entry[0].partition("(")[0] for entries in groups.values() for entry in entries]
        raise WhylossError(
            f"Nothing mentions {quoted(word)}.{did_you_mean(word or '', names)} `whyloss list` shows all."
        )
    console = Console()
    for title, entries in wanted.items():
        if entries:
            console.print(Text(title, "bold underline"))
            for name, lines in entries:
                console.print(Text(f"  {name}", "bold"))
                for line in map(printable, lines):
                    console.print(
                        Text(textwrap.fill(line, console.width, initial_indent=" " * 6, subsequent_indent=" " * 10))
                    )
            console.print()
