"""What a model says of its random effects: where they enter, and whether their distribution is normal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.analysis.convexity import constant_curvature
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.maps.slots import Slot
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative, switches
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
    matrix: str | None = None
    centre_unknown: str | None = None
    spread_unknown: str | None = None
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

    def root_at(self, numbers: Numbers, size: int) -> np.ndarray:
        try:
            return np.linalg.cholesky(self.covariance_at(numbers, size))
        except np.linalg.LinAlgError:
            raise WhylossError("The covariance of the effects must be positive definite. Bind another value.") from None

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
    """None unless it is normal, its centre is known or one unknown, and so is its spread."""
    unknowns = {unknown.symbol for unknown in structure.assumptions.unknowns}
    if (normal := _as_stated(prior)) is None:
        return None
    if normal.centre in unknowns:
        normal = replace(normal, centre_unknown=normal.centre.name)
    elif not unknowns.isdisjoint(normal.centre.free_symbols):
        return None
    spreads = {one for one in unknowns if one in normal.scale.free_symbols or one.name == normal.matrix}
    if not spreads:
        return normal
    spread, *others = spreads
    # The search gives a spread either sign, which neither a prior nor the likelihood could take.
    if others or spread.name in structure.penalized or any(slot.unknown == spread for slot in structure.slots):
        return None
    if normal.is_matrix:
        return replace(normal, spread_unknown=spread.name) if normal.scale == 1 else None
    factor, power = normal.scale.as_coeff_exponent(spread)
    if factor.has(spread) or not power.is_Number:
        return None
    return replace(normal, spread_unknown=spread.name, factor=factor, power=float(power))


def _as_stated(prior: Term) -> NormalPrior | None:
    """A density of single numbers is normal if its logarithm is a parabola on the whole line."""
    law, u = prior.factor.law, prior.factor.variable
    if (matrix := getattr(law, "covariance", None)) is not None:
        return NormalPrior(law.center, sp.sqrt(getattr(law, "scale", sp.S.One)), matrix.name)  # type: ignore[attr-defined]
    slope = derivative(prior.nll, u)
    precision = sp.expand(derivative(slope, u))
    if law.support != REAL or precision.has(u) or switches(prior.factor.density, frozenset({u})):
        return None
    centre = sp.expand(-slope.xreplace({u: 0}) / precision)
    return NormalPrior(centre, sp.powdenest(precision**-sp.S.Half, force=True))
