"""A generative classifier's P(class | features), by Bayes' rule, as the softmax of a score for each class."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.expectations.matching import WORKING_DIGITS, agrees
from whyloss.derive.expectations.splitting import CONSTANT, Splitter
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions, Variable
from whyloss.derive.posteriors.pieces import pieces_of
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.tidying import tidied
from whyloss.derive.theory.instances import Solved, small_instance


@dataclass(frozen=True)
class ScoreTerm:
    """weight·feature, summed over `plates`. The formulas are in forms, with the label standing for the class."""

    weight: sp.Expr
    feature: sp.Expr
    plates: tuple[Plate, ...]


@dataclass(frozen=True)
class Classifier:
    """The log-odds of two classes are the difference of their scores."""

    label: Variable
    inputs: tuple[sp.Symbol, ...]
    terms: tuple[ScoreTerm, ...]

    @property
    def features(self) -> list[sp.Expr]:
        return list(dict.fromkeys(term.feature for term in self.terms if term.feature != CONSTANT))

    @property
    def is_linear(self) -> bool:
        return all(feature in self.inputs for feature in self.features)

    @property
    def has_fixed_features(self) -> bool:
        """Whether the score is linear in some functions of the inputs that are the same for every class."""
        return not any(feature.has(self.label.symbol) for feature in self.features)


def class_label(assumptions: Assumptions) -> Variable | None:
    """The one observed class on which the other observed variables depend."""
    labels = [one for one in assumptions.observations if one.levels]
    return labels[0] if len(labels) == 1 and not assumptions.latent and assumptions.specified else None


def classifier_of(derivation: Derivation) -> Classifier | None:
    assumptions, label = derivation.assumptions, class_label(derivation.assumptions)
    if label is None or len(assumptions.observed) < 2:
        return None
    inputs = tuple(one.symbol for one in assumptions.observations if one is not label)
    weights: dict[tuple[sp.Expr, tuple[Plate, ...]], sp.Expr] = {}
    for term in derivation.observed:
        for one in _score_terms(term, inputs, assumptions):
            own = sp.Add(*(part for part in sp.Add.make_args(one.weight) if (part * one.feature).has(label.symbol)))
            weights[one.feature, one.plates] = weights.get((one.feature, one.plates), sp.S.Zero) + own
    terms = tuple(ScoreTerm(weight, *key) for key, weight in weights.items() if weight != 0)
    classifier = Classifier(label, inputs, terms)
    _check(classifier, assumptions)
    return classifier


def _score_terms(term: Term, inputs: tuple[sp.Symbol, ...], assumptions: Assumptions) -> list[ScoreTerm]:
    """A factor's log density, term by term in the inputs. A summary that holds an input counts as one."""
    forms, found = term.factor.forms, []
    varying = {*inputs, *(symbol for symbol, form in forms.items() if symbols_of(form) & set(inputs))}
    for piece in pieces_of(term):
        plates = tuple(plate for plate in piece.plates if plate != OVER_ROWS)
        try:
            terms = Splitter(varying, assumptions.knowledge).terms(piece.formula)
        except NoClosedForm:
            terms = {piece.formula: sp.S.One}
        for function, value in terms.items():
            weight = tidied(value, assumptions.knowledge.nonnegative, by_terms=True).xreplace(forms)
            found += _opened(ScoreTerm(weight, function.xreplace(forms), plates), inputs, assumptions)
    return found


def _opened(term: ScoreTerm, inputs: tuple[sp.Symbol, ...], assumptions: Assumptions) -> list[ScoreTerm]:
    """(x - m)ᵀS⁻¹(x - m) = xᵀS⁻¹x - 2(S⁻¹m)ᵀx + mᵀS⁻¹m."""
    if not isinstance(term.feature, InverseForm):
        return [term]
    gap, matrix = term.feature.args
    x = next((one for one in assumptions.observations if one.symbol in inputs and one.symbol in gap.args), None)
    if x is None:
        return [term]
    centre = x.symbol - gap
    return [
        ScoreTerm(term.weight, InverseForm(x.symbol, matrix), term.plates),
        ScoreTerm(-2 * term.weight * Solved(centre, matrix), x.symbol, (*term.plates, x.plates[-1])),
        ScoreTerm(term.weight * InverseForm(centre, matrix), CONSTANT, term.plates),
    ]


def _check(classifier: Classifier, assumptions: Assumptions) -> None:
    """The scores differ from the logarithm of the joint density by the same amount for every class."""
    label = classifier.label
    assert label.levels is not None
    with mp.workdps(WORKING_DIGITS):
        instance, gaps = small_instance(assumptions), []
        for level in range(instance.length(label.levels.size)):
            instance.put(label.symbol, 0 * instance.arrays[label.symbol] + level)
            scores = (instance.total(one.weight * one.feature, (OVER_ROWS, *one.plates)) for one in classifier.terms)
            gaps.append(instance.log_density(assumptions.observed) - mp.fsum(scores))
        if not all(agrees(gap, gaps[0]) for gap in gaps):
            raise FailedStep("The classes' scores failed their check against Bayes' rule. Please report the model.")
