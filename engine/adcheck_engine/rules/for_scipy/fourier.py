"""`scipy.fft`, by the rules of `np.fft`, and its transforms to cosines and sines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from ...core.aliases import Array, Function
from ..table import array
from .linear_maps import linear_in
from .twins import twin_of


def _along_one_axis(function: Function) -> Function:
    def twin(
        exact: Any, x: ArrayLike, n: Any = None, axis: int = -1, norm: Any = None, workers: Any = None
    ) -> Array:
        return function(array(x), n, axis, norm)

    return twin


def _over_axes(function: Function, default: Any) -> Function:
    def twin(
        exact: Any, x: ArrayLike, s: Any = None, axes: Any = default, norm: Any = None, workers: Any = None
    ) -> Array:
        return function(array(x), s, range(-len(s), 0) if axes is None and s is not None else axes, norm)

    return twin


for _name in ("fft", "ifft", "rfft", "irfft"):
    twin_of(fft, _name)(_along_one_axis(getattr(np.fft, _name)))
    twin_of(fft, f"{_name}2")(_over_axes(getattr(np.fft, f"{_name}2"), (-2, -1)))
    twin_of(fft, f"{_name}n")(_over_axes(getattr(np.fft, f"{_name}n"), None))
linear_in("x", fft, "dct idct dst idst dctn idctn dstn idstn")
