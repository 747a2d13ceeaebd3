"""The definition of a vector's distribution: a density in sums and products over the elements."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.distributions.definition import Definition
from whyloss.derive.symbolic.domains import Domain, read_domain
from whyloss.derive.symbolic.expressions import Reader, syntax_tree


class Shape(Enum):
    VECTOR = "vector"
    SIMPLEX = "simplex"
    COVARIANCE = "covariance"


class ElementSum(sp.Function):
    nargs = 1
    is_real = True


class ElementProduct(sp.Function):
    nargs = 1
    is_positive = True


_REDUCTIONS = {"sum": ElementSum, "prod": ElementProduct}


@dataclass(frozen=True)
class VectorDefinition(Definition):
    """The domains are those of one element."""

    shapes: dict[sp.Symbol, Shape]  # of the variable, and of the parameters that are vectors
    total: sp.Symbol | None  # the parameter that is the sum of the variable's elements


def shape_of(text: str) -> Shape | None:
    word = text.lower().split()[-1:]
    return next((shape for shape in (Shape.VECTOR, Shape.SIMPLEX) if word == [shape.value]), None)


def _element_domain(text: str, simplex: str) -> Domain:
    if shape_of(text) is Shape.SIMPLEX:
        return read_domain(simplex)
    return read_domain((text.strip()[: -len("vector")].strip() or "real") if shape_of(text) else text)


class _ElementReader(Reader):
    def call(self, name: str, node: ast.Call) -> sp.Expr:
        if name in _REDUCTIONS and len(node.args) == 1 and not node.keywords:
            body = self.number_valued(node.args[0])
            if body.has(*_REDUCTIONS.values()):
                raise WhylossError(f"{name}(...) holds another sum or product. Take that outside.")
            return _REDUCTIONS[name](body)
        return super().call(name, node)


def read_vector_definition(
    density: str, mean: str | None, support: str, parameters: Mapping[str, str], variable: str, let: Mapping[str, str]
) -> VectorDefinition:
    element = _element_domain(support, simplex="(0, 1)")
    totals = [name for name, text in parameters.items() if text.strip().lower() == "total"]
    if totals[1:] or (totals and not (element.integer and element.lower == 0)):
        raise WhylossError('one parameter may be the "total", and only of support = "0..inf vector".')
    domains = {
        name: element if name in totals else _element_domain(text, "[0, 1]") for name, text in parameters.items()
    }
    symbols = {name: domain.symbol(name) for name, domain in {**domains, variable: element}.items()}
    meanings: dict[str, sp.Expr] = dict(symbols)

    def lookup(name: str) -> sp.Expr:
        if name not in meanings:
            raise WhylossError(
                f"{name} is neither the variable {variable} nor a parameter.{did_you_mean(name, meanings)} "
                "List it in parameters."
            )
        return meanings[name]

    for name, text in let.items():
        meanings[name] = _ElementReader(lookup).number_valued(syntax_tree(text))
    formula = _ElementReader(lookup).number_valued(syntax_tree(density))
    expected = None if mean is None else _ElementReader(lookup).number_valued(syntax_tree(mean))
    if expected is not None and expected.has(symbols[variable], ElementProduct):
        raise WhylossError("mean is that of one element, in the parameters and their sums, such as a/sum(a).")
    shapes = {
        symbols[name]: shape for name, text in {**parameters, variable: support}.items() if (shape := shape_of(text))
    }
    outside = formula.xreplace({node: sp.Dummy() for node in formula.atoms(*_REDUCTIONS.values())}).free_symbols
    if strays := sorted(map(str, outside & shapes.keys())):
        raise WhylossError(f"{strays[0]} is a vector, so it must stand inside sum(...) or prod(...).")
    by_symbol = {symbols[name]: domain for name, domain in domains.items()}
    total = symbols[totals[0]] if totals else None
    return VectorDefinition(
        symbols[variable], element, by_symbol, {"density": formula}, expected, {}, {}, shapes, total
    )


def of_one_number(definition: VectorDefinition) -> Definition:
    """The shortest case, as a distribution of one number, which the usual checks can test.

    That is two elements where their sum is fixed, and one element otherwise.
    """
    y, support = definition.variable, definition.support
    first: dict[sp.Symbol, sp.Expr] = {}
    second: dict[sp.Symbol, sp.Expr] = {}
    parameters = dict(definition.parameters)
    paired = definition.shapes[y] is Shape.SIMPLEX or definition.total is not None
    for symbol, shape in definition.shapes.items():
        if shape is Shape.SIMPLEX and paired:
            second[symbol] = 1 - symbol
        elif shape is Shape.SIMPLEX:
            first[symbol] = sp.S.One
            del parameters[symbol]
        elif symbol != y and paired:
            second[symbol] = parameters[symbol].symbol(f"{symbol}[1]")
            parameters[second[symbol]] = parameters[symbol]
    if definition.total is not None:
        second[y], support = definition.total - y, Domain(sp.S.Zero, definition.total, True, True, integer=True)
    elements = [first, second] if paired else [first]

    def written_out(formula: sp.Expr) -> sp.Expr:
        formula = formula.replace(ElementSum, lambda body: sp.Add(*(body.xreplace(one) for one in elements)))
        formula = formula.replace(ElementProduct, lambda body: sp.Mul(*(body.xreplace(one) for one in elements)))
        return formula.xreplace(first)

    mean = None if definition.mean is None else written_out(definition.mean)
    return Definition(y, support, parameters, {"density": written_out(definition.formulas["density"])}, mean, {}, {})
