"""Arrays built from several others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.aliases import Array, Order
from .gathering import fixed, gathered
from .shapes import concatenate
from .table import array, implements
from .twins import differentiated_as


@implements(np.hstack)
def hstack(tup: Any, *, dtype: DTypeLike | None = None) -> Array:
    parts = [part if part.ndim else part.reshape(1) for part in map(array, tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: DTypeLike | None = None) -> Array:
    return concatenate([np.atleast_2d(array(part)) for part in tup], 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Any) -> Array:
    return concatenate([np.atleast_3d(array(part)) for part in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    return concatenate([part.reshape(-1, 1) if part.ndim < 2 else part for part in map(array, tup)], 1)


@implements(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@differentiated_as(np.insert)
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    where = fixed(obj)
    return gathered(lambda places: np.insert(places[0], where, places[1], axis), [arr, values])


def _blocks(nested: Any) -> list[Any]:
    return [block for item in nested for block in _blocks(item)] if type(nested) is list else [nested]


def _nested_like(nested: Any, blocks: Iterator[Any]) -> Any:
    return [_nested_like(item, blocks) for item in nested] if type(nested) is list else next(blocks)


@differentiated_as(np.block)
def block(arrays: Any) -> Array:
    return gathered(lambda places: np.block(_nested_like(arrays, iter(places))), _blocks(arrays))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: object) -> Any:
    arrays = [array(each) for each in args]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    return tuple(each if each.shape == shape else np.broadcast_to(each, shape) for each in arrays)


@implements(np.meshgrid)
def meshgrid(*xi: object, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    vectors = [array(each) for each in xi]
    lines = np.meshgrid(
        *(np.empty(v.size) for v in vectors), copy=copy or not sparse, sparse=True, indexing=indexing
    )
    grids = [each.reshape(line.shape) for each, line in zip(vectors, lines, strict=True)]
    return type(lines)(
        grid.copy() if copy else grid for grid in (grids if sparse else broadcast_arrays(*grids))
    )


@differentiated_as(np.full_like)
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    *,
    shape: Any = None,
) -> Array:
    return np.broadcast_to(array(fill_value), array(a).shape if shape is None else shape)
