"""The marginal distribution as users get it."""

import sympy as sp

from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.marginals.gaussian import linear_gaussian
from whyloss.derive.marginals.scalar import marginal_of
from whyloss.derive.model.indexing import indexed
from whyloss.derive.posteriors.public import Posterior, named_law, normal_law
from whyloss.derive.steps.derivation import Derivation


def public_marginal(derivation: Derivation) -> Posterior | None:
    """None where the integral has no name."""
    assumptions = derivation.assumptions
    if not assumptions.latent:
        raise WhylossError('This model has no latent variable to integrate out. Name one, as in latent="z".')

    def value(expr: sp.Expr) -> sp.Expr:
        return indexed(expr, assumptions)

    def work() -> Posterior | None:
        name = assumptions.response.name
        if (scalar := marginal_of(derivation)) and scalar.law:
            return named_law(scalar.law, name, value, None if scalar.law.mean is None else value(scalar.law.mean))
        if model := linear_gaussian(derivation):
            return normal_law(model.marginal.mean, model.marginal.covariance, True, (name,), scalar=False)
        return None

    return bounded(work, "Integrating out the latent variable")
