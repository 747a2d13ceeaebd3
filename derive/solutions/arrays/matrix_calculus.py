"""Matrix calculus by named rules. SymPy's own derivatives of matrices are not enough, nor fit to show.

A matrix or a vector is a symbol that does not commute. Each rule's docstring is its identity, and each step is checked
at 50 digits on small random matrices.
"""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.solutions.checks import WORKING_DIGITS, failure
from whyloss.derive.steps.step_checks import DIGITS
from whyloss.derive.symbolic.functions import Auxiliary

COVARIANCE, SCATTER, VECTOR = (Auxiliary(name, commutative=False) for name in ("covariance", "scatter", "vector"))
COUNT = Auxiliary("count", positive=True)
_SIZE = 3


class Transposed(sp.Function):
    is_commutative = False


class Trace(sp.Function):
    is_commutative = True


class LogDet(sp.Function):
    is_commutative = True


@dataclass(frozen=True)
class MatrixStep:
    """`after` equals `before`, or is its gradient in `variable` if one is given."""

    rule: str
    before: sp.Expr
    after: sp.Expr
    variable: sp.Symbol | None = None


def _quadratic(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The vector and the matrix of vᵀAv."""
    first, *middle, last = expr.args if expr.is_Mul else (expr, expr)
    return (last, sp.Mul(*middle)) if first == Transposed(last) else None


def trace_trick(expr: sp.Expr) -> sp.Expr | None:
    """vᵀAv = tr(A·v·vᵀ), since a number is its own trace and a trace is cyclic."""
    if (parts := _quadratic(expr)) is None:
        return None
    vector, matrix = parts
    return Trace(matrix * vector * Transposed(vector))


def quadratic_form(expr: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The gradient of vᵀAv in v is 2Av, for a symmetric A."""
    parts = _quadratic(expr)
    return 2 * parts[1] * x if parts and parts[0] == x and not parts[1].has(x) else None


def log_determinant(expr: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The gradient of log det X is X⁻¹, for a symmetric X."""
    return x**-1 if expr == LogDet(x) else None


def trace_of_inverse(expr: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The gradient of tr(X⁻¹B) is -X⁻¹·B·X⁻¹, for symmetric X and B, since d(X⁻¹) = -X⁻¹·dX·X⁻¹."""
    other = x * expr.args[0] if isinstance(expr, Trace) else x
    return None if other.has(x) else -(x**-1) * other * x**-1


GRADIENTS: tuple[Callable[[sp.Expr, sp.Symbol], sp.Expr | None], ...] = (
    quadratic_form,
    log_determinant,
    trace_of_inverse,
)


@cache
def gradient(expr: sp.Expr, x: sp.Symbol) -> tuple[MatrixStep, ...]:
    """A checked step for each term of a sum, and last one for the sum itself."""
    steps, total = [], sp.S.Zero
    for term in sp.ordered(sp.Add.make_args(expr)):
        factor, rest = term.as_independent(x, as_Add=False) if term.is_commutative else (1, term)
        rule, result = next((rule, found) for rule in GRADIENTS if (found := rule(rest, x)) is not None)
        steps.append(checked(MatrixStep(rule.__name__, rest, result, x)))
        total += factor * result
    return (*steps, checked(MatrixStep("linearity", expr, total, x)))


@cache
def as_trace(expr: sp.Expr) -> MatrixStep:
    return checked(MatrixStep(trace_trick.__name__, expr, trace_trick(expr)))


def checked(step: MatrixStep) -> MatrixStep:
    """Raise FailedStep unless the step holds. A gradient is compared with a difference in each entry."""
    with mp.workdps(WORKING_DIGITS):
        values = _random_values()
        claimed = mp.matrix(_value(step.after, values))
        exact = mp.matrix(_value(step.before, values))
        if step.variable is not None:
            exact = _by_differences(step.before, step.variable, values)
        if mp.mnorm(claimed - exact, 1) > mp.mpf(10) ** -DIGITS:
            raise failure(f"the matrix rule {step.rule} does not hold")
    return step


def _random_values() -> dict[sp.Symbol, Any]:
    draw = random.Random(0).random
    first, second = (mp.matrix([[draw() for _ in range(_SIZE)] for _ in range(_SIZE)]) for _ in range(2))
    return {
        COVARIANCE: first * first.T + mp.eye(_SIZE),
        SCATTER: second * second.T,
        VECTOR: mp.matrix([draw() for _ in range(_SIZE)]),
        COUNT: mp.matrix([1 + draw()]),
    }


def _by_differences(expr: sp.Expr, x: sp.Symbol, values: Mapping[sp.Symbol, Any]) -> Any:
    slopes, step = values[x].copy(), mp.mpf(10) ** -(DIGITS + 5)
    for at in product(range(slopes.rows), range(slopes.cols)):
        nudge = 0 * values[x]
        nudge[at] = step
        ahead, behind = (_value(expr, {**values, x: values[x] + side * nudge}) for side in (1, -1))
        slopes[at] = (ahead - behind)[0] / (2 * step)
    return slopes


def _value(expr: sp.Expr, values: Mapping[sp.Symbol, Any]) -> Any:
    """Always a matrix. A number has one entry."""
    if expr.is_Atom:
        return values[expr] if expr.is_Symbol else mp.matrix([mp.mpf(expr.p) / expr.q])
    first, *others = (_value(part, values) for part in expr.args)
    if expr.is_Add:
        return sum(others, first)
    if expr.is_Mul:
        return reduce(lambda left, right: (left[0] if left.cols == left.rows == 1 else left) * right, others, first)
    if expr.is_Pow:
        return first ** int(expr.exp)
    if isinstance(expr, Transposed):
        return first.T
    return mp.matrix(
        [mp.log(mp.det(first)) if isinstance(expr, LogDet) else sum(first[at, at] for at in range(first.rows))]
    )
