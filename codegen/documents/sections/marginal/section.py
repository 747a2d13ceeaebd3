"""Which account a latent variable that is no class gets: a closed form, a lower bound, or a plain integral."""

from functools import lru_cache
from typing import Protocol

from whyloss.codegen.documents.sections.marginal.bound import BoundText
from whyloss.codegen.documents.sections.marginal.gaussian import GaussianText
from whyloss.codegen.documents.sections.marginal.integral import IntegralText
from whyloss.codegen.documents.sections.marginal.scalar import ScalarText
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting.blocks import Block, Section
from whyloss.derive.marginals.elbo import bounds_of
from whyloss.derive.marginals.gaussian import linear_gaussian
from whyloss.derive.marginals.scalar import marginal_of


class _Text(Protocol):
    def result(self) -> list[Block]: ...
    def sections(self) -> list[Section]: ...


@lru_cache(maxsize=1)
def _text(page: Page) -> _Text | None:
    """A page has one, so that the result and its derivation name things alike."""
    assumptions = page.assumptions
    if not assumptions.latent or any(label.symbol in assumptions.latent for label in assumptions.labels):
        return None
    if assumptions.variational:
        return BoundText(page, bounds_of(page.derived))
    if marginal := marginal_of(page.derived):
        return ScalarText(page, marginal)
    if model := linear_gaussian(page.derived):
        return GaussianText(page, model)
    return IntegralText(page)


def marginal_result(page: Page) -> list[Block]:
    """Nothing, where the integral is all that there is to show."""
    text = _text(page)
    return text.result() if text else []


def marginal_sections(page: Page) -> list[Section]:
    text = _text(page)
    return text.sections() if text else []
