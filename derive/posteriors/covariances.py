"""The posterior of a vector's mean, of its covariance, or of both, by completing the square and by the trace trick.

The negative log-posterior must be a sum of quadratic forms, log-determinants and traces. Whatever is quadratic in the
mean is a normal kernel, and c·log det Σ + tr(SΣ⁻¹)/2 is an inverse Wishart's.
"""

from dataclasses import dataclass
from itertools import combinations

import sympy as sp

from whyloss.derive.distributions.matrix_laws import InverseWishart, JointNormal
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.array_forms import TraceOfRatio
from whyloss.derive.maps.forms import Determinant, InverseForm
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT
from whyloss.derive.model.assumptions import Unknown
from whyloss.derive.posteriors.arrays import ArrayConjugate, ArrayPart, Moment
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.tidying import factored
from whyloss.derive.theory.regression import Parabola


@dataclass(frozen=True)
class _Square:
    """(weight/2)·(point - centre)ᵀ·metric⁻¹·(point - centre), for each row if the centre is the response."""

    weight: sp.Expr
    point: sp.Expr
    centre: sp.Expr
    metric: sp.Expr | None  # None for the identity


def by_squares(derivation: Derivation) -> ArrayConjugate:
    """It raises NoClosedForm for any other model."""
    posterior = _Squares(derivation).posterior
    posterior.check()
    return posterior


class _Squares:
    def __init__(self, derivation: Derivation) -> None:
        self.assumptions = assumptions = derivation.assumptions
        means = [one for one in assumptions.unknowns if len(one.plates) == 1 and one.domain == REAL]
        covariances = [one for one in assumptions.unknowns if len(one.plates) == 2 and one.covariance]
        shape = assumptions.observations[0].plates
        alone = len(assumptions.observed) == 1 and not (assumptions.labels or assumptions.rows)
        if (
            not alone
            or len(shape) != 2
            or means[1:]
            or covariances[1:]
            or len(means + covariances) < len(assumptions.unknowns)
        ):
            raise NoClosedForm
        self.plate, self.size = shape[1], shape[1].size
        self.mean, self.covariance = (next(iter(found), None) for found in (means, covariances))
        self.squares: list[_Square] = []
        self.log_determinants, self.traces = sp.S.Zero, list[sp.MatrixExpr]()
        for term in derivation.terms:
            self._read(term)
        self.posterior, self.average = (
            ArrayConjugate(assumptions),
            sp.MatrixSymbol(f"{assumptions.response}_bar", self.size, 1),
        )
        if self.mean and self.covariance:
            self._of_both(self.mean, self.covariance)
        elif self.mean:
            self._of_mean(self.mean)
        elif self.covariance:
            self._of_covariance(self.covariance)

    def _shared(self, expr: sp.Expr, term: Term) -> sp.Expr:
        """A coefficient, which must be one known number."""
        expr = factored(expr.xreplace(term.factor.forms))
        known = {one.symbol for one in self.assumptions.constants if one.is_scalar} | {self.size}
        if not symbols_of(expr) <= known:
            raise NoClosedForm
        return expr

    def _read(self, term: Term) -> None:
        factor, count = term.factor, ROW_COUNT if OVER_ROWS in term.factor.plates else 1
        for slot in factor.slots:
            form, slope = factor.forms.get(slot.symbol, slot.symbol), derivative(term.nll, slot.symbol)
            if isinstance(form, InverseForm):
                self.squares.append(_Square(self._shared(2 * slope, term), *self._ends(form.args[0]), form.args[1]))
            elif isinstance(form, TraceOfRatio):
                self.traces.append(self._shared(2 * slope, term) * self._matrix(form.args[0]))
            elif isinstance(form, sp.log) and isinstance(form.args[0], Determinant):
                self.log_determinants += count * self._shared(slope, term)
            elif slot.is_element and (parabola := Parabola.of(term, slot)):
                ends = self._ends(form - parabola.centre)
                self.squares.append(_Square(self._shared(parabola.curvature, term), *ends, None))
            else:
                raise NoClosedForm

    def _ends(self, gap: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """The two vectors whose difference this is: first the unknown or known mean, and then any response."""
        y, mean = self.assumptions.response, self.mean.symbol if self.mean else None
        anchor = y if gap.has(y) else mean
        other = next((end for end in (anchor - gap, anchor + gap) if not end.has(anchor)), None) if anchor else None
        if other is None or not (other.is_number or other.is_Symbol) or (mean and not gap.has(mean)):
            raise NoClosedForm
        return (other, y) if anchor == y else (anchor, other)

    def _matrix(self, symbol: sp.Expr | None) -> sp.MatrixExpr:
        return sp.Identity(self.size) if symbol in (None, 1) else sp.MatrixSymbol(str(symbol), self.size, self.size)

    def _vector(self, expr: sp.Expr) -> sp.MatrixExpr:
        if expr == self.assumptions.response:
            self.posterior.moments[self.average] = Moment()
            return self.average
        if any(one.symbol == expr and one.plates == (self.plate,) for one in self.assumptions.constants):
            return sp.MatrixSymbol(expr.name, self.size, 1)
        if symbols_of(expr) & self.assumptions.per_row:
            raise NoClosedForm
        return expr * sp.OneMatrix(self.size, 1)

    def _total_weight(self, square: _Square) -> sp.Expr:
        return square.weight * (ROW_COUNT if square.centre == self.assumptions.response else 1)

    def _name(self, name: str, value: sp.Expr, axes: int) -> sp.Symbol:
        symbol = Auxiliary(f"updated_{name}", **({"real": True} if axes else {"positive": True}))
        self.posterior.updated[symbol], self.posterior.plates[symbol] = value, (self.plate,) * axes
        return symbol

    def _scatter(self, centre: sp.MatrixExpr) -> sp.MatrixExpr:
        (square,) = (one for one in self.squares if one.centre == self.assumptions.response)
        scatter = sp.MatrixSymbol(f"scatter_{self.assumptions.response}", self.size, self.size)
        self.posterior.moments[scatter] = Moment(centre)
        return square.weight * scatter

    def _normal(self, unknown: Unknown, centre: sp.Symbol, scale: sp.Expr, matrix: sp.Symbol) -> None:
        law = JointNormal("MultivariateNormal", (), centre, scale, matrix)
        self.posterior.parts.append(ArrayPart(unknown, law, {"m": centre, "S": scale * matrix}, 1, centre))

    def _inverse_wishart(self, unknown: Unknown, log_determinants: sp.Expr, sums: list[sp.MatrixExpr]) -> None:
        if any(square.metric != unknown.symbol for square in self.squares):
            raise NoClosedForm
        degrees = self._name("nu", sp.expand(2 * log_determinants - self.size - 1), 0)
        scale = self._name("S", sp.MatAdd(*sums, *self.traces) if sums[1:] or self.traces else sums[0], 2)
        law = InverseWishart("InverseWishart", (), degrees, sp.S.One, scale)
        self.posterior.parts.append(ArrayPart(unknown, law, {"nu": degrees, "S": scale}, 2))

    def _of_mean(self, mean: Unknown) -> None:
        precisions = [self._total_weight(square) * self._matrix(square.metric).I for square in self.squares]
        pulls = [precision * self._vector(one.centre) for precision, one in zip(precisions, self.squares, strict=True)]
        covariance = self._name("S", sum(precisions[1:], precisions[0]).I, 2)
        centre = self._name("m", sp.MatMul(self._matrix(covariance), sum(pulls[1:], pulls[0])), 1)
        self._normal(mean, centre, sp.S.One, covariance)

    def _of_covariance(self, covariance: Unknown) -> None:
        self._inverse_wishart(covariance, self.log_determinants, [self._scatter(self._vector(self.squares[0].point))])

    def _of_both(self, mean: Unknown, covariance: Unknown) -> None:
        """Σ wⱼ(μ - aⱼ)² = κ(μ - m)² + Σ wⱼwₗ(aⱼ - aₗ)²/κ over the pairs, where κ = Σ wⱼ and m = Σ wⱼaⱼ/κ."""
        pulls = [(self._total_weight(square), self._vector(square.centre)) for square in self.squares]
        weight = self._name("kappa", sp.Add(*(own for own, _ in pulls)), 0)
        total = sum((own * centre for own, centre in pulls), sp.ZeroMatrix(self.size, 1))
        self._normal(mean, self._name("m", sp.MatMul(1 / weight, total), 1), 1 / weight, covariance.symbol)
        sums = [self._scatter(self.average)]
        for (first, a), (second, b) in combinations(pulls, 2):
            sums.append(sp.MatMul(first * second / weight, a - b, sp.Transpose(a - b)))
        # The integral over the mean leaves a factor √det Σ.
        self._inverse_wishart(covariance, self.log_determinants - sp.S.Half, sums)
