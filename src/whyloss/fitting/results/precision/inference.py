"""How sure the estimates are: the Hessian of the negative log-posterior, and its profiles."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.objective.centring import Centring
from whyloss.fitting.objective.hessians import MOST_FORMED, Diagonal, Hessian, formed, part
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.results.precision.effective_unknowns import effective_unknowns, hat_trace
from whyloss.fitting.results.precision.elimination import Elimination
from whyloss.fitting.solvers.descent import descend
from whyloss.fitting.solvers.least_squares import triangle
from whyloss.fitting.solvers.linear_algebra import cholesky
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.search.estimation import Estimation, stages
from whyloss.fitting.solvers.search.solve import optimum

_WIDENINGS = 40
_INDEFINITE = "the Hessian at the optimum is not positive definite"
_MOST_FORMED_FOR_ARRAYS = 2000  # unknowns; a row of such a model may touch all of them
_LEAST_ELIMINATED = 500  # unknowns, below which the whole inverse costs little


class LowerPoint(Exception):
    """A profile has come upon a lower objective than the estimate's."""

    def __init__(self, theta: np.ndarray) -> None:
        self.theta = theta


def _refuse_whole_hessian(size: int) -> None:
    if size > MOST_FORMED:
        raise WhylossError(
            f"A covariance or a profile needs the whole Hessian of {size:,} unknowns, and the limit is "
            f'{MOST_FORMED:,}. Use stderr, and method="wald".'
        )


def _has_changed(problem: Problem, solution: Solution) -> bool:
    if math.isnan(solution.value):  # a closed form gives the same digits on the same data
        try:
            return not np.allclose(optimum(problem, solution.theta, problem.space.free).theta, solution.theta, 1e-10, 0)
        except ValueError:
            return True
    value = problem.value(solution.theta)
    excess = abs(value - solution.value) - 1e-8 * abs(solution.value)
    # The objective of an exact fit is all rounding error.
    return excess > 0 and not excess <= abs(problem.value(solution.theta * (1 + 1e-12)) - value) < math.inf


class Inference:
    """Everything here is computed on demand, from the caller's own arrays."""

    def __init__(self, found: Estimation, parameters: Parameters, centring: Centring) -> None:
        self.problem, self.solution, self.centring = found.problem, found.solution, centring
        self.theta, self.parameters = found.solution.theta, parameters
        self.checkpoint: tuple[Problem, Solution] | None = found.checkpoint
        self._most_formed = _MOST_FORMED_FOR_ARRAYS if self.problem.loss.arrays else MOST_FORMED

    @cached_property
    def unit(self) -> float:
        """The negative log-posterior is this multiple of the solvers' objective, plus a constant."""
        return evaluated(self.parameters.structure.derivation.data.weight, self.problem.numbers)

    @cached_property
    @np.errstate(all="ignore")
    def _loose(self) -> np.ndarray:
        """The free coordinates that are not on a kink or a bound."""
        self.refuse_changed_data()
        free, breaks = self.parameters.free, self.problem.penalty.one_sided(self.theta, 1).breaks
        return free if breaks is None else free[~breaks.resting(self.theta)[free]]

    @cached_property
    @np.errstate(all="ignore")
    def _hessians(self) -> tuple[Hessian, Any]:
        """Those of the data term and of the priors, in all the coordinates."""
        self.refuse_changed_data()
        prior = self.problem.penalty.one_sided(self.theta, 2, self.problem.implicit)
        return self.problem.cheapest_data_term(self.theta, 2).hessian, prior.hessian

    def _formed(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data, prior = self._hessians
        prior = np.diag(prior.entries[index]) if isinstance(prior, Diagonal) else formed(part(prior, index))
        return formed(part(data, index)), prior

    def _eliminated(self, index: np.ndarray) -> Elimination | None:
        """A way to the inverse of a large Hessian that does not form it, if there is one.

        It raises LinAlgError where it finds that the Hessian is not positive definite.
        """
        if not self.problem.implicit or len(index) < _LEAST_ELIMINATED:
            return None
        data, prior = self._hessians
        return Elimination.of(part(data + prior, index))  # type: ignore[arg-type]

    @cached_property
    def _elimination(self) -> Elimination | None:
        return self._eliminated(self._loose)

    def refuse_changed_data(self) -> None:
        if self.checkpoint is None:
            return
        if _has_changed(*self.checkpoint):
            raise WhylossError("The arrays of this fit have been changed since. Fit again, or pass the fit a copy.")
        self.checkpoint = None

    @cached_property
    @np.errstate(all="ignore")
    def value(self) -> float:
        self.refuse_changed_data()
        return self.problem.value(self.theta)

    @cached_property
    @np.errstate(all="ignore")
    def log_likelihood(self) -> float:
        self.refuse_changed_data()
        return -float(self.problem.data.total(partial(self.problem.chain.total_nll, self.theta))[0])

    @cached_property
    @np.errstate(all="ignore")
    def _inverse_root(self) -> np.ndarray | None:
        """U with U·Uᵀ the inverse Hessian in the loose coordinates. Least squares keeps the accuracy of its QR."""
        loose = self._loose
        whole = np.add(*self._formed(loose))
        if not len(loose) or not np.isfinite(whole).all():
            return None
        upper, regularity = cholesky(whole)
        loss = self.problem.loss
        if regularity < 1e-4 and loss.quadratic and not loss.prior_curvature_varies:
            weights = np.count_nonzero(loose < self.parameters.first_scalar)
            upper = np.zeros_like(whole)
            upper[:weights, :weights] = head = triangle(self.problem, self.theta, loose[:weights])[0]
            regularity = 1.0
            if weights < len(loose):
                # Without a prior the cross terms are the gradient, which is 0; what was computed is rounding error.
                cross = np.zeros((weights, len(loose) - weights))
                if loss.penalized:
                    cross = solve_triangular(head, whole[:weights, weights:], trans="T")
                upper[:weights, weights:] = cross
                upper[weights:, weights:], regularity = cholesky(whole[weights:, weights:] - cross.T @ cross)
        return solve_triangular(upper, np.eye(len(loose))) if regularity > 0 else None

    @cached_property
    def withheld(self) -> str | None:
        """Why the Hessian does not describe this optimum, if it does not."""
        if self.solution.irregular:
            return self.solution.irregular
        resting = np.setdiff1d(self.parameters.free, self._loose)
        resting = np.union1d(resting, self.parameters.arrays.empty_shares(self.theta))
        if len(resting):
            bound = (self.theta[resting] == self.parameters.ends[:, resting]).any(axis=0)
            at = resting[np.argmax(bound)]
            place = "the boundary of its domain" if bound.any() else "a kink of its prior"
            return f"{self.parameters.labels[at]} lies on {place}"
        if self.problem.loss.symmetric:
            return "a rotation of the factors leaves the fit as it is"
        try:
            if self._elimination is not None:
                return None
        except np.linalg.LinAlgError:
            return _INDEFINITE
        if len(self._loose) > self._most_formed:
            return f"they would need the inverse of the whole Hessian, of more than {self._most_formed:,} unknowns"
        return None if self._inverse_root is not None else _INDEFINITE

    @cached_property
    def root(self) -> np.ndarray:
        _refuse_whole_hessian(len(self.parameters.free))
        root = np.zeros((self.parameters.size, len(self.parameters.free)))
        root[self.parameters.free] = np.nan if self.withheld else self._inverse_root / math.sqrt(self.unit)  # type: ignore[operator]
        return root

    @cached_property
    def covariance(self) -> np.ndarray:
        root = self.reported_moves(self.root)
        return root @ root.T

    def reported(self, theta: np.ndarray) -> np.ndarray:
        """A point of the solvers, in the original columns and with simplices and covariances as users know them."""
        return self.parameters.arrays.natural(self.centring.undone(theta))

    def reported_moves(self, moves: np.ndarray) -> np.ndarray:
        """The same for small moves from the estimate, each of which is a column."""
        return self.parameters.arrays.natural_moves(self.theta, self.centring.undone(moves))

    @cached_property
    def variances(self) -> np.ndarray:
        variances, free = np.zeros(self.parameters.size), self.parameters.free
        if self.withheld:
            variances[free] = np.nan
        elif self._elimination is None:
            return self.covariance.diagonal()
        else:
            variances[free] = self._elimination.diagonal() / self.unit
            for at, shift in self.centring.moves:
                intercept = np.zeros(len(variances))
                intercept[at : at + 1 + len(shift)] = 1, *-shift
                variances[at] = self._elimination.variance(intercept[free]) / self.unit
        return variances

    @property
    def log_determinant(self) -> float:
        """That of the covariance of the free coordinates. Their root is triangular, and centring keeps volumes."""
        if not self.withheld and self._elimination is not None:
            return -self._elimination.log_determinant - len(self._loose) * math.log(self.unit)
        if self.parameters.arrays:
            return 2 * float(np.linalg.slogdet(self.reported_moves(self.root)[self.parameters.free]).logabsdet)
        return float(2 * np.log(abs(self.root[self.parameters.free].diagonal())).sum())

    @cached_property
    def degrees_of_freedom(self) -> float:
        """The number of unknowns. Under a prior it is the effective number, the trace of H⁻¹·H_data."""
        if not self.problem.loss.penalized:
            return float(len(self.parameters.free) - self.parameters.symmetries)
        # A dispersion such as sigma cannot move the fitted values, so it counts apart from the unknowns that do.
        apart = self.parameters.among(self.problem.loss.dispersions)[self._loose]
        own, rest = self._loose[apart], self._loose[~apart]
        with np.errstate(all="ignore"):
            count = hat_trace(*self._formed(own)) if len(own) else 0.0
            with suppress(np.linalg.LinAlgError):
                if (elimination := self._eliminated(rest)) is not None:
                    return count + len(rest) - float(self._hessians[1].entries[rest] @ elimination.diagonal())
            if len(rest) > self._most_formed or self.problem.loss.symmetric:
                return math.nan
            return count + effective_unknowns(self.problem, self.solution, *self._formed(rest), rest)

    @np.errstate(all="ignore")
    def profile_limit(self, at: int, reach: float) -> float:
        """Where the signed root of twice the rise of the profile equals `reach`."""
        problem, centre, root = self.problem, self.theta, self.root
        if uncentred := any(at == moved for moved, _ in self.centring.moves):
            problem = replace(problem, data=self.centring.original)
            centre, root = self.centring.undone(centre), self.centring.undone(root)
        label, trend = self.parameters.labels[at], root @ root[at]
        profile = _Profile(replace(problem, precision=1e-7), centre, trend, at, label, self.value, self.unit)
        try:
            return self._limit(profile, centre, reach * float(np.linalg.norm(root[at])), reach)
        except LowerPoint as lower:
            raise LowerPoint(self.centring.redone(lower.theta) if uncentred else lower.theta) from None

    def _limit(self, profile: _Profile, centre: np.ndarray, step: float, reach: float) -> float:
        from scipy.optimize import brentq

        at = profile.at
        inner, end = centre[at], self.parameters.ends[int(reach > 0), at]
        for _ in range(_WIDENINGS):
            outer = inner + step
            if (end - outer) * reach <= 0:
                outer = end if self.parameters.closed[int(reach > 0), at] else end + (inner - end) / 4
            rise = profile.root_at(outer)
            if rise >= abs(reach):
                return float(
                    brentq(
                        lambda value: profile.root_at(value) - abs(reach), inner, outer, xtol=1e-9 * abs(outer - inner)
                    )
                )
            if outer == end:
                break
            inner, step = outer, (outer - centre[at]) * min(max(1.2 * abs(reach) / max(rise, 1e-9) - 1, 0.1), 3)
        return float(end)


class _Profile:
    def __init__(
        self, problem: Problem, centre: np.ndarray, trend: np.ndarray, at: int, label: str, least: float, unit: float
    ) -> None:
        self.problem, self.at, self.label, self.least, self.unit = problem, at, label, least, unit
        self.trend = trend / trend[at]  # how the others follow, to first order
        self.known = {centre[at]: (0.0, centre)}
        self.stages = stages(problem, problem.space.free[problem.space.free != at])

    def root_at(self, value: float) -> float:
        if value not in self.known:
            nearest = self.known[
                min((known for known in self.known if self.known[known][0] < 1e3), key=lambda known: abs(known - value))
            ][1]
            starts = [nearest + self.trend * (value - nearest[self.at]), nearest.copy()]
            for start in starts:
                start[self.at] = value
            theta, rise = self._lowest(min(starts, key=self.problem.value))
            if rise < -1e-4:
                raise LowerPoint(theta)
            self.known[value] = min(math.sqrt(2 * max(rise, 0)), 1e3), theta
        return self.known[value][0]

    def _lowest(self, theta: np.ndarray) -> tuple[np.ndarray, float]:
        try:
            first, last = self.stages
            solution = descend(self.problem, theta, first, identify=False)
            solution = descend(self.problem, solution.theta, last, identify=False) if len(last) else solution
            return solution.theta, self.unit * (solution.value - self.least)
        except Failure as failure:
            if failure.kind in ("infeasible", "runaway", "edge"):  # its value is then the infimum
                rise = self.unit * (failure.value - self.least)
                return failure.theta if rise < 0 else theta, rise
            raise WhylossError(
                f'The profile of {self.label} has no optimum at {theta[self.at]:g}. Use method="wald" instead.'
            ) from None
