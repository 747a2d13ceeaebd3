"""Which symbols are unknown, which are data of each row, and which are shared constants."""

import sympy as sp

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.derive.distributions.laws import Law
from whyloss.derive.model.domain_inference import infer_domains, requirements_of
from whyloss.derive.model.formulas import Formulas
from whyloss.derive.model.syntax.conventions import is_intercept
from whyloss.derive.symbolic import functions as fn


def scalars_of(law: Law) -> set[str]:
    """The names of the user's symbols in a law's arguments."""
    return {symbol.name for symbol in law.free_symbols if not isinstance(symbol, fn.Auxiliary)}


class Roles:
    """`presumed` holds the unknowns that nothing but a default made so. A fit's data may still give their values."""

    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.outline, self.law = formulas, formulas.outline, formulas.likelihood.law
        outline, stated = self.outline, self.outline.stated
        self.requirements = [need for draw in formulas.draws for need in requirements_of(draw.variable, draw.law)]
        self.used = set().union(*(scalars_of(draw.law) for draw in formulas.draws))
        whole = {symbol.name for symbol, domain in infer_domains(self.requirements).items() if domain.discrete}
        natural = {symbol.name for law in self.law.family() for symbol in law.own_per_row}
        limits = {symbol.name for law in self.law.family() for end in law.own_limits for symbol in end.free_symbols}

        unknowns = {*outline.weights, *stated.estimate, *(prior.variable.name for prior in formulas.priors)}
        unknowns |= {symbol.name for symbol in self.law.increasing}
        data = natural | set(stated.per_row) | (outline.data - unknowns)
        self.intercepts = self._intercepts(data | whole | set(stated.known))
        self.presumed = {intercept for _, intercept in self.intercepts} - unknowns
        given = (outline.given & scalars_of(self.law)) - unknowns - self.presumed
        if not unknowns:
            free = scalars_of(self.law) - whole - data - limits - set(stated.known)
            self.presumed = free - given or free  # `y | p ~ Bernoulli(p)` is given a parameter
        self.per_row = (data | (given - self.presumed)) - outline.weights - outline.rows - {outline.response}
        unknowns |= self.presumed
        self._check_priors()
        self._check_unknowns(unknowns, whole)
        order = [*outline.order, *sorted(unknowns)]
        self.unknowns = sorted(unknowns, key=order.index)

    def _intercepts(self, excluded: set[str]) -> list[tuple[str, str]]:
        """The weights of a predictor, with each symbol that is added to it and is named as an intercept is."""
        if not self.outline.stated.conventions:
            return []
        weights = {slot.symbol: slot.unknown.name for slot in self.formulas.predictors.values()}
        found = set()
        for total in sp.Tuple(*self.law.expressions).atoms(sp.Add):
            terms = [term.as_coeff_Mul()[1] for term in total.args]
            names = [term.name for term in terms if type(term) is sp.Symbol and is_intercept(term.name)]
            found |= {(weights[term], name) for term in terms if term in weights for name in set(names) - excluded}
        return sorted(found)

    def _check_unknowns(self, unknowns: set[str], whole: set[str]) -> None:
        if not unknowns:
            data = sorted(self.outline.data & self.used)
            hint = f" By its name, {listed(data)} is data: define it, or list it in estimate." if data else ""
            raise WhylossError(
                f"The model has nothing to estimate. Put a symbol or a predictor w @ x in the distribution.{hint}"
            )
        if clash := unknowns & (whole | self.per_row | set(self.outline.stated.per_row)):
            raise WhylossError(
                f"{min(clash)} is whole-numbered or per-row, so it cannot be estimated. Give its values as data."
            )
        if lost := unknowns - self.used - self.outline.weights:
            raise WhylossError(f"{min(lost)} cancels out of the model, so it cannot be estimated. Remove it.")

    def _check_priors(self) -> None:
        outline = self.outline
        of_rows = {*outline.stated.per_row, *outline.data}
        for prior in self.formulas.priors:
            name, law = prior.variable.name, prior.law
            if law.support.discrete or law.atoms:
                raise WhylossError(f"The prior on {name} must be continuous, and {law.name} is not. Choose another.")
            if name not in outline.weights and (law.needs_vector or law in self.formulas.laws.of_vectors):
                raise WhylossError(
                    f"A covariance belongs in a prior on weights, and {name} is not beside @. "
                    "Use Normal with a single number as its spread."
                )
            if any(isinstance(symbol, fn.Auxiliary) or symbol.name in of_rows for symbol in law.free_symbols):
                raise WhylossError(
                    f"The prior on {name} cannot depend on a row of data. Use shared constants; "
                    "known makes any name one."
                )
            if {name, outline.response} <= outline.indexed and name not in (*outline.weights, *outline.stated.estimate):
                raise WhylossError(
                    f"{name} has a distribution and a row's index, so it is a latent variable, which is not supported. "
                    "State the response's marginal distribution, or drop the index if all rows share one value."
                )
