"""Solve a model with arrays: one group of unknowns after another, each by its typical entry."""

from dataclasses import replace

import sympy as sp

from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT
from whyloss.derive.model.assumptions import Assumptions, Unknown
from whyloss.derive.solutions.arrays.checks import check_arrays
from whyloss.derive.solutions.arrays.entries import EntryProblem, scope_of
from whyloss.derive.solutions.arrays.readings import OpenedTerm
from whyloss.derive.solutions.arrays.rules import alternating, scatter, shares
from whyloss.derive.solutions.checks import check_solution
from whyloss.derive.solutions.results import ALL_ROWS, Estimate, LeastSquares, Scope, Solution, Stage, Stationary
from whyloss.derive.solutions.search import solve
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import symbols_of


def has_arrays(assumptions: Assumptions) -> bool:
    """Whether a row has elements, or picks from an unknown by a label."""
    elements = any(one.plates[1:] for one in assumptions.observations)
    return elements or any(
        slot.map.operand.labels or unknown.simplex
        for factor in assumptions.observed
        for slot in factor.slots
        for unknown in assumptions.unknowns
        if unknown.symbol in slot.map.unknowns
    )


def solve_arrays(derivation: Derivation) -> Solution:
    """The checked solution."""
    search = _Search(derivation)
    while search.advance(closed_only=True):
        pass
    while search.advance(closed_only=False):
        pass
    solution = search.solution()
    if solution.found:
        solution = replace(solution, checked=check_arrays(derivation, solution) and search.checked)
    updates = alternating(derivation) if solution.unsolved else []
    for problem, block in updates:
        alone = Solution((block,), (block,))
        passed = check_solution(problem, alone, derivation.assumptions.sampler(seed=5), derivation.lambdas)
        solution = replace(solution, checked=passed and (solution.checked or not solution.found))
    return replace(solution, alternating=tuple(block for _, block in updates))


class _Search:
    def __init__(self, derivation: Derivation) -> None:
        self.assumptions = assumptions = derivation.assumptions
        self.definitions = {lam: value.xreplace({ROW_COUNT: ALL_ROWS}) for lam, value in derivation.lambdas.items()}
        renamed = (
            replace(term, coefficient=term.coefficient.xreplace({ROW_COUNT: ALL_ROWS})) for term in derivation.terms
        )
        self.terms = [OpenedTerm(term, assumptions) for term in renamed]
        self.scopes = {unknown: scope_of(unknown, self.terms) for unknown in assumptions.unknowns}
        self.waiting = list(assumptions.unknowns)
        self.held: set[sp.Symbol] = set()  # an estimate depends on these
        self.parts: list[Solution] = []
        self.checked = True

    def needs(self, stage: Stage) -> frozenset[sp.Symbol]:
        """The other unknowns that a stage's formulas hold."""
        whole = sp.Tuple(*stage.formulas)
        return frozenset(name for term in self.terms for name in term.unknowns_in(whole)) - set(stage.unknowns)

    def advance(self, closed_only: bool) -> bool:
        """Solve one more group, in order of appearance. With `closed_only`, it must need no unsolved unknown."""
        tried = set[Scope]()
        for unknown in [one for one in self.waiting if one.symbol not in self.held]:
            scope, unsolved = self.scopes[unknown], {one.symbol for one in self.waiting}
            if unknown.covariance or unknown.simplex:
                part = self._whole(unknown, scope)
            elif scope is not None and scope not in tried:
                tried.add(scope)
                part = self._by_entry(scope)
            else:
                continue
            if closed_only:
                part = self._closed(part, unsolved)
            if part.found and all(map(self._is_computable, part.found)):
                solved = {name for stage in part.found for name in stage.unknowns}
                self.held |= set().union(*map(self.needs, part.found)) & (unsolved - solved)
                self.waiting = [one for one in self.waiting if one.symbol not in solved]
                self.parts.append(part)
                return True
        return False

    def solution(self) -> Solution:
        unsolved = tuple(unknown.symbol for unknown in self.waiting)
        profile = tuple(equation for part in self.parts for equation in part.profile if equation.unknown in unsolved)
        return Solution(
            found=tuple(stage for part in self.parts for stage in part.found),
            stages=tuple(stage for part in self.parts for stage in part.stages),
            unsolved=unsolved,
            profile=profile if len(profile) == len(unsolved) else (),
        )

    def _entry(self, scope: Scope, own: list[Unknown]) -> EntryProblem:
        return EntryProblem(self.terms, scope, own, {unknown.symbol for unknown in self.waiting})

    def _whole(self, unknown: Unknown, scope: Scope | None) -> Solution:
        stage: Stage | None = None
        if unknown.covariance:
            stage = scatter(unknown, self.terms)
        elif scope is not None:
            stage = shares(unknown, self._entry(scope, [unknown]))
        return Solution((stage,), (stage,)) if stage else Solution()

    def _by_entry(self, scope: Scope) -> Solution:
        free = (one for one in self.waiting if one.symbol not in self.held and not one.simplex)
        entry = self._entry(scope, [one for one in free if self.scopes[one] == scope])
        if scope.metric is not None and not entry.is_linear_in_each_element_alike():
            return Solution()
        problem = entry.problem
        part = solve(problem)
        if scope.metric is not None and (
            part.unsolved and set(part.unsolved) - problem.held or not all(map(_is_unbounded, part.found))
        ):
            return Solution()
        definitions = {lam: value.xreplace({ALL_ROWS: 7}) for lam, value in self.definitions.items()} | {
            ALL_ROWS: sp.Integer(7)
        }
        if part.found and not check_solution(problem, part, entry.sampler(), definitions):
            self.checked = False
        scoped = {stage: replace(stage, scope=scope) for stage in part.found}
        return Solution(
            found=tuple(scoped.values()),
            stages=tuple(scoped[stage] for stage in part.stages),
            profile=tuple(replace(equation, scope=scope) for equation in part.profile),
        )

    def _closed(self, part: Solution, unsolved: set[sp.Symbol]) -> Solution:
        """The stages that need no unknown but those solved before them."""
        kept, left = [], set(unsolved)
        for stage in part.stages:
            if not self.needs(stage) & left:
                kept.append(stage)
                left -= set(stage.unknowns)
        return Solution(tuple(stage for stage in part.found if stage in kept), tuple(kept))

    def _is_computable(self, stage: Stage) -> bool:
        """Its formulas must hold no summary of a vector, and a design must be the same for each element."""
        summaries = {
            slot.symbol
            for term in self.terms
            for slot in (*term.slots, *term.term.factor.given)
            if slot.symbol not in term.readings
        }
        if isinstance(stage, LeastSquares):
            by_element = {one.symbol for one in self.assumptions.observations if one.plates != (OVER_ROWS,)}
            factors = symbols_of(sp.Tuple(*(column.factor for column in stage.columns)))
            if factors & (by_element | self.assumptions.variables) or (stage.scope and stage.scope.summed):
                return False
        return not symbols_of(sp.Tuple(*stage.formulas)) & summaries


def _is_unbounded(stage: Stage) -> bool:
    return not isinstance(stage, Estimate) or (isinstance(stage.argument, Stationary) and not stage.limits)
