"""The integral or sum of a formula from each end of its support to the variable, case by case."""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from whyloss.derive.integrals.antiderivatives import antiderivative, plainest
from whyloss.derive.integrals.limits import limit
from whyloss.derive.integrals.partial_sums import antidifference
from whyloss.derive.integrals.standard_integrals import NoClosedForm, gammas_reduced
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.cases import branch_at
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler
from whyloss.derive.symbolic.tidying import factored, rebuilt, term_counts

_MOST_PIECES, _MOST_TERMS = 6, 40


class Accumulated(NamedTuple):
    below: sp.Expr  # up to the variable, which is included
    above: sp.Expr | None  # None if it is infinite, or its limit is not evident
    total: sp.Expr | None


def accumulate(formula: sp.Expr, y: sp.Symbol, support: Domain, parameters: dict[sp.Symbol, Domain]) -> Accumulated:
    """It raises NoClosedForm if none is found. The caller confirms the result numerically."""
    if any(y not in symbols_of(test) for test in formula.atoms(sp.Rel)):  # no one formula serves all parameters
        raise NoClosedForm
    kinks = switches(formula, frozenset({y}))
    with suppress(NoClosedForm):
        return _in_pieces(formula, y, support, parameters, kinks)
    # An even power is a power of a positive number on either side of its zero.
    even = (power.base for power in sp.preorder_traversal(formula) if power.is_Pow and power.exp.is_even)
    if not (folds := [base for base in even if derivative(base, y) != 0 and not derivative(base, y).has(y)]):
        raise NoClosedForm
    return _in_pieces(formula, y, support, parameters, kinks + folds)


def _in_pieces(
    formula: sp.Expr, y: sp.Symbol, support: Domain, parameters: dict[sp.Symbol, Domain], cuts: list[sp.Expr]
) -> Accumulated:
    ends = [support.lower, *_zeros(cuts, y, support, parameters), support.upper]
    spans = [Domain(*pair) for pair in pairwise(ends)]
    if support.integer:  # each sum runs from one past its lower end
        spans[0] = Domain(support.lower - 1, ends[1])
    pieces = [_piece(formula, y, span, support.integer, parameters) for span in spans]
    totals = [piece.total for piece in pieces]
    if None in totals[:-1]:
        raise NoClosedForm
    cases = [*(y <= end if support.integer else y < end for end in ends[1:-1]), sp.true]
    below = [sp.Add(piece.below, *totals[:at]) for at, piece in enumerate(pieces)]
    cumulative = sp.Piecewise(*zip(below, cases, strict=True))
    if totals[-1] is None:
        return Accumulated(cumulative, None, None)
    above = [sp.Add(piece.above, *totals[at + 1 :]) for at, piece in enumerate(pieces)]
    return Accumulated(cumulative, sp.Piecewise(*zip(above, cases, strict=True)), sp.Add(*totals))


def _zeros(cuts: list[sp.Expr], y: sp.Symbol, support: Domain, parameters: dict[sp.Symbol, Domain]) -> list[sp.Expr]:
    """Those inside the support, in an order that must be the same for all values of the parameters."""
    knowledge, places = Knowledge(parameters), dict[sp.Expr, None]()

    def before(a: sp.Expr, b: sp.Expr) -> bool:
        gap = sp.oo if a == -sp.oo or b == sp.oo else factored(b - a)
        if not (knowledge.nonnegative(gap) or knowledge.nonnegative(-gap)):
            raise NoClosedForm
        return gap != 0 and knowledge.nonnegative(gap)

    for cut in cuts:
        if not (found := roots(cut, y)):
            raise NoClosedForm
        places |= dict.fromkeys(map(sp.expand_mul, found))
    inside = [place for place in places if before(support.lower, place) and before(place, support.upper)]
    if len(inside) >= _MOST_PIECES or (support.integer and not all(map(knowledge.integer, inside))):
        raise NoClosedForm
    return sorted(inside, key=lambda place: sum(before(other, place) for other in inside))


def _piece(
    formula: sp.Expr, y: sp.Symbol, span: Domain, whole: bool, parameters: dict[sp.Symbol, Domain]
) -> Accumulated:
    """Between two kinks."""
    domains = parameters | {y: span}
    try:
        smooth = branch_at(formula, y, Point(Sampler(domains).draw()))
    except Undefined:
        raise NoClosedForm from None
    positive = Knowledge(domains).positive
    x = fn.Auxiliary("x", positive=True) if positive(y) else fn.Auxiliary("x", real=True)
    find = antidifference if whole else antiderivative
    primitive = find(smooth.xreplace({y: x}), x, lambda expr: positive(expr.xreplace({x: y})))
    if whole:
        primitive = primitive.xreplace({x: x + 1})
    # Each term is measured from the end on its own, so that a small tail is a sum of small terms.
    terms = [_tidy(term, x) for term in _terms(primitive, x)]
    try:
        starts = [_finite(limit(term, x, span.lower, 1, positive)) for term in terms]
    except NoClosedForm:
        terms = [sp.Add(*terms)]
        starts = [_finite(limit(sp.logcombine(terms[0], force=True), x, span.lower, 1, positive))]
    below = sp.Add(*(_less(term, start, x) for term, start in zip(terms, starts, strict=True))).xreplace({x: y})
    with suppress(NoClosedForm):
        stops = [_finite(limit(term, x, span.upper, -1, positive)) for term in terms]
        above = sp.Add(*(_less(-term, -stop, x) for term, stop in zip(terms, stops, strict=True))).xreplace({x: y})
        return Accumulated(below, above, _tidy(sp.Add(*stops) - sp.Add(*starts), x))
    return Accumulated(below, None, None)


def _terms(total: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """With constant factors multiplied out, and like terms together."""
    found: dict[sp.Expr, sp.Expr] = {}
    constant, rest = total.as_independent(x, as_Add=False)
    terms = [part for inner in rest.args for part in _terms(inner, x)] if rest.is_Add else [rest]
    for term in terms:
        factor, shape = term.as_independent(x, as_Add=False)
        found[shape] = found.get(shape, 0) + constant * factor
    return [factor * shape for shape, factor in found.items()]


def _finite(value: sp.Expr) -> sp.Expr:
    if value.has(sp.oo, -sp.oo):
        raise NoClosedForm
    return value


def _less(term: sp.Expr, constant: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """term - constant, as a multiple of 1 - p where it is one."""
    factor, shape = term.as_independent(x, as_Add=False)
    difference = -factor * fn.complement(shape) if constant == factor else term - constant
    if constant != 0 and max(term_counts(difference)) <= _MOST_TERMS and term.is_rational_function(x):
        return min(difference, factored(difference), key=tree_size)
    return difference


def _tidy(term: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Constants cancelled, and powers joined."""
    constant, rest = term.as_independent(x, as_Add=False)
    if max(term_counts(constant)) <= _MOST_TERMS:
        spelt = rebuilt(constant.rewrite(fn.GAMMA_FAMILY, sp.gamma), gammas_reduced)
        constant = min(constant, sp.powsimp(factored(spelt)), key=tree_size)
    return sp.powsimp(constant * rebuilt(sp.powsimp(rest), _with_plain_exponent))


def _with_plain_exponent(node: sp.Basic) -> sp.Basic:
    if not (node.is_Pow or isinstance(node, sp.exp)) or max(term_counts(node.exp)) > _MOST_TERMS:
        return node
    factor, logarithm = node.exp.as_independent(sp.log, as_Add=False)
    if isinstance(node, sp.exp) and isinstance(logarithm, sp.log):
        return logarithm.args[0] ** factor
    return node.base ** min(node.exp, plainest(node.exp), key=tree_size)
