"""Functions that only documents use, since a reader knows them by name. MEANINGS defines each by the others."""

from collections.abc import Callable

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.knowledge import ABOVE_ZERO, INSIDE_UNIT, End, Knowledge, Range

_LONGEST_SERIES = 3


class NormalDensity(fn.RealFunction):
    """φ(t), the derivative of Φ."""

    is_positive = True

    @classmethod
    def eval(cls, t: sp.Expr) -> sp.Expr | None:
        return cls(-t) if t.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -self.args[0] * self

    def known_range(self, knowledge: Knowledge) -> Range:
        return ABOVE_ZERO


class NormalCDF(fn.RealFunction):
    """Φ(t), whose derivative goes by its name."""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return NormalDensity(self.args[0])

    def known_range(self, knowledge: Knowledge) -> Range:
        return INSIDE_UNIT


class Indicator(fn.RealFunction):
    """1 where a condition holds, and 0 elsewhere."""

    is_commutative = True

    @classmethod
    def eval(cls, condition: sp.Basic) -> sp.Expr | None:
        return {sp.true: sp.S.One, sp.false: sp.S.Zero}.get(condition)

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        return sp.S.Zero

    def known_range(self, knowledge: Knowledge) -> Range:
        return Range(End(0.0, True), End(1.0, True))


class StudentDensity(fn.RealFunction):
    """t_ν(t), the standard Student-t density."""

    is_positive = True

    @classmethod
    def eval(cls, nu: sp.Expr, t: sp.Expr) -> sp.Expr | None:
        return cls(nu, -t) if t.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        nu, t = self.args
        if argindex == 1:
            raise ArgumentIndexError(self, argindex)
        return -(nu + 1) * t / (nu + t**2) * self

    def known_range(self, knowledge: Knowledge) -> Range:
        return ABOVE_ZERO


class StudentCDF(fn.RealFunction):
    """T_ν(t), the standard Student-t distribution function."""

    is_positive = True

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        if argindex == 1:
            raise ArgumentIndexError(self, argindex)
        return StudentDensity(*self.args)

    def known_range(self, knowledge: Knowledge) -> Range:
        return INSIDE_UNIT


class LowerGamma(fn.RealFunction):
    """γ(a, x), the lower incomplete gamma function, as it is printed."""


MEANINGS: dict[type, Callable[..., sp.Expr]] = {
    NormalCDF: fn.Phi,
    NormalDensity: lambda t: sp.exp(-(t**2) / 2) / sp.sqrt(2 * sp.pi),
    StudentCDF: lambda nu, t: fn.betainc(nu / 2, nu / 2, fn.sigmoid(2 * sp.asinh(t / sp.sqrt(nu)))),
    StudentDensity: lambda nu, t: (1 + t**2 / nu) ** (-(nu + 1) / 2) / (sp.sqrt(nu) * sp.beta(nu / 2, sp.S.Half)),
    Indicator: lambda condition: fn.where(condition, 1, 0),
}


def familiar_call(call: sp.Basic) -> sp.Basic:
    """An incomplete gamma or beta function in elementary or better known ones, where it has such a form."""
    match call:
        case fn.gammainc(args=(shape, x)) if shape.is_Integer and 0 < shape <= _LONGEST_SERIES:
            return 1 - sp.exp(-x) * sp.Add(*(x**k / sp.factorial(k) for k in range(shape)))
        case fn.betainc(args=(a, b, fn.sigmoid(args=(angle,)))) if a == b:
            number, rest = angle.as_coeff_Mul()
            if abs(number) == 2 and isinstance(rest, sp.asinh):
                return StudentCDF(2 * a, fn.released(number / 2 * rest.args[0] * sp.sqrt(2 * a)))
        case fn.betainc(args=(a, b, x)) if a == 1:
            return 1 - sp.together(1 - x) ** b
        case fn.betainc(args=(a, b, x)) if b == 1:
            return x**a
    return call
