"""Floating-point precisions, including bfloat16, which NumPy lacks."""

from typing import Any, Literal

import numpy as np

# float32 holds every bfloat16 number. The mark goes along with an array's copies, but not its scalars.
BFLOAT16 = np.dtype(np.float32, metadata={"bfloat16": True})
BFLOAT16_EPSILON, HALF_EPSILON, SINGLE_EPSILON, DOUBLE_EPSILON = 2.0**-7, 2.0**-10, 2.0**-23, 2.0**-52

Precision = Literal["bfloat16", "float16", "float32", "float64"]
EPSILONS: dict[Precision, float] = {
    "bfloat16": BFLOAT16_EPSILON,
    "float16": HALF_EPSILON,
    "float32": SINGLE_EPSILON,
    "float64": DOUBLE_EPSILON,
}


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.metadata == BFLOAT16.metadata


def epsilon_of(dtype: np.dtype) -> float:
    return BFLOAT16_EPSILON if is_bfloat16(dtype) else float(np.finfo(dtype).eps)


def rounded_to(dtype: np.dtype, values: Any) -> np.ndarray:
    """Real float64 values, as the precision of `dtype` holds them."""
    if not is_bfloat16(dtype):
        return values.astype(np.finfo(dtype).dtype).astype(np.float64)
    fraction, exponent = np.frexp(values)
    spacing = BFLOAT16_EPSILON / 2
    return np.ldexp(np.rint(fraction / spacing) * spacing, exponent)


def smallest_number(epsilon: float) -> float:
    """Of the precision with this epsilon. That of float16 is far from negligible."""
    return 1e-320 if epsilon < 1e-10 else 6e-8 if epsilon == HALF_EPSILON else 2e-45


def is_double(epsilon: float) -> bool:
    return epsilon <= DOUBLE_EPSILON
