"""`scipy.spatial.distance`: the tables of distances from which kernels are built."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance

from ...core.aliases import Array
from ...core.nonlinear import Nonlinear
from ...core.rule_kinds import Elementwise
from ...core.values import has_derivative
from ..elementwise import undefined_where
from ..gathering import gathered
from ..table import array, no_rule
from .twins import twin_of

_ORDERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}


def _parting(t: Array, coincide: Array) -> Array:
    return coincide & np.any(t != 0, -1, keepdims=True)


def _zero(x: Array, coincide: Array) -> Array:
    return np.zeros_like(x)


# It adds nothing to a slope, and NaN to that slope's derivative along a change that parts two equal points.
_KINK = Elementwise(_zero, lambda t, y, x, coincide: t * np.where(_parting(t, coincide), np.nan, 0), None)


def _direction(y: Array, x: Array) -> tuple[Array, Array]:
    coincide = (y == 0)[..., None]
    return x / np.where(coincide, 1, y[..., None]), coincide


def _push(tangents: Any, y: Array, x: Array) -> Array:
    direction, coincide = _direction(y, x)
    return np.sum(tangents[0] * undefined_where(_parting(tangents[0], coincide), direction, "length"), -1)


def _pull(g: Array, y: Array, x: Array) -> Array:
    direction, coincide = _direction(y, x)
    part = g[..., None] * direction
    return part + _KINK(x, coincide) if has_derivative(x) else part


def _length(x: Array) -> Array:
    return np.linalg.norm(x, axis=-1)


# Unlike a norm, it has a second derivative between points that stay together, as on the diagonal of a table.
_SEPARATION = Nonlinear(_length, _push, _pull)


def _between(name: str, u: Array, v: Array, metric: Any, p: float = 2, **options: Any) -> Array:
    if options or metric not in (*_ORDERS, "sqeuclidean", "minkowski", "cosine"):
        given = "".join(f" and {option}=" for option in options)
        no_rule(
            f"scipy.spatial.distance.{name} with the metric {metric!r}{given}",
            "Write the distance out in NumPy",
        )
    if metric == "cosine":
        return 1 - np.sum(u * v, -1) / (np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1))
    if metric == "sqeuclidean":
        return np.sum(np.square(u - v), -1)
    order = _ORDERS.get(metric, p)
    return _SEPARATION(u - v) if order == 2 else np.linalg.norm(u - v, order, -1)


@twin_of(distance)
def cdist(exact: Any, XA: ArrayLike, XB: ArrayLike, metric: Any = "euclidean", kwargs: Any = None) -> Array:
    return _between("cdist", array(XA)[:, None], array(XB), metric, **kwargs or {})


@twin_of(distance)
def pdist(exact: Any, X: ArrayLike, metric: Any = "euclidean", kwargs: Any = None) -> Array:
    first, second = np.triu_indices(len(array(X)), 1)
    return _between("pdist", array(X)[first], array(X)[second], metric, **kwargs or {})


@twin_of(distance)
def squareform(exact: Any, X: ArrayLike, force: str = "no", checks: bool = True) -> Array:
    X = array(X)
    return gathered(lambda places: distance.squareform(places[1], force, False), [np.zeros(1, X.dtype), X])
