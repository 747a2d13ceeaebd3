"""Search from several starts, and judge between the optima and the failures that they end in."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from whyloss.fitting.objective.problem import ROUGH, Problem
from whyloss.fitting.solvers.descent import descend
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.search.confirmation import confirmed
from whyloss.fitting.solvers.search.spikes import clarified

MOST_STARTS = 24
_MOST_LEGS = 6


class Contest:
    def __init__(self, problem: Problem, free: np.ndarray, identify: bool) -> None:
        self.problem, self.free, self.identify = problem, free, identify
        self.best: Solution | None = None
        self.failures: list[Failure] = []
        self.disputed = False  # whether two starts have ended in different optima

    @property
    def fewest_starts(self) -> int:
        """How many starts to try at least. One is enough where the objective can be expected to have one minimum."""
        loss, weights = self.problem.loss, self.problem.space.only_weights(self.free)
        if not weights and self.problem.space.among(loss.dispersions)[self.free].all():
            return 1
        plain_priors = not loss.penalized or (weights and not loss.prior_curvature_varies)
        scalars = self.free[self.free >= self.problem.space.first_scalar]
        if loss.has_design and not weights and np.isinf(self.problem.space.ends[:, scalars]).all(axis=0).any():
            return 8  # a shape of either sign, such as a skewness, often has an optimum on each side
        if loss.convex and not loss.nonlinear:
            return 1 if plain_priors else 3  # the third is the first with slopes
        predictors = len(loss.predictors)
        if loss.nonlinear or not predictors:
            return 8
        return 2 if predictors == 1 else 2 + 3 * len(loss.curves)

    def run(self, starts: Iterable[np.ndarray], least: int) -> None:
        """Go on until `least` starts have been tried, and the best optimum has been reached twice.

        Once two starts disagree, there are likely more optima, and it takes three times as many.
        """
        hits = 0
        for tried, theta in enumerate(islice(starts, MOST_STARTS), 1):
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
            doubtful = self.disputed or self.lower_failures
            if tried >= (3 * least if doubtful else least) and hits >= min(least, 2):
                return

    @property
    def lower_failures(self) -> list[Failure]:
        """The failed searches that got further down than the best optimum."""
        if self.best is None:
            return []
        return [failure for failure in self.failures if failure.value < self.best.value - 1e-6 * abs(self.best.value)]

    def tie(self, solution: Solution) -> float:
        return max(1e-9, 10 * self.problem.tolerance**2) * abs(solution.value)

    def search(self, theta: np.ndarray) -> Solution:
        problem, best = self.problem, self.best
        if best is not None and not problem.loss.nonlinear and not problem.precision:
            # Most later starts lead to the same optimum, and a rough search shows that.
            rough = descend(replace(problem, precision=ROUGH), theta, self.free, identify=self.identify)
            if rough.value >= best.value - self.tie(rough):
                return best if rough.value < best.value + ROUGH**2 * abs(rough.value) else rough
            theta = rough.theta
        solution = self.pursued(theta)
        if best is not None and solution.value >= best.value - self.tie(solution):
            return solution
        return confirmed(problem, solution, self.free, self.identify)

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
        better = self.lower_failures
        for failure in better:
            if failure.kind in ("runaway", "flat") and not self.problem.loss.nonlinear:
                raise failure
        # Where the likelihood is unbounded, as a mixture's is, its best regular maximum is the accepted estimate.
        unbounded = any(failure.kind == "unbounded" for failure in better)
        if self.disputed or better or self.has_hollows:
            return replace(self.best, local=True, unbounded=unbounded)
        return self.best

    @property
    def has_hollows(self) -> bool:
        """Whether the objective is of a kind that may have several optima."""
        loss = self.problem.loss
        if loss.nonlinear or not loss.convex:
            return self.fewest_starts > 1
        return loss.has_moving_support and not self.problem.space.only_weights(self.free)
