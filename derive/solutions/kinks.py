"""Rules for an unknown in which J has kinks: one in each row's term, or one in a penalty."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.maps.plates import ROWS
from whyloss.derive.solutions.question import Question
from whyloss.derive.solutions.ranges import confined
from whyloss.derive.solutions.results import Estimate, Quantile, QuantileOver, Threshold
from whyloss.derive.solutions.signs import above_zero, open_questions, sign_of
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import factored, rebuilt


@dataclass(frozen=True)
class _Sides:
    """A term's slope on each side of its one kink."""

    kink: sp.Expr
    below: sp.Expr
    above: sp.Expr


def quantile(question: Question) -> Estimate | None:
    """Each row pulls towards its kink with a fixed force, so J is least where the forces from the two sides balance."""
    x, totals = question.unknown, question.totals
    if question.penalty_slope != 0 or (sides := _sides(question.row, question)) is None:
        return None
    jump = factored(sides.above - sides.below)
    level = factored(-sides.below / jump)
    weight = jump.as_independent(*totals.problem.per_row, as_Add=False)[1]
    within = question.inside(totals.certain)
    if not totals.varies(sides.kink) or totals.varies(level) or x in symbols_of(level) | symbols_of(weight):
        return None
    if not (within.nonnegative(weight) and all(map(within.positive, (-sides.below / weight, sides.above / weight)))):
        return None
    value = totals.symbol(QuantileOver(sides.kink, weight, level, ROWS))
    needs = open_questions([above_zero(totals.sum(weight))], totals.certain)
    argument = Quantile(sides.kink, sides.below, sides.above, weight, level)
    return confined(Estimate(x, value, argument, needs), question, clips=True)


def soft_threshold(question: Question) -> Estimate | None:
    """The derivative is a line that jumps up at the kink. It is 0 on one side, or else it jumps over 0 there."""
    x, totals = question.unknown, question.totals
    if switches(question.row, frozenset({x})) or (sides := _sides(question.penalty, question)) is None:
        return None
    below, above = question.data_score + sides.below, question.data_score + sides.above
    rise = factored(derivative(above, x))
    if not question.is_separated or x in symbols_of(rise) or factored(derivative(below, x) - rise) != 0:
        return None
    if not totals.typical.positive(rise) or not totals.certain.positive(jump := factored(above - below)):
        return None
    center, width = factored(-(below + above).xreplace({x: 0}) / (2 * rise)), factored(jump / (2 * rise))
    offset = center - sides.kink
    shrunk = sp.sign(offset, evaluate=False) * sp.Max(sp.Abs(offset, evaluate=False) - width, 0, evaluate=False)
    needs = open_questions([above_zero(rise)], totals.certain)
    argument = Threshold(sides.kink, below, above, center, width)
    return confined(Estimate(x, sides.kink + shrunk, argument, needs), question, clips=True)


def _sides(term: sp.Expr, question: Question) -> _Sides | None:
    """None unless the term is continuous, and everything that switches in it does so once, at the same place."""
    x, within = question.unknown, question.inside(question.totals.certain)
    slope = derivative(term, x)
    directions = {one: _direction(one, slope, x, within) for one in switches(slope, frozenset({x}))}
    if not directions or 0 in directions.values():
        return None
    places = {tuple(roots(switch, x)) for switch in directions}
    if len(places) != 1 or len(place := places.pop()) != 1:
        return None

    def on(side: int, expr: sp.Expr) -> sp.Expr:
        def rule(node: sp.Basic) -> sp.Basic:
            if isinstance(node, (sp.sign, sp.Abs)) and node.args[0] in directions:
                return side * directions[node.args[0]] * (node.args[0] if isinstance(node, sp.Abs) else 1)
            if getattr(node, "is_Relational", False) and node.lhs - node.rhs in directions:
                return node.func(side * directions[node.lhs - node.rhs], 0)
            return node

        return rebuilt(factored(rebuilt(expr, rule)), _sizes_joined)

    if factored((on(1, term) - on(-1, term)).xreplace({x: place[0]})) != 0:
        return None
    return _Sides(place[0], on(-1, slope), on(1, slope))


def _direction(switch: sp.Expr, slope: sp.Expr, x: sp.Symbol, knowledge: Knowledge) -> sp.Expr:
    """1 if a switch rises with x, and -1 if it falls. In |y - θ·z| that is the sign of z; elsewhere 0 if unknown."""
    rate = derivative(switch, x)
    if (known := sign_of(rate, knowledge)) or x in symbols_of(rate) or slope.has(sp.Piecewise):
        return sp.Integer(known)
    return sp.sign(rate)


def _sizes_joined(node: sp.Basic) -> sp.Basic:
    """z·sign(z) = |z|."""
    for factor in node.args if node.is_Mul else ():
        if isinstance(factor, sp.sign) and factor.args[0] in node.args:
            return node / factor / factor.args[0] * sp.Abs(factor.args[0])
    return node
