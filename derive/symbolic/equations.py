"""Roots of an equation, by undoing one operation at a time. Unlike `sp.solve`, this ends quickly on any input."""

from collections.abc import Callable, Iterator

import sympy as sp

from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import as_polynomials, factored, term_counts

_LARGEST_EQUATION, _MOST_TERMS, _MOST_NESTING = 400, 200, 8

# For each function, the arguments at which it takes a value.
_INVERSES: dict[type, Callable[[sp.Expr], list[sp.Expr]]] = {
    sp.exp: lambda value: [sp.log(value)],
    sp.log: lambda value: [sp.exp(value)],
    sp.sinh: lambda value: [sp.asinh(value)],
    sp.asinh: lambda value: [sp.sinh(value)],
    sp.atan: lambda value: [sp.tan(value)],
    sp.tanh: lambda value: [sp.log((1 + value) / (1 - value)) / 2],
    sp.Abs: lambda value: [value, -value],
    fn.sigmoid: lambda value: [sp.log(value / (1 - value))],
    fn.softplus: lambda value: [sp.log(sp.exp(value) - 1)],
}


def roots(expr: sp.Expr, x: sp.Symbol, nesting: int = _MOST_NESTING) -> list[sp.Expr]:
    """Every real zero of `expr`, but perhaps 0 itself, among formulas that may be complex or spurious.

    Empty unless `expr` comes down to a line or a parabola in one function of x that can be undone.
    """
    if not nesting or x not in symbols_of(expr) or tree_size(expr) > _LARGEST_EQUATION:
        return []
    stand_in = fn.Auxiliary("kernel")
    for kernel, in_kernel in _in_one_kernel(expr, x, stand_in):
        if values := _rational_roots(in_kernel, stand_in):
            found = [root for value in values for root in _undone(kernel, value, x, nesting - 1)]
            return [root for root in dict.fromkeys(found) if not root.has(sp.I, sp.nan, sp.zoo, sp.oo, -sp.oo)]
    return []


def _kernels(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The parts that hold x, and of which `expr` is a ratio of polynomials."""
    if x not in symbols_of(expr):
        return []
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
        return list(dict.fromkeys(kernel for argument in expr.args for kernel in _kernels(argument, x)))
    return [expr]


def _in_one_kernel(expr: sp.Expr, x: sp.Symbol, stand_in: sp.Symbol) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """(kernel, `expr` with the stand-in for it). Kernels that are whole powers of one another count as one."""
    for form in dict.fromkeys([expr, _without_common_powers(expr, x)]):
        kernels = _kernels(form, x)
        for kernel in kernels:
            base, exponent = kernel.as_base_exp()
            powers = {other: other.as_base_exp()[1] / exponent for other in kernels if other.as_base_exp()[0] == base}
            if len(powers) == len(kernels) and all(power.is_Integer for power in powers.values()):
                yield kernel, form.xreplace({other: stand_in**power for other, power in powers.items()})


def _without_common_powers(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """a·xᵖ + b·x^q has the zeros of a + b·x^(q - p), and likewise for exponentials."""
    terms = sp.Add.make_args(expr)
    parts = (factor for factor in sp.Mul.make_args(terms[0]) if x in symbols_of(factor))
    common = sp.Mul(*(part for part in parts if part.as_base_exp()[0] in (x, sp.E)))
    return sp.Add(*(sp.powsimp(term / common, combine="exp") for term in terms))


def _rational_roots(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    if max(term_counts(expr)) > _MOST_TERMS:
        return []
    above = as_polynomials(expr, lambda ratio: sp.numer(sp.cancel(sp.together(ratio))))
    terms: dict[int, sp.Expr] = {}
    for term in sp.Add.make_args(above):
        factor, power = term.as_coeff_exponent(x)
        terms[int(power)] = terms.get(int(power), 0) + factor
    lowest, highest = min(terms), max(terms)
    at_zero = [sp.S.Zero] if lowest else []
    if len(terms) == 1:
        return at_zero
    if len(terms) == 2:
        degree = highest - lowest
        power = factored(-terms[lowest] / terms[highest])
        root = power ** sp.Rational(1, degree)
        return [*at_zero, root] if degree % 2 else [*at_zero, root, -root]
    step = (highest - lowest) // 2
    if terms.keys() != {lowest, lowest + step, lowest + 2 * step} or step > 2:
        return []
    a, b, c = terms[highest], terms[lowest + step], terms[lowest]
    values = [(-b + sign * sp.sqrt(factored(b**2 - 4 * a * c))) / (2 * a) for sign in (1, -1)]
    return at_zero + (
        values if step == 1 else [sign * sp.sqrt(factored(value)) for value in values for sign in (1, -1)]
    )


def _undone(kernel: sp.Expr, value: sp.Expr, x: sp.Symbol, nesting: int) -> list[sp.Expr]:
    """The values of x at which the kernel has this value."""
    if kernel == x:
        return [value]
    if kernel.func in _INVERSES:
        inner, values = kernel.args[0], _INVERSES[kernel.func](value)
    elif kernel.is_Pow and x not in symbols_of(kernel.exp):
        inner, values = kernel.base, [value ** (1 / kernel.exp)]
    elif kernel.is_Pow and x not in symbols_of(kernel.base):
        inner, values = kernel.exp, [sp.log(value) / sp.log(kernel.base)]
    else:
        return []
    finite = (value for value in values if not value.has(sp.zoo, sp.nan))
    return [root for value in finite for root in roots(inner - value, x, nesting)]
