"""The paragraph that gives every symbol its role, its shape and its domain."""

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.typesetting.conditions import membership
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.model.assumptions import Factor, Unknown, Variable
from whyloss.derive.symbolic.domains import REAL, Domain

_IN = ts.relation("∈")


def roles(page: Page) -> Paragraph:
    return _observations(page) + _unknowns(page) + _priors(page) + _latent(page) + _row_data(page) + _constants(page)


def _observations(page: Page) -> Paragraph:
    assumptions, notation = page.assumptions, page.notation
    described = [_observation(page, factor) for factor in assumptions.seen]
    given = in_words(map(notation.whole, notation.plates))
    if assumptions.single_observation:
        sentence = say("The response {} is observed once.", described[0])
    elif len(assumptions.observed) == 1:
        sentence = say("The {} responses {} are independent given {}.", notation.own("n").math(), described[0], given)
    else:
        sentence = say("The {} rows are independent given {}.", notation.own("n").math(), given)
        sentence += say("In row {} we observe {}.", notation.i, in_words(described))
    for factor in assumptions.seen:
        for plate in (plate for plate in factor.plates if plate != OVER_ROWS):
            size, whole = page.inline(plate.size), notation.whole(factor.variable)
            elements = say("the {} elements {} of {} are independent", size, notation.element(factor.variable), whole)
            given_what = "Given the rest of the row, {}." if len(assumptions.observed) > 1 else "Within a row, {} too."
            sentence += say(given_what, elements)
    if ends := assumptions.likelihood.law.ends:
        lower, upper = map(notation.whole, ends)
        sentence += say(
            "We do not see them, but only the ends {} and {} of an interval that holds each. Equal ends are an exact "
            "value, and an infinite end is open.",
            lower,
            upper,
        )
    if assumptions.noise is not None:
        sentence += say("Each is a signal plus its own noise {}.", notation.looks[assumptions.noise])
    return sentence


def _observation(page: Page, factor: Factor) -> Paragraph:
    notation, support = page.notation, factor.law.support
    variable = notation.variables[factor.variable.name]
    if factor.law.ends:
        return say("{}", notation.unseen)
    page.noted(sp.Tuple(support.lower, support.upper))
    if notation.axes(variable.symbol):
        return say("{}", _vector(page, variable, support))
    counted = [unknown.plates[-1].size + 1 for unknown in page.assumptions.unknowns if unknown.increasing]
    if factor.has_summaries and support.integer and (variable.levels or counted):
        return _label(page, variable, variable.levels.size if variable.levels else counted[0], "class")
    look = notation.looks[variable.symbol]
    return say("{}", look if support == REAL else membership(page.printer, look, support))


def _label(page: Page, label: Variable, count: sp.Expr, noun: str) -> Paragraph:
    values = ts.bracketed(ts.joined(ts.COMMA, [ts.ZERO, ts.DOTS, page.inline(count - 1)]), "{}")
    return say(
        f"{{}} (one of {{}} {_plural(noun)})", page.notation.looks[label.symbol] + _IN + values, page.inline(count)
    )


def _vector(page: Page, variable: Variable, domain: Domain, outer: tuple[Plate, ...] = ()) -> Paragraph:
    """One vector of an array, which `outer` picks, with the values that it may hold."""
    notation = page.notation
    name = notation.typical(notation.name(variable.symbol), (*outer, OVER_ROWS) if variable.per_row else outer)
    size = page.inline(variable.plates[-1].size)
    if variable.simplex:
        return say("{} ({} probabilities that sum to 1)", name, size)
    if domain == REAL:
        return say("{}", name + _IN + ts.scripted(atom(r"\mathbb{R}", "ℝ"), above=size))
    return say(
        "{} (with {} elements {})", name, size, membership(page.printer, notation.element(variable.symbol), domain)
    )


def _array(page: Page, variable: Variable) -> Paragraph:
    """An unknown or known array."""
    notation = page.notation
    *outer, plate = variable.plates[:-1] if variable.covariance else variable.plates
    name, size = notation.name(variable.symbol), page.inline(plate.size)
    each = in_words(_all_of(page, other) for other in outer)
    if variable.covariance:
        shape, one = size + ts.relation("×") + size, notation.typical(name, outer)
        described = say("positive definite {} matrix {}", shape, one)
        return say("a {} for each of the {}", described, each) if outer else say("the {}", described)
    if isinstance(variable, Unknown) and variable.increasing:
        first, last = notation.ends(plate)
        before, lowest, highest, after = (name.sub(page.inline(at)).math() for at in (first - 1, first, last, last + 1))
        order, infinity = ts.joined(ts.relation("<"), [lowest, ts.DOTS, highest]), page.inline(sp.oo)
        ends = before + ts.EQUALS + ts.NEGATIVE + infinity, after + ts.EQUALS + infinity
        return say("the cutpoints {} (with {} and {})", order, *ends)
    if plate.row is not None and isinstance(variable, Unknown):
        if not outer:
            return say("the {} weights {}", size, name.math())
        return say("the weights {} (a row of {} for each of the {})", name.math(), size, each)
    if notation.is_labelled(plate) and not (variable.simplex or outer):
        element = membership(page.printer, notation.element(variable.symbol), variable.domain)
        return say("{} for each of the {}", element, _all_of(page, plate))
    vector = _vector(page, variable, variable.domain, tuple(outer))
    return say("a vector {} for each of the {}", vector, each) if outer else say("the vector {}", vector)


def _all_of(page: Page, plate: Plate) -> Paragraph:
    """Such as "K classes k"."""
    noun = "outputs" if plate.noun == "element" else _plural(plate.noun)
    return say(f"{{}} {noun} {{}}", page.inline(plate.size), page.notation.index(plate))


def _plural(noun: str) -> str:
    return noun + ("es" if noun.endswith("s") else "s")


def _grouped(page: Page, variables: list[Variable]) -> Paragraph:
    """Numbers with their domains, such as σ, s > 0 and τ ∈ (0, 1)."""
    groups: dict[Domain, list[Math]] = {}
    for variable in variables:
        groups.setdefault(variable.domain, []).append(page.notation.looks[variable.symbol])
    return in_words(membership(page.printer, ts.joined(ts.COMMA, looks), domain) for domain, looks in groups.items())


def _described(page: Page, unknowns: list[Unknown]) -> Paragraph:
    inside = {operand.unknown for operand in page.assumptions.operands if not operand.specified}
    scalars: list[Variable] = [item for item in unknowns if item.is_scalar]
    arrays = [item for item in unknowns if not item.is_scalar]
    clauses = [_parameters(page, item) if item.symbol in inside else _array(page, item) for item in arrays]
    if scalars:
        noun = "the scalars {}" if scalars[1:] else "the scalar {}"
        clauses.append(say(noun, _grouped(page, scalars)) if clauses else _grouped(page, scalars))
    return in_words(clauses)


def _unknowns(page: Page) -> Paragraph:
    unknowns = [item for item in page.assumptions.unknowns if item.symbol not in page.assumptions.latent]
    if not unknowns:
        return Paragraph()
    first = unknowns[0]
    one = len(unknowns) == 1 and (
        first.is_scalar or first.covariance or first.plates[-1].noun == "element" or first.simplex
    )
    sentence = say("The unknown is {}." if one else "The unknowns are {}.", _described(page, unknowns))
    for item in unknowns:
        if item.anchored:
            first_entry = page.notation.name(item.symbol).sub(ts.ZERO).math() + ts.EQUALS + ts.ZERO
            sentence += say(
                "Only differences within {} matter, so we fix {}.", page.notation.whole(item.symbol), first_entry
            )
    return sentence


def _parameters(page: Page, unknown: Unknown) -> Paragraph:
    """Those of an unspecified function."""
    notation = page.notation
    outputs = [operand for operand in page.assumptions.operands if operand.unknown == unknown.symbol]
    names = list(dict.fromkeys(notation.name(output.form.args[0]).math() for output in outputs))
    what = "the functions {}" if names[1:] else "the function {}"
    count = say("{} ", notation.size(unknown.symbol)) if page.derivation.penalties else Paragraph()
    return say(
        f"the {{}}parameters {{}} of {what} (a network, say)", count, notation.whole(unknown.symbol), in_words(names)
    )


def _priors(page: Page) -> Paragraph:
    notation, sentence = page.notation, Paragraph()
    priors = [prior for prior in page.assumptions.priors if prior.variable not in page.assumptions.latent]
    for noun, of_vectors in (("elements", False), ("rows", True)):
        repeated = [prior for prior in priors if prior.plates and bool(prior.law.variable_shape) == of_vectors]
        if names := dict.fromkeys(notation.whole(prior.variable) for prior in repeated):
            sentence += say(f"The {noun} of {{}} are independent under the prior.", in_words(names))
    for prior in priors:
        if prior.law.stated is not prior.law:
            subject = notation.subject(prior)
            sentence += say("The prior is a density in {}, and so the mode is taken in {}.", subject, subject)
    covered = {prior.variable for prior in priors}
    if priors and (flat := [symbol for symbol in notation.unknown_symbols if symbol not in covered]):
        sentence += say("The prior is flat in {}.", in_words(map(notation.whole, flat)))
    return sentence + say("Priors on the same unknown multiply.") if len(covered) < len(priors) else sentence


def _latent(page: Page) -> Paragraph:
    assumptions = page.assumptions
    hidden = [_observation(page, factor) for factor in assumptions.observed if factor.variable in assumptions.latent]
    sentence = Paragraph()
    if hidden:
        sentence += say("Each row also has its own {}, which is latent: we never observe it.", in_words(hidden))
    if shared := [item for item in assumptions.unknowns if item.symbol in assumptions.latent]:
        sentence += say("We integrate out, and do not estimate, {}.", _described(page, shared))
    for guide in assumptions.variational:
        stand_in, own = page.notation.guide(guide.variable), _grouped(page, list(guide.parameters))
        sentence += say("The distribution {} stands in for its posterior, and has the parameters {}.", stand_in, own)
    return sentence


def _row_data(page: Page) -> Paragraph:
    assumptions, notation = page.assumptions, page.notation
    if assumptions.single_observation:
        return Paragraph()
    per_row = [
        item for item in assumptions.constants if item.per_row and item.symbol not in assumptions.likelihood.law.ends
    ]
    data = [say("its features {}", in_words(map(notation.row, notation.inputs)))] if notation.inputs else []
    data += [
        say("its label {}", _label(page, item, item.levels.size, item.levels.noun)) for item in per_row if item.levels
    ]
    data += [say("its own {}", _vector(page, item, item.domain)) for item in per_row if notation.axes(item.symbol)]
    if numbers := [item for item in per_row if not (item.levels or notation.axes(item.symbol))]:
        data.append(say("its own {}", _grouped(page, [*numbers])))
    sentence = say("Each row comes with {}.", in_words(data)) if data else Paragraph()
    for row in assumptions.bases:
        sentence += say(
            "Fixed basis functions {} give the design row {}.", notation.name(row).math(), notation.row(row)
        )
    return sentence


def _constants(page: Page) -> Paragraph:
    assumptions = page.assumptions
    shared = [item for item in assumptions.constants if assumptions.single_observation or not item.per_row]
    numbers: list[Variable] = [item for item in shared if not page.notation.axes(item.symbol)]
    sentence = Paragraph()
    if numbers:
        sentence = say(
            "The constants {} are known." if numbers[1:] else "The constant {} is known.", _grouped(page, numbers)
        )
    if arrays := [_array(page, item) for item in shared if item not in numbers]:
        sentence += say("We also know {}." if numbers else "We know {}.", in_words(arrays))
    return sentence
