"""What the solvers are told of a model: facts about its loss, and generated code. None of it is a formula in SymPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from whyloss.fitting.data.rows import Rows


class Formula(NamedTuple):
    """(y, *slots, *likelihood constants) to a value, then its derivatives. It pickles, since its module does."""

    module: ModuleType

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        return self.module.formula(*arguments)


class Switch(NamedTuple):
    """A row's loss may have a kink where `formula` is 0.

    The formula is linear in one of its arguments, and gives its slope in that one last.
    """

    formula: Formula
    linear_argument: int  # its position in (y, *slots)


class Edge(NamedTuple):
    """A row's loss is infinite where `formula` is negative."""

    formula: Formula
    closed: bool
    label: str


class Curve(NamedTuple):
    """A residual that least squares can make small, which gives starting values."""

    residual: Callable[[], Formula]  # which generates the code when it is first needed
    unknowns: tuple[str, ...]
    linear: tuple[str, ...]  # those in which it is linear, all at once


class Unit(NamedTuple):
    """As the data is multiplied by c, a slot s moves at the speed power·s + shift in log c."""

    power: float
    shift: float

    @property
    def is_pure_number(self) -> bool:
        return not (self.power or self.shift)

    def of(self, lengths: Any) -> Any:
        """The slot's values that answer to lengths in the response's unit."""
        return lengths**self.power if self.power else self.shift * np.log(lengths)


@dataclass(frozen=True, kw_only=True)
class LossTraits:
    """Unknowns are given by name, and slots by position. The defaults claim nothing."""

    # The response and the slots
    discrete: bool = False
    finite_outcomes: bool = False
    elementwise: bool  # whether every slot is a predictor or a scalar, and none the summary of a vector
    slot_unknowns: tuple[str, ...] = ()
    predictors: tuple[int, ...] = ()
    has_design: bool = False
    arrays: bool = False  # whether the model has no slots that the solvers can see, only the module's totals
    indexed: bool = False  # whether some slot takes its entries of an unknown by a row's label, as mu[g] does
    symmetric: bool = False  # whether some slot is a product of factors, which a rotation leaves as it is
    units: Mapping[int, Unit] = field(default_factory=dict)  # how each slot follows the response's unit
    # And that of each per-row constant, where the model is nonlinear.
    column_units: Mapping[str, Mapping[int, Unit]] = field(default_factory=dict)

    # The shape of a row's loss
    quadratic: bool = False  # a weighted square in one predictor
    piecewise_linear: bool = False
    convex: bool = False  # in its one predictor, as far as is known
    plain: bool = False  # convex, and every scalar is an argument of a distribution by itself
    nonlinear: bool = False  # whether scalars shape a curve, as in b1·exp(-b2·x)
    has_moving_support: bool = False
    switches: tuple[Switch, ...] = ()
    edges: tuple[Edge, ...] = ()
    curves: tuple[Curve, ...] = ()

    # The roles of the unknowns
    dispersions: tuple[str, ...] = ()  # scalars, such as sigma, that only multiply the rest of the loss
    locations: frozenset[str] = frozenset()  # those that only move the density along
    shaping: frozenset[str] = frozenset()  # the scalars that are no argument of a distribution by themselves
    moving_corners: frozenset[str] = frozenset()  # those that move the likelihood's kinks and edges
    bounded: frozenset[str] = frozenset()

    # The priors
    penalized: frozenset[str] = frozenset()  # the unknowns that have a prior
    in_priors: frozenset[str] = frozenset()  # those, and any that a prior depends on
    lambda_covers: Mapping[str, str] = field(default_factory=dict)  # the unknown whose prior each λ weighs
    prior_curvature_varies: bool = False

    # Formulas
    scale: Callable[[float], float]  # what multiplies the data term in J, given the rows' total weight
    # Its estimate, from numbers and the mean loss.
    dispersion: Callable[[Mapping[str, Any], float], float] | None = None
    # From numbers and λs.
    closed_form: Callable[[Rows, Mapping[str, Any], Mapping[str, float]], np.ndarray] | None = None
