"""Whose derivative is checked. A backend evaluates and claims, and judges nothing."""

import importlib
from types import ModuleType

from adcheck.backends.base import Backend
from adcheck.problem import BUILT_IN_MODES, Problem

# name -> (the module that holds it, its class, its array module)
_TABLE = {
    **dict.fromkeys(BUILT_IN_MODES, ("built_in", "BuiltIn", "numpy")),
    "manual": ("manual", "Manual", "numpy"),
}
BACKENDS = tuple(_TABLE)


def array_module(backend: str) -> ModuleType:
    return importlib.import_module(_TABLE[backend][2])


def open_backend(name: str, problem: Problem) -> Backend:
    module, cls, _ = _TABLE[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), cls)(name, problem)
