"""The exponential and the logarithm as plain arithmetic, so that loops over them vectorise.

Numba calls the C library for one value at a time, which would be half of a tall path's time.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from .._runtime import Array
from .jit import helper, inlined
from .scalars import larger, smaller

# Arguments are raised to this. Its exponential is negligible, and yet can be squared.
LEAST_LOG = -300.0
LOG_2 = math.log(2)
# The low bits of this float plus k are those of the exponent field of 2^k.
_BIAS = 2.0**52 + 1023


def _on_bits(operation: Any) -> Any:
    def typed(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            bits = builder.bitcast(values[0], integer := ir.IntType(64))
            return builder.bitcast(operation(builder, bits, integer), ir.DoubleType())

        return types.float64(types.float64), generate

    return intrinsic(typed)


def _polynomial(coefs: list[float]) -> Any:
    """From the constant term up, by Horner's rule."""

    def typed(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            total, *others = map(ir.DoubleType(), reversed(coefs))
            for coef in others:
                total = builder.fadd(builder.fmul(total, values[0]), coef)
            return total

        return types.float64(types.float64), generate

    return intrinsic(typed)


# 2^k from _BIAS + k, and from any x in [2^k, 2^(k + 1)) back to _BIAS + k.
_power = _on_bits(lambda ir, bits, integer: ir.shl(bits, integer(52)))
_exponent = _on_bits(
    lambda ir, bits, integer: ir.or_(ir.lshr(bits, integer(52)), integer(1075 << 52))
)
# Taylor series, to rounding: exp(r) for |r| <= log(2) / 2, and (atanh(f) - f) / f^3 in f^2 <= 0.03.
_exp_series = _polynomial([1 / math.factorial(k) for k in range(14)])
_atanh_series = _polynomial([1 / k for k in range(3, 23, 2)])


@helper
def exponentiate(values: Array) -> None:
    """In place, with about the error that the rounding of each argument causes anyway."""
    for i in range(values.size):
        x = smaller(larger(values[i], LEAST_LOG), 710.0)  # from 709.44 on, the result is inf
        k = np.rint(x * (1.0 / LOG_2))
        values[i] = _exp_series(x - k * LOG_2) * _power(k + _BIAS)


@inlined
def relative_entropy(mean: float, excess: float, slack: float) -> float:
    """q log(q / mean) - q + mean, for q = mean + excess. Rounding may leave q at -`slack`.

    With q = 2^k mean (1 + f) / (1 - f), the logarithm is k log(2) + 2 atanh(f).
    """
    q = mean + excess
    biased = _exponent(math.sqrt(2.0) * q / mean)
    k, near = biased - _BIAS, mean * _power(biased)
    f = (excess if k == 0.0 else q - near) / (q + near)
    first_terms = excess * f if k == 0.0 else q * (k * LOG_2 + 2.0 * f) - excess
    entropy = first_terms + 2.0 * q * f * f * f * _atanh_series(f * f)
    return entropy if q > 0.0 else mean if q >= -slack else np.inf
