"""The operations in which the maps of indexed unknowns and of covariances are written."""

import sympy as sp


class At(sp.Function):
    """At(array, *positions), counted from 0. Each axis that is left over stands at its own typical index."""

    is_real = True


class TraceOfRatio(sp.Function):
    """TraceOfRatio(other, matrix): the trace of other·matrix⁻¹. The number 1 stands for the identity."""

    nargs = 2
    is_positive = True
