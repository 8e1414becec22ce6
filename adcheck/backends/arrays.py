"""A framework's arrays, for comparisons that are made where the arrays lie."""

import contextlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adcheck.precision import BFLOAT16, Precision, is_bfloat16, rounded_to

Array = Any
F = TypeVar("F", bound=Callable[..., Any])


class Arrays:
    """NumPy's. A framework overrides what it spells differently."""

    xp: ModuleType = np

    def context(self) -> contextlib.AbstractContextManager[Any]:
        """Under which float64 arrays can be made. The user's code does not run in it."""
        return contextlib.nullcontext()

    def fused(self, function: F) -> F:
        """The same function, compiled if that is quicker. Its first argument is `xp`."""
        return function

    def precision(self, array: Array) -> Precision:
        name: Any = "bfloat16" if is_bfloat16(array.dtype) else np.finfo(array.dtype).dtype.name
        return name

    def cast(self, array: Array, precision: Precision) -> Array:
        """A complex array stays complex, in at least single precision. The result may be `array` itself."""
        array = np.asarray(array)
        if array.dtype.kind == "c":
            return array.astype(np.complex128 if precision == "float64" else np.complex64, copy=False)
        if precision == "bfloat16":
            return np.asarray(rounded_to(BFLOAT16, array)).astype(BFLOAT16)
        return array.astype(precision, copy=is_bfloat16(array.dtype))

    def is_complex(self, array: Array) -> bool:
        return "complex" in str(array.dtype)

    def random(self, like: Array, seed: int) -> Array:
        """Real numbers between -1 and 1 in single precision, with the shape and device of `like`."""
        return np.asarray(2 * np.random.default_rng(seed).random(like.shape, np.float32) - 1)

    def on_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)


class Sample(NamedTuple):
    """One run of a function, with one product of its derivative. Arrays go by name."""

    values: dict[str, Array]
    derivatives: dict[str, Array]


def cotangent_name(output: str) -> str:
    """As an input of a second derivative."""
    return f"cotangent {output}".rstrip()


# Given "cotangent" or "tangent" and some arrays by name, one seed like each of them.
Seeds = Callable[[str, dict[str, Array]], Sequence[Array]]
# Moves an array by about one rounding.
Rounding = Callable[[Array], Array]
