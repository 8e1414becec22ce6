"""`np.fft`. The Fourier matrix is symmetric, so each transform is close to its own transpose."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array, Function
from ..core.rule_kinds import Linear
from .gathering import fixed
from .rearranging import along
from .table import HANDLERS, array
from .twins import differentiated_as

_OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _resized(x: Array, length: int, axis: int) -> Array:
    """Cut or padded with zeros, which is the transpose of padding or cutting."""
    if x.shape[axis] >= length:
        return x[along(axis, slice(length))]
    shape = list(x.shape)
    shape[axis] = length - shape[axis]
    return np.concatenate([x, np.zeros(shape, x.dtype)], axis)


def _transform(function: Function, transpose: Function) -> Function:
    """`transpose(g, n, axis, norm)` may leave the cotangent at any length."""
    rule = Linear(
        function,
        lambda g, y, x, n, axis, norm: _resized(
            transpose(g, x.shape[axis] if n is None else n, axis, norm), x.shape[axis], axis
        ),
    )

    def transform(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
        return rule(array(a), n, axis, norm)

    HANDLERS[function] = transform
    return transform


def _transposed_irfft(g: Any, n: int, axis: int, norm: Any) -> Array:
    frequencies = np.arange(g.shape[axis] // 2 + 1)
    # Each frequency also stands for its mirror image, unless it is its own.
    copies = np.where(2 * frequencies % g.shape[axis] == 0, 1, 2).astype(g.dtype)
    half = np.fft.ifft(g, None, axis, norm)[along(axis, slice(len(copies)))]
    return half * copies.reshape(-1, *(1,) * (g.ndim - 1 - axis % g.ndim))


_fft = _transform(np.fft.fft, np.fft.fft)
_ifft = _transform(np.fft.ifft, np.fft.ifft)
_rfft = _transform(np.fft.rfft, np.fft.fft)
_irfft = _transform(np.fft.irfft, _transposed_irfft)


@differentiated_as(np.fft.hfft)
def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _irfft(array(a).conj(), n, axis, _OPPOSITE_NORM[norm])


@differentiated_as(np.fft.ihfft)
def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _rfft(a, n, axis, _OPPOSITE_NORM[norm]).conj()


def _over_axes(function: Function, default_axes: Any, on_last: Function, on_others: Function) -> None:
    @differentiated_as(function)
    def transform(a: ArrayLike, s: Any = None, axes: Any = default_axes, norm: str | None = None) -> Array:
        a, s = array(a), fixed(s)
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        given = zip([-1] * len(axes) if s is None else s, axes, strict=True)
        steps = [(on_others, a.shape[axis] if n == -1 else n, axis) for n, axis in given]
        if steps:
            steps[-1] = on_last, None if s is None else steps[-1][1], axes[-1]
        for step, n, axis in steps if on_last is _irfft else reversed(steps):
            a = step(a, n, axis, norm)
        return a


for _name, _steps in {
    "fft": (_fft, _fft),
    "ifft": (_ifft, _ifft),
    "rfft": (_rfft, _fft),
    "irfft": (_irfft, _ifft),
}.items():
    _over_axes(getattr(np.fft, f"{_name}2"), (-2, -1), *_steps)
    _over_axes(getattr(np.fft, f"{_name}n"), None, *_steps)
