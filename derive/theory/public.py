"""An estimator's properties in SymPy's own sums and matrices, by the name of each unknown."""

from functools import cached_property

import sympy as sp

from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.indexing import indexed
from whyloss.derive.solutions.statistics import for_one_row
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.theory.properties import Properties
from whyloss.derive.theory.regression import Regression

_DOING = "Deriving this estimator's properties"


def subject_name(subject: sp.Expr) -> str:
    """An unknown, or a function of one, as it is typed: sigma^2."""
    return str(subject).replace("**", "^")


def published(expr: sp.Expr, assumptions: Assumptions, regression: Regression | None = None) -> sp.Expr:
    """A formula in totals as users get it. Each vector or diagonal matrix of ours is given entry by entry."""
    if not expr.has(sp.MatrixSymbol):
        return indexed(for_one_row(expr) if assumptions.single_observation else expr, assumptions)
    return expr.xreplace(regression.spelt_out() if regression else {})


class PublicProperties:
    def __init__(self, derivation: Derivation) -> None:
        self._properties = Properties(derivation)

    def _by_name(self, found: dict[sp.Expr, sp.Expr]) -> dict[str, sp.Expr]:
        assumptions, regression = self._properties.assumptions, self._properties.regression
        return {subject_name(subject): published(value, assumptions, regression) for subject, value in found.items()}

    @cached_property
    def bias(self) -> dict[str, sp.Expr]:
        return bounded(
            lambda: self._by_name({one.subject: one.bias.value for one in self._properties.behaviours}), _DOING
        )

    @cached_property
    def variance(self) -> dict[str, sp.Expr]:
        def work() -> dict[str, sp.Expr]:
            return self._by_name(
                {one.subject: one.variance.value for one in self._properties.behaviours if one.variance}
            )

        return bounded(work, _DOING)

    @cached_property
    def cramer_rao(self) -> dict[str, sp.Expr]:
        return bounded(lambda: self._by_name(self._properties.bounds), _DOING)

    @cached_property
    def jeffreys_prior(self) -> sp.Expr:
        properties = self._properties
        prior = bounded(lambda: properties.jeffreys_prior, _DOING)
        if prior is None:
            raise WhylossError(
                "Jeffreys' prior needs the Fisher information, and that was not found in closed form for this model. "
                "It does not exist where the support moves with an unknown. `information` gives the observed one."
            )
        return bounded(lambda: published(prior, properties.assumptions, properties.regression), _DOING)
