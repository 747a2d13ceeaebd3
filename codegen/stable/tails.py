"""The logarithm of a distribution function's tail, and of the mass that it gives to a window."""

from collections.abc import Callable, Sequence

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, merged_logs, scaled
from whyloss.codegen.stable.identities import is_identity
from whyloss.codegen.stable.squares import FAR_TAIL, FarTail
from whyloss.derive.symbolic import functions as fn

_UNDERFLOW = -746
# The relative error allowed in a tail that is a row's whole term, and in one that other terms may partly cancel.
_ERROR_ALONE, _ERROR_IN_A_SUM = sp.Rational(3, 10**11), sp.Rational(2, 10**12)
_NARROW = sp.Rational(1, 100)  # the sixth-order term of a window this narrow is below 10⁻¹⁵


class _LowerTails(p.Regime):
    label, about = "lower_tails", "For a window below the median, whose mass is a difference of the lower tails."


class _CloseTails(p.Regime):
    label, about = "close_tails", "For two Gaussian tails that nearly cancel, whose difference is one integral."


class _NarrowWindow(p.Regime):
    label, about = "narrow", "For a narrow window, whose mass is its width times a series about its middle."


class _Incomplete:
    """An incomplete gamma or beta function, in t = log x or t = logit x. It is smooth and log-concave there."""

    def __init__(self, s: Context, call: sp.Expr) -> None:
        *self.shapes, x = call.args
        self.s, self.is_gamma = s, isinstance(call, fn.gammainc)
        self.sizes = [s.value(shape) for shape in self.shapes]
        self.logs = [s.tidy(s.log(shape)) for shape in self.shapes]
        self.log_x = s.tidy(s.log(x))
        if self.is_gamma:
            self.t, self.log_rest = self.log_x, -s.value(x)
            self.offset = merged_logs(s, s.tidy(self.t - self.logs[0]))
        else:
            log_rest = s.tidy(s.log(sp.together(1 - x) if x.is_Mul else 1 - x))
            self.t, self.log_rest = s.tidy(self.log_x - log_rest), scaled(self.sizes[1], log_rest)
            self.offset = merged_logs(s, s.tidy(self.t - self.logs[0] + self.logs[1]))

    @property
    def log_normaliser(self) -> sp.Expr:
        return p.GammaOf(self.shapes[0]) if self.is_gamma else self.s.log(sp.beta(*self.shapes, evaluate=False))

    def is_far(self, lower: bool) -> sp.Expr:
        """Well beyond the median, so that this tail is the smaller one and no huge terms of its density cancel."""
        own, other = self.sizes[0], self.sizes[-1]
        if lower:
            reach = 1 + 2 / own if self.is_gamma else 1 + 2 / own + p.Log1p(1 / other)
            return p.Less(self.offset, -reach)
        return p.Less(1 + p.Log1p(1 / own) + (0 if self.is_gamma else 2 / other), self.offset)

    def log_tail(self, lower: bool) -> sp.Expr:
        """Far out, the log-density at the end stays on paper, to cancel against the density that the tail divides."""
        far = self.is_far(lower)
        at_end = scaled(self.sizes[0], self.log_x) + self.log_rest - self.log_normaliser
        return p.Where(far, at_end, 0) + self.computed_tail(lower, p.Where(far, 1, 0))

    def computed_tail(self, lower: bool, far: sp.Expr = sp.S.Zero) -> sp.Expr:
        end = self.offset, -1 if lower else 1, far
        if any(map(self.s.moves, self.shapes)):
            return p.Entry((p.GammaTailJet if self.is_gamma else p.BetaTailJet)(*self.logs, *end), 0)
        jet = p.FixedGammaTailJet if self.is_gamma else p.FixedBetaTailJet
        return p.Entry(jet(*self.sizes, *end, _ERROR_IN_A_SUM), 0)

    def log_density(self, t: sp.Expr) -> sp.Expr:
        a, b = self.sizes[0], self.sizes[-1]
        if self.is_gamma:
            return scaled(a, t) - self.s.value(sp.exp(t)) - self.log_normaliser
        return -a * p.Softplus(self.s.tidy(-t)) - b * p.Softplus(t) - self.log_normaliser

    def density_slopes(self, t: sp.Expr) -> list[sp.Expr]:
        """The first four derivatives of `log_density`."""
        a, b = self.sizes[0], self.sizes[-1]
        if self.is_gamma:
            x = self.s.value(sp.exp(t))
            return [a - x, -x, -x, -x]
        share, rest = p.Sigmoid(t), p.Sigmoid(self.s.tidy(-t))
        spread = (a + b) * share * rest
        return [a * rest - b * share, -spread, spread * (share - rest), spread * (6 * share * rest - 1)]


def log_lower_tail(s: Context, call: sp.Expr) -> sp.Expr:
    return _Incomplete(s, call).log_tail(lower=True)


def log_upper_tail(s: Context, call: sp.Expr) -> sp.Expr:
    return _Incomplete(s, call).log_tail(lower=False)


def lone_tail(s: Context, total: sp.Expr) -> sp.Expr:
    """A tail with fixed shapes that has no density beside it to cancel against is computed whole, however far out."""
    moving = {term.as_coeff_Mul()[1] for term in sp.Add.make_args(total) if s.moves(term)}
    tails = [core for core in moving if isinstance(core, p.Entry) and isinstance(core.args[0], p.FixedTailJet)]
    if len(tails) != 1:
        return total
    jet = tails[0].args[0]
    *end, far, _ = jet.args
    densities = moving - set(tails)
    if len(densities) != 1 or not isinstance(density := densities.pop(), p.Where):
        return total
    if density.args[2] != 0 or far != p.Where(density.args[0], 1, 0):
        return total
    return total.xreplace({jet: jet.func(*end, 0, _ERROR_ALONE), density: sp.S.Zero})


def incomplete_window(s: Context, high: sp.Expr, low: sp.Expr) -> sp.Expr:
    """P(b) - P(a) from the lower tails where b is below the median, and as Q(a) - Q(b) otherwise."""
    ends = _Incomplete(s, high), _Incomplete(s, low)
    shapes = ends[0].sizes
    median = -1 / shapes[0] + (0 if ends[0].is_gamma else 1 / shapes[1])
    by_tails = _LowerTails(
        p.Less(ends[0].offset, median), _log_minus(*ends, lower=True), _log_minus(*ends[::-1], lower=False)
    )
    if high.args[:-1] != low.args[:-1]:  # a window of whole numbers
        return by_tails
    middle = s.tidy(scaled(sp.S.Half, ends[0].t + ends[1].t))
    half_width = gap(s, ends[0].t, ends[1].t) / 2
    return _or_narrow(s, half_width, ends[0].log_density(middle), ends[0].density_slopes(middle), by_tails)


def normal_window(s: Context, high: sp.Expr, low: sp.Expr) -> sp.Expr:
    """Φ(b) - Φ(a). In a far tail it is φ at the nearer end, times a difference of Mills ratios."""
    a, b = s.value(low.args[0]), s.value(high.args[0])
    half_width, middle = gap(s, b, a) / 2, _joined(s, lambda x, y: x + y, b, a) / 2

    def far(near_end: sp.Expr, far_end: sp.Expr, fall: sp.Expr) -> sp.Expr:
        ratio = s.value(fall) + p.LogMills(far_end) - p.LogMills(near_end)
        return s.value(-(near_end**2) / 2) + p.LogMills(near_end) + p.Log1mExp(ratio)

    # P - Q = P·(1 - Q)·(1 - odds(Q)/odds(P)), which loses nothing in either tail.
    odds = p.LogNdtr(a) - p.LogNdtr(-a) - p.LogNdtr(b) + p.LogNdtr(-b)
    usual = p.LogNdtr(b) + p.LogNdtr(-a) + p.Log1mExp(odds)
    for near_end, far_end, side in ((-a, -b, -1), (b, a, 1)):
        if not s.knowledge.nonnegative(near_end):
            usual = FarTail(p.Less(near_end, -FAR_TAIL), far(near_end, far_end, 2 * side * half_width * middle), usual)
    log_density = s.value(-(middle**2) / 2) - sp.log(2 * sp.pi) / 2
    return _or_narrow(s, half_width, log_density, [-middle, sp.S.NegativeOne, sp.S.Zero, sp.S.Zero], usual)


def mills_window(s: Context, whole: sp.Expr, part: sp.Expr, usual: sp.Expr) -> sp.Expr:
    """c·Φ(a) - k·Φ(b) = c·φ(a)·(M(-a) - M(-b)), where c·φ(a) = k·φ(b). The two Mills ratios M may be nearly equal."""
    calls = [[factor for factor in sp.Mul.make_args(side) if isinstance(factor, fn.Phi)] for side in (whole, part)]
    if [len(found) for found in calls] != [1, 1]:
        return usual
    (high,), (low,) = calls
    if not is_identity(
        s, whole / high * sp.exp(-(high.args[0] ** 2) / 2), part / low * sp.exp(-(low.args[0] ** 2) / 2)
    ):
        return usual
    a = s.value(high.args[0])
    width = gap(s, a, s.value(low.args[0]))
    log_width = s.tidy(s.log(width))
    front = s.log(whole / high) + s.value(-(a**2) / 2) - sp.log(2 * sp.pi) / 2
    close = p.All(p.Less(a, 3), p.Less(width, p.Larger(-a, 1) / 2))
    return _CloseTails(close, front + log_width + p.Entry(p.MillsDifferenceJet(-a, log_width), 0), usual)


def arctangent_window(s: Context, high: sp.Expr, low: sp.Expr) -> sp.Expr:
    """atan b - atan a = acot((1 + a·b)/(b - a))."""
    a, b = low.args[0], high.args[0]
    if isinstance(high, p.ArcCot):
        a, b = b, a
    width = gap(s, s.value(b), s.value(a))
    return s.log(p.ArcCot(s.value(1 / width) + s.value(s.value(a) * s.value(b) / width)))


def _log_minus(larger: _Incomplete, smaller: _Incomplete, lower: bool) -> sp.Expr:
    """Where the smaller tail has underflowed, so have its derivatives, however large their other factors are."""
    log_ratio = smaller.computed_tail(lower) - larger.computed_tail(lower)
    return larger.log_tail(lower) + p.Where(p.Less(log_ratio, _UNDERFLOW), 0, p.Entry(p.ComplementJet(log_ratio), 0))


def _or_narrow(
    s: Context, half_width: sp.Expr, log_density: sp.Expr, slopes: Sequence[sp.Expr], usual: sp.Expr
) -> sp.Expr:
    """A narrow window's mass is its width, times the density at its middle, times a series in the half-width."""
    d1, d2, d3, d4 = (s.value(slope * half_width**order) for order, slope in enumerate(slopes, 1))
    terms = d1**2 / 6, d2 / 6, d4 / 120, d1 * d3 / 30, d2**2 / 90, d1**2 * d2 / 45, -(d1**4) / 180
    tests = [p.Less(sp.Abs(d1, evaluate=False), _NARROW), p.Less(-d2, _NARROW**2)]
    tests += [p.Less(half_width, _NARROW * 10)] if d3 != 0 else []
    narrow = s.log(2 * half_width) + log_density + p.Correction(sp.Add(*map(s.value, terms)))
    return _NarrowWindow(p.All(*tests), narrow, usual)


def gap(s: Context, high: sp.Expr, low: sp.Expr) -> sp.Expr:
    """high - low, with what the two share taken out first, so that a narrow gap keeps its digits."""
    return _joined(s, lambda x, y: _bare_gap(s, x, y), high, low)


def _joined(s: Context, join: Callable[[sp.Expr, sp.Expr], sp.Expr], first: sp.Expr, second: sp.Expr) -> sp.Expr:
    """c·a ± c·b = c·(a ± b)."""
    common = sp.Mul(*(factor for factor in sp.Mul.make_args(first) if factor in sp.Mul.make_args(second)))
    return sp.Mul(common, join(first / common, second / common))


def _bare_gap(s: Context, high: sp.Expr, low: sp.Expr) -> sp.Expr:
    if isinstance(high, p.Exp) and isinstance(low, p.Exp):
        return low * p.Expm1(gap(s, high.args[0], low.args[0]))
    if isinstance(high, sp.asinh) and isinstance(low, sp.asinh):
        # sinh(asinh b - asinh a) = b·√(1 + a²) - a·√(1 + b²) = 2·sinh(h)·cosh(h), and b - a = 2·sinh(h)·cosh(middle).
        return 2 * sp.asinh(gap(s, high.args[0], low.args[0]) / (2 * sp.cosh((high + low) / 2)))
    return merged_logs(s, s.tidy(high - low))
