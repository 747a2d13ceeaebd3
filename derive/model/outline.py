"""What the names in a model's statements tell, before any formula is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.model.products import function_calls, name_bases, orient, typed_products
from whyloss.derive.model.syntax.conventions import has_row_index, is_data, is_greek
from whyloss.derive.model.syntax.statements import Statement
from whyloss.derive.symbolic.expressions import RESERVED


@dataclass(frozen=True)
class StatedRoles:
    """What the caller said about the names. With `conventions`, a name's spelling tells the role of the rest."""

    estimate: tuple[str, ...] = ()
    per_row: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    conventions: bool = True

    @property
    def names(self) -> set[str]:
        return {*self.estimate, *self.per_row, *self.known}


class Outline:
    """`pi_is_a_name` says that pi is a symbol even though no statement or option makes it one."""

    def __init__(self, statements: list[Statement], stated: StatedRoles, pi_is_a_name: bool = False) -> None:
        self.statements, self.bases = name_bases(statements)
        self.stated = stated
        self.definitions = {line.name: line for line in self.statements if not line.random}
        self.random = [line for line in self.statements if line.random]
        pi_is_a_name = pi_is_a_name or "pi" in (*stated.names, *(line.name for line in statements))
        self.reserved = {name: value for name, value in RESERVED.items() if not (name == "pi" and pi_is_a_name)}
        typed = (name for line in self.statements for name in (line.name, *line.uses))
        self.order = [name for name in dict.fromkeys(typed) if name not in self.reserved]
        uses = self._uses()
        try:
            self.bottom_up = list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            raise WhylossError(f"{' depends on '.join(error.args[1][::-1])}. Break the circle.") from None
        self.response = self._response(uses)
        self._check_stated_roles()

        # The names that carry a row's index, those that look like data, and those that the response is given.
        self.indexed = {name for line in self.statements for name in line.indexed}
        self.indexed |= {name for name in self.order if has_row_index(name) and stated.conventions}
        undecided = set(self.order) - stated.names - {line.name for line in self.statements}
        self.data = {name for name in undecided if name in self.indexed or (is_data(name) and stated.conventions)}
        given = next(line.given for line in self.statements if line.name == self.response)
        self.given = {name for name in undecided.intersection(given) if not is_greek(name)}

        self.sides = self._sides()
        self.calls = function_calls(self.statements, {*self.data, *self.given, *stated.per_row}, self.order)
        self.weights = {weights for weights, _ in self.sides.values()} | {c.parameters for c in self.calls.values()}
        self.rows = {row for _, row in self.sides.values()}
        self._check_vectors()

    def _uses(self) -> dict[str, list[str]]:
        uses: dict[str, list[str]] = {}
        for line in self.statements:
            if line.name in uses and line.name in self.definitions:
                raise WhylossError(f"{line.name} is defined with = and appears on the left again. Keep one statement.")
            uses.setdefault(line.name, []).extend(name for name in line.uses if name not in self.reserved)
        return uses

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
        own = [line for line in self.statements if line.name == response]
        if len(own) > 1:
            raise WhylossError(f"The response {response} has two distributions. Keep one, or use Mixture.")
        if not own[0].is_plain:
            raise WhylossError(
                f"The left side of `{own[0].text}` must be one name, since it is the response. For a transformed "
                "response, use its own distribution (LogNormal for log(y)) or a transformed column."
            )
        return response

    def _check_stated_roles(self) -> None:
        stated = self.stated
        for option, names in (("estimate", stated.estimate), ("per_row", stated.per_row), ("known", stated.known)):
            for name in names:
                if name not in self.order:
                    raise WhylossError(f"{option} lists {name}, which the model lacks.{did_you_mean(name, self.order)}")
                if (option != "per_row") if name == self.response else (name in self.definitions):
                    raise WhylossError(f"{option} lists {name}, which is the response or a named part. Remove it.")
        for name in stated.known:
            if name in (*stated.estimate, *stated.per_row):
                other = "estimate" if name in stated.estimate else "per_row"
                raise WhylossError(f"Both known and {other} list {name}. Keep it in one.")
            if any(line.name == name for line in self.random):
                raise WhylossError(f"known lists {name}, which has a distribution. Remove one or the other.")

    def _sides(self) -> dict[tuple[str, str], tuple[str, str]]:
        pairs = typed_products(self.statements)
        if defined := [name for pair in pairs for name in pair if name in self.definitions or name == self.response]:
            raise WhylossError(f"{defined[0]} is a single number, so it cannot stand beside @. Use another name there.")
        unknown = {line.name for line in self.random} | set(self.stated.estimate)
        return orient(pairs, unknown, {"x", "X", *self.bases}, self.data | self.given)

    def _check_vectors(self) -> None:
        for name in self.stated.known:
            if name in self.weights | self.rows:
                raise WhylossError(f"known lists {name}, which is a vector. It takes single numbers only.")
        left_sides = {line.name for line in self.statements} | set(self.stated.estimate)
        for call in self.calls.values():
            if call.parameters in (self.response, *self.definitions, *self.rows):
                raise WhylossError(f"{call.parameters} stands for the parameters of {call.function}. Rename it there.")
            if inputs := left_sides.intersection(call.arguments) - {call.parameters}:
                raise WhylossError(
                    f"{call.function} has no formula, so its input {min(inputs)} must be data. "
                    f"Write {call.function}(x, theta), or give the formula."
                )
