"""Fit a derived model to data. Solvers are chosen from the derivation's properties, and run on generated code."""

from .api import fit
from .result import Fit

__all__ = ["Fit", "fit"]
