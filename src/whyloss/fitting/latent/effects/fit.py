"""Fit a model with random effects: lay out its rows and unknowns, start from the pooled fit, and report."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.effects import EffectsModel, effects_of
from whyloss.fitting.analysis.formulas import evaluated, generated
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.problems import chain_of
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.coding import Kind
from whyloss.fitting.data.rows import dense, with_intercept
from whyloss.fitting.latent.effects.compression import compressed
from whyloss.fitting.latent.effects.groups import FixedSlot, GroupedRows
from whyloss.fitting.latent.effects.laws import EffectLaw, Loading, NormalEffects, OtherEffects
from whyloss.fitting.latent.effects.quadrature import Marginal
from whyloss.fitting.latent.effects.settling import Settled, maximised, starting_scales
from whyloss.fitting.latent.marginal_fit import MarginalFit, Outcome, Profile, inverse_hessian
from whyloss.fitting.latent.priors import PriorKernel
from whyloss.fitting.latent.search import Coordinates
from whyloss.fitting.latent.task import Task, refuse_kinks
from whyloss.fitting.objective.penalty import Penalty
from whyloss.fitting.objective.problem import ROUGH, Problem
from whyloss.fitting.objective.protocol import Derivatives
from whyloss.fitting.objective.regressors import Regressors
from whyloss.fitting.results.diagnosis import explained
from whyloss.fitting.solvers.outcomes import Failure
from whyloss.fitting.solvers.search.solve import optimum

_POOLED_ROWS = 2_000
_MOST_UNKNOWNS = 1_000


def fit_effects(task: Task) -> MarginalFit:
    return _Fitting(task).fit()


@lru_cache(maxsize=32)
def _kernel(structure: Structure) -> Any:
    """The row's term of J, with the effects' slot last."""
    model, assumptions = effects_of(structure), structure.assumptions
    slots = [slot.symbol for slot in (*model.fixed, model.slot)]
    inputs = [assumptions.response, *slots, *(constant.symbol for constant in assumptions.likelihood_constants)]
    term = structure.derivation.data
    return generated(structure.derivation, term.weight * term.body, 2, slots, term.factor.constraints, inputs=inputs)


class _Fitting:
    """The search sees the unknowns of the same model with a single group, which `pooled` lays out."""

    def __init__(self, task: Task) -> None:
        self.task, parameters = task, task.parameters
        self.structure = structure = parameters.structure
        self.model: EffectsModel = effects_of(structure)
        refuse_kinks(structure.derivation.data, "The likelihood", "Use a smooth one, such as StudentT or LogCosh.")
        coding, label = parameters.coding, self.model.label
        self.groups = task.data.constants[label]
        if len(coding.levels(label)) < 2:
            raise WhylossError(f"{label} has one level, and random effects need several groups. Check its column.")
        one_group = replace(coding, kinds=coding.kinds | {coding.binding.columns[label]: Kind(levels=("all",))})
        self.pooled = pooled = Parameters(structure, one_group, parameters.asked_intercept, parameters.classes)
        if pooled.size > _MOST_UNKNOWNS or any(
            operand.labels == self.model.slot.map.labels for operand in self._fixed_maps
        ):
            raise WhylossError(
                f"Beside its random effects, a model may have {_MOST_UNKNOWNS:,} unknowns, "
                f"and no other entry for each {label}."
            )
        self.data, chain = task.data, chain_of(pooled, structure.module)
        # One group's effects are ordinary weights, or a scalar.
        operands = zip(structure.slots, chain.operands, strict=True)
        unlabelled = tuple(one._replace(labels=()) if slot == self.model.slot else one for slot, one in operands)
        self.chain = replace(chain, operands=unlabelled)
        self.own = np.arange(pooled.size)[pooled.spans[self.model.name]]  # the positions of the one group's effects
        # Where each of the pooled unknowns lies among those of all the groups.
        self.places = np.concatenate(
            [parameters.spans[name].start + np.arange(span.stop - span.start) for name, span in pooled.spans.items()]
        )
        self.free = np.setdiff1d(pooled.free, self.own)
        terms = [term for term in structure.derivation.penalties if term is not self.model.prior]
        self.priors = [PriorKernel(pooled, term) for term in terms]
        for prior in self.priors:
            refuse_kinks(prior.term, f"The prior on {prior.name}", "Use a smooth one, such as a Normal.")
        self.law, self.ends = self._law(), pooled.ends.copy()
        self.scales = sorted({one.position for one in self.law.loadings if one.coordinate is not None})
        self.ends[:, self.scales] = [[-np.inf], [np.inf]]

    @property
    def _fixed_maps(self) -> list:
        return [slot.map for slot in self.model.fixed]

    def _law(self) -> EffectLaw:
        pooled, size, normal = self.pooled, len(self.own), self.model.normal
        if normal is None:
            if size > 1:
                raise WhylossError(
                    f"Several effects in each group need a normal distribution, such as {self.model.name} ~ "
                    "MultivariateNormal(0, S), whose covariance has no prior."
                )
            refuse_kinks(
                self.model.prior, f"The distribution of {self.model.name}", "Use a smooth one, such as StudentT."
            )
            kernel = PriorKernel(pooled, self.model.prior)
            return OtherEffects(kernel, kernel.positions, pooled.ends[:, self.own])
        centre, root, loadings = np.zeros(size), np.zeros((size, size)), []
        numbers = pooled.coding.binding.numbers
        if normal.centre_unknown is None:
            centre = normal.centre_at(numbers, size)
        else:
            at = np.broadcast_to(pooled.positions(normal.centre_unknown), size)
            loadings += [Loading(int(position), entry, None) for entry, position in enumerate(at)]
        if normal.spread_unknown is None:
            root = np.linalg.cholesky(normal.covariance_at(numbers, size))
        elif normal.is_matrix:
            lower = zip(pooled.positions(normal.spread_unknown), *np.tril_indices(size), strict=True)
            loadings += [Loading(*map(int, one)) for one in lower]
        else:
            loadings += [Loading(pooled.spans[normal.spread_unknown].start, entry, entry) for entry in range(size)]
        return NormalEffects(centre, root, loadings)

    def _grouped_rows(self) -> GroupedRows:
        chain, block = self.chain, self.data.whole
        operands = dict(zip(self.structure.slots, chain.operands, strict=True))
        designs = {slot: _stored(chain.regressors(operand, block), len(block.y)) for slot, operand in operands.items()}
        fixed = [FixedSlot(np.arange(chain.size)[operands[slot].span], designs[slot]) for slot in self.model.fixed]
        constants = chain.constants(block, chain.likelihood_constants)
        rows = GroupedRows(self.groups, block.y, fixed, dense(designs[self.model.slot]), constants, block.weights)
        return rows if self.model.added is None else compressed(rows, self.model.added)

    def _penalty(self, theta: np.ndarray) -> Derivatives:
        return reduce(Derivatives.plus, (prior.total(theta) for prior in self.priors), Derivatives(0.0, 0.0, 0.0))

    def _pooled_problem(self) -> Problem:
        traits = replace(self.structure.traits, penalized=frozenset(), in_priors=frozenset(), lambda_covers={})
        numbers, data = self.pooled.coding.binding.numbers, self.data
        return Problem(traits, self.pooled, self.chain, Penalty(self.pooled, {}), data, numbers, data.total_weight)

    def _start(self, marginal: Marginal) -> np.ndarray:
        """The fit in which all groups share their effects, with scales that suit what it leaves unexplained."""
        pooled, law, given = self.pooled, self.law, self.task.given[self.places]
        centres = [one for one in law.loadings if one.coordinate is None]
        held = np.where(np.isnan(given), pooled.neutral, given)
        held[self.own] = law.effects(held, np.zeros((1, law.size)))[0]
        in_likelihood = pooled.among(operand.unknown.name for operand in self._fixed_maps)
        moving = self.free[in_likelihood[self.free]]
        if any(not in_likelihood[one.position] for one in centres) or (
            isinstance(law, OtherEffects) and not pooled.intercepts and self.model.is_real
        ):
            moving = np.union1d(moving, self.own)
        opened = held.copy()
        opened[moving] = given[moving]
        theta = self._pooled_optimum(opened, moving, held)
        for position, entry, _ in centres:
            theta[position] = theta[self.own[entry]]
        unset = [one for one in law.loadings if one.coordinate is not None and np.isnan(given[one.position])]
        scales = starting_scales(marginal, theta) if unset else np.ones(0)
        for position, entry, coordinate in unset:
            theta[position] = scales[entry] if entry == coordinate else 0.0
        if self.model.normal and not self.model.normal.is_matrix and self.scales and not unset:
            theta[self.scales] = self.model.normal.scale_from(given[self.scales], pooled.coding.binding.numbers)
        return theta

    def _pooled_optimum(self, given: np.ndarray, moving: np.ndarray, neutral: np.ndarray) -> np.ndarray:
        problem = self._pooled_problem()
        if self.data.count > 2 * _POOLED_ROWS:
            try:
                return optimum(problem.on_sample(_POOLED_ROWS), given, moving).theta
            except Failure:
                pass  # a sample may be separated or collinear when the whole is not
        try:
            return optimum(replace(problem, precision=ROUGH), given, moving).theta
        except Failure as failure:
            if self.priors and failure.kind in ("flat", "runaway"):  # which a prior may settle
                return np.where(np.isnan(given), neutral, given)
            raise explained(failure, problem, self.pooled, not np.isnan(self.task.given).all()) from None

    def fit(self) -> MarginalFit:
        marginal = Marginal(self._grouped_rows(), _kernel(self.structure), self.law, self.pooled.size)
        is_exact = self.model.is_quadratic and isinstance(self.law, NormalEffects)
        settled = maximised(marginal, self._penalty, self._start(marginal), Coordinates(self.ends), self.free, is_exact)
        theta = self._with_positive_diagonal(settled.theta)
        signs = np.where(theta * settled.theta < 0, -1.0, 1.0)
        settled = settled._replace(theta=theta, hessian=settled.hessian * np.outer(signs, signs))
        marginal.modes[:] = 0.0
        value, means, deviations = marginal.summary(settled.rule, theta)

        parameters, name = self.task.parameters, self.model.name
        estimate, errors = np.zeros((2, parameters.size))
        natural, covariance = self._natural(settled)
        estimate[self.places], errors[self.places] = natural, np.sqrt(covariance.diagonal())
        span = parameters.spans[name]  # which leaves out the group that compression adds
        estimate[span], errors[span] = (one.ravel()[: span.stop - span.start] for one in (means, deviations))
        nll = value + self._dropped_terms(estimate)
        shown = self.pooled.shown_positions
        how = "exactly" if is_exact else f"with {settled.nodes} adaptive Gauss-Hermite nodes"
        outcome = Outcome(
            theta=estimate,
            errors=errors,
            covariance=covariance[np.ix_(shown, shown)],
            log_likelihood=-nll,
            objective=nll + self._penalty(theta).value,
            unknowns=len(self.free),
            method=f"integrating out {name} {how}",
            limits=partial(self._limits, marginal, settled),
            withheld="the marginal likelihood is flat at its maximum" if np.isnan(covariance).all() else None,
        )
        return MarginalFit(self.task, outcome)

    def _with_positive_diagonal(self, theta: np.ndarray) -> np.ndarray:
        """A column of the covariance's root may change its sign freely."""
        loadings, turned = [one for one in self.law.loadings if one.coordinate is not None], theta.copy()
        negative = {one.coordinate for one in loadings if one.entry == one.coordinate and theta[one.position] < 0}
        turned[list({one.position for one in loadings if one.coordinate in negative})] *= -1
        return turned

    def _natural(self, settled: Settled) -> tuple[np.ndarray, np.ndarray]:
        """The unknowns as users know them, and their covariance. A scale of 0 has none, and the rest hold it fixed."""
        pooled, theta, normal = self.pooled, settled.theta, self.model.normal
        diagonal = {one.position for one in self.law.loadings if one.entry == one.coordinate}
        at_zero = sorted(diagonal.intersection(settled.at_zero))
        covariance = inverse_hessian(settled.hessian, np.setdiff1d(self.free, settled.at_zero if at_zero else []))
        if covariance is None:
            raise WhylossError(
                f"The data cannot tell the spread of {self.model.name} from the other unknowns, as when each group has "
                "one row. Give that spread a value, or use coarser groups."
            )
        natural, jacobian = pooled.arrays.natural(theta), pooled.arrays.natural_moves(theta, np.eye(len(theta)))
        if normal and not normal.is_matrix and self.scales:
            (at,), numbers = self.scales, pooled.coding.binding.numbers
            natural[at] = normal.unknown_from(theta[at], numbers)
            jacobian[at, at] = natural[at] / theta[at] / normal.power if theta[at] else 0.0
        covariance = jacobian @ covariance @ jacobian.T
        if at_zero:
            covariance[self.scales, :] = covariance[:, self.scales] = np.nan
        return natural, covariance

    def _dropped_terms(self, estimate: np.ndarray) -> float:
        """The constant terms of -log density that J leaves out. Finding them confirms the module's range too."""
        parameters, data = self.task.parameters, self.task.data
        chain = chain_of(parameters, self.structure.modules.compiled())
        numbers = parameters.coding.binding.numbers
        try:
            (nll,) = data.total(partial(chain.total_nll, estimate))
        except ValueError as error:
            raise WhylossError(f"The estimate lies where this model's code could not be verified: {error}") from None
        (kept,) = data.total(partial(chain_of(parameters, self.structure.module).data_term, 0, estimate))
        return float(nll - evaluated(self.structure.derivation.data.weight, numbers) * kept)

    def _limits(self, marginal: Marginal, settled: Settled, position: int, reach: float) -> list[float] | None:
        if self.task.parameters.among([self.model.name])[position]:
            return None
        at = int(np.flatnonzero(self.places == position)[0])

        def function(theta: np.ndarray) -> Derivatives:
            return marginal.derivatives(settled.rule, theta).plus(self._penalty(theta))

        # A scale of 0 is a saddle for the profiles of the others, and they must be free to leave it.
        profile, hessian = Profile(function, settled.theta, self.ends, self.free), settled.hessian
        covariance = inverse_hessian(hessian, self.free)
        step = reach * math.sqrt(abs(1 / hessian[at, at]) if covariance is None else covariance[at, at])
        if at not in self.scales:
            return [profile.limit(at, side * step, reach, self.ends[int(side > 0), at]) for side in (-1, 1)]
        assert self.model.normal is not None
        lower = profile.limit(at, -step, reach, 0.0, may_reach=True) if settled.theta[at] else 0.0
        scales, numbers = (lower, profile.limit(at, step, reach, np.inf)), self.pooled.coding.binding.numbers
        return sorted(self.model.normal.unknown_from(scale, numbers) for scale in scales)


def _stored(regressors: Regressors, rows: int) -> np.ndarray | sparse.csr_array:
    """The whole design, with any column of ones."""
    if regressors.matrix is None:
        return np.ones((rows, 1))
    matrix = with_intercept(regressors.matrix) if regressors.has_ones else regressors.matrix
    return np.ascontiguousarray(matrix, float) if isinstance(matrix, np.ndarray) else sparse.csr_array(matrix)
