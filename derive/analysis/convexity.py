"""Whether a term is convex in the unknowns: proved by rules of composition or by its curvature, or refuted."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import Any, Literal

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.predictors import Map
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values
from whyloss.derive.symbolic.tidying import tidied

Verdict = Literal["convex", "not convex", "unknown"]
_LOG_CONCAVE_CDFS = (fn.sigmoid, fn.Phi)
_LARGEST_CURVATURE = 150
_WITNESS_DRAWS = 12
_OFFSETS = [math.sinh(step / 3 + 0.03) for step in range(-12, 13)]  # close together near 0, and out to 27


def convexity(term: Term, assumptions: Assumptions, *slots: Slot) -> Verdict:
    """Whether a term is convex in all its unknowns together, or else in the values of `slots` with the rest held."""
    variables = frozenset(slot.symbol for slot in slots) or term.factor.variables
    curved = {one.symbol: one.map for one in term.factor.slots if not slots and not one.map.affine}
    rules = _Rules(variables, curved, assumptions.knowledge)
    ends = (part for need in term.factor.constraints for part in (need.expr, need.domain.lower, need.domain.upper))
    with suppress(ArgumentIndexError):  # a derivative that SymPy does not know
        if all(map(rules.affine, ends)) and rules.convex(term.body):
            return "convex"
    # A chord in the value of a curved map is no chord in its unknown.
    return "not convex" if not curved and _has_chord_below(term.body, variables, assumptions) else "unknown"


def constant_curvature(term: Term, slot: Slot, knowledge: Knowledge) -> sp.Expr | None:
    """The second derivative of a term's body in a slot, if the body is a parabola in it that opens upwards."""
    if switches(term.body, term.factor.variables):
        return None
    curvature = derivative(derivative(term.body, slot.symbol), slot.symbol)
    return curvature if slot.symbol not in symbols_of(curvature) and knowledge.positive(curvature) else None


@dataclass(frozen=True)
class _Rules:
    variables: frozenset[sp.Symbol]
    curved: Mapping[sp.Symbol, Map]  # the variables that are not affine in the unknowns
    knowledge: Knowledge
    in_a_slope: bool = False  # stops a proof from going on to the slope of a slope, without end

    def moving(self, expr: sp.Basic) -> frozenset[sp.Symbol]:
        return symbols_of(expr) & self.variables

    def affine(self, expr: sp.Expr) -> bool:
        moving = self.moving(expr)
        if moving & self.curved.keys() or switches(expr, self.variables):
            return False
        return not any(self.moving(derivative(expr, x)) for x in moving)

    def convex(self, expr: sp.Expr, sign: int = 1) -> bool:
        """Whether sign·expr is convex."""
        return self.affine(expr) or self._composed(expr, sign) or self._curves_up(sign * expr)

    def _composed(self, expr: sp.Expr, sign: int) -> bool:
        if expr.is_Add:
            return all(self.convex(term, sign) for term in expr.args)
        if expr.is_Mul:
            moving = [factor for factor in expr.args if self.moving(factor)]
            constant = sp.Mul(*(factor for factor in expr.args if factor not in moving))
            sides = [side for side in (1, -1) if len(moving) == 1 and self.knowledge.nonnegative(side * constant)]
            return any(self.convex(moving[0], side * sign) for side in sides)
        if isinstance(expr, sp.Piecewise):
            return all(not self.moving(test) and self.convex(value, sign) for value, test in expr.args)
        if isinstance(expr, sp.log):
            return self._log_convex(expr.args[0]) if sign > 0 else self._log_concave(expr.args[0])
        if isinstance(expr, (sp.Max, sp.Min)):
            return (sign > 0) == isinstance(expr, sp.Max) and all(self.convex(part, sign) for part in expr.args)
        if sign < 0:
            return False
        if isinstance(expr, (sp.Abs, sp.loggamma)):
            inner = expr.args[0]
            return self.affine(inner) and (isinstance(expr, sp.Abs) or self.knowledge.positive(inner))
        if expr.is_Pow and not self.moving(expr.exp) and self.knowledge.nonnegative(expr.exp - 1):
            rising = self.knowledge.nonnegative(expr.base) and self.convex(expr.base)
            if rising or (expr.exp.is_even and self.affine(expr.base)):
                return True
        if isinstance(expr, fn.softplus):
            return self.convex(expr.args[0])
        return (expr in self.curved and self.curved[expr].convex) or self._log_convex(expr)

    def _log_convex(self, expr: sp.Expr) -> bool:
        """Sums, products and positive powers of log-convex functions are log-convex."""
        if not self.moving(expr):
            return self.knowledge.nonnegative(expr)
        if expr.is_Add or expr.is_Mul:
            return all(map(self._log_convex, expr.args))
        if expr.is_Pow:
            return not self.moving(expr.exp) and self.knowledge.positive(expr.exp) and self._log_convex(expr.base)
        if isinstance(expr, (sp.cosh, sp.gamma)):
            return self.affine(expr.args[0]) and (expr.func is sp.cosh or self.knowledge.positive(expr.args[0]))
        return isinstance(expr, sp.exp) and self.convex(expr.args[0])

    def _log_concave(self, expr: sp.Expr) -> bool:
        """A log-concave density gives log-concave tails, and log-concave masses of intervals (Prékopa)."""
        if isinstance(expr, sp.exp):
            return self.convex(expr.args[0], -1)
        if expr.is_Mul and all(self.knowledge.positive(factor) for factor in expr.args):
            return all(map(self._log_concave, expr.args))
        if expr.is_Pow and not self.moving(expr.exp):
            falling = self.knowledge.positive(-expr.exp) and self._log_convex(expr.base)
            return falling or (
                self.knowledge.positive(expr.exp)
                and self.knowledge.positive(expr.base)
                and self._log_concave(expr.base)
            )
        calls = [call for call in expr.atoms(*_LOG_CONCAVE_CDFS) if self.affine(call.args[0])]
        if any(expr in (a, 1 - a) or (expr == a - b and a.func is b.func) for a in calls for b in calls):
            return True
        if self.convex(expr, -1):
            return True
        if len(moving := self.moving(expr)) != 1 or switches(expr, self.variables) or moving & self.curved.keys():
            return False
        if self.in_a_slope:
            return False
        (x,) = moving
        for sign in (1, -1):
            slope = sign * derivative(expr, x)
            simpler = not slope.is_Add and not slope.has(expr) and self.knowledge.positive(slope) and slope.is_positive
            if simpler and expr.xreplace({x: -sign * sp.oo}) == 0:
                return replace(self, in_a_slope=True)._log_concave(slope)
        return False

    def _curves_up(self, expr: sp.Expr) -> bool:
        """In one variable: no pole, no negative curvature, and a slope that never falls at a kink."""
        moving = self.moving(expr)
        if len(moving) != 1 or moving & self.curved.keys() or expr.has(sp.sign, sp.tan, sp.floor, sp.Max, sp.Min):
            return False
        (x,) = moving
        bases = [power.base for power in expr.atoms(sp.Pow) if not self.knowledge.nonnegative(power.exp - 1)]
        inner = [*bases, *(call.args[0] for call in expr.atoms(sp.log, sp.loggamma, sp.gamma))]
        if any(self.moving(part) and not self._clear_of_zero(part) for part in inner):
            return False
        curvature = derivative(derivative(expr, x), x)
        if tree_size(curvature) > _LARGEST_CURVATURE or curvature.has(sp.Derivative):
            return False
        nonnegative = self.knowledge.nonnegative
        if not (nonnegative(curvature) or nonnegative(tidied(curvature, nonnegative))):
            return False
        kinks = [node for node in expr.atoms(sp.Abs, sp.Rel) if self.moving(node)]
        return all(self._rises_at(expr, kink, x) for kink in kinks)

    def _clear_of_zero(self, expr: sp.Expr) -> bool:
        """Inside the domain, that is; an affine formula that is never negative is 0 on its edge at most."""
        return self.knowledge.positive(expr) or (self.affine(expr) and self.knowledge.nonnegative(expr))

    def _rises_at(self, expr: sp.Expr, kink: sp.Basic, x: sp.Symbol) -> bool:
        if isinstance(kink, sp.Abs):
            switch, sides = kink.args[0], (kink.args[0], -kink.args[0])
        elif isinstance(kink, (sp.Eq, sp.Ne)):
            return False
        else:
            switch, sides = kink.gts - kink.lts, (sp.true, sp.false)
        folds = [call for call in switch.atoms(sp.Abs) if self.moving(call)]
        for sign in (1, -1) if folds else (1,):
            line = switch.xreplace({call: sign * call.args[0] for call in folds})
            slope = derivative(line, x)
            if len(folds) > 1 or not (self.affine(line) and self.knowledge.nonzero(slope)):
                return False
            root = {x: sp.expand(-line.xreplace({x: 0}) / slope)}
            above, below = (expr.xreplace({kink: side}) for side in sides)
            step, jump = (
                sp.expand(self.knowledge.settled(sp.expand(gap.xreplace(root))))
                for gap in (above - below, derivative(above, x) - derivative(below, x))
            )
            if step != 0 or not self.knowledge.nonnegative(jump * slope):
                return False
        return True


def _has_chord_below(body: sp.Expr, variables: frozenset[sp.Symbol], assumptions: Assumptions) -> bool:
    if any(not total.discrete for total in body.atoms(Accumulated)):
        return False  # each height would take a quadrature
    sampler = assumptions.sampler(seed=2)

    @cache
    def height(point: tuple[tuple[sp.Symbol, float], ...]) -> Any:
        return Point(dict(point))(body)

    with mp.workdps(25):
        for _ in range(_WITNESS_DRAWS):
            for share, *points in _chords(sampler, variables):
                with suppress(Undefined):
                    first, inner, last = (height(tuple(point.items())) for point in points)
                    if inner > first + share * (last - first) + 1e-9 * (1 + abs(first) + abs(last)):
                        return True
    return False


def _chords(sampler: Sampler, variables: frozenset[sp.Symbol]) -> Iterator[tuple[Any, Values, Values, Values]]:
    """Three points on a line, after the share of the way at which the second lies. They have the same data."""
    start = sampler.draw()
    others = [start | {x: value for x, value in sampler.draw().items() if x in variables} for _ in range(3)]
    others += [start | {x: reach * start[x] for x in variables} for reach in (4, 30, 300)]
    for a, b in combinations([start, *filter(sampler.allows, others)], 2):
        yield 0.5, a, start | {x: (mp.mpf(a[x]) + b[x]) / 2 for x in variables}, b
    if len(variables) == 1:  # short chords also find a shallow hollow
        (x,) = variables
        line = list(filter(sampler.allows, (start | {x: start[x] + offset} for offset in _OFFSETS)))
        for a, inner, b in zip(line, line[1:], line[2:], strict=False):
            yield (mp.mpf(inner[x]) - a[x]) / (mp.mpf(b[x]) - a[x]), a, inner, b
