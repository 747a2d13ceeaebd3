"""What a model says of its random effects: where they enter, and whether their distribution is normal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.analysis.convexity import constant_curvature
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.maps.slots import Slot
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.domains import REAL
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.structure import Structure

Numbers = Mapping[str, Any]


@dataclass(frozen=True)
class NormalPrior:
    """Its covariance is scale² times the matrix of that name, or times the identity.

    With no matrix, the scale is known, or else it is factor·unknown^power.
    """

    centre: sp.Expr
    scale: sp.Expr
    matrix: str | None
    centre_unknown: str | None
    spread_unknown: str | None
    factor: sp.Expr = sp.S.One
    power: float = 1.0

    @property
    def is_matrix(self) -> bool:
        return self.matrix is not None

    def centre_at(self, numbers: Numbers, size: int) -> np.ndarray:
        centre = numbers[self.centre.name] if self.centre.is_Symbol else evaluated(self.centre, numbers)
        if np.size(centre) not in (1, size):
            raise WhylossError(f"{self.centre} must have {size} entries, one for each effect of a group.")
        return np.full(size, centre, float)

    def covariance_at(self, numbers: Numbers, size: int) -> np.ndarray:
        matrix = np.eye(size) if self.matrix is None else np.atleast_2d(numbers[self.matrix])
        if matrix.shape != (size, size):
            raise WhylossError(f"{self.matrix} must have shape {(size, size)}, with a group's intercept first.")
        return evaluated(self.scale, numbers) ** 2 * matrix

    def scale_from(self, unknown: Any, numbers: Numbers) -> Any:
        return evaluated(self.factor, numbers) * unknown**self.power

    def unknown_from(self, scale: float, numbers: Numbers) -> float:
        return float((np.float64(scale) / evaluated(self.factor, numbers)) ** (1 / self.power))


@dataclass(frozen=True)
class EffectsModel:
    slot: Slot  # u[g], or u[g] @ z
    fixed: tuple[Slot, ...]  # the likelihood's other slots
    prior: Term
    normal: NormalPrior | None
    is_quadratic: bool  # whether the loss is, in the effects
    added: tuple[int, ...] | None  # the fixed slots s, if the loss is a·(y - Σ s - the effects)² + b for shared a and b

    @property
    def name(self) -> str:
        return self.slot.unknown.name

    @property
    def label(self) -> str:
        return self.slot.map.labels[0].name

    @property
    def is_real(self) -> bool:
        return self.prior.factor.law.support == REAL


@lru_cache(maxsize=32)
def effects_of(structure: Structure) -> EffectsModel:
    latent, slots = structure.assumptions.latent, structure.slots
    if not structure.elementwise or structure.is_bilinear:
        raise WhylossError(
            "Random effects need one response that is a single number in each row, and linear predictors. "
            "Vectors, several classes and products of unknowns are not served."
        )
    slot = next(slot for slot in slots if slot.unknown in latent)
    priors = [term for term in structure.derivation.penalties if term.factor.variable == slot.unknown]
    if len(priors) != 1:
        raise WhylossError(
            f"{slot.unknown} is latent, so it needs one distribution, such as {slot.unknown} ~ Normal(0, tau)."
        )
    fixed = tuple(other for other in slots if other != slot)
    curvature = constant_curvature(structure.derivation.data, slot, structure.assumptions.knowledge)
    added = None if curvature is None else _added_slots(structure, slot, fixed, curvature)
    return EffectsModel(slot, fixed, priors[0], _normal(structure, priors[0]), curvature is not None, added)


def _added_slots(
    structure: Structure, slot: Slot, fixed: tuple[Slot, ...], curvature: sp.Expr
) -> tuple[int, ...] | None:
    body, assumptions = structure.body, structure.assumptions
    added = [other for other in fixed if derivative(derivative(body, slot.symbol), other.symbol) == curvature]
    terms = [one.symbol for one in (slot, *added)]
    rest = body.xreplace(dict.fromkeys([assumptions.response, *terms], 0))
    is_shared = assumptions.per_row.isdisjoint(rest.free_symbols | curvature.free_symbols)
    square = curvature * (assumptions.response - sum(terms)) ** 2 / 2
    has_row_constants = any(constant.per_row for constant in assumptions.likelihood_constants)
    if has_row_constants or not is_shared or sp.expand(body - rest - square) != 0:
        return None
    return tuple(map(fixed.index, added))


def _normal(structure: Structure, prior: Term) -> NormalPrior | None:
    """None unless it is normal, and its unknowns are its own, with no prior and no place in the likelihood."""
    factor, unknowns = prior.factor, {unknown.symbol.name for unknown in structure.assumptions.unknowns}
    if (matrix := getattr(factor.law, "covariance", None)) is not None:
        centre, scale = factor.law.center, sp.sqrt(getattr(factor.law, "scale", sp.S.One))  # type: ignore[attr-defined]
    else:
        u = factor.variable
        slope = derivative(prior.nll, u)
        precision = sp.expand(derivative(slope, u))
        if (
            factor.law.support != REAL
            or precision.has(u)
            or precision == 0
            or factor.density.has(sp.Piecewise, sp.Abs(u))
        ):
            return None
        centre, scale = sp.expand(-slope.xreplace({u: 0}) / precision), sp.powdenest(precision**-sp.S.Half, force=True)
    moving = {symbol.name: symbol for symbol in scale.free_symbols if symbol.name in unknowns}
    spreads = [*moving, *([matrix.name] if matrix is not None and matrix.name in unknowns else [])]
    centre_unknown = centre.name if centre.is_Symbol and centre.name in unknowns else None
    elsewhere = structure.penalized | {slot.unknown.name for slot in structure.slots}
    is_plain = centre_unknown or unknowns.isdisjoint(symbol.name for symbol in centre.free_symbols)
    if (
        not is_plain
        or len(spreads) > 1
        or not elsewhere.isdisjoint(spreads)
        or (matrix is not None and (moving or (spreads and scale != 1)))
    ):
        return None
    normal = NormalPrior(centre, scale, matrix and matrix.name, centre_unknown, spreads[0] if spreads else None)
    if not moving:
        return normal
    (unknown,) = moving.values()
    multiple, power = scale.as_coeff_exponent(unknown)
    if multiple.has(unknown) or not power.is_Number or power == 0:
        return None
    return NormalPrior(centre, scale, None, centre_unknown, unknown.name, multiple, float(power))
