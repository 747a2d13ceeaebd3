"""Sentences on the shape of the objective: its kinks, and whether it is convex and bounded."""

import sympy as sp

from whyloss.codegen.documents.sections.page import SHORT_INLINE, Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.derive.analysis.convexity import convexity
from whyloss.derive.analysis.term_derivatives import MOST_SLOTS_FOR_HESSIAN, Derivatives
from whyloss.derive.analysis.unboundedness import unboundedness
from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of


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
    if not assumptions.specified:
        return _convexity_in_outputs(page)
    verdicts = [convexity(term, assumptions) for term in page.derivation.terms]
    if all(verdict == "convex" for verdict in verdicts):
        curved = {term.factor.variable for term in page.derivation.penalties if _is_strictly_convex(page, term)}
        if curved >= set(page.notation.unknown_symbols):
            return say(
                "Each term is convex, and the penalty strictly so: {} is strictly convex, with at most one minimum.",
                name,
            )
        return say("Each term is convex in the unknowns, so {} is convex and every local minimum is global.", name)
    if not assumptions.latent and solution_of(page.derivation).complete:
        return Paragraph()  # the solution is the global minimum, whatever the shape
    if "not convex" in verdicts:
        culprit = "A row's term" if verdicts[0] == "not convex" else "The penalty"
        return say(
            f"{culprit} is not convex in the unknowns, so convexity cannot show a local minimum of {{}} to be global.",
            name,
        )
    return say("We have not proved that {} is convex, or that a local minimum is the global one.", name)


def _is_strictly_convex(page: Page, penalty: Term) -> bool:
    """For a convex penalty. One that rises with a squared distance is strictly convex in the vector."""
    slot, *others = penalty.factor.slots
    slope = derivative(penalty.body, slot.symbol)
    bend = slope if isinstance(slot.map.form, InverseForm) else derivative(slope, slot.symbol)
    return not others and page.assumptions.knowledge.positive(bend)


def _convexity_in_outputs(page: Page) -> Paragraph:
    """An unspecified function may depend on its parameters in any way, so nothing follows for those."""
    data, sentences = page.derivation.data, Paragraph()
    for slot in (slot for slot in data.factor.slots if not slot.map.operand.specified and not slot.is_summary):
        verdict = convexity(data, page.assumptions, slot)
        if verdict != "unknown":
            sentences += say(f"A row's term is {verdict} in {{}}.", page.inline(slot.symbol))
    return sentences + say(
        "Whether {} is convex in the unknowns depends on the function.", page.notation.own("J").math()
    )


def unbounded_sentence(page: Page) -> Paragraph:
    found = unboundedness(page.assumptions)
    if found is None:
        return Paragraph()
    escape, name = found.escape, page.notation.own("J").math()
    moves = [
        page.inline(one.left) + ts.relation("=" if one.right == one.value else "→") + page.inline(one.right)
        for one in escape.settings
    ]
    path = say("as {}", moves[0]) + (say("with {}", moves[1]) if moves[1:] else Paragraph())
    vectors = {prior.variable for prior in page.assumptions.priors if prior.index is not None}
    if escape.settings[-1].symbol in vectors:
        path += say("in every element" if escape.companion else "in one element")
    if found.one_row:
        which = "the outermost row" if symbols_of(escape.approach.value) & page.assumptions.per_row else "one row"
        path += say(f"for {which} {{}}", page.notation.i)
    if found.row_case is not None:
        path += say("if that row has {}", in_words(page.inline(test.stated) for test in found.row_case.tests))
    page.remarks += say("The rate at which {} falls was measured numerically.", name)
    if not found.rates:
        lead = say("{} is unbounded below: it falls without limit {}.", name, path)
        return lead + say("So it has no global minimum, and an estimate can only be a local one.")
    total = sp.Add(*(page.summed(rate, index) for rate, index in found.rates))
    conditions = [_above_zero(page, expr) for expr in (*found.positive, -total)]
    return say("Where {}, {} is unbounded below: it falls without limit {}.", in_words(conditions), name, path)


def _above_zero(page: Page, expr: sp.Expr) -> ts.Math:
    """As people write it: a < 1, and not 1 - a > 0."""
    expr = expr if expr.is_Add else sp.Mul(*expr.as_numer_denom())
    taken, added = sp.sift(sp.Add.make_args(expr), lambda term: term.could_extract_minus_sign(), binary=True)
    return page.inline(-sp.Add(*taken)) + ts.relation("<") + page.inline(sp.Add(*added))
