"""`scipy.spatial.distance`: the tables of distances from which kernels are built."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance

from ...core.aliases import Array
from ..gathering import gathered
from ..table import array, no_rule
from .twins import twin_of

_ORDERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}


def _between(u: Array, v: Array, metric: Any, p: float = 2, **options: Any) -> Array:
    if options or metric not in (*_ORDERS, "sqeuclidean", "minkowski", "cosine"):
        no_rule(f"the metric {metric!r} with these options", "Write the distance out in NumPy")
    if metric == "cosine":
        return 1 - np.sum(u * v, -1) / (np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1))
    if metric == "sqeuclidean":
        return np.sum(np.square(u - v), -1)
    return np.linalg.norm(u - v, _ORDERS.get(metric, p), -1)


@twin_of(distance)
def cdist(exact: Any, XA: ArrayLike, XB: ArrayLike, metric: Any = "euclidean", kwargs: Any = None) -> Array:
    return _between(array(XA)[:, None], array(XB), metric, **kwargs or {})


@twin_of(distance)
def pdist(exact: Any, X: ArrayLike, metric: Any = "euclidean", kwargs: Any = None) -> Array:
    first, second = np.triu_indices(len(array(X)), 1)
    return _between(array(X)[first], array(X)[second], metric, **kwargs or {})


@twin_of(distance)
def squareform(exact: Any, X: ArrayLike, force: str = "no", checks: bool = True) -> Array:
    X = array(X)
    return gathered(lambda places: distance.squareform(places[1], force, False), [np.zeros(1, X.dtype), X])
