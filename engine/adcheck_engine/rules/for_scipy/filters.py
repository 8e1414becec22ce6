"""`scipy.signal`: the filters that are compiled. The engine follows many others as they are written."""

from typing import Any

import numpy as np
from scipy import signal

from ...core.aliases import Array
from ...core.context import context
from ..table import array, implements
from .linear_maps import arguments_of, linear_in, linear_twin
from .twins import exact_result, like

linear_in("x", signal, "sosfilt filtfilt sosfiltfilt savgol_filter")
linear_in("in1 in2", signal, "convolve2d")
linear_in("in1", signal, "correlate2d")  # it conjugates the other


def _convolved(coefficients: Array, x: Array) -> Any:
    """Along the last axis, from rest."""
    size = x.shape[-1]
    padded = np.concatenate([np.zeros(x.shape, x.dtype), x], -1)
    return sum(each * padded[..., size - k : 2 * size - k] for k, each in enumerate(coefficients[:size]))


@implements(signal.lfilter)
def lfilter(*args: object, **kwargs: object) -> Any:
    name = "scipy.signal.lfilter"
    given, moving = arguments_of(name, signal.lfilter, args, kwargs)
    exact = exact_result(signal.lfilter, *args, **kwargs)
    if moving in ([], ["x"]):
        return like(linear_twin(name, signal.lfilter, given, "x"), exact, name) if moving else exact
    b, a, axis = array(given["b"]).reshape(-1), array(given["a"]).reshape(-1), given.get("axis", -1)
    forcing, y = _convolved(b, np.moveaxis(array(given["x"]), axis, -1)), np.moveaxis(exact, axis, -1)
    # The result solves `a * y = b * x`. Each correction by the constant filter makes one more order right.
    for _ in context.tapes:
        y = y - linear_twin(name, signal.lfilter, {"b": [1], "a": a, "x": _convolved(a, y) - forcing}, "x")
    return like(np.moveaxis(y, -1, axis), exact, name)
