"""The same function in another precision: a higher one where it takes that, and otherwise float32."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.checking.layout import Layout
from adcheck.checking.subject import Subject
from adcheck.differences.probe import Probe
from adcheck.precision import DOUBLE_EPSILON, epsilon_of, is_double
from adcheck_engine.extend import auditing, is_differentiable
from adcheck_engine.structures import map_leaves

_HAS_LONG_DOUBLE = np.finfo(np.longdouble).eps < DOUBLE_EPSILON
_FOR_DOUBLE = (np.longdouble, np.float32) if _HAS_LONG_DOUBLE else (np.float32,)


class OtherPrecision:
    """Nothing is called until `probe` is asked for. `remake` gives the same subject for other inputs."""

    def __init__(self, subject: Subject, remake: Callable[[Layout], Subject]) -> None:
        self.subject, self.remake = subject, remake

    @functools.cached_property
    def probe(self) -> Probe | None:
        """None where the function refuses the others, or returns the same precision as before."""
        dtypes = _FOR_DOUBLE if is_double(self.subject.inputs.epsilon) else (np.float64,)
        return next(filter(None, map(self._in, dtypes)), None)

    def _in(self, dtype: Any) -> Probe | None:
        subject = self.subject
        try:
            with auditing(None):  # no rule has promised anything for this precision
                other = self.remake(_converted(subject.inputs, dtype))
        except Exception:
            return None
        is_alike = (other.inputs.size, other.outputs.size) == (subject.inputs.size, subject.outputs.size)
        if not is_alike or _epsilons(other.outputs) == _epsilons(subject.outputs):
            return None
        return Probe(other.evaluate, other.inputs, other.inputs.point, other.value, other.epsilon)


def _epsilons(layout: Layout) -> list[float]:
    return [epsilon_of(block.dtype) for block in layout.blocks]


def _converted(inputs: Layout, real: Any) -> Layout:
    def convert(leaf: Any) -> Any:
        if not is_differentiable(leaf):
            return leaf
        dtype = np.result_type(real, np.complex64) if np.iscomplexobj(leaf) else np.dtype(real)
        return leaf.astype(dtype) if hasattr(leaf, "dtype") else dtype.type(leaf)

    return Layout([replace(each, value=map_leaves(convert, each.value)) for each in inputs.arguments])
