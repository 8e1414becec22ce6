"""The built-in rules. Each module adds its own to `table.HANDLERS` when it is imported."""

import importlib
import pkgutil
import sys

from . import elementwise, products, reductions, shapes  # noqa: F401

# Modules that need an optional package, which is of no interest until the user has imported it.
_NEEDS = {"special": "scipy.special"}


def load_all() -> None:
    """Imports the less common rules, which start-up does not pay for."""
    for module in pkgutil.iter_modules(__path__):
        if _NEEDS.get(module.name, "sys") in sys.modules:
            importlib.import_module(f"{__name__}.{module.name}")
