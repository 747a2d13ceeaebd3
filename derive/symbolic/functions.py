"""The symbols and functions that the notation adds to SymPy's."""

import sys
from typing import Any

import sympy as sp

LARGEST_PLAIN_NUMBER = 24
GAMMA_FAMILY = (sp.gamma, sp.loggamma, sp.factorial, sp.binomial, sp.beta, sp.besseli, sp.besselk)


class Auxiliary(sp.Symbol):
    """A symbol of ours, such as eta or lam. It never equals a user's symbol of the same name."""


class Picked(Auxiliary):
    """The entry of an unknown that a row's labels pick, such as mu[g]. It takes its domain from its use."""


class Literal(sp.Symbol):
    """A positive number held unevaluated, because SymPy would compute Γ(10⁶) or 3^(10⁶) digit by digit."""

    @property
    def value(self) -> sp.Rational:
        return sp.Rational(self.name)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set()

    def _eval_evalf(self, prec: int) -> sp.Float:
        return self.value._eval_evalf(prec)


class Infinite(Literal):
    """inf, for data to be compared with. SymPy would settle any comparison of a real symbol with its own oo.

    Exact arithmetic takes it as the largest float, which a test point can reach.
    """

    @property
    def value(self) -> sp.Rational:
        return sp.Rational(sys.float_info.max)

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return sp.oo


INFINITE = Infinite("inf", positive=True)


def held(expr: sp.Expr) -> sp.Expr:
    """`expr`, made safe to use as an exponent or inside a gamma function."""
    if expr.is_Rational:
        if max(abs(expr.p), expr.q) > LARGEST_PLAIN_NUMBER:
            return sp.sign(expr) * Literal(str(abs(expr)), positive=True)
        return expr
    if expr.is_Add or expr.is_Mul:
        large = [arg.is_Rational and abs(arg) > LARGEST_PLAIN_NUMBER for arg in expr.args]
        return expr.func(*(held(arg) if hold else arg for arg, hold in zip(expr.args, large, strict=True)))
    return expr


def released(expr: sp.Expr) -> sp.Expr:
    """`expr` with held numbers put back wherever that costs nothing."""
    if isinstance(expr, Literal):
        return expr if expr == INFINITE else expr.value
    if isinstance(expr, GAMMA_FAMILY) or not expr.has(Literal):
        return expr
    if expr.is_Pow and expr.exp.has(Literal):
        return expr
    return expr.func(*map(released, expr.args))


class RealFunction(sp.Function):
    is_real = True

    def _eval_evalf(self, prec: int) -> Any:
        return self.rewrite(sp.exp)._eval_evalf(prec) if self.is_number else None


class sigmoid(RealFunction):
    """1/(1 + exp(-t))."""

    nargs = 1
    is_positive = True

    @classmethod
    def eval(cls, t: sp.Expr) -> sp.Expr | None:
        return sp.S.Half if t == 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (1 - self)

    def _eval_rewrite_as_exp(self, t: sp.Expr, **hints: Any) -> sp.Expr:
        return 1 / (1 + sp.exp(-t))


class softplus(RealFunction):
    """log(1 + exp(t))."""

    nargs = 1
    is_positive = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sigmoid(self.args[0])

    def _eval_rewrite_as_exp(self, t: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.log(1 + sp.exp(t))


class Phi(RealFunction):
    """The standard normal CDF."""

    nargs = 1
    is_positive = True

    @classmethod
    def eval(cls, t: sp.Expr) -> sp.Expr | None:
        return sp.S.Half if t == 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.exp(-(self.args[0] ** 2) / 2) / sp.sqrt(2 * sp.pi)

    def _eval_rewrite_as_exp(self, t: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.erfc(-t / sp.sqrt(2)) / 2


class gammainc(RealFunction):
    """The regularised lower incomplete gamma function P(a, x)."""

    nargs = 2

    @classmethod
    def eval(cls, a: sp.Expr, x: sp.Expr) -> sp.Expr | None:
        return x if x == 0 else None

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        a, x = self.args
        return x ** (a - 1) * sp.exp(-x) / sp.gamma(a) if argindex == 2 else super().fdiff(argindex)

    def _eval_rewrite_as_exp(self, a: sp.Expr, x: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.lowergamma(a, x) / sp.gamma(a)


class betainc(RealFunction):
    """The regularised incomplete beta function I_x(a, b)."""

    nargs = 3

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        a, b, x = self.args
        return x ** (a - 1) * (1 - x) ** (b - 1) / sp.beta(a, b) if argindex == 3 else super().fdiff(argindex)

    def _eval_rewrite_as_exp(self, a: sp.Expr, b: sp.Expr, x: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.betainc_regularized(a, b, 0, x)


class zeta(RealFunction):
    """Σ (q + k)⁻ˢ over k ≥ 0, of s > 1 and perhaps q, which is otherwise 1. Unlike SymPy's, it is never expanded."""

    nargs = (1, 2)
    is_positive = True

    def _eval_rewrite_as_exp(self, *arguments: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.zeta(*arguments)


class softmax(sp.Function):
    """The class probabilities of a vector of scores. Only Categorical takes it."""

    nargs = 1


class Dot(RealFunction):
    """`a @ b` as it was typed, before it is known which side holds the weights."""

    nargs = 2


def where(condition: sp.Basic, if_true: sp.Expr, if_false: sp.Expr) -> sp.Expr:
    return sp.Piecewise((if_true, condition), (if_false, True))


def complement(probability: sp.Expr) -> sp.Expr:
    """1 - probability, by symmetry where there is one."""
    if isinstance(probability, (sigmoid, Phi)):
        return probability.func(-probability.args[0])
    if isinstance(probability, sp.Piecewise):
        return sp.Piecewise(*((complement(value), condition) for value, condition in probability.args))
    return 1 - probability
