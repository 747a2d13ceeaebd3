"""What the solver finds: each estimate, and the argument that it is the minimiser. Formulas are in totals over rows."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import sympy as sp

from whyloss.derive.maps.plates import Plate
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.functions import Auxiliary

ALL_ROWS = Auxiliary("all_rows", positive=True)  # the total weight of the rows, where n counts only one entry's


class QuantileOver(sp.Function):
    """QuantileOver(body, weight, level, index): where the rows' cumulative share of the weight passes `level`.

    Where it equals `level` between two rows, this is their midpoint, as with the median of an even number.
    """

    nargs = 4
    is_real = True


@dataclass(frozen=True)
class Scope:
    """Which cells of the data belong to one entry of an array. A cell is a row, or one element of a row.

    In a scope's formulas an unknown stands for its entry, a total runs over that entry's cells, and n counts them.
    """

    cells: tuple[Plate, ...]  # the rows, then any plate of elements
    labels: tuple[tuple[Plate, sp.Symbol], ...] = ()  # each plate of levels, with the label that picks a row's level
    elements: tuple[Plate, ...] = ()  # the plates of `cells` along which the array has entries of its own
    metric: sp.Symbol | None = None  # the covariance that weighs a row's elements together, and then cancels

    @property
    def plates(self) -> tuple[Plate, ...]:
        return (*(plate for plate, _ in self.labels), *self.elements)

    @property
    def summed(self) -> tuple[Plate, ...]:
        """The plates of elements that a total runs over."""
        return tuple(plate for plate in self.cells[1:] if plate not in self.elements)


@dataclass(frozen=True)
class Stationary:
    """The derivative of J is `score`. It has the sign of `cleared`, whose one zero is where it turns positive."""

    score: sp.Expr
    cleared: sp.Expr
    among_several: bool = False  # whether `cleared` has other zeros, outside the domain
    has_pole: bool = False  # whether the score also changes sign at a point where J is infinite


@dataclass(frozen=True)
class Direction:
    """The derivative of J is `score`, a positive multiple of cosine·sin(turns·θ) - sine·cos(turns·θ)."""

    score: sp.Expr
    sine: sp.Expr
    cosine: sp.Expr
    turns: sp.Expr


@dataclass(frozen=True)
class Edge:
    """The derivative of J is `score`, which never changes sign, so the estimate is at an end of the allowed range."""

    score: sp.Expr
    inwards: int  # 1 at the lower end, and -1 at the upper
    attained: bool = True  # false where the support leaves that end out


@dataclass(frozen=True)
class Level:
    """J is the same at every allowed value, from `lower` to `upper`."""

    lower: sp.Expr
    upper: sp.Expr


@dataclass(frozen=True)
class Quantile:
    """A row's term has the slope `below` while the unknown is less than `kink`, and `above` after."""

    kink: sp.Expr
    below: sp.Expr
    above: sp.Expr
    weight: sp.Expr
    level: sp.Expr


@dataclass(frozen=True)
class Threshold:
    """A penalty has a kink at `kink`, and the derivative of J is `below` on one side and `above` on the other."""

    kink: sp.Expr
    below: sp.Expr
    above: sp.Expr
    center: sp.Expr
    width: sp.Expr


@dataclass(frozen=True)
class Lagrange:
    """J is -factor·Σ count·log(share), summed `over` a plate along which the shares add up to 1."""

    count: sp.Expr
    over: Plate
    factor: sp.Expr


Argument = Stationary | Direction | Edge | Level | Quantile | Threshold | Lagrange


@dataclass(frozen=True)
class Estimate:
    """`value` may hold other unknowns. It minimises J in this one, where every condition holds."""

    unknown: sp.Symbol
    value: sp.Expr
    argument: Argument
    conditions: tuple[Requirement, ...] = ()  # each formula must be positive, or non-negative
    unclipped: sp.Expr | None = None  # the argument's own result, where `value` confines that to the allowed range
    limits: tuple[Requirement, ...] = ()  # the constraints that `value` may meet with equality
    eliminated: tuple[sp.Symbol, ...] = ()  # the unknowns whose estimates were put into J beforehand
    scope: Scope | None = None  # None in a model without arrays

    @property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        return (self.unknown,)

    @property
    def formulas(self) -> tuple[sp.Expr, ...]:
        return (self.value, *(need.expr for need in self.conditions))


@dataclass(frozen=True)
class Column:
    """An unknown's part of a fitted value: factor·symbol, where the symbol is a scalar or weights times `row`."""

    unknown: sp.Symbol
    symbol: sp.Symbol
    factor: sp.Expr
    row: sp.Symbol | None = None


@dataclass(frozen=True)
class Pull:
    """A quadratic penalty: (strength/2)·|unknown - center|², in the metric of the covariance's inverse if given."""

    unknown: sp.Symbol
    strength: sp.Expr  # as a multiple of the rows' shared curvature
    center: sp.Expr
    covariance: sp.Symbol | None = None


@dataclass(frozen=True)
class LeastSquares:
    """J is (curvature/2)·Σ weight·(target - Σ columns)², plus curvature times the pulls, plus a constant."""

    columns: tuple[Column, ...]
    target: sp.Expr
    weight: sp.Expr
    curvature: sp.Expr
    pulls: tuple[Pull, ...] = ()
    scope: Scope | None = None

    @property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        return tuple(column.unknown for column in self.columns)

    @property
    def residual(self) -> sp.Expr:
        return self.target - sp.Add(*(column.factor * column.symbol for column in self.columns))

    @property
    def intercept(self) -> Column | None:
        """A scalar that is added to every row, and that no penalty pulls."""
        pulled = {pull.unknown for pull in self.pulls}
        free = (column for column in self.columns if column.row is None and column.unknown not in pulled)
        return next((column for column in free if column.factor == 1), None)

    @property
    def formulas(self) -> tuple[sp.Expr, ...]:
        pulls = (part for pull in self.pulls for part in (pull.strength, pull.center))
        return (self.target, self.weight, *(column.factor for column in self.columns), *pulls)


@dataclass(frozen=True)
class Spread:
    """One part of a scatter matrix: weight·gap·gapᵀ, or weight times a known matrix, in which 1 is the identity."""

    weight: sp.Expr
    gap: sp.Expr | None = None  # its typical element
    matrix: sp.Expr | None = None


@dataclass(frozen=True)
class Scatter:
    """J is count·log det Σ + tr(Σ⁻¹B), where B is the total of `rows` plus the `priors`. So Σ = B/count."""

    unknown: sp.Symbol
    scope: Scope
    over: Plate
    count: sp.Expr
    rows: Spread
    priors: tuple[Spread, ...]
    factor: sp.Expr  # by which J exceeds that formula

    @property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        return (self.unknown,)

    @property
    def formulas(self) -> tuple[sp.Expr, ...]:
        parts = (part for one in (self.rows, *self.priors) for part in (one.weight, one.gap, one.matrix))
        return (self.count, *(part for part in parts if part is not None))


Stage = Estimate | LeastSquares | Scatter


@dataclass(frozen=True)
class ProfileEquation:
    """The derivative of J in an unknown that no rule solves, with the estimates of the others put in."""

    unknown: sp.Symbol
    score: sp.Expr
    scope: Scope | None = None


@dataclass(frozen=True)
class Solution:
    found: tuple[Stage, ...] = ()  # in the order of the argument
    stages: tuple[Stage, ...] = ()  # the same, each after those that its formulas use
    unsolved: tuple[sp.Symbol, ...] = ()
    profile: tuple[ProfileEquation, ...] = ()
    checked: bool = False  # false if no data set that was tried met the conditions
    alternating: tuple[LeastSquares, ...] = ()  # two factors of a product, each solved given the other

    @property
    def estimates(self) -> tuple[Estimate, ...]:
        return tuple(stage for stage in self.stages if isinstance(stage, Estimate))

    @property
    def attained(self) -> bool:
        """Whether J takes its lowest value at the estimates, and does not merely come near it."""
        return all(one.argument.attained for one in self.estimates if isinstance(one.argument, Edge))

    @property
    def complete(self) -> bool:
        return not self.unsolved and self.attained

    @cached_property
    def values(self) -> dict[sp.Symbol, sp.Expr]:
        """Each scalar estimate, with those that it uses written out."""
        written: dict[sp.Symbol, sp.Expr] = {}
        for estimate in (one for one in self.estimates if one.scope is None):
            written[estimate.unknown] = estimate.value.xreplace(written)
        return written


def with_formulas(record: Any, change: Callable[[sp.Basic], sp.Basic]) -> Any:
    """One of these records, with a change made to every formula in it."""
    if isinstance(record, sp.Basic):
        return change(record)
    if isinstance(record, tuple):
        return tuple(with_formulas(item, change) for item in record)
    if not is_dataclass(record) or isinstance(record, type):
        return record
    return replace(record, **{one.name: with_formulas(getattr(record, one.name), change) for one in fields(record)})
