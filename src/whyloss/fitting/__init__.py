"""Fit a derived model to data. Solvers are chosen from the derivation's properties, and run on generated code."""

from whyloss.fitting.api import fit
from whyloss.fitting.released_pickles import answer_to_old_names
from whyloss.fitting.results.result import Fit

__all__ = ["Fit", "fit"]

answer_to_old_names()
