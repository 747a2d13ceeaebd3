"""The order of work: choose λ, estimate the main unknowns, then the dispersions, which only multiply their loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyloss.fitting.data.rows import Data
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.penalty import Penalty
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.descent import descend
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
    dispersions = problem.loss.dispersions
    if not (cancelled or (dispersions and problem.loss.in_priors <= set(dispersions))):
        return free, free[:0]
    last = problem.space.among(cancelled or dispersions)
    return free[~last[free]], free[last[free]]


class Estimator:
    """`penalty` gives the priors' terms, from the stated λs and the values of the `cancelled` dispersions.

    Those have cancelled from the J in which λ is stated. `main_chain` takes no derivatives in any dispersion.
    """

    def __init__(
        self,
        problem: Problem,
        main_chain: Chain,
        penalty: Callable[[Mapping[str, float], Mapping[str, float]], Penalty],
        cancelled: list[str],
    ) -> None:
        self.problem, self.penalty, self.cancelled = problem, penalty, cancelled
        self.first, self.last = stages(problem, problem.space.free, cancelled)
        self.main_chain = main_chain if len(self.last) == len(problem.loss.dispersions) else problem.chain

    def estimate(
        self, given: np.ndarray, stated: dict[str, float], searched: list[str], folding: Folding
    ) -> Estimation:
        """`given` has any starting values, and NaN. The λs in `searched` are chosen by cross-validation."""
        held, paths = self.problem.space.neutral.copy(), dict[str, Path]()
        held[self.first] = given[self.first]
        if searched:
            stated, paths = cross_validate(
                lambda trial: self._priced(trial, held, self.main_chain), held, self.first, stated, searched, folding
            )
        main = self._priced(stated, held, self.main_chain)
        return self._completed(main, optimum(main, held, self.first), stated, paths)

    def improved(self, found: Estimation, theta: np.ndarray) -> Estimation | None:
        """The estimate that lies downhill from `theta`, with the same λ. None if it is no better than `found`."""
        main, earlier = found.checkpoint
        start = earlier.theta.copy()
        start[self.first] = theta[self.first]
        solution = optimum_below(main, start, self.first)
        if not solution.value < earlier.value - 1e-9 * abs(earlier.value):
            return None
        solution = replace(solution, local=True, unbounded=earlier.unbounded)
        return self._completed(main, solution, found.stated, found.paths)

    def refitted(self, found: Estimation, data: Data) -> np.ndarray:
        """The estimate on other rows, downhill from `found` and with the same λ."""
        main, earlier = found.checkpoint
        main = replace(main, data=data, full_weight=data.total_weight, expansion=None)
        solution = descend(main, earlier.theta, self.first)
        return self._with_dispersions(main, solution) if len(self.last) else solution.theta

    def _priced(self, stated: dict[str, float], theta: np.ndarray, chain: Chain) -> Problem:
        problem = self.problem
        if not problem.loss.penalized:
            return problem if chain is problem.chain else replace(problem, chain=chain)
        scalars = {name: theta[problem.space.spans[name].start] for name in self.cancelled}
        return replace(problem, penalty=self.penalty(stated, scalars), chain=chain)

    def _completed(
        self, main: Problem, solution: Solution, stated: dict[str, float], paths: dict[str, Path]
    ) -> Estimation:
        if not len(self.last):
            return Estimation(main, solution, stated, paths, (main, solution))
        theta = self._with_dispersions(main, solution)
        final = self._priced(stated, theta, self.problem.chain)
        refuse_spike(final, theta, self.last)
        whole = replace(solution, theta=theta, value=np.nan, hessian=None)
        return Estimation(final, whole, stated, paths, (main, solution))

    def _with_dispersions(self, main: Problem, solution: Solution) -> np.ndarray:
        theta, last, formula = solution.theta.copy(), self.last, main.loss.dispersion
        if formula is not None:
            penalty = main.penalty.at(theta, 0).value
            # The difference would lose digits if the penalty were much the larger part.
            keeps_digits = abs(penalty) < 0.99 * abs(solution.value)
            total = solution.value - penalty if keeps_digits else main.data_term(theta, 0).value
            if total > 0:
                numbers = {**main.numbers, main.loss.dispersions[0]: float(theta[last[0]])}
                theta[last] = formula(numbers, total / main.full_weight)
                return theta
        theta[last] = np.nan
        try:
            return optimum(replace(main, chain=self.problem.chain), theta, last).theta
        except Failure as failure:
            if failure.kind == "stalled":
                raise Failure("unbounded", failure.theta, direction=failure.direction) from None
            raise
