"""The laws whose variable or arguments are vectors. Each is a scalar density in a few summaries of them."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Applied, ArrayArgument, Arrays, Law, Summarised
from whyloss.derive.distributions.vector_definitions import ElementProduct, ElementSum, Shape, VectorDefinition
from whyloss.derive.maps.arrays import LogSoftmax, Size, Total
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_CUTPOINTS, Plate
from whyloss.derive.maps.predictors import Identity
from whyloss.derive.maps.slots import Slot
from whyloss.derive.maps.summaries import Gather, LogSumExp
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import POSITIVE, PROBABILITY, Domain, Requirement

CHOSEN = fn.Auxiliary("eta_y", real=True)  # the score of the observed class
OTHERS = fn.Auxiliary("eta_others", real=True)  # log Σ exp of the other classes' scores
CUT_ABOVE = fn.Auxiliary("cut_above", real=True)  # c_y, and +inf for the last class
CUT_BELOW = fn.Auxiliary("cut_below", real=True)  # c_(y-1), and -inf for the first class
CLASSES = Domain(sp.S.Zero, sp.oo, True, integer=True)


class VectorLaw(Law):
    """A law that cannot be censored, truncated or mixed."""

    of_one_number = False


def dimension(variable: sp.Symbol) -> sp.Symbol:
    """The number of a variable's elements."""
    return fn.Auxiliary(f"dimension_{variable}", positive=True)


def dimension_slot(variable: sp.Symbol, along: Plate) -> Summarised:
    return Summarised(Slot(dimension(variable), Size(along)), POSITIVE)


def _array_arguments(expr: sp.Expr, shape: Shape, law: str) -> list[ArrayArgument]:
    """An argument as the arrays that it holds. Probabilities are one name, or the softmax of a vector."""
    scores = expr.atoms(fn.softmax)
    if len(scores) > 1 or (shape is Shape.SIMPLEX and not (expr.is_Symbol or isinstance(expr, fn.softmax))):
        raise WhylossError(
            f"The probabilities of {law} must be one name or one softmax, as in {law}(softmax(W @ x + b)) or {law}(p)."
        )
    return [ArrayArgument(one.args[0], Shape.VECTOR) for one in scores] or [ArrayArgument(expr, shape)]


@dataclass(frozen=True)
class Categorical(VectorLaw):
    """A class, with probabilities p. With softmax(W @ x), which has a row of weights for each class: cross-entropy."""

    takes_scores = has_classes = True

    probabilities: sp.Expr

    @property
    def _scores(self) -> sp.Expr | None:
        return self.probabilities.args[0] if isinstance(self.probabilities, fn.softmax) else None

    @property
    def support(self) -> Domain:
        return CLASSES

    @property
    def array_arguments(self) -> list[ArrayArgument]:
        return _array_arguments(self.probabilities, Shape.SIMPLEX, self.name)

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return (Requirement(self.probabilities, PROBABILITY, f"p of {self.name}"),) if self._scores is None else ()

    def _share(self, y: sp.Expr) -> sp.Symbol:
        return fn.Auxiliary(f"{self.probabilities}_{y}", nonnegative=True)

    def density(self, y: sp.Expr) -> sp.Expr:
        return self._share(y) if self._scores is None else sp.exp(CHOSEN) / (sp.exp(CHOSEN) + sp.exp(OTHERS))

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        if self._scores is None:
            share = Gather(arrays.vector(self.probabilities), y, "probability of the observed class")
            return [Summarised(Slot(self._share(y), share), PROBABILITY)]
        scores = arrays.vector(self._scores)
        return [
            Summarised(Slot(CHOSEN, Gather(scores, y, "score of the observed class"))),
            Summarised(Slot(OTHERS, LogSumExp(scores, y, "log of the sum of exp of the other classes' scores"))),
        ]


class _WithCutpoints(VectorLaw):
    """The class is the interval between cutpoints in which a hidden draw falls."""

    cutpoints: sp.Expr

    def _check_cutpoints(self, others: set[sp.Symbol]) -> None:
        if type(self.cutpoints) is not sp.Symbol or self.cutpoints in others:
            raise WhylossError(f"The cutpoints of {self.name} need a name of their own, such as c.")

    @property
    def support(self) -> Domain:
        return CLASSES

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return (Requirement(CUT_ABOVE, Domain(lower=CUT_BELOW), "the order of the cutpoints"),)

    @property
    def increasing(self) -> dict[sp.Symbol, Plate]:
        return {self.cutpoints: OVER_CUTPOINTS}

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        cutpoints = Identity(self.cutpoints, (OVER_CUTPOINTS,))
        return [
            Summarised(Slot(CUT_BELOW, Gather(cutpoints, y - 1, "cutpoint below the class, or -inf"))),
            Summarised(Slot(CUT_ABOVE, Gather(cutpoints, y, "cutpoint above the class, or inf"))),
        ]


@dataclass(frozen=True)
class OrderedLogistic(_WithCutpoints):
    """Ordinal loss: P(y ≤ k) = sigmoid(c_k - eta), where the increasing cutpoints c replace the intercept."""

    location: sp.Expr
    cutpoints: sp.Expr

    def __post_init__(self) -> None:
        self._check_cutpoints(self.location.free_symbols)

    def density(self, y: sp.Expr) -> sp.Expr:
        return fn.sigmoid(CUT_ABOVE - self.location) - fn.sigmoid(CUT_BELOW - self.location)


@dataclass(frozen=True)
class Ordered(_WithCutpoints):
    """The class is the interval between the increasing cutpoints c in which a draw from D falls."""

    base: Law
    cutpoints: sp.Expr

    def __post_init__(self) -> None:
        self._check_cutpoints(self.base.free_symbols)
        if self.base.support.discrete or self.base.atoms:
            raise WhylossError(f"Ordered takes a continuous distribution, and {self.base.name} is not one.")

    def density(self, y: sp.Expr) -> sp.Expr:
        """The first and the last class are single tails, so no formula meets an infinite cutpoint."""
        below, above = map(self.base.tails_anywhere, (CUT_BELOW, CUT_ABOVE))
        return sp.Piecewise((above[0], sp.Eq(y, 0)), (below[1], CUT_ABOVE >= fn.INFINITE), (above[0] - below[0], True))


class _OverElements(VectorLaw):
    """A law whose density is a formula in sums and products over the elements."""

    takes_scores = True

    def formula(self, y: sp.Expr) -> sp.Expr:
        """The density, in ElementSum and ElementProduct."""
        raise NotImplementedError

    def _without_softmax(self, expr: sp.Expr, y: sp.Expr) -> sp.Expr:
        return expr.replace(fn.softmax, lambda _: sp.exp(_log_probability(y)))

    def _in_totals(self, y: sp.Expr) -> tuple[sp.Expr, dict[sp.Expr, sp.Symbol]]:
        """The density in a symbol for each sum, and those symbols by their terms. A product is exp of a sum of logs."""
        totals: dict[sp.Expr, sp.Symbol] = {}

        def total(term: sp.Expr) -> sp.Expr:
            number, rest = term.as_coeff_Mul()
            if not term.free_symbols:
                return term * dimension(y)
            return number * totals.setdefault(rest, fn.Auxiliary(f"total{len(totals) + 1}_{y}", real=True))

        def product(body: sp.Expr) -> sp.Expr:
            return sp.exp(sp.Add(*(total(_logarithm(factor)) for factor in sp.Mul.make_args(body))))

        return self.formula(y).replace(ElementSum, total).replace(ElementProduct, product), totals

    def density(self, y: sp.Expr) -> sp.Expr:
        return self._in_totals(y)[0]

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        scores = [arrays.vector(one.args[0]) for one in sp.Tuple(*self.expressions).atoms(fn.softmax)]
        logs = [Slot(_log_probability(y), LogSoftmax(one, arrays.along)) for one in scores]
        sums = [
            Summarised(Slot(symbol, Total(arrays.vector(term, logs), arrays.along)), arrays.sign(term))
            for term, symbol in self._in_totals(y)[1].items()
        ]
        return [*sums, dimension_slot(y, arrays.along)]


def _log_probability(y: sp.Expr) -> sp.Symbol:
    return fn.Auxiliary(f"log_p_{y}", real=True)


def _logarithm(factor: sp.Expr) -> sp.Expr:
    """The logarithm of one positive factor of a product."""
    if isinstance(factor, sp.exp):
        return factor.args[0]
    if isinstance(factor, (sp.gamma, sp.factorial)):
        return sp.loggamma(factor.rewrite(sp.gamma, deep=False).args[0])
    if factor.is_Pow and not (factor.exp.is_even and not factor.base.is_nonnegative):
        return factor.exp * _logarithm(factor.base)
    return sp.log(factor)


@dataclass(frozen=True)
class AppliedToVectors(_OverElements, Applied):
    """A vector's distribution from a file, with a value for each parameter."""

    @property
    def _definition(self) -> VectorDefinition:
        assert isinstance(self.distribution.definition, VectorDefinition)
        return self.distribution.definition

    def __post_init__(self) -> None:
        if not all(type(total) is sp.Symbol for total in self.computed):
            raise WhylossError(f"The total of {self.name} comes from each row's counts. Write a name there, such as m.")

    @property
    def variable_shape(self) -> Shape:
        return self._definition.shapes[self._definition.variable]

    @property
    def computed(self) -> frozenset[sp.Symbol]:
        return frozenset(value for name, value in self.bindings.items() if name == self._definition.total)

    @property
    def own_per_row(self) -> frozenset[sp.Symbol]:
        return frozenset()

    @property
    def is_total(self) -> bool:
        return False

    @property
    def array_arguments(self) -> list[ArrayArgument]:
        shapes = self._definition.shapes
        vectors = [(value, shapes[name]) for name, value in self.bindings.items() if name in shapes]
        return [argument for value, shape in vectors for argument in _array_arguments(value, shape, self.name)]

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        needs = (need for need in super().own_requirements(y) if not isinstance(need.expr, fn.softmax))
        return tuple(Requirement(self._without_softmax(need.expr, y), need.domain, need.label) for need in needs)

    @property
    def mean(self) -> None:
        return None

    def element_mean(self, y: sp.Symbol, along: Plate) -> sp.Expr | None:
        if self._definition.mean is None:
            return None
        mean = self._without_softmax(self._definition.mean.xreplace(self.bindings), y)
        return mean.replace(ElementSum, lambda body: SumAlong(body, along.index, along.size))

    def formula(self, y: sp.Expr) -> sp.Expr:
        return self._without_softmax(Applied.density(self, y), y)

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        totals = [Summarised(Slot(m, Total(arrays.vector(y), arrays.along)), self.support) for m in self.computed]
        return [*super().summaries(y, arrays), *totals]


@dataclass(frozen=True)
class Soft(_OverElements):
    """Soft labels: the response is a probability for each of D's outcomes, and the loss is the expected nll."""

    base: Law

    @property
    def is_likelihood(self) -> bool:
        return False

    def __post_init__(self) -> None:
        if not (self.base.has_classes or len(self.base.support.values) == 2):
            raise WhylossError(f"Soft takes Categorical, or a distribution of two outcomes; got {self.base.name}.")

    @property
    def variable_shape(self) -> Shape | None:
        return Shape.SIMPLEX if self.base.has_classes else None

    @property
    def support(self) -> Domain:
        return PROBABILITY

    @property
    def array_arguments(self) -> list[ArrayArgument]:
        return self.base.array_arguments

    @property
    def mean(self) -> sp.Expr | None:
        return None if self.base.has_classes else self.base.density(self.base.support.upper)

    def element_mean(self, y: sp.Symbol, along: Plate) -> sp.Expr:
        return self._without_softmax(self.base.expressions[0], y)

    def formula(self, y: sp.Expr) -> sp.Expr:
        if self.base.has_classes:
            return ElementProduct(self._without_softmax(self.base.expressions[0], y) ** y)
        no, yes = map(self.base.density, self.base.support.values)
        return yes**y * no ** (1 - y)

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        return super().summaries(y, arrays) if self.base.has_classes else []
