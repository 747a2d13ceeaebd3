"""The Assumptions section: the role of each symbol, each statement, and its density."""

import sympy as sp

from whyloss.codegen.documents.sections.laws import law_math
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Paragraph,
    Row,
    Section,
    display,
    equation,
    in_words,
    say,
)
from whyloss.codegen.documents.typesetting.conditions import membership
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.analysis.abbreviations import Abbreviation
from whyloss.derive.distributions.laws import Law, Shifted
from whyloss.derive.maps.plates import CLASS_COUNT
from whyloss.derive.model.assumptions import Constant, Unknown
from whyloss.derive.symbolic.domains import REAL, Domain

_DRAWN = ts.relation("~")


def assumptions_sections(page: Page) -> list[Section]:
    assumptions, derivation, looks = page.assumptions, page.derivation, page.notation.looks
    parts = [_part(page, entry) for entry in page.names.entries.values() if entry.kind == "part"]
    law, y = assumptions.likelihood.law, looks[assumptions.response]
    if isinstance(law, Shifted):
        noise = assumptions.noise
        signal = page.terms(page.names.shortened(law.signal, ["part"])) if law.signal != 0 else []
        parts.append(equation(y, ts.signed_sum(signal + page.terms(law.factor * noise))))
        name = ts.called(page.notation.density.math(), looks[noise])
        pairs = _stated(page, looks[noise], law.noise, name, page.names.shortened(law.noise.density(noise), ["part"]))
    else:
        joins = any(step.rule == "join cases" for step in derivation.steps)
        density = page.density(assumptions.likelihood.density if joins else derivation.data.density)
        pairs = _stated(page, y, law, looks[derivation.data.symbol], density)
    for term in derivation.penalties:
        subject = page.notation.subject(term.factor)
        pairs += _stated(page, subject, term.factor.law.stated, looks[term.symbol], page.readable(term.density))
    blocks: list[Block] = [_roles(page), *([display(parts, ",")] if parts else [])]
    return [Section("Assumptions", [*blocks, *page.explained(pairs, abreast=2)])]


def _part(page: Page, entry: Abbreviation) -> Row:
    """A named part. One that was typed as a link is shown that way first."""
    row = page.definition(entry.symbol)
    link = next((link for link in page.assumptions.links if link.name == entry.hint), None)
    if link is None:
        return row
    left = link.left.xreplace({symbol: entry.symbol for symbol in link.left.free_symbols if symbol.name == link.name})
    typed = equation(page.math(left), page.math(page.names.shortened(link.right, ["part"])))
    return Row(typed.left, typed.right + ts.WIDE_COMMA + ts.prose("so ") + row.left + row.right)


def _stated(page: Page, subject: Math, law: Law, name: Math, density: sp.Expr) -> list[Row]:
    relation = ts.EQUALS if law.normalized else ts.relation("∝")
    return [Row(subject, _DRAWN + law_math(page, law, subject)), Row(name, relation + page.math(density))]


def _grouped(page: Page, members: list[tuple[Math, Domain | None]]) -> Paragraph:
    """Symbols with their domains, such as σ, s > 0 and τ ∈ (0, 1). Vectors and matrices have none."""
    groups: dict[Domain | None, list[Math]] = {}
    for look, domain in members:
        groups.setdefault(domain, []).append(look)
    return in_words(
        shown
        for domain, looks in groups.items()
        for shown in (looks if domain is None else [membership(page.printer, ts.joined(ts.COMMA, looks), domain)])
    )


def _roles(page: Page) -> Paragraph:
    assumptions, notation = page.assumptions, page.notation
    y, support = notation.looks[assumptions.response], assumptions.likelihood.law.support
    page.noted(sp.Tuple(support.lower, support.upper))
    if assumptions.likelihood.has_summaries and notation.has(CLASS_COUNT):
        classes = ts.joined(ts.COMMA, [ts.ZERO, ts.DOTS, page.inline(CLASS_COUNT - 1)])
        response = say(
            "{}, each one of {} classes,", y + ts.relation("∈") + ts.bracketed(classes, "{}"), page.inline(CLASS_COUNT)
        )
    else:
        response = say("{}", y if support == REAL else membership(page.printer, y, support))
    if assumptions.single_observation:
        roles = say("The response {} is observed once.", response)
    else:
        count = notation.own("n").math()
        roles = say("The {} responses {} are independent given {}.", count, response, page.unknowns_in_words())
    if assumptions.noise is not None:
        roles += say("Each is a signal plus its own noise {}.", notation.looks[assumptions.noise])
    return roles + _unknowns(page) + _known(page)


def _unknowns(page: Page) -> Paragraph:
    unknowns = page.assumptions.unknowns
    inside = {operand.unknown for operand in page.assumptions.likelihood.operands if not operand.specified}
    scalars = [item for item in unknowns if item.is_scalar and item.symbol not in inside]
    clauses = [
        _functions(page, item) if item.symbol in inside else _array(page, item)
        for item in unknowns
        if item not in scalars
    ]
    if scalars:
        listed = _grouped(page, [(page.math(item.symbol), item.domain) for item in scalars])
        noun = "the scalars {}" if scalars[1:] else "the scalar {}"
        clauses.append(say(noun, listed) if clauses else listed)
    one = page.scalars_only and len(unknowns) == 1
    priors = page.derivation.penalties
    vectors = dict.fromkeys(page.notation.name(term.index).math() for term in priors if term.index is not None)
    if vectors and len(clauses) == 1:
        sentence = say("The unknowns are {}, independent under the prior.", clauses[0])
    else:
        sentence = say("The unknown is {}." if one else "The unknowns are {}.", in_words(clauses))
        sentence += (
            say("The elements of {} are independent under the prior.", in_words(vectors)) if vectors else Paragraph()
        )
    for term in priors:
        if term.factor.law.stated is not term.factor.law:
            subject = page.notation.subject(term.factor)
            sentence += say("The prior is a density in {}, and so the mode is taken in {}.", subject, subject)
    if priors and (flat := [item for item in unknowns if all(term.factor.variable != item.symbol for term in priors)]):
        sentence += say("The prior is flat in {}.", in_words(page.notation.whole(item.symbol) for item in flat))
    repeated = len({term.factor.variable for term in priors}) < len(priors)
    return sentence + say("Priors on the same unknown multiply.") if repeated else sentence


def _functions(page: Page, unknown: Unknown) -> Paragraph:
    notation = page.notation
    outputs = [operand for operand in page.assumptions.likelihood.operands if operand.unknown == unknown.symbol]
    names = list(dict.fromkeys(notation.name(output.form.args[0]).math() for output in outputs))
    what = "the functions {}" if names[1:] else "the function {}"
    count = say("{} ", notation.size(unknown.symbol)) if unknown.plates and page.derivation.penalties else Paragraph()
    return say(
        f"the {{}}parameters {{}} of {what} (a network, say)", count, notation.whole(unknown.symbol), in_words(names)
    )


def _array(page: Page, unknown: Unknown) -> Paragraph:
    notation, (*outer, plate) = page.notation, unknown.plates
    name, size = notation.name(unknown.symbol), notation.size(unknown.symbol)
    noun = "weights" if plate.row is not None else _plural(plate.noun)
    if unknown.increasing:
        first, last = notation.ends(plate)
        before, lowest, highest, after = (name.sub(page.inline(at)).math() for at in (first - 1, first, last, last + 1))
        order, infinity = ts.joined(ts.relation("<"), [lowest, ts.DOTS, highest]), page.inline(sp.oo)
        ends = before + ts.EQUALS + ts.NEGATIVE + infinity, after + ts.EQUALS + infinity
        return say(f"the {noun} {{}} (with {{}} and {{}})", order, *ends)
    if not outer:
        return say(f"the {{}} {noun} {{}}", size, name.math())
    counts = in_words(say(f"{{}} {_plural(other.noun)}", page.inline(other.size)) for other in outer)
    return say(f"the {noun} {{}}, a row of {{}} for each of the {{}}", name.math(), size, counts)


def _plural(noun: str) -> str:
    return noun + ("es" if noun.endswith("s") else "s")


def _known(page: Page) -> Paragraph:
    assumptions, notation = page.assumptions, page.notation

    def members(constants: list[Constant]) -> Paragraph:
        return _grouped(
            page,
            [
                (notation.looks[item.symbol], item.domain if item.symbol in assumptions.domains else None)
                for item in constants
            ],
        )

    per_row = [item for item in assumptions.constants if item.per_row and not assumptions.single_observation]
    shared = [item for item in assumptions.constants if item not in per_row]
    data = [say("its features {}", in_words(map(notation.row, notation.inputs)))] if notation.inputs else []
    data += [say("its own {}", members(per_row))] if per_row else []
    rows = say("Each row comes with {}.", in_words(data)) if data else Paragraph()
    for row in assumptions.bases:
        rows += say("Fixed basis functions {} give the design row {}.", notation.name(row).math(), notation.row(row))
    known = "The constants {} are known." if shared[1:] else "The constant {} is known."
    return rows + (say(known, members(shared)) if shared else Paragraph())
