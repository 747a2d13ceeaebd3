"""Choose a solver from the problem's structure, and feed it starting values until an optimum is found."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from .hinges import is_kinked
from .least_squares import least_squares
from .newton import newton
from .outcomes import Failure, Solution
from .piecewise import piecewise
from .problem import ROUGH, Problem
from .quadratic_model import cholesky
from .starts import Starts

_MOST_STARTS = 24
_FACTORISED = 2_000_000  # rows × unknowns²; beyond it QR is kept for ill-conditioned data, being several times slower
_EPSILON = float(np.finfo(float).eps)


def descend(
    problem: Problem, theta: np.ndarray, free: np.ndarray, hessian: np.ndarray | None = None, identify: bool = True
) -> Solution:
    """The optimum over the coordinates `free` that lies downhill from `theta`."""
    structure, parameters = problem.structure, problem.parameters
    if not len(free):
        return Solution(theta, problem.value(theta), "no search")
    cornered = bool(structure.cornered) and parameters.among(structure.cornered)[free].any()
    if cornered and structure.switches and (structure.piecewise_linear or is_kinked(problem, theta)):
        return piecewise(problem, theta, free)
    squares = _is_least_squares(problem, free)
    if squares and problem.data.count * len(free) ** 2 <= _FACTORISED:
        return least_squares(problem, theta, free)
    try:
        solution = newton(problem, theta, free, hessian, identify)
    except Failure as failure:
        if cornered and failure.kind in ("stalled", "flat"):
            return piecewise(problem, failure.theta, free)
        if not squares:
            raise
    else:
        if not squares or cholesky(solution.hessian)[1] > 1e-7:  # type: ignore[arg-type]
            return solution
    return least_squares(problem, theta, free)


def _is_least_squares(problem: Problem, free: np.ndarray) -> bool:
    structure, parameters = problem.structure, problem.parameters
    if not (structure.quadratic and problem.only_weights(free)):
        return False
    if np.count_nonzero(np.isfinite(parameters.kinks.take(free, 1))):
        return False
    priors = (term for term in structure.derivation.penalties if term.factor.variable.name not in structure.scalars)
    shaped = structure.penalty_bends and any(priors)
    return not (shaped or np.isfinite(parameters.ends[:, free]).any())


def optimum(problem: Problem, given: np.ndarray, free: np.ndarray, identify: bool = True) -> Solution:
    """The best optimum found. `given` has the values of the held coordinates, any starting values, and NaN."""
    if not len(free):
        return descend(problem, given, free)
    if problem.sample_size and not (problem.structure.quadratic and problem.only_weights(free)):
        try:
            return _from_sample(problem, given, free, identify)
        except Failure:
            pass  # a sample may be separated or collinear when the whole is not
    starts, contest = Starts(problem, given, free), _Contest(problem, free, identify)
    if not starts.open[free].all():
        contest.run(starts.from_given(), least=_MOST_STARTS)
        if contest.best is None and not all(failure.kind == "infeasible" for failure in contest.failures):
            starts = Starts(problem, np.where(np.isin(np.arange(len(given)), free), np.nan, given), free)
    if contest.best is None and (closed := starts.closed_form()) is not None:
        contest.run([closed], least=1)
        if contest.best is not None and np.allclose(contest.best.theta, closed, 1e-9, 0):
            return replace(contest.best, theta=closed, method="the closed form")
    if contest.best is None and starts.open.any():
        contest.run(starts.automatic(), contest.fewest_starts)
    return contest.result()


def _from_sample(problem: Problem, given: np.ndarray, free: np.ndarray, identify: bool) -> Solution:
    sample = problem.on_sample(problem.sample_size)
    rough = optimum(sample, given, free)
    hessian = rough.hessian
    # The sample's own last Hessian may be from a still smaller sample, and a new one is cheap.
    cheap = hessian is not None and 12 * sample.data.count < problem.data.count
    if cheap and (model := sample.local_model(rough.theta, 2, single=False)) is not None:
        hessian = model[2][np.ix_(free, free)]
    return replace(descend(problem, rough.theta, free, hessian, identify), starts=rough.starts)


class _Contest:
    def __init__(self, problem: Problem, free: np.ndarray, identify: bool) -> None:
        self.problem, self.free, self.identify = problem, free, identify
        self.best: Solution | None = None
        self.failures: list[Failure] = []
        self.tried = 0

    @property
    def fewest_starts(self) -> int:
        """One where the objective can be expected to have one minimum."""
        structure, weights = self.problem.structure, self.problem.only_weights(self.free)
        if not weights and self.problem.parameters.among(structure.factors)[self.free].all():
            return 1
        plain_priors = not structure.penalized or (weights and not structure.penalty_bends)
        scalars = self.free[self.free >= self.problem.parameters.size - len(structure.scalars)]
        if structure.rows and not weights and np.isinf(self.problem.parameters.ends[:, scalars]).all(axis=0).any():
            return 8  # a shape of either sign, such as a skewness, often has an optimum on each side
        if structure.convex and not structure.nonlinear:
            return 1 if plain_priors else 3  # the third is the first with slopes
        predictors = sum(slot.kind == "linear" for slot in structure.slots)
        return 8 if structure.nonlinear or not predictors else 2 if predictors == 1 else 2 + 3 * len(structure.curves)

    def run(self, starts: Iterable[np.ndarray], least: int) -> None:
        """Go on until `least` starts have been tried, and the best optimum has been reached twice."""
        hits = 0
        for tried, theta in enumerate(islice(starts, _MOST_STARTS), 1):
            self.tried += 1
            try:
                # Most later starts lead to the same optimum, and a rough search shows that.
                quick = self.best is not None and not self.problem.structure.nonlinear and not self.problem.precision
                solution = descend(
                    replace(self.problem, precision=ROUGH) if quick else self.problem,
                    theta,
                    self.free,
                    identify=self.identify,
                )
                if quick and self.best is not None and solution.value < self.best.value - 1e-9 * abs(solution.value):
                    solution = descend(self.problem, solution.theta, self.free, identify=self.identify)
                elif (
                    quick
                    and self.best is not None
                    and solution.value < self.best.value + ROUGH**2 * abs(solution.value)
                ):
                    solution = self.best
                refuse_exact_fit(self.problem, solution.theta, self.free)
            except Failure as failure:
                self.failures.append(self.clarified(failure))
                conclusive = sum(known.kind not in ("infeasible", "stalled") for known in self.failures)
                if self.best is None and conclusive >= least * (1 if least == 1 else 2):
                    return
            else:
                gain = math.inf if self.best is None else self.best.value - solution.value
                tie = max(1e-9, 10 * self.problem.tolerance**2) * abs(solution.value)
                self.best, hits = (solution, 1) if gain > tie else (self.best, hits + (gain >= -tie))
            if tried >= least and hits >= min(least, 2):
                return

    def clarified(self, failure: Failure) -> Failure:
        """Near an exact fit the search may break down in any way before the scale has shrunk to nothing."""
        try:
            if failure.kind in ("flat", "stalled"):
                refuse_exact_fit(self.problem, failure.theta, self.free)
        except Failure as unbounded:
            return unbounded
        return failure

    def result(self) -> Solution:
        if self.best is None:
            order = ("unbounded", "edge", "runaway", "flat", "stalled", "infeasible")
            raise min(self.failures, key=lambda failure: (failure.value, order.index(failure.kind)))
        # A mixture's likelihood is always unbounded somewhere, and its best regular maximum is the accepted estimate.
        level = self.best.value - 1e-6 * abs(self.best.value)
        for failure in self.failures if not self.problem.structure.nonlinear else ():
            if failure.kind in ("runaway", "flat") and failure.value < level:
                raise failure
        return replace(self.best, starts=self.tried) if self.tried > 1 else self.best


def refuse_exact_fit(problem: Problem, theta: np.ndarray, free: np.ndarray) -> None:
    """A scale that has shrunk to the rounding error of the residuals would shrink to 0 in exact arithmetic."""
    structure, parameters = problem.structure, problem.parameters
    if problem.only_weights(free) or structure.assumptions.response_domain.discrete or structure.edges:
        return
    sizes = np.abs(theta[free[free >= parameters.size - len(structure.scalars)]]).tolist()
    if all(1e-5 < size < 1e5 for size in sizes) and np.abs(problem.glance.y).max() < 1e8:
        return
    unbounded = np.isinf(parameters.ends).all(axis=0)
    scales = free[~unbounded[free] & (free >= parameters.size - len(structure.scalars))]
    if not len(scales):
        return
    block, chain = problem.glance.whole, problem.chain
    before, after = (
        chain.row_terms(0, block.y, chain.slots(point, block), block)[0]
        for point in (theta, theta * (1 + 8 * _EPSILON * unbounded))
    )
    change = np.abs(after - before)
    if not (change.sum() < 0.5 * np.size(change) and change.max() < 5):
        direction = np.zeros_like(theta)
        direction[scales] = np.log(np.abs(theta[scales]) + 1e-300)
        raise Failure("unbounded", theta, -np.inf, direction)
