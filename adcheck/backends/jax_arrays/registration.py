import os
import sys
from types import MappingProxyType
from typing import Any

from adcheck.backends.base import Backend, Context
from adcheck.backends.registration import Registration, is_instance
from adcheck.backends.variation import Variation
from adcheck.problem import Problem
from adcheck.recording.operation import Recorder


class _Jax(Registration):
    name = "jax"
    array_module = "jax.numpy"
    packages = ("jax", "jaxlib")
    is_framework = True
    differentiators = tuple(
        f"jax._src.api.{name}"
        for name in ("grad", "value_and_grad", "jac", "hessian", "vjp", "jvp", "linear", "VJP")
    )
    starts_threads = True
    conditions = MappingProxyType({"jit": "it runs under jax.jit", "vmap": "it runs under jax.vmap"})

    def backend_class(self) -> type[Backend]:
        from adcheck.backends.jax_arrays.backend import Jax

        return Jax

    def recorder(self, backend: Backend, derivative: str) -> Recorder:
        from adcheck.backends.jax_arrays.recorder import JaxRecorder

        return JaxRecorder(backend, derivative)

    def open_under(self, problem: Problem) -> Backend:
        from adcheck.backends.jax_arrays.transforms import BACKENDS

        return BACKENDS[str(problem.under)](self.name, problem)

    def variation(self) -> Variation:
        from adcheck.backends.jax_arrays.variation import JaxVariation

        return JaxVariation()

    def own_values(self, value: Any) -> list[Any]:
        # Some of JAX's own containers, such as `Partial`, open to it alone.
        is_own = str(type(value).__module__).partition(".")[0] in self.packages
        found = sys.modules["jax"].tree.leaves(value) if is_own else [value]
        return [leaf for leaf in found if is_instance(leaf, "jax", "Array")]

    def is_imported(self) -> bool:
        """`nn` tells it from a stand-in of the same name, and from one that is still loading."""
        return hasattr(sys.modules.get("jax"), "nn")

    def read_settings(self) -> dict[str, Any]:
        return dict(sys.modules["jax"].config.values)

    def write_setting(self, name: str, value: Any) -> None:
        sys.modules["jax"].config.update(name, value)

    def prepare_worker(self) -> None:
        # Each worker would otherwise take 75% of a GPU's memory, and the second would find none.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    def on_device(self, name: str) -> Context:
        from adcheck.backends.jax_arrays.backend import device_named

        return sys.modules["jax"].default_device(device_named(name))

    def scenario_context(self, stated: set[str]) -> Context:
        return sys.modules["jax"].enable_x64("float64" in stated or stated <= {"unknown"})


JAX = _Jax()
