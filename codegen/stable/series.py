"""Removable singularities, such as log(1 + t·z)/t at t = 0. Near one, a power series stands in for the function."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, in_order, scaled, with_sums

_RADIUS = sp.Rational(1, 10)  # beyond it, a second derivative of the usual form loses under three digits
_MOST_TERMS, _MOST_SINGULARITIES = 22, 2


class _NearZero(p.Regime):
    label, about = "series", "Near a removable singularity, where a power series stands in for f(u)/u."


class _GammaNearOne(sp.Function):
    """Γ(1 + u)."""

    @classmethod
    @cache
    def taylor_term(cls, number: int, x: sp.Symbol) -> sp.Expr:
        """By Γ′ = Γ·ψ, where ψ(1 + u) = -γ + Σ ζ(k)·(-1)ᵏ·uᵏ⁻¹."""
        digamma = [-sp.EulerGamma, *((-1) ** k * sp.zeta(k) for k in range(2, number + 1))]
        parts = (x ** (k + 1) * digamma[k].evalf(30) * cls.taylor_term(number - 1 - k, x) for k in range(number))
        return sp.Add(*parts) / number if number else sp.S.One


class _Vanishing(NamedTuple):
    """`call` is f(u), where f is 0 at 0 and has the Taylor terms of `function`. A product holds it and `pole`."""

    call: sp.Expr
    function: type
    u: sp.Expr


def through_zero(s: Context, expr: sp.Expr, handled: frozenset[sp.Expr] = frozenset()) -> sp.Expr:
    """f(t·z)/t = z·(c₁ + c₂·t·z + ...), and log f(t·z) - log t likewise."""
    if isinstance(expr, p.Regime) and not handled:
        return expr.func(expr.args[0], *(through_zero(s, form) for form in expr.args[1:]))
    paired = _with_expm1(s, expr)
    found = next((u for u in _small_arguments(s, paired) if u not in handled), None)
    if found is None or len(handled) == _MOST_SINGULARITIES:
        return expr
    forms = s.value(_by_series(s, paired, found)), paired
    near = p.Less(found if s.knowledge.nonnegative(found) else sp.Abs(found, evaluate=False), _RADIUS)
    return _NearZero(near, *(through_zero(s, form, handled | {found}) for form in forms))


def _small_arguments(s: Context, expr: sp.Expr) -> Iterator[sp.Expr]:
    for node in sp.preorder_traversal(expr):
        if node.is_Mul:
            yield from (found.u for factor in node.args if (found := _over_its_zero(s, factor, node)))
        elif node.is_Add:
            yield from (found.u for term in node.args if (found := _log_less_its_zero(s, term, node)))


def _by_series(s: Context, node: sp.Expr, u: sp.Expr) -> sp.Expr:
    if not node.args or isinstance(node, p.Condition):
        return node
    if node.is_Mul:
        for factor in node.args:
            if (found := _over_its_zero(s, factor, node)) and found.u == u:
                others = _by_series(s, sp.Mul(*(other for other in node.args if other != factor)), u)
                # The pole may be one term of a sum, as in (1 + 1/t)·log(1 + t·z).
                if factor.is_Pow:
                    return others * _factored(u) ** 2 * _series(found.function, u) ** 2
                return _distributed(others, _factored(u)) * _series(found.function, u)
    if node.is_Add:
        for term in node.args:
            if (found := _log_less_its_zero(s, term, node)) and found.u == u:
                ratio = _exprel(u) if found.function is sp.exp else _series(found.function, u)
                log = s.log(-u if s.knowledge.nonnegative(-u) else u) + p.Log(ratio)
                return _by_series(s, s.tidy(node - term + scaled(term / found.call, log)), u)
    return node.func(*(_by_series(s, argument, u) for argument in node.args))


def _distributed(product: sp.Expr, u: sp.Expr) -> sp.Expr:
    """product·u, with u taken into a sum if it cancels a pole there."""
    for total in (factor for factor in sp.Mul.make_args(product) if factor.is_Add):
        poles = {
            part.base for term in total.args for part in sp.Mul.make_args(term) if part.is_Pow and part.exp.is_negative
        }
        if zeros := [zero for zero in sp.Mul.make_args(u) if zero in poles]:
            return sp.Mul(product / total, u / zeros[0], scaled(zeros[0], total))
    return product * u


def _vanishing(s: Context, call: sp.Expr) -> _Vanishing | None:
    if isinstance(call, p.Softplus):
        # A squared residual comes out of the exponent, to be smooth at 0.
        parts = [term.as_coeff_Mul() for term in sp.Add.make_args(call.args[0])]
        squares = {
            count * log: log.args[0] ** count for count, log in parts if isinstance(log, p.LogAbs) and count == 2
        }
        u = sp.Mul(*squares.values(), s.value(sp.exp(call.args[0] - sp.Add(*squares))))
        return _Vanishing(call, sp.log, u)
    if isinstance(call, p.Expm1) and (u := _shape_less_one(call.args[0])) is not None:
        return _Vanishing(call, _GammaNearOne, u)
    function = s.record(call).taylor
    return _Vanishing(call, function, call.args[0]) if function else None


def _shape_less_one(log: sp.Expr) -> sp.Expr | None:
    """The u of log Γ(1 + u)."""
    return log.args[0] - 1 if isinstance(log, p.LogGamma) and log.args[0].as_coeff_Add()[0] == 1 else None


def _over_its_zero(s: Context, factor: sp.Expr, product: sp.Expr) -> _Vanishing | None:
    """f(u) or its square, where another factor of the product is huge exactly when u is tiny, and its size matters."""
    others = [other for other in product.args if other != factor and (s.moves(other) or other.is_Pow or other.is_Add)]
    is_square = factor.is_Pow and factor.exp == 2
    if not others or not (found := _vanishing(s, factor.base if is_square else factor)):
        return None
    zeros = sp.Mul.make_args(_factored(found.u))
    for part in (part for other in others for term in sp.Add.make_args(other) for part in sp.Mul.make_args(term)):
        base, power = part.as_base_exp()
        if power.is_negative and (base in zeros or -base in zeros) and (s.moves(base) or not s.knowledge.nonzero(base)):
            return found
        # e^η·log(1 + z·e^(-η)) has its singularity at η = ∞.
        exponents = [term for zero in zeros if isinstance(zero, p.Exp) for term in sp.Add.make_args(zero.args[0])]
        if isinstance(part, p.Exp) and any(
            -term in exponents for term in sp.Add.make_args(part.args[0]) if s.moves(term)
        ):
            return found
    return None


def _log_less_its_zero(s: Context, term: sp.Expr, total: sp.Expr) -> _Vanishing | None:
    """c·log f(u), where the sum also has the logarithm of a moving factor of u."""
    for call in sp.Mul.make_args(term):
        found = None
        if isinstance(call, p.Log1mExp):
            found = _Vanishing(call, sp.exp, -call.args[0])
        elif isinstance(call, p.Log) and not isinstance(call.args[0], (p.Softplus, p.Expm1)):
            inner = _vanishing(s, call.args[0]) or _vanishing(s, -call.args[0])
            found = inner._replace(call=call) if inner else None
        logs = {factor for other in total.args for factor in sp.Mul.make_args(other) if isinstance(factor, p.Log)}
        if found and any(s.moves(zero) and p.Log(zero) in logs for zero in sp.Mul.make_args(_factored(found.u))):
            return found
    return None


def _factored(u: sp.Expr) -> sp.Expr:
    return sp.factor_terms(u) if u.is_Add else u


def _exprel(u: sp.Expr) -> sp.Expr:
    """(1 - e⁻ᵘ)/u."""
    return _series(sp.exp, -u)


def _series(function: type, u: sp.Expr) -> sp.Expr:
    """f(u)/u."""
    return p.Series(u, *_coefficients(function))


@cache
def _coefficients(function: type[sp.Function]) -> tuple[sp.Expr, ...]:
    """As many as a second derivative needs within the radius, highest power first."""
    x = sp.Dummy()
    taylor = sp.Add(*(function.taylor_term(number, x) for number in range(_MOST_TERMS)))
    found = [taylor.coeff(x, power) for power in range(1, _MOST_TERMS)]
    needed = [k for k, coefficient in enumerate(found) if abs(coefficient) * k**2 * _RADIUS ** (k - 2) > 1e-15]
    return tuple(found[needed[-1] :: -1])


def _with_expm1(s: Context, expr: sp.Expr) -> sp.Expr:
    """c·eᵘ - c = c·(eᵘ - 1) as one term, wherever u has a factor that the formula divides by."""
    poles = {power.base for power in expr.atoms(sp.Pow) if power.exp.is_negative}
    poles = {pole for pole in poles if s.moves(pole) or not s.knowledge.nonzero(pole)}

    def paired(total: sp.Expr) -> sp.Expr:
        for term in total.args:
            for call in in_order(factor for factor in sp.Mul.make_args(term) if isinstance(factor, p.Exp)):
                zeros = sp.Mul.make_args(_factored(_shape_less_one(call.args[0]) or call.args[0]))
                if -term / call in total.args and any(zero in poles or -zero in poles for zero in zeros):
                    return total - term + term / call + term / call * p.Expm1(call.args[0])
        return total

    return with_sums(paired, expr) if poles else expr
