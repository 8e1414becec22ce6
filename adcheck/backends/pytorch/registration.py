import functools
import sys
from types import BuiltinFunctionType, MappingProxyType
from typing import Any

from adcheck.backends.base import Backend, Context, Function
from adcheck.backends.pytorch import custom_ops
from adcheck.backends.registration import Registration, is_instance
from adcheck.backends.variation import Variation
from adcheck.problem import Problem
from adcheck.recording.operation import Recorder


class _Torch(Registration):
    name = array_module = "torch"
    packages = ("torch",)
    is_framework = True
    differentiators = ("torch.autograd.graph._engine_run_backward", "torch.autograd.forward_ad.make_dual")
    starts_threads = True
    conditions = MappingProxyType(
        {"torch.func": "it runs under torch.func", "vmap": "it runs under torch.vmap"}
    )

    def backend_class(self) -> type[Backend]:
        from adcheck.backends.pytorch.backend import Torch

        return Torch

    def recorder(self, backend: Backend, derivative: str) -> Recorder:
        from adcheck.backends.pytorch.recorder import TorchRecorder

        return TorchRecorder(backend, derivative)

    def open_under(self, problem: Problem) -> Backend:
        from adcheck.backends.pytorch.transforms import BACKENDS

        return BACKENDS[str(problem.under)](self.name, problem)

    def variation(self) -> Variation:
        from adcheck.backends.pytorch.variation import TorchVariation

        return TorchVariation()

    def own_values(self, value: Any) -> list[Any]:
        return [value] if self.is_array(value) or is_instance(value, "torch.nn", "Module") else []

    def is_array(self, value: Any) -> bool:
        return is_instance(value, "torch", "Tensor")

    def with_real_parameters(self, function: Function) -> Function | None:
        """A module and a `Function.apply` take `*args`. Their `forward` has the names."""
        if is_instance(function, "torch.nn", "Module"):
            return function.forward  # type: ignore[attr-defined]
        if operation := custom_ops.called(function):
            return operation.forward
        owner: Any = getattr(function, "__self__", None)
        if is_instance(owner, "torch.autograd.function", "FunctionMeta") and function.__name__ == "apply":
            takes_context = owner.setup_context is sys.modules["torch"].autograd.Function.setup_context
            return owner.forward.__get__(owner) if takes_context else owner.forward
        return None

    def name_of(self, function: Function) -> str | None:
        if operation := custom_ops.called(function):
            return operation.name
        is_built_in = isinstance(function, BuiltinFunctionType) and function.__module__ == "torch"
        return f"torch.{function.__name__}" if is_built_in else None

    def may_have_raised(self, error: BaseException) -> bool:
        wants_a_method = isinstance(error, AttributeError) and hasattr(
            sys.modules["torch"].Tensor, error.name or ""
        )
        return wants_a_method or "Tensor" in str(error)  # torch raises a plain TypeError

    def is_imported(self) -> bool:
        """`nn` tells it from a stand-in of the same name, and from one that is still loading."""
        return hasattr(sys.modules.get("torch"), "nn")

    def read_settings(self) -> dict[str, Any]:
        return {name: read() for name, (read, _) in _accessors().items()}

    def write_setting(self, name: str, value: Any) -> None:
        _accessors()[name][1](value)

    def seed(self, seed: int) -> None:
        if manual_seed := getattr(sys.modules["torch"], "manual_seed", None):
            manual_seed(seed)

    def on_device(self, name: str) -> Context:
        from adcheck.backends.pytorch.devices import device_named

        return device_named(name)

    def breakdown(self) -> str:
        try:
            if self.is_imported() and sys.modules["torch"].cuda.is_initialized():
                sys.modules["torch"].cuda.synchronize()
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            return f"the GPU can run nothing more in this process ({cause})"
        return ""

    def scenario_context(self, stated: set[str]) -> Context:
        from adcheck.backends.pytorch.surroundings import default_dtype

        # Beside float64 inputs, `xp.eye(3)` is float64 too, as on the other backends.
        return default_dtype(sys.modules["torch"].float64 if stated - {"unknown"} == {"float64"} else None)


@functools.cache
def _accessors() -> dict[str, tuple[Function, Function]]:
    torch = sys.modules["torch"]
    return {
        "dtype": (torch.get_default_dtype, torch.set_default_dtype),
        "storage": (lambda: torch.Storage, functools.partial(setattr, torch, "Storage")),  # follows the dtype
        "device": (
            torch.get_default_device,
            lambda device: torch.set_default_device(None if device.type == "cpu" else device),
        ),
        "grad": (torch.is_grad_enabled, torch.set_grad_enabled),
        "anomalies": (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        "threads": (torch.get_num_threads, torch.set_num_threads),
        "deterministic": (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    }


TORCH = _Torch()
