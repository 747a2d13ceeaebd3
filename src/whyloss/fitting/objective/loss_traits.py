"""What the solvers are told of a model: facts about its loss, and generated code. None of it is a formula in SymPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class LossTraits:
    """Unknowns are given by name, and slots by position."""

    # The response and the slots
    discrete: bool
    finite_outcomes: bool
    elementwise: bool  # whether every slot is a predictor or a scalar, and none the summary of a vector
    slot_unknowns: tuple[str, ...]
    predictors: tuple[int, ...]
    has_design: bool
    indexed: bool  # whether some slot takes its entries of an unknown by a row's label, as mu[g] does
    symmetric: bool  # whether some slot is a product of factors, which a rotation leaves as it is
    units: Mapping[int, Unit]  # how each slot follows the response's unit
    column_units: Mapping[str, Mapping[int, Unit]]  # and that of each per-row constant, where the model is nonlinear

    # The shape of a row's loss
    quadratic: bool  # a weighted square in one predictor
    piecewise_linear: bool
    convex: bool  # in its one predictor, as far as is known
    plain: bool  # convex, and every scalar is an argument of a distribution by itself
    nonlinear: bool  # whether scalars shape a curve, as in b1·exp(-b2·x)
    has_moving_support: bool
    switches: tuple[Switch, ...]
    edges: tuple[Edge, ...]
    curves: tuple[Curve, ...]

    # The roles of the unknowns
    dispersions: tuple[str, ...]  # scalars, such as sigma, that only multiply the rest of the loss
    locations: frozenset[str]  # those that only move the density along
    shaping: frozenset[str]  # the scalars that are no argument of a distribution by themselves
    moving_corners: frozenset[str]  # those that move the likelihood's kinks and edges
    bounded: frozenset[str]

    # The priors
    penalized: frozenset[str]  # the unknowns that have a prior
    in_priors: frozenset[str]  # those, and any that a prior depends on
    lambda_covers: Mapping[str, str]  # the unknown whose prior each λ weighs
    prior_curvature_varies: bool

    # Formulas
    scale: Callable[[float], float]  # what multiplies the data term in J, given the rows' total weight
    dispersion: Callable[[Mapping[str, Any], float], float] | None  # its estimate, from numbers and the mean loss
    closed_form: Callable[[Rows, Mapping[str, Any], Mapping[str, float]], np.ndarray] | None  # from numbers and λs
