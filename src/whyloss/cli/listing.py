"""`whyloss list`: what a model can be made of."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from whyloss.cli.options import distributions_option
from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted

if TYPE_CHECKING:
    from whyloss.derive.distributions.distribution import Distribution


@dataclass(frozen=True)
class Entry:
    heading: str
    summary: str  # what a brief list says of it
    lines: Sequence[str]
    aliases: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.heading.partition("(")[0]

    def is_called(self, word: str) -> bool:
        return _plain(word) in map(_plain, (self.name, *self.aliases))

    def mentions(self, words: Sequence[str]) -> bool:
        text = _plain(" ".join([self.heading, *self.lines]))
        return all(_plain(word) in text for word in words)


def _plain(text: str) -> str:
    """So that log-normal finds LogNormal."""
    return re.sub(r"(?<=\w)[-_](?=\w)", "", text.casefold())


def _distribution(entry: Distribution) -> Entry:
    """In the notation of the files, so that a line can be copied into one's own."""
    from whyloss.derive.distributions.distribution import FORMULA_KEYS

    key = next(key for key in FORMULA_KEYS if getattr(entry, key) is not None)
    formula = f"{key}{'' if entry.normalized else ', up to a factor'}: {getattr(entry, key)}"
    formula += "".join(f", where {name} = {value}" for name, value in entry.let.items())
    domains = [
        _domain(name, str(domain)) for name, domain in [(entry.variable, entry.support), *entry.parameters.items()]
    ]
    gives = entry.description or _loss(entry)
    lines = [" ".join(formula.split()), "; ".join(domains), f"gives: {gives}"]
    if others := [*entry.aliases, *(f"{keyword}=" for keyword in entry.alternatives)]:
        lines.append(f"also: {', '.join(others)}")
    return Entry(f"{entry.name}({', '.join(entry.parameters)})", f"{domains[0]}; {gives}", lines, [*entry.aliases])


def _domain(name: str, domain: str) -> str:
    if re.search("[<>]", domain):
        return domain
    return f"{name} {domain}" if domain.replace(" ", "").isalpha() else f"{name} in {domain}"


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
    from whyloss.derive.distributions.catalogue import built_in, built_in_losses, built_in_vectors, by_name, load
    from whyloss.derive.distributions.combinators import COMBINATORS
    from whyloss.derive.distributions.vector_laws import VECTOR_LAWS
    from whyloss.model_files import named_models

    own = load(files)
    in_force = by_name(own)
    for entry in own:
        entry.check()

    def in_code(table: Iterable[tuple[str, tuple[type, tuple[str, ...], int, str]]]) -> list[Entry]:
        return [
            Entry(f"{name}({', '.join([*names[:needed], *(f'{key}=' for key in names[needed:])])})", words, [words])
            for name, (_, names, needed, words) in table
        ]

    models = []
    for name, arguments in named_models().items():
        others = "".join(f"  ({key} {value})" for key, value in arguments.items() if key != "statements")
        line = "; ".join(arguments["statements"]) + others
        models.append(Entry(name, line, [line]))
    return {
        "Your distributions": [_distribution(entry) for entry in own],
        "Distributions": [_distribution(entry) for entry in built_in() if in_force[entry.name.lower()] is entry],
        "Vector-valued distributions": [*map(_distribution, built_in_vectors()), *in_code(VECTOR_LAWS.items())],
        "Losses that are no likelihood": [_distribution(entry) for entry in built_in_losses()],
        "Built from any distribution D": in_code(COMBINATORS.items()),
        "Named models": models,
    }


def _laid_out(entry: Entry, brief: bool, width: int) -> list[tuple[str, str]]:
    """The pieces of text of an entry, each with its style."""
    from whyloss.codegen.documents.typesetting.escaping import printable

    if brief:
        summary = printable(entry.summary)
        room = max(width - len(entry.heading) - 4, 20)
        return [(f"  {entry.heading}", "bold"), (f"  {textwrap.shorten(summary, room, placeholder=' ...')}\n", "")]
    wrapper = textwrap.TextWrapper(width, initial_indent=" " * 6, subsequent_indent=" " * 10)
    return [(f"  {entry.heading}\n", "bold"), *((wrapper.fill(printable(line)) + "\n", "") for line in entry.lines)]


@click.command("list")
@click.argument("words", nargs=-1)
@click.option("--brief", "-b", is_flag=True, help="One line for each entry.")
@distributions_option
def listing(words: tuple[str, ...], brief: bool, distributions: tuple[str, ...]) -> None:
    """Show the distributions, with their densities, domains and losses, and the named models.

    With WORDS, show only the entries that mention them all. An entry of that very name comes first.
    """
    from rich.console import Console
    from rich.text import Text

    groups, typed = _groups(distributions), " ".join(words)
    everything = [entry for entries in groups.values() for entry in entries]
    named = [entry for entry in everything if entry.is_called("".join(words))]
    wanted = {f"Called {typed}": named} | {
        title: [entry for entry in entries if entry.mentions(words) and entry not in named]
        for title, entries in groups.items()
    }
    if not any(wanted.values()):
        names = [entry.name for entry in everything]
        raise WhylossError(f"Nothing mentions {quoted(typed)}.{did_you_mean(typed, names)} `whyloss list` shows all.")
    console, text = Console(soft_wrap=True), Text()
    for title, entries in wanted.items():
        if entries:
            text.append(f"{title}\n", "bold underline")
            for entry in entries:
                # Beside an entry that was asked for by name, the rest are only pointers.
                text.append_tokens(_laid_out(entry, brief or (bool(named) and entries is not named), console.width))
            text.append("\n")
    if not (words or brief):
        text.append("`whyloss list --brief` gives a line for each, and `whyloss list WORD` searches.\n", "dim")
    console.print(text, end="")
