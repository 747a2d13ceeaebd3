"""The functions of the computed form. They are inert, so SymPy cannot undo a rewrite, and own their derivatives.

A primitive with a `routine` is computed by the function of that name in `codegen/runtime`.
"""

from __future__ import annotations

from typing import Any, ClassVar

import sympy as sp

from whyloss.derive.calculus import derivative
from whyloss.derive.errors import WhylossError
from whyloss.derive.knowledge import ABOVE_ZERO, ANY, BELOW_ZERO, FROM_ZERO, INSIDE_UNIT, Knowledge, Range, hull


class Primitive(sp.Function):
    is_real = True
    routine: ClassVar[str] = ""
    values: ClassVar[Range] = ANY
    like: ClassVar[Any] = None  # a function of the notation that has the same range
    decays: ClassVar[bool] = False  # positive, and may underflow where a partner in a product overflows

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


class Exp(Primitive):
    is_positive = True
    like = sp.exp

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self


class Expm1(Primitive):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Exp(self.args[0])


class Log(Primitive):
    like = sp.log

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / self.args[0]


class LogAbs(Primitive):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / self.args[0]


class Log1p(Primitive):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / (1 + self.args[0])

    def known_range(self, knowledge: Knowledge) -> Range:
        return knowledge.range(Log(1 + self.args[0]))


class Softplus(Primitive):
    values, decays = ABOVE_ZERO, True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Sigmoid(self.args[0])


class Sigmoid(Primitive):
    values, decays = INSIDE_UNIT, True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Bell(self.args[0])


class Bell(Primitive):
    """sigmoid(t)·sigmoid(-t), kept whole until the last derivative has been taken."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (Sigmoid(-self.args[0]) - Sigmoid(self.args[0]))


class LogAddExp(Primitive):
    """log(eᵃ + eᵇ). The third argument is a - b, with whatever cancels already gone."""

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        a, b, gap = self.args
        return Sigmoid(gap) * derivative(a, x) + Sigmoid(-gap) * derivative(b, x)


class Log1mExp(Primitive):
    """log(1 - eˣ), for x < 0."""

    routine, values = "_log1mexp", BELOW_ZERO

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -Exp(self.args[0] - self)


class LogCosh(Primitive):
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

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -1 / (1 + self.args[0] ** 2)


class Positive(Primitive):
    values, decays = ABOVE_ZERO, True


def _concave(name: str, routine: str, values: Range, meaning: str) -> type[Primitive]:
    """An increasing, concave f(t) whose routines give f(t), f′ from (t, f), and -f″ from (t, f′)."""
    bend = type(f"{name}Bend", (Positive,), {"routine": f"{routine}_bend"})
    slope = type(
        f"{name}Slope",
        (Positive,),
        {"routine": f"{routine}_slope", "derivative": lambda f, x: -bend(f.args[0], f) * derivative(f.args[0], x)},
    )
    facts = {"routine": routine, "values": values, "__doc__": meaning, "fdiff": lambda f, _=1: slope(f.args[0], f)}
    return type(name, (Primitive,), facts)


LogNdtr = _concave("LogNdtr", "_log_ndtr", BELOW_ZERO, "log Φ(t).")
LogCloglog = _concave("LogCloglog", "_log_cloglog", BELOW_ZERO, "log(1 - exp(-eᵗ)).")
LogSoftplus = _concave("LogSoftplus", "_log_softplus", ANY, "log(log(1 + eᵗ)).")


class LogMills(Primitive):
    """log Φ(t) + t²/2, for t < 0."""

    routine = "_log_mills"

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return MillsSlope(self.args[0])


class MillsSlope(Positive):
    routine = "_log_mills_slope"

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self**2 * MillsGrowth(self.args[0])


class MillsGrowth(Primitive):
    """The curvature of LogMills over the square of its slope. It tends to 1 where both underflow."""

    routine = "_log_mills_growth"


class LogExprel(Primitive):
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


class LogGamma(Primitive):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Digamma(self.args[0])


class Digamma(Primitive):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Trigamma(self.args[0])


class Trigamma(Positive):
    routine = "_trigamma"


class LogRising(Primitive):
    """log Γ(a + b) - log Γ(a) - b·t, of (t, b) with a = eᵗ. It tends to 0 as a grows."""

    routine = "_log_rising"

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


class BesselJet(Jet):
    """log I_ν(x) - x, of (ν, t) with x = eᵗ."""

    routine, smooth = "_log_bessel", (1,)


class GammaTailJet(Jet):
    """The log of a gamma tail over its integrand's value at the end, of (a, log x, side)."""

    routine, smooth = "_gamma_tail", (0, 1)


class BetaTailJet(Jet):
    """The same for a beta tail, of (a, b, logit x, side)."""

    routine, smooth = "_beta_tail", (0, 1, 2)


class Entry(Primitive):
    """Entry(jet, position)."""

    def derivative(self, x: sp.Symbol) -> sp.Expr:
        jet, position = self.args
        count = len(jet.smooth)
        inner = [derivative(argument, x) for argument in jet.args]
        if isinstance(jet, BesselJet) and inner[0] != 0:
            raise WhylossError("The order of besseli cannot be estimated. Make it a known constant.")
        pairs = [[i, j] for i in range(count) for j in range(i, count)]

        def place(j: int) -> int:
            return 1 + j if position == 0 else 1 + count + pairs.index(sorted((int(position) - 1, j)))

        return sp.Add(*(Entry(jet, place(j)) * inner[argument] for j, argument in enumerate(jet.smooth)))


class Larger(Primitive): ...


class Smaller(Primitive): ...
