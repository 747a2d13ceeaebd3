"""What the names in a model's statements tell, before any formula is read."""

import ast
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.model.statements import Statement, orient
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.expressions import Reader, real_symbol


class Outline:
    def __init__(
        self,
        statements: list[Statement],
        estimate: list[str],
        per_row: list[str],
        catalogue: Mapping[str, Distribution],
    ) -> None:
        self.statements, self.estimate, self.per_row, self.catalogue = statements, estimate, per_row, catalogue
        self.order = list(dict.fromkeys(name for line in statements for name in (line.name, *line.uses)))
        self.definitions = {line.name: line for line in statements if not line.random}
        self.random = [line for line in statements if line.random]
        for name, line in self.definitions.items():
            if any(other.name == name and other is not line for other in statements):
                raise WhylossError(f"{name} is defined with = and appears on the left again. Keep one statement.")
        uses: dict[str, list[str]] = {}
        for line in statements:
            uses.setdefault(line.name, []).extend(line.uses)
        try:
            self.bottom_up = list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            raise WhylossError(f"{' depends on '.join(error.args[1][::-1])}. Break the circle.") from None
        self.response = self._response(uses)
        for option, names in (("estimate", estimate), ("per_row", per_row)):
            for name in names:
                if name not in self.order:
                    raise WhylossError(f"{option} lists {name}, which the model lacks.{did_you_mean(name, self.order)}")
                if name in self.definitions and name != self.response or (name == self.response and names is estimate):
                    raise WhylossError(f"{option} lists {name}, which is the response or a named part. Remove it.")
        self.sides = orient(self._products(), {line.name for line in self.random} | set(estimate))

    def _response(self, uses: Mapping[str, list[str]]) -> str:
        if not self.random:
            raise WhylossError("The model has no distribution. Add a statement such as y ~ Normal(w @ x, sigma).")
        reach: dict[str, set[str]] = {}
        for name in self.bottom_up:
            reach[name] = {name}.union(*(reach[used] for used in uses.get(name, ())))
        random = {line.name for line in self.random}
        tops = [name for name in uses if not any(name in used for used in uses.values())]
        response = max(tops, key=lambda name: (bool(reach[name] & random), name == "y", len(reach[name])))
        for name in tops:
            if name != response:
                what = "has a prior" if name in random else "is defined"
                hint = did_you_mean(name, reach[response] - {response})
                raise WhylossError(
                    f"{name} {what}, but the response {response} does not use it.{hint} Use it or remove it."
                )
        if sum(line.name == response for line in self.statements) > 1:
            raise WhylossError(f"The response {response} has two distributions. Keep one, or use Mixture.")
        return response

    def _products(self) -> list[tuple[str, str]]:
        pairs: list[tuple[str, str]] = []

        def note(first: str, second: str) -> sp.Expr:
            pairs.append((first, second))
            return fn.Dot(real_symbol(first), real_symbol(second))

        for line in self.statements:
            found = [node for node in ast.walk(line.tree) if isinstance(getattr(node, "op", None), ast.MatMult)]
            for node in sorted(found, key=lambda node: node.col_offset):  # type: ignore[attr-defined]
                Reader(real_symbol, note).number_valued(node)  # type: ignore[arg-type]
        if defined := [name for pair in pairs for name in pair if name in self.definitions or name == self.response]:
            raise WhylossError(f"{defined[0]} is a single number, so it cannot stand beside @. Use another name there.")
        return list(dict.fromkeys(pairs))
