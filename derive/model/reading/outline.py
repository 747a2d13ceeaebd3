"""What the names in a model's statements tell, before any formula is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.model.reading.products import function_calls, name_bases, orient, typed_products
from whyloss.derive.model.syntax.conventions import NOISE_NAMES, has_row_index, is_data, is_greek, is_identity
from whyloss.derive.model.syntax.statements import Statement, Subscripted, subscripted
from whyloss.derive.symbolic.expressions import RESERVED, names_in


@dataclass(frozen=True)
class StatedRoles:
    """What the caller said about the names. With `conventions`, a name's spelling tells the role of the rest."""

    estimate: tuple[str, ...] = ()
    per_row: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    conventions: bool = True
    latent: tuple[str, ...] = ()

    @property
    def names(self) -> set[str]:
        return {*self.estimate, *self.per_row, *self.known}


class Outline:
    """`pi_is_a_name` says that pi is a symbol even though no statement or option makes it one."""

    def __init__(self, statements: list[Statement], stated: StatedRoles, pi_is_a_name: bool = False) -> None:
        self.variational = [line for line in statements if line.variational]
        self.statements, self.bases = name_bases([line for line in statements if not line.variational])
        self.stated = stated
        self.latent = tuple(dict.fromkeys([*stated.latent, *(line.name for line in self.variational)]))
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
        of_q = (name for line in self.variational for name in line.uses)
        self.variational_names = [name for name in of_q if name not in RESERVED and not is_identity(name)]
        self._typed = [subscripted(name) for line in self.statements for name in names_in(line.tree)]
        self._indices = {index for array in self._typed for index in array.indices}
        self.responses = self._responses(uses)  # the variables that nothing depends on
        self.response = self.responses[0]
        self._check_stated_roles()

        # The names that carry a row's index, those that look like data, and those that the response is given.
        self.indexed = {name for line in self.statements for name in line.indexed}
        self.indexed |= {name for name in self.order if has_row_index(name) and stated.conventions}
        undecided = set(self.order) - stated.names - {line.name for line in self.statements}
        self.data = {name for name in undecided if name in self.indexed or (is_data(name) and stated.conventions)}
        given = next(line.given for line in self.statements if line.name == self.response)
        self.given = {name for name in undecided.intersection(given) if not is_greek(name)}

        # The random variables that are said to differ by row. Those that are discrete are found from their laws.
        random = {line.name for line in self.random}
        self.drawn_per_row = random & {*stated.per_row, *(line.name for line in self.variational)}
        self.drawn_per_row |= self.indexed.intersection(self.latent)

        self.sides = self._sides()
        inputs = {*self.data, *self.given, *stated.per_row, *self.drawn_per_row}
        self.calls = function_calls(self.statements, inputs, self.order)
        self.weights = {subscripted(weights).name for weights, _ in self.sides.values()}
        self.weights |= {call.parameters for call in self.calls.values()}
        self.weights |= {subscripted(side).name for _, side in self.sides.values() if subscripted(side).indices}
        self.rows = {row for _, row in self.sides.values() if not subscripted(row).indices}

        # An index on the left of data runs over a row's elements, and any other is a row's label.
        observed = {*self.responses, *self.drawn_per_row}
        self.elements = {index for line in self.statements if line.name in observed for index in line.indices}
        self.labels = self._indices.union(*(call.indices for call in self.calls.values())) - self.elements
        self.order = [name for name in self.order if name not in self.elements]
        indexed = dict.fromkeys(array for array in self._typed if array.indices)
        beside_products = {side for pair in self.sides for side in pair}
        self.entries = [one for one in indexed if str(one) not in beside_products and not self.is_whole(one)]
        self.arrays = {entry.name for entry in self.entries}
        self._check_vectors()

    def position(self, text: str) -> int:
        return self.order.index(subscripted(text).name)

    def is_whole(self, array: Subscripted) -> bool:
        """Whether this is a named part, the noise or an observed variable, with the indices of its own statement."""
        for line in self.statements:
            if line.name == array.name:
                is_noise = self.response in self.definitions and line.indices == self.definitions[self.response].indices
                if not line.random or line.name in self.drawn_per_row or (is_noise and line.name in NOISE_NAMES):
                    if line.indices != array.indices:
                        raise WhylossError(f"{array} has other indices than in `{line.text}`. Index it alike.")
                    return True
        return False

    def _uses(self) -> dict[str, list[str]]:
        uses: dict[str, list[str]] = {}
        for line in self.statements:
            if line.name in uses and line.name in self.definitions:
                raise WhylossError(f"{line.name} is defined with = and appears on the left again. Keep one statement.")
            uses.setdefault(line.name, []).extend(name for name in line.uses if name not in self.reserved)
        return uses

    def _responses(self, uses: Mapping[str, list[str]]) -> list[str]:
        """The main response, then any others. Those must look like data, or share a label or a latent variable."""
        if not self.random:
            raise WhylossError("The model has no distribution. Add a statement such as y ~ Normal(w @ x, sigma).")
        reach: dict[str, set[str]] = {}
        for name in self.bottom_up:
            reach[name] = {name}.union(*(reach[used] for used in uses.get(name, ())))
        random = {line.name for line in self.random}
        tops = [name for name in uses if not any(name in used for used in uses.values())]
        response = max(tops, key=lambda name: (bool(reach[name] & random), name == "y", len(reach[name])))
        others = [name for name in tops if name != response]
        shared = reach[response] & random & {*self._indices, *self.latent, *self.stated.per_row}
        for name in others:
            looks_observed = is_data(name) or re.fullmatch(r"y_?\d*", name) or name in self.stated.per_row
            if name not in random or not reach[name] & (reach[response] if looks_observed else shared):
                what = "has a prior" if name in random else "is defined"
                hint = did_you_mean(name, reach[response] - {response})
                raise WhylossError(
                    f"{name} {what}, but the response {response} does not use it.{hint} Use it or remove it."
                )
        for name in tops:
            own = [line for line in self.statements if line.name == name]
            if len(own) > 1:
                raise WhylossError(f"The response {name} has two distributions. Keep one, or use Mixture.")
        return [response, *others]

    def _check_stated_roles(self) -> None:
        stated = self.stated
        for option, names in (("estimate", stated.estimate), ("per_row", stated.per_row), ("known", stated.known)):
            for name in names:
                if name not in self.order:
                    raise WhylossError(f"{option} lists {name}, which the model lacks.{did_you_mean(name, self.order)}")
                if (option != "per_row") if name in self.responses else (name in self.definitions):
                    raise WhylossError(f"{option} lists {name}, which is the response or a named part. Remove it.")
        for name in self.latent:
            if name in (*self.responses, *stated.estimate) or all(line.name != name for line in self.random):
                raise WhylossError(
                    f"{name} is latent, so it needs a distribution of its own that the response depends on, as in "
                    f"{name} ~ Normal(0, 1), and no place in estimate.{did_you_mean(name, set(self.order) - {name})}"
                )
        if both := set(self.variational_names) & set(self.order):
            raise WhylossError(f"{min(both)} is in the model, and q needs names of its own, as in q(z) ~ Normal(m, s).")
        for name in stated.known:
            if name in (*stated.estimate, *stated.per_row):
                other = "estimate" if name in stated.estimate else "per_row"
                raise WhylossError(f"Both known and {other} list {name}. Keep it in one.")
            if any(line.name == name for line in self.random):
                raise WhylossError(f"known lists {name}, which has a distribution. Remove one or the other.")

    def _sides(self) -> dict[tuple[str, str], tuple[str, str]]:
        pairs = typed_products(self.statements)
        names = [subscripted(side).name for pair in pairs for side in pair]
        if defined := [name for name in names if name in self.definitions or name in self.responses]:
            raise WhylossError(f"{defined[0]} is a single number, so it cannot stand beside @. Use another name there.")
        unknown = ({line.name for line in self.random} | set(self.stated.estimate)) - self.drawn_per_row
        return orient(pairs, unknown, {"x", "X", *self.bases, *self.drawn_per_row}, self.data | self.given)

    def _check_vectors(self) -> None:
        vectors = self.weights | self.rows | self.arrays
        for name in self.stated.known:
            if name in vectors:
                raise WhylossError(f"known lists {name}, which is indexed or stands beside @. Remove it.")
        for name in sorted(self.labels | self.elements):
            of_output = any(name in call.indices for call in self.calls.values())
            is_named = name in self.elements and not of_output and any(array.name == name for array in self._typed)
            if is_named or name in (*vectors, *self.definitions, *self.stated.estimate, *self.stated.known):
                raise WhylossError(f"{name} is an index, and has another role too. Rename one of them.")
        for entry in self.entries:
            if entry.name in self.rows or entry.name in self.data:
                raise WhylossError(
                    f"What is indexed is unknown, and in {entry}, {entry.name} is data. Use w @ x for a design row, "
                    "and a name such as t_i for other data."
                )
        left_sides = ({line.name for line in self.statements} | set(self.stated.estimate)) - self.drawn_per_row
        for call in self.calls.values():
            if call.parameters in (*self.responses, *self.definitions, *self.rows):
                raise WhylossError(f"{call.parameters} stands for the parameters of {call.function}. Rename it there.")
            if inputs := left_sides.intersection(call.arguments) - {call.parameters}:
                raise WhylossError(
                    f"{call.function} has no formula, so its input {min(inputs)} must be data. "
                    f"Write {call.function}(x, theta), or list {min(inputs)} in per_row."
                )
