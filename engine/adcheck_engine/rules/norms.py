"""Norms. At zero, each has the subgradient 0."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array, Axis
from ..core.nonlinear import Nonlinear
from ..core.values import detached, has_derivative
from .elementwise import over_length, undefined_where
from .reductions import Axes, axes_of, unreduced
from .solving import inverse_or_zero
from .table import array, implements
from .twins import differentiated_as, twinned


def squared_magnitude(x: Array) -> Array:
    """Smooth at zero, unlike `abs(x) ** 2`."""
    return np.square(x.real) + np.square(x.imag) if x.dtype.kind == "c" else np.square(x)


def _length(x: Array, axes: Axes) -> Array:
    return np.sqrt(np.sum(squared_magnitude(x), axes))


def _direction(y: Array, x: Array, axes: Axes) -> Array:
    return over_length(x.conj(), unreduced(y, x.shape, axes))


LENGTH = Nonlinear(
    _length,
    lambda tangents, y, x, axes: np.sum(tangents[0] * _direction(y, x, axes), axes).real,
    lambda g, y, x, axes: unreduced(g, x.shape, axes) * _direction(y, x, axes),
)


@differentiated_as(np.linalg.vector_norm)
def vector_norm(x: ArrayLike, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array | None:
    x = array(x)
    axes = axes_of(axis, x.ndim)
    if ord == 0:
        return None
    if ord is None or (ord == 2 and not has_derivative(ord)):
        return LENGTH(x, axes)
    if ord == 1 and not has_derivative(ord):
        return np.sum(np.abs(x), axis)
    if ord in (np.inf, -np.inf):
        return np.max(np.abs(x), axis, initial=0) if ord > 0 else np.min(np.abs(x), axis)
    # Scaling keeps the powers from overflowing or vanishing.
    scale = np.max(np.abs(detached(x)), axes, keepdims=True, initial=0)
    at_zero, scale = scale == 0, np.where(scale == 0, 1, scale)
    scaled = np.sum(np.abs(np.where(at_zero, 1, x / scale)) ** ord, axes, keepdims=True) ** (1 / ord)
    return np.where(at_zero, unreduced(LENGTH(x, axes), x.shape, axes), scale * scaled)


@differentiated_as(np.linalg.matrix_norm)
def matrix_norm(x: ArrayLike, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    x = array(x)
    if ord in (None, "fro", "f") or not x.size:
        return LENGTH(x, (x.ndim - 2, x.ndim - 1))
    if ord in ("nuc", 2, -2):
        sizes = np.linalg.svdvals(x)
        sizes = np.where(sizes == 0, 0, sizes)
    else:
        sizes = np.sum(np.abs(x), -2 if ord in (1, -1) else -1)
    return (np.sum if ord == "nuc" else np.max if ord > 0 else np.min)(sizes, -1)


def _plain_norm(x: Array, axes: Axes) -> Any:
    return np.linalg.norm(x, axis=axes and axes[0])


_NORM = LENGTH.computed_by(functools.wraps(np.linalg.norm)(_plain_norm))


@implements(np.linalg.norm)
def norm(x: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    x = array(x)
    if ord is None and not keepdims and (axis is None or (type(axis) is int and x.ndim)):
        return _NORM(x, axes_of(axis, x.ndim))  # the usual call needs no twin
    return twinned(np.linalg.norm, _norm)(x, ord, axis, keepdims)


def _norm(x: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array | None:
    x = array(x)
    axes = axes_of(axis, x.ndim) or tuple(range(x.ndim))
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axis, ord=ord)
    return matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)


@differentiated_as(np.linalg.cond)
def cond(x: ArrayLike, p: Any = None) -> Array:
    x = array(x)
    if p in (None, 2, -2):
        sizes = np.linalg.svdvals(x)
        largest, smallest = np.max(sizes, -1), np.min(sizes, -1)
        return smallest / largest if p == -2 else largest / smallest
    product = matrix_norm(x, ord=p) * matrix_norm(inverse_or_zero(x), ord=p)
    return undefined_where(product == 0, product, "np.linalg.cond")
