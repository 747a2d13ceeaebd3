"""Choose how a model's latent unknowns are integrated out."""

from __future__ import annotations

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.derive.model.assumptions import Assumptions
from whyloss.fitting.latent.effects.fit import fit_effects
from whyloss.fitting.latent.evidence import fit_evidence
from whyloss.fitting.latent.mixtures.dispatch import fit_row_latent
from whyloss.fitting.latent.task import Task
from whyloss.fitting.results.result import Fit


def fit_latent(task: Task, seed: int) -> Fit:
    assumptions: Assumptions = task.parameters.structure.assumptions
    if any(one.symbol in assumptions.latent for one in assumptions.observations):
        return fit_row_latent(task, seed)
    latent = [symbol.name for symbol in assumptions.latent]
    grouped = [operand for operand in assumptions.operands if operand.labels and operand.unknown in assumptions.latent]
    if not grouped:
        return fit_evidence(task, latent)
    groupings = list(dict.fromkeys(label.name for operand in grouped for label in operand.labels))
    if len(groupings) > 1:
        raise WhylossError(
            f"Random effects can have one grouping, and this model has {listed(groupings)}. Keep one latent, and "
            "give the others a fixed effect for each level, by binding their columns as predictors."
        )
    if len(grouped) > 1 or len(latent) > 1:
        raise WhylossError(
            f"Random effects must be one unknown in one place, and this model has {listed(latent)} as latent. "
            f"Write an intercept and slopes together, as u[{groupings[0]}] @ z with u ~ MultivariateNormal(0, S)."
        )
    return fit_effects(task)
