"""The title of a document, and the words for its objective."""

import re

from whyloss.codegen.documents.sections.page import Page
from whyloss.derive.analysis.recognition import Recogniser, vocabulary
from whyloss.derive.base.errors import listed
from whyloss.derive.distributions.laws import Applied, Law, Shifted
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.symbolic.domains import REAL


def _article(phrase: str) -> str:
    return f"an {phrase}" if re.match(r"(?i:[aeio]|u(?!ni))|L[₁₂]|F\b", phrase) else f"a {phrase}"


def _in_prose(law: Law) -> str:
    """GeneralizedPareto as "generalised Pareto". A user's own name stays as it was typed."""
    name = law.distribution.name if isinstance(law, Applied) else law.name
    spellings = vocabulary()["adjectives"]
    if name in spellings or not (isinstance(law, Applied) and law.distribution.built_in):
        return str(spellings.get(name, name))
    prose = " ".join(spellings.get(word, word) for word in re.findall("[A-Z][a-z]*", name))
    return re.sub(r"(?<=[a-z]) (?=[A-Z])", "–", prose) if prose.istitle() else prose.replace("- ", "-")


def adjective(law: Law) -> str:
    """How prose names a law: "zero-inflated Poisson"."""
    parts = [part for part in law.family() if not isinstance(part, Shifted) and part.stated is part]
    names = list(dict.fromkeys(map(_in_prose, parts)))
    branches = sum(isinstance(value, Law) for _, value in law.arguments)
    return " ".join([*names[1:], names[0]] if branches > 1 else names)


def _adjectives(factors: list[Factor]) -> list[str]:
    return list(dict.fromkeys(adjective(factor.law) for factor in factors))


class Titles:
    def __init__(self, page: Page) -> None:
        self.page, self.assumptions = page, page.assumptions
        assumptions = page.assumptions
        # The mean of a plain sample is not thought of as minimising a loss.
        regression = page.notation.inputs or any(constant.per_row for constant in assumptions.constants)
        named = regression and len(assumptions.observed) == 1 and not assumptions.single_observation
        self.loss = page.recogniser.name() if named and not assumptions.latent else None
        self.penalties = [Recogniser(term, assumptions).name() for term in page.derivation.penalties if term.body != 0]

    def title(self) -> str:
        if self.assumptions.latent:
            title = self._of_latent_model()
        elif len(self.assumptions.observed) > 1:
            title = self._of_joint_model()
        else:
            title = self._of_one_response()
        return title[0].upper() + title[1:]

    def _priors(self) -> str:
        priors = [prior for prior in self.assumptions.priors if prior.variable not in self.assumptions.latent]
        if len(priors) > 1:
            return f"{listed(_adjectives(priors))} priors"
        return _article(f"{adjective(priors[0].law)} prior") if priors else ""

    def _of_one_response(self) -> str:
        law, priors = self.assumptions.likelihood.law, self._priors()
        noun = adjective(law)
        if not law.is_likelihood:
            subject = f"the {self.loss}" if self.loss else f"the {noun} loss"
            return f"{subject} with {priors}" if priors else subject
        result, source = self._result(noun), f"{noun} noise" if self._is_noise() else _article(f"{noun} likelihood")
        if noun.lower() in result.lower():
            return f"{result} with {priors}" if priors else f"{result} by maximum likelihood"
        if not priors:
            return f"{result} from {source}"
        return f"{result} from {source}{', with' if ' and ' in priors else ' and'} {priors}"

    def _is_noise(self) -> bool:
        """Whether the density sees the response only through a residual."""
        page, law = self.page, self.assumptions.likelihood.law
        sees_response = page.names.shortened(page.derivation.data.density).has(self.assumptions.response)
        scalar = isinstance(law, Applied) and law.variable_shape is None
        return isinstance(law, Shifted) or (scalar and law.support == REAL and not sees_response)

    def _result(self, noun: str) -> str:
        """What has been derived, as the first words of the title."""
        operands = self.assumptions.operands
        predictors = [operand for operand in operands if operand.row is not None]
        penalised = "penalised " if self.penalties else ""
        linear = len(predictors) == 1 and all(operand.affine for operand in operands)
        methods = vocabulary()["methods"] if linear else {}
        if all(self.penalties) and (key := " + ".join([self.loss or "", *sorted(map(str, self.penalties))])) in methods:
            return str(methods[key])
        if self.loss in methods or (noun.lower() in self.loss.lower() if self.loss else predictors):
            return penalised + methods.get(self.loss, f"{noun} regression")
        if self.loss:
            return f"the {penalised}{self.loss}"
        return "the posterior mode" if self.assumptions.priors else "the maximum likelihood estimate"

    def _of_joint_model(self) -> str:
        assumptions = self.assumptions
        classes = {label.symbol for label in assumptions.labels}
        features = [factor for factor in assumptions.observed if factor.variable not in classes]
        nouns = listed(_adjectives(features or list(assumptions.observed)))
        covariances = [unknown for unknown in assumptions.unknowns if unknown.covariance]
        if not features or len(assumptions.observed) - len(features) != 1:
            title = f"a joint model of {nouns} variables"
        elif not any(factor.law.variable_shape for factor in features):
            title = f"naive Bayes with {nouns} features"
        elif len(features) == len(covariances) == 1:
            title = f"{'linear' if len(covariances[0].plates) == 2 else 'quadratic'} discriminant analysis"
        else:
            title = f"a generative classifier with {nouns} features"
        return f"{title}, under {priors}" if (priors := self._priors()) else title

    def _of_latent_model(self) -> str:
        assumptions = self.assumptions
        nouns = listed(_adjectives(list(assumptions.seen)))
        hidden = listed(_adjectives([one for one in assumptions.factors if one.variable in assumptions.latent]))
        if assumptions.variational and not assumptions.specified:
            return f"the loss of a variational autoencoder with {_article(nouns)} decoder"
        if assumptions.variational:
            return f"the evidence lower bound of {_article(nouns)} model with {_article(hidden)} latent variable"
        if any(label.symbol in assumptions.latent for label in assumptions.labels):
            return f"a mixture of {nouns} {'regressions' if self.page.notation.inputs else 'distributions'}"
        return f"the marginal likelihood of {_article(nouns)} model with {_article(hidden)} latent variable"

    def description(self) -> str:
        """What J is, in words."""
        if self.loss is None and not self.assumptions.likelihood.law.is_likelihood:
            return "the sum of the rows' losses, with a penalty" if self.penalties else "the sum of the rows' losses"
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
