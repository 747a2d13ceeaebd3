"""Which form a model's posterior takes, and whether its evidence is defined."""

from contextlib import suppress
from itertools import product

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.posteriors.arrays import ArrayConjugate
from whyloss.derive.posteriors.conjugate import Conjugate
from whyloss.derive.posteriors.covariances import by_squares
from whyloss.derive.posteriors.elements import by_elements
from whyloss.derive.posteriors.normal import Normal, why_not_normal
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.theory.row_totals import has_plain_rows

Form = Conjugate | ArrayConjugate | Normal


def posterior_of(derivation: Derivation) -> Form:
    """It raises a WhylossError where there is neither a closed form nor a sound approximation."""
    assumptions = derivation.assumptions
    if assumptions.latent:
        raise WhylossError(
            f"{assumptions.latent[0]} is latent, and no posterior is derived for what remains once it is summed or "
            "integrated out. Leave out latent= for the joint posterior, or see `marginal`."
        )
    if not assumptions.priors:
        name = assumptions.unknowns[0].symbol
        raise WhylossError(f"A posterior needs a prior, and this model has none. Add a statement `{name} ~ ...`.")
    found = exact_or_approximate(derivation)
    if isinstance(found, Normal) and not found.exact and (reason := why_not_normal(derivation)):
        raise WhylossError(
            f"The posterior is no distribution that is known, and Laplace's approximation does not apply: {reason}. "
            "Choose a conjugate prior, or define the posterior's family in a distribution file."
        )
    return found


def exact_or_approximate(derivation: Derivation) -> Form:
    """The closed form if there is one; or else the normal approximation, whether or not that is sound."""
    normal, assumptions = Normal(derivation), derivation.assumptions
    if len(assumptions.unknowns) == 1 or not normal.exact:
        with suppress(NoClosedForm):
            return Conjugate(assumptions)
    densities = assumptions.specified and all(factor.law.is_likelihood for factor in assumptions.observed)
    if densities and not (has_plain_rows(assumptions) or assumptions.rows):
        for rule in (by_elements, by_squares):
            with suppress(NoClosedForm):
                return rule(derivation)
    return normal


def why_no_evidence(assumptions: Assumptions) -> str | None:
    """Why p(data) is not defined, if it is not. An intercept's flat prior counts as having the density 1."""
    covered = [prior.variable for prior in assumptions.priors]
    exempt = {*covered, *assumptions.intercepts.values()}
    if flat := [unknown.symbol.name for unknown in assumptions.unknowns if unknown.symbol not in exempt]:
        return f"{listed(flat)} {'have' if flat[1:] else 'has'} no prior"
    if repeated := [symbol.name for symbol in covered if covered.count(symbol) > 1]:
        return f"the product of the priors on {repeated[0]} does not integrate to 1"
    for unknown, prior in product(assumptions.unknowns, assumptions.priors):
        if prior.variable == unknown.symbol and (
            unknown.increasing or _reaches_beyond(prior.law.support, unknown.domain)
        ):
            return f"the prior on {unknown.symbol} has mass where {unknown.symbol} cannot lie"
    if partial := [factor.law.name for factor in assumptions.factors if not factor.law.normalized]:
        return f"{partial[0]} leaves out a factor"
    return None


def _reaches_beyond(support: Domain, domain: Domain) -> bool:
    below = support.lower.is_number and support.lower < domain.lower
    return bool(below or (support.upper.is_number and support.upper > domain.upper))
