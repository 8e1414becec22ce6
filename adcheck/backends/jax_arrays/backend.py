"""JAX's derivatives: `jax.vjp` and `jax.jvp`, on the function as it is, without adding `jit`."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adcheck.backends.arrays import Rounding
from adcheck.backends.base import Context, CustomRule, Function, Leaves, nothing
from adcheck.backends.framework import Flat, Framework, Wide, too_coarse
from adcheck.backends.jax_arrays.arrays import JaxArrays
from adcheck.backends.jax_arrays.custom_calls import custom_functions
from adcheck.backends.jax_arrays.rounding import with_rounded_results
from adcheck.leaves import is_subclassed
from adcheck.precision import BFLOAT16, is_bfloat16
from adcheck.problem import InvalidProblem
from adcheck_engine import InvalidTangentError
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import Path, leaves, map_leaves

_NOT_TRANSPOSED = re.compile(r"Transpose rule .* for '(\w+)' not implemented")


class Jax(Framework):
    arrays = JaxArrays()
    rounds_saved_results = True
    lacks_mode = re.compile(
        r"can't apply forward-mode autodiff|Reverse-mode differentiation does not work"
        r"|(Transpose|Differentiation) rule .*not implemented|do not support (JVP|transpose)"
    )
    misfit = re.compile(r"Custom (VJP|JVP) .*rule.* must produce")

    def _prepare(self) -> None:
        arrays = [
            leaf
            for part, found in zip(self.parts, self._leaves_of, strict=True)
            for _, leaf in found
            if (part.differentiated or isinstance(leaf, jax.Array)) and self._is_float(leaf)
            if hasattr(leaf, "dtype")
        ]
        self._custom_rules: list[CustomRule] | None = None
        self._placed = device_named(self.problem.device) if self.problem.device else None
        # Python's floats take the precision of the arrays beside them, as in JAX itself.
        self._is_double = not arrays or any(jnp.finfo(leaf.dtype).bits == 64 for leaf in arrays)

    def session(self) -> Context:
        # On a GPU or a TPU, float32 products keep only 8 or 10 bits by default.
        return jax.default_matmul_precision("highest")

    def context(self, wide: Wide = None, backward: bool = False) -> Context:
        return jax.enable_x64(True) if wide == "float64" or self._is_double else contextlib.nullcontext()

    def custom_code(self) -> list[CustomRule]:
        if self._custom_rules is None:
            # The call comes after a check, and is no part of its budget.
            on_call, self.on_call = self.on_call, nothing
            try:
                with self.context():
                    primals = [self._as_primal(each) for each in self.originals]
                    self._custom_rules = custom_functions(self._flat_function(None), primals)
            finally:
                self.on_call = on_call
        return self._custom_rules

    def _leaves(self, value: Any) -> list[tuple[Path, Any]]:
        """A registered pytree decides what its leaves are. Other objects open as on any backend."""
        return [
            ((*map(_key, keys), *path), leaf)
            for keys, node in jax.tree.leaves_with_path(value)
            for path, leaf in leaves(node)
        ]

    def _map(self, function: Function, value: Any, wide: Wide) -> Any:
        return jax.tree.map(lambda node: map_leaves(function, node), value)

    def _is_float(self, leaf: Any) -> bool:
        if isinstance(leaf, jax.Array | np.ndarray | np.generic):
            return jnp.issubdtype(leaf.dtype, jnp.inexact)
        return is_differentiable(leaf)

    def _input_name(self, name: str, leaf: Any) -> str:
        _refuse_coarse(name, leaf)
        return name

    def _as_input(self, leaf: Any) -> np.ndarray:
        if hasattr(leaf, "dtype") or self._is_double:
            return super()._as_input(leaf)
        return np.array(leaf, np.result_type(leaf, np.float32))

    def _as_primal(self, leaf: Any) -> jax.Array:
        return leaf if isinstance(leaf, jax.Array) and not self._placed else super()._as_primal(leaf)

    def _dressed(self, primal: Any, original: Any) -> Any:
        """`against` keeps its primals, and a jitted function may be donated its arguments."""
        return jnp.array(primal) if self.problem.against is not None else primal

    def _as_output(self, leaf: Any) -> jax.Array:
        _refuse_coarse("the value", leaf)
        return jnp.asarray(leaf)

    def _constant(self, leaf: Any, wide: Wide) -> Any:
        is_numeric = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc" and not is_subclassed(leaf)
        if not (isinstance(leaf, jax.Array) or (is_numeric and not self.problem.as_given)):
            return super()._constant(leaf, wide)
        # A copy, since a jitted function may be donated its arguments.
        is_widened = wide and self._is_float(leaf) and leaf.dtype.itemsize > 1
        return jnp.array(
            leaf, jnp.promote_types(leaf.dtype, wide) if is_widened else None, device=self._placed
        )

    def _to_numpy(self, leaf: Any) -> Any:
        if not (hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.number)):
            return leaf
        array = np.asarray(leaf)
        return array.astype(BFLOAT16) if array.dtype == jnp.bfloat16 else array

    def _from_numpy(self, value: np.ndarray, original: Any) -> jax.Array:
        if not hasattr(original, "dtype"):
            return jnp.asarray(value.item()) if self._is_double else jnp.array(value)
        array = value.astype(jnp.bfloat16 if is_bfloat16(value.dtype) else value.dtype)
        is_committed = getattr(original, "committed", False)
        return jax.device_put(array, self._placed or (original.sharding if is_committed else None))

    def _seed(self, array: Any, like: Any) -> jax.Array:
        return jnp.asarray(np.array(array, like.dtype))

    def _vjp(self, function: Flat, primals: Leaves, nested: bool = False) -> tuple[Leaves, Flat]:
        return self._sample_reverse(function, primals, None)

    def _sample_reverse(
        self, function: Flat, primals: Leaves, rounding: Rounding | None
    ) -> tuple[Leaves, Flat]:
        with _refusing_nonlinear_rules():
            outputs, pullback = jax.vjp(function, list(primals))
        if rounding:
            pullback = with_rounded_results(pullback, primals, outputs, rounding)

        def pull(cotangents: Leaves) -> Leaves:
            with _refusing_nonlinear_rules():
                return _conjugated(pullback(_conjugated(cotangents))[0])

        return outputs, pull

    def _jvp(self, function: Flat, primals: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        return jax.jvp(function, (list(primals),), (list(tangents),))


@contextlib.contextmanager
def _refusing_nonlinear_rules() -> Iterator[None]:
    """JAX can transpose each of its own operations that is linear, so it must have met one that is not."""
    try:
        yield
    except NotImplementedError as error:
        found = _NOT_TRANSPOSED.search(str(error))
        if found and hasattr(jax.lax, f"{found[1]}_p"):
            raise InvalidTangentError(
                f"a JVP rule applies `{found[1]}` to its tangent, so it is not linear and `jax.grad` raises"
            ) from error
        raise


def device_named(name: str) -> Any:
    platform, _, number = name.partition(":")
    try:
        return jax.devices(platform)[int(number or 0)]
    except (IndexError, RuntimeError, ValueError) as error:
        raise InvalidProblem(f"JAX cannot use `device: {name}` here: {error}") from None


def _refuse_coarse(name: str, leaf: Any) -> None:
    if hasattr(leaf, "dtype") and leaf.dtype.itemsize < 2:
        raise too_coarse(name, str(leaf.dtype))


def _conjugated(arrays: Leaves) -> list[Any]:
    """JAX's cotangents are the conjugates of PyTorch's."""
    return [jnp.conj(array) if jnp.iscomplexobj(array) else array for array in arrays]


def _key(entry: Any) -> Any:
    return next((getattr(entry, field) for field in ("key", "idx", "name") if hasattr(entry, field)), entry)
