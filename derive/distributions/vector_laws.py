"""The vector-valued distributions. Each is a scalar density in a few summaries of its vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Law
from whyloss.derive.maps.forms import Determinant
from whyloss.derive.maps.plates import OVER_CLASSES, OVER_CUTPOINTS, OVER_ROWS, Plate
from whyloss.derive.maps.predictors import Identity
from whyloss.derive.maps.slots import Slot
from whyloss.derive.maps.summaries import Gather, LogSumExp, QuadraticForm
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Requirement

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

    of_one_number = False


@dataclass(frozen=True)
class Categorical(VectorLaw):
    """Softmax cross-entropy: P(y = k) = exp(w_k @ x) / Σ exp(w_l @ x), with a row of weights for each class."""

    takes_scores = True

    probabilities: sp.Expr

    def __post_init__(self) -> None:
        if not (isinstance(self.probabilities, fn.softmax) and isinstance(self.probabilities.args[0], fn.Auxiliary)):
            raise WhylossError(
                "Write Categorical(softmax(W @ x)), with nothing else inside. "
                "W holds each class's intercept: fit adds it, and a module takes it as a column of ones."
            )

    @property
    def support(self) -> Domain:
        return CLASSES

    def density(self, y: sp.Expr) -> sp.Expr:
        return sp.exp(CHOSEN) / (sp.exp(CHOSEN) + sp.exp(OTHERS))

    def slots(self, variable: Identity, predictors: Sequence[Slot]) -> list[Slot]:
        scores, y = replace(predictors[0].map, plates=(OVER_ROWS, OVER_CLASSES)), variable.unknown  # type: ignore[type-var]
        return [
            Slot(CHOSEN, Gather(scores, y, "score of the observed class")),
            Slot(OTHERS, LogSumExp(scores, y, "log of the sum of exp of the other classes' scores")),
        ]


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

    @property
    def increasing(self) -> dict[sp.Symbol, Plate]:
        return {self.cutpoints: OVER_CUTPOINTS}

    def slots(self, variable: Identity, predictors: Sequence[Slot]) -> list[Slot]:
        cutpoints, y = Identity(self.cutpoints, (OVER_CUTPOINTS,)), variable.unknown
        return [
            *predictors,
            Slot(CUT_BELOW, Gather(cutpoints, y - 1, "cutpoint below the class, or -inf")),
            Slot(CUT_ABOVE, Gather(cutpoints, y, "cutpoint above the class, or inf")),
        ]


@dataclass(frozen=True)
class MultivariateNormal(VectorLaw):
    """A prior with mean m and covariance S, which gives the Tikhonov penalty."""

    needs_vector = True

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

    @property
    def array_constants(self) -> dict[sp.Symbol, int]:
        return dict.fromkeys(self.center.free_symbols, 1) | {self.covariance: 2}

    @property
    def summary_domains(self) -> dict[sp.Symbol, Domain]:
        return {DISTANCE: NON_NEGATIVE, DETERMINANT: POSITIVE, DIMENSION: POSITIVE}

    def slots(self, variable: Identity, predictors: Sequence[Slot]) -> list[Slot]:
        return [Slot(DISTANCE, QuadraticForm(variable, self.center, self.covariance))]

    def forms(self, slots: Sequence[Slot]) -> dict[sp.Symbol, sp.Expr]:
        size = slots[0].map.operand.plates[-1].size
        return super().forms(slots) | {DETERMINANT: Determinant(self.covariance), DIMENSION: size}


VECTOR_LAWS: dict[str, tuple[type[Law], tuple[str, ...], int, str]] = {
    law.__name__: (law, arguments, len(arguments), str(law.__doc__))
    for law, arguments in ((Categorical, ("p",)), (OrderedLogistic, ("eta", "c")), (MultivariateNormal, ("m", "S")))
}
SHORT_NAMES = {"Categorical": ("cat",), "MultivariateNormal": ("mvn", "mvnormal")}
WITH_COVARIANCE = {"Normal": MultivariateNormal}  # what a catalogue entry becomes when it is given a covariance
