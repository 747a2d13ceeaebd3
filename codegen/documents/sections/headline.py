"""The title and the result."""

import re
from dataclasses import replace

from whyloss.codegen.documents.sections.findings import unbounded_sentence
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting.blocks import Block, Figure, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.conditions import requirement
from whyloss.derive.analysis.recognition import Recogniser, vocabulary
from whyloss.derive.base.errors import listed
from whyloss.derive.distributions.laws import Applied, Law, Shifted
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
        regression = bool(assumptions.rows) or len(assumptions.per_row) > 1 and not assumptions.single_observation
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
        predictors = [slot for slot in assumptions.likelihood.slots if slot.kind in ("linear", "chosen")]
        methods = vocabulary()["methods"] if len(predictors) == 1 else {}
        if all(self.penalties) and (key := " + ".join([self.loss or "", *sorted(map(str, self.penalties))])) in methods:
            return str(methods[key])
        if self.loss in methods or (noun.lower() in self.loss.lower() if self.loss else predictors):
            return "penalised " * bool(self.penalties) + methods.get(self.loss, f"{noun} regression")
        if self.loss:
            return f"the {'penalised ' * bool(self.penalties)}{self.loss}"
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
        penalties = [_article(name or "penalty") for name in self.penalties]
        loss = f"the {self.loss or 'negative log-likelihood'}"
        if self.loss is None or self.loss.endswith(("deviance", "likelihood")):
            loss += ", less its constants" + "," * bool(penalties)
        return f"{loss} with {listed(penalties)}" if penalties else loss

    def lambdas(self) -> list[Row]:
        page = self.page
        return [equation(page.math(lam), page.math(value)) for lam, value in page.derivation.lambdas.items()]

    def blocks(self) -> list[Block]:
        page = self.page
        kind = "maximum a posteriori" if page.derivation.penalties else "maximum likelihood"
        several = len(page.assumptions.unknowns) > 1
        verb = "estimates of {} minimise" if several else "estimate of {} minimises"
        opening = say(f"The {kind} {verb} {{}}:", page.unknowns_in_words(), self.description())
        result = replace(equation(page.objective_name, page.objective()), boxed=True)
        rows, limits = [result, *self.lambdas()], self.constraints()
        return [opening, *page.explained(rows), limits, unbounded_sentence(page), *page.defined("Here")]

    def constraints(self) -> Paragraph:
        page = self.page
        needs = [need for factor in page.assumptions.factors for need in factor.constraints]
        shown = dict.fromkeys(requirement(page.printer, replace(need, expr=page.noted(need.expr))) for need in needs)
        if not shown:
            return Paragraph()
        return say("The minimum is taken subject to {}.", in_words(shown))
