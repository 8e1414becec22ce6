"""Recognising a framework's values and errors, without importing it."""

import contextlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from adcheck.problem import FRAMEWORKS
from adcheck_engine.structures import leaves


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def array_framework(leaf: Any) -> str | None:
    return "torch" if _is_a(leaf, "torch", "Tensor") else "jax" if _is_a(leaf, "jax", "Array") else None


def is_module(value: Any) -> bool:
    return _is_a(value, "torch.nn", "Module")


def foreign_leaves(values: Iterable[Any]) -> list[Any]:
    """The torch tensors, torch modules and JAX arrays in these values."""
    if "torch" not in sys.modules and "jax" not in sys.modules:
        return []
    found = [leaf for value in values for _, leaf in leaves(value)]
    if "jax" in sys.modules:
        # Some of JAX's own containers, such as `Partial`, open to it alone.
        nodes = [leaf for leaf in found if _package_of(type(leaf)) == "jax" and not array_framework(leaf)]
        found += sys.modules["jax"].tree.leaves(nodes) if nodes else []
    return [leaf for leaf in found if array_framework(leaf) or is_module(leaf)]


def framework_of(values: Iterable[Any]) -> str | None:
    return next((array_framework(leaf) or "torch" for leaf in foreign_leaves(values)), None)


def may_hold_floats(leaf: Any) -> bool:
    """For one of `foreign_leaves`."""
    return is_module(leaf) or any(kind in str(leaf.dtype) for kind in ("float", "complex"))


def with_real_parameters(function: Callable[..., Any]) -> Callable[..., Any]:
    """A module and a `Function.apply` take `*args`. Their `forward` has the names that users know."""
    if is_module(function):
        return function.forward  # type: ignore[attr-defined]
    owner: Any = getattr(function, "__self__", None)
    if _is_a(owner, "torch.autograd.function", "FunctionMeta") and function.__name__ == "apply":
        takes_context = owner.setup_context is sys.modules["torch"].autograd.Function.setup_context
        return owner.forward.__get__(owner) if takes_context else owner.forward
    return function


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0].replace("jaxlib", "jax")


def framework_behind(error: BaseException, function: Callable[..., Any]) -> str | None:
    """The framework that was given a value of adcheck's own engine, if that is what went wrong."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    suspects = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames]
    suspects.append(_package_of(function))
    # torch's compiled functions leave no frame.
    lacks_method = isinstance(error, AttributeError) and hasattr(
        getattr(sys.modules.get("torch"), "Tensor", None), error.name or ""
    )
    if "Tensor" in str(error) or lacks_method:
        with contextlib.suppress(TypeError):
            names = inspect.getclosurevars(function)
            suspects += map(_package_of, [*names.globals.values(), *names.nonlocals.values()])
        suspects += [_package_of(each) for each in frames[-1].f_globals.values() if type(each) is ModuleType]
    return next((name for name in suspects if name in FRAMEWORKS), None)


def advice(framework: str) -> str:
    return f"the function uses {framework}, so set `backends: {framework}`"
