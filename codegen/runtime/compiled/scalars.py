"""What the primitives need, on single numbers in numba.

The C library's functions are calls, which keep a loop from being vectorised. Those here are inlined arithmetic with
no branch, so the compiler runs several rows at once. Their polynomials are Chebyshev fits, highest power first.
"""

import os
import sys
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic, register_jitable

from whyloss.codegen.runtime.arrays import Values

# numba can keep machine code on disk only for a module that was imported from a file.
_CACHED = __name__ in sys.modules and __spec__ is not None and os.path.isfile(sys._getframe().f_code.co_filename)
_OPTIONS: Any = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_called: Any = register_jitable(**_OPTIONS)
_inlined: Any = register_jitable(forceinline=True, **_OPTIONS)
_intrinsic: Any = intrinsic
_LOG2_HIGH = 0.6931471803691238  # 32 bits of log 2, so that its product with an exponent is exact
_LOG2_LOW = 1.9082149292705877e-10
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
# (eʳ - 1 - r)/r², for |r| ≤ log(2)/2
_EXP_SERIES = (
    2.0914685161418067e-09,
    2.5105214474751413e-08,
    2.7557273647451087e-07,
    2.7557255406285044e-06,
    2.480158732554432e-05,
    0.00019841269874815834,
    0.001388888888888375,
    0.008333333333326136,
    0.04166666666666667,
    0.1666666666666667,
    0.5,
)
# 2·(atanh(s)/s - 1)/s², in s² ≤ 0.0295
_LOG_SERIES = (
    0.14616576421644387,
    0.15331711346672997,
    0.18182889433757515,
    0.22222211130560726,
    0.28571428626001427,
    0.3999999999989945,
    0.666666666666667,
)
# (1 + 2x)·exp(x²)·erfc(x), in (x - 4)/(x + 4) for 0 ≤ x ≤ 28
_ERFC_SERIES = (
    -8.906208663934622e-09,
    -9.456271524915692e-09,
    1.0181247475149971e-07,
    5.883230632914435e-08,
    -8.187662562915786e-07,
    3.0994402010831546e-07,
    5.706827475068264e-06,
    -1.1232086023404734e-05,
    -2.4398609353512906e-05,
    0.00015062567141369432,
    -0.00019925669640425623,
    -0.0007577743061693371,
    0.005031969952329153,
    -0.016197733895959854,
    0.03716751554242076,
    -0.06633036582729279,
    0.09373283499798463,
    -0.10103906603558063,
    0.06809705425470212,
    0.015379652102606133,
    -0.13962111684056255,
    1.2329951186255526,
)


@_intrinsic
def _where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    signature = numba.float64(numba.boolean, numba.float64, numba.float64)
    return signature, lambda context, builder, signature, values: builder.select(*values)


@_intrinsic
def _to_bits(_: Any, x: Any) -> Any:
    signature = numba.int64(numba.float64)
    return signature, lambda context, builder, signature, values: builder.bitcast(*values, ir.IntType(64))


@_intrinsic
def _from_bits(_: Any, bits: Any) -> Any:
    signature = numba.float64(numba.int64)
    return signature, lambda context, builder, signature, values: builder.bitcast(*values, ir.DoubleType())


@_intrinsic
def _polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule in x² on the odd and the even powers, two chains that the processor can overlap."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def step(total: Any, factor: Any, term: Any) -> Any:
            return builder.fadd(builder.fmul(total, factor, flags=["contract"]), term, flags=["contract"])

        square = builder.fmul(values[0], values[0])
        higher, other, *rest, constant = cgutils.unpack_tuple(builder, values[1])
        for term in rest:
            higher, other = other, step(higher, square, term)
        return step(step(higher, values[0], other), values[0], constant)

    return numba.float64(numba.float64, coefficients), lower


@_inlined
def _exp_parts(x: Values) -> Values:
    """(m, a, b) with eˣ = (1 + m)·a·b. It takes two powers of 2 to reach subnormal numbers and overflow."""
    x = _where(x > 710.0, 710.0, _where(x < -746.0, -746.0, x))
    # Adding 1.5·2⁵² rounds to an integer, which then lies in the lowest bits; 2046 is twice an exponent's bias.
    rounded = x * 1.4426950408889634 + 6755399441057790.0
    power, bits = rounded - 6755399441057790.0, _to_bits(rounded)
    r = (x - power * _LOG2_HIGH) - power * _LOG2_LOW
    half = bits >> 1
    return r + r * r * _polynomial(r, _EXP_SERIES), _from_bits(half << 52), _from_bits((bits - half) << 52)


@_inlined
def _exp_scalar(x: Values) -> Values:
    m, a, b = _exp_parts(x)
    return (1.0 + m) * a * b


@_inlined
def _expm1_scalar(x: Values) -> Values:
    m, a, b = _exp_parts(x)
    return _where(x > 40.0, (1.0 + m) * a * b, a * b * m + (a * b - 1.0))


@_inlined
def _log_plus(x: Values, small: Values) -> Values:
    """log(x) + small, from x = 2ᵏ·(1 + f) and log(1 + f) = 2·atanh(f/(2 + f))."""
    subnormal = x < 2.0**-1022
    bits = _to_bits(_where(subnormal, x * 2.0**54, x)) + (0x3FF0000000000000 - _ROOT_HALF_BITS)
    power = _from_bits((bits >> 52) & 0xFFF | 0x4330000000000000) - _where(subnormal, 2.0**52 + 1077, 2.0**52 + 1023)
    f = _from_bits((bits & 0xFFFFFFFFFFFFF) + _ROOT_HALF_BITS) - 1.0
    s, half_square = f / (2.0 + f), 0.5 * f * f
    rest = s * (half_square + s * s * _polynomial(s * s, _LOG_SERIES)) + (power * _LOG2_LOW + small)
    finite = power * _LOG2_HIGH + (f - (half_square - rest))
    return _where(x > 0.0, _where(x < np.inf, finite, x), _where(x == 0.0, -np.inf, np.nan))


@_inlined
def _log_scalar(x: Values) -> Values:
    return _log_plus(x, -0.0)


@_inlined
def _log1p_scalar(x: Values) -> Values:
    whole = 1.0 + x
    return _log_plus(whole, (x - (whole - 1.0)) / whole)


@_inlined
def _logaddexp_scalar(a: Values, b: Values) -> Values:
    return np.maximum(a, b) + _log1p_scalar(_exp_scalar(_where(a == b, 0.0, -np.abs(a - b))))


@_inlined
def _tanh_scalar(x: Values) -> Values:
    m = _expm1_scalar(-2.0 * np.abs(x))
    return np.copysign(m / (2.0 + m), x)


@_inlined
def _erfc_scalar(x: Values) -> Values:
    size = np.minimum(np.abs(x), 28.0)
    tail = _polynomial((size - 4.0) / (size + 4.0), _ERFC_SERIES) / (1.0 + 2.0 * size) * _exp_scalar(-size * size)
    return _where(x < 0.0, 2.0 - tail, tail)


def _linked(module: str, symbol: str) -> Any:
    """Decorate an intrinsic that calls one of SciPy's C functions. Cached code finds the function by its name."""
    binding.add_symbol("scipy_" + symbol, get_cython_function_address(module, symbol))
    return _intrinsic


def _declared(builder: Any, symbol: str, returns: Any, values: Any) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    return cgutils.get_or_insert_function(builder.module, kind, "scipy_" + symbol)


def _special(symbol: str, count: int) -> Any:
    """A special function is declared pure, so that a call on constants moves out of its loop."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = [*values, ir.IntType(32)(0)]  # Cython's flag for dispatch
        function = _declared(builder, symbol, ir.DoubleType(), values)
        function.attributes.update(["readnone", "nounwind"])
        return builder.call(function, values)

    return numba.float64(*[numba.float64] * count), lower


@_linked("scipy.special.cython_special", "__pyx_fuse_1erf")
def _erf_scalar(_: Any, x: Any) -> Any:
    return _special("__pyx_fuse_1erf", 1)


@_linked("scipy.special.cython_special", "gammaln")
def _gammaln_scalar(_: Any, x: Any) -> Any:
    return _special("gammaln", 1)


@_linked("scipy.special.cython_special", "__pyx_fuse_1psi")
def _digamma_scalar(_: Any, x: Any) -> Any:
    return _special("__pyx_fuse_1psi", 1)


@_linked("scipy.special.cython_special", "__pyx_fuse_1ive")
def _ive_scalar(_: Any, order: Any, x: Any) -> Any:
    return _special("__pyx_fuse_1ive", 2)
