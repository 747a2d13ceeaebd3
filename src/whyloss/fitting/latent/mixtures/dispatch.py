"""Choose how each row's own latent variable is summed or integrated out."""

from __future__ import annotations

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.fitting.analysis.factor_models import factor_model
from whyloss.fitting.latent.mixtures.classes import fit_classes
from whyloss.fitting.latent.mixtures.factors import fit_factors
from whyloss.fitting.latent.task import Task
from whyloss.fitting.results.result import Fit


def fit_row_latent(task: Task, seed: int) -> Fit:
    structure = task.parameters.structure
    latent = [symbol.name for symbol in structure.assumptions.latent]
    if len(latent) == 1 and structure.layout.latent_class:
        return fit_classes(task, seed)
    if len(latent) == 1 and (model := factor_model(structure)):
        return fit_factors(task, model, seed)
    raise WhylossError(
        f"fit cannot integrate {listed(latent)} out of each row. It takes one latent class, or standard normal factors "
        "as in y ~ MultivariateNormal(W @ z + mu, sigma^2 * I) with no priors. If `marginal` names a distribution, "
        "fit that one in its place."
    )
