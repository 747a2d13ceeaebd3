"""A distribution applied to its arguments: what stands to the right of `~`."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.vector_definitions import Shape
from whyloss.derive.maps.plates import Plate
from whyloss.derive.maps.predictors import Map
from whyloss.derive.maps.slots import Slot
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement


@dataclass(frozen=True)
class ArrayArgument:
    expr: sp.Expr
    shape: Shape


@dataclass(frozen=True)
class Summarised:
    """A number that a density takes from its vectors, and the values that it can have."""

    slot: Slot
    domain: Domain = REAL


class Arrays(Protocol):
    """The maps of a law's arguments, which only the whole model can give."""

    @property
    def along(self) -> Plate:
        """The plate of the law's vectors."""

    def vector(self, expr: sp.Expr, further: Sequence[Slot] = ()) -> Map:
        """The vector that has this formula in each entry. It may use the symbols of `further`."""

    def matrix(self, symbol: sp.Symbol) -> Map: ...

    def sign(self, expr: sp.Expr) -> Domain:
        """What is known of the sign of each entry."""


@dataclass(frozen=True)
class Law:
    """`arguments` are (keyword, value) pairs as typed, the keyword being None for one given by position."""

    of_one_number: ClassVar[bool] = True  # so it can be censored, truncated or mixed
    has_classes: ClassVar[bool] = False  # whether its variable picks an entry of its vectors
    takes_scores: ClassVar[bool] = False  # whether softmax may stand in its arguments

    name: str
    arguments: tuple[tuple[str | None, sp.Expr | Law], ...]

    def subject(self, variable: sp.Symbol) -> sp.Expr:
        """What stood to the left of `~`. The density is with respect to it."""
        return variable

    @property
    def is_likelihood(self) -> bool:
        """Whether its formula is a density, if only up to a factor. Otherwise it is exp of minus a loss."""
        return all(part.is_likelihood for _, part in self.arguments if isinstance(part, Law))

    @property
    def stated(self) -> Law:
        """What stood to the right of `~`: the law of the subject."""
        return self

    @property
    def support(self) -> Domain:
        raise NotImplementedError

    @property
    def unlimited_support(self) -> Domain:
        """The support before any censoring or truncation."""
        return self.support

    def density(self, y: sp.Expr) -> sp.Expr:
        """The density inside the support. At an atom, it is the atom's mass."""
        raise NotImplementedError

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """P(Y ≤ t) and P(Y > t), for t between the ends of the support."""
        raise WhylossError(f"{self.name} has no CDF, so it cannot be censored or truncated.")

    def atom(self, t: sp.Expr) -> sp.Expr:
        """P(Y = t)."""
        return self.density_anywhere(t) if self.support.discrete else sp.S.Zero

    @property
    def atoms(self) -> list[sp.Expr]:
        """Those of zero and the limits at which there is a mass."""
        if not self.of_one_number:
            return []
        listed = (place for part in self.family() for place in part.own_limits + part.own_atoms)
        places = dict.fromkeys([sp.S.Zero, *listed])
        return [place for place in places if self.atom(place) != 0]

    @property
    def mean(self) -> sp.Expr | None:
        return None

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return ()

    @property
    def own_per_row(self) -> frozenset[sp.Symbol]:
        """Symbols that are data by their nature: trial counts and event flags."""
        return frozenset()

    @property
    def ends(self) -> tuple[sp.Symbol, ...]:
        """What is observed in place of the variable, where only an interval around it is."""
        return ()

    @property
    def open_ends(self) -> dict[sp.Symbol, float]:
        """The value by which each of `ends` says that the interval is open."""
        return dict(zip(self.ends, (-math.inf, math.inf), strict=False))

    @property
    def has_mass_at_infinity(self) -> bool:
        """Whether its density integrates to less than 1, and the survival function tends to the rest."""
        return any(law.distribution.has_mass_at_infinity for law in self.family() if isinstance(law, Applied))

    @property
    def own_limits(self) -> tuple[sp.Expr, ...]:
        return ()

    @property
    def is_total(self) -> bool:
        """Whether it counts successes out of a number of trials, so that one observation is a whole data set."""
        return False

    @property
    def implied_scales(self) -> list[sp.Expr]:
        """The parts of its arguments that were given as squares, and so are positive."""
        return []

    @property
    def given_squares(self) -> list[sp.Expr]:
        """The arguments of which a parameter is a root, as a variance and a precision are."""
        return []

    def refuse_to_estimate(self, variables: Collection[sp.Symbol]) -> None:
        """Raise if the density does not say how it depends on one of these."""

    @property
    def own_atoms(self) -> tuple[sp.Expr, ...]:
        """The places of the point masses that its definition lists."""
        return ()

    @property
    def variable_shape(self) -> Shape | None:
        """None where its variable is one number."""
        return None

    @property
    def array_arguments(self) -> list[ArrayArgument]:
        return []

    @property
    def computed(self) -> frozenset[sp.Symbol]:
        """The arguments that are computed from the variable, as a row's total is."""
        return frozenset()

    def moved_by(self, signal: sp.Expr) -> Law | None:
        """The law of signal + its variable, where that is a vector and the law is of the same kind."""
        return None

    def element_mean(self, y: sp.Symbol, along: Plate) -> sp.Expr | None:
        """The mean of a typical element of a vector, in the inner slots, the constants and SumAlong."""
        return None

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        """What each symbol in the density that stands for a function of vectors means."""
        return []

    def forms(self, slots: Sequence[Slot]) -> dict[sp.Symbol, sp.Expr]:
        """What each symbol that stands for a function of vectors means, in the operations of `maps.forms`."""
        return {slot.symbol: slot.map.form for slot in slots if slot.symbol != slot.unknown}

    @property
    def array_constants(self) -> dict[sp.Symbol, int]:
        """The arguments that are known vectors or matrices, each with its number of axes."""
        return {}

    @property
    def increasing(self) -> dict[sp.Symbol, Plate]:
        """The arguments that are by their nature vectors of increasing unknowns."""
        return {}

    @property
    def summary_domains(self) -> dict[sp.Symbol, Domain]:
        """The domains of the symbols that its density brings in."""
        return {}

    def family(self) -> Iterator[Law]:
        """This law and all that it is built from."""
        yield self
        for _, argument in self.arguments:
            if isinstance(argument, Law):
                yield from argument.family()

    def requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        """What the arguments must satisfy. That y lies in the support is left to the caller."""
        return tuple(need for law in self.family() for need in law.own_requirements(y))

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        return tuple(value for law in self.family() for _, value in law.arguments if not isinstance(value, Law))

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set().union(*(value.free_symbols for value in self.expressions))

    @property
    def normalized(self) -> bool:
        entries = (law.distribution for law in self.family() if isinstance(law, Applied))
        return self.is_likelihood and all(entry.normalized for entry in entries)

    def density_anywhere(self, y: sp.Expr) -> sp.Expr:
        inside = self.support.contains(y)
        return sp.S.Zero if inside is sp.false else fn.where(inside, self.density(y), 0)

    def tails_anywhere(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        support = self.support
        lower = sp.Min(support.lower, *support.also)
        before = lower != -sp.oo and (t <= lower if self.atom(lower) == 0 else t < lower)
        after = support.upper != sp.oo and t >= sp.Max(support.upper, *support.also)
        if before is sp.true or after is sp.true:
            return (sp.S.Zero, sp.S.One) if before is sp.true else (sp.S.One, sp.S.Zero)
        at_most, above = self.tails(t)
        return sp.Piecewise((0, before), (1, after), (at_most, True)), sp.Piecewise(
            (1, before), (0, after), (above, True)
        )

    def strict_tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """P(Y < t) and P(Y ≥ t)."""
        if self.support.integer:
            return self.tails_anywhere(t - 1)
        (at_most, above), atom = self.tails_anywhere(t), self.atom(t)
        return at_most - atom, above + atom

    def __str__(self) -> str:
        shown = (f"{keyword}={value}" if keyword else str(value) for keyword, value in self.arguments)
        return f"{self.name}({', '.join(shown)})"


@dataclass(frozen=True)
class Applied(Law):
    """A catalogue entry or a user's distribution, with a value for each parameter."""

    distribution: Distribution
    values: tuple[sp.Expr, ...]

    @property
    def bindings(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(zip(self.distribution.definition.parameters, self.values, strict=True))

    def _at(self, formula: sp.Expr, y: sp.Expr) -> sp.Expr:
        values = self.bindings | {self.distribution.definition.variable: y}
        costly = [power.exp for power in formula.atoms(sp.Pow)] + list(formula.atoms(*fn.GAMMA_FAMILY, Accumulated))
        delicate = set().union(*(part.free_symbols for part in costly))
        values = {name: fn.held(value) if name in delicate else value for name, value in values.items()}
        return formula.xreplace(values | self._collapsed_sums(formula))

    def _collapsed_sums(self, formula: sp.Expr) -> dict[sp.Expr, sp.Expr]:
        """The sums of parameters that are one fraction here, as r + mu is r/p where mu = r·(1 - p)/p."""
        sums = (total for total in formula.atoms(sp.Add) if set(total.args) <= set(self.bindings))
        typed = {total: total.xreplace(self.bindings) for total in sums}
        joined = {total: sp.together(value) for total, value in typed.items() if sp.denom(sp.together(value)) != 1}
        return {total: value for total, value in joined.items() if not value.has(sp.Add)}

    @property
    def support(self) -> Domain:
        return self.distribution.definition.support.substituted(self.bindings)

    def density(self, y: sp.Expr) -> sp.Expr:
        definition, density = self.distribution.definition, self.distribution.checked_density
        for place, mass in definition.atoms.items():
            # A factor that the mass shares stays in front, so that a loss which needs no other has one case.
            at_place = {part: part.xreplace({definition.variable: place}) for part in sp.Mul.make_args(density)}
            shared = {part: value for part, value in at_place.items() if value in sp.Mul.make_args(mass) and value != 1}
            front = sp.Mul(*shared)
            density = front * fn.where(
                sp.Eq(definition.variable, place), mass / sp.Mul(*shared.values()), density / front
            )
        return self._at(density, y)

    def atom(self, t: sp.Expr) -> sp.Expr:
        masses = self.distribution.definition.atoms.items()
        return sp.Add(super().atom(t), *(fn.where(sp.Eq(t, place), self._at(mass, t), 0) for place, mass in masses))

    @property
    def own_atoms(self) -> tuple[sp.Expr, ...]:
        return tuple(self.distribution.definition.atoms)

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        at_most, above = (self._at(tail, t) for tail in self.distribution.tails)
        if at_most.atoms(Accumulated) < above.atoms(Accumulated):
            return at_most, 1 - at_most  # its few terms have been written out
        return at_most, above

    @property
    def mean(self) -> sp.Expr | None:
        mean = self.distribution.definition.mean
        return None if mean is None else self._at(mean, sp.nan)

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return tuple(
            Requirement(self.bindings[name], domain.substituted(self.bindings), f"{name} of {self.name}")
            for name, domain in self.distribution.definition.parameters.items()
        )

    @property
    def own_per_row(self) -> frozenset[sp.Symbol]:
        support = self.support
        return frozenset(support.upper.free_symbols if support.integer else ())

    @property
    def is_likelihood(self) -> bool:
        return self.distribution.loss is None

    @property
    def is_total(self) -> bool:
        support = self.support
        return bool(support.integer and support.upper.is_finite and not support.values)

    @property
    def implied_scales(self) -> list[sp.Expr]:
        # `variance=sigma^2` has become |sigma|.
        sizes = sp.Tuple(*self.values).atoms(sp.Abs) - sp.Tuple(*self.expressions).atoms(sp.Abs)
        return [size.args[0] for size in sorted(sizes, key=sp.default_sort_key)]

    @property
    def given_squares(self) -> list[sp.Expr]:
        formulas = {keyword: formula for keyword, (_, formula) in self.distribution.definition.alternatives.items()}
        roots = {keyword for keyword, formula in formulas.items() if formula.is_Pow and abs(formula.exp) == sp.S.Half}
        return [value for keyword, value in self.arguments if keyword in roots]

    def refuse_to_estimate(self, variables: Collection[sp.Symbol]) -> None:
        for parameter in sorted(self.distribution.unsafe_parameters, key=str):
            if self.bindings[parameter].free_symbols & set(variables):
                raise WhylossError(
                    f"{self.name} leaves out a factor that depends on {parameter} (normalized = false), so "
                    f"{parameter} cannot be estimated. Give it a known value, or complete the density."
                )


@dataclass(frozen=True)
class Unnamed(Law):
    """A derived distribution that has a formula but no name, such as a marginal or that of a maximum."""

    variable: sp.Symbol
    formula: sp.Expr
    domain: Domain

    @property
    def support(self) -> Domain:
        return self.domain

    def density(self, y: sp.Expr) -> sp.Expr:
        return self.formula.xreplace({self.variable: y})


@dataclass(frozen=True)
class OfFunction(Law):
    """A prior on a monotonic function of an unknown, such as σ².

    It has no Jacobian, so the mode is that of the function's value.
    """

    base: Law
    function: sp.Lambda
    inverse: sp.Lambda

    def subject(self, variable: sp.Symbol) -> sp.Expr:
        return self.function(variable)

    @property
    def stated(self) -> Law:
        return self.base

    @property
    def support(self) -> Domain:
        inner = self.base.support
        if inner.discrete or self.base.atoms:
            return inner
        lower, upper = self._undone(inner.lower), self._undone(inner.upper)
        lower_closed, upper_closed = inner.lower_closed, inner.upper_closed
        if self._undone(sp.Rational(1, 3)) > self._undone(sp.S.Half):
            lower, upper, lower_closed, upper_closed = upper, lower, upper_closed, lower_closed
        return Domain(lower, upper, lower_closed and lower != -sp.oo, upper_closed and upper != sp.oo)

    def _undone(self, end: sp.Expr) -> sp.Expr:
        value = self.inverse.expr.rewrite(fn.sigmoid, sp.exp).subs(self.inverse.variables[0], end)
        value = value.xreplace({sp.zoo: sp.oo})
        if value.has(sp.I, sp.nan):
            raise WhylossError(
                f"{self.function.expr} cannot take every value that {self.name} gives. "
                "Choose a distribution on its range."
            )
        return value

    def density(self, y: sp.Expr) -> sp.Expr:
        return self.base.density(self.subject(y))


@dataclass(frozen=True)
class Shifted(Law):
    """y = signal + factor·noise, where the factor's sign is known."""

    noise: Law
    signal: sp.Expr
    factor: sp.Expr

    @property
    def _rising(self) -> bool:
        return not self.factor.could_extract_minus_sign()

    def standardized(self, y: sp.Expr) -> sp.Expr:
        """The value of the noise."""
        return (y - self.signal) / self.factor

    @property
    def support(self) -> Domain:
        inner = self.noise.support
        ends = [(inner.lower, inner.lower_closed), (inner.upper, inner.upper_closed)][:: 1 if self._rising else -1]
        lower, upper = (
            self.signal + self.factor * end if end not in (sp.oo, -sp.oo) else infinite
            for (end, _), infinite in zip(ends, (-sp.oo, sp.oo), strict=True)
        )
        return Domain(lower, upper, ends[0][1], ends[1][1])

    def density(self, y: sp.Expr) -> sp.Expr:
        return self.noise.density(self.standardized(y)) / (self.factor if self._rising else -self.factor)

    @property
    def mean(self) -> sp.Expr | None:
        return None if self.noise.mean is None else self.signal + self.factor * self.noise.mean

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        size = self.factor if self._rising else -self.factor
        return (Requirement(size, Domain(lower=sp.S.Zero), "the factor of the noise"),)
