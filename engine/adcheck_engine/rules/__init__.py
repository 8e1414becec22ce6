"""The built-in rules. Each module adds its own to `table.HANDLERS` when it is imported."""

import functools
import importlib
import sys

from . import discrete, elementwise, products, reductions, shapes  # noqa: F401
from .table import DISCRETE, HANDLERS


def load_all() -> None:
    """Imports the less common rules, which start-up does not pay for."""
    _load("scipy.special" in sys.modules)


@functools.cache
def _load(with_scipy: bool) -> None:
    import pkgutil

    for module in pkgutil.iter_modules(__path__):
        if with_scipy or module.name != "special":
            importlib.import_module(f"{__name__}.{module.name}")


def supported_functions() -> tuple[list[object], list[object]]:
    """The functions that are differentiated, and those whose derivative is zero.

    A ufunc's method is listed as `(np.add, "reduce")`, and SciPy's only once `scipy.special` is imported.
    """
    load_all()
    return list(HANDLERS), list(DISCRETE)
