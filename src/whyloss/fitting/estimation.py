"""The order of work: choose λ, estimate the main unknowns, then the scales that only multiply their loss."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..derive.errors import WhylossError
from .chain import Chain
from .cross_validation import Folding, Path, cross_validate
from .formulas import evaluated
from .outcomes import Failure, Solution
from .penalty_weights import Penalties
from .problem import Problem
from .solve import optimum
from .spikes import refuse_spike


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
    parameters = problem.parameters
    first, last = stages(problem, parameters.free, penalties.cancelled)
    held = parameters.neutral.copy()
    held[first] = given[first]

    structure, chain = problem.structure, problem.chain
    if len(last) == len(structure.factors) > 0 and chain.elementwise:
        chain = chain.holding(structure)

    def priced(stated: dict[str, float], theta: np.ndarray, holding: bool = True) -> Problem:
        if not (structure.lambdas or len(last)):
            return problem
        scalars = {name: theta[parameters.spans[name].start] for name in penalties.cancelled}
        lambdas = penalties.lambdas(stated, scalars, problem.full_weight)
        return replace(problem, lambdas=lambdas, chain=chain if holding else problem.chain)

    stated, paths = dict(penalties.stated), dict[str, Path]()
    if problem.structure.has_matrix_prior:
        try:
            priced(stated | dict.fromkeys(penalties.searched, 1.0), held).penalty(parameters.neutral, 0)
        except ValueError as error:
            raise WhylossError(str(error)) from None
    if penalties.searched:
        stated, paths = cross_validate(
            lambda trial: priced(trial, held), held, first, stated, penalties.searched, folding
        )
    main = priced(stated, held)
    solution = optimum(main, held, first)
    if not len(last):
        return Estimation(main, solution, stated, paths, (main, solution))
    theta = _scales(main, solution, last, problem.chain)
    final = priced(stated, theta, holding=False)
    refuse_spike(final, theta, last)
    return Estimation(
        final, replace(solution, theta=theta, value=np.nan, hessian=None), stated, paths, (main, solution)
    )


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
