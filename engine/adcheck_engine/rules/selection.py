"""Entries chosen by indices or by conditions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array
from ..core.constants import assignable
from ..core.context import context
from .gathering import fixed, gathered
from .table import array, implements
from .twins import differentiated_as


@implements(np.take)
def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: Any = "raise") -> Array:
    return gathered(lambda places, chosen: np.take(places[0], chosen, axis, mode=mode), [a], indices)


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    return gathered(lambda places, chosen: np.take_along_axis(places[0], chosen, axis), [arr], indices)


@implements(np.compress)
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Array:
    marks = fixed(condition)
    return gathered(lambda places: np.compress(marks, places[0], axis), [a])


@implements(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    return compress(np.ravel(fixed(condition)), arr)


@differentiated_as(np.choose)
def choose(a: ArrayLike, choices: Any, *, mode: Any = "raise") -> Array:
    return gathered(lambda places, chosen: np.choose(chosen, places, mode=mode), choices, a)


@differentiated_as(np.select)
def select(condlist: Any, choicelist: Any, default: ArrayLike = 0) -> Array:
    return gathered(
        lambda places, marks: np.select(marks, places[1:], places[0]), [default, *choicelist], condlist
    )


@implements(np.piecewise)
def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: object, **kw: object) -> Array:
    x = array(x)
    marks = list(np.array(fixed(condlist), bool, ndmin=min(x.ndim, 1) + 1))
    if len(funclist) == len(marks) + 1:
        marks.append(~np.any(marks, 0))
    if len(funclist) != len(marks):
        raise ValueError(
            f"with {len(marks)} conditions, {len(marks)} or {len(marks) + 1} functions are expected"
        )
    result = assignable(np.zeros(x.shape, x.dtype))
    for chosen, piece in zip(marks, funclist, strict=True):
        if not callable(piece):
            result[chosen] = piece
        elif chosen.any():
            result[chosen] = context.call(piece, x[chosen], *args, **kw)
    return result
