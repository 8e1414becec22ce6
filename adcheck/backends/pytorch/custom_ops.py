"""The name and the functions that the user gave to `torch.library.custom_op`.

torch keeps them in private fields only. Should those move, its own generated names are shown instead.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from adcheck.backends.registration import is_instance
from adcheck_engine.extend import name_of


class CustomOp(NamedTuple):
    name: str  # such as `mylib::sine`
    forward: Callable[..., Any] | None = None
    backward: Callable[..., Any] | None = None


def called(function: Any) -> CustomOp | None:
    """For what the decorator returns, and for `torch.ops.mylib.sine`."""
    if is_instance(function, "torch.library", "CustomOpDef"):
        return _of(function)
    name = (
        getattr(function, "_qualified_op_name", None) if type(function).__module__ == "torch._ops" else None
    )
    return CustomOp(name) if name else None


def behind(generated: Any) -> CustomOp | None:
    """For the `autograd.Function` that torch generates."""
    if not generated.__name__.startswith("GeneratedBackwardFor_"):
        return None
    return _of(inspect.getclosurevars(generated.backward).nonlocals.get("info"))


def _of(definition: Any) -> CustomOp | None:
    name, forward, backward = (
        getattr(definition, each, None) for each in ("_qualname", "_init_fn", "_backward_fn")
    )
    return CustomOp(name or name_of(backward), forward, backward) if name or backward else None
