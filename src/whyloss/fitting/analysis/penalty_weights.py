"""Where each λ comes from: the priors' constants, the caller, or cross-validation."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.structure import structure_of
from whyloss.fitting.data.binding import Binding, is_number, left_to_estimate, no_value, symbol_named, with_estimated
from whyloss.fitting.derived_model import DerivedModel


@dataclass(frozen=True)
class Penalties:
    """`model` estimates every constant that was left unbound.

    A stated λ belongs to the J of `stated_in`, from which constants such as sigma have cancelled. Those are
    `cancelled`: they are estimated after the rest, and only then does λ imply a prior's scale.
    """

    model: DerivedModel
    stated_in: DerivedModel
    binding: Binding
    estimated: list[str]
    cancelled: list[str]
    stated: dict[str, float]
    searched: list[str]

    def lambdas(self, stated: Mapping[str, float], scalars: Mapping[str, float], total: float) -> dict[str, float]:
        """Each λ of `model`."""
        numbers, ratio = {**self.binding.numbers, **scalars}, 1.0
        if self.stated_in is not self.model:
            before, after = (evaluated(model.derivation.data.weight, numbers) for model in (self.stated_in, self.model))
            ratio = before / after
        formulas = structure_of(self.model).lambdas.items()
        return {
            name: stated[name] * ratio if name in stated else evaluated(expr, numbers, total) for name, expr in formulas
        }

    def implied(self, lambdas: Mapping[str, float], total: float) -> dict[str, float]:
        """The value of each prior's scale that a stated λ implies."""
        found = {}
        for name in (*self.stated, *self.searched):
            expr = structure_of(self.model).lambdas[name]
            unbound = [symbol for symbol in expr.free_symbols - {ROW_COUNT} if symbol.name not in self.binding]
            if len(unbound) == 1 and lambdas[name] > 0:
                scale, lam = unbound[0], sp.Dummy("λ", positive=True)
                if len(roots := sp.solve(expr - lam, scale)) == 1:
                    found[scale.name] = evaluated(roots[0], {**self.binding.numbers, lam.name: lambdas[name]}, total)
        return found


def plan_penalties(model: DerivedModel, binding: Binding, lam: Any) -> Penalties:
    estimated = left_to_estimate(model, binding)
    whole = with_estimated(model, estimated)
    structure = structure_of(whole)
    for name in structure.penalty_constants:
        if name not in binding:
            raise no_value(name)
    needs = {name: [x for x in used if x not in binding] for name, used in structure.lambda_constants.items()}
    chosen = _chosen(lam, needs)
    for name, unbound in needs.items():
        if unbound and name not in chosen:
            raise no_value(unbound[0], ', or give the penalty weight: lam=NUMBER or lam="cv" (--lam)')
        elsewhere = structure.likelihood_constants + structure.penalty_constants
        scales = [scale for scale in structure.lambda_constants[name] if scale not in elsewhere]
        if name in chosen and scales and not unbound:
            raise WhylossError(f"{name} is given twice: by lam, and by the value of {scales[0]}. Keep one.")
    cancelled = []
    if chosen and len(chosen) == len(needs):
        cancelled = [name for name in estimated if name in structure.dispersions and name not in structure.in_priors]
    stated_in = with_estimated(model, set(estimated) - set(cancelled))
    if len(stated_in.derivation.lambdas) != len(needs):
        stated_in, cancelled = whole, []
    stated = {name: float(value) for name, value in chosen.items() if not isinstance(value, str)}
    return Penalties(
        whole, stated_in, binding, estimated, cancelled, stated, [name for name in chosen if name not in stated]
    )


def _chosen(lam: Any, needs: Mapping[str, list[str]]) -> dict[str, Any]:
    if lam is None:
        return {}
    if not needs:
        raise WhylossError("lam is given, but the objective has no λ. Add a prior, such as w ~ Normal(0, sigma_w).")
    if isinstance(lam, Mapping):
        chosen = {symbol_named(name, needs, "lam"): value for name, value in lam.items()}
    elif isinstance(lam, (list, tuple)) and len(lam) == len(needs):
        chosen = dict(zip(needs, lam, strict=True))
    else:
        chosen = dict.fromkeys([name for name, unbound in needs.items() if unbound] or needs, lam)
    for value in chosen.values():
        if not (value == "cv" if isinstance(value, str) else is_number(value) and 0 <= value < math.inf):
            raise WhylossError(
                f'lam must be "cv" or a number that is not negative, or one of those for each of {", ".join(needs)}; '
                f"got {quoted(value)}."
            )
    return chosen
