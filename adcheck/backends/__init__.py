"""Whose derivative is checked. A backend evaluates and claims, and judges nothing."""

import importlib
from types import ModuleType

from adcheck.backends.base import Backend, Context
from adcheck.backends.detection import framework_of
from adcheck.problem import BUILT_IN_MODES, InvalidProblem, Problem

# name -> (the module that holds it, its class, its array module)
_TABLE = {
    **dict.fromkeys(BUILT_IN_MODES, ("built_in", "BuiltIn", "numpy")),
    "manual": ("manual", "Manual", "numpy"),
    "torch": ("pytorch", "Torch", "torch"),
    "jax": ("jax_arrays", "Jax", "jax.numpy"),
    "autograd": ("hips_autograd", "Autograd", "autograd.numpy"),
}
BACKENDS = tuple(_TABLE)


def array_module(backend: str) -> ModuleType:
    try:
        return importlib.import_module(_TABLE[backend][2])
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != backend:
            raise
        raise InvalidProblem(
            f"{backend} is not installed: run `pip install 'adcheck[{backend}]'`, or list it under "
            "`requires` to skip the scenario"
        ) from None


def scenario_context(backend: str, stated: set[str]) -> Context:
    """The settings for a scenario's code. `stated` has its inputs' dtypes, with "unknown" for an `expr`."""
    return _class_of(backend).scenario_context(stated)


def open_backend(name: str, problem: Problem) -> Backend:
    inputs = (argument.value for argument in problem.arguments if argument.differentiated)
    if name == "manual" and (framework := framework_of(inputs)):
        from adcheck.backends.bridge import in_numpy_terms

        problem = in_numpy_terms(problem, _class_of(framework)(framework, problem))
    return _class_of(name)(name, problem)


def _class_of(name: str) -> type[Backend]:
    module, cls, _ = _TABLE[name]
    array_module(name)
    return getattr(importlib.import_module(f"{__name__}.{module}"), cls)
