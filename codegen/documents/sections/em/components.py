"""EM for a density that is itself a sum of components."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.em.m_step import closing, m_step
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.sums import lasting_name, responsibility
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Section, equation, say
from whyloss.codegen.documents.typesetting.notation import PER_ROW
from whyloss.codegen.documents.typesetting.typeset import atom
from whyloss.derive.latent.mixtures import components
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.symbolic.functions import Auxiliary


def component_sections(page: Page) -> list[Section]:
    found = components(page.derivation)
    if found is None:
        return []
    notation, data = page.notation, page.derivation.data
    letter, parts = lasting_name(page, "joint density", "f g h"), []
    for number, (share, part, loss) in enumerate(zip(found.shares, found.parts, found.losses, strict=True), 1):
        page.checker.equal(sp.exp(-loss), part, "A component")
        parts.append(Auxiliary(f"component{number}", positive=True))
        notation.looks[parts[-1]] = notation.of_row(letter.sub(atom(str(number))))
        notation.looks[share] = notation.of_row(responsibility(page).sub(atom(str(number))))
        notation.ranks[share] = PER_ROW
    named = [equation(page.math(symbol), page.math(part)) for symbol, part in zip(parts, found.parts, strict=True)]
    blocks: list[Block] = [say("The density of a row is the sum of the components"), *page.explained(named, 1)]
    shares = [
        replace(equation(page.math(share), page.math(part / sp.Add(*parts))), boxed=True)
        for share, part in zip(found.shares, parts, strict=True)
    ]
    objective = lasting_name(page, "weighted objective", "M F H").math()
    weighted = sp.Add(*(share * sp.log(part) for share, part in zip(found.shares, parts, strict=True)))
    terms = page.terms(-data.coefficient / data.weight * SumOver(weighted, ROWS))
    terms += [part for term in page.derivation.penalties for part in page.term(term, term.coefficient, norms=True)]
    blocks += [
        say(
            "The E step gives each component its responsibility for the row, the probability that the row came from it:"
        ),
        *page.explained(shares),
        say("Hold these fixed. By Jensen's inequality, {} is at most a constant plus", notation.own("J").math()),
        *page.explained([equation(objective, ts.signed_sum(terms))]),
        say("The M step minimises that."),
    ]
    return [Section("Expectation-maximisation", [*blocks, *m_step(page, found.step, objective), closing(page)])]
