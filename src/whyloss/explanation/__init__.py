"""The way back: from a loss of the residual to the noise that it assumes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp

from whyloss.codegen.documents.options import Options
from whyloss.codegen.documents.typesetting.blocks import Document
from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import quoted
from whyloss.derive.distributions import catalogue
from whyloss.derive.symbolic.sampling import Values
from whyloss.documents import Writing
from whyloss.explanation.document import compose, statement
from whyloss.explanation.existence import Obstacle, settle_domains
from whyloss.explanation.families import Match, match_family
from whyloss.explanation.loss import Loss, R, in_sympy, read_loss
from whyloss.explanation.normaliser import Normaliser, normalise
from whyloss.explanation.profile import Profile

__all__ = ["Explanation", "explain"]


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Writing):
    """It prints its derivation, and has `latex`, `markdown`, `text` and `save` as a Model does."""

    read: Loss
    obstacle: Obstacle | None = None
    total: Normaliser | None = None
    match: Match | None = None

    @property
    def residual(self) -> sp.Symbol:
        return R

    @property
    def loss(self) -> sp.Expr:
        return in_sympy(self.read.expr)

    @property
    def domains(self) -> dict[str, str]:
        """The range that was taken for each free parameter of the loss."""
        return {symbol.name: str(domain) for symbol, domain in self.read.domains.items()}

    @property
    def normaliser(self) -> sp.Expr | None:
        """∫ exp(-loss) dr: in closed form, or a number, or an Integral if the loss has free parameters."""
        return None if self.total is None else in_sympy(self.total.expr)

    @property
    def density(self) -> sp.Expr | None:
        return None if self.total is None else in_sympy(self.total.density)

    @property
    def family(self) -> str | None:
        return None if self.match is None else self.match.distribution.name

    @property
    def parameters(self) -> dict[str, sp.Expr]:
        """The family's parameters, in the order of its call."""
        formulas = {} if self.match is None else self.match.formulas or {}
        return {name: in_sympy(value) for name, value in formulas.items()}

    @property
    def statement(self) -> str | None:
        """The noise in the model notation, such as `r ~ Laplace(0, 1)`."""
        return None if self.match is None else statement(self.match)

    @property
    def reason(self) -> str | None:
        """Why there is no density: bounded, falls, slow or pole."""
        return None if self.obstacle is None else self.obstacle.kind

    def __repr__(self) -> str:
        return self.text()

    def documents(self, options: Options) -> list[Document]:
        return [compose(self.read, self.obstacle, self.total, self.match, options)]


def explain(
    text: str,
    distributions: Iterable[catalogue.Source] = (),
    constants: Mapping[str, Any] | None = None,
    support: str = "real",
) -> Explanation:
    """Normalise exp(-loss) for a loss of the residual r, and name the distribution if it has a name.

    Any other name in the loss is a free parameter, unless `constants` gives it a number. `constants` may also give it
    a domain, such as "(0, 1)". `support` is the interval in which r lies.
    """
    own = catalogue.load(distributions)

    def work() -> Explanation:
        loss, obstacle = settle_domains(read_loss(text, constants or {}, support))
        if obstacle is not None:
            return Explanation(loss, obstacle)
        draws: list[Values] = loss.draws()
        profile = Profile(loss, draws[0])
        match = match_family(profile, draws, own)
        return Explanation(loss, total=normalise(profile, draws, match), match=match)

    return bounded(work, f"Explaining {quoted(text)}")
