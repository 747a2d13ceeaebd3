"""Choose a solver from the problem's structure, and feed it starting values until an optimum is found."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from .confirmation import confirmed
from .hinges import is_kinked
from .least_squares import least_squares
from .newton import newton
from .outcomes import Failure, Solution
from .piecewise import piecewise
from .problem import ROUGH, Problem
from .quadratic_model import cholesky
from .spikes import clarified, refuse_spike
from .starts import Starts

_MOST_STARTS = 24
_MOST_LEGS = 6
_FACTORISED = 2_000_000  # rows × unknowns²; beyond it QR is kept for ill-conditioned data, being several times slower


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
            return replace(contest.best, theta=closed, method="the closed form", local=False)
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
    solution = descend(problem, rough.theta, free, hessian, identify)
    return replace(_settled(problem, solution, free, identify), local=rough.local, unbounded=rough.unbounded)


def optimum_below(problem: Problem, theta: np.ndarray, free: np.ndarray) -> Solution:
    """The confirmed optimum that lies downhill from `theta`."""
    try:
        return _settled(problem, descend(problem, theta, free), free, identify=True)
    except Failure as failure:
        raise clarified(problem, failure, free) from None


def _settled(problem: Problem, solution: Solution, free: np.ndarray, identify: bool) -> Solution:
    """Where a search has stopped, or a lower point near it, once that is known to be a true optimum."""
    refuse_spike(problem, solution.theta, free)
    if not identify:
        return solution
    better = confirmed(problem, solution, free, descend)
    if better is not solution:
        refuse_spike(problem, better.theta, free)
    return better


class _Contest:
    def __init__(self, problem: Problem, free: np.ndarray, identify: bool) -> None:
        self.problem, self.free, self.identify = problem, free, identify
        self.best: Solution | None = None
        self.failures: list[Failure] = []
        self.disputed = False  # whether two starts have ended in different optima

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
        """Go on until `least` starts have been tried, and the best optimum has been reached twice.

        Once two starts disagree, there are likely more optima, and it takes three times as many.
        """
        hits = 0
        for tried, theta in enumerate(islice(starts, _MOST_STARTS), 1):
            try:
                solution = self.search(theta)
            except Failure as failure:
                self.failures.append(clarified(self.problem, failure, self.free))
                conclusive = sum(known.kind not in ("infeasible", "stalled") for known in self.failures)
                if self.best is None and conclusive >= least * (1 if least == 1 else 2):
                    return
            else:
                gain = math.inf if self.best is None else self.best.value - solution.value
                self.disputed |= self.tie(solution) < abs(gain) < math.inf
                if gain > self.tie(solution):
                    self.best, hits = solution, 1
                elif gain >= -self.tie(solution):
                    hits += 1
            if tried >= (3 * least if self.disputed else least) and hits >= min(least, 2):
                return

    def tie(self, solution: Solution) -> float:
        return max(1e-9, 10 * self.problem.tolerance**2) * abs(solution.value)

    def search(self, theta: np.ndarray) -> Solution:
        problem, best = self.problem, self.best
        if best is not None and not problem.structure.nonlinear and not problem.precision:
            # Most later starts lead to the same optimum, and a rough search shows that.
            rough = descend(replace(problem, precision=ROUGH), theta, self.free, identify=self.identify)
            if rough.value >= best.value - self.tie(rough):
                return best if rough.value < best.value + ROUGH**2 * abs(rough.value) else rough
            theta = rough.theta
        solution = self.pursued(theta)
        if best is not None and solution.value >= best.value - self.tie(solution):
            return solution
        return _settled(problem, solution, self.free, self.identify)

    def pursued(self, theta: np.ndarray) -> Solution:
        """A search gives up after many powers of ten. In some units the optimum does lie that far off."""
        given_up: list[Failure] = []
        while True:
            try:
                return descend(self.problem, theta, self.free, identify=self.identify)
            except Failure as failure:
                given_up.append(failure)
                theta, far = failure.theta, failure.kind == "unbounded" and len(given_up) < _MOST_LEGS
                if not far or clarified(self.problem, failure, self.free) is not failure:
                    raise given_up[0] from None

    def result(self) -> Solution:
        if self.best is None:
            order = ("unbounded", "edge", "runaway", "flat", "stalled", "infeasible")
            raise min(self.failures, key=lambda failure: (failure.value, order.index(failure.kind)))
        structure = self.problem.structure
        # Where the likelihood is unbounded, as a mixture's is, its best regular maximum is the accepted estimate.
        level = self.best.value - 1e-6 * abs(self.best.value)
        better = [failure for failure in self.failures if failure.value < level]
        unbounded = any(failure.kind == "unbounded" for failure in better)
        for failure in better:
            if failure.kind in ("runaway", "flat") and not (unbounded or structure.nonlinear):
                raise failure
        if self.disputed or better or self.has_hollows:
            return replace(self.best, local=True, unbounded=unbounded)
        return self.best

    @property
    def has_hollows(self) -> bool:
        """Whether the objective is of a kind that may have several optima."""
        structure = self.problem.structure
        if structure.nonlinear or not structure.convex:
            return self.fewest_starts > 1
        return structure.has_moving_support and not self.problem.only_weights(self.free)
