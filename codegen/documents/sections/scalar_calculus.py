"""A model whose unknowns are all scalars: its score, its information, and any closed form."""

from dataclasses import replace
from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.documents.sections.findings import convexity_sentence, kinks_sentence, missing_sentence
from whyloss.codegen.documents.sections.information import fisher_entries, fisher_name
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Row, Section, display, equation, in_words, say
from whyloss.codegen.documents.typesetting.conditions import requirement
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.analysis.closed_form import Estimate, closed_form, for_one_row
from whyloss.derive.analysis.spot_checks import check_estimates
from whyloss.derive.analysis.term_derivatives import term_derivatives
from whyloss.derive.symbolic.calculus import switches
from whyloss.derive.symbolic.domains import POSITIVE, REAL, Requirement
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

    def sections(self) -> list[Section]:
        solved = closed_form(self.page.derivation)
        estimates = solved if isinstance(solved, tuple) else ()
        sections = [Section("Score and information", self._score(bool(estimates)))]
        if estimates:
            sections.append(Section("Solution", self._solution(estimates)))
        return sections

    def _score(self, solved: bool) -> list[Block]:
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
            blocks += [say("The observed information, minus its second derivative, is"), *page.explained(observed)]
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
        if page.derivation.penalties:
            blocks += self._with_priors(bool(slopes.second))
        elif not (solved or moving_support or switches(data.body, data.factor.variables)):
            blocks.append(
                say("The score equations, which set the score to zero, gave no closed form; solve them numerically.")
            )
        return blocks if solved else [*blocks, convexity_sentence(page)]

    def _with_priors(self, second: bool) -> list[Block]:
        page, penalties, name = self.page, Penalties(self.page), self.notation.own("J").math()
        unknowns, rows = list(self.notation.kinds), []
        pairs = combinations_with_replacement(unknowns if second else (), 2)
        for chosen in (*((unknown,) for unknown in unknowns), *pairs):
            looks = [page.math(unknown) for unknown in chosen]
            own = page.terms(-self.data.coefficient / self.data.weight * page.stand_in(ts.partial(self.ell, *looks)))
            added = penalties.gradient(*chosen) if len(chosen) == 1 else penalties.hessian(*chosen)
            rows.append(
                equation(ts.partial(name, *looks), ts.signed_sum(own * (set(chosen) <= set(self.unknowns)) + added))
            )
        return [say("With the prior, the derivatives of {} are", name), *page.explained(rows)]

    def _one(self, expr: sp.Expr) -> sp.Expr:
        return for_one_row(expr) if self.data.index is None else expr

    def _solution(self, estimates: tuple[Estimate, ...]) -> list[Block]:
        page, name = self.page, self.notation.own("J").math()
        hats = {item.unknown: self.notation.name(item.unknown).hat().math() for item in estimates}
        rows = [
            equation(ts.partial(name, page.math(item.unknown)), page.math(self._one(item.score)) + ts.EQUALS + ts.ZERO)
            for item in estimates
            if item.stationary
        ]
        lead = say(f"Set the derivative{'s' * (len(rows) > 1)} of {{}} to zero:", name)
        blocks: list[Block] = [lead, *page.explained(rows)] if rows else []
        if edges := [page.math(item.unknown) for item in estimates if not item.stationary]:
            closing = "{} falls as the support closes in on the data, so the minimum in {} is no stationary point"
            blocks.append(say(closing + " but lies on the edge:", name, in_words(edges)))
        else:
            blocks.append(say("The one solution is"))
            page.checked += ["the solution"] * check_estimates(page.derivation, estimates)
        with page.looking(hats):
            blocks.append(display(map(self._result, estimates)))
            needs = [(item, need) for item in estimates for need in item.conditions if need.domain != REAL]
            conditions = dict.fromkeys(self._condition(*pair) for pair in needs)
        if conditions:
            return [*blocks, say("This is the minimum of {} provided that {}.", name, in_words(conditions))]
        return blocks if edges else [*blocks, say("{} curves upwards there, so this is its minimum.", name)]

    def _result(self, estimate: Estimate) -> Row:
        """A standard deviation is given as its square."""
        value = self._one(estimate.value)
        power = 2 if all(abs(factor.as_base_exp()[1]) == sp.S.Half for factor in sp.Mul.make_args(value)) else 1
        return equation(self.page.math(estimate.unknown**power), self.page.math(value**power))

    def _condition(self, estimate: Estimate, need: Requirement) -> Math:
        """As people write it: k + a > 1, and not k + a - 1 > 0."""
        expr, domain = self._one(need.expr), need.domain
        top, bottom = expr.as_numer_denom()
        gaps = (top - domain.lower * bottom, domain.upper * bottom - top) if domain.upper_closed else ()
        if gaps and domain.lower_closed and all(map(self.page.assumptions.knowledge.nonnegative, gaps)):
            expr, domain = bottom, POSITIVE  # the data keep the ratio inside the domain, if it exists
        elif need.expr == estimate.value:
            expr = estimate.unknown
        number, rest = expr.as_coeff_Add()
        if number < 0 and domain.upper == sp.oo:
            expr, domain = rest, replace(domain, lower=domain.lower - number)
        return requirement(self.page.printer, replace(need, expr=expr, domain=domain))
