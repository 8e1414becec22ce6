"""Compiled functions that are linear in their data. The function itself gives its derivative and transpose.

No convention of a boundary or a normalisation is restated, so none can be wrong. The price is a transpose
that applies the function to every unit vector.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.aliases import Array, Function
from ...core.rule_kinds import Linear
from ...core.values import concrete, has_derivative, substituted, traced_among
from ..table import HANDLERS, array, no_rule
from ..twins import with_derivative_of
from .twins import exact_result, like, signature_of

_LARGEST = 128 * 128  # entries that act on each other; the transpose takes time as their square
_BLOCK = 256  # unit vectors in one call
_OFFSETS = ("cval", "fillvalue")  # they add a constant to the result
_KERNELS = ("weights", "in2")
_NOT_COVERED = ("output", "zi", "overwrite_x")


class _Map:
    """A function of its argument `data`. With an `axis`, it takes each line along that alike."""

    def __init__(self, function: Function, options: Mapping[str, Any], data: str, axis: int | None) -> None:
        self._function, self._options, self._data, self.axis = function, options, data, axis

    def __call__(self, x: np.ndarray, **changes: int) -> np.ndarray:
        return self._function(**{**self._options, self._data: np.array(x), **changes})


def _applied(x: Array, function: _Map, shape: tuple[int, ...]) -> Array:
    if (is_finite := np.isfinite(x)).all():
        return function(x)
    # SciPy may reject NaN, or skip it. Under these weights, no two entries cancel.
    weights = np.where(is_finite, 0, 2 + np.sin(np.arange(x.size) ** 2.0).reshape(x.shape))
    return function(np.where(is_finite, x, 0)) * np.where(function(weights) == 0, 1, np.nan)


def _transposed(g: Array, function: _Map, shape: tuple[int, ...]) -> Array:
    if (axis := function.axis) is None:
        size = int(np.prod(shape))
        images = (function(np.eye(1, size, k).reshape(shape)) for k in range(size))
        return np.array([np.sum(g * image) for image in images]).reshape(shape)
    size, lines = shape[axis], np.moveaxis(g, axis, -1)
    blocks = (np.eye(min(_BLOCK, size - start), size, start) for start in range(0, size, _BLOCK))
    return np.moveaxis(np.concatenate([lines @ function(each, axis=-1).T for each in blocks], -1), -1, axis)


_APPLY: Linear = Linear(_applied, lambda g, y, x, function, shape: _TRANSPOSE(g, function, shape))
_TRANSPOSE: Linear = Linear(_transposed, lambda x, y, g, function, shape: _APPLY(x, function, shape))


def linear_twin(name: str, function: Function, given: Mapping[str, Any], data: str) -> Array:
    """The part of a call that is linear in the argument `data`, while the others are held."""
    x, parameters = array(given[data]), signature_of(function).parameters
    options = copy.deepcopy(substituted(concrete, {**given, data: None}))
    if data not in _KERNELS:  # to a kernel, what lies beyond the edge is more of the data
        options |= {key: 0 for key in _OFFSETS if key in given}
    axis = options.get("axis", parameters["axis"].default) if "axis" in parameters else None
    if (x.size if axis is None else x.shape[axis]) > _LARGEST:
        no_rule(f"{name} of more than {_LARGEST:,} entries", "Write it with np.fft, or with slices")
    return _APPLY(x, _Map(function, options, data, axis), x.shape)


def arguments_of(name: str, function: Function, args: Any, kwargs: Any) -> tuple[dict[str, Any], list[str]]:
    """The arguments by name, and the names of those that are differentiated."""
    given = dict(zip(signature_of(function).parameters, args, strict=False)) | kwargs
    for key in _NOT_COVERED:
        if given.get(key) is not None and given[key] is not False:
            no_rule(f"{name} with {key}=", "Leave that option out")
    return given, [key for key, each in given.items() if any(map(has_derivative, traced_among([each])))]


def linear_in(data: str, module: Any, names: str) -> None:
    """Registers functions that are linear in any one of the arguments that `data` names."""
    for name in names.split():
        function = getattr(module, name)
        HANDLERS[function] = _handler(f"{module.__name__}.{name}", function, data.split())


def _handler(name: str, function: Function, data: list[str]) -> Function:
    def handler(*args: object, **kwargs: object) -> Any:
        given, moving = arguments_of(name, function, args, kwargs)
        exact = exact_result(function, *args, **kwargs)
        if not moving:
            return exact
        if len(moving) > 1 or moving[0] not in data:
            no_rule(f"{name} of a differentiated {' and '.join(moving)}")
        twin = linear_twin(name, function, given, moving[0])
        has_offset = any(np.any(concrete(given.get(key, 0))) for key in _OFFSETS)
        return with_derivative_of(twin, exact) if has_offset else like(twin, exact, name)

    return handler
