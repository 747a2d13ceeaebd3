"""The vector-valued distributions. Each is a scalar density in a few summaries of its vectors."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive import functions as fn
from whyloss.derive.domains import NON_NEGATIVE, REAL, Domain, Requirement
from whyloss.derive.errors import WhylossError
from whyloss.derive.laws import Law

CHOSEN = fn.Auxiliary("eta_y", real=True)  # the score of the observed class
OTHERS = fn.Auxiliary("eta_others", real=True)  # log Σ exp of the other classes' scores
CUT_ABOVE = fn.Auxiliary("cut_above", real=True)  # c_y, and +inf for the last class
CUT_BELOW = fn.Auxiliary("cut_below", real=True)  # c_(y-1), and -inf for the first class
DISTANCE = fn.Auxiliary("squared_distance", nonnegative=True)  # (w - m)ᵀ S⁻¹ (w - m)
DETERMINANT = fn.Auxiliary("determinant", positive=True)  # det S
DIMENSION = fn.Auxiliary("dimension", positive=True)
CLASSES = Domain(sp.S.Zero, sp.oo, True, integer=True)


class VectorLaw(Law):
    """A law that cannot be censored, truncated or mixed."""


@dataclass(frozen=True)
class Categorical(VectorLaw):
    """Softmax cross-entropy: P(y = k) = exp(w_k @ x) / Σ exp(w_l @ x), with a row of weights for each class."""

    probabilities: sp.Expr

    def __post_init__(self) -> None:
        if not (isinstance(self.probabilities, fn.softmax) and isinstance(self.probabilities.args[0], fn.Auxiliary)):
            raise WhylossError(f"Write Categorical(softmax(W @ x)); got Categorical({self.probabilities}).")

    @property
    def support(self) -> Domain:
        return CLASSES

    def density(self, y: sp.Expr) -> sp.Expr:
        return sp.exp(CHOSEN) / (sp.exp(CHOSEN) + sp.exp(OTHERS))


@dataclass(frozen=True)
class OrderedLogistic(VectorLaw):
    """Ordinal loss: P(y ≤ k) = sigmoid(c_k - eta), where the increasing cutpoints c replace the intercept."""

    location: sp.Expr
    cutpoints: sp.Expr

    def __post_init__(self) -> None:
        if type(self.cutpoints) is not sp.Symbol or self.location.has(self.cutpoints):
            raise WhylossError("The cutpoints need a name of their own, as in OrderedLogistic(w @ x, c).")

    @property
    def support(self) -> Domain:
        return CLASSES

    def density(self, y: sp.Expr) -> sp.Expr:
        return fn.sigmoid(CUT_ABOVE - self.location) - fn.sigmoid(CUT_BELOW - self.location)

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return (Requirement(CUT_ABOVE, Domain(lower=CUT_BELOW), "the order of the cutpoints"),)


@dataclass(frozen=True)
class MultivariateNormal(VectorLaw):
    """A prior with mean m and covariance S, which gives the Tikhonov penalty."""

    center: sp.Expr
    covariance: sp.Expr

    def __post_init__(self) -> None:
        named = type(self.covariance) is sp.Symbol and self.covariance != self.center
        if not (named and (self.center.is_Rational or type(self.center) is sp.Symbol)):
            raise WhylossError(
                "MultivariateNormal takes a number or a name, then a matrix's name: MultivariateNormal(0, S)."
            )

    @property
    def support(self) -> Domain:
        return REAL

    def density(self, y: sp.Expr) -> sp.Expr:
        return sp.exp(-DISTANCE / 2) / ((2 * sp.pi) ** (DIMENSION / 2) * sp.sqrt(DETERMINANT))


VECTOR_LAWS: dict[str, tuple[type[Law], tuple[str, ...], int, str]] = {
    law.__name__: (law, arguments, len(arguments), str(law.__doc__))
    for law, arguments in ((Categorical, ("p",)), (OrderedLogistic, ("eta", "c")), (MultivariateNormal, ("m", "S")))
}
SUMMARY_DOMAINS = {DISTANCE: NON_NEGATIVE, DETERMINANT: Domain(lower=sp.S.Zero), DIMENSION: Domain(lower=sp.S.Zero)}
