"""Products that reduce to `dot` or to broadcasting."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from ..core.aliases import Array
from ..core.rule_kinds import Linear
from .products import dot
from .reductions import count, in_dtype
from .table import HANDLERS, array, implements
from .twins import differentiated_as


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    a, b = array(a), array(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError("shape-mismatch for sum")
    rows = tuple(axis for axis in range(a.ndim) if axis not in left)
    columns = tuple(axis for axis in range(b.ndim) if axis not in right)
    product = dot(_as_matrix(a, rows, left), _as_matrix(b, right, columns))
    return product.reshape([a.shape[axis] for axis in rows] + [b.shape[axis] for axis in columns])


def _as_matrix(x: Array, rows: tuple[int, ...], columns: tuple[int, ...]) -> Array:
    return x.transpose(rows + columns).reshape(count(x.shape, rows), count(x.shape, columns))


@differentiated_as(np.inner)
def inner(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = array(a), array(b)
    return tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0)


@functools.wraps(np.outer)
def _outer(a: Array, b: Array) -> Array:
    return a[:, None] * b


_OUTER = Linear(_outer, lambda g, y, a, b: g @ b, lambda g, y, a, b: a @ g)


@implements(np.outer)
def outer(a: ArrayLike, b: ArrayLike) -> Array:
    return _OUTER(*(each if each.ndim == 1 else each.reshape(-1) for each in (array(a), array(b))))


differentiated_as(np.linalg.outer)(outer)
HANDLERS[np.linalg.matmul] = lambda x1, x2: np.matmul(array(x1), array(x2))


@differentiated_as(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike) -> Array:
    return array(a).reshape(-1).conj() @ array(b).reshape(-1)


@differentiated_as(np.vecdot, np.linalg.vecdot)
def vecdot(x1: ArrayLike, x2: ArrayLike, *, axis: int = -1, keepdims: bool = False) -> Array:
    return np.sum(np.moveaxis(array(x1), axis, -1).conj() * np.moveaxis(array(x2), axis, -1), -1)


@differentiated_as(np.matvec)
def matvec(x1: ArrayLike, x2: Any) -> Array:
    return x1 @ x2[..., None]


@differentiated_as(np.vecmat)
def vecmat(x1: Any, x2: ArrayLike) -> Array:
    return x1.conj()[..., None, :] @ x2


@differentiated_as(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = array(a), array(b)
    left = a.reshape([n for length in a.shape for n in (length, 1)])
    return left * b.reshape([n for length in b.shape for n in (1, length)])


_NEXT = np.array([1, 2, 0])  # of each of three axes


@differentiated_as(np.cross, np.linalg.cross)
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = array(a), array(b)
    if axisa == axisb == axisc == -1 and a.shape[-1] == b.shape[-1] == 3:
        return (a * b[..., _NEXT] - a[..., _NEXT] * b)[..., _NEXT]
    u, v = list(np.moveaxis(a, axisa, 0)), list(np.moveaxis(b, axisb, 0))
    normal = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return normal
    u, v = [*u, 0], [*v, 0]
    return np.stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], normal], axisc)


_TRACE = Linear(np.trace, lambda g, y, a: np.where(np.eye(len(a), a.shape[1], dtype=bool), g, 0))


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Array:
    a = in_dtype(a, dtype)
    if a.ndim == 2 and (offset, axis1, axis2) == (0, 0, 1):
        return _TRACE(a)
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@implements(np.linalg.trace)
def trace_of_last_axes(x: ArrayLike, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    return trace(x, offset, -2, -1, dtype)


@differentiated_as(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Array:
    return functools.reduce(np.dot, map(array, arrays))


@differentiated_as(np.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: int) -> Array | None:
    if n == 0:
        return None
    a = array(a) if n > 0 else np.linalg.inv(array(a))
    result = a
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result


_CONVOLVE = Linear(
    np.convolve,
    lambda g, y, a, v: np.convolve(g, v[::-1], "valid"),
    lambda g, y, a, v: np.convolve(g, a[::-1], "valid"),
)


def _convolution(a: Array, v: Array, mode: Any, late: bool) -> Array:
    """`late` says which way to round when the middle of the full result falls between two entries."""
    full, shorter = _CONVOLVE(a, v), min(len(a), len(v))
    if mode in ("full", 2):
        return full
    if mode in ("valid", 0):
        return full[shorter - 1 : len(full) - shorter + 1]
    start = (shorter - 1 + late) // 2
    return full[start : start + max(len(a), len(v))]


@differentiated_as(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: Any = "full") -> Array:
    return _convolution(np.atleast_1d(array(a)), np.atleast_1d(array(v)), mode, late=False)


@differentiated_as(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: Any = "valid") -> Array:
    a, v = array(a), array(v)
    return _convolution(a, v[::-1].conj(), mode, late=len(v) > len(a))
