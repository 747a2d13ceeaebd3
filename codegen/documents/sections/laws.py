"""A distribution as mathematics, such as 𝒩(μ, σ²), where the model's statement has code."""

from collections.abc import Sequence

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import say
from whyloss.codegen.documents.typesetting.conditions import membership
from whyloss.codegen.documents.typesetting.letters import law_keys
from whyloss.codegen.documents.typesetting.model_notation import GIVEN
from whyloss.codegen.documents.typesetting.names import Name, as_typed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.recognition import vocabulary
from whyloss.derive.distributions.combinators import Censored, Hurdle, Mixture, RightCensored, Truncated, ZeroInflated
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.distributions.responses import IntervalCensored
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.domains import Domain

_SPACE = ts.gap(r"\ ", " ", 0.34, -1, ("", ""))


def distribution_math(page: Page, distribution: Distribution, values: Sequence[sp.Expr]) -> Math:
    """`values` has one for each parameter, in the order of the definition."""
    return _called(page, [distribution.name], values, distribution.built_in)


def law_math(page: Page, law: Law, subject: Math) -> Math:
    """What stands after the ~ in a statement about `subject`."""

    def part(inner: Law) -> Math:
        shown = law_math(page, inner, subject)
        return ts.bracketed(shown, "[]") if len(list(inner.family())) > 1 else shown

    def number(value: sp.Expr) -> Math:
        return page.inline(page.density(value))

    def mixed(share: sp.Expr, first: Math, second: Math) -> Math:
        shown = page.density(share)
        weights = [page.printer.inline.factor(page.noted(weight)) for weight in (shown, 1 - shown)]
        return weights[0] + ts.SPACED + first + ts.PLUS + weights[1] + ts.SPACED + second

    match law:
        case Applied() if law.variable_shape is not None:
            return ts.called(_head(page, law_keys(law), False), *(_array(page, law, value) for value in law.values))
        case Applied():
            values = [page.density(value) for value in law.values]
            return _called(page, law_keys(law), values, law.distribution.built_in)
        case Censored():
            sides = {"below at": law.lower, "above at": law.upper}
            limits = [ts.prose(side) + _SPACE + number(at) for side, at in sides.items() if at in law.own_limits]
            return ts.joined(
                _SPACE, [part(law.base), ts.prose("censored"), ts.joined(_SPACE + ts.prose("and") + _SPACE, limits)]
            )
        case Truncated():
            return ts.joined(_SPACE, [part(law.base), ts.prose("truncated to"), within_limits(page, subject, law)])
        case IntervalCensored():
            return law_math(page, law.base, subject)
        case RightCensored():
            return ts.joined(_SPACE, [part(law.base), ts.prose("right-censored if"), page.inline(sp.Eq(law.event, 0))])
        case Hurdle() if law.base.atom(sp.S.Zero) != 0:
            rest = ts.joined(_SPACE, [part(law.base), ts.prose("truncated to"), subject + ts.relation("≠") + ts.ZERO])
            return mixed(law.q, _mass_at_zero(page), ts.bracketed(rest, "[]"))
        case ZeroInflated():
            return mixed(law.q, _mass_at_zero(page), part(law.base))
        case Mixture():
            weights = [page.printer.inline.factor(page.noted(page.density(share))) for share in law.shares]
            terms = [weight + ts.SPACED + part(one) for weight, one in zip(weights, law.parts, strict=True)]
            return ts.joined(ts.PLUS, terms)
    arguments = [
        part(value) if isinstance(value, Law) else _array(page, law, value, identity=keyword == "identity")
        for keyword, value in law.arguments
    ]
    return ts.called(_head(page, [law.name], built_in=True), *arguments)


def density_math(page: Page, term: Term) -> Math:
    """A factor in short, as πₖ or 𝒩(yᵢ | μₖ, Σₖ)."""
    law, subject = term.factor.law, page.notation.subject(term.factor)
    if term.density.is_Symbol:
        return page.math(term.density)
    if len(list(law.family())) > 1 or law.has_classes:
        return page.math(term.symbol)
    return ts.with_first_argument(law_math(page, law, subject), subject + GIVEN)


def within_limits(page: Page, subject: Math, law: Censored | Truncated) -> Math:
    lower, upper = (page.noted(page.density(end)) if end in law.own_limits else end for end in (law.lower, law.upper))
    if lower == -sp.oo:
        return subject + ts.relation("≤") + page.inline(upper)
    return membership(page.printer, subject, Domain(lower, upper, True, upper != sp.oo))


def _mass_at_zero(page: Page) -> Math:
    name = ts.scripted(atom(r"\delta", "δ"), ts.ZERO)
    page.vocabulary.note(name.tex, say("{} is the distribution with all of its mass at 0", name))
    return name


def _head(page: Page, keys: list[str], built_in: bool) -> Math:
    """The reader's name for a distribution, or the customary one."""
    style = vocabulary()["distributions"].get(keys[0], {}) if built_in else {}
    name = atom(style["tex"], style["text"], 1.1) if "tex" in style else as_typed(keys[0])
    name = next((page.notation.given[key] for key in keys if key in page.notation.given), Name(name)).math()
    if "meaning" in style:
        page.vocabulary.note(keys[0], say(style["meaning"], name))
    return name


def _called(page: Page, keys: list[str], values: Sequence[sp.Expr], built_in: bool) -> Math:
    squared = vocabulary()["distributions"].get(keys[0], {}).get("squared", ()) if built_in else ()
    arguments = [page.inline(value**2 if at in squared else value) for at, value in enumerate(values)]
    return ts.called(_head(page, keys, built_in), *arguments)


def _array(page: Page, law: Law, value: sp.Expr, identity: bool = False) -> Math:
    """An argument of a law in vectors. With `identity`, it is the number that multiplies the identity matrix."""
    if identity:
        return page.inline(value * page.stand_in(page.notation.own("I").math()))
    if not law.array_arguments and not page.notation.plates.get(value):
        return page.inline(page.density(value))
    forms = {slot.symbol: slot.map.form for slot in page.notation.slots if slot.symbol not in law.computed}
    return page.printer.vectors.elementwise(page.noted(value.xreplace(forms)))
