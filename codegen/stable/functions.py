"""One record for each function: all that the stabilising rules know of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable import tails
from whyloss.codegen.stable.context import Context, Rule, scaled
from whyloss.codegen.stable.products import exponential
from whyloss.codegen.stable.totals import log_total
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import Accumulated

_TINY_LOG = -20  # below e⁻²⁰, an odd function equals its tangent to double precision


@dataclass(frozen=True)
class Function:
    """Each rule takes the context and a call of the function. Without one, the general rules apply."""

    value: Rule | None = None
    log: Rule | None = None
    log_complement: Rule | None = None  # log(1 - f)
    log_window: Rule | None = None  # log(f(b) - f(a)), of the two calls
    mirror: Rule | None = None  # where the call is log P, this is log(1 - P)
    is_wide: bool = False  # ordinary arguments can take it near the ends of floating point
    keeps_width: bool = False  # it is wide where an argument is
    taylor: type | None = None  # where f(0) = 0, the SymPy function that has its Taylor terms
    limit: sp.Expr | None = None  # at infinity, of an odd function that has one
    from_limit: Callable[[sp.Expr], sp.Expr] | None = None  # f(x) + limit, as a positive function


def _renamed(primitive: type) -> Rule:
    return lambda s, call: primitive(*map(s.value, call.args))


def _by_logarithm(s: Context, call: sp.Expr) -> sp.Expr:
    return exponential(s, s.log(call))


def _known_by_logarithm(log: Rule, **more: Rule) -> Function:
    return Function(_by_logarithm, log, is_wide=True, **more)  # type: ignore[arg-type]


def _cases(s: Context, call: sp.Expr) -> sp.Expr:
    *cases, (last, otherwise) = call.args
    final = s.value(last) if otherwise is sp.true else p.Where(s.condition(otherwise), s.value(last), sp.nan)
    for value, condition in reversed(cases):
        # A gamma function's argument may be positive only in its own case.
        within = s.assuming(condition) if value.has(*fn.GAMMA_FAMILY) else s
        final = p.Where(s.condition(condition), within.value(value), final)
    return final


def _log_cases(s: Context, call: sp.Expr) -> sp.Expr:
    cases = [(s.tidy(s.log(value)), condition) for value, condition in call.args]
    return reduce(lambda rest, case: p.Where(s.condition(case[1]), case[0], rest), cases[-2::-1], cases[-1][0])


def _as_cases(s: Context, call: sp.Expr) -> sp.Expr:
    return s.value(call.rewrite(sp.Piecewise, deep=False))


def _asinh(s: Context, call: sp.Expr) -> sp.Expr | None:
    """asinh z = ±(t + log1p √(1 + e^(-2t))) with t = log|z|, whose derivatives need no huge z."""
    (argument,) = call.args
    if not (argument.has(sp.exp) and s.moves(argument) and s.wide(argument)):
        return None
    z, t = s.value(argument), s.tidy(s.log_magnitude(argument))
    far = sp.sign(z) * (t + p.Log1p(sp.sqrt(1 + p.Exp(scaled(-2, t)))))
    return p.Where(p.Less(1, t), far, sp.asinh(z))


def _atan(s: Context, call: sp.Expr) -> sp.Expr | None:
    """atan(s/y) = acot(y/s), which has derivatives at y = 0."""
    (x,) = call.args
    if not (x.is_Mul and s.may_be_infinite(x) and s.knowledge.nonnegative(x)):
        return None
    return p.Where(p.Less(1, s.value(x)), p.ArcCot(s.value(1 / x)), sp.atan(s.value(x)))


def _log_near_tangent(s: Context, call: sp.Expr) -> sp.Expr | None:
    """log f(x) = log x + log f′(0) where x is tiny, which holds when x has underflowed."""
    (x,) = call.args
    if not (s.wide(x) and s.knowledge.nonnegative(x)):
        return None
    inner, tangent = s.tidy(s.log(x)), s.record(call).taylor.taylor_term(1, sp.S.One)
    return p.Where(p.Less(inner, _TINY_LOG), inner + sp.log(tangent), p.Log(s.value(call)))


def _log_sinh(s: Context, call: sp.Expr) -> sp.Expr:
    """sinh x = eˣ·(1 - e⁻²ˣ)/2."""
    return s.value(call.args[0]) + s.log_complement(sp.exp(-2 * call.args[0])) - sp.log(2)


def _log_tanh(s: Context, call: sp.Expr) -> sp.Expr:
    """tanh x = (1 - e⁻²ˣ)/(1 + e⁻²ˣ)."""
    return s.log_complement(sp.exp(-2 * call.args[0])) - p.Softplus(s.value(-2 * call.args[0]))


def _log_beta(s: Context, call: sp.Expr) -> sp.Expr:
    a, b = call.args[0], call.args[-1]
    return p.GammaOf(a) + p.GammaOf(b) - p.GammaOf(a + b)


def _log_binomial(s: Context, call: sp.Expr) -> sp.Expr:
    n, k = call.args
    return p.GammaOf(n + 1) - p.GammaOf(k + 1) - p.GammaOf(n - k + 1)


class _SmallArgument(p.Regime):
    label, about = "small_argument", "For a small argument x, whose derivatives would be lost in log I(x) - x."


def _log_bessel(s: Context, call: sp.Expr) -> sp.Expr:
    order, x = call.args
    jet = p.BesselJet if s.knowledge.range(order).high.value < p.AnyOrderBesselJet.small_order else p.AnyOrderBesselJet
    arguments = s.value(order), s.tidy(s.log(x))
    scaled_form = s.value(x) + p.Entry(jet(*arguments), 0)
    if s.wide(x) or not s.moves(x):
        return scaled_form
    quarter_square = s.value(x**2 / 4)
    leading = scaled(s.value(order), s.log(x / 2)) - p.GammaOf(order + 1)
    series = leading + p.Entry(p.BesselSeriesJet(s.value(order), quarter_square), 0)
    is_small = p.Less(quarter_square, 1 + s.value(order) / 2)
    return _SmallArgument(is_small, series, scaled_form)


def _log_bessel_k(s: Context, call: sp.Expr) -> sp.Expr:
    """K_ν(x) has a pole like x^(-ν) and a tail like e^(-x). Both stand outside, where they may cancel."""
    order, x = call.args
    size = s.value(order if s.knowledge.nonnegative(order) else sp.Abs(order))
    log = s.tidy(s.log(x))
    return p.Entry(p.BesselKJet(size, log), 0) - scaled(size, log) - s.value(x)


def _log_zeta(s: Context, call: sp.Expr) -> sp.Expr:
    """ζ(s, q) is its first term q⁻ˢ times a factor that tends to 1."""
    power, start = (*call.args, sp.S.One)[:2]
    if s.moves(start):
        raise WhylossError("The second argument of zeta cannot be estimated. Make it a known constant.")
    factor = p.Entry(p.ZetaJet(s.tidy(s.log(power - 1)), s.value(start)), 0)
    return factor - scaled(s.value(power), s.log(start))


def _of_argument(form: Callable[[Context, sp.Expr], sp.Expr]) -> Rule:
    return lambda s, call: form(s, call.args[0])


_EXP = Function(log=_of_argument(lambda s, t: s.value(t)), is_wide=True)
_SIGMOID = Function(_renamed(p.Sigmoid), _of_argument(lambda s, t: -p.Softplus(s.value(-t))), is_wide=True)
_SOFTPLUS = Function(_renamed(p.Softplus), _renamed(p.LogSoftplus), is_wide=True)
_INCOMPLETE = _known_by_logarithm(
    tails.log_lower_tail, log_complement=tails.log_upper_tail, log_window=tails.incomplete_window
)

FUNCTIONS: dict[type, Function] = {
    sp.exp: Function(_of_argument(lambda s, t: exponential(s, s.value(t))), _EXP.log, is_wide=True),
    sp.log: Function(
        _of_argument(lambda s, x: s.tidy(s.log(x))),
        lambda s, call: s.log(s.value(call)) if s.wide(call) else None,
        keeps_width=True,
    ),
    fn.sigmoid: _SIGMOID,
    fn.softplus: _SOFTPLUS,
    sp.Abs: Function(log=_of_argument(lambda s, x: s.log_magnitude(x)), keeps_width=True),
    sp.Piecewise: Function(_cases, _log_cases),
    sp.Max: Function(_as_cases),
    sp.Min: Function(_as_cases),
    sp.sin: Function(log=_log_near_tangent, keeps_width=True, taylor=sp.sin),
    sp.tan: Function(taylor=sp.tan),
    sp.atan: Function(
        _atan,
        _log_near_tangent,
        log_window=tails.arctangent_window,
        keeps_width=True,
        taylor=sp.atan,
        limit=sp.pi / 2,
        from_limit=lambda x: p.ArcCot(-x),
    ),
    sp.sinh: Function(log=_log_sinh, is_wide=True, taylor=sp.sinh),
    sp.cosh: Function(log=_renamed(p.LogCosh), is_wide=True),
    sp.tanh: Function(
        _renamed(p.Tanh), _log_tanh, keeps_width=True, limit=sp.S.One, from_limit=lambda x: 2 * fn.sigmoid(2 * x)
    ),
    sp.asinh: Function(_asinh, _log_near_tangent, keeps_width=True, taylor=sp.asinh),
    sp.erf: Function(
        _renamed(p.Erf),
        _log_near_tangent,
        keeps_width=True,
        taylor=sp.erf,
        limit=sp.S.One,
        from_limit=lambda x: 2 * fn.Phi(sp.sqrt(2) * x),
    ),
    sp.erfc: _known_by_logarithm(_of_argument(lambda s, x: s.log(2 * fn.Phi(-sp.sqrt(2) * x)))),
    fn.Phi: _known_by_logarithm(_renamed(p.LogNdtr), log_window=tails.normal_window),
    sp.gamma: _known_by_logarithm(_of_argument(lambda _, a: p.GammaOf(a))),
    sp.loggamma: Function(_of_argument(lambda s, a: s.tidy(p.GammaOf(a)))),
    sp.factorial: _known_by_logarithm(_of_argument(lambda _, n: p.GammaOf(n + 1))),
    sp.beta: _known_by_logarithm(_log_beta),
    sp.binomial: _known_by_logarithm(_log_binomial),
    sp.besseli: _known_by_logarithm(_log_bessel),
    sp.besselk: _known_by_logarithm(_log_bessel_k),
    fn.zeta: _known_by_logarithm(_log_zeta),
    Accumulated: _known_by_logarithm(log_total),
    fn.gammainc: _INCOMPLETE,
    fn.betainc: _INCOMPLETE,
    # A derivative of the computed form is stabilised again, so its primitives have records too.
    p.Exp: _EXP,
    p.Expm1: Function(taylor=sp.exp),
    p.Log1p: Function(keeps_width=True, taylor=sp.log),
    p.Sigmoid: _SIGMOID,
    p.Softplus: _SOFTPLUS,
    p.Bell: Function(_of_argument(lambda s, t: p.Sigmoid(s.value(t)) * p.Sigmoid(s.value(-t)))),
    p.Tanh: Function(log=_log_tanh, taylor=sp.tanh),
    p.Erf: Function(log=_log_near_tangent, taylor=sp.erf),
    p.ArcCot: Function(log_window=tails.arctangent_window, is_wide=True),
    p.LogNdtr: Function(mirror=_of_argument(lambda _, t: p.LogNdtr(-t)), is_wide=True),
    p.LogCloglog: Function(mirror=_of_argument(lambda s, t: -s.value(p.Exp(t))), is_wide=True),
    p.Log1mExp: Function(mirror=_of_argument(lambda _, x: x), is_wide=True),
}
PLAIN = Function()
