"""The functions of the computed form. They are inert, so SymPy cannot undo a rewrite, and own their derivatives.

A primitive with a `routine` is computed by the function of that name in `codegen/runtime`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.knowledge import (
    ABOVE_ZERO,
    ANY,
    BELOW_ZERO,
    FROM_ZERO,
    INSIDE_UNIT,
    Knowledge,
    Range,
    hull,
)


class Primitive(sp.Function):
    is_real = True
    routine: ClassVar[str] = ""
    roles: ClassVar[tuple[str, ...]] = ()  # what generated code calls its arguments
    values: ClassVar[Range] = ANY
    like: ClassVar[Any] = None  # a function of the notation that has the same range
    decays: ClassVar[bool] = False  # positive, and may underflow where a partner in a product overflows
    is_logarithm: ClassVar[bool] = False  # so it joins sums of logarithms, whose coefficients are gathered
    meaning: ClassVar[Any] = None  # gives the same function in the readable form

    def known_range(self, knowledge: Knowledge) -> Range:
        return knowledge.range(self.like(*self.args, evaluate=False)) if self.like else self.values

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        raise WhylossError(
            f"No accurate derivative of {self.routine.strip('_')} in its argument {argindex} is available. "
            "Make that argument a known constant."
        )

    def _eval_evalf(self, prec: int) -> None:
        return None  # SymPy would look the name up in mpmath

    @property
    def is_number(self) -> bool:
        return False


class Condition(Primitive):
    """Comparisons are inert too: SymPy would settle `sigma > 0`, which is the very thing to test at run time."""


class Less(Condition): ...


class LessEqual(Condition): ...


class Equal(Condition): ...


class All(Condition): ...


class Either(Condition): ...


class Not(Condition): ...


class Where(Primitive):
    @classmethod
    def eval(cls, condition: sp.Expr, if_true: sp.Expr, if_false: sp.Expr) -> sp.Expr | None:
        return if_true if if_true == if_false else None

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        return Where(self.args[0], derivative(self.args[1], x), derivative(self.args[2], x))

    def known_range(self, knowledge: Knowledge) -> Range:
        return hull([*knowledge.range(self.args[1]), *knowledge.range(self.args[2])])


class Regime(Where):
    """A choice between two forms of one function: a special one where the condition holds, and the usual one.

    Each row computes only the form that it needs. A subclass says what a module calls the special one.
    """

    label: ClassVar[str]
    about: ClassVar[str]
    is_for_value_only: ClassVar[bool] = False  # the usual form's derivatives are accurate everywhere

    @classmethod
    def eval(cls, condition: sp.Expr, special: sp.Expr, usual: sp.Expr) -> sp.Expr | None:
        """A rule may meet its own work again, and then repeats a test that has been decided."""
        decided = _decided(special, condition, 1), _decided(usual, condition, 2)
        if decided != (special, usual):
            return cls(condition, *decided)
        return special if special == usual else None


def _decided(form: sp.Expr, condition: sp.Expr, side: int) -> sp.Expr:
    if not isinstance(form, Regime):
        return form
    if form.args[0] == condition:
        return form.args[side]
    return form.func(form.args[0], *(_decided(branch, condition, side) for branch in form.args[1:]))


class Logarithm(Primitive):
    is_logarithm = True


class Exp(Primitive):
    is_positive, roles = True, ("exponent",)
    like = meaning = sp.exp

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self


class Expm1(Primitive):
    meaning = staticmethod(lambda u: sp.exp(u) - 1)

    def known_range(self, knowledge: Knowledge) -> Range:
        return knowledge.range(Exp(self.args[0]) - 1)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Exp(self.args[0])


class ExpExcess(Primitive):
    """eᵘ - 1 - u."""

    routine, values = "_exp_excess", FROM_ZERO

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Expm1(self.args[0])


class Series(Primitive):
    """A polynomial in its first argument. The rest are its coefficients, highest power first."""

    routine = "_power_series"

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        u, *coefficients = self.args
        slopes = [power * coefficient for power, coefficient in enumerate(coefficients[::-1])][:0:-1]
        return Series(u, *slopes) * derivative(u, x)


class Log(Logarithm):
    like = meaning = sp.log

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / self.args[0]


class LogAbs(Logarithm):
    meaning = staticmethod(lambda x: sp.log(abs(x)))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / self.args[0]


class Log1p(Logarithm):
    meaning = staticmethod(lambda x: sp.log(1 + x))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / (1 + self.args[0])

    def known_range(self, knowledge: Knowledge) -> Range:
        return knowledge.range(Log(1 + self.args[0]))


class Softplus(Logarithm):
    values, decays, meaning = ABOVE_ZERO, True, fn.softplus

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Sigmoid(self.args[0])


class Sigmoid(Primitive):
    values, decays, meaning = INSIDE_UNIT, True, fn.sigmoid

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Bell(self.args[0])


class Bell(Primitive):
    """sigmoid(t)·sigmoid(-t), kept whole until the last derivative has been taken."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (Sigmoid(-self.args[0]) - Sigmoid(self.args[0]))


class LogAddExp(Logarithm):
    """log(eᵃ + eᵇ). The third argument is a - b, with whatever cancels already gone."""

    meaning = staticmethod(lambda a, b, _: sp.log(sp.exp(a) + sp.exp(b)))

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        a, b, gap = self.args
        return Sigmoid(gap) * derivative(a, x) + Sigmoid(-gap) * derivative(b, x)


class Log1mExp(Logarithm):
    """log(1 - eˣ), for x < 0."""

    routine, values = "_log1mexp", BELOW_ZERO
    meaning = staticmethod(lambda x: sp.log(1 - sp.exp(x)))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -Exp(self.args[0] - self)


class LogCosh(Logarithm):
    routine, values = "_log_cosh", FROM_ZERO

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Tanh(self.args[0])


class Tanh(Primitive):
    like = sp.tanh

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 4 * Bell(2 * self.args[0])


class Erf(Primitive):
    like = sp.erf

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 2 / sp.sqrt(sp.pi) * Exp(-(self.args[0] ** 2))


class ArcCot(Primitive):
    """π/2 - atan(z)."""

    values, decays = ABOVE_ZERO, True
    meaning = staticmethod(lambda z: sp.pi / 2 - sp.atan(z))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -1 / (1 + self.args[0] ** 2)


class Positive(Primitive):
    values, decays = ABOVE_ZERO, True


def _concave(name: str, routine: str, values: Range, meaning: Callable[[sp.Expr], sp.Expr]) -> type[Primitive]:
    """An increasing, concave f(t) whose routines give f(t), f′ from (t, f), and -f″ from (t, f′)."""
    bend = type(f"{name}Bend", (Positive,), {"routine": f"{routine}_bend"})
    slope = type(
        f"{name}Slope",
        (Positive,),
        {"routine": f"{routine}_slope", "derivative": lambda f, x: -bend(f.args[0], f) * derivative(f.args[0], x)},
    )
    facts = {
        "routine": routine,
        "roles": ("z",),
        "values": values,
        "meaning": staticmethod(meaning),
        "fdiff": lambda f, _=1: slope(f.args[0], f),
    }
    return type(name, (Logarithm,), facts)


LogNdtr = _concave("LogNdtr", "_log_ndtr", BELOW_ZERO, lambda t: sp.log(fn.Phi(t)))
LogCloglog = _concave("LogCloglog", "_log_cloglog", BELOW_ZERO, lambda t: sp.log(1 - sp.exp(-sp.exp(t))))
LogSoftplus = _concave("LogSoftplus", "_log_softplus", ANY, lambda t: sp.log(fn.softplus(t)))


class LogMills(Logarithm):
    """log Φ(t) + t²/2, for t < -3."""

    routine, roles = "_log_mills", ("z",)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return MillsSlope(self.args[0])


class MillsSlope(Positive):
    routine = "_log_mills_slope"

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self**2 * MillsGrowth(self.args[0])


class MillsGrowth(Primitive):
    """The curvature of LogMills over the square of its slope. It tends to 1 where both underflow."""

    routine = "_log_mills_growth"


class LogExprel(Logarithm):
    """log((eᵘ - 1)/u)."""

    routine = "_log_exprel"

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return ExprelSlope(self.args[0])


class ExprelSlope(Positive):
    routine = "_log_exprel_slope"

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return ExprelCurvature(self.args[0])


class ExprelCurvature(Positive):
    routine = "_log_exprel_curvature"


class GammaOf(Logarithm):
    """log Γ of a formula in its readable form, waiting to be paired with another."""


class LogGamma(Logarithm):
    roles = ("shape",)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Digamma(self.args[0])


class Digamma(Primitive):
    roles = ("shape",)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Trigamma(self.args[0])


class Trigamma(Positive):
    routine = "_trigamma"


class LogRising(Logarithm):
    """log Γ(a + b) - log Γ(a) - b·t, of (t, b) with a = eᵗ. It tends to 0 as a grows."""

    routine, roles = "_log_rising", ("log_shape",)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return (RisingSlope if argindex == 1 else RisingStep)(*self.args)


class RisingSlope(Primitive):
    routine = "_log_rising_slope"

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return (RisingCurvature if argindex == 1 else RisingCross)(*self.args)


class RisingStep(Primitive):
    """The derivative in b."""

    routine = "_log_rising_step"

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return RisingCross(*self.args) if argindex == 1 else Trigamma(Exp(self.args[0]) + self.args[1])


class RisingCurvature(Primitive):
    routine = "_log_rising_curvature"


class RisingCross(Primitive):
    routine = "_log_rising_cross"


class Jet(Primitive):
    """A routine that returns a value, then its gradient and the upper triangle of its Hessian in `smooth` arguments."""

    smooth: ClassVar[tuple[int, ...]]


class QuadratureJet(Jet):
    """Its routine needs a whole rule's memory for each row."""


class BesselJet(Jet):
    """log I_ν(x) - x, of (ν, t) with x = eᵗ."""

    routine, smooth = "_log_bessel", (1,)
    roles = ("order_nu", "log_argument")


class AnyOrderBesselJet(BesselJet):
    routine = "_log_bessel_any_order"
    small_order = 20  # below this, it is `BesselJet`


class BesselSeriesJet(BesselJet):
    """The logarithm of the power series of I_ν(x) over its first term, of (ν, u) with u = x²/4 < 1 + ν/2."""

    routine, roles = "_log_bessel_series", ("order_nu", "quarter_square")


class BesselRemainderJet(BesselJet):
    """log I_ν(x) less its saddle-point exponent, for an order that is not small."""

    routine = "_log_bessel_remainder"


class BesselKJet(BesselJet, QuadratureJet):
    """log(xᵛ·eˣ·K_ν(x)), of (ν, t) with x = eᵗ and ν ≥ 0."""

    routine = "_log_bessel_k"


class ZetaJet(Jet):
    """log(qˢ·ζ(s, q)), of (log(s - 1), q)."""

    routine, smooth = "_log_zeta", (0,)
    roles = ("log_excess",)


class ComplementJet(Jet):
    """log(1 - eˣ) as one routine, whose derivatives need not be merged with the factors beside them."""

    routine, smooth = "_log_complement", (0,)


class GammaRemainderJet(Jet):
    """log Γ(a) - a·log a + a, of t with a = eᵗ."""

    routine, smooth = "_gamma_remainder", (0,)
    roles = ("log_shape",)


class SplitDevianceJet(Jet):
    """The deviance of counts a and b from shares whose log-odds exceed theirs by v, of (log a, log b, v)."""

    routine, smooth = "_split_deviance", (0, 1, 2)
    roles = ("log_first", "log_second", "log_odds")


class TableDevianceJet(Jet):
    """The deviance from independence of [[a, b], [c, d]], of the four logarithms and log(b·c/(a·d))."""

    routine, smooth = "_table_deviance", (0, 1, 2, 3)
    roles = ("log_first", "log_second", "log_third", "log_fourth", "log_odds")


class DifferenceDevianceJet(Jet):
    """The least deviance from means m and n of two counts that differ by k, of (log m, log n, k)."""

    routine, smooth = "_difference_deviance", (0, 1)
    roles = ("log_first", "log_second")


class MillsDifferenceJet(QuadratureJet):
    """log((M(t) - M(t + g))/g) for the Mills ratio M, of (t, log g)."""

    routine, smooth = "_mills_difference", (0, 1)
    roles = ("z", "log_gap")


class GammaTailJet(QuadratureJet):
    """The log of a gamma tail, of (log a, log(x/a), side, far). Where far is 1, it lacks the log-density at x."""

    routine, smooth = "_gamma_tail", (0, 1)
    roles = ("log_shape", "log_ratio")


class BetaTailJet(QuadratureJet):
    """The same for a beta tail, of (log a, log b, logit x - log(a/b), side, far)."""

    routine, smooth = "_beta_tail", (0, 1, 2)
    roles = ("log_first", "log_second", "log_odds")


class FixedTailJet(Jet):
    """The log of a tail whose shapes are constants, of (*shapes, end, side, far, the relative error allowed).

    A library's incomplete function can serve, since no derivative in a shape is wanted.
    """


class FixedGammaTailJet(FixedTailJet):
    routine, smooth = "_log_gamma_tail", (1,)
    roles = ("shape", "log_ratio")


class FixedBetaTailJet(FixedTailJet):
    routine, smooth = "_log_beta_tail", (2,)
    roles = ("shape_a", "shape_b", "log_odds")


class Entry(Logarithm):
    """Entry(jet, position)."""

    def known_range(self, knowledge: Knowledge) -> Range:
        """In the logarithm or the log-odds of its end, a tail is log-concave, because its density is."""
        jet, position = self.args
        return BELOW_ZERO if isinstance(jet, FixedTailJet) and jet.args[-2] == 0 and position == 2 else ANY

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        jet, position = self.args
        count = len(jet.smooth)
        inner = [derivative(argument, x) for argument in jet.args]
        if isinstance(jet, BesselJet) and inner[0] != 0:
            raise WhylossError("The order of a Bessel function cannot be estimated. Make it a known constant.")
        pairs = [[i, j] for i in range(count) for j in range(i, count)]

        def place(j: int) -> int:
            return 1 + j if position == 0 else 1 + count + pairs.index(sorted((int(position) - 1, j)))

        return sp.Add(*(Entry(jet, place(j)) * inner[argument] for j, argument in enumerate(jet.smooth)))


class Group(Primitive):
    """Brackets that SymPy cannot multiply out or reorder."""


class Correction(Group):
    """A small sum that is added to a logarithm, and has nothing to cancel against."""

    is_logarithm = True

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        return derivative(self.args[0], x)


class Larger(Primitive): ...


class Smaller(Primitive): ...


def readable(expr: sp.Expr) -> sp.Expr:
    """A computed form with its primitives spelled out again, as far as they say how."""
    return expr.replace(lambda node: getattr(node, "meaning", None), lambda node: type(node).meaning(*node.args))
