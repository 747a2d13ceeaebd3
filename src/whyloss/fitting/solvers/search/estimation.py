"""The order of work: choose λ, estimate the main unknowns, then the scales that only multiply their loss."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.penalty_weights import Penalties
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.search.cross_validation import Folding, Path, cross_validate
from whyloss.fitting.solvers.search.solve import optimum, optimum_below
from whyloss.fitting.solvers.search.spikes import refuse_spike


class Estimation(NamedTuple):
    problem: Problem
    solution: Solution
    stated: dict[str, float]  # each λ that the caller gave or cross-validation chose
    paths: dict[str, Path]
    checkpoint: tuple[Problem, Solution]  # a known value of an objective, which shows whether the data changes later


def stages(problem: Problem, free: np.ndarray, cancelled: list[str] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates to find first, and those that cannot move them."""
    structure = problem.structure
    later = cancelled or (structure.factors if structure.in_priors <= set(structure.factors) else [])
    if not later:
        return free, free[:0]
    last = problem.parameters.among(later)
    return free[~last[free]], free[last[free]]


def estimate(problem: Problem, given: np.ndarray, penalties: Penalties, folding: Folding) -> Estimation:
    plan = _Plan(problem, penalties)
    held = problem.parameters.neutral.copy()
    held[plan.first] = given[plan.first]
    stated, paths = dict(penalties.stated), dict[str, Path]()
    if problem.structure.has_matrix_prior:
        try:
            plan.priced(stated | dict.fromkeys(penalties.searched, 1.0), held).penalty(problem.parameters.neutral, 0)
        except ValueError as error:
            raise WhylossError(str(error)) from None
    if penalties.searched:
        stated, paths = cross_validate(
            lambda trial: plan.priced(trial, held), held, plan.first, stated, penalties.searched, folding
        )
    main = plan.priced(stated, held)
    return plan.completed(main, optimum(main, held, plan.first), stated, paths)


def improved(found: Estimation, theta: np.ndarray, penalties: Penalties) -> Estimation | None:
    """The estimate that lies downhill from `theta`, with the same λ. None if it is no better than `found`."""
    plan, (main, earlier) = _Plan(found.problem, penalties), found.checkpoint
    start = earlier.theta.copy()
    start[plan.first] = theta[plan.first]
    solution = optimum_below(main, start, plan.first)
    if not solution.value < earlier.value - 1e-9 * abs(earlier.value):
        return None
    solution = replace(solution, local=True, unbounded=earlier.unbounded)
    return plan.completed(main, solution, found.stated, found.paths)


class _Plan:
    def __init__(self, problem: Problem, penalties: Penalties) -> None:
        self.problem, self.penalties, self.main_chain = problem, penalties, problem.chain
        self.first, self.last = stages(problem, problem.parameters.free, penalties.cancelled)
        if len(self.last) == len(problem.structure.factors) > 0 and problem.chain.elementwise:
            self.main_chain = problem.chain.holding(problem.structure)

    def priced(self, stated: dict[str, float], theta: np.ndarray, holding: bool = True) -> Problem:
        """The problem with its λs, for the first stage if `holding`, and otherwise for all the unknowns."""
        problem = self.problem
        if not (problem.structure.lambdas or len(self.last)):
            return problem
        scalars = {name: theta[problem.parameters.spans[name].start] for name in self.penalties.cancelled}
        lambdas = self.penalties.lambdas(stated, scalars, problem.full_weight)
        return replace(problem, lambdas=lambdas, chain=self.main_chain if holding else problem.chain)

    def completed(
        self, main: Problem, solution: Solution, stated: dict[str, float], paths: dict[str, Path]
    ) -> Estimation:
        if not len(self.last):
            return Estimation(main, solution, stated, paths, (main, solution))
        theta = _scales(main, solution, self.last, self.problem.chain)
        final = self.priced(stated, theta, holding=False)
        refuse_spike(final, theta, self.last)
        whole = replace(solution, theta=theta, value=np.nan, hessian=None)
        return Estimation(final, whole, stated, paths, (main, solution))


def _scales(problem: Problem, solution: Solution, last: np.ndarray, chain: Chain) -> np.ndarray:
    theta, formula = solution.theta.copy(), problem.structure.factor_estimate
    if formula is not None:
        penalty = problem.penalty(theta, 0)[0] if problem.structure.penalized else 0.0
        # The difference would lose digits if the penalty were much the larger part.
        total = (
            solution.value - penalty if abs(penalty) < 0.99 * abs(solution.value) else problem.data_term(theta, 0)[0]
        )
        name, held = problem.structure.factors[0], float(theta[last[0]])
        numbers = {**problem.numbers, name: held, formula[0].name: total / problem.full_weight}
        if total > 0:
            theta[last] = evaluated(formula[1], numbers)
            return theta
    theta[last] = np.nan
    try:
        return optimum(replace(problem, chain=chain), theta, last).theta
    except Failure as failure:
        raise (
            Failure("unbounded", failure.theta, direction=failure.direction) if failure.kind == "stalled" else failure
        ) from None
