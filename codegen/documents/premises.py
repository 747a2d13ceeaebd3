"""The Assumptions section: the role of each symbol, each statement, and its density."""

import sympy as sp

from whyloss.codegen.documents import typeset as ts
from whyloss.codegen.documents.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.names import as_typed
from whyloss.codegen.documents.page import Page
from whyloss.codegen.documents.typeset import Math, atom
from whyloss.derive import functions as fn
from whyloss.derive.assumptions import Constant
from whyloss.derive.domains import REAL, Domain
from whyloss.derive.laws import Law, Shifted

_DRAWN = ts.relation("~")


def assumptions_section(page: Page) -> Section:
    assumptions, derivation, looks = page.assumptions, page.derivation, page.notation.looks
    parts = [page.definition(symbol) for symbol, entry in page.names.entries.items() if entry.kind == "part"]
    law, pairs = assumptions.likelihood.law, []
    if isinstance(law, Shifted):
        noise = assumptions.noise
        signal = page.terms(page.names.shortened(law.signal, ["part"])) if law.signal != 0 else []
        parts.append(equation(looks[assumptions.response], ts.signed_sum(signal + page.terms(law.factor * noise))))
        density = page.names.shortened(law.noise.density(noise), ["part"])
        name = ts.called(page.notation.density.math(), looks[noise])
        pairs += [Row(looks[noise], _DRAWN + law_math(page, law.noise)), equation(name, page.math(density))]
    else:
        joins = any(step.rule == "join cases" for step in derivation.steps)
        density = page.readable(assumptions.likelihood.density if joins else derivation.data.density)
        relation = ts.EQUALS if law.normalized else ts.relation("∝")
        pairs.append(Row(looks[assumptions.response], _DRAWN + law_math(page, law)))
        pairs.append(Row(looks[derivation.data.symbol], relation + page.math(density)))
    for term in derivation.penalties:
        variable, prior = term.factor.variable, term.factor.law
        subject = looks[variable] if term.index is not None else page.notation.name(variable).math()
        relation = ts.EQUALS if prior.normalized else ts.relation("∝")
        pairs.append(Row(subject, _DRAWN + law_math(page, prior)))
        pairs.append(Row(looks[term.symbol], relation + page.math(page.readable(term.density))))
    blocks: list[Block] = [_roles(page)]
    if parts:
        blocks += [*page.explained(parts), say("The distributions are" if len(pairs) > 2 else "The distribution is")]
    return Section("Assumptions", [*blocks, *page.explained(pairs, abreast=2)])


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
    return page.inline(page.names.shortened(value, None if page.abbreviating else ["part"]))


def _grouped(page: Page, members: list[tuple[Math, Domain]]) -> Paragraph:
    """Symbols with their domains: σ, s > 0 and 0 < τ < 1."""
    groups: dict[object, tuple[Domain, list[Math]]] = {}
    for look, domain in members:
        joint = domain.upper == sp.oo and domain != REAL
        groups.setdefault(domain if joint else look, (domain, []))[1].append(look)
    shown = (
        looks[0] if domain == REAL else page.printer.membership(ts.joined(ts.COMMA, looks), domain)
        for domain, looks in groups.values()
    )
    return in_words(shown)


def _roles(page: Page) -> Paragraph:
    assumptions, notation = page.assumptions, page.notation
    y, support = notation.looks[assumptions.response], assumptions.likelihood.law.support
    page.noted(sp.Tuple(support.lower, support.upper))
    if any(kind in ("class_weights", "cutpoints") for kind in notation.kinds.values()):
        classes = ts.joined(ts.COMMA, [ts.ZERO, atom(r"\dots", "…", 1.4), notation.last_class()])
        response = y + ts.relation("∈") + ts.bracketed(classes, "{}")
    else:
        response = y if support == REAL else page.printer.membership(y, support)
    if assumptions.single_observation:
        roles = say("The response {} is observed once.", response)
    else:
        count = notation.own("n").math()
        roles = say("The {} responses {} are independent given {}.", count, response, page.unknowns_in_words())
    return roles + _unknowns(page) + _known(page)


def _unknowns(page: Page) -> Paragraph:
    notation, clauses = page.notation, []
    for unknown in page.assumptions.unknowns:
        name = notation.name(unknown.symbol).math()
        if unknown.kind == "weights":
            clauses.append(say("the {} weights {}", notation.size(unknown.symbol), name))
        elif unknown.kind == "class_weights":
            size, classes = notation.size(unknown.symbol), notation.own("K").math()
            clauses.append(
                say("the matrix {}, with a row of {} weights for each of the {} classes", name, size, classes)
            )
        elif unknown.kind == "cutpoints":
            first, last, before, after = (
                notation.name(unknown.symbol).sub(at).math()
                for at in (ts.ZERO, notation.last_class(2), atom("-1", "−1"), notation.last_class())
            )
            less, infinity = ts.relation("<"), page.inline(sp.oo)
            ends = (before + ts.EQUALS + ts.NEGATIVE + infinity, after + ts.EQUALS + infinity)
            clauses.append(say("the cutpoints {} (with {} and {})", first + less + atom(r"\dots", "…", 1.4) + less + last, *ends))  # fmt: skip
        else:
            clauses.append(_grouped(page, [(name, unknown.domain)]))
    one = page.scalars_only and len(clauses) == 1
    sentence = say("The unknown is {}." if one else "The unknowns are {}.", in_words(clauses))
    priors = [term for term in page.derivation.penalties if term.index is not None]
    variables = [term.factor.variable for term in page.derivation.penalties]
    if priors:
        sentence += say("The elements of {} are independent under the prior.", in_words(dict.fromkeys(notation.name(term.index).math() for term in priors)))  # fmt: skip
    if len(set(variables)) < len(variables):
        sentence += say("Priors on the same unknown multiply.")
    return sentence


def _known(page: Page) -> Paragraph:
    assumptions, notation = page.assumptions, page.notation

    def members(constants: list[Constant]) -> Paragraph:
        return _grouped(page, [(notation.looks[constant.symbol], constant.domain) for constant in constants])

    per_row = [item for item in assumptions.constants if item.kind == "per_row" and not assumptions.single_observation]
    shared = [item for item in assumptions.constants if item not in per_row]
    data = [say("the features {}", in_words(map(notation.row, assumptions.rows)))] if assumptions.rows else []
    data += [members(per_row)] if per_row else []
    clauses = [say("Each row also gives {}", in_words(data, ", and " if per_row else " and "))] if data else []
    if shared:
        verb = "are known constants" if len(shared) > 1 else "is a known constant"
        clauses.append(say(f"{{}} {verb}", members(shared)) if data else say("The known constants are {}" if len(shared) > 1 else "The known constant is {}", members(shared)))  # fmt: skip
    return say("{}.", in_words(clauses, ", and " if not per_row else "; ")) if clauses else Paragraph()
