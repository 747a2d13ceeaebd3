"""The evidence lower bound: Jensen's inequality, the KL divergence, and the reparameterised loss."""

from functools import cached_property

import sympy as sp

from whyloss.codegen.documents.sections.laws import distribution_math
from whyloss.codegen.documents.sections.marginal.integral import integral
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.theory.symbols import DRAWN, GIVEN, LOG, expectation
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Equations, Row, Section, equation, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.expectations.quadrature import CONFIRMED_DIGITS
from whyloss.derive.maps.plates import OVER_ROWS, ROWS, Plate
from whyloss.derive.marginals.elbo import Bound
from whyloss.derive.symbolic.tidying import joined_logs

_AGAINST = ts.gap(r" \,\|\, ", " ‖ ", 0.9, 1)


class BoundText:
    def __init__(self, page: Page, bounds: list[Bound]) -> None:
        self.page, self.notation, self.bounds = page, page.notation, bounds
        notation, latent = page.notation, page.assumptions.latent
        self.seen = [term for term in page.derivation.observed if term.factor.variable not in latent]
        self.variables = [notation.whole(bound.variable) for bound in bounds]
        self.z, self.q = ts.joined(ts.COMMA, self.variables), notation.own("q").math()
        self.y = ts.joined(ts.COMMA, (notation.whole(term.factor.variable) for term in self.seen))
        self.guide, self.prior = ts.called(self.q, self.z), ts.called(notation.density.math(), self.z)
        self.likelihood = ts.called(notation.probability, self.y + GIVEN + self.z)
        self.divergence = ts.called(ts.word("KL"), self.guide + _AGAINST + self.prior)

    def _within_a_row(self, expr: sp.Expr, plates: tuple[Plate, ...]) -> list[Signed]:
        """A formula in one element, summed over a row's elements."""
        own = [plate for plate in plates if plate != OVER_ROWS]
        if not own:
            return self.page.terms(expr)
        negative, summand = self.page.printer.summand(self.page.noted(expr))
        return [(negative, self.notation.over_plates("Σ", own) + summand)]

    @cached_property
    def _kl(self) -> Math | None:
        if any(bound.kl is None for bound in self.bounds):
            return None
        self.page.remarks += say(f"The KL divergence was confirmed by quadrature to {CONFIRMED_DIGITS} digits.")
        return ts.signed_sum(term for bound in self.bounds for term in self._within_a_row(bound.kl, bound.prior.plates))

    def _loss(self, boxed: bool) -> Row:
        inside = expectation(ts.NEGATIVE + LOG + self.likelihood, self.q) + ts.PLUS + self.divergence
        total = self.notation.over("Σ", ROWS) + ts.bracketed(inside, "[]")
        return Row(self.notation.own("J").math(), ts.EQUALS + total, boxed=boxed)

    def _parts(self) -> list[Row]:
        page = self.page
        terms = [one for term in self.seen for one in self._within_a_row(page.readable(term.nll), term.factor.plates)]
        rows = [equation(ts.NEGATIVE + LOG + self.likelihood, ts.signed_sum(terms))]
        return [*rows, equation(self.divergence, self._kl)] if self._kl else rows

    def result(self) -> list[Block]:
        lead = say(
            "Minimise the negative of the evidence lower bound, over the unknowns and the parameters of {}:", self.q
        )
        return [
            lead,
            *self.page.explained([self._loss(boxed=True)]),
            say("The first term rewards reconstructing the data, and the second keeps {} near the prior:", self.q),
            *self.page.explained(self._parts(), abreast=1),
        ]

    def sections(self) -> list[Section]:
        return [
            Section("The lower bound", self._bound()),
            Section("The KL divergence", [block for bound in self.bounds for block in self._divergence(bound)]),
            Section("Gradients through the draw", [block for bound in self.bounds for block in self._draw(bound)]),
        ]

    def _bound(self) -> list[Block]:
        page, joint = self.page, self.likelihood + ts.SPACED + self.prior
        ratio = ts.fraction(joint, self.guide).reading(joint + atom(" / ") + self.guide)
        evidence = LOG + ts.called(self.notation.probability, self.y)
        split = expectation(LOG + self.likelihood, self.q) + ts.MINUS + self.divergence
        steps = (
            equation(evidence, LOG + integral(joint, *self.variables)),
            Row(Math(), ts.EQUALS + LOG + expectation(ratio, self.q), say("Multiply and divide by {}:", self.guide)),
            Row(
                Math(),
                ts.relation("≥") + expectation(LOG + ratio, self.q),
                say("The logarithm is concave, so by Jensen's inequality"),
            ),
            Row(
                Math(),
                ts.EQUALS + split,
                say("Splitting the logarithm leaves the Kullback–Leibler divergence from the prior:"),
                end=".",
            ),
        )
        posterior = ts.called(self.notation.density.math(), self.z + GIVEN + self.y)
        gap = ts.called(ts.word("KL"), self.guide + _AGAINST + posterior)
        return [
            say("The likelihood of a row averages over {}, which is not observed:", self.z),
            Equations(steps),
            say(
                "This is the evidence lower bound. It falls short by {}, so it is exact where {} is the posterior.",
                gap,
                self.q,
            ),
            say("Its negative, summed over the rows, is the loss"),
            *page.explained([self._loss(boxed=not page.shows("result"))]),
            say("In a variational autoencoder, a network computes the parameters of {} from {}.", self.q, self.y),
        ]

    def _divergence(self, bound: Bound) -> list[Block]:
        page, z = self.page, self.page.math(bound.variable)
        if not bound.is_covered:
            return [say("The divergence is infinite wherever {} puts mass outside the prior's support.", self.q)]
        if bound.kl is None or bound.halves is None or self._kl is None:
            return [say("No closed form was found for it. Estimate it from draws of {}, as for the first term.", z)]
        own, prior = (LOG + ts.called(name, z) for name in (self.q, self.notation.density.math()))
        rows = [
            equation(expectation(own, self.q), page.math(_with_logs_joined(-bound.halves.entropy))),
            equation(expectation(prior, self.q), page.math(_with_logs_joined(-bound.halves.cross_entropy))),
        ]
        each = ", for each of the independent elements" if bound.prior.plates[1:] else ""
        return [
            say("It is the difference of two expectations under {}{}:", self.q, each),
            *page.explained(rows, abreast=1),
            say("So"),
            *page.explained([equation(self.divergence, self._kl)]),
        ]

    def _draw(self, bound: Bound) -> list[Block]:
        page, found, z = self.page, bound.reparameterisation, self.page.math(bound.variable)
        if found is None:
            wording = "A draw of {} is no shift and scaling of fixed noise, so its gradient needs another estimator."
            return [say(wording, z)]
        page.checked.append("the reparameterisation")
        noise = self.notation.typical(self.notation.fresh("varepsilon xi u"), bound.prior.plates)
        rows = [
            equation(
                z,
                ts.signed_sum(
                    [
                        *(page.terms(found.location) if found.location != 0 else []),
                        *page.terms(found.scale * page.stand_in(noise)),
                    ]
                ),
            ),
            Row(noise, DRAWN + distribution_math(page, found.noise.distribution, found.noise.values)),
        ]
        return [
            say("The first term of the loss is an expectation under {}, whose parameters are being learned.", self.q),
            say("A draw from it can be written"),
            *page.explained(rows),
            say(
                "The distribution of {} has no parameter to learn, so the gradient passes inside the expectation.",
                noise,
            ),
            say("One draw for each row then gives an unbiased estimate of the loss and of its gradient."),
        ]


def _with_logs_joined(expr: sp.Expr) -> sp.Expr:
    """½ log 2 + ½ log π as ½ log 2π."""
    return joined_logs(expr, lambda call: not call.free_symbols)
