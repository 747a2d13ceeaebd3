"""The few operations on vectors in which every map is written. Each printer knows these, and so knows every map."""

import sympy as sp


class Dot(sp.Function):
    """Dot(a, b): the inner product of two vectors."""

    nargs = 2
    is_real = True


class Entry(sp.Function):
    """Entry(vector, position), counted from 0. An entry of a matrix is one of its rows."""

    nargs = 2
    is_real = True


class SumAlong(sp.Function):
    """SumAlong(body, index, size): the sum over the entries of a vector."""

    nargs = 3
    is_real = True


class InverseForm(sp.Function):
    """InverseForm(vector, matrix): vectorᵀ·matrix⁻¹·vector."""

    nargs = 2
    is_nonnegative = True


class Determinant(sp.Function):
    """Determinant(matrix), of a covariance."""

    nargs = 1
    is_positive = True


class Applied(sp.Function):
    """Applied(name, *arguments): a function that the model names and leaves unspecified, such as a network."""

    is_real = True
