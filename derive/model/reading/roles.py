"""Which symbols are unknown, which are data of each row, and which are shared constants."""

import sympy as sp

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.derive.distributions.laws import Law
from whyloss.derive.model.reading.domain_inference import infer_domains, requirements_of
from whyloss.derive.model.reading.formulas import Draw, Formulas
from whyloss.derive.model.reading.shapes import Shapes
from whyloss.derive.model.syntax.conventions import is_intercept
from whyloss.derive.symbolic import functions as fn


def names_of(law: Law) -> set[str]:
    """The user's names that stand by themselves in a law's arguments."""
    return {symbol.name for symbol in law.free_symbols - law.computed if not isinstance(symbol, fn.Auxiliary)}


class Roles:
    """`presumed` holds the unknowns that nothing but a default made so. A fit's data may still give their values."""

    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.outline, self.shapes = formulas, formulas.outline, Shapes(formulas)
        outline, stated = self.outline, self.outline.stated
        self.observed = {draw.variable.name for draw in formulas.observed}
        self.with_priors = {prior.variable.name for prior in formulas.priors}
        self.requirements = [need for draw in formulas.draws for need in requirements_of(draw.variable, draw.law)]
        self.used = set().union(*(names_of(draw.law) for draw in formulas.draws)) | outline.labels
        whole = {symbol.name for symbol, domain in infer_domains(self.requirements).items() if domain.discrete}
        laws = [law for draw in formulas.observed for law in draw.law.family()]
        natural = {symbol.name for law in laws for symbol in law.own_per_row} | outline.labels
        limits = {symbol.name for law in laws for end in law.own_limits for symbol in end.free_symbols}

        stated_unknowns = {*outline.weights, *stated.estimate, *self.with_priors}
        stated_unknowns |= {symbol.name for law in laws for symbol in law.increasing}
        unknowns = stated_unknowns | outline.arrays
        data = natural | set(stated.per_row) | (outline.data - unknowns) | self.observed
        settled = data | whole | set(stated.known)
        self.intercepts = self._intercepts(settled)
        self.presumed = {intercept for _, intercept in self.intercepts} - unknowns
        given = (outline.given & self.used) - unknowns - self.presumed - self.shapes.axes.keys()
        for draw in formulas.draws:
            if draw.variable.name in (*self.observed, *outline.latent):
                free = names_of(draw.law) - settled - limits - unknowns
                self.presumed |= free & self.shapes.axes.keys()
                if outline.latent or not self._read_by(draw) & stated_unknowns:
                    self.presumed |= free - given or free  # `y | p ~ Bernoulli(p)` is given a parameter
        self.per_row = (data | (given - self.presumed)) - outline.weights - outline.rows - self.observed
        unknowns |= self.presumed
        self._check_priors()
        self._check_labels()
        self._check_unknowns(unknowns, whole)
        order = [*outline.order, *sorted(unknowns)]
        self.unknowns = sorted(unknowns, key=order.index)
        ends = [end.name for law in laws for end in law.ends]  # the upper one comes right after the response
        names = dict.fromkeys([*ends, *outline.order])
        self.constants = [name for name in names if name in self.used - unknowns - self.observed]

    def _read_by(self, draw: Draw) -> set[str]:
        """The names in a law's arguments, with those behind its predictors."""
        references = self.shapes.references
        return names_of(draw.law) | {references[one].array.name for one in draw.law.free_symbols & references.keys()}

    def _intercepts(self, settled: set[str]) -> list[tuple[str, str]]:
        """The weights of a predictor, with each unknown that is added to it and so is its intercept."""
        references = self.shapes.references
        weights = {one: references[one].array.name for one in references if references[one].row or references[one].call}

        def as_intercept(term: sp.Expr) -> str | None:
            if isinstance(term, fn.Picked):  # with a prior, the levels' effects are deviations from an intercept
                return None if references[term].array.name in self.with_priors else references[term].array.name
            named = type(term) is sp.Symbol and term.name not in settled
            return term.name if named and (is_intercept(term.name) or term.name in self.shapes.axes) else None

        found = set()
        arguments = [expr for draw in self.formulas.observed for expr in draw.law.expressions]
        for total in sp.Tuple(*arguments).atoms(sp.Add) if self.outline.stated.conventions else ():
            terms = [term.as_coeff_Mul()[1] for term in total.args]
            names = [name for name in map(as_intercept, terms) if name]
            found |= {(weights[term], name) for term in terms if term in weights for name in names}
        return sorted(found)

    def _check_unknowns(self, unknowns: set[str], whole: set[str]) -> None:
        outline = self.outline
        if not unknowns:
            data = sorted(outline.data & self.used)
            hint = f" By its name, {listed(data)} is data: define it, or list it in estimate." if data else ""
            raise WhylossError(
                f"The model has nothing to estimate. Put a symbol or a predictor w @ x in the distribution.{hint}"
            )
        if clash := unknowns & (whole | self.per_row | self.observed | set(outline.stated.per_row)):
            raise WhylossError(
                f"{min(clash)} is whole-numbered or per-row, so it cannot be estimated. Give its values as data."
            )
        if lost := unknowns - self.used - outline.weights - outline.arrays:
            raise WhylossError(f"{min(lost)} cancels out of the model, so it cannot be estimated. Remove it.")

    def _check_labels(self) -> None:
        for draw in self.formulas.observed:
            name, support = draw.variable.name, draw.law.support
            if name in self.outline.labels and not (support.integer and support.lower == 0 and not draw.indices):
                raise WhylossError(
                    f"{name} is used as an index, so it must be one whole number from 0, which {draw.law.name} does "
                    "not give. Use Categorical(p)."
                )

    def _check_priors(self) -> None:
        outline = self.outline
        of_rows = {*outline.stated.per_row, *outline.data, *outline.labels, *self.observed}
        for prior in self.formulas.priors:
            name, law = prior.variable.name, prior.law
            if law.support.discrete or law.atoms:
                raise WhylossError(f"The prior on {name} must be continuous, and {law.name} is not. Choose another.")
            if not law.is_likelihood:
                raise WhylossError(f"{law.name} is a loss, so it cannot be the prior on {name}. Choose a distribution.")
            if any(isinstance(symbol, fn.Auxiliary) or symbol.name in of_rows for symbol in law.free_symbols):
                raise WhylossError(
                    f"The prior on {name} cannot depend on a row of data. Use shared constants; "
                    "known makes any name one."
                )
            if prior.indices and name not in self.shapes.axes:
                raise WhylossError(f"{name} has an index in its prior, and none where it is used. Index it alike.")
            is_array = name in (*self.shapes.axes, *outline.stated.estimate)
            if {name, outline.response} <= outline.indexed and not is_array:
                raise WhylossError(
                    f"{name} has a distribution and a row's index, so it is a latent variable: say latent={name!r} "
                    f"(--latent {name}). If all rows share one value, drop the index."
                )
