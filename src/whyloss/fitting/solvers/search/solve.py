"""Feed the solvers starting values until an optimum is found."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.array_chain import ArrayChain
from whyloss.fitting.objective.hessians import part
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.descent import descend
from whyloss.fitting.solvers.outcomes import CLOSED_FORM, Failure, Solution
from whyloss.fitting.solvers.search.confirmation import confirmed
from whyloss.fitting.solvers.search.contest import MOST_STARTS, Contest
from whyloss.fitting.solvers.search.indexed_starts import indexed_starts
from whyloss.fitting.solvers.search.spikes import clarified
from whyloss.fitting.solvers.search.starts import Starts


def optimum(problem: Problem, given: np.ndarray, free: np.ndarray, identify: bool = True) -> Solution:
    """The best optimum found. `given` has the values of the held coordinates, any starting values, and NaN."""
    if not len(free):
        return descend(problem, given, free)
    if problem.sample_size and not (problem.loss.quadratic and problem.space.only_weights(free)):
        try:
            return _from_sample(problem, given, free, identify)
        except Failure:
            pass  # a sample may be separated or collinear when the whole is not
    if isinstance(problem.chain, ArrayChain):
        return _array_optimum(problem, problem.chain, given, free, identify)
    contest = Contest(problem, free, identify)
    if problem.loss.indexed:
        contest.run(indexed_starts(problem, given, free), contest.fewest_starts)
        return contest.result()
    starts = Starts(problem, given, free)
    if not starts.open[free].all():
        contest.run(starts.from_given(), least=MOST_STARTS)
        if contest.best is None and not all(failure.kind == "infeasible" for failure in contest.failures):
            starts = Starts(problem, np.where(np.isin(np.arange(len(given)), free), np.nan, given), free)
    if contest.best is None and (closed := starts.closed_form()) is not None:
        contest.run([closed], least=1)
        if contest.best is not None and np.allclose(contest.best.theta, closed, 1e-9, 0):
            return replace(contest.best, theta=closed, method=CLOSED_FORM, local=False)
    if contest.best is None and starts.open.any():
        contest.run(starts.automatic(), contest.fewest_starts)
    return contest.result()


def _array_optimum(
    problem: Problem, chain: ArrayChain, given: np.ndarray, free: np.ndarray, identify: bool
) -> Solution:
    """The module's closed form was verified, and confirming it here would take the whole Hessian."""
    space = problem.space
    solves_all = hasattr(chain.module, "solve") and len(free) == len(space.free) and problem.share == 1
    if solves_all and isinstance(problem.data, Rows) and not space.holds_zeros:
        return Solution(chain.solved(problem.data, problem.lambdas), np.nan, CLOSED_FORM)
    solution = descend(problem, np.where(np.isnan(given), space.neutral, given), free, identify=identify)
    return replace(solution, local=not problem.loss.convex)


def _from_sample(problem: Problem, given: np.ndarray, free: np.ndarray, identify: bool) -> Solution:
    sample = problem.on_sample(problem.sample_size)
    rough = optimum(sample, given, free)
    hessian = rough.hessian
    # The sample's own last Hessian may be from a still smaller sample, and a new one is cheap.
    cheap = hessian is not None and 12 * sample.data.count < problem.data.count
    if cheap and np.isfinite((model := sample.derivatives(rough.theta, 2)).value):
        hessian = part(model.hessian, free)
    solution = descend(problem, rough.theta, free, hessian, identify)
    return replace(confirmed(problem, solution, free, identify), local=rough.local, unbounded=rough.unbounded)


def optimum_below(problem: Problem, theta: np.ndarray, free: np.ndarray) -> Solution:
    """The confirmed optimum that lies downhill from `theta`."""
    try:
        return confirmed(problem, descend(problem, theta, free), free, identify=True)
    except Failure as failure:
        raise clarified(problem, failure, free) from None
