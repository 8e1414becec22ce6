"""Records the `torch.autograd.Function`s that a call uses, and the built-in operations around them."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.overrides import TorchFunctionMode, resolve_name

from adcheck.backends.base import Backend, Context
from adcheck.backends.pytorch import custom_ops
from adcheck.recording.operation import Operation, Recorder, stack_outside
from adcheck.recording.places import at_call, first_of
from adcheck.results import Blame
from adcheck_engine.extend import float_leaves
from adcheck_engine.structures import leaves, map_leaves

_APPLY = inspect.unwrap(Function.apply.__func__).__code__
_CUTS_THE_GRAPH = ("detach", "item", "numpy", "tolist", "__float__")


def _tensors(value: Any) -> list[Tensor]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, Tensor) and leaf.layout is torch.strided]


def _not_finite(value: Any) -> str:
    tensors = _tensors(value)
    if any(each.isnan().any() for each in tensors):
        return "NaN"
    return "infinity" if any(each.isinf().any() for each in tensors) else ""


def _name(function: Any) -> str:
    """torch calls `linalg.det` "linalg_det", and a property such as `.T` "__get__"."""
    public = resolve_name(function) or f"torch.{function.__name__}"
    return public.removesuffix(".__get__").replace("Tensor.", "").replace("__", "")


class _Steps(TorchFunctionMode):
    """Notes each step that makes NaN or infinity, in either pass, and each that cuts the graph."""

    def __init__(self) -> None:
        super().__init__()
        self.made: dict[tuple[str, str], Blame | None] = {}
        self.cuts: list[Blame | None] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        differentiated = torch.is_grad_enabled() and any(each.requires_grad for each in _tensors(args))
        stack = stack_outside("torch") if differentiated else []
        before = _not_finite(args) if stack else ""
        result = function(*args, **(kwargs or {}))
        if not stack:
            return result
        name = _name(function)

        def note(given: str, made: str, direction: str) -> None:
            if made and made != given and (made, direction) not in self.made:
                why = f"{name} first makes {made} in the {direction} pass"
                self.made[made, direction] = at_call(stack, name=name, kind="not finite", why=why)

        if function.__name__ in _CUTS_THE_GRAPH:
            why = f"{name} drops a dependence that the function has; if that is meant, give a `reference`"
            self.cuts.append(at_call(stack, name=name, kind="stopped", why=why))
        note(before, _not_finite(result), "forward")
        for node in {each.grad_fn for each in _tensors(result) if each.grad_fn}:
            node.register_hook(lambda handed, got: note(_not_finite(got), _not_finite(handed), "backward"))
        return result


def _detached(value: Any) -> Any:
    return map_leaves(lambda leaf: leaf.detach().clone() if isinstance(leaf, Tensor) else leaf, value)


class _Calls(TorchFunctionMode):
    """Notes each call of torch's own that the graph goes through, and that leaves its arguments alone."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Operation] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        flags = [isinstance(leaf, Tensor) and leaf.requires_grad for _, leaf in leaves(args)]
        result = function(*args, **kwargs)
        made = {id(each) for each in _tensors(result) if each.grad_fn} - set(map(id, _tensors(args)))
        if any(flags) and made:
            given, keywords, stack = _detached(args), _detached(kwargs), stack_outside("torch")
            self.found.append(
                Operation(_name(function), function, function, function, given, (), keywords, flags, stack)
            )
        return result


class TorchRecorder(Recorder):
    def __init__(self, backend: Backend, derivative: str) -> None:
        self.backend, self.rule_name = backend, "jvp" if derivative == "jvp" else "backward"

    def operations(self, values: Sequence[Any]) -> list[Operation]:
        found = []

        # `f = Scale.apply` is bound long before, so patching the class would miss its calls.
        def on_call(frame: FrameType, event: str, _: Any) -> None:
            if event == "call" and frame.f_code is _APPLY and torch.is_grad_enabled():
                found.append(self._operation(*(frame.f_locals[name] for name in ("cls", "args", "kwargs"))))

        profiler = sys.getprofile()
        sys.setprofile(on_call)
        try:
            with contextlib.suppress(Exception):
                self.backend.function(*values)
        finally:
            sys.setprofile(profiler)
        return [operation for operation in found if any(operation.differentiated)]

    def own_operations(self, values: Sequence[Any]) -> list[Operation]:
        with contextlib.suppress(Exception), self.eagerly(), _Calls() as calls:
            self.backend.function(*values)
        return calls.found

    def _operation(self, cls: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Operation:
        own = custom_ops.behind(cls) or custom_ops.CustomOp(cls.__name__)
        parameters = list(inspect.signature(own.forward or cls.forward).parameters.values())
        takes_context = cls.setup_context is Function.setup_context and not own.forward
        names = [each.name for each in parameters[takes_context:] if each.kind <= each.POSITIONAL_OR_KEYWORD]
        # Only a tensor that is passed directly gets a gradient.
        flags = [
            leaf is arg and getattr(arg, "requires_grad", False) for arg in args for _, leaf in leaves(arg)
        ]
        overrides_vjp = self.rule_name == "backward" and cls.backward is Function.backward
        rule: Callable[..., Any] = cls.vjp if overrides_vjp else getattr(cls, self.rule_name)
        rule = own.backward if own.backward and self.rule_name == "backward" else rule
        return Operation(
            own.name, cls, cls.apply, rule, _detached(args), names, keywords, flags, stack_outside("torch")
        )

    def eagerly(self) -> Context:
        can_compile = "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance")
        return torch.compiler.set_stance("force_eager") if can_compile else contextlib.nullcontext()

    def zero_like(self, value: Tensor) -> Tensor:
        return torch.zeros((), dtype=value.dtype.to_real(), device=value.device)

    def raising_rule(self, error: BaseException) -> Blame | None:
        return None

    def singular_step(
        self, values: Sequence[Any], moved: Sequence[Any] | None, not_finite: bool
    ) -> Blame | None:
        with contextlib.suppress(Exception), _Steps() as steps:
            derivative = self.backend.linearize("gradient", values, None)
            assert derivative.pull is not None
            derivative.pull([np.ones_like(leaf) for leaf in float_leaves(derivative.value)])
        if not not_finite:
            return first_of(steps.cuts)
        # A mask of -inf is harmless more often than not, so NaN comes first.
        value_is_nan = any(np.isnan(leaf).any() for leaf in float_leaves(self.backend.function(*values)))
        order = [("infinity", "backward"), ("NaN", "backward"), ("NaN", "forward"), ("infinity", "forward")]
        return next((steps.made[key] for key in order[2 * value_is_nan :] if key in steps.made), None)
