"""The title and the result."""

import re
from dataclasses import replace

from whyloss.codegen.documents import typeset as ts
from whyloss.codegen.documents.blocks import Block, Paragraph, Row, display, equation, in_words, say
from whyloss.codegen.documents.page import Page
from whyloss.derive.calculus import derivative
from whyloss.derive.laws import Applied, Law, Shifted
from whyloss.derive.recognition import Recogniser, vocabulary
from whyloss.derive.tidying import distributed


def _article(phrase: str) -> str:
    return f"{'an' if re.match(r'(?i:[aeio]|u(?!ni))|L[₁₂]', phrase) else 'a'} {phrase}"


def _listed(phrases: list[str]) -> str:
    return "".join(map(str, in_words(phrases).parts))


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
        self.page, derivation = page, page.derivation
        self.loss = None if page.scalars_only and not page.assumptions.per_row - {page.assumptions.response} else page.recogniser.name()  # fmt: skip
        self.penalties = [Recogniser(term, page.assumptions).name() for term in derivation.penalties if term.body != 0]

    def _is_noise(self) -> bool:
        """Whether the density sees a predictor only through y - predictor."""
        factor = self.page.assumptions.likelihood
        if isinstance(factor.law, Shifted):
            return True
        nll = self.page.derivation.data.nll
        shifts = [slot.symbol for slot in factor.slots if slot.kind == "linear"][:1]
        return isinstance(factor.law, Applied) and any(
            sum(distributed(derivative(nll, eta) + derivative(nll, factor.variable))) == 0 for eta in shifts
        )

    def title(self) -> str:
        assumptions, methods = self.page.assumptions, vocabulary()["methods"]
        noun = adjective(assumptions.likelihood.law)
        sources = [f"{noun} noise" if self._is_noise() else _article(f"{noun} likelihood")]
        priors = list(dict.fromkeys(adjective(prior.law) for prior in assumptions.priors))
        if priors:
            sources.append(
                f"{_listed(priors)} priors" if len(assumptions.priors) > 1 else _article(f"{priors[0]} prior")
            )
        linear = [slot.kind for slot in assumptions.likelihood.slots if slot.kind == "linear" or slot.kind == "chosen"]
        if self.loss is None:
            result = "The posterior mode" if priors else "The maximum likelihood estimate"
        else:
            named = sorted(filter(None, self.penalties))
            known = methods if len(linear) == 1 and not assumptions.likelihood.constraints else {}
            whole = known.get(" + ".join([self.loss, *named])) if len(named) == len(self.penalties) else None
            result = whole or known.get(self.loss, f"The {self.loss}")
            if self.penalties and not whole:
                result = f"Penalised {known[self.loss][0].lower() + known[self.loss][1:] if self.loss[0].islower() else known[self.loss]}" if self.loss in known else f"The penalised {self.loss}"  # fmt: skip
        return f"{result} from {' and '.join(sources)}"

    def description(self) -> str:
        """What J is, in words."""
        if self.loss is None and not all(self.penalties):
            return "the negative log-posterior, less its constants"
        penalties = [_article(name or "penalty") for name in self.penalties]
        loss = f"the {self.loss or 'negative log-likelihood'}"
        return (
            f"{loss} with {_listed(penalties)}" if penalties else loss if self.loss else f"{loss}, less its constants"
        )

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
        definitions = page.definitions()
        blocks: list[Block] = [opening, display(rows, "," if definitions else ".")]
        blocks += [say("where"), display(definitions)] if definitions else []
        return [*blocks, page.glossary() + limits]

    def constraints(self) -> Paragraph:
        page = self.page
        needs = [need for factor in page.assumptions.factors for need in factor.constraints]
        shown = dict.fromkeys(page.printer.requirement(replace(need, expr=page.noted(need.expr))) for need in needs)
        if not shown:
            return Paragraph()
        return say("The minimum is taken subject to {}.", ts.joined(ts.prose(" and ") + ts.gap("", "", 0, -4), shown))
