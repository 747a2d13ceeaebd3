"""Recognise a normal vector that is linear in each row's standard normal factors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy as sp

from whyloss.derive.marginals.gaussian import linear_gaussian
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.structure import Structure


@dataclass(frozen=True)
class FactorModel:
    """y = loadings @ z + mean + noise, with z standard normal. The noise's variance is a formula in `scale`."""

    loadings: str
    mean: str | None
    variance: sp.Expr
    scale: sp.Symbol | None  # the unknown in it, of which it is a power

    def noise_law(self, numbers: Mapping[str, Any]) -> tuple[float, float]:
        """The factor and the power for which the variance is factor · scale^power, given the constants."""
        factor, power = (self.variance, 1) if self.scale is None else self.variance.as_coeff_exponent(self.scale)
        return float(evaluated(factor, numbers)), float(power)


@lru_cache(maxsize=16)
def factor_model(structure: Structure) -> FactorModel | None:
    """None for a model of any other form."""
    model, assumptions = linear_gaussian(structure.derivation), structure.assumptions
    if model is None or model.along is None or assumptions.priors:
        return None
    unknowns = {one.symbol for one in assumptions.unknowns}

    def entry(matrix: sp.MatrixExpr) -> sp.Expr:
        """The formula of a typical entry, or of one on the diagonal."""
        number, rest = matrix.as_coeff_mmul()
        (core,) = rest.args[-1:]
        formula = model.entries[core].formula if core in model.entries else core[0, 0]
        return sp.S(number * formula).xreplace({form: symbol for symbol, form in forms.items() if symbol in unknowns})

    forms = assumptions.likelihood.forms
    loadings, mean, variance = entry(model.loading), entry(model.noise.mean), entry(model.noise.covariance)
    scales = sorted(variance.free_symbols & unknowns, key=str)
    is_power = not scales or not variance.as_coeff_exponent(scales[0])[0].has(*scales)
    used = [loadings, *scales, *([mean] if mean != 0 else [])]
    is_standard = entry(model.latent.mean) == 0 and entry(model.latent.covariance) == 1
    if not (is_standard and is_power and len(used) == len(unknowns) and set(used) == unknowns):
        return None
    scalars = [one.symbol for one in assumptions.unknowns if one.is_scalar]
    if any(one.plates for one in assumptions.constants) or mean in scalars:
        return None
    return FactorModel(loadings.name, mean.name if mean != 0 else None, variance, scales[0] if scales else None)
