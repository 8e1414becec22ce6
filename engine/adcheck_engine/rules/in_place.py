"""Functions that write into their first argument."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import indexing
from ..core.aliases import Function
from ..core.records import Traced, raw
from ..core.values import has_derivative, is_differentiable
from .gathering import GATHER, fixed, positions_in
from .table import array, implements, operand


def write(target: Any, index: Any, values: ArrayLike, rule: indexing.Write = indexing.ASSIGN) -> None:
    """`indexing.write`, for a target that may be a plain array."""
    if isinstance(target, Traced):
        indexing.write(target, index, values, rule)
    elif has_derivative(values) and is_differentiable(target):
        indexing.refuse_write_to_plain_array(values)
    else:
        rule.update_plain(target, index, fixed(values), False)


def _write_as(function: Function, target: Any, values: ArrayLike) -> None:
    """Lets `function(target, values)` write the values' positions, to see which value goes where."""
    if not isinstance(raw(target), np.ndarray):
        raise TypeError(f"the destination must be an array, not {type(raw(target)).__name__}")
    values, sources = array(values), np.full(target.shape, -1)
    function(sources, positions_in(values.shape))
    written = sources >= 0
    write(target, written, GATHER(values, sources[written]))


@implements(np.put)
def put(a: ArrayLike, ind: Any, v: ArrayLike, mode: Any = "raise") -> None:
    _write_as(lambda target, values: np.put(target, fixed(ind), values, mode), a, v)


@implements(np.putmask)
def putmask(a: ArrayLike, mask: ArrayLike, values: ArrayLike) -> None:
    _write_as(lambda target, places: np.putmask(target, fixed(mask), places), a, values)


@implements(np.place)
def place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike) -> None:
    _write_as(lambda target, values: np.place(target, fixed(mask), values), arr, vals)


@implements(np.put_along_axis)
def put_along_axis(arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    _write_as(lambda target, places: np.put_along_axis(target, fixed(indices), places, axis), arr, values)


@implements(np.fill_diagonal)
def fill_diagonal(a: ArrayLike, val: ArrayLike, wrap: bool = False) -> None:
    _write_as(lambda target, values: np.fill_diagonal(target, values, wrap), a, val)


@implements(np.copyto)
def copyto(dst: Any, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    src = operand(src)
    np.copyto(np.empty(dst.shape, dst.dtype), raw(src), casting)  # raises where the plain call would
    _write_as(lambda target, values: np.copyto(target, values, where=fixed(where)), dst, src)


@implements((np.add, "at"))
def add_at(a: Any, indices: Any, b: Any) -> None:
    write(a, indices, operand(b), indexing.ADD_AT)


@implements((np.ufunc, "at"))
def at(ufunc: np.ufunc, a: Any, indices: ArrayLike, *b: object) -> None:
    """Works in rounds, each of which updates an entry at most once."""
    places = positions_in(a.shape)[fixed(indices)]
    operands = [np.broadcast_to(array(each), places.shape).flatten() for each in b]
    places, pending = places.ravel(), np.arange(places.size)
    while pending.size:
        entries, firsts = np.unique(places[pending], return_index=True)
        index = np.unravel_index(entries, a.shape)
        write(a, index, ufunc(a[index], *(each[pending[firsts]] for each in operands)))
        pending = np.delete(pending, firsts)
