"""The built-in rules. Each module adds its own to `table.HANDLERS` when it is imported."""

import functools
import importlib
import sys

from . import discrete, elementwise, products, reductions, shapes  # noqa: F401


def load_all() -> None:
    """Imports the less common rules, which start-up does not pay for."""
    _load("scipy.special" in sys.modules)


@functools.cache
def _load(with_scipy: bool) -> None:
    import pkgutil

    for module in pkgutil.iter_modules(__path__):
        if with_scipy or module.name != "special":
            importlib.import_module(f"{__name__}.{module.name}")
