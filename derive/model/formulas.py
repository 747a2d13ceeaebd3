"""The statements in SymPy: the predictors, the named parts, and the law of each random variable."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Law, OfFunction, Shifted
from whyloss.derive.maps.predictors import Linear, Map, Output
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Link
from whyloss.derive.model.law_calls import LawReader
from whyloss.derive.model.links import NAMED_LINKS, VALUE, inverse, named_link
from whyloss.derive.model.outline import Outline
from whyloss.derive.model.syntax.conventions import NOISE_NAMES, is_greek, stem
from whyloss.derive.model.syntax.statements import Statement
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.expressions import FUNCTIONS, Reader, real_symbol


@dataclass(frozen=True)
class Draw:
    """A random variable and its law."""

    variable: sp.Symbol
    law: Law


class Formulas(Reader):
    """The statements in SymPy, for one choice of symbols."""

    def __init__(
        self, outline: Outline, catalogue: Mapping[str, Distribution], symbol: Callable[[str], sp.Symbol]
    ) -> None:
        super().__init__(self._meaning, self._product, outline.reserved)
        self.outline, self.symbol = outline, symbol
        self.predictors = self._predictors()
        self.parts: dict[str, sp.Expr] = {}
        self.links: list[Link] = []
        for name in outline.bottom_up:
            if name in outline.definitions:
                self.parts[name] = self._part(outline.definitions[name])
        self.laws = LawReader(self, catalogue, outline.stated)
        draws = [self._draw(line) for line in outline.random]
        self.laws.refuse_mixed_spreads()
        response = symbol(outline.response)
        drawn = self._noise(draws) if outline.response in self.parts else response
        self.noise = None if drawn == response else drawn
        self.priors = [draw for draw in draws if draw.variable != drawn]
        law = next(draw.law for draw in draws if draw.variable == drawn)
        self._refuse_vector_response(law)
        self.likelihood = Draw(response, law if self.noise is None else self._shifted(law))

    @property
    def draws(self) -> list[Draw]:
        return [self.likelihood, *self.priors]

    def row_symbol(self, name: str) -> sp.Symbol:
        """X @ w means w @ x, unless x is taken."""
        return real_symbol("x" if name == "X" and "x" not in self.outline.order else name)

    def _predictors(self) -> dict[tuple[str, str] | str, Slot]:
        """A slot for each (weights, row), and for the name of each unspecified function."""
        outline, symbol = self.outline, self.symbol
        products = sorted(set(outline.sides.values()), key=lambda pair: [outline.order.index(name) for name in pair])
        maps: dict[tuple[str, str] | str, tuple[str, Map]] = {}
        for weights, row in products:
            shared = sum(other == weights for other, _ in products) > 1
            maps[weights, row] = (
                f"{weights}_{row}" if shared else weights,
                Linear(symbol(weights), self.row_symbol(row)),
            )
        for name, call in outline.calls.items():
            maps[name] = name, Output(symbol(call.parameters), real_symbol(name), tuple(map(symbol, call.arguments)))
        return {
            key: Slot(fn.Auxiliary(f"eta_{label}" if len(maps) > 1 else "eta", real=True), value)
            for key, (label, value) in maps.items()
        }

    def _meaning(self, name: str) -> sp.Expr:
        if name in self.outline.weights | self.outline.rows:
            why = "is given to a function as its parameters"
            if any(name in pair for pair in self.outline.sides):
                why = "stands beside @"
            raise WhylossError(f"{name} is a vector, since it {why}. Give the single number another name.")
        return self.parts[name] if name in self.parts else self.symbol(name)

    def _product(self, first: str, second: str) -> sp.Expr:
        return self.predictors[self.outline.sides[first, second]].symbol

    def call(self, name: str, node: ast.Call) -> sp.Expr:
        if name in self.outline.calls:
            return self.predictors[name].symbol
        if name not in ("sigma", "logistic"):
            if name not in FUNCTIONS and is_greek(name) and all(isinstance(one, ast.Name) for one in node.args):
                raise WhylossError(
                    f"Unknown function {quoted(name)}. Define it, as in {ast.unparse(node)} = formula, or leave it "
                    f"unspecified as f_{name}(x). For a product, write {name}*(...)."
                )
            return super().call(name, node)
        of_a_row = ast.unparse(node) in (f"sigma({row})" for row in self.outline.rows)
        value = sp.S.One if of_a_row else super().call("sigmoid", node)
        if name == "sigma" and not value.has(*(slot.symbol for slot in self.predictors.values())):
            raise WhylossError(
                f"{quoted(ast.unparse(node))} holds no predictor, so it may be the sigmoid, a product or a scale that "
                "varies. Write sigmoid(...), sigma*(...), or exp(g(x)) for an unspecified positive function."
            )
        return value

    def _part(self, line: Statement) -> sp.Expr:
        right = self.number_valued(line.tree)
        if line.is_plain:
            return right
        link, argument = named_link(line) or (None, line.left)
        inner = self.number_valued(argument)
        self.links.append(Link(line.name, sp.Function(link)(inner) if link else inner, right))
        value = NAMED_LINKS[link](right) if link else right
        return inverse(inner, self.symbol(line.name), line).xreplace({VALUE: value})

    def _draw(self, line: Statement) -> Draw:
        variable = self.symbol(line.name)
        law = self.laws.law(line.tree, of_weights=line.name in self.outline.weights)
        if line.is_plain:
            return Draw(variable, law)
        subject = self.number_valued(line.left)
        if subject.free_symbols != {variable} or law in self.laws.of_vectors or not law.of_one_number:
            raise WhylossError(f"The left side of {quoted(line.text)} must be a function of one single number.")
        undone = sp.Lambda(VALUE, inverse(subject, variable, line))
        return Draw(variable, OfFunction(law.name, ((None, law),), law, sp.Lambda(variable, subject), undone))

    def _noise(self, draws: list[Draw]) -> sp.Symbol:
        response = self.outline.response
        total = self.parts[response]
        candidates = [
            draw
            for draw in draws
            if total.has(draw.variable) and draw.variable.name not in self.outline.stated.estimate
            if (slope := derivative(total, draw.variable)) != 0 and not slope.has(draw.variable)
        ]
        if len(candidates) > 1:
            candidates = [draw for draw in candidates if stem(draw.variable.name) in NOISE_NAMES] or candidates
        if len(candidates) != 1:
            raise WhylossError(
                f"{response} = ... needs exactly one noise term, added once and with one distribution, as in "
                f"y = w @ x + eps with eps ~ Normal(0, sigma). List any other random terms in estimate."
            )
        law = candidates[0].law
        if law.support.discrete or law.atoms:
            raise WhylossError(
                f"Additive noise must be continuous, and {law.name} is not. Write {response} ~ ... instead."
            )
        return candidates[0].variable

    def _shifted(self, law: Law) -> Law:
        total = self.parts.pop(self.outline.response)
        signal, factor = total.xreplace({self.noise: 0}), derivative(total, self.noise)
        return Shifted("Shifted", ((None, law), (None, signal), (None, factor)), law, signal, factor)

    def _refuse_vector_response(self, law: Law) -> None:
        """Beside the design matrix X, a multiple of I says only that the rows are independent."""
        stacked = self.outline.rows == {"X"}
        if law.needs_vector or (law in self.laws.of_vectors and not stacked):
            raise WhylossError(
                f"A covariance makes the response {self.outline.response} a vector, which is not supported: it belongs "
                "in a prior on weights. State one row, as in y ~ Normal(w @ x, sigma^2). If the name is meant as a "
                "standard deviation, give it by keyword, as in sigma=Sigma."
            )
