"""How far two results of hand-written code may lie apart, where no finite difference says."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from adcheck.precision import DOUBLE_EPSILON, SINGLE_EPSILON, epsilon_of
from adcheck.problem import Problem
from adcheck_engine.extend import default_rtol

SAFETY = 8  # times a measured noise
_ROUNDINGS = 64  # of the largest entry, that a cancellation may leave in any other


class Margin(NamedTuple):
    rtol: float
    atol: float
    floor: float  # as a share of the largest entry
    nudge: float  # rolls the rounding errors afresh, also in code that computes in float32 inside

    @classmethod
    def of(cls, problem: Problem, dtypes: Iterable[Any]) -> "Margin":
        floats = [dtype for dtype in dtypes if dtype.kind in "fc"]
        epsilon = max(map(epsilon_of, floats), default=DOUBLE_EPSILON)
        usual = max(map(default_rtol, floats), default=default_rtol(np.float64))
        rtol = usual if problem.rtol is None else problem.rtol
        floor = epsilon if epsilon > SINGLE_EPSILON else max(usual**2, _ROUNDINGS * epsilon)
        return cls(rtol, problem.atol, floor, max(epsilon, SINGLE_EPSILON))

    def beside(self, sizes: np.ndarray) -> np.ndarray:
        largest = sizes.max(initial=0, where=np.isfinite(sizes))
        return self.rtol * sizes + self.atol + self.floor * largest


def generic(shape: tuple[int, ...], dtype: Any, rng: np.random.Generator) -> np.ndarray:
    """A seed with no symmetry that could hide a fault, and no entry near zero."""
    real, imaginary = rng.uniform(0.5, 1, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)
