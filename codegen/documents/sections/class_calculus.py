"""The gradient and Hessian of a model with a row of weights for each class."""

import sympy as sp

from whyloss.codegen.documents.sections.findings import convexity_sentence, kinks_sentence
from whyloss.codegen.documents.sections.matrices import NABLA, chain, designs_in_words, diagonal
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Section, equation, say
from whyloss.codegen.documents.typesetting.notation import MOVING
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.term_derivatives import CLASS, OTHER_CLASS, OTHER_SHARE, SHARE, class_derivatives
from whyloss.derive.distributions.vector_laws import CHOSEN


def class_section(page: Page) -> Section:
    notation, data = page.notation, page.derivation.data
    slot, (k, other) = data.factor.slots[0], (notation.own(index).math() for index in "kl")
    weights, design = notation.name(slot.unknown), notation.matrices[slot.row].math()
    eta, f, g, h, share = (*(notation.own(key) for key in ("eta", "f", "g", "h")), notation.fresh("p q s"))
    scores = [notation.of_row(eta.sub(index)) for index in (k, other)]
    notation.looks |= {CLASS: k, OTHER_CLASS: other}
    notation.looks |= {SHARE: notation.of_row(share.sub(k)), OTHER_SHARE: notation.of_row(share.sub(other))}
    notation.ranks |= {SHARE: MOVING, OTHER_SHARE: MOVING}
    first, second = class_derivatives(data, page.checker)
    with page.looking({CHOSEN: notation.product(weights.sub(k), slot.row)}):
        meaning = page.inline(sp.exp(CHOSEN)) + atom("/") + notation.class_total(slot, "l")
    lead = say(
        "Write {} for the score of class {}, and {} for its probability. The term {} of row {} has the derivatives",
        scores[0] + ts.EQUALS + notation.product(weights.sub(k), slot.row),
        k,
        notation.looks[SHARE] + ts.EQUALS + meaning,
        notation.of_row(f),
        notation.i,
    )
    derivatives = [
        equation(notation.of_row(g.sub(k)), ts.partial(notation.of_row(f), scores[0]) + ts.EQUALS + page.math(first)),
        equation(
            notation.of_row(h.sub(k, other)), ts.partial(notation.of_row(f), *scores) + ts.EQUALS + page.math(second)
        ),
    ]
    blocks: list[Block] = [lead, *page.explained(derivatives)]

    def scaled(*factors: Math) -> list[tuple[bool, Math]]:
        return page.terms(data.coefficient * page.stand_in(chain(ts.transposed(design), *factors)))

    penalties, rows = Penalties(page, weights.sub(k).math()), [weights.sub(index).math() for index in (k, other)]
    same = ts.ONES + ts.bracketed(k + ts.EQUALS + other, "[]")
    own = [(negative, term + ts.SPACED + same) for negative, term in penalties.hessian(slot.unknown, slot.unknown)]
    objective = atom(" ") + notation.own("J").math()
    gradient = ts.signed_sum(scaled(g.sub(k).math()) + penalties.gradient(slot.unknown))
    hessian = ts.signed_sum(scaled(diagonal(h.sub(k, other).math()), design) + own)
    forms = [
        equation(ts.scripted(NABLA, rows[0]) + objective, gradient),
        equation(ts.scripted(NABLA, rows[0] + atom(" ") + rows[1], atom("2")) + objective, hessian),
    ]
    for unknown in page.assumptions.unknowns[1:]:
        name = ts.scripted(NABLA, notation.name(unknown.symbol).math()) + objective
        forms.append(equation(name, ts.signed_sum(penalties.gradient(unknown.symbol))))
    blocks += [say("With {}, the chain rule gives", designs_in_words(page)), *page.explained(forms)]
    closing = penalties.sentence() + kinks_sentence(page) + convexity_sentence(page)
    if not second.has(page.assumptions.response):
        multiple = (
            Paragraph()
            if data.coefficient == data.weight
            else say("{} times ", page.inline(data.weight / data.coefficient))
        )
        part = "the data's part of the Hessian" if page.derivation.penalties else "the Hessian"
        closing += say(f"No response enters {part}, so the Fisher information is {{}}that matrix.", multiple)
    if not page.derivation.penalties:
        closing += say("Adding one vector to every row of {} changes nothing, so fix one row at zero.", weights.math())
    return Section("Gradient and Hessian", [*blocks, closing])
