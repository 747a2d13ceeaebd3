"""A row's density as h(y)·exp(Σ ηⱼTⱼ(y) - A), and so the statistics that are sufficient for the unknowns."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.analysis.spot_checks import SpotChecker
from whyloss.derive.distributions.combinators import RightCensored
from whyloss.derive.expectations.parameters import plainest
from whyloss.derive.expectations.splitting import CONSTANT, Splitter, exponentiated, joined
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.tidying import factored, tidied
from whyloss.derive.theory.row_totals import by_statistic, has_plain_rows

_MOST_STATISTICS = 5


@dataclass(frozen=True)
class ExponentialForm:
    """The natural parameters and the normaliser are in the likelihood's slots."""

    natural: dict[sp.Expr, sp.Expr]  # each statistic T, with its natural parameter η
    normaliser: sp.Expr  # A
    base: sp.Expr  # h

    @property
    def log_density(self) -> sp.Expr:
        return joined(self.natural) - self.normaliser + sp.log(self.base)


def censoring_flags(factor: Factor) -> frozenset[sp.Symbol]:
    """The flags that say whether a row's event was seen. They are as much an outcome as the response is."""
    return frozenset().union(*(law.own_per_row for law in factor.law.family() if isinstance(law, RightCensored)))


def exponential_form(assumptions: Assumptions) -> ExponentialForm | None:
    """None if no such form is found. It holds inside the support, which may itself move with the unknowns."""
    factor, knowledge = assumptions.likelihood, assumptions.knowledge
    outcomes, data = censoring_flags(factor) | {factor.variable}, assumptions.per_row - factor.variables
    if not has_plain_rows(assumptions):
        return None
    try:
        terms = Splitter(factor.variables, knowledge).log_terms(factor.density)
    except NoClosedForm:
        return None
    if any(symbols_of(function) & outcomes for function in terms):
        return None
    log_base, normaliser, natural = terms.pop(CONSTANT, sp.S.Zero), sp.S.Zero, dict[sp.Expr, sp.Expr]()
    for function, coefficient in terms.items():
        for statistic, share in by_statistic(coefficient, data).items():
            if symbols_of(statistic) & outcomes:
                natural[statistic] = natural.get(statistic, sp.S.Zero) + share * function
            else:
                normaliser -= share * function * statistic
    natural = _without_repeats(natural, factor.variables)
    if len(natural) > _MOST_STATISTICS:
        return None
    form = ExponentialForm(
        {statistic: plainest(value, knowledge) for statistic, value in natural.items()},
        tidied(normaliser, knowledge.nonnegative, by_terms=True),
        exponentiated(log_base),
    )
    SpotChecker(assumptions).equal(form.log_density, sp.log(factor.density), "The exponential-family form")
    return form


def _without_repeats(natural: dict[sp.Expr, sp.Expr], variables: frozenset[sp.Symbol]) -> dict[sp.Expr, sp.Expr]:
    """Statistics whose natural parameters are multiples of one another act as one."""
    merged: dict[sp.Expr, sp.Expr] = {}  # each natural parameter, with its statistic
    for statistic in sorted(natural, key=sp.default_sort_key):
        ratios = {other: factored(natural[statistic] / other) for other in merged}
        twin = next((other for other, ratio in ratios.items() if not symbols_of(ratio) & variables), None)
        if twin is not None:
            merged[twin] += ratios[twin] * statistic
        elif factored(natural[statistic]) != 0:
            merged[natural[statistic]] = statistic
    return {statistic: value for value, statistic in merged.items()}
