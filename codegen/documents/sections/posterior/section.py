"""The Posterior section."""

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.posterior.arrays import array_blocks
from whyloss.codegen.documents.sections.posterior.classes import class_sections
from whyloss.codegen.documents.sections.posterior.conjugate import ConjugateText
from whyloss.codegen.documents.sections.posterior.normal import NormalText
from whyloss.codegen.documents.typesetting.blocks import Section, say
from whyloss.derive.posteriors.arrays import ArrayConjugate
from whyloss.derive.posteriors.conjugate import Conjugate
from whyloss.derive.posteriors.inference import exact_or_approximate
from whyloss.derive.posteriors.normal import why_not_normal


def posterior_sections(page: Page) -> list[Section]:
    if page.assumptions.latent:
        return []
    return [*class_sections(page), *(_of_unknowns(page) if page.assumptions.priors else [])]


def _of_unknowns(page: Page) -> list[Section]:
    posterior = exact_or_approximate(page.derived)
    if isinstance(posterior, Conjugate):
        return [Section("Posterior", ConjugateText(page, posterior).blocks())]
    if isinstance(posterior, ArrayConjugate):
        return [Section("Posterior", array_blocks(page, posterior))]
    if posterior.exact:
        return [Section("Posterior", NormalText(page, posterior).exact())]
    if reason := why_not_normal(page.derived):
        wording = "The posterior matches no known distribution, and Laplace's approximation does not apply: {}."
        return [Section("Posterior", [say(wording, reason)])]
    return [Section("Posterior, by Laplace's approximation", NormalText(page, posterior).approximate())]
