"""Put a model's generated code, its constants and its data together as a `Problem` for the solvers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.maps.predictors import Map
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.labels import refuse_unfit_labels
from whyloss.fitting.analysis.module_calls import ModuleCalls
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.penalty_weights import Penalties
from whyloss.fitting.data.rows import Data
from whyloss.fitting.objective.array_chain import ArrayChain
from whyloss.fitting.objective.chain import Chain, Operand
from whyloss.fitting.objective.hessians import MOST_FORMED
from whyloss.fitting.objective.penalty import MovingKink, Penalty
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.objective.protocol import Derivatives


def problem_of(parameters: Parameters, penalties: Penalties, data: Data, kernels: ModuleType) -> Problem:
    """Any λ that is still to be chosen is 1."""
    structure, numbers = parameters.structure, parameters.coding.binding.numbers
    stated = penalties.stated | dict.fromkeys(penalties.searched, 1.0)
    scalars = {name: parameters.neutral[parameters.spans[name].start] for name in penalties.cancelled}
    penalty = stated_penalty(parameters, penalties, data.total_weight, stated, scalars)
    if penalty.curvatures is None:  # a prior on a whole vector checks its arrays when it is first evaluated
        try:
            penalty.at(parameters.neutral, 0)
        except ValueError as error:
            raise WhylossError(str(error)) from None
    chain = chain_of(parameters, structure.module, kernels)
    problem = Problem(structure.traits, parameters, chain, penalty, data, numbers, data.total_weight)
    if structure.indices and not structure.has_arrays:
        refuse_unfit_labels(problem, parameters)
    if parameters.size > MOST_FORMED and not (structure.has_arrays and hasattr(structure.module, "solve")):
        _refuse_too_many(problem, parameters)
    return problem


def _refuse_too_many(problem: Problem, parameters: Parameters) -> None:
    kinds = parameters.coding.kinds
    widest = max(kinds, key=lambda name: len(kinds[name].levels or ()) or kinds[name].width)
    size = f"The model has {parameters.size:,} unknowns, most of them from {quoted(widest)}"
    if len(kinds[widest].levels or ()) == problem.data.count:
        raise WhylossError(f"{size}, which differs in every row. Leave out text that only identifies rows.")
    if not problem.implicit:
        raise WhylossError(
            f"{size}. Its search needs the whole Hessian, for which the limit is {MOST_FORMED:,}. "
            "Bind fewer columns, or use a smooth, convex loss on data in memory."
        )


def stated_penalty(
    parameters: Parameters,
    penalties: Penalties,
    total: float,
    stated: Mapping[str, float],
    scalars: Mapping[str, float],
) -> Penalty:
    return penalty_of(parameters, penalties.lambdas(stated, scalars, total), total)


def chain_of(parameters: Parameters, module: ModuleType, kernels: ModuleType | None = None) -> Chain:
    structure, numbers = parameters.structure, parameters.coding.binding.numbers
    operands = () if structure.has_arrays else tuple(_operand(one, parameters) for one in structure.operands)
    build: Any = partial(ArrayChain, call=ModuleCalls(parameters, module)) if structure.has_arrays else Chain
    return build(
        module=module,
        kernels=kernels or module,
        size=parameters.size,
        intercept=parameters.intercept,
        operands=operands,
        elementwise=structure.elementwise,
        numbers={name: np.float64(numbers[name]) for name in structure.likelihood_constants if name in numbers},
        data_constants=structure.data_constants,
        likelihood_constants=structure.likelihood_constants,
        moving=tuple(range(len(operands))),
    )


def _operand(map_: Map, parameters: Parameters) -> Operand:
    if not map_.affine:
        first, second = (_operand(one, parameters)._replace(is_vector=False) for one in (map_.first, map_.second))  # type: ignore[attr-defined]
        return first._replace(partner=second)
    return Operand(
        span=parameters.spans[map_.unknown.name],
        design=None if map_.row is None else parameters.structure.rows.index(map_.row.name),
        is_vector=map_.along is not None,
        labels=tuple((label.name, len(parameters.coding.levels(label.name))) for label in map_.labels),
    )


def main_chain(chain: Chain, parameters: Parameters) -> Chain:
    """The chain without derivatives in the dispersions, which saves most of the work while they are held."""
    structure = parameters.structure
    if not structure.elementwise or len(structure.main_slots) == len(structure.slots):
        return chain
    moving = tuple(map(structure.slots.index, structure.main_slots))
    return replace(chain, moving=moving, moving_loss=structure.main_loss)


def penalty_of(
    parameters: Parameters, lambdas: Mapping[str, float], total_weight: float, module: ModuleType | None = None
) -> Penalty:
    structure, numbers = parameters.structure, parameters.coding.binding.numbers
    if not structure.penalized:
        return Penalty(parameters, lambdas)
    module, priors = module or structure.module, structure.priors
    known = {**numbers, **{f"λ {name}": value for name, value in lambdas.items()}}

    def curvatures(theta: np.ndarray) -> np.ndarray:
        diagonal = np.zeros(len(theta))
        for kernel, name, constants, coefficient in priors.elementwise_kernels or ():
            at = parameters.covered(name)
            *_, curvature = getattr(module, kernel)(2, theta[at], *(np.float64(numbers[one]) for one in constants))
            diagonal[at] += evaluated(coefficient, known, total_weight) * curvature
        return diagonal

    return Penalty(
        space=parameters,
        lambdas=lambdas,
        totals=ModuleCalls(parameters, module).penalty_term(lambdas, total_weight),
        curvatures=None if priors.elementwise_kernels is None else curvatures,
        rescaling=1 / structure.scale(total_weight),
        jumps=None if priors.jumps is None else [evaluated(jump, known, total_weight) for jump in priors.jumps],
        moving_kinks=[_moving_kink(parameters, name, place) for name, place in priors.moving_kinks],
        curvature_varies=priors.curvature_varies,
    )


def _moving_kink(parameters: Parameters, name: str, place: sp.Expr) -> MovingKink:
    covered = np.zeros(parameters.size, bool)
    covered[parameters.covered(name)] = True
    slopes = {symbol.name: place.diff(symbol) for symbol in place.free_symbols if symbol.name in parameters.scalars}
    return MovingKink(covered, parameters.among(slopes), partial(_place, parameters, place, slopes))


def _place(parameters: Parameters, place: sp.Expr, slopes: Mapping[str, sp.Expr], theta: np.ndarray) -> Derivatives:
    known = {**parameters.coding.binding.numbers, **{name: theta[parameters.spans[name].start] for name in slopes}}
    gradient = np.zeros(len(theta))
    try:
        for name, slope in slopes.items():
            gradient[parameters.spans[name]] = evaluated(slope, known)
        return Derivatives(evaluated(place, known), gradient)
    except (ArithmeticError, ValueError):  # outside the domain, where the objective is inf and has no kink
        return Derivatives(np.nan, gradient)
