"""`under`, for hand-written derivatives: the same numbers, laid out in memory as other code leaves them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.backends.base import Function
from adcheck.options import HAND_WRITTEN
from adcheck.problem import Problem
from adcheck_engine.structures import map_leaves


def _strided(array: np.ndarray) -> np.ndarray:
    """Code that ignores the strides stays within the buffer, and reads other numbers."""
    view = np.ones((*array.shape, 2), array.dtype)[..., 0]
    view[...] = array
    return view


_LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "transposed": np.asfortranarray,
    "strided": _strided,
}


def with_layout(problem: Problem) -> Problem:
    """Every array that the function and its derivatives are given has that layout, cotangents included."""
    layout = _LAYOUTS[str(problem.under)]

    def laid_out(leaf: Any) -> Any:
        return layout(leaf) if type(leaf) is np.ndarray and leaf.size > 1 else leaf

    def wrapped(function: Function) -> Function:
        @functools.wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = map_leaves(laid_out, (args, kwargs))
            return function(*args, **kwargs)

        return call

    functions = {"function": problem.function} | problem.given(HAND_WRITTEN)
    return replace(problem, **{key: wrapped(each) for key, each in functions.items() if callable(each)})
