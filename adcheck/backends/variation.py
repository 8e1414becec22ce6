"""How a search reads the arrays among a function's arguments, and makes others like them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Backend, Context
from adcheck.leaves import is_plain_numbers
from adcheck.precision import Precision


def are_integers(value: Any) -> bool:
    """A plain list or tuple of them."""
    return type(value) in (list, tuple) and bool(value) and all(type(each) is int for each in value)


class Variation:
    """NumPy's. A framework overrides what differs."""

    precisions: Sequence[Precision] = ("float64", "float32")
    compiles = False  # anew for each shape and transform, which takes as long as many trials
    refuses_bad_indices = True  # else an index out of range gives a value, with no derivative to match it

    def to_numpy(self, leaf: Any) -> np.ndarray | None:
        """None for what cannot be varied."""
        return np.asarray(leaf) if is_plain_numbers(leaf) else None

    def like(self, array: np.ndarray, original: Any) -> Any:
        """The array as the kind of thing that `original` is. It may have another shape and precision."""
        if are_integers(original):
            return type(original)(array.tolist()) if array.ndim else array.item()
        if isinstance(original, np.ndarray) or array.ndim:
            return array
        return array[()] if isinstance(original, np.generic) else array.item()

    def parameters(self, leaf: Any) -> Mapping[str, Any]:
        """Those of a model that only its framework can open, with its buffers."""
        return {}

    def with_parameters(self, model: Any, parameters: Mapping[str, Any]) -> Any:
        """A copy of the model."""
        raise NotImplementedError

    def guard(self) -> Callable[[], Context]:
        """Surrounds the first call at each point, from the given one on. It raises before an unsafe one."""
        return contextlib.nullcontext

    def divides_by_zero(self, call: Callable[[], object]) -> bool:
        divisions: list[str] = []
        with np.errstate(divide="call", call=lambda kind, flag: divisions.append(kind)):
            call()
        return bool(divisions)

    def offers_second_order(self, backend: Backend) -> bool:
        """False if the gradient makes no pretence of being differentiable, and so misleads nobody."""
        return True
