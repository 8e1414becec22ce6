"""The operations that move entries around, on which the other rules are built."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.aliases import Array, Order
from ..core.fitting import fit
from ..core.records import CotangentStore, Node, Rule, Traced, dtype_of, raw
from ..core.rule_kinds import Linear
from ..core.views import Part, Viewing, layout
from .table import array, implements, operand

if TYPE_CHECKING:  # start-up does not pay for it
    from numpy.typing import ArrayLike, DTypeLike


def _untranspose(g: Array, y: Array, x: Array, axes: tuple[int, ...] | None) -> Array:
    return g.T if axes is None else TRANSPOSE(g, tuple(sorted(range(len(axes)), key=axes.__getitem__)))


def _copy(x: Array, order: Order) -> Array:
    return np.array(x, order=order)


@functools.wraps(np.reshape)
def _reshape(x: Any, shape: Any, order: Any) -> Array:
    """The method takes a third of the function's time."""
    return x.reshape(shape, order=order) if type(x) is np.ndarray else np.reshape(x, shape, order)


def _unreshape(g: Array, y: Array, x: Array, shape: Any, order: Order) -> Array:
    return (_reshape if type(g) is np.ndarray else RESHAPE)(g, x.shape, order)


RESHAPE: Viewing = Viewing(_reshape, _unreshape)
TRANSPOSE = Viewing(np.transpose, _untranspose)
BROADCAST = Viewing(np.broadcast_to, lambda g, y, x, shape: g)
REAL = Part(np.real, lambda g, y, x: g)
IMAG = Part(np.imag, lambda g, y, x: g * -1j)
COPY = Linear(_copy, lambda g, y, x, order: g)


def _order(x: ArrayLike, order: Any) -> str:
    """Settles "A" now, since a tangent need not be laid out as its primal is."""
    order = order if order == "C" else (order or "C").upper()
    return ("F" if layout(x).flags.fnc else "C") if order == "A" else order


@implements(np.reshape)
def reshape(a: ArrayLike, shape: Any, order: Order = "C", *, copy: bool | None = None) -> Array:
    a = array(a)
    result = RESHAPE(
        a, shape if type(shape) in (int, tuple) or not np.iterable(shape) else tuple(shape), _order(a, order)
    )
    return COPY(result, "K") if copy else result


def _axes_in_memory(a: np.ndarray) -> list[int]:
    """From the outermost to the innermost. NumPy's own iterator settles it, since broadcast axes tie."""
    ordered = np.nditer([a, None], ["zerosize_ok", "refs_ok"], order="K").operands[1]
    return np.argsort(-np.abs(ordered.strides), kind="stable").tolist()


@implements(np.ravel)
def ravel(a: ArrayLike, order: Any = "C") -> Array:
    a = array(a)
    if order in ("K", "k"):
        a, order = transpose(a, _axes_in_memory(layout(a))), "C"
    order = _order(a, order)
    # Unlike reshape, ravel copies whatever is not contiguous.
    return RESHAPE(a if layout(a).flags[order] and a.shape else COPY(a, order), -1, order)


@implements(np.transpose)
def transpose(a: ArrayLike, axes: Any = None) -> Array:
    a = array(a)
    return TRANSPOSE(a, None if axes is None else normalize_axis_tuple(axes, a.ndim))


def _permuted_like(function: Any) -> None:
    """Registers a function that only permutes axes, by asking it what it does to a stand-in."""

    @implements(function)
    def permute(a: ArrayLike, *args: object, **kwargs: object) -> Array:
        a = array(a)
        stand_in = np.empty(range(a.ndim))
        return TRANSPOSE(a, function(stand_in, *args, **kwargs).shape)


def _reshaped_like(function: Any) -> None:
    """Registers a function that only adds or removes axes of length 1."""

    @implements(function)
    def change_rank(a: ArrayLike, *args: object, **kwargs: object) -> Array:
        a = array(a)
        return RESHAPE(a, np.shape(function(raw(a), *args, **kwargs)), "C")


def _each_reshaped_like(function: Any) -> None:
    rank = function(0).ndim

    @implements(function)
    def raise_rank(*arrays: object) -> Any:
        shapes = [(a, a.shape if a.ndim >= rank else function(raw(a)).shape) for a in map(array, arrays)]
        results = tuple(a if a.shape == shape else RESHAPE(a, shape, "C") for a, shape in shapes)
        return results[0] if len(results) == 1 else results


_function: Any
for _function in (np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.linalg.matrix_transpose):
    _permuted_like(_function)
for _function in (np.squeeze, np.expand_dims):
    _reshaped_like(_function)
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _each_reshaped_like(_function)


@implements(np.broadcast_to)
def broadcast_to(a: ArrayLike, shape: Any, subok: bool = False) -> Array:
    return BROADCAST(array(a), tuple(shape) if np.iterable(shape) else (shape,))


@implements(np.copy)
def copy(a: ArrayLike, order: Order = "K", subok: bool = False) -> Array:
    return COPY(array(a), order)


@implements(np.real)
def real(val: ArrayLike) -> Any:
    val = operand(val)
    return REAL(val) if dtype_of(val).kind == "c" else val


@implements(np.imag)
def imag(val: ArrayLike) -> Any:
    return IMAG(operand(val))


def _stacks_as_rows(parts: Sequence[Any]) -> bool:
    shapes = {getattr(part, "shape", ()) for part in parts}
    return len(shapes) == 1 and len(shapes.pop()) <= 1


class _Join(Rule):
    """`np.concatenate` or `np.stack`, with arguments (axis, *parts). One sweep step serves all parts."""

    reads_constants = False

    def __init__(self, function: Any) -> None:
        self.function = function

    @property
    def name(self) -> str:
        return f"np.{self.function.__name__}"

    def compute(self, axis: int, *parts: Any) -> Any:
        if self.function is np.stack and axis == 0 and _stacks_as_rows(parts):
            return np.array(parts)  # which takes a quarter of the time
        return self.function(parts, axis)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        pairs = zip(tangents[1:], args[1:], strict=True)
        return self(
            args[0], *(np.zeros(np.shape(raw(part)), out.dtype) if t is None else t for t, part in pairs)
        )

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        axis, start, pieces, stacks = args[0], 0, [None], self.function is np.stack
        before = (slice(None),) * axis
        for part, want in zip(args[1:], wanted[1:], strict=True):
            stop = start + (1 if stacks else part.shape[axis])
            pieces.append(g[*before, start if stacks else slice(start, stop)] if want else None)
            start = stop
        return pieces

    def accumulate(self, cotangents: CotangentStore, index: int, node: Node) -> None:
        (axis, *parts), dtype = node.args, node.out.dtype
        if axis or self.function is np.stack:
            return super().accumulate(cotangents, index, node)
        g, start = cotangents.pop(index), 0
        for parent, part in zip(node.parents[1:], parts, strict=True):
            piece, start = g[start : (stop := start + len(part))], stop
            if parent is not None:
                cotangents.add(parent, piece if part.dtype is dtype else fit(piece, part))


CONCATENATE, STACK = _Join(np.concatenate), _Join(np.stack)


def _joined(rule: _Join, axis: int, parts: Sequence[Any], dtype: DTypeLike | None) -> Array:
    joined = rule(axis, *parts)
    return joined if dtype is None else joined.astype(dtype, copy=False)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: DTypeLike | None = None) -> Array:
    parts = [array(part) for part in arrays]
    if axis is None:
        parts, axis = [np.ravel(part) for part in parts], 0
    return _joined(CONCATENATE, normalize_axis_index(axis, max(parts[0].ndim, 1)), parts, dtype)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: DTypeLike | None = None) -> Any:
    parts = [part if isinstance(part, Traced) else array(part) for part in arrays]
    return _joined(STACK, normalize_axis_index(axis, parts[0].ndim + 1), parts, dtype)
