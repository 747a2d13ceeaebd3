"""Rules for the ends of an unknown's range: clipping to them, and estimates that lie on them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import sympy as sp

from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import MaxOver, MinOver
from whyloss.derive.solutions.question import Bound, Question
from whyloss.derive.solutions.results import Edge, Estimate, Level
from whyloss.derive.solutions.signs import above_zero, is_met, is_ruled_out, open_questions, sign_of, stripped
from whyloss.derive.symbolic.calculus import switches
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.expressions import tree_size

_LONGEST_CONDITION = 24


def confined(
    estimate: Estimate, question: Question, clips: bool, also_known: Iterable[Requirement] = ()
) -> Estimate | None:
    """An estimate that respects the bounds; None if its conditions can never hold.

    `clips` says that J grows with the distance from the estimate, so that the nearest allowed value is the best.
    Any other bound that is not sure to be met becomes a condition.
    """
    certain, x = question.totals.certain, estimate.unknown
    known = certain.given(*estimate.conditions, *also_known)
    in_doubt = [one for one in question.own_bounds if open_questions([question.gap_to(one, estimate.value)], known)]
    limits = [bound for bound in in_doubt if clips and bound.closed]
    value = estimate.value
    for inwards, pick in ((1, sp.Max), (-1, sp.Min)):
        if ends := [bound.value for bound in limits if bound.inwards == inwards]:
            value = pick(value, *dict.fromkeys(ends), evaluate=False)
    needs = []
    for bound in question.own_bounds if limits else in_doubt:
        if bound in limits and bound.inwards == -1:
            continue
        # On an end the derivative need not vanish, and J need not be finite.
        gap = stripped(question.gap_to(bound, value).expr, known)
        if limits or tree_size(gap) > _LONGEST_CONDITION:
            gap = question.gap_to(bound, x).expr
        if not limits or not _is_ensured(bound, limits, estimate.value, question):
            needs.append(above_zero(gap, bound.closed and bool(limits)))
    conditions = _without_implied([*estimate.conditions, *dict.fromkeys(needs)])
    if any(is_ruled_out(need, certain) for need in conditions if not need.expr.has(x)):
        return None
    if not limits:
        return replace(estimate, conditions=conditions)
    sources = tuple(bound.source for bound in limits)
    return replace(estimate, value=value, conditions=conditions, unclipped=estimate.value, limits=sources)


def _is_ensured(bound: Bound, limits: Sequence[Bound], unclipped: sp.Expr, question: Question) -> bool:
    """Whether the clipped value meets a bound: the opposite ends must, and so must it or an end on its own side."""
    shared = [need for need in question.totals.problem.constraints if not question.totals.varies(need.expr)]
    known = question.totals.certain.given(*shared)

    def meets(value: sp.Expr) -> bool:
        return is_met(question.gap_to(bound, value), known)

    same_side = [unclipped, *(one.value for one in limits if one.inwards == bound.inwards)]
    return any(map(meets, same_side)) and all(meets(one.value) for one in limits if one.inwards != bound.inwards)


def _without_implied(needs: Sequence[Requirement]) -> tuple[Requirement, ...]:
    """a > 0 and b > 0 leave nothing for a + b > 0 to say."""
    sums = {a.expr + b.expr for a in needs for b in needs if a != b and not a.domain.lower_closed}
    return tuple(need for need in dict.fromkeys(needs) if need.expr not in sums)


def on_an_edge(question: Question) -> Estimate | None:
    """If J only rises with the unknown, it is least at the lowest allowed value; if it only falls, at the highest."""
    x, totals = question.unknown, question.totals
    if not any(totals.varies(bound.source.expr) for bound in question.own_bounds):
        return None
    within = question.inside(totals.certain)
    slopes = [slope for slope in (question.row_slope, question.penalty_slope) if slope != 0]
    signs = {sign_of(stripped(slope, within), within) for slope in slopes}
    if len(signs) != 1 or 0 in signs or switches(question.row + question.penalty, frozenset({x})):
        return None
    (inwards,) = signs
    ends = [bound for bound in question.own_bounds if bound.inwards == inwards]
    limits = [bound for bound in ends if bound.closed or totals.varies(bound.source.expr)]
    if not limits:
        return None
    value = _innermost(limits, question)
    others = [question.gap_to(bound, value) for bound in question.own_bounds if bound not in limits]
    return Estimate(
        x,
        value,
        Edge(question.score, inwards, attained=all(bound.closed for bound in limits)),
        conditions=open_questions(others, totals.certain),
        limits=tuple(bound.source for bound in limits),
    )


def anywhere_allowed(question: Question) -> Estimate | None:
    """If only the constraints involve the unknown, any allowed value will do. The middle of the range is one."""
    if question.unknown in (question.row + question.penalty).free_symbols:
        return None
    sides = [[bound for bound in question.bounds if bound.inwards == inwards] for inwards in (1, -1)]
    if not all(sides) or len(question.bounds) < len(question.gaps):
        return None
    lower, upper = (_innermost(side, question) for side in sides)
    closed = all(bound.closed for bound in question.bounds)
    choices = [sp.expand_mul((lower + upper) / 2), *((lower, upper) if closed else ())]
    value = next((choice for choice in choices if not question.moves(choice)), None)
    if value is None:
        return None
    # Where the width of the range depends on another unknown, that one must keep it open.
    needs = [] if question.moves(upper - lower) else [above_zero(upper - lower, closed)]
    return Estimate(question.unknown, value, Level(lower, upper), open_questions(needs, question.totals.certain))


def _innermost(bounds: Sequence[Bound], question: Question) -> sp.Expr:
    """The tightest of some bounds on one side. max(max y, -min y) is max |y|."""
    totals, inwards = question.totals, bounds[0].inwards
    ends = list(dict.fromkeys(bound.value for bound in bounds))
    for end in list(ends):
        rivals = (other for other in ends if other != end)
        if any(totals.certain.nonnegative(inwards * (other - end)) for other in rivals):
            ends.remove(end)
    if len(ends) == 2 and inwards == 1:
        for first, second in (ends, ends[::-1]):
            for top in totals.spelt(first).atoms(MaxOver):
                scale, y = first / totals.named(top), top.args[0]
                if totals.spelt(second) == -scale * MinOver(y, ROWS):
                    return scale * totals.symbol(MaxOver(sp.Abs(y), ROWS))
    return ends[0] if len(ends) == 1 else (sp.Max if inwards == 1 else sp.Min)(*ends, evaluate=False)
