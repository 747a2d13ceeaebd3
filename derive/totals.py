"""Sums and products over the rows or over a vector's elements, written once for a typical row or element."""

from collections.abc import Mapping

import sympy as sp

from whyloss.derive import vector_laws as vectors
from whyloss.derive.assumptions import Assumptions, Factor
from whyloss.derive.functions import Auxiliary, released

ROWS = Auxiliary("rows")  # the index over rows; the index over a vector's elements is the vector's own symbol
ROW_COUNT = Auxiliary("n", positive=True)  # the total weight of the rows


class SumOver(sp.Function):
    """SumOver(body, index)."""

    nargs = 2
    is_real = True


class ProductOver(sp.Function):
    """ProductOver(body, index)."""

    nargs = 2
    is_positive = True


class MaxOver(sp.Function):
    """MaxOver(body, index)."""

    is_real = True


class MinOver(sp.Function):
    """MinOver(body, index)."""

    is_real = True


class ElementOf(sp.Function):
    """ElementOf(row, index): one entry of a design row."""

    nargs = 2
    is_real = True


class Probability(Auxiliary):
    """A density before its formula is inserted: `likelihood`, `prior1`, `prior2`, ..., or `evidence`."""


EVIDENCE = Probability("evidence", positive=True)


def index_of(factor: Factor, assumptions: Assumptions) -> sp.Symbol | None:
    """What a factor of the posterior is repeated over, if anything."""
    if factor is assumptions.likelihood:
        return None if assumptions.single_observation else ROWS
    return factor.variable if any(slot.kind == "element" for slot in factor.slots) else None


def total(body: sp.Expr, index: sp.Symbol | None) -> sp.Expr:
    return body if index is None or body == 0 else SumOver(body, index)


def indexed(expr: sp.Expr, assumptions: Assumptions, densities: Mapping[sp.Symbol, sp.Expr] | None = None) -> sp.Expr:
    """`expr` with SymPy's own Sum, Product and Indexed, so that `.subs` and `.doit` mean what they say."""
    taken = {item.symbol.name for item in assumptions.named}
    taken |= {symbol.name for symbol in (assumptions.response, *assumptions.rows)}

    def free(name: str, **facts: bool) -> sp.Symbol:
        return free(name + "_", **facts) if name in taken else sp.Symbol(name, **facts)

    def base(symbol: sp.Symbol) -> sp.IndexedBase:
        return sp.IndexedBase(sp.Symbol(symbol.name, **symbol.assumptions0))

    i, j, k, n, classes = (free(name, integer=True, positive=True) for name in "ijknK")
    vectors_ = [unknown for unknown in assumptions.unknowns if unknown.kind != "scalar"]
    sizes = {
        unknown.symbol: classes - 1
        if unknown.kind == "cutpoints"
        else free("d" if len(assumptions.rows) == 1 else f"d_{unknown.row}", integer=True, positive=True)
        for unknown in vectors_
    }
    meanings: dict[sp.Basic, sp.Expr] = {ROW_COUNT: sp.S.One if assumptions.single_observation else n}
    if not assumptions.single_observation:
        meanings |= {symbol: base(symbol)[i] for symbol in assumptions.per_row if not isinstance(symbol, Auxiliary)}
    label = meanings.get(assumptions.response, assumptions.response)
    by_class = {unknown.symbol for unknown in vectors_ if unknown.kind == "class_weights"}
    meanings |= {symbol: base(symbol)[(k, j) if symbol in by_class else j] for symbol in sizes}
    for factor in assumptions.factors:
        for slot in factor.slots:
            vector, span = base(slot.unknown), (j, 1, sizes.get(slot.unknown))
            if slot.kind == "linear":
                meanings[slot.symbol] = sp.Sum(vector[j] * base(slot.row)[i, j], span)
            elif slot.kind in ("chosen", "others"):
                chosen, any_class = (sp.Sum(vector[at, j] * base(slot.row)[i, j], span) for at in (label, k))
                others = sp.log(sp.Sum(sp.exp(any_class), (k, 0, classes - 1)) - sp.exp(chosen))
                meanings[slot.symbol] = chosen if slot.kind == "chosen" else others
            elif slot.kind in ("cut_above", "cut_below"):
                meanings[slot.symbol] = vector[label + int(slot.kind == "cut_above")]  # c[0] = -inf, c[K] = inf
            elif isinstance(factor.law, vectors.MultivariateNormal):
                size, center = span[2], factor.law.center
                covariance = sp.MatrixSymbol(factor.law.covariance.name, size, size)
                gap = [vector[at] - (base(center)[at] if center.is_Symbol else center) for at in (j, k)]
                meanings[slot.symbol] = sp.Sum(gap[0] * covariance.I[j - 1, k - 1] * gap[1], span, (k, 1, size))
                meanings |= {vectors.DETERMINANT: sp.Determinant(covariance), vectors.DIMENSION: size}

    def convert(node: sp.Basic) -> sp.Basic:
        if densities and node in densities:
            return convert(released(densities[node]))
        if node in meanings:
            return meanings[node]
        if isinstance(node, (SumOver, ProductOver)):
            body, index = node.args
            spans = (
                [(i, 1, n)] if index == ROWS else [(j, 1, sizes[index])] + [(k, 0, classes - 1)] * (index in by_class)
            )
            # Built directly: the constructors fold nested cases, which can take minutes.
            repeated = sp.Sum if isinstance(node, SumOver) else sp.Product
            built = sp.Expr.__new__(repeated, convert(body), *(sp.Tuple(*span) for span in spans))
            built.is_commutative = True
            return built
        if isinstance(node, ElementOf):
            return base(node.args[0])[i, convert(node.args[1])]
        if isinstance(node, Auxiliary):
            return free(node.name, **node.assumptions0)
        if not node.args:
            return node
        arguments = [convert(argument) for argument in node.args]
        # Left unevaluated, since SymPy would ask for the sign of each Sum.
        inert = isinstance(node, (sp.Function, sp.Pow, sp.Rel)) and any(part.has(sp.Sum) for part in arguments)
        return node.func(*arguments, evaluate=False) if inert else node.func(*arguments)

    return convert(released(expr))
