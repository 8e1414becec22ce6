"""Functions that only move entries. Running one on an array of positions shows where each entry goes."""

import copy
import functools
import math
from typing import Any

import numpy as np

from ..core.aliases import Array, Function
from ..core.rule_kinds import Linear
from ..core.values import are_options, concrete, substituted
from ..core.views import Viewing
from .table import array
from .twins import without_derivative

_SMALL = 256  # entries, up to which it pays to remember where a function moves them


def positions_in(shape: tuple[int, ...], start: int = 0) -> np.ndarray:
    return np.arange(start, start + math.prod(shape)).reshape(shape)


def _scatter(values: Array, positions: Array, shape: tuple[int, ...]) -> Array:
    total = np.zeros(math.prod(shape), values.dtype)
    np.add.at(total, positions.ravel(), values.ravel())
    return total.reshape(shape)


# Positions count through the flattened array. Unlike an index, they may vary in a compiled gradient.
GATHER: Linear = Linear(np.take, lambda g, y, x, positions: SCATTER(g, positions, x.shape))
SCATTER: Linear = Linear(_scatter, lambda g, y, values, positions, shape: GATHER(g, positions))


def gathered(arrange: Function, sources: Any, *options: object) -> Array:
    """`arrange(sources, *options)`, for a function that picks each entry of its result from the sources."""
    sources = [array(source) for source in sources]
    starts = np.cumsum([0, *(source.size for source in sources)])
    places = [positions_in(source.shape, start) for source, start in zip(sources, starts, strict=False)]
    pool = sources[0] if len(sources) == 1 else np.concatenate(sources, axis=None)
    return GATHER(pool, without_derivative(arrange, places, *options))


def fixed(options: Any) -> Any:
    """Plain options, safe from later writes to the originals."""
    return options if are_options((options,)) else copy.deepcopy(substituted(concrete, options))


def _places(move: Function, shape: tuple[int, ...]) -> np.ndarray:
    """Where each entry of the result comes from, counting from 1. It is 0 where a zero was filled in."""
    return move(positions_in(shape, 1))


_remembered_places = functools.lru_cache(maxsize=256)(_places)


def _moved_back(g: Array, y: Array, x: Array, move: Function) -> Array:
    places = (_remembered_places if max(x.size, y.size) <= _SMALL else _places)(move, x.shape)
    return SCATTER(g, places, (x.size + 1,))[1:].reshape(x.shape)


@functools.lru_cache(maxsize=256, typed=True)
def _move(function: Function, /, *args: object, **kwargs: object) -> Function:
    return lambda x: function(x, *args, **kwargs)


def moving(function: Function, *, symmetric: bool = False) -> Function:
    """The handler of a function that moves the entries of its first argument, and may fill in zeros.

    NumPy computes the value, so it is a view exactly where it would be in a plain call.
    A `symmetric` function is its own transpose.
    """

    @functools.wraps(function)
    def compute(x: Any, move: Function) -> Any:
        return move(x)

    rule = Viewing(compute, (lambda g, y, x, move: rule(g, move)) if symmetric else _moved_back)

    def handler(a: Array, *args: object, **kwargs: object) -> Array:
        if are_options((*args, *kwargs.values())):
            return rule(array(a), _move(function, *args, **kwargs))
        args, kwargs = fixed((args, kwargs))
        return rule(array(a), lambda x: function(x, *args, **kwargs))

    return handler
