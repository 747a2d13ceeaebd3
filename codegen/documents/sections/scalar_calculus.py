"""A model whose unknowns are all scalars: its score and its information."""

from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.documents.sections.findings import convexity_sentence, kinks_sentence, missing_sentence
from whyloss.codegen.documents.sections.information import fisher_entries, fisher_name
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Section, equation, say
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.analysis.term_derivatives import term_derivatives
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.symbolic.calculus import switches
from whyloss.derive.symbolic.tidying import reading_cost

_SHORT_RESIDUAL = 8


class Scalars:
    def __init__(self, page: Page) -> None:
        self.page, self.notation, self.data = page, page.notation, page.derivation.data
        self.unknowns = [slot.symbol for slot in self.data.factor.slots]
        self.ell = self.notation.own("ell").math()

    def _total(self, expr: sp.Expr) -> Math:
        """The sum over rows, in the user's own symbols as far as they stay short."""
        page = self.page
        short = {
            symbol: entry.value
            for symbol, entry in page.names.entries.items()
            if entry.kind == "residual" and reading_cost(entry.value) <= _SHORT_RESIDUAL and not page.abbreviating
        }
        return page.math(page.summed(expr, self.data.index).xreplace(short))

    def section(self) -> Section:
        page, data, looks = self.page, self.data, [self.page.math(unknown) for unknown in self.unknowns]
        slopes = term_derivatives(data, page.names, page.checker, data.weight, by_terms=True)
        blocks: list[Block] = []
        if page.options.goal != "maximise":
            lead = "The log-likelihood is" if data.factor.law.normalized else "Up to a constant, the log-likelihood is"
            whole = page.math(page.summed(-page.readable(data.nll), data.index))
            blocks += [say(lead), *page.explained([equation(ts.called(self.ell, self.notation.unknowns), whole)])]
        scores = [equation(ts.partial(self.ell, looks[a]), self._total(-slope)) for a, slope in slopes.first.items()]
        moving_support = data.factor.law.support.free_symbols & data.factor.variables
        lead = "While every response lies inside the support, the score" if moving_support else "The score"
        if scores:
            blocks += [say(f"{lead}, the derivative of the log-likelihood, is"), *page.explained(scores)]
        observed = [
            equation(ts.NEGATIVE + ts.partial(self.ell, looks[a], looks[b]), self._total(value))
            for (a, b), value in slopes.second.items()
        ]
        if observed:
            blocks += [
                say("The observed information is the negative of the second derivative:"),
                *page.explained(observed),
            ]
        blocks.append(missing_sentence(page, slopes) + kinks_sentence(page))
        expected = fisher_entries(page, slopes.second)
        if expected is slopes.second:
            blocks.append(say("It does not involve the response, so it is also the Fisher information."))
        elif expected:
            rows = [
                equation(fisher_name(page, self.unknowns[a], self.unknowns[b]), self._total(value))
                for (a, b), value in expected.items()
            ]
            blocks += [say("The Fisher information, the variance of the score, is"), *page.explained(rows)]
        solution = solution_of(page.derivation)
        if page.derivation.penalties:
            blocks += self._with_priors(bool(slopes.second))
        elif not (solution.found or moving_support or switches(data.body, data.factor.variables)):
            blocks.append(
                say("The estimates set the score to zero. We found no formula for them, so solve numerically.")
            )
        if not solution.complete:
            blocks.append(convexity_sentence(page))
        return Section("Score and information", blocks)

    def _with_priors(self, second: bool) -> list[Block]:
        page, penalties, name = self.page, Penalties(self.page), self.notation.own("J").math()
        unknowns, rows = list(self.notation.unknown_symbols), []
        pairs = combinations_with_replacement(unknowns if second else (), 2)
        for chosen in (*((unknown,) for unknown in unknowns), *pairs):
            looks = [page.math(unknown) for unknown in chosen]
            own = page.terms(-self.data.coefficient / self.data.weight * page.stand_in(ts.partial(self.ell, *looks)))
            added = penalties.gradient(*chosen) if len(chosen) == 1 else penalties.hessian(*chosen)
            rows.append(
                equation(ts.partial(name, *looks), ts.signed_sum(own * (set(chosen) <= set(self.unknowns)) + added))
            )
        return [say("With the prior, the derivatives of {} are", name), *page.explained(rows)]
