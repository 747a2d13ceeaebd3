"""What `fit` has prepared by the time that a latent unknown must be integrated out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import switches
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.penalty_weights import Penalties
from whyloss.fitting.data.rows import Rows


class Task(NamedTuple):
    parameters: Parameters
    penalties: Penalties
    data: Rows
    given: np.ndarray  # the caller's starting values, and NaN
    dropped: int
    decimal: str | None


def refuse_kinks(term: Term, whose: str, remedy: str) -> None:
    """An integral that is built around a mode needs the curvature there."""
    density = term.factor.density
    if density.has(sp.Abs, sp.Max, sp.Min) and switches(density, term.factor.variables):
        raise WhylossError(f"{whose} has a kink, so it has no curvature to integrate around. {remedy}")
