"""Minimise J in one unknown after another. Each step is the least over its whole range, so the end is the least of all.

An estimate that holds no waiting unknown is simply kept. One that does is put into J, which leaves a smaller problem:
the profile. What no rule solves is left, with its equation.
"""

from collections.abc import Callable
from dataclasses import replace
from graphlib import TopologicalSorter

import sympy as sp

from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import MinOver, SumOver
from whyloss.derive.solutions.kinks import quantile, soft_threshold
from whyloss.derive.solutions.least_squares import least_squares
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.question import Question
from whyloss.derive.solutions.ranges import anywhere_allowed, on_an_edge
from whyloss.derive.solutions.results import (
    Estimate,
    LeastSquares,
    Level,
    ProfileEquation,
    Solution,
    Stage,
    Stationary,
    with_formulas,
)
from whyloss.derive.solutions.signs import above_zero, open_questions
from whyloss.derive.solutions.smooth import at_estimate, mean_direction, one_zero, through_reciprocal
from whyloss.derive.solutions.totals import Totals
from whyloss.derive.symbolic.calculus import switches, symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import as_polynomials, factored

RULES: tuple[Callable[[Question], Estimate | None], ...] = (
    anywhere_allowed,
    on_an_edge,
    quantile,
    soft_threshold,
    through_reciprocal,
    mean_direction,
    one_zero,
)
_MOST_SCALARS, _LARGEST_SLOPE, _LARGEST_PROFILE = 8, 160, 120


def solve(problem: Problem) -> Solution:
    """What the rules find, not yet checked."""
    search = _Search(problem.with_positive_multipliers())
    if not any(need.domain.also or need.domain.values for need in problem.constraints):
        while stage := search.next_stage():
            search.accept(stage)
    return search.solution()


class _Search:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.totals = problem, Totals(problem)
        self.found: list[Stage] = []
        self.waiting = [unknown.symbol for unknown in problem.unknowns]
        self.held = set(problem.held)  # an estimate depends on these, and could not be put into J
        self.eliminated: list[Estimate] = []
        self.unused = list(problem.gaps)  # the constraints that no estimate has yet been made to meet

    def needs(self, stage: Stage) -> frozenset[sp.Symbol]:
        """The waiting unknowns that a stage's formulas hold."""
        return self.problem.unknowns_in(*stage.formulas).intersection(self.waiting) - set(stage.unknowns)

    def next_stage(self) -> Stage | None:
        free = [name for name in self.waiting if name not in self.held]
        scalars = [name for name in free if name in self.problem.scalars]
        choices: list[Stage] = []
        for name in scalars if len(scalars) <= _MOST_SCALARS else ():
            if estimate := self._estimate(name):
                if not self.needs(estimate):
                    return estimate
                choices.append(estimate)
        block = None if self.eliminated else least_squares(self.problem, free)
        if block and not _is_shorter_in_scalars(block):
            return block
        return min(choices, key=self._difficulty, default=None)

    def _difficulty(self, stage: Stage) -> tuple[bool, int, int]:
        return not self._can_be_put_in(stage), len(self.needs(stage)), sum(map(tree_size, stage.formulas))

    def _can_be_put_in(self, stage: Stage) -> bool:
        """Whether J, with this estimate in place of its unknown, is again a formula that the rules can read."""
        if not (isinstance(stage, Estimate) and isinstance(stage.argument, Stationary) and stage.unclipped is None):
            return False
        hidden = [self.totals.spelt(name) for name in symbols_of(self.totals.named(stage.value))]
        inside = [*(total for total in hidden if total.args), *(need.expr for need in stage.conditions)]
        return not self.problem.unknowns_in(*inside).intersection(self.waiting) - {stage.unknown}

    def accept(self, stage: Stage) -> None:
        if self.needs(stage) and isinstance(stage, Estimate) and self._can_be_put_in(stage):
            self.eliminated.append(stage)
        else:
            self.held |= self.needs(stage)
        if isinstance(stage, Estimate):
            met = [bound.source for bound in self._question(stage.unknown).own_bounds]
            self.unused = [need for need in self.unused if need not in met]
        self.found.append(stage)
        self.waiting = [name for name in self.waiting if name not in stage.unknowns]
        for estimate in reversed(self.eliminated):
            if not self._is_open(estimate):
                self.eliminated.remove(estimate)

    def _is_open(self, estimate: Estimate) -> bool:
        """Whether an estimate still depends on a waiting unknown, if only through another estimate."""
        later = {other.unknown for other in self.eliminated if other is not estimate}
        return bool(self.needs(estimate) or self.problem.unknowns_in(estimate.value) & later)

    def _question(self, name: sp.Symbol) -> Question:
        row, penalty = self.problem.row, self.problem.scalar_penalty
        for estimate in (one for one in self.eliminated if one.unknown != name):
            change = {estimate.unknown: sp.expand_mul(self.totals.named(estimate.value))}
            row, penalty = row.xreplace(change), penalty.xreplace(change)
        # A constraint that an earlier estimate ignored cannot now be met by moving this unknown alone.
        level = [one for one in self.found if isinstance(one, Estimate) and isinstance(one.argument, Level)]
        settled = {one.unknown: self.totals.named(one.value) for one in level}
        fixed = {unknown for stage in self.found for unknown in stage.unknowns} - settled.keys()
        gaps = [need for need in self.unused if name in need.free_symbols]
        usable = tuple(need for need in gaps if not self.problem.unknowns_in(need.expr) & fixed)
        return Question(name, row, penalty, frozenset(self.waiting), usable, self.totals, tuple(settled.items()))

    def _estimate(self, name: sp.Symbol) -> Estimate | None:
        question = self._question(name)
        if tree_size(question.row_slope) + tree_size(question.penalty_slope) > _LARGEST_SLOPE:
            return None
        if (found := next(filter(None, (rule(question) for rule in RULES)), None)) is None:
            return None
        spelt = with_formulas(found, lambda formula: self.totals.spelt(self.totals.counted(formula)))
        return replace(spelt, eliminated=tuple(one.unknown for one in self.eliminated))

    def solution(self) -> Solution:
        self._attach_remaining_constraints()
        for place, stage in enumerate(self.found):
            if isinstance(stage, Estimate):
                presumed = [need for name, need in self.problem.presumed if name == stage.unknown]
                least = [replace(need, expr=MinOver(need.expr, ROWS)) for need in presumed]
                self.found[place] = replace(stage, conditions=(*least, *stage.conditions))
        places = {name: place for place, stage in enumerate(self.found) for name in stage.unknowns}
        uses = {
            place: sorted(
                {places[name] for name in self.problem.unknowns_in(*stage.formulas) & places.keys()} - {place}
            )
            for place, stage in enumerate(self.found)
        }
        stages = tuple(self.found[place] for place in TopologicalSorter(uses).static_order())
        left = [name for name in self.waiting if name not in self.problem.held]
        scalars = [name for name in left if name in self.problem.scalars] if self.found else []
        profile = tuple(filter(None, map(self._profile_equation, scalars)))
        return Solution(tuple(self.found), stages, tuple(self.waiting), profile if scalars == left else ())

    def _attach_remaining_constraints(self) -> None:
        """A minimum over a larger region is the minimum if it lies in the true one, so what is left is a condition."""
        for need in self.unused:
            involved = self.problem.unknowns_in(need.expr)
            own = [one for one in self.found if isinstance(one, Estimate) and one.unknown in involved]
            if not own or all(isinstance(one.argument, Level) for one in own):
                continue
            # It waits for the estimate that is evaluated last: the first that was put into J, or else the latest.
            last = next((one for one in own if self._holds_later_ones(one)), own[-1])
            for left in open_questions([need], self.totals.certain):
                gap = MinOver(left.expr, ROWS) if self.totals.varies(left.expr) else left.expr
                conditions: tuple[Requirement, ...] = (*last.conditions, above_zero(gap, left.domain.lower_closed))
                self.found[self.found.index(last)] = replace(last, conditions=conditions)

    def _holds_later_ones(self, estimate: Estimate) -> bool:
        later = {name for stage in self.found[self.found.index(estimate) + 1 :] for name in stage.unknowns}
        return bool(self.problem.unknowns_in(estimate.value) & later)

    def _profile_equation(self, name: sp.Symbol) -> ProfileEquation | None:
        """At their estimates the other unknowns have slope 0, so the profile's slope is the partial derivative."""
        problem = self.problem
        estimates = [one for one in self.found if isinstance(one, Estimate) and self.needs(one)]
        moving = frozenset({*self.waiting, *(one.unknown for one in estimates)})
        question = Question(name, problem.row, problem.scalar_penalty, moving, (), self.totals)
        edges = any(self.totals.varies(need.expr) and name in need.free_symbols for need in problem.gaps)
        if edges or tree_size(question.row_slope) > _LARGEST_PROFILE:
            return None
        if switches(problem.row + problem.scalar_penalty, frozenset({name})):
            return None
        score = question.score
        for estimate in estimates:
            if isinstance(estimate.argument, Stationary) and estimate.unclipped is None:
                changed = at_estimate(score, estimate.unknown, self.totals.named(estimate.value))
                changed = as_polynomials(changed, sp.expand_mul)
                score = changed if tree_size(changed) <= 2 * tree_size(score) else score
        return ProfileEquation(name, self.totals.spelt(self._with_cancellations(score)))

    def _with_cancellations(self, score: sp.Expr) -> sp.Expr:
        """The terms without functions often cancel once the estimates that are plain totals are put in."""
        terms, sums = sp.Add.make_args(score), self.totals.spelt(score).atoms(SumOver)
        rational = sp.Add(*(term for term in terms if self.totals.spelt(term).atoms(sp.Function) <= sums))
        plain = {one.unknown: self.totals.named(one.value) for one in self.found if isinstance(one, Estimate)}
        return score - rational if factored(rational.xreplace(plain)) == 0 else score


def _is_shorter_in_scalars(block: LeastSquares) -> bool:
    """One scalar, or a slope and its intercept, need no matrices."""
    scalars = all(column.row is None for column in block.columns)
    return scalars and len(block.columns) <= (2 if block.intercept else 1)
