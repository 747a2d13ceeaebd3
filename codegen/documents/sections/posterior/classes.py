"""A generative classifier's probability of each class, and the shape of its log-odds."""

import sympy as sp

from whyloss.codegen.documents.sections.matrices import chain
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.theory.symbols import GIVEN
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.expectations.splitting import CONSTANT
from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.posteriors.classes import Classifier, ScoreTerm, classifier_of
from whyloss.derive.theory.instances import Solved

_EXP = atom(r"\exp ", "exp ", 1.75)


def class_sections(page: Page) -> list[Section]:
    classifier = classifier_of(page.derived)
    if classifier is None:
        return []
    notation, label = page.notation, classifier.label
    assert label.levels is not None
    k, other, score = notation.index(label.levels), notation.second_index, notation.fresh("s a delta")
    inputs = ts.joined(ts.COMMA, map(notation.whole, classifier.inputs))
    chance = ts.called(notation.mass.math(), notation.element(label.symbol) + ts.EQUALS + k + GIVEN + inputs)
    own, any_class = (ts.called(score.sub(index).math(), inputs) for index in (k, other))
    total = ts.big("Σ", other, Math(), Math(), inline=True) + _EXP + any_class
    softmax = ts.fraction(_EXP + own, total).reading(_EXP + own + atom(" / ") + total)
    with page.at_levels({label.symbol: k}):
        ordered = sorted(classifier.terms, key=lambda term: term.feature == CONSTANT)
        value = ts.signed_sum(signed for term in ordered for signed in _terms(page, term))
        shape = _shape(page, classifier, own + ts.MINUS + any_class)
    page.checked.append("the classes' scores")
    blocks: list[Block] = [
        say(
            "By Bayes' rule, the probability of class {} is its joint density over the sum of those of all classes:", k
        ),
        *page.explained([Row(chance, ts.EQUALS + softmax, boxed=True)]),
        say("The score is the logarithm of that joint density, less the terms that all classes share:"),
        *page.explained([equation(own, value)]),
        shape,
    ]
    return [Section("The class given the features", blocks)]


def _terms(page: Page, term: ScoreTerm) -> list[Signed]:
    vectors = page.printer.vectors
    for solved in term.weight.atoms(Solved):
        vector, matrix = solved.args
        product = chain(ts.transposed(vectors.closed(vector)), vectors.inverse(matrix), vectors.factor(term.feature))
        return page.terms(term.weight / solved * page.stand_in(product))
    if not term.plates:
        return page.terms(term.weight * term.feature)
    negative, summand = page.printer.summand(page.noted(term.weight * term.feature))
    return [(negative, page.notation.over_plates("Σ", term.plates) + summand)]


def _shape(page: Page, classifier: Classifier, log_odds: Math) -> Paragraph:
    inputs = in_words(map(page.notation.whole, classifier.inputs))
    opening = say("The log-odds of two classes are {}.", log_odds)
    if classifier.is_linear:
        wording = (
            "They are linear in {}, so the boundaries are flat, and the model has the form of logistic regression."
        )
        return opening + say(wording, inputs)
    others = [feature for feature in classifier.features if feature not in classifier.inputs]
    if all(isinstance(feature, InverseForm) for feature in others):
        wording = "They are quadratic in {}. They would be linear if the classes shared one covariance."
        return opening + say(wording, inputs)
    if classifier.has_fixed_features:
        features = in_words(page.inline(feature) for feature in sp.ordered(classifier.features))
        return opening + say("They are not linear in {}, but are linear in the features {}.", inputs, features)
    return opening + say("They are not linear in {}.", inputs)
