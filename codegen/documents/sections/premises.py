"""The Assumptions section: the role of each symbol, each statement, and its density."""

import sympy as sp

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
from whyloss.codegen.documents.typesetting.names import as_typed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.distributions.laws import Law, Shifted
from whyloss.derive.model.assumptions import Constant, Unknown
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import REAL, Domain

_DRAWN = ts.relation("~")


def assumptions_sections(page: Page) -> list[Section]:
    assumptions, derivation, looks = page.assumptions, page.derivation, page.notation.looks
    parts = [page.definition(symbol) for symbol, entry in page.names.entries.items() if entry.kind == "part"]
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
        variable = term.factor.variable
        subject = looks[variable] if term.index is not None else page.notation.name(variable).math()
        pairs += _stated(page, subject, term.factor.law, looks[term.symbol], page.readable(term.density))
    blocks: list[Block] = [_roles(page), *([display(parts, ",")] if parts else [])]
    return [Section("Assumptions", [*blocks, *page.explained(pairs, abreast=2)])]


def _stated(page: Page, subject: Math, law: Law, name: Math, density: sp.Expr) -> list[Row]:
    relation = ts.EQUALS if law.normalized else ts.relation("∝")
    return [Row(subject, _DRAWN + law_math(page, law)), Row(name, relation + page.math(density))]


def law_math(page: Page, law: Law) -> Math:
    arguments = []
    for keyword, value in law.arguments:
        shown = law_math(page, value) if isinstance(value, Law) else _argument(page, value)
        arguments.append((as_typed(keyword) + atom("{=}", "=") if keyword else Math()) + shown)
    return ts.called(as_typed(law.name), *arguments)


def _argument(page: Page, value: sp.Expr) -> Math:
    notation = page.notation
    if isinstance(value, fn.softmax):
        scores = page.assumptions.likelihood.slots[0]
        return ts.called(ts.word("softmax"), notation.name(scores.unknown).math() + ts.TIMES + notation.row(scores.row))
    if notation.kinds.get(value) == "cutpoints":
        return notation.name(value).math()
    return page.inline(page.density(value))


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
    if any(kind in ("class_weights", "cutpoints") for kind in notation.kinds.values()):
        classes = ts.joined(ts.COMMA, [ts.ZERO, ts.DOTS, notation.last_class()])
        response = y + ts.relation("∈") + ts.bracketed(classes, "{}")
    else:
        response = y if support == REAL else membership(page.printer, y, support)
    if assumptions.single_observation:
        roles = say("The response {} is observed once.", response)
    else:
        count = notation.own("n").math()
        roles = say("The {} responses {} are independent given {}.", count, response, page.unknowns_in_words())
    return roles + _unknowns(page) + _known(page)


def _unknowns(page: Page) -> Paragraph:
    unknowns = page.assumptions.unknowns
    clauses = [_vector(page, unknown) for unknown in unknowns if not unknown.is_scalar]
    if scalars := [item for item in unknowns if item.is_scalar]:
        listed = _grouped(page, [(page.math(item.symbol), item.domain) for item in scalars])
        clauses.append(say(("the scalars {}" if scalars[1:] else "the scalar {}") if clauses else "{}", listed))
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
    repeated = len({term.factor.variable for term in priors}) < len(priors)
    return sentence + say("Priors on the same unknown multiply." * repeated)


def _vector(page: Page, unknown: Unknown) -> Paragraph:
    notation = page.notation
    name = notation.name(unknown.symbol)
    if unknown.kind == "weights":
        return say("the {} weights {}", notation.size(unknown.symbol), name.math())
    if unknown.kind == "class_weights":
        size, classes = notation.size(unknown.symbol), notation.own("K").math()
        return say("the weights {}, a row of {} for each of the {} classes", name.math(), size, classes)
    places = (atom("-1", "−1"), ts.ZERO, notation.last_class(2), notation.last_class())
    before, first, last, after = (name.sub(place).math() for place in places)
    order, infinity = ts.joined(ts.relation("<"), [first, ts.DOTS, last]), page.inline(sp.oo)
    ends = before + ts.EQUALS + ts.NEGATIVE + infinity, after + ts.EQUALS + infinity
    return say("the cutpoints {} (with {} and {})", order, *ends)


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
    data = [say("its features {}", in_words(map(notation.row, assumptions.rows)))] if assumptions.rows else []
    data += [say("its own {}", members(per_row))] if per_row else []
    rows = say("Each row comes with {}.", in_words(data)) if data else Paragraph()
    known = "The constants {} are known." if shared[1:] else "The constant {} is known."
    return rows + (say(known, members(shared)) if shared else Paragraph())
