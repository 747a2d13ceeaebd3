"""The checked solution of a model."""

import weakref
from dataclasses import replace

from whyloss.derive.base.deadline import bounded
from whyloss.derive.solutions.arrays.search import has_arrays, solve_arrays
from whyloss.derive.solutions.checks import check_solution
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.results import Solution
from whyloss.derive.solutions.search import solve
from whyloss.derive.steps.derivation import Derivation

_SOLVED: dict[int, Solution] = {}


def solution_of(derivation: Derivation) -> Solution:
    """It is kept for as long as the derivation lives. Latent variables count as observed."""

    def work() -> Solution:
        if has_arrays(derivation.assumptions):
            return solve_arrays(derivation)
        problem = Problem.of(derivation)
        found = solve(problem)
        sampler = derivation.assumptions.sampler(seed=5)
        return replace(found, checked=check_solution(problem, found, sampler, derivation.lambdas))

    if id(derivation) not in _SOLVED:
        _SOLVED[id(derivation)] = bounded(work, "Solving this model")
        weakref.finalize(derivation, _SOLVED.pop, id(derivation), None)
    return _SOLVED[id(derivation)]
