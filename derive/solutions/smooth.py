"""Rules for an unknown in which J is smooth: its derivative has one zero, or is a sinusoid."""

from itertools import product

import sympy as sp

from whyloss.derive.solutions.question import Question
from whyloss.derive.solutions.ranges import confined
from whyloss.derive.solutions.results import Direction, Estimate, Stationary
from whyloss.derive.solutions.signs import above_zero, is_ruled_out, open_questions, stripped
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import as_polynomials, factored, rebuilt


def one_zero(question: Question) -> Estimate | None:
    """A continuous derivative with one zero, at which it rises, is negative before that point and positive after."""
    x, totals = question.unknown, question.totals
    if (cleared := _cleared(question)) is None:
        return None
    candidates = [_upright(factored(root)) for root in roots(cleared, x)]
    opposite = _opposite_signs(candidates, cleared, question)
    if opposite is not None:
        root, needs = opposite
        estimate = Estimate(x, root, Stationary(question.score, cleared, among_several=True), needs)
        return confined(estimate, question, clips=False, also_known=[above_zero(root)])
    allowed = [root for root in candidates if not _is_outside(root, question)] if candidates[1:] else candidates
    if len(allowed) != 1:
        return None
    (root,) = allowed
    rise = stripped(derivative(cleared, x), question.inside(totals.certain))
    at_root = as_polynomials(at_estimate(rise, x, root), sp.expand)
    positive = [*_needed_to_exist(root, cleared, x), at_root, *_divisors(root, totals.certain)]
    needs = open_questions(map(above_zero, positive), totals.certain)
    estimate = Estimate(x, root, Stationary(question.score, cleared, len(candidates) > 1), needs)
    return confined(estimate, question, clips=_rises_throughout(cleared, root, question))


def through_reciprocal(question: Question) -> Estimate | None:
    """J is a parabola in u = 1/(aθ + b), which is one to one. So its one stationary point is the parabola's vertex."""
    x, totals, u = question.unknown, question.totals, Auxiliary("reciprocal")
    powers = (question.row + question.penalty).atoms(sp.Pow)
    divisors = {power.base for power in powers if power.exp.is_negative and x in symbols_of(power.base)}
    if len(divisors) != 1 or not question.is_separated:
        return None
    (divisor,) = divisors
    slope = derivative(divisor, x)
    if not slope.is_number:
        return None
    # dJ/du = dJ/dθ · dθ/du, with θ = (1/u - b)/a.
    inverse = (1 / u - divisor.xreplace({x: 0})) / slope
    in_u = as_polynomials(question.score.xreplace({x: inverse}) * derivative(inverse, u), sp.cancel)
    bend = as_polynomials(derivative(in_u, u), sp.cancel)
    if u in symbols_of(bend) or not totals.typical.positive(bend):
        return None
    vertex = factored(-in_u.xreplace({u: 0}) / bend)
    cleared = sp.numer(stripped(question.score, question.inside(totals.certain)))
    needs = open_questions(map(above_zero, (bend, vertex**2)), totals.certain)
    argument = Stationary(question.score, cleared, has_pole=True)
    estimate = Estimate(x, factored(inverse.xreplace({u: vertex})), argument, needs)
    return confined(estimate, question, clips=False)


def mean_direction(question: Question) -> Estimate | None:
    """C sin θ - S cos θ = R sin(θ - φ), where φ is the angle of the point (C, S), and so J is least at φ."""
    x = question.unknown
    if not question.row_slope.has(sp.sin, sp.cos) or (cleared := _cleared(question)) is None:
        return None
    rates = {abs(derivative(call.args[0], x)) for call in cleared.atoms(sp.sin, sp.cos) if x in symbols_of(call)}
    if len(rates) != 1 or not (turns := rates.pop()).is_number:
        return None
    sine, cosine = Auxiliary("sine"), Auxiliary("cosine")
    linear = cleared.xreplace({sp.sin(turns * x): sine, sp.cos(turns * x): cosine})
    linear = rebuilt(linear, lambda node: _angle_opened(node, x, sine, cosine))
    across, along = -derivative(linear, cosine), derivative(linear, sine)
    rest = linear.xreplace({sine: 0, cosine: 0})
    if rest != 0 or symbols_of(sp.Tuple(across, along)) & {x, sine, cosine}:
        return None
    needs = (above_zero(across**2 + along**2),)
    estimate = Estimate(x, sp.atan2(across, along) / turns, Direction(question.score, across, along, turns), needs)
    return confined(estimate, question, clips=False)


def at_estimate(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """`expr` at x = value, with (aᵇ)ᶜ = a^(bc) and log aᵇ = b log a. A power that is real has a positive base."""

    def rule(node: sp.Basic) -> sp.Basic:
        inner = node.args[0] if node.is_Pow or isinstance(node, sp.log) else sp.S.One
        if not inner.is_Pow or inner.exp.is_Integer:
            return node
        return inner.base ** sp.expand_mul(inner.exp * node.exp) if node.is_Pow else inner.exp * sp.log(inner.base)

    return rebuilt(expr.xreplace({x: value}), rule)


def _angle_opened(node: sp.Basic, x: sp.Symbol, sine: sp.Symbol, cosine: sp.Symbol) -> sp.Basic:
    """sin(±kx + c), as a prior's slope has it, in the sine and cosine of kx."""
    if not isinstance(node, sp.sin) or x not in symbols_of(node):
        return node
    shift = node.args[0].xreplace({x: 0})
    return sp.sign(derivative(node.args[0], x)) * sine * sp.cos(shift) + cosine * sp.sin(shift)


def _cleared(question: Question) -> sp.Expr | None:
    """A formula with the sign of the score and with no fractions; None if the score may have a jump or a pole."""
    x = question.unknown
    if switches(question.row + question.penalty, frozenset({x})) or not question.is_separated:
        return None
    above, below = sp.fraction(stripped(question.score, question.inside(question.totals.certain)))
    if x in symbols_of(below):
        return None
    return sp.Add(*(sp.powsimp(term, combine="exp") for term in sp.Add.make_args(above * below)))


def _opposite_signs(
    candidates: list[sp.Expr], cleared: sp.Expr, question: Question
) -> tuple[sp.Expr, tuple[Requirement, ...]] | None:
    """Two roots whose product is negative have opposite signs. The positive one is the minimum if J rises after it."""
    x, totals = question.unknown, question.totals
    if len(candidates) != 2 or candidates[0] == -candidates[1] or not question.inside(totals.certain).positive(x):
        return None
    negated_product = -factored(sp.expand(candidates[0] * candidates[1]))
    spread = factored(candidates[0] - candidates[1])
    bend = derivative(derivative(cleared, x), x)
    if x in symbols_of(bend) or not all(map(totals.typical.positive, (negated_product, bend))):
        return None
    greater = candidates[1] if totals.typical.nonnegative(-spread) else candidates[0]
    return greater, open_questions(map(above_zero, (bend, negated_product)), totals.certain)


def _is_outside(root: sp.Expr, question: Question) -> bool:
    gaps = (above_zero(question.gap_to(bound, root).expr) for bound in question.own_bounds)
    return any(is_ruled_out(gap, question.totals.typical) for gap in gaps)


def _needed_to_exist(root: sp.Expr, cleared: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """What must be positive for the root to be real, and to be no by-product of squaring √θ = t."""
    partial = [e for e in sp.postorder_traversal(root) if isinstance(e, sp.log) or (e.is_Pow and not e.exp.is_Integer)]
    needed = [part.args[0] for part in partial]
    left_over = factored(cleared.xreplace({x: root}))
    for size, sign in product(sorted(left_over.atoms(sp.Abs), key=sp.default_sort_key), (1, -1)):
        if factored(left_over.xreplace({size: sign * size.args[0]})) == 0:
            needed.append(sign * size.args[0])
    return needed


def _divisors(root: sp.Expr, knowledge: Knowledge) -> list[sp.Expr]:
    """The sizes of the denominators that keep one sign, and so could only fail by being 0."""
    bases = [part.base for part in sp.preorder_traversal(root) if part.is_Pow and part.exp.is_negative]
    return [sign * base for base in bases for sign in (1, -1) if knowledge.nonnegative(sign * base)]


def _rises_throughout(cleared: sp.Expr, root: sp.Expr, question: Question) -> bool:
    """Whether the score has the sign of θ - root on the whole range and at its ends, even if the root lies outside."""
    x, typical = question.unknown, question.totals.typical
    poles = sp.denom(as_polynomials(question.score, sp.together))
    if any(poles.xreplace({x: bound.value}) == 0 for bound in question.own_bounds if bound.closed):
        return False
    rise = derivative(cleared, x)
    if typical.positive(rise.xreplace({x: Auxiliary("anywhere", real=True)})):
        return True
    on_half_line = typical.positive(rise.xreplace({x: Auxiliary("beyond_zero", positive=True)}))
    return on_half_line and typical.nonnegative(root) and question.inside(typical).positive(x)


def _upright(root: sp.Expr) -> sp.Expr:
    """(n/T)^(-1/k) = (T/n)^(1/k)."""
    if root.is_Pow and not root.exp.is_Integer and root.exp.could_extract_minus_sign():
        return (1 / root.base) ** -root.exp
    return root
