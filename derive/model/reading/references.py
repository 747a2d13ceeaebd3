"""Each place where the statements read an unknown array: mu[g], w @ x, U[u] @ V[v] or f(x, theta)."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from whyloss.derive.model.reading.outline import Outline
from whyloss.derive.model.reading.products import FunctionCall
from whyloss.derive.model.syntax.statements import Subscripted, subscripted
from whyloss.derive.symbolic import functions as fn


@dataclass(frozen=True)
class Reference:
    """`symbol` stands for its value in the formulas. Which map it is depends on the shapes, which are found later."""

    symbol: sp.Symbol
    array: Subscripted
    row: str | None = None  # the design row that it multiplies
    partner: Subscripted | None = None  # the other unknown of U[u] @ V[v]
    call: FunctionCall | None = None

    @property
    def is_entry(self) -> bool:
        """Whether its value is an entry of the unknown, and so has the same domain."""
        return not (self.row or self.partner or self.call)

    def __str__(self) -> str:
        if self.call:
            return f"{self.call.function}(...)"
        return f"{self.array} @ {self.row or self.partner}" if not self.is_entry else str(self.array)


def references(outline: Outline, symbol: Callable[[str], sp.Symbol]) -> dict[tuple[str, str] | str, Reference]:
    """By the two sides of its `@`, the name of its function, or its own text."""
    products = sorted(dict.fromkeys(outline.sides.values()), key=lambda pair: [outline.position(name) for name in pair])
    several = len(products) + len(outline.calls) > 1
    found: dict[tuple[str, str] | str, Reference] = {}

    def eta(label: str) -> sp.Symbol:
        return fn.Auxiliary(f"eta_{label}" if several else "eta", real=True)

    for first, second in products:
        weights, other = subscripted(first), subscripted(second)
        rivals = [pair for pair in products if subscripted(pair[0]).name == weights.name]
        label = weights.name if len(rivals) == 1 else f"{weights.identifier}_{other.identifier}"
        row, partner = (None, other) if other.indices else (second, None)
        found[first, second] = Reference(eta(label), weights, row, partner)
    for name, call in outline.calls.items():
        found[name] = Reference(eta(name), Subscripted(call.parameters), call=call)
    for entry in outline.entries:
        own = symbol(entry.name)
        by_label = any(index not in outline.elements for index in entry.indices)
        found[str(entry)] = Reference(fn.Picked(entry.identifier, **own.assumptions0) if by_label else own, entry)
    return found
