"""How an estimator behaves over repeated samples, and the best that any could do."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import sympy as sp

from whyloss.derive.analysis.fisher import fisher_information
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.expectations.expectation import Expectation
from whyloss.derive.expectations.matching import Matcher
from whyloss.derive.expectations.parameters import plainest
from whyloss.derive.expectations.quadrature import Quadrature, confirms
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.solutions.statistics import Statistics
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.steps.step_checks import Instance
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.tidying import factored, reading_cost
from whyloss.derive.theory.exponential_family import censoring_flags
from whyloss.derive.theory.moments import Moments, PowerMoment, Workings
from whyloss.derive.theory.regression import WIDTH, Regression, inverted, normal_equations
from whyloss.derive.theory.row_totals import NamedTotals, centred, has_plain_rows, over_rows
from whyloss.derive.theory.small_samples import SmallSamples, confirm_inverse_power

_SIZES, _DRAWS, _LONGEST, _LARGEST_INVERSE = (3, 2), 4, 120, 3


@dataclass(frozen=True)
class Moment:
    """A formula that holds where each of `provisos` is positive."""

    value: sp.Expr
    provisos: tuple[sp.Expr, ...] = ()


@dataclass(frozen=True)
class Behaviour:
    """The sampling distribution of the estimator of `subject`, which is an unknown or its square."""

    subject: sp.Expr
    estimator: sp.Expr
    mean: Moment
    bias: Moment
    variance: Moment | None
    workings: Workings


class Properties:
    """All of it is derived on demand, and is in totals over the rows. What is not derived is left out."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.assumptions = derivation, derivation.assumptions
        self.regression = Regression.of(self.assumptions)

    @cached_property
    def behaviours(self) -> list[Behaviour]:
        factor = self.assumptions.likelihood
        if censoring_flags(factor) or not factor.law.normalized or not has_plain_rows(self.assumptions):
            return []  # nothing says how the data come about
        found = [self._of_weights()]
        for unknown, value in solution_of(self.derivation).values.items():
            estimator = value.xreplace(self.derivation.lambdas)
            if symbols_of(estimator) & self.assumptions.variables - self._fitted.keys():
                continue  # it is solved only in terms of other unknowns
            if any(abs(part.as_base_exp()[1]) == sp.S.Half for part in sp.Mul.make_args(estimator)):
                found.append(self._of_scalar(unknown**2, estimator**2))
                if estimator.has(*self._fitted):
                    continue  # no small sample confirms the root of so few residuals
            found.append(self._of_scalar(unknown, estimator))
        return [behaviour for behaviour in found if behaviour]

    @cached_property
    def _fitted(self) -> dict[sp.Symbol, sp.Expr]:
        """The predictor of ordinary least squares, with its fitted value if there is one column and its weight is 1.

        That column is then the predictor itself, so a small sample needs no design.
        """
        equations = self.regression and normal_equations(self.derivation, self.regression)
        if not (self.regression and equations) or self.derivation.penalties:
            return {}
        eta, row = self.regression.slot.symbol, equations.row
        if symbols_of(row.curvature) & self.assumptions.per_row or symbols_of(row.centre) & self.assumptions.variables:
            return {}
        return {eta: eta * SumOver(eta * row.centre, ROWS) / SumOver(eta**2, ROWS)}

    def _plain(self, expr: sp.Expr) -> sp.Expr:
        """The shortest form, counted in the statistics that texts have names for."""
        forms: dict[sp.Expr, int] = {}
        for form in dict.fromkeys([centred(expr), expr]):
            statistics = Statistics([form], self.assumptions.per_row, self.assumptions.response)
            totals = NamedTotals([named := statistics.named(form)], self.assumptions.knowledge)
            plain = plainest(totals.named(named), totals.knowledge)
            forms[statistics.spelt(totals.spelt(plain))] = reading_cost(plain)
        return min(forms, key=forms.__getitem__)

    def _of_scalar(self, subject: sp.Expr, estimator: sp.Expr) -> Behaviour | None:
        fitted = WIDTH if estimator.has(*self._fitted) else sp.S.Zero
        moments, variance = Moments(self.assumptions, fitted), None
        try:
            mean = Moment(self._plain(moments(estimator)), tuple(moments.provisos.granted))
        except NoClosedForm:
            return None
        bias = Moment(self._plain(mean.value - subject), mean.provisos)
        if not self._confirmed(estimator, Moment(bias.value + subject, bias.provisos)):
            return None
        with suppress(NoClosedForm):
            spread = Moment(self._plain(moments(estimator**2) - mean.value**2), tuple(moments.provisos.granted))
            powers = moments.workings.powers
            if (not fitted and self._confirmed_in_parts(powers)) or self._confirmed(
                (estimator - mean.value) ** 2, spread
            ):
                variance = spread
        return Behaviour(subject, estimator, mean, bias, variance, moments.workings)

    def _confirmed_in_parts(self, powers: list[PowerMoment]) -> bool:
        """Whether a result is made of inverse powers of a sum, each of which is confirmed."""
        with suppress(Undefined):
            return bool(powers) and all(confirm_inverse_power(self.assumptions, moment) for moment in powers)
        return False

    def _confirmed(self, statistic: sp.Expr, expected: Moment) -> bool:
        """Whether quadrature agrees at one of a few random settings; at the others it may not have converged."""
        if reading_cost(expected.value) > _LONGEST:
            return False
        statistic = statistic.xreplace(self._fitted | {WIDTH: 1})
        expected = Moment(
            expected.value.xreplace({WIDTH: 1}), tuple(gap.xreplace({WIDTH: 1}) for gap in expected.provisos)
        )
        for seed, size in product(range(_DRAWS), _SIZES):
            with suppress(Undefined):
                samples = SmallSamples(self.assumptions, size, seed)
                valid = all(samples.instance.value(proviso) > 0 for proviso in expected.provisos)
                if valid and samples.confirm(statistic, expected.value):
                    return True
        return False

    def _of_weights(self) -> Behaviour | None:
        """The estimate is linear in the rows' targets t. So all follows if E t = η and Var t = 1/curvature."""
        regression, factor = self.regression, self.assumptions.likelihood
        equations = regression and normal_equations(self.derivation, regression)
        if not (regression and equations):
            return None
        row, others = equations.row, factor.variables - {regression.slot.symbol}
        own_weight = row.curvature.as_independent(*self.assumptions.per_row, as_Add=False)[1]
        shaping = row.curvature if self.derivation.penalties else own_weight
        if (symbols_of(shaping) | symbols_of(row.centre)) & others or factor.variable in symbols_of(row.curvature):
            return None
        error = row.centre - regression.slot.symbol
        if not (self._has_mean(error, sp.S.Zero) and self._has_mean(row.curvature * error**2, sp.S.One)):
            return None
        covariance, w = inverted(equations.precision), regression.weights
        bias = covariance * (equations.prior_pull - equations.prior_precision * w)
        variance = sp.MatMul(covariance, equations.data_precision, covariance)
        if not self.derivation.penalties:
            bias, variance = sp.ZeroMatrix(WIDTH, 1), covariance
        workings = Workings({row.centre: regression.slot.symbol, error**2: 1 / row.curvature})
        return Behaviour(w, covariance * equations.pull, Moment(w + bias), Moment(bias), Moment(variance), workings)

    def _has_mean(self, quantity: sp.Expr, mean: sp.Expr) -> bool:
        factor = self.assumptions.likelihood
        with suppress(NoClosedForm, Undefined):
            exact = Expectation(factor.law, factor.variable, self.assumptions.knowledge)(quantity)
            rule = Quadrature(factor.law, factor.variable, self.assumptions.sampler().draw())
            return factored(exact - mean) == 0 and confirms(rule(quantity), Point({})(mean), rule(abs(quantity)))
        return False

    @cached_property
    def information(self) -> sp.ImmutableMatrix | None:
        """One row's Fisher information, in the likelihood's slots."""
        complete = has_plain_rows(self.assumptions) and self.assumptions.likelihood.law.normalized
        return fisher_information(self.derivation) if complete else None

    @cached_property
    def _scalar_information(self) -> sp.Matrix | None:
        """That of all rows about the scalars; None unless it is independent of any weights'."""
        slots, matrix = self.assumptions.likelihood.slots, self.information
        shared = [at for at, slot in enumerate(slots) if slot.is_shared]
        if matrix is None or len(shared) > _LARGEST_INVERSE:
            return None
        if any(matrix[a, b] != 0 for a in shared for b in range(len(slots)) if b not in shared):
            return None
        block = sp.Matrix(matrix.extract(shared, shared))
        return block.applyfunc(lambda entry: over_rows(entry, self.assumptions.per_row))

    @cached_property
    def bounds(self) -> dict[sp.Expr, sp.Expr]:
        """The Cramér–Rao bound for each unknown's unbiased estimators, with none of them known."""
        slots, matrix = self.assumptions.likelihood.slots, self._scalar_information
        if matrix is None or self.information is None:
            return {}
        found = {}
        if self.regression:
            at = slots.index(self.regression.slot)
            gram = self.regression.weighted(self.information[at, at], self.regression.design)
            found[self.regression.weights] = inverted(gram)
        determinant = matrix.det(method="berkowitz")
        if self._plain(determinant) != 0:
            for at, slot in enumerate(slot for slot in slots if slot.is_shared):
                cofactor = matrix.minor(at, at, method="berkowitz") if matrix.rows > 1 else 1
                found[slot.symbol] = self._plain(cofactor / determinant)
        return found

    @cached_property
    def jeffreys_prior(self) -> sp.Expr | None:
        """√det ℐ, without the factors that hold no unknown."""
        matrix, slots = self._scalar_information, self.assumptions.likelihood.slots
        if matrix is None or self.information is None:
            return None
        determinant = self._plain(matrix.det(method="berkowitz"))
        if determinant == 0 or not (self.regression or all(slot.is_shared for slot in slots)):
            return None
        of_weights = sp.S.One
        if self.regression:
            at = slots.index(self.regression.slot)
            shared, own = self.information[at, at].as_independent(*self.assumptions.per_row, as_Add=False)
            determinant *= shared**WIDTH
            if symbols_of(own) & self.assumptions.variables:
                of_weights = sp.sqrt(sp.Determinant(self.regression.weighted(own, self.regression.design)))
        moving = (part for part in sp.Mul.make_args(determinant) if symbols_of(part) & self.assumptions.variables)
        return self._root(sp.Mul(*moving)) * of_weights

    @cached_property
    def jeffreys_law(self) -> Applied | None:
        """The name of that prior, where it is of one scalar and is proper."""
        assumptions, prior = self.assumptions, self.jeffreys_prior
        (unknown, *others), slots = assumptions.unknowns, assumptions.likelihood.slots
        if prior is None or others or not slots[0].is_shared or prior.has(SumOver):
            return None
        matcher = Matcher(assumptions.knowledge, assumptions.distributions, [assumptions.sampler().draw()])
        match = matcher(sp.log(prior), unknown.symbol, unknown.domain)
        return match.law if match else None

    def _root(self, square: sp.Expr) -> sp.Expr:
        """The square root of a product that is positive up to a constant factor, taken factor by factor."""
        knowledge, roots, unsigned = self.assumptions.knowledge, [], sp.S.One
        for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(square)):
            if knowledge.nonnegative(base) or knowledge.nonnegative(-base):
                roots.append((base if knowledge.nonnegative(base) else -base) ** (power / 2))
            else:
                unsigned *= base**power
        typical = Instance([self.assumptions.sampler().draw()], {}).value(unsigned)
        return sp.powsimp(sp.Mul(*roots), combine="exp") * sp.sqrt(unsigned if typical > 0 else -unsigned)
