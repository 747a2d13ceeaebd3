"""The title and the result."""

import re
from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.findings import unbounded_sentence
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Code,
    Figure,
    Paragraph,
    Row,
    Section,
    equation,
    in_words,
    say,
)
from whyloss.codegen.documents.typesetting.conditions import requirement
from whyloss.derive.analysis.recognition import Recogniser, vocabulary
from whyloss.derive.base.errors import listed
from whyloss.derive.distributions.laws import Applied, Law, Shifted
from whyloss.derive.model.totals import total
from whyloss.derive.symbolic.domains import REAL


def result_sections(page: Page) -> list[Section]:
    blocks = Headline(page).blocks()
    if page.options.figure:
        caption = "Left: the density of the response. Right: a row's loss."
        if page.derivation.penalties:
            caption += " Below: each prior and its penalty."
        blocks.append(Figure(page.options.figure, caption))
    return [Section("", blocks)]


def _article(phrase: str) -> str:
    return f"{'an' if re.match(r'(?i:[aeio]|u(?!ni))|L[₁₂]', phrase) else 'a'} {phrase}"


def adjective(law: Law) -> str:
    """How prose names a law: "zero-inflated Poisson"."""
    parts = [
        vocabulary()["adjectives"].get(part.name, part.name) for part in law.family() if not isinstance(part, Shifted)
    ]
    names = list(dict.fromkeys(parts))
    branches = sum(isinstance(value, Law) for _, value in law.arguments)
    return " ".join([*names[1:], names[0]] if branches > 1 else names)


class Headline:
    def __init__(self, page: Page) -> None:
        self.page, assumptions = page, page.assumptions
        # The mean of a plain sample is not thought of as minimising a loss.
        regression = len(assumptions.per_row) > 1 and not assumptions.single_observation
        self.loss = page.recogniser.name() if regression else None
        self.penalties = [Recogniser(term, assumptions).name() for term in page.derivation.penalties if term.body != 0]

    def _is_noise(self) -> bool:
        """Whether the density sees the response only through a residual."""
        page, law = self.page, self.page.assumptions.likelihood.law
        sees_response = page.names.shortened(page.derivation.data.density).has(page.assumptions.response)
        return isinstance(law, Shifted) or (isinstance(law, Applied) and law.support == REAL and not sees_response)

    def _result(self, noun: str) -> str:
        """What has been derived, as the first words of the title."""
        assumptions = self.page.assumptions
        predictors = [operand for operand in assumptions.likelihood.operands if operand.row is not None]
        penalised = "penalised " if self.penalties else ""
        methods = vocabulary()["methods"] if len(predictors) == 1 else {}
        if all(self.penalties) and (key := " + ".join([self.loss or "", *sorted(map(str, self.penalties))])) in methods:
            return str(methods[key])
        if self.loss in methods or (noun.lower() in self.loss.lower() if self.loss else predictors):
            return penalised + methods.get(self.loss, f"{noun} regression")
        if self.loss:
            return f"the {penalised}{self.loss}"
        return "the posterior mode" if assumptions.priors else "the maximum likelihood estimate"

    def title(self) -> str:
        assumptions = self.page.assumptions
        noun = adjective(assumptions.likelihood.law)
        result, source = self._result(noun), f"{noun} noise" if self._is_noise() else _article(f"{noun} likelihood")
        adjectives = list(dict.fromkeys(adjective(prior.law) for prior in assumptions.priors))
        priors = (
            f"{listed(adjectives)} priors" if len(assumptions.priors) > 1 else _article(f"{listed(adjectives)} prior")
        )
        if noun.lower() in result.lower():
            title = f"{result} with {priors}" if adjectives else f"{result} by maximum likelihood"
        elif adjectives:
            title = f"{result} from {source}{', with' if adjectives[1:] else ' and'} {priors}"
        else:
            title = f"{result} from {source}"
        return title[0].upper() + title[1:]

    def description(self) -> str:
        """What J is, in words."""
        if self.loss is None and not all(self.penalties):
            return "the negative log-posterior, less its constants"
        names = [name for name in self.penalties if name]
        penalties = [_article(name) for name in dict.fromkeys(names)]
        if unnamed := len(self.penalties) - len(names):
            which = "the" if unnamed == 1 else "each"
            penalties.append(f"a penalty from {which} {'other prior' if names else 'prior'}")
        loss = f"the {self.loss or 'negative log-likelihood'}"
        if self.loss is None or self.loss.endswith(("deviance", "likelihood")):
            loss += ", less its constants," if penalties else ", less its constants"
        return f"{loss} with {listed(penalties)}" if penalties else loss

    def lambdas(self) -> list[Row]:
        page = self.page
        return [equation(page.math(lam), page.math(value)) for lam, value in page.derivation.lambdas.items()]

    def blocks(self) -> list[Block]:
        page = self.page
        kind = "maximum a posteriori" if page.derivation.penalties else "maximum likelihood"
        several = len(page.assumptions.unknowns) > 1
        subject = say(f"The {kind} {'estimates' if several else 'estimate'} of {{}}", page.unknowns_in_words())
        ending = "" if several else "s"
        blocks: list[Block] = []
        if page.options.goal == "maximise":
            blocks += [subject + say(f"maximise{ending} {{}}:", self._goal()), *page.explained([self._log_joint()])]
            subject = say("Equivalently, they" if several else "Equivalently, it")
        objective = replace(equation(page.objective_name, page.objective()), boxed=not blocks)
        blocks += [subject + say(f"minimise{ending} {{}}:", self.description())]
        blocks += page.explained([objective, *self.lambdas()])
        return [*blocks, self._in_the_code(), self.constraints(), unbounded_sentence(page), *page.defined("Here")]

    def _goal(self) -> Paragraph:
        page = self.page
        goal = say("the log-likelihood {}", page.notation.own("ell").math())
        if page.derivation.penalties:
            goal += say("plus the logarithm of the prior")
        if all(factor.law.normalized for factor in page.assumptions.factors):
            return goal
        return say("{}, given here up to a constant", goal)

    def _log_joint(self) -> Row:
        """ℓ, and the log of any priors."""
        page, derivation = self.page, self.page.derivation
        left = [(False, ts.called(page.notation.own("ell").math(), page.notation.unknowns))]
        left += [part for term in derivation.penalties for part in page.terms(total(sp.log(term.symbol), term.index))]
        right = [
            part for term in derivation.terms for part in page.constant(term, -1) + page.term(term, -term.weight, True)
        ]
        return replace(equation(ts.signed_sum(left), ts.signed_sum(right)), boxed=True)

    def _in_the_code(self) -> Paragraph:
        """With halves, a λ may differ from the number that the generated code takes."""
        page = self.page
        clauses = [
            say("{} is {}", Code(lam.name), page.inline(ratio * lam))
            for lam, value in page.derivation.lambdas.items()
            if (ratio := page.derived.lambdas[lam] / value) != 1
        ]
        return say("In the generated code, {}.", in_words(clauses)) if clauses else Paragraph()

    def constraints(self) -> Paragraph:
        page = self.page
        needs = [need for factor in page.assumptions.factors for need in factor.constraints]
        shown = dict.fromkeys(requirement(page.printer, replace(need, expr=page.noted(need.expr))) for need in needs)
        if not shown:
            return Paragraph()
        return say("The minimum is taken subject to {}.", in_words(shown))
