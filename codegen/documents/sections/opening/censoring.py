"""Where the probabilities of a censored, truncated or zero-inflated response come from."""

import sympy as sp

from whyloss.codegen.documents.sections.laws import law_math, within_limits
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, equation, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.distributions.combinators import Censored, Hurdle, RightCensored, Truncated, ZeroInflated
from whyloss.derive.distributions.laws import Law
from whyloss.derive.distributions.responses import IntervalCensored
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.named_functions import StudentCDF
from whyloss.derive.symbolic.tidying import familiar, reading_cost

_STANDARD_CDFS = (fn.Phi, fn.sigmoid, StudentCDF)
_LONGEST_PROBABILITY = 60  # a reading cost; a longer one is left to the density in the assumptions


def hidden_value_blocks(page: Page) -> list[Block]:
    """The response's probabilities as those of events in a value that is not always seen."""
    match law := page.assumptions.likelihood.law:
        case Censored():
            return _Hidden(page, law.base).censored(law)
        case Truncated():
            return _Hidden(page, law.base).truncated(law)
        case RightCensored():
            return _Hidden(page, law.base).right_censored(law)
        case IntervalCensored():
            return _Hidden(page, law.base).in_interval(law)
        case Hurdle() if law.base.atom(sp.S.Zero) != 0:
            return _Hidden(page, law.base).hurdle(law)
        case ZeroInflated() if law.base.atom(sp.S.Zero) != 0:
            return _Hidden(page, law.base).zero_inflated(law)
    drawn_from = [part for _, part in law.arguments if isinstance(part, Law)]
    return _Hidden(page, drawn_from[0]).between_cutpoints() if law.increasing and drawn_from else []


class _Hidden:
    def __init__(self, page: Page, base: Law) -> None:
        self.page, self.base, notation = page, base, page.notation
        self.y = notation.looks[page.assumptions.response]
        self.hidden = notation.of_row(notation.name(page.assumptions.response).tilde())
        if page.assumptions.likelihood.law.ends:
            self.hidden = notation.unseen
        self.drawn = self.hidden + ts.relation("~") + law_math(page, base, self.hidden)
        self.noun = "probability" if base.support.discrete else "density"

    def _chance(self, event: Math) -> Math:
        return ts.called(self.page.notation.mass.math(), event)

    def _compared(self, subject: Math, relation: str, limit: sp.Expr) -> Math:
        return subject + ts.relation(relation) + self.page.inline(self.page.shortened(limit))

    def _value(self, probability: sp.Expr) -> list[Math]:
        settled = self.page.assumptions.knowledge.settled(probability)
        if reading_cost(self.page.shortened(settled)) > _LONGEST_PROBABILITY:
            return []
        return [self.page.math(self.page.density(settled))]

    def _tail(self, relation: str, limit: sp.Expr, probability: sp.Expr) -> list[Math]:
        """P(hidden ≤ limit), say; then in standard units, if a standard distribution function gives it; its value."""
        page, t = self.page, sp.Dummy(real=True)
        forms, cdf = [self._chance(self._compared(self.hidden, relation, limit))], familiar(self.base.tails(t)[0])
        if isinstance(cdf, _STANDARD_CDFS) and page.assumptions.knowledge.positive(derivative(cdf.args[-1], t)):
            hidden = page.stand_in(self.hidden, trailing=False)
            page.notation.ranks[hidden] = page.notation.ranks[page.assumptions.response]
            sides = [page.math(page.shortened(cdf.args[-1].xreplace({t: at}))) for at in (hidden, limit)]
            forms.append(self._chance(ts.joined(ts.relation(relation), sides)))
        return [*forms, *self._value(probability)]

    def _explained(self, lead: Paragraph, chains: list[list[Math]], closing: Paragraph) -> list[Block]:
        rows = [equation(first, ts.joined(ts.EQUALS, rest)) for first, *rest in chains if rest]
        return [lead, *self.page.explained(rows, abreast=1), closing] if rows else []

    def censored(self, law: Censored) -> list[Block]:
        chains, effects = [], []
        for limit, end, relation in (
            (law.lower, self.base.support.lower, "≤"),
            (law.upper, self.base.support.upper, "≥"),
        ):
            if limit in law.own_limits and limit != end:
                mass = self.base.tails_anywhere(limit)[0] if relation == "≤" else self.base.strict_tails(limit)[1]
                seen = self._compared(self.y, "=", limit)
                effects.append(say("{} whenever {}", seen, self._compared(self.hidden, relation, limit)))
                chains.append([self._chance(seen), *self._tail(relation, limit, mass)])
        lead = say("Let {} be the value before censoring. We observe {}, so", self.drawn, in_words(effects))
        closing = say(
            f"Elsewhere {{}}, and it has the {self.noun} of {{}}.", self.y + ts.EQUALS + self.hidden, self.hidden
        )
        return self._explained(lead, chains, closing)

    def truncated(self, law: Truncated) -> list[Block]:
        before = sp.S.Zero if law.lower == -sp.oo else self.base.strict_tails(law.lower)[0]
        if law.upper == sp.oo:
            chain = self._tail("≥", law.lower, self.base.strict_tails(law.lower)[1])
        else:
            mass = self.base.tails_anywhere(law.upper)[0] - before
            chain = [self._chance(within_limits(self.page, self.hidden, law)), *self._value(mass)]
        lead = say("A draw {} is observed only if it lies within the limits, which has the probability", self.drawn)
        closing = say(f"The {self.noun} of {{}} is that of {{}} divided by this.", self.y, self.hidden)
        return self._explained(lead, [chain], closing)

    def right_censored(self, law: RightCensored) -> list[Block]:
        y, inline = self.page.assumptions.response, self.page.inline
        lead = say(
            "Let {} be the time of the event. Where {} it was seen at {}, and the row contributes its density there. "
            "Where {} we know only that it came later, so the row contributes",
            self.drawn,
            inline(sp.Eq(law.event, 1)),
            self.y,
            inline(sp.Eq(law.event, 0)),
        )
        return self._explained(lead, [self._tail(">", y, self.base.tails(y)[1])], Paragraph())

    def in_interval(self, law: IntervalCensored) -> list[Block]:
        lower, upper = map(self.page.math, law.ends)
        event = ts.joined(ts.relation("≤"), [lower, self.hidden, upper])
        tails = [self._chance(self.hidden + ts.relation(sign) + end) for sign, end in (("≤", upper), ("<", lower))]
        lead = say(
            f"A row with equal ends contributes the {self.noun} of {{}} there. Any other row contributes", self.hidden
        )
        closing = say("At an open end the first of these is 1, or the second is 0.")
        return self._explained(lead, [[self._chance(event), ts.joined(ts.MINUS, tails)]], closing)

    def between_cutpoints(self) -> list[Block]:
        page, term = self.page, self.page.derivation.data
        below, above = (page.math(slot.symbol) for slot in term.factor.slots if slot.is_summary)
        event = below + ts.relation("<") + self.hidden + ts.relation("≤") + above
        tails = (self._chance(self.hidden + ts.relation("≤") + end) for end in (above, below))
        lead = say("Let {}. The class is the interval between cutpoints in which it falls, so", self.drawn)
        chain = [page.math(term.symbol), self._chance(event), ts.joined(ts.MINUS, tails)]
        return self._explained(lead, [chain], Paragraph())

    def hurdle(self, law: Hurdle) -> list[Block]:
        q = self.page.density(law.q)
        lead = say(
            "With probability {} the response is 0. Otherwise it is a draw {} that is not 0, an event of probability",
            self.page.inline(q),
            self.drawn,
        )
        chain = [self._chance(self._compared(self.hidden, "≠", sp.S.Zero)), *self._value(1 - self.base.atom(sp.S.Zero))]
        closing = say(
            f"So any other value has the {self.noun} that {{}} gives it, divided by this and multiplied by {{}}.",
            self.hidden,
            self.page.inline(1 - q),
        )
        return self._explained(lead, [chain], closing)

    def zero_inflated(self, law: ZeroInflated) -> list[Block]:
        page, zero = self.page, sp.S.Zero
        q, own = page.density(law.q), page.stand_in(self._chance(self._compared(self.hidden, "=", zero)))
        either = ts.signed_sum(page.terms(q) + page.terms(sp.Mul(1 - q, own)))
        lead = say(
            "With probability {} the response is an extra zero, and otherwise it is a draw {}, which may be 0 too. So",
            page.inline(q),
            self.drawn,
        )
        chain = [self._chance(self._compared(self.y, "=", zero)), either, *self._value(law.atom(zero))]
        return self._explained(lead, [chain], say("Any other value can come only from {}.", self.hidden))
