"""Solve for a family's parameters, one at a time, and write each as a textbook would."""

from collections.abc import Collection, Iterator
from itertools import permutations

import sympy as sp

from whyloss.derive.expectations.splitting import exponentiated, neighbours_cancelled
from whyloss.derive.integrals.standard_integrals import gammas_reduced
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import distributed, factored, reading_cost, rebuilt, term_counts, tidied

_MOST_TERMS = 60
Solution = dict[sp.Symbol, sp.Expr]


def plainest(expr: sp.Expr, knowledge: Knowledge) -> sp.Expr:
    """The shortest of a few equal forms. Ratios of gamma functions cancel, and b + (c - d)²/2 keeps that shape."""
    expr = fn.released(expr)
    forms = [expr]
    if expr.has(*fn.GAMMA_FAMILY):
        forms.append(neighbours_cancelled(expr.rewrite([sp.beta, sp.binomial, sp.factorial], sp.gamma)))
    if expr.has(sp.polygamma):
        forms.append(rebuilt(forms[-1], lambda node: gammas_reduced(node) if isinstance(node, sp.polygamma) else node))
    whole = factored(forms[-1])
    forms += [_lowered(form) for form in (expr, whole) if form.has(sp.gamma)]
    loose = sp.Add(*(slope * x for x in sorted(symbols_of(whole), key=str) if (slope := _steady_slope(whole, x))))
    forms += [whole, loose + factored(whole - loose)]
    best = min((tidied(form, knowledge.nonnegative) for form in dict.fromkeys(forms)), key=reading_cost)
    split = loose + tidied(factored(whole - loose), knowledge.nonnegative)
    return split if reading_cost(split) <= reading_cost(best) + 2 else best


def _lowered(expr: sp.Expr) -> sp.Expr:
    """With Γ(a + ½) written (a - ½)·Γ(a - ½), in case that factor cancels."""
    halves = (call for call in expr.atoms(sp.gamma) if call.args[0].as_coeff_Add()[0] == sp.S.Half)
    lowered = expr.xreplace({call: (call.args[0] - 1) * sp.gamma(call.args[0] - 1) for call in halves})
    return sp.Add(*map(factored, sp.Add.make_args(lowered)))


def _steady_slope(expr: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The derivative in x, if that is a number."""
    if not expr.is_polynomial(x):
        return None
    slope = factored(derivative(expr, x))
    return slope if slope.is_Rational else None


def solutions(equations: list[sp.Expr], unknowns: Collection[sp.Symbol], knowledge: Knowledge) -> Iterator[Solution]:
    """Formulas for all the unknowns that may make the equations 0. Some may be spurious, so the caller checks each."""
    for found in _solved([fn.released(equation) for equation in equations], list(unknowns)):
        yield {unknown: plainest(value, knowledge) for unknown, value in found.items()}


def _solved(equations: list[sp.Expr], unknowns: list[sp.Symbol]) -> Iterator[Solution]:
    if not unknowns:
        if all(_may_vanish(equation) for equation in equations):
            yield {}
        return
    used, steps = _next_steps(equations, unknowns)
    for step in steps:
        rest = [equation.xreplace(step) for equation in equations if equation not in used]
        if not any(equation.has(sp.nan, sp.zoo) for equation in rest):
            for later in _solved(rest, [unknown for unknown in unknowns if unknown not in step]):
                yield {unknown: value.xreplace(later) for unknown, value in step.items()} | later


def _may_vanish(equation: sp.Expr) -> bool:
    """A ratio of polynomials is 0 only if it cancels. Of anything else, the numerical check is the judge."""
    return not equation.is_rational_function() or factored(equation) == 0


def _next_steps(equations: list[sp.Expr], unknowns: list[sp.Symbol]) -> tuple[list[sp.Expr], list[Solution]]:
    """The simplest equations that solve, and their solutions, which may hold the other unknowns."""

    def among(equation: sp.Expr) -> list[sp.Symbol]:
        return [unknown for unknown in unknowns if unknown in symbols_of(equation)]

    if polar := _in_polar_form(equations, unknowns):
        return polar
    for equation in sorted(equations, key=lambda equation: (len(among(equation)), reading_cost(equation))):
        for unknown in among(equation):
            if found := roots(equation, unknown) or roots(_without_logarithms(equation), unknown):
                admissible = (root for root in found if not (unknown.is_positive and root.is_nonpositive))
                return [equation], [{unknown: root} for root in admissible]
    return [], []


def _without_logarithms(equation: sp.Expr) -> sp.Expr:
    """log a - log b = c has the solutions of a/b = exp(c)."""
    if term_counts(equation)[0] > _MOST_TERMS:
        return equation
    return exponentiated(sp.Add(*distributed(equation))) - 1 if equation.has(sp.log) else equation


def _in_polar_form(equations: list[sp.Expr], unknowns: list[sp.Symbol]) -> tuple[list[sp.Expr], list[Solution]] | None:
    """r·cos(t) = a and r·sin(t) = b give r = √(a² + b²) and tan(t/2) = b/(r + a)."""
    if not any(equation.has(sp.cos) for equation in equations):
        return None
    for radius, angle in permutations(unknowns, 2):
        for across, up in permutations(equations, 2):
            a, b = radius * sp.cos(angle) - across, radius * sp.sin(angle) - up
            if not (symbols_of(a) | symbols_of(b)) & set(unknowns):
                length = sp.sqrt(a**2 + b**2)
                return [across, up], [{radius: length, angle: 2 * sp.atan(b / (length + a))}]
    return None
