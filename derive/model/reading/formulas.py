"""The statements in SymPy: the predictors, the named parts, and the law of each random variable."""

import ast
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import ArrayArgument, Law, OfFunction, Shifted
from whyloss.derive.distributions.responses import Transformed
from whyloss.derive.distributions.vector_definitions import Shape
from whyloss.derive.model.assumptions import Link
from whyloss.derive.model.reading.law_calls import LawReader
from whyloss.derive.model.reading.links import NAMED_LINKS, VALUE, inverse, named_link
from whyloss.derive.model.reading.outline import Outline
from whyloss.derive.model.reading.references import references
from whyloss.derive.model.syntax.conventions import NOISE_NAMES, is_greek, stem
from whyloss.derive.model.syntax.statements import Statement, subscripted
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.expressions import FUNCTIONS, Reader, real_symbol


@dataclass(frozen=True)
class Draw:
    """A random variable and its law."""

    variable: sp.Symbol
    law: Law
    indices: tuple[str, ...] = ()  # on the left
    is_spherical: bool = False  # whether a multiple of I made it a vector, each element of which has this law

    @property
    def array_arguments(self) -> list[ArrayArgument]:
        if not self.is_spherical:
            return self.law.array_arguments
        means = (value for keyword, value in self.law.arguments if keyword is None and not isinstance(value, Law))
        return [ArrayArgument(mean, Shape.VECTOR) for mean in means][:1]


class Formulas(Reader):
    """The statements in SymPy, for one choice of symbols."""

    def __init__(
        self, outline: Outline, catalogue: Mapping[str, Distribution], symbol: Callable[[str], sp.Symbol]
    ) -> None:
        super().__init__(self._meaning, self._product, outline.reserved)
        self.outline, self.symbol = outline, symbol
        self.references = references(outline, symbol)
        self.parts: dict[str, sp.Expr] = {}
        self.links: list[Link] = []
        for name in outline.bottom_up:
            if name in outline.definitions:
                self.parts[name] = self._part(outline.definitions[name])
        self.laws = LawReader(self, catalogue, outline)
        draws = [self._draw(line) for line in outline.random]
        self.variational = [self._variational(line) for line in outline.variational]
        self.laws.refuse_mixed_spreads()
        self.noise = self._noise(draws) if outline.response in self.parts else None
        draws = [self._shifted(draw) if draw.variable == self.noise else draw for draw in draws]
        if not all(draw.law.of_one_number for draw in draws if draw.variable.name == outline.response):
            self.noise = None  # it has become the response's own law
        self.observed = [draw for draw in draws if self._is_observed(draw)]
        self.priors = [draw for draw in draws if not self._is_observed(draw)]
        self.likelihood = next(
            draw for draw in self.observed if draw.variable.name == outline.response or draw.law.ends
        )
        if repeated := [name for name, count in Counter(one.variable for one in self.observed).items() if count > 1]:
            raise WhylossError(f"{repeated[0]} differs by row, and has two distributions. Keep one.")

    @property
    def draws(self) -> list[Draw]:
        return [*self.observed, *self.priors]

    def _is_observed(self, draw: Draw) -> bool:
        """A latent variable that differs by row counts, since the complete data would hold it."""
        outline, name = self.outline, draw.variable.name
        if name in (*outline.responses, *outline.drawn_per_row, *outline.labels) or draw.law.ends:
            return True
        return draw.law.support.discrete and name not in (*outline.weights, *outline.arrays, *outline.stated.estimate)

    def row_symbol(self, name: str) -> sp.Symbol:
        """X @ w means w @ x, unless x is taken."""
        return real_symbol("x" if name == "X" and "x" not in self.outline.order else name)

    def _meaning(self, text: str) -> sp.Expr:
        if text in self.references and "[" in text:
            return self.references[text].symbol
        name, outline = subscripted(text).name, self.outline
        if name in outline.weights | outline.rows | outline.arrays:
            why = "is indexed" if name in outline.arrays else "stands beside @ or for a function's parameters"
            raise WhylossError(f"{name} is a vector, since it {why}. Give the single number another name.")
        return self.parts[name] if name in self.parts else self.symbol(name)

    def _product(self, first: str, second: str) -> sp.Expr:
        return self.references[self.outline.sides[first, second]].symbol

    def call(self, name: str, node: ast.Call) -> sp.Expr:
        if name in self.outline.calls:
            return self.references[name].symbol
        if name not in ("sigma", "logistic"):
            if name not in FUNCTIONS and is_greek(name) and all(isinstance(one, ast.Name) for one in node.args):
                raise WhylossError(
                    f"Unknown function {quoted(name)}. Define it, as in {ast.unparse(node)} = formula, or leave it "
                    f"unspecified as f_{name}(x). For a product, write {name}*(...)."
                )
            return super().call(name, node)
        of_a_row = ast.unparse(node) in (f"sigma({row})" for row in self.outline.rows)
        value = sp.S.One if of_a_row else super().call("sigmoid", node)
        if name == "sigma" and not value.has(*(reference.symbol for reference in self.references.values())):
            raise WhylossError(
                f"{quoted(ast.unparse(node))} holds no predictor, so it may be the sigmoid, a product or a scale that "
                "varies. Write sigmoid(...), sigma*(...), or exp(g(x)) for an unspecified positive function."
            )
        return value

    def _part(self, line: Statement) -> sp.Expr:
        right = self.number_valued(line.tree)
        if line.is_plain or line.name == self.outline.response:
            return right
        link, argument = named_link(line) or (None, line.left)
        inner = self.number_valued(argument)
        self.links.append(Link(line.name, sp.Function(link)(inner) if link else inner, right))
        value = NAMED_LINKS[link](right) if link else right
        return inverse(inner, self.symbol(line.name), line).xreplace({VALUE: value})

    def _draw(self, line: Statement) -> Draw:
        variable = self.symbol(line.name)
        earlier = len(self.laws.of_vectors)
        law = self.laws.law(line.tree, line.name)
        # Beside the design matrix X, a multiple of I says only that the rows are independent.
        is_spherical = len(self.laws.of_vectors) > earlier and self.outline.rows != {"X"}
        if law.ends:
            if not line.is_plain or line.indices or self.outline.responses != [line.name]:
                raise WhylossError(f"{law.name} is for a lone response, as in y ~ {law.name}(D, lower=lo, upper=hi).")
            return Draw(law.ends[0], law)
        if line.is_plain or line.name in (*self.outline.responses, *self.outline.drawn_per_row):
            return Draw(variable, self._transformed(law, line), line.indices, is_spherical)
        subject = self.number_valued(line.left)
        if subject.free_symbols != {variable} or is_spherical or not law.of_one_number:
            raise WhylossError(f"The left side of {quoted(line.text)} must be a function of one single number.")
        undone = sp.Lambda(VALUE, inverse(subject, variable, line))
        return Draw(variable, OfFunction(law.name, ((None, law),), law, sp.Lambda(variable, subject), undone))

    def _transformed(self, law: Law, line: Statement) -> Law:
        """The law of a response, given that of the left side of its statement."""
        if line.is_plain:
            return law
        variable, left = self.symbol(line.name), self.number_valued(line.left)
        if not left.has(variable):
            raise WhylossError(f"{line.name} cancels out of the left side of {quoted(line.text)}. Put it there alone.")
        return Transformed(law.name, ((None, law),), law, variable, left)

    def _variational(self, line: Statement) -> Draw:
        law = LawReader(Reader(self.symbol), self.laws.catalogue, self.outline).law(line.tree, line.name)
        if not law.of_one_number or law.support.discrete or law.atoms:
            raise WhylossError(
                f"q({line.name}) must be a continuous distribution of each element, as in q(z) ~ Normal(m, s)."
            )
        return Draw(self.symbol(line.name), law)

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

    def _shifted(self, noise: Draw) -> Draw:
        """The response's own law."""
        line, law = self.outline.definitions[self.outline.response], noise.law
        total = self.parts.pop(line.name)
        signal, factor = total.xreplace({self.noise: 0}), derivative(total, self.noise)
        if not law.of_one_number:
            moved = law.moved_by(signal) if factor == 1 and line.is_plain else None
            if moved is None:
                raise WhylossError(
                    f"This noise cannot be added to a vector. Write {line.name} ~ {law.name}(...) instead."
                )
            return Draw(self.symbol(line.name), moved)
        shifted = Shifted("Shifted", ((None, law), (None, signal), (None, factor)), law, signal, factor)
        return Draw(self.symbol(line.name), self._transformed(shifted, line), line.indices, noise.is_spherical)
