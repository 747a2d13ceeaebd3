"""One row's term and its derivatives in computed form: split into cases, stabilised, and right at the kinks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Mask
from whyloss.codegen.stable.derivatives import collected, is_share, whole_numbers_first
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.codegen.stable.values import stable_sum
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import POSITIVE, Domain, Requirement
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.functions import Auxiliary, gammainc
from whyloss.derive.symbolic.knowledge import Knowledge

SIGN = Auxiliary("sign", real=True)  # +1 for the larger of two labels, and -1 for the smaller
_DEEPEST_SPLIT, _LARGEST_TO_EXPAND = 4, 5_000


@dataclass(frozen=True)
class Derivatives:
    """A value, its gradient, and the upper triangle of its Hessian row by row, as far as was asked for."""

    stages: tuple[tuple[sp.Expr, ...], ...]
    sign: sp.Expr | None = None  # the meaning of SIGN


@dataclass(frozen=True)
class Cases:
    """A split on the data, or between two forms of one formula, so that each row computes only its own case."""

    condition: sp.Expr
    if_true: "Cases | Derivatives"
    if_false: "Cases | Derivatives"
    regime: type[p.Regime] | None = None


@lru_cache(maxsize=64)  # a module with a range, and each further target, asks again
def differentiate(
    term: sp.Expr,
    variables: tuple[sp.Symbol, ...],
    knowledge: Knowledge,
    constraints: tuple[Requirement, ...] = (),
    response: sp.Symbol | None = None,
    orders: tuple[int, ...] = (0, 1, 2),
    dropped: sp.Expr = sp.S.Zero,
) -> Cases | Derivatives:
    """Outside the constraints the value is inf, and the derivatives, which do not exist, are NaN.

    `dropped` are the constant terms that would make `term` a whole log-density, as far as they are at hand.
    """
    moving, order = frozenset(variables), max(orders)

    def by_regime(value: sp.Expr, readable: sp.Expr, s: Stabiliser) -> Cases | Derivatives:
        if isinstance(value, p.Regime) and value.is_for_value_only and 0 not in orders:
            return by_regime(value.args[2], readable, s)
        if isinstance(value, p.Regime):
            special, usual = (by_regime(form, readable, s) for form in value.args[1:])
            return Cases(value.args[0], special, usual, type(value))
        return finish(value, readable, s)

    def finish(value: sp.Expr, readable: sp.Expr, s: Stabiliser, sign: sp.Expr | None = None) -> Derivatives:
        stages = _stages(s, s.guarded(value), variables, readable, order)
        stages = [[whole_numbers_first(s, entry) for entry in stage] for stage in stages]
        if constraints:
            inside = satisfied(constraints)
            stages = [
                [p.Where(inside, entry, sp.nan if i else sp.oo) for entry in stage] for i, stage in enumerate(stages)
            ]
        return Derivatives(tuple(map(tuple, stages)), sign)

    def split(expr: sp.Expr, lacking: sp.Expr, known: Knowledge, depth: int) -> Cases | Derivatives:
        expr, s = known.settled(expr), Stabiliser(known, moving)
        conditions = [
            case.cond for node in sp.preorder_traversal(expr) if isinstance(node, sp.Piecewise) for case in node.args
        ]
        condition = next((test for test in conditions if test is not sp.true and not s.moves(test)), None)
        if condition is None and response is not None and _has_power_of_zero(expr, response, s):
            condition = sp.Eq(response, 0)
        if condition is None or depth == _DEEPEST_SPLIT:
            lacking = sp.Add(*(part for part in sp.Add.make_args(lacking) if not part.has(sp.Piecewise)))
            return by_regime(stable_sum(s, expr, lacking), expr, s)
        holds, fails = expr.xreplace({condition: sp.true}), expr.xreplace({condition: sp.false})
        known, otherwise = s.assuming(condition).knowledge, s.assuming(~condition).knowledge
        if isinstance(condition, sp.Eq) and condition.lhs.is_Symbol and condition.rhs.is_number:
            holds = _at(holds, condition.lhs, condition.rhs)
            if condition.rhs == 0 and known.nonnegative(condition.lhs):
                beyond = Domain(sp.S.One, lower_closed=True) if known.integer(condition.lhs) else POSITIVE
                otherwise = known.given(Requirement(condition.lhs, beyond, ""))
        return Cases(
            s.condition(condition),
            split(holds, lacking.xreplace({condition: sp.true}), known, depth + 1),
            split(fails, lacking.xreplace({condition: sp.false}), otherwise, depth + 1),
        )

    labels = list(knowledge.domains[response].values) if response is not None and term.has(response) else []
    if response is None or len(labels) != 2:
        return split(term, dropped, knowledge, 0)
    low, high = (_at(term, response, label) for label in labels)
    s = Stabiliser(knowledge, moving)
    joined = (
        None
        if term.has(sp.Abs, sp.Max, sp.Min) or low.has(sp.Piecewise)
        else _join(stable_sum(s, low), stable_sum(s, high))
    )
    if joined is None:
        return Cases(
            p.Equal(response, labels[1]), split(high, dropped, knowledge, 1), split(low, dropped, knowledge, 1)
        )
    return finish(joined, high, s, (2 * response - sum(labels)) / (labels[1] - labels[0]))


def _has_power_of_zero(expr: sp.Expr, y: sp.Symbol, s: Stabiliser) -> bool:
    """yᵏ is 0 at y = 0 for every k > 0, but its derivative in k is 0·log 0 until that case is split off."""
    powers = [power for power in expr.atoms(sp.Pow) if y in sp.Mul.make_args(power.base) and s.moves(power.exp)]
    powers += [call for call in expr.atoms(gammainc) if y in sp.Mul.make_args(call.args[1])]  # which starts as one
    return bool(powers) and not s.knowledge.positive(y) and not _at(expr, y, sp.S.Zero).has(y)


def _at(expr: sp.Expr, symbol: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """`expr` at a value, unless SymPy finds it infinite or undefined there, which floating point handles better."""
    fixed = expr.xreplace({symbol: value})
    return expr if fixed.has(sp.zoo, sp.nan) else fixed


def _join(low: sp.Expr, high: sp.Expr) -> sp.Expr | None:
    """One formula in SIGN for two that differ only in the signs of some parts."""
    if low == high:
        return high
    if low == -high:
        return SIGN * high
    if low.func != high.func or not low.args:
        return None
    if low.is_Add or low.is_Mul:
        common = [part for part in high.args if part in low.args]
        rests = (side.func(*(part for part in side.args if part not in common)) for side in (low, high))
        inner = _join(*rests) if common else None
        return None if inner is None else high.func(*common, inner)
    parts = [_join(a, b) for a, b in zip(low.args, high.args, strict=True)]
    return None if None in parts else high.func(*parts)


def _stages(
    s: Stabiliser, value: sp.Expr, variables: Sequence[sp.Symbol], readable: sp.Expr, order: int
) -> list[list[sp.Expr]]:
    def settled(expr: sp.Expr) -> sp.Expr:
        squares = {power: power.base ** (power.exp % 2) for power in expr.atoms(sp.Pow) if _is_sign(power)}
        return s.guarded(collected(s, s.value(expr.xreplace(squares))))

    firsts = [derivative(value, x) for x in variables] if order else []
    pairs = combinations_with_replacement(range(len(variables)), 2) if order > 1 else ()
    slopes = list(map(settled, firsts))
    seconds = [
        slopes[i] ** 2 if i == j and is_share(readable, variables[i]) else settled(derivative(firsts[i], variables[j]))
        for i, j in pairs
    ]
    for kink in switches(readable, s.variables):
        slopes = [_least(s, slope, kink, x) for slope, x in zip(slopes, variables, strict=False)]
    return [[value], slopes, seconds][: order + 1]


def _is_sign(power: sp.Pow) -> bool:
    return bool(power.exp.is_Integer) and (power.base == SIGN or isinstance(power.base, sp.sign))


def _least(s: Stabiliser, slope: sp.Expr, kink: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """`slope`, and where `kink` is 0, the subgradient of least magnitude: the median of 0 and the two sides."""
    switch = s.value(kink)
    if tree_size(slope) > _LARGEST_TO_EXPAND:
        return slope  # each kink would triple it; verification still tries the kink itself
    if x not in symbols_of(kink) or len({_one_side(s, slope, switch, side, signs=False) for side in (-1, 0, 1)}) == 3:
        return slope  # no kink in x, or the formula has a case of its own for that point
    left, right = (_one_side(s, slope, switch, side) for side in (-1, 1))
    powers = any(power.base.has(sp.Abs) and not power.exp.is_Integer for power in slope.atoms(sp.Pow))
    by_sign = left + right == 0 and not powers and not slope.has(p.Where)  # sign(0) is 0 already
    if left == right or by_sign or (not powers and _continuous([left, right], switch)):
        return slope
    opposed = left + right == 0 or s.knowledge.nonnegative(-left * right)
    median = 0 if opposed else p.Larger(p.Smaller(left, right), p.Smaller(p.Larger(left, right), 0))
    return p.Where(p.Equal(switch, 0), median, slope)


def _continuous(sides: list[sp.Expr], switch: sp.Expr) -> bool:
    """Whether the two sides agree at the kink, as they do for Huber's loss."""
    for symbol in sorted(symbols_of(switch), key=str):
        rate = derivative(switch, symbol)
        if rate.is_number and rate != 0:
            gap = (sides[0] - sides[1]).xreplace({symbol: symbol - switch / rate})
            signs = {call: call.args[0] / sp.Abs(call.args[0]) for call in gap.atoms(sp.sign)}
            return tree_size(gap) < _LARGEST_TO_EXPAND and sp.expand(gap.xreplace(signs)) == 0
    return False


def _one_side(s: Stabiliser, slope: sp.Expr, switch: sp.Expr, side: int, signs: bool = True) -> sp.Expr:
    """`slope` just to one side of the zero of `switch`, or at it for side 0."""
    mask = Mask(lambda node: node.is_Add or node.is_Mul)

    def direction(gap: sp.Expr) -> int | None:
        """The sign of a gap there, if it is a multiple of the switch."""
        if gap in (switch, -switch):
            return side if gap == switch else -side
        if tree_size(gap) > 4 * tree_size(switch) or symbols_of(gap) != symbols_of(switch):
            return None
        multiple = sp.cancel(mask(gap) / mask(switch))
        return side * int(sp.sign(multiple)) if multiple.is_Number else None

    @cache
    def visit(node: sp.Expr) -> sp.Expr:
        if signs and isinstance(node, sp.sign) and (sign := direction(node.args[0])) is not None:
            return sp.Integer(sign)
        test = node.args[0] if isinstance(node, p.Where) else None
        if isinstance(test, (p.Less, p.LessEqual)):
            gap = test.args[1] - test.args[0]
            if (sign := direction(gap)) is not None:
                holds = sign > 0 or (sign == 0 and isinstance(test, p.LessEqual))
                return visit(node.args[1 if holds else 2])
            there = gap.xreplace({sp.Abs(switch): sp.S.Zero})  # a test such as |r| < δ is settled at r = 0
            if there != gap and s.knowledge.nonzero(there):
                return visit(node.args[1 if s.knowledge.positive(there) else 2])
        return node.func(*map(visit, node.args)) if node.args else node

    return visit(slope)


def has_kinks(term: sp.Expr, variables: frozenset[sp.Symbol], knowledge: Knowledge) -> bool:
    """Whether the gradient jumps anywhere."""
    s = Stabiliser(knowledge, variables)
    for kink in switches(term, variables):
        for x in symbols_of(kink) & variables:
            sides = [_one_side(s, derivative(stable_sum(s, term), x), s.value(kink), side) for side in (-1, 1)]
            if sides[0] != sides[1] and not _continuous(sides, s.value(kink)):
                return True
    return False


def satisfied(needs: Sequence[Requirement]) -> sp.Expr:
    """The run-time test of some requirements. It assumes none of them."""
    plain = Stabiliser(Knowledge({}), frozenset())
    tests: list[sp.Expr] = []
    for need in needs:
        domain, expr = need.domain, need.expr
        value, lower, upper = map(plain.value, (expr, domain.lower, domain.upper))
        bounds = [(p.LessEqual if domain.lower_closed else p.Less)(lower, value)] * (lower != -sp.oo)
        bounds += [(p.LessEqual if domain.upper_closed else p.Less)(value, upper)] * (upper != sp.oo)
        bounds += [p.Equal(sp.floor(value, evaluate=False), value)] * domain.integer
        points = [p.Equal(value, point) for point in (*domain.values, *domain.also)]
        tests += [p.Either(*points)] if domain.values else [p.Either(p.All(*bounds), *points)] if points else bounds
    return p.All(*dict.fromkeys(tests))
