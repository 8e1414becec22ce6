"""The built-in rules. Each module adds its own to `table.HANDLERS` when it is imported."""

import functools
import importlib
import sys
from collections.abc import Hashable
from types import BuiltinMethodType, MethodType
from typing import Any

from ..core.aliases import Function
from ..core.packages import home_package
from . import discrete, elementwise, products, reductions, shapes  # noqa: F401
from .table import DISCRETE, HANDLERS, REFUSING

# Each module of `for_scipy` is imported only once the user has imported the part of SciPy that it serves.
_FOR_SCIPY = {
    "special": "scipy.special",
    "decompositions": "scipy.linalg",
    "matrix_functions": "scipy.linalg",
    "sparse_operations": "scipy.sparse",
    "sparse_solvers": "scipy.sparse.linalg",
    "distributions": "scipy.stats",
    "integration": "scipy.integrate",
    "quadrature": "scipy.integrate",
    "root_finding": "scipy.optimize",
    "distances": "scipy.spatial.distance",
    "fourier": "scipy.fft",
    "filters": "scipy.signal",
    "images": "scipy.ndimage",
    "splines": "scipy.interpolate",
}


def load_all() -> None:
    """Imports the less common rules, which start-up does not pay for."""
    _load(tuple(name for name, module in _FOR_SCIPY.items() if module in sys.modules))


@functools.cache
def _load(for_scipy: tuple[str, ...]) -> None:
    import pkgutil

    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg]
    for name in (*names, *(f"for_scipy.{name}" for name in for_scipy)):
        importlib.import_module(f"{__name__}.{name}")


def method_handler(owner: object, name: str) -> Function | None:
    """The handler of a method of one of SciPy's objects. It takes that object first."""
    if home_package(type(owner)) != "scipy":
        return None
    load_all()
    return HANDLERS.get((type(owner), name))


def function_handler(function: object) -> Function | None:
    """The handler of one of SciPy's functions or classes."""
    if home_package(function) != "scipy" or not isinstance(function, Hashable):
        return None
    load_all()
    return HANDLERS.get(function) or REFUSING.get(function)


def library_handler(function: Any) -> Function | None:
    """The handler of one of SciPy's functions, classes, bound methods or callable objects."""
    if type(function) in (MethodType, BuiltinMethodType):
        owner, handler = function.__self__, method_handler(function.__self__, function.__name__)
    else:
        owner, handler = function, method_handler(function, "__call__")
    return functools.partial(handler, owner) if handler else function_handler(function)


def supported_functions() -> tuple[list[object], list[object]]:
    """The functions that are differentiated, and those whose derivative is zero.

    A ufunc's method is listed as `(np.add, "reduce")`, and each part of SciPy only once it is imported.
    """
    load_all()
    return list(HANDLERS), list(DISCRETE)
