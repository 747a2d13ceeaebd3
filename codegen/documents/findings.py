"""Sentences on the shape of the objective: its kinks, and whether it is convex."""

import sympy as sp

from whyloss.codegen.documents import typeset as ts
from whyloss.codegen.documents.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.page import SHORT_INLINE, Page
from whyloss.derive.calculus import derivative, switches, symbols_of
from whyloss.derive.convexity import convexity
from whyloss.derive.term_derivatives import MOST_SLOTS_FOR_HESSIAN, Derivatives


def kinks_sentence(page: Page) -> Paragraph:
    places: dict[ts.Math, None] = {}
    for term in page.derivation.terms:
        body = page.shortened(term.body)
        moving = frozenset(name for name in symbols_of(body) if page.names.depends_on(name) & term.factor.variables)
        places |= dict.fromkeys(_equality(page, switch) for switch in switches(body, moving) if _reached(body, switch))
    if not places:
        return Paragraph()
    short = len(places) < 4 and all(place.width < 1.5 * SHORT_INLINE for place in places)
    sentence = say("These formulas hold except where {}.", in_words(places, " or ") if short else "two cases meet")
    if any(isinstance(term.body, sp.Abs) for term in page.derivation.terms):
        sentence += say(
            "At the zero of an absolute value {} has a kink; for its subgradients, let the sign be any number in {}.",
            page.notation.own("J").math(),
            ts.atom("[-1, 1]", "[−1, 1]"),
        )
    return sentence


def _reached(body: sp.Expr, switch: sp.Expr) -> bool:
    """False for the zero of an absolute value that only the other cases contain."""
    size = sp.Abs(switch)
    at_zero = body.xreplace({test: test.xreplace({size: sp.S.Zero}) for test in body.atoms(sp.Rel)})
    return bool(at_zero.has(size) or not body.has(size))


def _equality(page: Page, switch: sp.Expr) -> ts.Math:
    terms = sp.Add.make_args(switch)
    right = -sp.Add(*(term for term in terms if term.could_extract_minus_sign()))
    return page.inline(sp.Eq(switch + right, right, evaluate=False))


def missing_sentence(page: Page, slopes: Derivatives) -> Paragraph:
    count = len(page.assumptions.likelihood.slots)
    pairs = count * (count + 1) // 2
    if count > MOST_SLOTS_FOR_HESSIAN:
        return say(f"The {pairs} second derivatives are left to the generated module.")
    if len(slopes.first) + len(slopes.second) < count + pairs:
        return say("The derivatives that are not written out have no closed form, or none of a readable length.")
    return Paragraph()


def convexity_sentence(page: Page) -> Paragraph:
    assumptions, name = page.assumptions, page.notation.own("J").math()
    terms = page.derivation.terms
    verdicts = [convexity(term, assumptions) for term in terms]
    if all(verdict == "convex" for verdict in verdicts):
        curved = {
            slot.unknown
            for term in terms[1:]
            for slot in term.factor.slots
            if len(term.factor.slots) == 1
            if slot.kind == "distance"
            or assumptions.knowledge.positive(derivative(derivative(term.body, slot.symbol), slot.symbol))
        }
        if curved >= page.notation.kinds.keys():
            return say(
                "Each term is convex, and the penalty strictly so: {} is strictly convex, with at most one minimum.",
                name,
            )
        return say("Each term is convex in the unknowns, so {} is convex and every local minimum is global.", name)
    if "not convex" in verdicts:
        culprit = "A row's term" if verdicts[0] == "not convex" else "The penalty"
        return say(
            f"{culprit} is not convex in the unknowns, so {{}} need not be, and may have several local minima.", name
        )
    return say("We have not proved that {} is convex, so a local minimum may not be the global one.", name)
